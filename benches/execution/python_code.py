"""Datasets written in Python, on forkless's threads and on torch's forked workers, in turn."""

from __future__ import annotations

import argparse
import os
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.datasets.folder import pil_loader

import forkless
from benches.decoding.peers import BATCH_SIZE, photos, pillow_chain
from benches.job import MEAN, STD, Files, Job

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


def with_pillow(job: Job) -> Any:
    chain = pillow_chain(job)
    return Files(job.paths, lambda path: chain(pil_loader(path)))


def with_decode_image(job: Job) -> Any:
    chain = pillow_chain(job)
    return Files(job.paths, lambda path: forkless.decode_image(path, chain))


def with_albumentations(job: Job) -> Any:
    import albumentations as a
    import cv2

    cv2.setNumThreads(0)
    chain = a.Compose(
        [
            a.RandomResizedCrop((224, 224)),
            a.HorizontalFlip(),
            a.Normalize(MEAN, STD),
            a.ToTensorV2(),
        ]
    )
    return Files(
        job.paths, lambda path: chain(image=cv2.imread(path, cv2.IMREAD_COLOR_RGB))["image"]
    )


def with_set_transform(job: Job) -> Any:
    import datasets

    chain = pillow_chain(job)
    dataset = datasets.Dataset.from_dict({"image": job.paths}).cast_column(
        "image", datasets.Image()
    )
    dataset.set_transform(lambda rows: {"pixels": [chain(i.convert("RGB")) for i in rows["image"]]})
    return dataset


# What forkless's loader gets, and what torch's gets.
CASES: dict[str, tuple[Callable[[Job], Any], Callable[[Job], Any]]] = {
    "own `__getitem__` with Pillow": (with_pillow, with_pillow),
    "the same with `decode_image`, against Pillow": (with_decode_image, with_pillow),
    "albumentations": (with_albumentations, with_albumentations),
    "Hugging Face `set_transform`": (with_set_transform, with_set_transform),
}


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


def compare(job: Job, rounds: int) -> None:
    print("| dataset | consumer | forkless | torch | ratio | range |\n|---|---|--:|--:|--:|--:|")
    for name, makers in CASES.items():
        kinds = (forkless.DataLoader, torch.utils.data.DataLoader)
        loaders = [
            kind(make(job), BATCH_SIZE, True, num_workers=job.cores, persistent_workers=True)
            for kind, make in zip(kinds, makers, strict=True)
        ]
        for loader in loaders:
            rate(loader, 0)
        for consumer, loops in [("idle", 0), ("busy", 1500)]:
            rates = np.array([[rate(loader, loops) for loader in loaders] for _ in range(rounds)])
            (ours, theirs), ratios = np.median(rates, axis=0), rates[:, 0] / rates[:, 1]
            figures = f"{ours:,.0f} | {theirs:,.0f} | {np.median(ratios):.2f}x"
            print(
                f"| {name} | {consumer} | {figures} | {min(ratios):.2f} to {max(ratios):.2f} |",
                flush=True,
            )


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
    parser.add_argument("--samples", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("once")
    cores = len(os.sched_getaffinity(0))
    job = Job(
        pipeline="train", paths=photos(arguments.folder, arguments.samples), cores=cores, epochs=1
    )
    compare(job, arguments.rounds)
    if cores > 1:
        slowdown(job, arguments.folder)


if __name__ == "__main__":
    main()
