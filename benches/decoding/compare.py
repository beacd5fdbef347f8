"""Runs forkless beside its peers on the JPEGs or videos under a folder, and prints their speed and memory.

Every loader gets the same cores and files. They take turns, an epoch each, until the ratio to every
peer is settled.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import resource
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from benches.decoding import peers, plot, video_peers
from benches.intervals import Ratio, interleaved
from benches.job import PROGRAMS, ROOT, Job, Result, is_ours, repeated_files
from benches.loader_process import LoaderProcess, started
from benches.tables import figure, print_heading, print_row

RUST = "the same, from Rust"


@dataclass
class Pipeline:
    config: str
    # The loaders, of which the first is compared with the others, and the script that runs them.
    loaders: list[str]
    script: ModuleType
    files: Callable[[Path, int], list[str]]
    samples: int


def videos(folder: Path, samples: int) -> list[str]:
    return repeated_files(folder, (".mp4", ".mov", ".mkv", ".webm", ".avi"), samples)


PIPELINES = {
    "train": Pipeline("imagenet-train", [*peers.LOADERS], peers, peers.photos, 1024),
    "val": Pipeline("imagenet-val", [*peers.LOADERS], peers, peers.photos, 1024),
    "large": Pipeline("large-photos", [*peers.LARGE_LOADERS], peers, peers.large_photos, 128),
    "spread": Pipeline("video-spread", [*video_peers.LOADERS], video_peers, videos, 24),
    "window": Pipeline("video-window", [*video_peers.LOADERS], video_peers, videos, 24),
}


def run_command(command: str, config: str, paths: list[str], *options: object) -> Any:
    """What the `forkless` command reports for one of the configs, on these files."""
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as files:
        print(*paths, sep="\n", file=files, flush=True)
        source = [ROOT / "configs" / f"{config}.toml", "--data", files.name]
        words = [PROGRAMS / "forkless", command, *source, "--json", *options]
        return json.loads(subprocess.check_output(list(map(str, words))))


class RustCommand:
    """`forkless bench`, as a `LoaderProcess`. Each run has its own epoch to warm up."""

    def __init__(self, config: str, job: Job) -> None:
        self.config, self.job, self.added = config, job, 0
        self.cpu_seconds: list[float] = []

    def epoch(self) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        options = ["--threads", self.job.cores, "--epochs", 2]
        report = run_command("bench", self.config, self.job.paths, *options)
        spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        last = report["epochs"][-1]
        self.cpu_seconds.append(spent / 2 / last["samples"])
        self.added = report["resident_growth_bytes"]
        return float(last["samples"] / last["seconds"])


def measure(pipeline: Pipeline, names: list[str], job: Job, rounds: int) -> Iterator[Result]:
    with contextlib.ExitStack() as running:
        script, first = Path(str(pipeline.script.__file__)), names[0]
        loaders: dict[str, LoaderProcess | RustCommand] = {
            name: RustCommand(pipeline.config, job)
            if name == RUST
            else running.enter_context(started(script, name, job))
            for name in names
        }
        runs = {name: loader.epoch for name, loader in loaders.items()}
        rates = interleaved(runs, [(first, name) for name in names if not is_ours(name)], rounds)
    for name, loader in loaders.items():
        ratio = None if name == first else Ratio.of(rates[first], rates[name])
        rate, cpu_seconds = map(statistics.median, (rates[name], loader.cpu_seconds))
        yield Result(pipeline.config, name, rate, cpu_seconds, ratio, loader.added)


def print_result(result: Result) -> None:
    print_row(
        "" if result.ratio else result.pipeline,
        result.loader,
        figure(result.rate),
        figure(1000 * result.cpu_seconds),
        result.ratio or "",
        f"{result.added / 2**20:,.0f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, help="an epoch's length; files are repeated")
    parser.add_argument("--rounds", type=int, default=30, help="at most")
    parser.add_argument("--cores", type=int, help="default: all")
    parser.add_argument(
        "--pipeline", action="append", choices=PIPELINES, help="default: train and val"
    )
    others = sorted({RUST, *(name for each in PIPELINES.values() for name in each.loaders[1:])})
    parser.add_argument("--skip", action="append", default=[], choices=others, metavar="LOADER")
    parser.add_argument("--videos", type=Path, help="default: the same folder")
    parser.add_argument("--plot", type=Path, default=ROOT / "target" / "benchmarks.svg")
    arguments = parser.parse_args()

    cores = sorted(os.sched_getaffinity(0))[: arguments.cores]
    os.sched_setaffinity(0, cores)
    print_heading(
        ["workload", "loader"], ["samples/s", "CPU ms each", "forkless's lead", "MiB added"]
    )
    results = []
    for name in arguments.pipeline or ["train", "val"]:
        pipeline = PIPELINES[name]
        source = (pipeline.script is video_peers and arguments.videos) or arguments.folder
        job = Job(name, pipeline.files(source, arguments.samples or pipeline.samples), len(cores))
        first, *rest = pipeline.loaders
        names = [first, *(other for other in [RUST, *rest] if other not in arguments.skip)]
        for result in measure(pipeline, names, job, arguments.rounds):
            print_result(result)
            results.append(result)
    plot.draw(results, arguments.plot)


if __name__ == "__main__":
    main()
