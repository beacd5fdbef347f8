"""Reads a command line whose source is ``file.py:name``, and runs it."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys

from forkless._base.errors import Error


def names_a_python_file(words: list[str]) -> bool:
    return any(re.search(r"\.py:", word) and not os.path.exists(word) for word in words[1:])


def run(words: list[str]) -> int:
    """Gives the exit code."""
    arguments = _parser().parse_args(words)
    # These import torch, which a mistyped option should not wait for.
    from forkless._command import measuring, preview, source

    commands = {"check": measuring.check, "plan": measuring.plan, "bench": measuring.bench}
    try:
        with source.printing_to_stderr():
            report, lines = commands.get(arguments.command, preview.preview)(
                source.read(arguments), arguments
            )
    except (Error, ValueError) as error:
        print(f"error: {_printable(str(error))}", file=sys.stderr)
        return 1
    print(json.dumps(report) if arguments.json else "\n".join(map(_printable, lines)))
    return 1 if arguments.command == "check" and report["errors"] else 0


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 on")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("forkless")
    commands = parser.add_subparsers(dest="command", required=True)
    parser.set_defaults(batch_size=None, on_error=None)
    for name in ("bench", "check", "plan", "preview"):
        add = commands.add_parser(name).add_argument
        add("source", help="file.py:name, for a dataset, a loader, or a function that returns one")
        add("--threads", type=_count, help="workers [default: the loader's, or one for each core]")
        add("--memory-budget", metavar="SIZE", help="a hard limit, such as 512MiB")
        add("--isolate", action="store_true", help="load in other processes")
        add("--json", action="store_true", help="print one JSON object")
        if name in ("bench", "plan"):
            add("--batch-size", type=_count, help="[default: the loader's, or 64]")
        if name in ("bench", "preview"):
            add("--on-error", choices=("raise", "skip", "replace"))
        if name == "bench":
            add("--epochs", type=_count, default=1)
            add("--trace", metavar="JSON", help="write a trace, for Perfetto")
        if name == "preview":
            add("-o", "--output", required=True, metavar="PNG")
            add("--count", type=_count, default=12)
    return parser
