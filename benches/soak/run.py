"""Loads everything at once, treats the loaders badly, and fails if a sample or a resource goes astray.

Each round draws a dataset, a cache, threads and isolation, and runs epochs in which the consumer
stalls, hoards, drops its iterator and resumes in a new loader. Helpers and workers are killed, the
job is suspended, files are touched and descriptors run out. One more loader lives
through the whole run. Every sample's pixels are compared with Pillow's or FFmpeg's.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import json
import random
import statistics
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import forkless
from benches.soak import data as soak_data
from benches.soak import trouble
from benches.soak.data import Data

MIB = 1 << 20
# The allocators settle to within this. Over a million samples it is 8 bytes each.
MOST_GROWTH = 8 * MIB
PROCESS = psutil.Process()
EVENTS = ["stall", "hoard", "drop", "resume", "kill", "touch", "shortage"]


class Usage(NamedTuple):
    # Resident and anonymous. Libraries' pages come and go as the kernel likes, and could hide a leak.
    rss: int
    descriptors: int
    threads: int


def require(condition: object, problem: str) -> None:
    if not condition:
        raise SystemExit(f"FAILED: {problem}")


class Soak:
    def __init__(self, datasets: dict[str, Data], seed: int) -> None:
        self.datasets, self.rng = datasets, random.Random(seed)
        self.counts: Counter[str] = Counter()
        self.budget = forkless.Budget("256MiB")
        self.lasting_budget = forkless.Budget("64MiB")
        self.lasting = self.loader(datasets["images"], self.lasting_budget, 4, 32, cache="2MiB")

    def loader(self, data: Data, budget: Any, threads: int, batch_size: int, **options: Any) -> Any:
        options |= {"memory_budget": budget, "num_workers": threads, "output": "numpy"}
        # The hoarding is on purpose.
        options |= {"watch_memory": False, "isolate_timeout": trouble.PATIENCE_SECONDS}
        return forkless.DataLoader(data.dataset, batch_size, True, on_error="skip", **options)

    def round(self, name: str | None = None) -> None:
        name = name or self.rng.choice(list(self.datasets))
        data = self.datasets[name]
        caches = [forkless.Cache("2MiB", policy="lru"), forkless.Cache("16MiB", shared=True)]
        threads, batch_size = self.rng.choice([1, 2, 4, 12]), self.rng.choice(data.batch_sizes)
        cache, isolate = self.rng.choice([None, None, "16MiB", *caches]), self.rng.random() < 0.3
        seed = self.rng.getrandbits(32)

        def make() -> Any:
            options = {"cache": cache, "isolate": isolate, "seed": seed}
            return self.loader(data, self.budget, threads, batch_size, **options)

        loader = make()
        for _ in range(1 + self.rng.randrange(3)):
            loader = self.epoch(name, loader, make)
        if self.rng.random() < 0.5:
            loader.close()
        self.epoch("images", self.lasting, None)

    def epoch(self, name: str, loader: Any, make: Callable[[], Any] | None) -> Any:
        """Returns the loader that finished it."""
        data, kills = self.datasets[name], 0
        seen: Counter[int] = Counter()
        failed: set[int] = set()
        batches, hoard = iter(loader), list[Any]()
        events = self.rng.sample(EVENTS * 2, 3) + ["suspend"] * (self.rng.random() < 0.02)
        shortage = None
        plan = {self.rng.randrange(len(loader) - 1): event for event in events}
        for step in range(len(loader)):
            batch = next(batches)
            seen.update(self.check(data, batch))
            if hoard:
                hoard.append(batch)
            event = plan.get(step)
            if event and shortage:
                shortage.join()
            if event == "stall":
                time.sleep(self.rng.uniform(0, 0.3))
            elif event == "hoard":
                hoard.append(batch)
                self.fill_a_budget(data)
            elif event == "kill" and (helpers := PROCESS.children()):
                with contextlib.suppress(psutil.NoSuchProcess):
                    self.rng.choice(helpers).kill()
                kills += 1
            elif event == "suspend":
                trouble.suspend(PROCESS.children())
            elif event == "touch":
                trouble.touch(data.files[:256])
            # What the user's own code raises is never tried again.
            elif event == "shortage" and not data.place:
                shortage = trouble.run_out_of_descriptors(0.2)
            elif event == "resume" and make:
                state = json.dumps(loader.state_dict())
                failed |= {error.index for error in loader.errors}
                del batches
                loader = make()
                loader.load_state_dict(json.loads(state))
                batches = iter(loader)
            elif event == "drop":
                self.counts[event] += 1
                break
            else:
                continue
            self.counts[event] += 1
        else:
            require(next(batches, None) is None, "an epoch is longer than its loader says")
            failed |= {error.index for error in loader.errors}
            missing = set(range(len(data.dataset))) - seen.keys()
            require(missing <= failed, f"{name}: lost without an error: {missing - failed}")
            # A file is given up only if two processes die over it.
            good = missing & data.expected.keys()
            require(len(good) <= kills // 2, f"{name}: good files failed: {good}")
            self.counts.update({"whole epochs": 1, "bad files": len(missing)})
        if shortage:
            shortage.join()
        place = loader.stats()["workers"]
        require(data.place in (None, place), f"{name}: it has run on {place}")
        require(max(seen.values()) == 1, f"{name}: a sample came twice")
        for batch in hoard:
            self.check(data, batch)
        self.counts.update({"samples": seen.total(), f"samples of {name}": seen.total()})
        return loader

    def check(self, data: Data, batch: Any) -> list[int]:
        indices: list[int] = batch["index"].tolist()
        for index, pixels in zip(indices, batch["pixels"], strict=True):
            is_right = soak_data.checksum(pixels) == data.expected.get(index)
            require(is_right, f"sample {index} of {data.dataset} has the wrong pixels")
        return indices

    def fill_a_budget(self, data: Data) -> None:
        """Keeps batches until the budget refuses, and goes on once they are dropped."""
        if data is not self.datasets["images"] or self.rng.random() < 0.8:
            return
        with self.loader(data, "24MiB", 4, 128) as loader:
            hoard: list[Any] = []
            for _ in range(200):
                batches = iter(loader)
                try:
                    for batch in batches:
                        hoard.append(batch)
                except forkless.BudgetError:
                    require(loader.stats()["peak_bytes"] <= 24 * MIB, "a budget was exceeded")
                    hoard.clear()
                    self.check(data, next(batches))
                    self.counts["full budgets"] += 1
                    return
        require(False, "a budget never refused a consumer that kept every batch")

    def settle(self) -> Usage:
        """Waits for a round's memory and helpers to go, which samples in flight may delay."""
        deadline = time.monotonic() + 60
        gc.collect()
        while self.budget.used_bytes or PROCESS.children():
            require(time.monotonic() < deadline, f"left over: {self.budget}, {PROCESS.children()}")
            time.sleep(0.1)
            gc.collect()
        require(self.budget.peak_bytes <= 256 * MIB, "the budget was exceeded")
        memory = PROCESS.memory_info()
        return Usage(memory.rss - memory.shared, PROCESS.num_fds(), PROCESS.num_threads())


