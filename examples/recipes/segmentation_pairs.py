"""Segmentation from pairs of examples, as in SegGPT's fine-tuning.

``python segmentation_pairs.py [FOLDER]``, where ``FOLDER/images/X`` goes with ``FOLDER/labels/X``.
"""

from pathlib import Path
from typing import Any

import numpy as np
from common import main, make_segments

from forkless import Cache, DataLoader, Images, Masks, Records, sample_rng
from forkless import transforms as t


def painted(pair: list[Any], n_classes: int, rng: np.random.Generator) -> dict[str, Any]:
    """Both labels in the same random colours."""
    palette = rng.integers(0, 256, (3, n_classes), dtype=np.uint8)
    labels = np.stack([record["label"] for record in pair])
    images = np.stack([record["image"] for record in pair])
    return {"images": images, "labels": palette.take(labels, 1).swapaxes(0, 1), "palette": palette}


class Pairs:
    """Every ordered pair of records. There may be billions, since shuffling needs no table."""

    def __init__(self, folder: Path, n_classes: int = 256) -> None:
        flips = [t.RandomHorizontalFlip(), t.RandomVerticalFlip()]
        chain = t.Compose([t.Resize((1024, 1024), "bicubic"), *flips, t.RandomCrop(448)])
        fields = {"image": Images(folder / "images"), "label": Masks(folder / "labels")}
        self.records, self.n_classes = Records(fields, chain), n_classes

    def __len__(self) -> int:
        return len(self.records) ** 2

    def __getitem__(self, index: int) -> dict[str, Any]:
        pair = self.records.with_one_draw(*divmod(index, len(self.records)))
        return painted(pair, self.n_classes, sample_rng())


def batches(folder: Path, **options: Any) -> DataLoader[Any]:
    options.setdefault("num_workers", 4)
    # It holds the resized pictures, once for all ranks of the machine.
    options.setdefault("cache", Cache("2GiB", shared=True))
    return DataLoader(Pairs(folder), 8, shuffle=True, **options)


if __name__ == "__main__":
    main(batches, make_segments)
