"""Checks pinning and ``device=`` on a real GPU, then measures. It needs only forkless and torch."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import forkless
from benches.gpu.pictures import write_pictures
from benches.gpu.speed import Speed
from forkless import transforms


def pictures(folder: str, *steps: Callable[[Any], Any]) -> torch.utils.data.Subset[Any]:
    dataset: Any = forkless.ImageFolder(folder, transforms.Compose(list(steps)))
    return torch.utils.data.Subset(dataset, range(min(len(dataset), 48)))


def only_the_chosen_gpu_is_used(folder: str) -> bool | None:
    """It must be the first check, as the others start a context on GPU 0."""
    if torch.cuda.device_count() < 2:
        return None
    dataset = pictures(folder, transforms.Resize((400, 400)))
    devices = {images.device.index for images, _ in forkless.DataLoader(dataset, device="cuda:1")}
    return devices == {1} and not torch._C._cuda_hasPrimaryContext(0)


def batches_are_pinned(folder: str) -> bool:
    native = [transforms.Resize((400, 400))]
    chains = [pictures(folder, *native), pictures(folder, *native, torch.clone)]
    loaders: list[forkless.DataLoader[Any]] = [
        forkless.DataLoader(one, 4, num_workers=2, pin_memory=True) for one in chains
    ]
    return all(part.is_pinned() for loader in loaders for batch in loader for part in batch)


def _late_copies_arrive(dataset: object, batch_size: int, budget: str, unequal: str) -> bool:
    def loader(pin_memory: bool) -> forkless.DataLoader[list[torch.Tensor]]:
        return forkless.DataLoader(
            dataset,
            batch_size,
            pin_memory=pin_memory,
            memory_budget=budget,
            unequal=unequal,
            seed=0,
        )

    arrived, stream = [], torch.cuda.Stream()
    for images, _ in loader(True):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(50_000_000)
            arrived.append(images.to("cuda", non_blocking=True))
    torch.cuda.synchronize()
    pairs = zip(arrived, loader(False), strict=True)
    return all(copy.cpu().equal(images) for copy, (images, _) in pairs)


def buffers_wait_for_late_copies(folder: str) -> bool:
    return _late_copies_arrive(
        pictures(folder, transforms.Resize((1000, 1000))), 1, "32MiB", "raise"
    )


def padded_buffers_wait_for_late_copies(folder: str) -> bool:
    return _late_copies_arrive(
        pictures(folder, transforms.RandomResize(400, 600)), 2, "64MiB", "pad"
    )


def device_gives_finished_copies(folder: str) -> bool:
    results = []
    for tail in ([], [torch.clone]):
        dataset, sums = pictures(folder, transforms.Resize((400, 400)), *tail), []
        for images, _ in forkless.DataLoader(dataset, num_workers=2, device="cuda"):
            torch.cuda._sleep(20_000_000)
            sums.append(images.sum())
        expected = [int(dataset[at][0].sum()) for at in range(len(dataset))]
        results.append(sums[0].is_cuda and list(map(int, sums)) == expected)
    return all(results)


CHECKS = [
    only_the_chosen_gpu_is_used,
    batches_are_pinned,
    buffers_wait_for_late_copies,
    padded_buffers_wait_for_late_copies,
    device_gives_finished_copies,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", nargs="?", help="a folder with one for each class. By default PNGs are made"
    )
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=4, help="of each measurement")
    parser.add_argument("--cpu", action="store_true", help="only measure, on the CPU")
    arguments = parser.parse_args()
    if not (arguments.cpu or torch.cuda.is_available()):
        sys.exit("torch finds no CUDA GPU. Give --cpu for the measurements alone")
    with tempfile.TemporaryDirectory() as made:
        if not arguments.data:
            write_pictures(Path(made), 48)
        folder, failures = arguments.data or made, 0
        for check in [] if arguments.cpu else CHECKS:
            result = check(folder)
            failures += result is False
            verdict = {True: "ok", False: "FAILED", None: "needs two GPUs"}[result]
            print(f"{check.__name__.replace('_', ' ')}: {verdict}")
        device = torch.device("cpu" if arguments.cpu else "cuda")
        speed = Speed(folder, device, arguments.batch_size, arguments.seconds)
        if not arguments.cpu:
            speed.copy_overlap()
        speed.training()
        speed.scaling()
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
