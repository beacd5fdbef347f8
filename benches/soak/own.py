"""The soak's datasets that are written in Python. Worker processes import this, so it is light."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 32
_LEAKED: list[bytes] = []


def resized(image: Image.Image) -> np.ndarray:
    small = image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.asarray(small).transpose(2, 0, 1)


class Pictures:
    """It runs on threads."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, object]:
        with Image.open(self.paths[index]) as image:
            return {"index": index, "pixels": resized(image)}


class LeakingPictures(Pictures):
    """It keeps state in its module, so it runs in processes, and an epoch outgrows the budget."""

    def __getitem__(self, index: int) -> dict[str, object]:
        _LEAKED.append(b"." * (256 << 10))
        return super().__getitem__(index)
