"""`check`, `plan` and `bench`. Each gives its JSON object, and its lines of text."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import time

from forkless import _native
from forkless._base.errors import Error, SampleError, describe
from forkless._base.types import Json, UserData
from forkless._command.source import Source

# For each worker. Memory is measured, so `plan` has to load some.
_BATCHES_PLANNED = 3


def check(source: Source, arguments: argparse.Namespace) -> tuple[Json, list[str]]:
    """In worker processes where it can, so that a crash is one bad sample."""
    options: Json = {
        "on_error": "raise",
        "max_errors": None,
        "collate_fn": _nothing,
        "isolate": True,
    }
    options["num_workers"] = source.options["num_workers"] or _native.cores()
    with source.of_single_samples(**options) as loader:
        if "Workers: calling thread" not in loader.explain() and not source.options.get(
            "share_dataset"
        ):
            setattr(loader, "workers", "processes")  # noqa: B010
        batches, errors = iter(loader), list[Json]()
        for index in itertools.count():
            try:
                next(batches)
            except StopIteration:
                break
            except Exception as error:
                if loader._dataset_kind or not _is_of_one_sample(error):
                    raise
                reason = str(error) if isinstance(error, SampleError) else describe(error)
                path = getattr(error, "path", None) or getattr(error, "filename", None)
                errors.append({"index": index, "path": path and str(path), "reason": reason})
    lines = [f"sample {error['index']}: {error['reason']}" for error in errors]
    lines.append(f"{len(errors)} of {index} samples are bad")
    return {"samples": index, "errors": errors}, lines


def _nothing(sample: UserData) -> bool:
    """A PIL image that is only opened may still fail."""
    for value in sample if isinstance(sample, tuple | list) else [sample]:
        if type(value).__module__.startswith("PIL."):
            value.load()
    return True


def _is_of_one_sample(error: Exception) -> bool:
    return isinstance(error, SampleError) or not isinstance(error, Error | MemoryError)


def plan(source: Source, arguments: argparse.Namespace) -> tuple[Json, list[str]]:
    with source.loader() as loader:
        count = _BATCHES_PLANNED * max(loader.num_workers, 1)
        batches = iter(loader)
        loaded = sum(1 for _ in itertools.islice(batches, count))
        stats, explained = loader.stats(), loader.explain()
    report = {name: stats[name] for name in ("workers", "budget_bytes", "peak_bytes")}
    lines = [f"Batches loaded for this measurement: {loaded}.", *explained.splitlines()]
    return report | {"batches": loaded, "explanation": explained}, lines


def bench(source: Source, arguments: argparse.Namespace) -> tuple[Json, list[str]]:
    epochs, lines = [], []
    with source.loader() as loader:
        with loader.trace(arguments.trace) if arguments.trace else contextlib.nullcontext():
            for number in range(1, arguments.epochs + 1):
                before, start = loader.stats()["samples"], time.perf_counter()
                for _ in loader:
                    pass
                samples, seconds = loader.stats()["samples"] - before, time.perf_counter() - start
                epochs.append({"samples": samples, "seconds": seconds})
                lines.append(
                    f"epoch {number}: {samples:,} samples, {samples / seconds:,.1f} a second"
                )
        stats, explained = loader.stats(), loader.explain()
    return stats | {"epochs": epochs, "explanation": explained}, lines + explained.splitlines()
