"""Runs forkless beside its peers on the JPEGs or videos under a folder, and prints their speed and memory.

Every loader gets the same cores and files. They run in turn, round after round, and each ratio
is the median of the rounds' ratios, so that a noisy machine slows both sides of it.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from types import ModuleType

import psutil
import tomllib

from benches.decoding import peers, plot, video_peers
from benches.job import Job, Result, repeated_files

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release"
OURS = "forkless from Rust"
CEILING = "bare loop (ceiling)"


@dataclass
class Pipeline:
    config: str
    # The rivals, and the script that runs them.
    rivals: list[str]
    script: ModuleType
    files: Callable[[Path, int], list[str]]
    samples: int


def videos(folder: Path, samples: int) -> list[str]:
    return repeated_files(folder, (".mp4", ".mov", ".mkv", ".webm", ".avi"), samples)


PIPELINES = {
    "train": Pipeline("imagenet-train", [CEILING, *peers.LOADERS], peers, peers.photos, 2048),
    "val": Pipeline("imagenet-val", [CEILING, *peers.LOADERS], peers, peers.photos, 2048),
    "large": Pipeline("large-photos", [*peers.LARGE_LOADERS], peers, peers.large_photos, 128),
    "spread": Pipeline("video-spread", [*video_peers.LOADERS], video_peers, videos, 72),
    "window": Pipeline("video-window", [*video_peers.LOADERS], video_peers, videos, 72),
}


class Contest:
    """One pipeline on one list of files."""

    def __init__(self, job: Job, folder: Path) -> None:
        self.job, self.script = job, PIPELINES[job.pipeline].script
        self.config = ROOT / "configs" / f"{PIPELINES[job.pipeline].config}.toml"
        self.list = folder / "files.txt"
        self.list.write_text("".join(f"{path}\n" for path in job.paths))

    def run(self, name: str, *, measure_memory: bool = False) -> tuple[float, int | None]:
        """Samples a second, and the bytes that loading added."""
        if name == OURS:
            return self.run_forkless()
        if name == CEILING:
            transforms = json.dumps(tomllib.loads(self.config.read_text())["dataset"]["transforms"])
            return float(
                output("bare-loop", transforms, self.list, self.job.cores, self.job.epochs)
            ), None
        return run_loader(Path(str(self.script.__file__)), name, self.job, measure_memory)

    def run_forkless(self) -> tuple[float, int]:
        options = ["--data", self.list, "--threads", self.job.cores, "--epochs", self.job.epochs]
        report = json.loads(output("forkless", "bench", self.config, "--json", *options))
        samples, seconds = (
            sum(e[key] for e in report["epochs"][1:]) for key in ("samples", "seconds")
        )
        return samples / seconds, report["resident_growth_bytes"]


def run_loader(
    script: Path, name: str, job: Job, measure_memory: bool = False
) -> tuple[float, int]:
    """Samples a second, and the bytes that loading added."""
    with tempfile.NamedTemporaryFile("w") as job_file:
        json.dump(asdict(job), job_file)
        job_file.flush()
        command = [sys.executable, str(script), name, job_file.name]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as child:
            assert child.stdin
            assert child.stdout
            child.stdout.readline()
            before = peak = tree_memory(child.pid)
            child.stdin.close()
            while measure_memory and child.poll() is None:
                peak = max(peak, tree_memory(child.pid))
                time.sleep(0.05)
            rate = child.stdout.read()
    if child.returncode:
        raise SystemExit(f"{name} failed. In compare.py, go on without it with --skip {name!r}")
    return float(rate), peak - before


def output(program: str, *arguments: object) -> str:
    return subprocess.check_output([str(PROGRAMS / program), *map(str, arguments)], text=True)


def tree_memory(pid: int) -> int:
    """The proportional set size of a process and its workers, so shared pages count once."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total


def measure(contest: Contest, names: list[str], rounds: int) -> Iterator[Result]:
    rates: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            rates[name].append(contest.run(name)[0])
    for name in names:
        # Watching memory takes time from the loader, so it has a run of its own.
        added = contest.run(name, measure_memory=True)[1]
        ratios = [ours / theirs for ours, theirs in zip(rates[OURS], rates[name], strict=True)]
        yield Result(contest.config.stem, name, statistics.median(rates[name]), ratios, added)


def print_row(result: Result) -> None:
    is_ours, ratios = result.loader == OURS, result.ratios
    cells = [
        result.pipeline if is_ours else "",
        result.loader,
        f"{result.rate:,.{0 if result.rate > 100 else 1}f}",
        "" if is_ours else f"{statistics.median(ratios):.2f}x",
        "" if is_ours else f"{min(ratios):.2f} to {max(ratios):.2f}",
        "" if result.added is None else f"{result.added / 2**20:,.0f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, help="an epoch's length; files are repeated")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cores", type=int, help="default: all")
    parser.add_argument(
        "--pipeline", action="append", choices=PIPELINES, help="default: train and val"
    )
    rivals = sorted({name for pipeline in PIPELINES.values() for name in pipeline.rivals})
    parser.add_argument("--skip", action="append", default=[], choices=rivals, metavar="LOADER")
    parser.add_argument("--videos", type=Path, help="default: the same folder")
    parser.add_argument("--plot", type=Path, default=ROOT / "target" / "benchmarks.svg")
    arguments = parser.parse_args()

    cores = sorted(os.sched_getaffinity(0))[: arguments.cores]
    os.sched_setaffinity(0, cores)
    print(f"{len(cores)} cores, {arguments.rounds} rounds\n")
    print("| work | loader | samples/s | the first is | range | MiB added |")
    print("|---|---|--:|--:|--:|--:|")
    results = []
    for name in arguments.pipeline or ["train", "val"]:
        pipeline = PIPELINES[name]
        source = (pipeline.script is video_peers and arguments.videos) or arguments.folder
        paths = pipeline.files(source, arguments.samples or pipeline.samples)
        names = [OURS, *(rival for rival in pipeline.rivals if rival not in arguments.skip)]
        with tempfile.TemporaryDirectory() as folder:
            contest = Contest(Job(name, paths, len(cores), epochs=2), Path(folder))
            for result in measure(contest, names, arguments.rounds):
                print_row(result)
                results.append(result)
    plot.draw(results, arguments.plot)
    print(f"\nThe plot is in {arguments.plot}")


if __name__ == "__main__":
    main()
