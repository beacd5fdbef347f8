"""The CPU time of one training crop in each common format, beside `cv2.imread` and `cv2.resize`.

Both give 8-bit crops, on one core. OpenCV's resize does not antialias, and forkless's does.
"""

from __future__ import annotations

import argparse
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
from PIL import Image, ImageOps

import forkless
from benches.decoding.peers import opencv_crop, photos
from benches.intervals import Ratio, interleaved
from benches.job import ROOT
from benches.tables import print_heading, print_row
from forkless import transforms


@dataclass
class Kind:
    title: str
    suffix: str
    options: dict[str, Any] = field(default_factory=dict)
    # The side to which the photos are cut, if they are, and that of the crop.
    side: int | None = None
    crop: int = 224
    repeats: int = 1


KINDS = {
    "jpeg": Kind("JPEG", "jpg", {"quality": 90}, repeats=2),
    "small": Kind("JPEG of 64 by 64, cropped to 64", "jpg", side=64, crop=64, repeats=32),
    "enlarged": Kind("JPEG of 64 by 64, cropped to 224", "jpg", side=64, repeats=16),
    "png": Kind("PNG", "png"),
    "lossy": Kind("lossy WebP", "webp", {"quality": 90}),
    "lossless": Kind("lossless WebP", "webp", {"lossless": True}),
    "lzw": Kind("LZW TIFF", "tif", {"compression": "tiff_lzw"}),
    "predictor": Kind(
        "LZW TIFF with a predictor", "tif", {"compression": "tiff_lzw", "tiffinfo": {317: 2}}
    ),
}


def make_files(name: str, photo_folder: Path) -> list[str]:
    """They are kept, since lossless WebP is slow to write."""
    kind, originals = KINDS[name], photos(photo_folder, 192)
    folder = ROOT / "target" / "formats" / photo_folder.resolve().name / name
    paths = [folder / f"{Path(original).stem}.{kind.suffix}" for original in originals]
    folder.mkdir(parents=True, exist_ok=True)
    for original, path in zip(originals, paths, strict=True):
        if not path.exists():
            image = Image.open(original).convert("RGB")
            image.info.clear()
            cut = ImageOps.fit(image, (kind.side, kind.side)) if kind.side else image
            cut.save(path, **kind.options)
    return list(map(str, paths)) * kind.repeats


def measure(kind: Kind, paths: list[str], rounds: int) -> dict[str, list[float]]:
    """Samples for each second of CPU time."""

    def rate(epoch: Callable[[], object]) -> float:
        start = time.process_time()
        epoch()
        return len(paths) / (time.process_time() - start)

    chain = [transforms.RandomResizedCrop(kind.crop), transforms.RandomHorizontalFlip()]
    dataset = forkless.Records([forkless.Images(paths)], transforms.Compose(chain), layout="HWC")
    loader: Any = forkless.DataLoader(dataset, 64, num_workers=1, output="numpy")
    runs = {
        "ours": lambda: rate(lambda: sum(1 for _ in loader)),
        "theirs": lambda: rate(lambda: sum(opencv_crop(path, kind.crop).size for path in paths)),
    }
    with loader:
        runs["ours"]()
        return interleaved(runs, [("ours", "theirs")], rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of photos")
    parser.add_argument("--rounds", type=int, default=40, help="at most")
    parser.add_argument("--kind", action="append", choices=KINDS, help="default: all")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(0)
    print_heading(["format"], ["forkless, µs", "OpenCV, µs", "times as fast"])
    for name in arguments.kind or KINDS:
        kind = KINDS[name]
        rates = measure(kind, make_files(name, arguments.folder), arguments.rounds)
        micros = [f"{1e6 / statistics.median(each):,.0f}" for each in rates.values()]
        print_row(kind.title, *micros, Ratio.of(rates["ours"], rates["theirs"]))


if __name__ == "__main__":
    main()
