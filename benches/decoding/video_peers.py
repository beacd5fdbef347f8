"""The video loaders that compare.py runs, each in the ways that its own documentation advises."""

from __future__ import annotations

import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benches.job import MEAN, STD, Epoch, Files, Job, ready, serve

BATCH_SIZE = 4
SHAPES = {"spread": (8, 3, 224, 224), "window": (16, 3, 224, 224)}


def indices(job: Job, total: int) -> list[int]:
    """The frames that forkless's rules choose."""
    if job.pipeline == "spread":
        return [(2 * at + 1) * total // 16 for at in range(8)]
    start = max(total - 61, 0) // 2
    return [min(start + 4 * at, total - 1) for at in range(16)]


def chains() -> tuple[list[Any], list[Any]]:
    import torch
    from torchvision.transforms import v2

    tones = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    return [v2.Resize(256), v2.CenterCrop(224)], tones


def resized(height: int, width: int) -> tuple[int, int]:
    return 256 * height // min(height, width), 256 * width // min(height, width)


def torch_loader(job: Job, load: Callable[[str], Any], steps: list[Any]) -> Epoch:
    from torch.utils.data import DataLoader
    from torchvision.transforms import v2

    ready()
    chain = v2.Compose(steps)
    dataset: Any = Files(job.paths, lambda path: chain(load(path)))
    loader = DataLoader(dataset, BATCH_SIZE, num_workers=job.cores, persistent_workers=True)
    return lambda: (tuple(clips.shape) for clips, _ in loader)


def torchcodec(job: Job, *, seek_mode: str, resizes: bool = False) -> Epoch:
    from torchcodec import transforms
    from torchcodec.decoders import VideoDecoder

    @functools.cache
    def inside(path: str) -> list[Any]:
        stream = VideoDecoder(path, seek_mode="approximate").metadata
        return [
            transforms.Resize(resized(stream.height, stream.width)),
            transforms.CenterCrop((224, 224)),
        ]

    def load(path: str) -> Any:
        steps = inside(path) if resizes else None
        decoder = VideoDecoder(path, num_ffmpeg_threads=1, seek_mode=seek_mode, transforms=steps)
        return decoder.get_frames_at(indices(job, len(decoder))).data

    geometry, tones = chains()
    return torch_loader(job, load, tones if resizes else geometry + tones)


def decord(job: Job) -> Epoch:
    geometry, tones = chains()
    import decord

    decord.bridge.set_bridge("torch")

    def load(path: str) -> Any:
        reader = decord.VideoReader(path, num_threads=1)
        return reader.get_batch(indices(job, len(reader))).permute(0, 3, 1, 2)

    return torch_loader(job, load, geometry + tones)


def ours(job: Job, *, keeps_indexes: bool = True, **options: bool) -> Epoch:
    from torch.utils.data import ConcatDataset

    from forkless import DataLoader, VideoList, frames, transforms

    rule = frames.Segments(8) if job.pipeline == "spread" else frames.Window(16, step=4)
    geometry, tones = chains()
    chain, files = transforms.Compose(geometry + tones), list(dict.fromkeys(job.paths))
    # An index is kept for one limit on pixels, so another limit makes every file a new one.
    limits = itertools.count(1 << 26, 0 if keeps_indexes else 1)

    def dataset() -> Any:
        with tempfile.TemporaryDirectory() as folder:
            manifest = Path(folder, "files.txt")
            manifest.write_text("".join(f"{path}\n" for path in files))
            parts: Any = [
                VideoList(manifest, None, rule, chain, max_pixels=next(limits))
                for _ in range(len(job.paths) // len(files))
            ]
        return ConcatDataset(parts)

    ready()
    more: Any = options
    loader: Any = DataLoader(dataset(), BATCH_SIZE, num_workers=job.cores, **more)

    def epoch() -> Iterator[tuple[int, ...]]:
        if not keeps_indexes:
            vars(loader)["dataset"] = dataset()
        return (tuple(clips.shape) for clips, _ in loader)

    return epoch


LOADERS: dict[str, Callable[[Job], Epoch]] = {
    "forkless": ours,
    "the same, not isolated": functools.partial(ours, isolate=False),
    "the same, indexing every file anew": functools.partial(ours, keeps_indexes=False),
    "torchcodec": functools.partial(torchcodec, seek_mode="exact"),
    "torchcodec, approximate": functools.partial(torchcodec, seek_mode="approximate"),
    "torchcodec, resizing inside": functools.partial(torchcodec, seek_mode="exact", resizes=True),
    "decord": decord,
}

if __name__ == "__main__":
    serve(LOADERS, SHAPES)
