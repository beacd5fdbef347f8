"""The recipes of examples/recipes as plain torch datasets, on Pillow, OpenCV and timm."""

from __future__ import annotations

import csv
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from timm.data import rand_augment_transform
from torchvision.transforms import v2

from benches.job import MEAN, STD

# Gives a video's frame count, and a function from indices to uint8 [T, H, W, 3].
OpenVideo = Callable[[Path], tuple[int, Callable[[list[int]], Any]]]

cv2.setNumThreads(0)


def normalised(frames: Any) -> Any:
    """From uint8 [T, H, W, 3] to contiguous float32 [T, 3, H, W]."""
    clip = torch.from_numpy(np.asarray(frames)).permute(0, 3, 1, 2).contiguous()
    return v2.functional.normalize(v2.functional.to_dtype(clip, scale=True), MEAN, STD, True)


class Videos:
    def __init__(self, folder: Path, open_video: OpenVideo, train: bool) -> None:
        rows = csv.reader((folder / "list.csv").read_text().splitlines(), delimiter=" ")
        self.rows = [(folder / path, int(label)) for path, label in rows]
        self.open_video, self.train = open_video, train

    def __len__(self) -> int:
        return len(self.rows)


class MultiViewVideo(Videos):
    augment = rand_augment_transform(
        "rand-m7-n4-mstd0.5-inc1", {"interpolation": Image.Resampling.BICUBIC}
    )
    crop = v2.RandomResizedCrop(224, antialias=False)
    erase = v2.RandomErasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), "random", inplace=True)

    @staticmethod
    def segment(total: int, number: int) -> Any:
        if total // 2 > 64:
            end = random.randrange(64, total // 2)
            return np.linspace(end - 64, end, 16).clip(0, end - 1).astype(int) + number * (
                total // 2
            )
        last = min(64, total) - 1
        points = np.r_[np.linspace(0, last, last // 4), [last] * (16 - last // 4)]
        return points.clip(0, last - 1).astype(int) + number * max(total - 64, 0)

    def views(self, frames: Any) -> list[Any]:
        if self.train:
            seed, augmented = random.getrandbits(32), []
            for frame in frames:
                random.seed(seed)
                np.random.seed(seed)
                augmented.append(np.asarray(self.augment(Image.fromarray(frame))))
            clip = self.crop(torch.from_numpy(np.stack(augmented)).permute(0, 3, 1, 2))
            return [self.erase(normalised(clip.permute(0, 2, 3, 1))).transpose(0, 1)]
        height, width = (224 * side // min(frames.shape[1:3]) for side in frames.shape[1:3])
        clip = normalised([cv2.resize(frame, (width, height)) for frame in frames]).transpose(0, 1)
        step = (max(height, width) - 224) // 2
        return [clip.narrow(2 if height > width else 3, at * step, 224) for at in range(3)]

    def __getitem__(self, index: int) -> Any:
        path, label = self.rows[index]
        total, read = self.open_video(path)
        indices = [self.segment(total, number) for number in range(2)]
        frames = read(np.concatenate(indices).tolist())
        return [self.views(frames[:16]), self.views(frames[16:])], label, indices


class VideoText(Videos):
    jitter = v2.ColorJitter(0.4, 0.4, 0.2, 0.1)

    def augmented(self, frames: list[Any]) -> list[Any]:
        sides = [256, 224, 192, 168]
        pairs = [(a, b) for a in sides for b in sides if abs(sides.index(a) - sides.index(b)) <= 1]
        height, width = random.choice(pairs)
        down, across = frames[0].shape[0] - height, frames[0].shape[1] - width
        places = [(0, 0), (0, across), (down, 0), (down, across), (down // 2, across // 2)]
        top, left = random.choice(places)
        frames = [
            cv2.resize(f[top : top + height, left : left + width], (224, 224)) for f in frames
        ]
        if random.random() < 0.5:
            frames = [cv2.flip(frame, 1) for frame in frames]
        images = [Image.fromarray(frame) for frame in frames]
        if random.random() < 0.8:
            images = [self.jitter(image) for image in images]
        if random.random() < 0.2:
            images = [image.convert("L").convert("RGB") for image in images]
        return [np.asarray(image) for image in images]

    def __getitem__(self, index: int) -> Any:
        path, label = self.rows[index]
        total, read = self.open_video(path)
        if self.train and total >= 8:
            frames = read([at * (total // 8) + random.randrange(total // 8) for at in range(8)])
        else:
            frames = read([int(at * total / 8 + total / 16) for at in range(8)])
        height, width = (
            int(256 * side / min(frames.shape[1:3]) + 0.5) for side in frames.shape[1:3]
        )
        frames = [cv2.resize(frame, (width, height)) for frame in frames]
        top, left = (height - 224) // 2, (width - 224) // 2
        frames = (
            self.augmented(frames)
            if self.train
            else [f[top : top + 224, left : left + 224] for f in frames]
        )
        return {"imgs": normalised(frames), "label": torch.tensor([label])}


class SegmentationPairs:
    """It decodes what each pair needs. Holding every record in memory is what fails at scale."""

    def __init__(self, folder: Path, painted: Callable[..., Any]) -> None:
        self.folder, self.painted = folder, painted
        self.names = sorted(path.name for path in (folder / "images").iterdir())

    def __len__(self) -> int:
        return len(self.names) ** 2

    def __getitem__(self, index: int) -> Any:
        top, left = (random.randint(0, 1024 - 448) for _ in range(2))
        down, across = (random.choice([1, -1]) for _ in range(2))

        def load(path: Path, resampling: Image.Resampling) -> Any:
            whole = np.asarray(Image.open(path).resize((1024, 1024), resampling))
            return whole[::down, ::across][top : top + 448, left : left + 448]

        pair = [
            {
                "image": load(self.folder / "images" / name, Image.Resampling.BICUBIC).transpose(
                    2, 0, 1
                ),
                "label": load(self.folder / "labels" / name, Image.Resampling.NEAREST),
            }
            for name in (self.names[at] for at in divmod(index, len(self.names)))
        ]
        return self.painted(pair, 256, np.random.default_rng())


class ManyCrops:
    def __init__(self, folder: Path) -> None:
        rows = (line.rsplit(" ", 1) for line in (folder / "list.txt").read_text().splitlines())
        self.rows = [(str(folder / path), int(label)) for path, label in rows]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        path, label = self.rows[index]
        image: Any = cv2.imread(path)
        about = {
            "sample_idx": index,
            "img_path": path,
            "gt_label": label,
            "ori_shape": image.shape[:2],
        }
        return torch.from_numpy(cv2.resize(image, (256, 256))).permute(2, 0, 1), about

    @staticmethod
    def collate(samples: list[Any]) -> Any:
        inputs, about = zip(*samples, strict=True)
        return {
            "inputs": torch.utils.data.default_collate(list(inputs)),
            "data_samples": list(about),
        }


class OpticalFlow:
    def __init__(self, folder: Path) -> None:
        self.stems = sorted(str(path).removesuffix("_flow.flo") for path in folder.glob("*.flo"))

    def __len__(self) -> int:
        return len(self.stems)

    def __getitem__(self, index: int) -> Any:
        stem = self.stems[index]
        first, second = (np.asarray(Image.open(f"{stem}_img{at}.ppm")) for at in (1, 2))
        flow: Any = np.fromfile(f"{stem}_flow.flo", "<f4", offset=12).reshape(*first.shape[:2], 2)

        x, y = (random.randint(-10, 10) for _ in range(2))
        height, width = first.shape[0] - abs(y), first.shape[1] - abs(x)
        first, flow = (a[max(y, 0) :, max(x, 0) :][:height, :width] for a in (first, flow))
        second = second[max(-y, 0) :, max(-x, 0) :][:height, :width]

        angle, apart = random.uniform(-10, 10), random.uniform(-5, 5)
        centre = ((width - 1) / 2, (height - 1) / 2)
        one, two = (
            cv2.getRotationMatrix2D(centre, angle + half * apart, 1) for half in (-0.5, 0.5)
        )
        places = np.dstack(np.meshgrid(*(np.arange(n, dtype=np.float32) for n in (width, height))))
        flow = cv2.transform(cv2.add(places + flow, (x, y, 0, 0)), two) - cv2.transform(places, one)
        arrays = [
            cv2.warpAffine(a, turn, (width, height))
            for a, turn in [(first, one), (second, two), (flow, one)]
        ]

        top, left = random.randint(0, height - 320), random.randint(0, width - 448)
        down, across = (random.choice([1, -1]) for _ in range(2))
        crops = (a[top : top + 320, left : left + 448][::down, ::across] for a in arrays)
        *images, flow = (torch.from_numpy(a.transpose(2, 0, 1).copy()).float() for a in crops)
        mean, signs = torch.tensor([0.45, 0.432, 0.411]), torch.tensor([across, down]) / 20
        return [image.div_(255).sub_(mean[:, None, None]) for image in images], flow.mul_(
            signs[:, None, None]
        )
