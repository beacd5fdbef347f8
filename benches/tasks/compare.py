"""Detection, segmentation and long videos, under forkless and as plain datasets under torch's loader."""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch.utils import data
from torchvision import tv_tensors
from torchvision.transforms import v2

import forkless
from benches.decoding.peers import photos
from benches.intervals import Ratio, interleaved
from benches.job import MEAN, STD
from benches.tasks import plain
from forkless import Boxes, Images, Masks, PerBox, Records

TO_FLOAT = v2.ToDtype(torch.float32, scale=True)
NORMALIZE = v2.Normalize(MEAN, STD)
BOXES_EACH = 7
MINUTES = 20


@dataclass
class Data:
    """Photos with made boxes and masks, and videos that are looped to be long."""

    images: list[Path]
    boxes: list[np.ndarray]
    labels: list[Path]
    masks: list[Path]
    videos: list[Path]


@dataclass
class Pair:
    ours: Any
    theirs: Any
    batch_size: int
    collate_fn: Callable[..., Any] | None = None
    unequal: str = "raise"
    # How many samples a round loads, unless it is all of them.
    samples: int | None = None
    shuffle: bool = True


def make_data(folder: Path, images: list[Path], clips: list[Path]) -> Data:
    made, rng = Data(images, [], [], [], []), np.random.default_rng(0)
    for at, path in enumerate(images):
        size = Image.open(path).size
        centres, sides = (
            rng.uniform(0.3, 0.7, (BOXES_EACH, 2)),
            rng.uniform(0.1, 0.6, (BOXES_EACH, 2)),
        )
        corners = np.hstack([centres - sides / 2, centres + sides / 2]) * np.tile(size, 2)
        mask = Image.new("L", size)
        for label, box in enumerate(corners):
            ImageDraw.Draw(mask).ellipse(box.tolist(), label, 255, 3)
        made.boxes.append(corners.astype(np.float32))
        made.masks.append(folder / f"{at}.png")
        made.labels.append(folder / f"{at}.txt")
        mask.save(made.masks[-1])
        np.savetxt(made.labels[-1], np.column_stack([range(BOXES_EACH), centres, sides]), "%.6g")
    for at, clip in enumerate(clips):
        made.videos.append(folder / f"{at}.mp4")
        looping = ["-stream_loop", "-1", "-i", clip, "-t", f"{MINUTES}:00", "-an", "-c", "copy"]
        subprocess.run(["ffmpeg", "-v", "error", *looping, made.videos[-1]], check=True)  # type: ignore[list-item]
    return made


def detection(steps: list[Any], made: Data) -> Pair:
    end = [v2.RandomHorizontalFlip(), v2.ToImage(), TO_FLOAT, v2.SanitizeBoundingBoxes()]
    chain = v2.Compose([*steps, *end, v2.ToPureTensor()])
    fields = {"image": Images(made.images), "boxes": Boxes(made.boxes)}
    ours = Records(fields | {"labels": PerBox([range(BOXES_EACH)] * len(made.images))}, chain)
    return Pair(ours, plain.detection(made.images, made.boxes, chain), 8, plain.as_lists, "list")


def segmentation(made: Data) -> Pair:
    crop = v2.RandomCrop(480, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0})
    dtypes = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    steps = [v2.RandomResize(260, 1040), v2.RandomHorizontalFlip(), crop, v2.ToImage()]
    chain = v2.Compose([*steps, v2.ToDtype(dtypes, scale=True), NORMALIZE, v2.ToPureTensor()])
    ours = Records([Images(made.images), Masks(made.masks)], chain)
    return Pair(ours, plain.segmentation(made.images, made.masks, chain), 8)


def mosaic(made: Data) -> Pair:
    fields = [Images(made.images), Boxes(made.labels, format="yolo"), PerBox("class")]
    theirs = plain.mosaic(made.images, made.labels, 640)
    return Pair(forkless.Mosaic(Records(fields), 640), theirs, 16, plain.stack_images)


