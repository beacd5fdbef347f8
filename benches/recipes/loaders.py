"""The loaders that compare.py runs: each recipe through forkless, and through torch's loader."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import timm.data
import torch

import forkless
from benches.job import Epoch, Job, Loaders, ready, serve
from benches.recipes import plain

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples" / "recipes"))
import many_crops
import multi_view_video
import optical_flow
import segmentation_pairs
import video_text

SHAPES = {
    "multi-view-train": (3, 16, 224, 224),
    "multi-view-val": (3, 16, 224, 224),
    "segmentation": (2, 3, 448, 448),
    "video-text": (8, 3, 224, 224),
    "many-crops": (3, 256, 256),
    "optical-flow": (3, 320, 448),
    "timm": (3, 224, 224),
}
# An epoch of pairs would take hours.
PAIR_BATCHES = 24


def epoch_of(job: Job, batches: Iterable[Any]) -> Epoch:
    def first_shape(batch: Any) -> tuple[int, ...]:
        while not torch.is_tensor(batch):
            batch = next(iter(batch.values() if isinstance(batch, dict) else batch))
        return tuple(batch.shape)

    most = PAIR_BATCHES if job.pipeline == "segmentation" else None
    return lambda: map(first_shape, itertools.islice(batches, most))


def timms(folder: Path) -> Any:
    transform = timm.data.create_transform(
        224,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
    )
    return timm.data.create_dataset("", str(folder), transform=transform)


def ours(job: Job) -> Epoch:
    loader, folder = forkless.DataLoader, Path(job.paths[0])
    options: Any = {"num_workers": job.cores, "memory_budget": job.budget}
    make: dict[str, Any] = {
        "multi-view-train": multi_view_video.batches,
        "multi-view-val": lambda folder, **more: multi_view_video.batches(folder, False, **more),
        # A third of the torch version's memory holds few of its pictures.
        "segmentation": lambda folder, **more: segmentation_pairs.batches(
            folder, cache=None, **more
        ),
        "video-text": video_text.batches,
        "many-crops": many_crops.Batches,
        "optical-flow": optical_flow.batches,
        "timm": lambda folder, **more: loader(timms(folder), 64, True, **more),
    }
    ready()
    return epoch_of(job, make[job.pipeline](folder, **options))


def plain_loader(job: Job) -> Callable[..., Any]:
    """It takes a class of loader, and more arguments."""
    from torchcodec.decoders import VideoDecoder

    def open_video(path: Path) -> Any:
        decoder = VideoDecoder(path, num_ffmpeg_threads=1, dimension_order="NHWC")
        return len(decoder), lambda indices: decoder.get_frames_at(indices).data.numpy()

    folder = Path(job.paths[0])
    make: dict[str, Any] = {
        "multi-view-train": lambda: (plain.MultiViewVideo(folder, open_video, True), 2, True),
        "multi-view-val": lambda: (plain.MultiViewVideo(folder, open_video, False), 2, False),
        "segmentation": lambda: (
            plain.SegmentationPairs(folder, segmentation_pairs.painted),
            8,
            True,
        ),
        "video-text": lambda: (plain.VideoText(folder, open_video, True), 4, True),
        "many-crops": lambda: (plain.ManyCrops(folder), 128, False),
        "optical-flow": lambda: (plain.OpticalFlow(folder), 8, True),
        "timm": lambda: (timms(folder), 64, True),
    }
    ready()
    dataset, batch_size, shuffle = make[job.pipeline]()
    # Its workers would otherwise finish batches of an abandoned epoch in the time of the next.
    sampler = (
        torch.utils.data.RandomSampler(dataset, num_samples=8 * PAIR_BATCHES)
        if job.pipeline == "segmentation"
        else None
    )
    return lambda kind, **more: kind(
        dataset,
        batch_size,
        shuffle and sampler is None,
        sampler,
        num_workers=job.cores,
        collate_fn=getattr(dataset, "collate", None),
        persistent_workers=True,
        **more,
    )


def theirs(job: Job) -> Epoch:
    return epoch_of(job, plain_loader(job)(torch.utils.data.DataLoader))


def two_loaders(job: Job, kind: type, **more: object) -> Epoch:
    """Validation comes in the middle of a training epoch, so both have read ahead."""
    make = plain_loader(job)
    training, validation = (epoch_of(job, make(kind, **more)) for _ in range(2))

    def epoch() -> Iterator[tuple[int, ...]]:
        shapes = training()
        return itertools.chain(itertools.islice(shapes, 2), validation(), shapes)

    return epoch


LOADERS: Loaders = {
    "forkless": ours,
    "torch": theirs,
    "two of torch's": lambda job: two_loaders(job, torch.utils.data.DataLoader),
    "two of forkless's": lambda job: two_loaders(
        job, forkless.DataLoader, memory_budget=forkless.Budget(job.budget or 0)
    ),
}

if __name__ == "__main__":
    serve(LOADERS, SHAPES)
