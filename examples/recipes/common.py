"""What the recipes share: their command line, and files to try them on."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def shapes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: shapes(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return f"{len(value)} dicts" if isinstance(value[0], dict) else list(map(shapes, value))
    return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"


def main(batches: Callable[[Path], Iterable[Any]], make_data: Callable[[Path], None]) -> None:
    """Prints the first batch of the folder that the command names, or else of generated files."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        if len(sys.argv) == 1:
            make_data(folder)
        print(shapes(next(iter(batches(folder)))))


def pictures(count: int = 8) -> list[Image.Image]:
    coarse = np.random.default_rng(0).integers(0, 256, (count, 12, 16, 3), dtype=np.uint8)
    return [Image.fromarray(one).resize((512, 384), Image.Resampling.BICUBIC) for one in coarse]


def make_videos(folder: Path) -> None:
    for name, frames in [("a.mp4", 100), ("b c.mp4", 150)]:
        source = ["-f", "lavfi", "-i", "testsrc2=s=340x256", "-frames:v", str(frames)]
        subprocess.run(["ffmpeg", "-v", "error", *source, str(folder / name)], check=True)
    (folder / "list.csv").write_text('a.mp4 0\n"b c.mp4" 1\n' * 4)


def make_photos(folder: Path) -> None:
    for number, picture in enumerate(pictures()):
        picture.save(folder / f"crop {number}.jpg")
    (folder / "list.txt").write_text("".join(f"crop {at % 8}.jpg {at}\n" for at in range(128)))


def make_segments(folder: Path, sources: Iterable[Image.Image] = ()) -> None:
    (folder / "images").mkdir()
    (folder / "labels").mkdir()
    for number, picture in enumerate(sources or pictures()):
        picture.save(folder / "images" / f"{number}.tif")
        regions = picture.convert("L").reduce(16).resize(picture.size, Image.Resampling.BICUBIC)
        regions.point(lambda level: level // 32).save(folder / "labels" / f"{number}.tif")


def make_chairs(folder: Path, sources: Iterable[Image.Image] = ()) -> None:
    """The second frame is the first, moved 3 pixels to the right and 2 up."""
    header = np.float32(202021.25).tobytes() + np.array([512, 384], "<i4").tobytes()
    for number, picture in enumerate(sources or pictures()):
        first = np.asarray(picture.resize((512, 384)))
        Image.fromarray(first).save(folder / f"{number:05}_img1.ppm")
        Image.fromarray(np.roll(first, (-2, 3), (0, 1))).save(folder / f"{number:05}_img2.ppm")
        flow = np.full((384, 512, 2), (3, -2), "<f4")
        (folder / f"{number:05}_flow.flo").write_bytes(header + flow.tobytes())
