"""Each task's dataset as people write it for torch's loader."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

cv2.setNumThreads(0)


@dataclass
class Indexed:
    length: int
    load: Callable[[int], Any]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        return self.load(index)


def as_lists(samples: list[Any]) -> Any:
    return list(zip(*samples, strict=True))


def detection(images: list[Path], boxes: list[np.ndarray], chain: Any) -> Indexed:
    def load(index: int) -> Any:
        image = Image.open(images[index]).convert("RGB")
        corners = tv_tensors.BoundingBoxes(
            boxes[index], format="XYXY", canvas_size=image.size[::-1]
        )
        return chain(image, {"boxes": corners, "labels": torch.arange(len(corners))})

    return Indexed(len(images), load)


def segmentation(images: list[Path], masks: list[Path], chain: Any) -> Indexed:
    def load(index: int) -> Any:
        mask = tv_tensors.Mask(Image.open(masks[index]))
        return chain(Image.open(images[index]).convert("RGB"), mask)

    return Indexed(len(images), load)


def mosaic(images: list[Path], labels: list[Path], size: int) -> Indexed:
    """It draws only the part that shows, and keeps the labels in memory."""
    rows = [np.loadtxt(path, ndmin=2, dtype=np.float32) for path in labels]

    def load(index: int) -> Any:
        canvas, all_boxes = np.full((size, size, 3), 114, np.uint8), []
        meeting = np.array([random.randrange(1, size) for _ in range(2)])
        for number, at in enumerate([index, *random.choices(range(len(images)), k=3)]):
            image: Any = cv2.imread(str(images[at]))
            sides = np.round(np.array(image.shape[1::-1]) * size / max(image.shape)).astype(int)
            image = cv2.resize(image, sides.tolist())
            start = meeting - sides * [number % 2 == 0, number < 2]
            (left, top), (right, bottom) = start.clip(0), (start + sides).clip(0, size)
            part = image[top - start[1] : bottom - start[1], left - start[0] : right - start[0]]
            canvas[top:bottom, left:right] = part
            centres, halves = rows[at][:, 1:3] * sides + start, rows[at][:, 3:] * sides / 2
            all_boxes.append(np.hstack([centres - halves, centres + halves, rows[at][:, :1]]))
        boxes = np.vstack(all_boxes)
        boxes[:, :4] = boxes[:, :4].clip(0, size)
        boxes = boxes[(boxes[:, 2:4] - boxes[:, :2] >= 1).all(1)]
        planes = np.ascontiguousarray(canvas.transpose(2, 0, 1)[::-1])
        return torch.from_numpy(planes), torch.from_numpy(boxes)

    return Indexed(len(images), load)


def stack_images(samples: list[Any]) -> Any:
    images, boxes = as_lists(samples)
    return torch.stack(images), torch.cat(boxes)


@functools.cache
def decoder(path: Path) -> Any:
    """Each worker keeps one open for each file, so that a file is scanned once."""
    from torchcodec.decoders import VideoDecoder

    return VideoDecoder(path, num_ffmpeg_threads=1)


def segments(
    rows: list[tuple[Path, float]], seconds: float, count: int, step: int, chain: Any
) -> Indexed:
    def load(index: int) -> Any:
        path, start = rows[index]
        fps = decoder(path).metadata.average_fps
        first = int(start * fps) + random.randrange(int(seconds * fps) - count * step)
        return chain(decoder(path).get_frames_in_range(first, first + count * step, step).data)

    return Indexed(len(rows), load)


def windows(path: Path, length: int, count: int, stride: int, chain: Any) -> Indexed:
    def load(index: int) -> Any:
        frames = decoder(path).get_frames_in_range(index * stride, index * stride + count)
        return chain(frames.data), frames.pts_seconds

    return Indexed(length, load)
