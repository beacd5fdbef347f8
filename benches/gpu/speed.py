"""The measurements of `check`. torch's workers load the same dataset, so only the loaders differ."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch

import forkless
from benches.gpu.resnet import resnet50
from forkless import transforms

Step = Callable[[torch.Tensor, torch.Tensor], object]
Batches = Iterable[list[torch.Tensor]]
LOADERS: dict[str, Callable[..., Batches]] = {
    "forkless": forkless.DataLoader,
    "torch": torch.utils.data.DataLoader,
}


@dataclass
class Speed:
    folder: str
    device: torch.device
    batch_size: int
    # Of each measurement.
    seconds: float

    def loader(self, name: str, **options: object) -> Batches:
        crop = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
        dataset = forkless.ImageFolder(
            self.folder, transforms.Compose([*crop, transforms.ToTensor()])
        )
        sampler = torch.utils.data.RandomSampler(dataset, True, 10**7)
        workers = len(os.sched_getaffinity(0))
        return LOADERS[name](
            dataset, self.batch_size, sampler=sampler, num_workers=workers, **options
        )

    def finish_queued_work(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def rate(self, loader: Batches, step: Step) -> float:
        """Samples a second, once the batches that were loaded during the first step are used up."""
        batches = iter(loader)
        step(*next(batches))
        for seconds in (self.seconds / 2, self.seconds):
            self.finish_queued_work()
            start, count = time.perf_counter(), 0
            while time.perf_counter() < start + seconds:
                step(*next(batches))
                count += self.batch_size
        self.finish_queued_work()
        return count / (time.perf_counter() - start)

    def training(self) -> None:
        """A loop's wait for data is what it loses against a batch that is already on the device."""
        net = resnet50().to(self.device)
        optimizer = torch.optim.SGD(net.parameters(), 1e-3)

        def train(images: torch.Tensor, labels: torch.Tensor) -> None:
            images, labels = (one.to(self.device, non_blocking=True) for one in (images, labels))
            with torch.autocast(self.device.type, enabled=self.device.type == "cuda"):
                loss = torch.nn.functional.cross_entropy(net(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        ready = next(iter(self.loader("forkless", device=self.device)))
        best = self.rate(iter(lambda: ready, None), train)
        print(f"ResNet-50 at a batch of {self.batch_size}, with no loading: {best:,.0f} images/s")
        ways: list[tuple[str, dict[str, object]]] = [
            ("forkless", {"device": self.device}),
            ("forkless", {"pin_memory": True}),
            ("torch", {"pin_memory": True}),
        ]
        for name, options in ways:
            rate = self.rate(self.loader(name, **options), train)
            print(
                f"  {name} with {', '.join(options)}: {rate:,.0f}, waits {max(1 - rate / best, 0):.0%}"
            )

    def copy_overlap(self) -> None:
        """With batches loaded ahead, a copy that overlaps leaves no gap between two steps' work."""
        gaps = {}
        for name, value in [("pin_memory", True), ("device", self.device)]:
            events = []
            for images, _ in self.loader("forkless", **{name: value}):
                images.to(self.device, non_blocking=True)
                events.append([torch.cuda.Event(enable_timing=True) for _ in range(2)])
                events[-1][0].record()
                torch.cuda._sleep(400_000_000)
                events[-1][1].record()
                if len(events) == 12:
                    break
            self.finish_queued_work()
            between = [a[1].elapsed_time(b[0]) for a, b in itertools.pairwise(events[2:])]
            gaps[name] = sorted(between)[len(between) // 2]
        print(
            f"The GPU waits {gaps['pin_memory']:.2f} ms for each copy with pin_memory, "
            f"and {gaps['device']:.2f} ms with device"
        )

    def scaling(self) -> None:
        cores = sorted(os.sched_getaffinity(0))
        print("Images a second, with no training:")
        for count in sorted({len(cores), *(n for n in (1, 2, 4, 8, 16, 32, 64) if n < len(cores))}):
            with _on(cores[:count]):
                rates = {name: self.rate(self.loader(name), lambda *_: None) for name in LOADERS}
            print(f"  {count:3} cores:", *(f"{name} {rate:8,.0f}" for name, rate in rates.items()))


@contextlib.contextmanager
def _on(cores: list[int]) -> Iterator[None]:
    """Threads and processes that start meanwhile inherit them."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
