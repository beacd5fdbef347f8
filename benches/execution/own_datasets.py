"""Datasets as people write them for torch's loader. None of them knows of forkless."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, models
from torchvision import transforms as v1
from torchvision.datasets.folder import pil_loader
from torchvision.transforms import v2

from benches.decoding.peers import pillow_chain
from benches.job import MEAN, STD, Files, Job

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


class Table:
    def __init__(self, job: Job, _: Path) -> None:
        import pandas as pd

        self.rows = pd.DataFrame({"path": job.paths, "label": range(len(job.paths))})
        self.transform = pillow_chain(job)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        row = self.rows.iloc[index]
        return self.transform(Image.open(row["path"]).convert("RGB")), int(row["label"])


def as_a_folder(job: Job, folder: Path) -> Path:
    (folder / "class").mkdir()
    for number, path in enumerate(job.paths):
        (folder / "class" / f"{number}.jpg").symlink_to(path)
    return folder


class WithPaths(datasets.ImageFolder):  # type: ignore[misc]
    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return *super().__getitem__(index), self.samples[index][0]


def with_paths(job: Job, folder: Path) -> Any:
    return WithPaths(as_a_folder(job, folder), pillow_chain(job))


def plain_folder(job: Job, folder: Path) -> Any:
    return datasets.ImageFolder(as_a_folder(job, folder), pillow_chain(job))


def with_weights(job: Job, folder: Path) -> Any:
    chain = models.ResNet50_Weights.DEFAULT.transforms()
    return datasets.ImageFolder(as_a_folder(job, folder), chain)


class Thumbnails:
    """As CIFAR is loaded. An epoch has 8 times as many as of photos."""

    def __init__(self, job: Job, _: Path) -> None:
        small = [np.asarray(pil_loader(path).resize((32, 32))) for path in job.paths[:64]]
        self.data = np.resize(small, (8 * len(job.paths), 32, 32, 3))
        steps = [v1.RandomCrop(32, padding=4), v1.RandomHorizontalFlip(), v1.ToTensor()]
        self.transform = v1.Compose([*steps, v1.Normalize(MEAN, STD)])

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.data[index])), index % 10


def as_cifar(job: Job, folder: Path) -> Any:
    thumbnails, dataset = Thumbnails(job, folder), object.__new__(datasets.CIFAR10)
    dataset.data, dataset.targets = thumbnails.data, [0] * len(thumbnails)
    dataset.transform, dataset.target_transform = thumbnails.transform, None
    return dataset


def with_timm(job: Job, _: Path) -> Any:
    import timm.data

    chain = timm.data.create_transform(224, is_training=True, auto_augment="rand-m9-mstd0.5")
    return Files(job.paths, lambda path: chain(pil_loader(path)))


def with_decord(job: Job, _: Path) -> Any:
    import decord

    steps = [v2.RandomResizedCrop(224), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)]
    chain = v2.Compose(steps)

    def load(path: str) -> Any:
        reader = decord.VideoReader(path, num_threads=1)
        frames = reader.get_batch(np.linspace(0, len(reader) - 1, 8).astype(int)).asnumpy()
        return chain(torch.from_numpy(frames).permute(0, 3, 1, 2))

    return Files(job.paths, load)


def with_albumentations(job: Job, _: Path) -> Any:
    import albumentations as a
    import cv2

    cv2.setNumThreads(0)
    steps = [a.RandomResizedCrop((224, 224)), a.HorizontalFlip(), a.Normalize(MEAN, STD)]
    chain = a.Compose([*steps, a.ToTensorV2()])

    def load(path: str) -> Any:
        image: Any = cv2.imread(path)
        return chain(image=cv2.cvtColor(image, cv2.COLOR_BGR2RGB))["image"]

    return Files(job.paths, load)


# Each is made of a job and an empty folder.
DATASETS: dict[str, tuple[str, Callable[[Job, Path], Any]]] = {
    "folder": ("torchvision's `ImageFolder` and training chain", plain_folder),
    "pandas": ("a pandas table, `Image.open` and torchvision's training chain", Table),
    "paths": ("a subclass of `ImageFolder` that also returns the path", with_paths),
    "weights": ("`ImageFolder` with `weights.transforms()`", with_weights),
    "arrays": ("32 by 32 arrays through `Image.fromarray` and a chain", Thumbnails),
    "cifar": ("the same arrays in torchvision's `CIFAR10`", as_cifar),
    "timm": ("Pillow and timm's RandAugment", with_timm),
    "opencv": ("`cv2.imread` and albumentations", with_albumentations),
    "decord": ("decord and torchvision's v2 chain", with_decord),
}
