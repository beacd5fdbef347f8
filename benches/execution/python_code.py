"""Datasets written in Python, on forkless's threads, in its processes and on torch's forked workers."""

from __future__ import annotations

import argparse
import os
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.datasets.folder import pil_loader
from torchvision.transforms import v2

import forkless
from benches.decoding.compare import videos
from benches.decoding.peers import BATCH_SIZE, photos, pillow_chain
from benches.job import MEAN, STD, Files, Job

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


def with_pillow(job: Job) -> Any:
    chain = pillow_chain(job)
    return Files(job.paths, lambda path: chain(pil_loader(path)))


class Table:
    def __init__(self, job: Job) -> None:
        import pandas as pd

        self.rows = pd.DataFrame({"path": job.paths, "label": range(len(job.paths))})
        self.transform = pillow_chain(job)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        row = self.rows.iloc[index]
        return self.transform(Image.open(row["path"]).convert("RGB")), int(row["label"])


def with_timm(job: Job) -> Any:
    import timm.data

    chain = timm.data.create_transform(224, is_training=True, auto_augment="rand-m9-mstd0.5")
    return Files(job.paths, lambda path: chain(pil_loader(path)))


def with_decord(job: Job) -> Any:
    import decord

    steps = [v2.RandomResizedCrop(224), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)]
    chain = v2.Compose(steps)

    def load(path: str) -> Any:
        reader = decord.VideoReader(path, num_threads=1)
        frames = reader.get_batch(np.linspace(0, len(reader) - 1, 8).astype(int)).asnumpy()
        return chain(torch.from_numpy(frames).permute(0, 3, 1, 2))

    return Files(job.paths, load)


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
    "pandas, Pillow and torchvision": (Table, Table),
    "`decode_image`, against Pillow": (with_decode_image, with_pillow),
    "Pillow and timm's RandAugment": (with_timm, with_timm),
    "OpenCV and albumentations": (with_albumentations, with_albumentations),
    "Hugging Face `set_transform`": (with_set_transform, with_set_transform),
    "decord and torchvision": (with_decord, with_decord),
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


def ratios_to_torch(loaders: list[Any], loops: int, rounds: int) -> list[str]:
    """torch's loader is the last."""
    rates = np.array([[rate(loader, loops) for loader in loaders] for _ in range(rounds)])
    ratios = (rates[:, :-1] / rates[:, -1:]).T
    return [f"{np.median(one):.2f}x ({min(one):.2f} to {max(one):.2f})" for one in ratios]


def compare(job: Job, clips: list[str], rounds: int) -> None:
    print("| dataset | runs on | idle loop | busy loop | forced into processes, idle loop |")
    print("|---|---|--:|--:|--:|")
    for name, (ours, theirs) in CASES.items():
        own_job = replace(job, paths=clips) if ours is with_decord else job
        if not own_job.paths:
            continue
        size = 4 if ours is with_decord else BATCH_SIZE
        options: Any = {"num_workers": job.cores, "persistent_workers": True}
        usual: Any = forkless.DataLoader(ours(own_job), size, True, **options)
        forced: Any = forkless.DataLoader(ours(own_job), size, True, workers="processes", **options)
        torchs = torch.utils.data.DataLoader(theirs(own_job), size, True, **options)
        with usual, forced:
            for loader in (torchs, usual, forced):
                rate(loader, 0)
            idle, in_processes = ratios_to_torch([usual, forced, torchs], 0, rounds)
            (busy,) = ratios_to_torch([usual, torchs], 1500, rounds)
            place = usual.stats()["workers"]
        print(f"| {name} | {place} | {idle} | {busy} | {in_processes} |", flush=True)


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
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("once")
    cores = len(os.sched_getaffinity(0))
    job = Job(
        pipeline="train", paths=photos(arguments.folder, arguments.samples), cores=cores, epochs=1
    )
    clips = videos(arguments.videos, arguments.samples // 20) if arguments.videos else []
    compare(job, clips, arguments.rounds)
    if cores > 1:
        slowdown(job, arguments.folder)


if __name__ == "__main__":
    main()