def report(usages: list[Usage]) -> None:
    """The first fifth warms up."""
    parts = [usages[at * len(usages) // 5 : (at + 1) * len(usages) // 5] for at in range(5)]
    fifths = [Usage(*map(statistics.median_low, zip(*part, strict=True))) for part in parts]
    print("| fifth of the run | anonymous RSS, MiB | descriptors | threads |\n|--:|--:|--:|--:|")
    for number, usage in enumerate(fifths, 1):
        print(f"| {number} | {usage.rss / MIB:.1f} | {usage.descriptors} | {usage.threads} |")
    early, late = fifths[1], fifths[-1]
    require(late.rss - early.rss <= MOST_GROWTH, "resident memory grows")
    require(late.descriptors <= early.descriptors, "descriptors leak")
    require(late.threads <= early.threads, "threads leak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument(
        "--samples", type=int, default=1_000_000, help="it runs until both are reached"
    )
    parser.add_argument("--scale", type=int, default=4, help="the images of an epoch, in 512s")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*Loading goes on")

    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(soak_data.make(Path(folder), arguments.scale), arguments.seed)
        start, usages = time.monotonic(), list[Usage]()
        end = start + 60 * arguments.minutes
        while (
            time.monotonic() < end or soak.counts["samples"] < arguments.samples or len(usages) < 5
        ):
            soak.round()
            usages.append(soak.settle())
            if len(usages) % 50 == 0:
                print(f"{soak.counts['samples']:,} samples, {usages[-1]}", flush=True)
        soak.lasting.close()
        soak.budget = soak.lasting_budget
        soak.settle()
    print(f"{len(usages)} rounds in {(time.monotonic() - start) / 60:.1f} minutes:")
    print(", ".join(f"{name}: {count:,}" for name, count in sorted(soak.counts.items())))
    report(usages)
    print("Clean: every sample is accounted for, and both ledgers are at zero.")


if __name__ == "__main__":
    main()