def segments(made: Data) -> Pair:
    starts = np.random.default_rng(0).uniform(0, 60 * MINUTES - 10, 16_000)
    rows = [(made.videos[at % len(made.videos)], start) for at, start in enumerate(starts)]
    chain = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), TO_FLOAT, NORMALIZE])
    rule = forkless.frames.Window(16, 2, random=True)
    clips = forkless.Videos([row[0] for row in rows], rule, starts, starts + 3)
    return Pair(Records([clips], chain), plain.segments(rows, 3, 16, 2, chain), 4, samples=96)


def windows(made: Data) -> Pair:
    chain = v2.Compose([v2.Resize(224), v2.CenterCrop(224), TO_FLOAT, NORMALIZE])
    ours = forkless.VideoWindows(made.videos[0], 16, stride=8, transform=chain)
    theirs = plain.windows(made.videos[0], len(ours), 16, 8, chain)
    return Pair(ours, theirs, 4, samples=128, shuffle=False)


SSD = [v2.RandomPhotometricDistort(), v2.RandomZoomOut((123, 117, 104)), v2.RandomIoUCrop()]
MULTISCALE = [v2.RandomShortestSize(list(range(480, 801, 32)), 1333)]
TASKS: dict[str, tuple[str, Callable[[Data], Pair]]] = {
    "ssd": ("torchvision's SSD chain", functools.partial(detection, SSD)),
    "multiscale": ("its multiscale chain", functools.partial(detection, MULTISCALE)),
    "segmentation": ("its segmentation chain", segmentation),
    "mosaic": ("YOLO's mosaic at 640, against OpenCV", mosaic),
    "segments": ("16,000 segments of long files, against torchcodec", segments),
    "windows": ("windows of 16 frames at a stride of 8, in order, against torchcodec", windows),
}


def rate(loader: Any) -> float:
    start = time.perf_counter()
    for _ in loader:
        pass
    return len(loader.sampler) / (time.perf_counter() - start)


def measure(pair: Pair, rounds: int) -> dict[str, list[float]]:
    count = pair.samples or len(pair.ours)
    options: Any = {"num_workers": len(os.sched_getaffinity(0)), "persistent_workers": True}
    options["sampler"] = (
        data.RandomSampler(pair.ours, num_samples=count) if pair.shuffle else range(count)
    )
    theirs = data.DataLoader(pair.theirs, pair.batch_size, collate_fn=pair.collate_fn, **options)
    ours: Any = forkless.DataLoader(pair.ours, pair.batch_size, unequal=pair.unequal, **options)
    with ours:
        rate(theirs), rate(ours)
        if ours.stats()["workers"] != "native":
            raise SystemExit(ours.explain())
        runs = {"ours": lambda: rate(ours), "theirs": lambda: rate(theirs)}
        return interleaved(runs, [("ours", "theirs")], rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of photos")
    parser.add_argument(
        "--clip", type=Path, action="append", default=[], help="an MP4 file to loop"
    )
    parser.add_argument("--samples", type=int, default=384)
    parser.add_argument("--rounds", type=int, default=20, help="at most")
    parser.add_argument("--task", action="append", choices=TASKS, help="default: all")
    arguments = parser.parse_args()
    images = list(map(Path, photos(arguments.folder, arguments.samples)))
    print("| work | samples/s | times the rate of torch's loader |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FORKLESS_INDEX_DIR"] = folder
        made = make_data(Path(folder), images, arguments.clip)
        for title, make in map(TASKS.__getitem__, arguments.task or TASKS):
            if made.videos or make not in (segments, windows):
                rates = measure(make(made), arguments.rounds)
                ratio = Ratio.of(rates["ours"], rates["theirs"])
                print(
                    f"| {title} | {statistics.median(rates['ours']):,.0f} | {ratio} |", flush=True
                )


if __name__ == "__main__":
    main()
