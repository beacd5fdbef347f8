"""Datasets written in Python, unchanged, under forkless and under torch's forked workers."""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import tempfile
import threading
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import forkless
from benches.decoding.compare import videos
from benches.decoding.peers import BATCH_SIZE, photos, pillow_chain
from benches.execution.own_datasets import DATASETS, with_decord
from benches.intervals import Ratio, interleaved
from benches.job import Job
from forkless import _native


def training_step(loops: int) -> None:
    """Mostly Python, which holds the GIL, between small torch calls, which let go of it."""
    small = torch.ones(16)
    for _ in range(loops):
        sum(range(2000))
        small.add_(1)


def rate(loader: Any, loops: int) -> float:
    start = time.perf_counter()
    for _ in loader:
        training_step(loops)
    return len(loader.dataset) / (time.perf_counter() - start)


def ratios_to_torch(loaders: dict[str, Any], loops: int, rounds: int) -> tuple[list[Ratio], float]:
    """Of each loader but torch's, with the median rate of the first."""
    runs = {name: functools.partial(rate, loader, loops) for name, loader in loaders.items()}
    own = [name for name in loaders if name != "torch"]
    rates = interleaved(runs, [(name, "torch") for name in own], rounds)
    return [Ratio.of(rates[name], rates["torch"]) for name in own], statistics.median(rates[own[0]])


def share_holding_the_gil(dataset: Any, batch_size: int) -> float:
    """Of one worker's time: how often another thread finds the GIL taken, at random moments."""
    looks: list[bool] = []
    is_over = threading.Event()

    def look() -> None:
        while not is_over.is_set():
            looks.append(_native.time_taking_the_gil() > 20e-6)

    loader: Any = forkless.DataLoader(dataset, batch_size, True, num_workers=1, workers="threads")
    with loader:
        batches = iter(loader)
        next(batches)
        (watcher := threading.Thread(target=look)).start()
        for _ in batches:
            pass
        is_over.set()
        watcher.join()
    return statistics.fmean(looks)


def compare(job: Job, clips: list[str], names: list[str], rounds: int) -> None:
    print(
        "| dataset | runs on | samples/s | idle loop | busy loop | in processes | holds the GIL |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in names:
        title, make = DATASETS[name]
        own_job = replace(job, paths=clips) if make is with_decord else job
        if not own_job.paths:
            continue
        size = 4 if make is with_decord else BATCH_SIZE
        options: Any = {"num_workers": job.cores, "persistent_workers": True}
        with tempfile.TemporaryDirectory() as folder:
            dataset = make(own_job, Path(folder))
            usual: Any = forkless.DataLoader(dataset, size, True, **options)
            forced: Any = forkless.DataLoader(dataset, size, True, workers="processes", **options)
            torchs = torch.utils.data.DataLoader(dataset, size, True, **options)
            with usual, forced:
                rate(torchs, 0), rate(usual, 0)
                loaders = {"usual": usual, "torch": torchs}
                place = usual.stats()["workers"]
                forced_too = {} if place == "native" else {"processes": forced}
                for loader in forced_too.values():
                    rate(loader, 0)
                (idle, *in_processes), own_rate = ratios_to_torch(loaders | forced_too, 0, rounds)
                (busy,), _ = ratios_to_torch(loaders, 1500, rounds)
            held = 0 if place == "native" else share_holding_the_gil(dataset, size)
        ratios = [str(idle), str(busy), "".join(map(str, in_processes))]
        cells = [title, place, f"{own_rate:,.0f}", *ratios, f"{held:.0%}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def slowdown(job: Job, folder: Path) -> None:
    """A step on one core, with native loading on the others and without it."""
    first, *others = sorted(os.sched_getaffinity(0))
    dataset = forkless.ImageFolder(folder, pillow_chain(job))
    sampler = [at % len(dataset) for at in range(1 << 20)]
    os.sched_setaffinity(0, others)
    batches = iter(
        forkless.DataLoader(dataset, BATCH_SIZE, sampler=sampler, num_workers=len(others))
    )
    next(batches)
    os.sched_setaffinity(0, [first])

    def timed_step() -> float:
        # The core has just been idle, with or without loading.
        training_step(300)
        start = time.perf_counter()
        training_step(1500)
        return time.perf_counter() - start

    def is_loading() -> bool:
        before = time.process_time()
        time.sleep(0.02)
        return time.process_time() - before > 0.002

    ratios = []
    for _ in range(100):
        next(batches), next(batches)
        while_loading = timed_step()
        while is_loading():
            pass
        ratios.append(while_loading / timed_step())
    low, middle, high = statistics.quantiles(ratios)
    print(f"\nWhile native loading runs, a step takes {middle:.2f} times as long", end=" ")
    print(f"(quartiles {low:.2f} and {high:.2f}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--videos", type=Path, help="a folder of videos, for one more dataset")
    parser.add_argument("--samples", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=20, help="at most")
    parser.add_argument("--dataset", action="append", choices=DATASETS, help="default: all")
    arguments = parser.parse_args()
    warnings.simplefilter("once")
    cores = len(os.sched_getaffinity(0))
    job = Job(pipeline="train", paths=photos(arguments.folder, arguments.samples), cores=cores)
    clips = videos(arguments.videos, arguments.samples // 20) if arguments.videos else []
    compare(job, clips, arguments.dataset or list(DATASETS), arguments.rounds)
    if cores > 1 and not arguments.dataset:
        slowdown(job, arguments.folder)


if __name__ == "__main__":
    main()
