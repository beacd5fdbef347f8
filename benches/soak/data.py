"""The soak's files, and what Pillow and FFmpeg's own tool say that each must load as."""

from __future__ import annotations

import subprocess
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import forkless
from benches.soak.own import SIDE, LeakingPictures, Pictures, resized
from forkless import frames, transforms

FRAMES = [0, 7, 8, 23]
RESIZE = transforms.Resize((SIDE, SIDE))
CODECS = ["libx264", "libx265", "libvpx-vp9", "mpeg4"]


@dataclass
class Data:
    dataset: Any
    # The checksum of each sample that is not a bad file.
    expected: dict[int, int]
    # Each divides the length, so that no batch is only bad files, which would be left out.
    batch_sizes: list[int]
    files: list[Path]
    # Where its Python must run, if it decodes in Python.
    place: str | None = None


def checksum(pixels: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(pixels).data)


def _spoil(path: Path, number: int) -> None:
    whole = path.read_bytes()
    path.write_bytes([whole[: len(whole) // 2], b"<html>404</html>"][number % 2])


def make_images(folder: Path, count: int) -> tuple[list[Path], dict[int, int]]:
    rng, paths, expected = np.random.default_rng(0), [], {}
    for index in range(count):
        width, height = rng.integers(40, 160, 2) * (12 if index % 256 == 5 else 1)
        coarse = Image.fromarray(rng.integers(0, 256, (9, 12, 3), dtype=np.uint8))
        kind = {1: "png", 2: "webp", 3: "tif"}.get(index % 16, "jpg")
        paths.append(path := folder / f"{index:05}.{kind}")
        coarse.resize((width, height)).save(path, progressive=index % 5 == 0)
        if index % 304 == 16:
            _spoil(path, index // 304)
        else:
            with Image.open(path) as image:
                expected[index] = checksum(resized(image))
    return paths, expected


def make_videos(folder: Path, count: int) -> tuple[list[Path], dict[int, int]]:
    paths, expected = [], {}
    for index in range(count):
        width, height = (640, 360) if index == 0 else (96 + 16 * (index % 3), 64)
        paths.append(path := folder / f"{index}.mp4")
        source = ["-f", "lavfi", "-i", f"testsrc2=s={width}x{height},hue=h={index * 20}"]
        coding = ["-frames:v", "24", "-g", "8", "-c:v", CODECS[index % len(CODECS)]]
        subprocess.run(["ffmpeg", *source, *coding, str(path)], check=True, capture_output=True)
        if index % 16 == 9:
            _spoil(path, index // 16)
            continue
        decode = [
            "ffmpeg",
            "-v",
            "error",
            "-i",
            str(path),
            "-f",
            "rawvideo",
            "-pix_fmt",
            "rgb24",
            "-",
        ]
        clip = np.frombuffer(subprocess.check_output(decode), np.uint8).reshape(
            -1, height, width, 3
        )
        expected[index] = checksum([resized(Image.fromarray(clip[at])) for at in FRAMES])
    return paths, expected


def _unchanged(record: Any) -> Any:
    return record


def make(folder: Path, scale: int) -> dict[str, Data]:
    images, of_images = make_images(folder, 512 * scale)
    videos, of_videos = make_videos(folder, 16 * min(scale, 2))
    for number in range(4):
        with tarfile.open(folder / f"{number}.tar", "w") as shard:
            for path in images[number * len(images) // 4 :][: len(images) // 4]:
                shard.add(path, f"{path.stem}.img")

    index = {"index": forkless.Info("index")}
    pictures = {"pixels": forkless.Images(images), **index}
    clips = {"pixels": forkless.Videos(videos, frames=frames.Indices(FRAMES)), **index}
    members = {"img": "pixels", **index}
    in_python = transforms.Compose([RESIZE, _unchanged])
    sizes = [16, 32, 128]
    shards = forkless.TarShards(folder / "{0..3}.tar", members, RESIZE)
    return {
        "images": Data(forkless.Records(pictures, RESIZE), of_images, sizes, images),
        "shards": Data(shards, of_images, sizes, sorted(folder.glob("*.tar"))),
        "python": Data(forkless.Records(pictures, in_python), of_images, sizes, images),
        "videos": Data(forkless.Records(clips, RESIZE), of_videos, [4, 8], videos),
        "threads": Data(Pictures(images), of_images, sizes, images, "threads"),
        "processes": Data(LeakingPictures(images), of_images, sizes, images, "processes"),
    }
