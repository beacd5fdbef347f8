"""Stands in for a ``datasets.Dataset`` in a worker, and gives the rows that it would give.

Its cells are read natively, and its images are deferred. It does not import ``datasets``.
"""

from __future__ import annotations

import functools
import io
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forkless import _native
from forkless._base import arrays
from forkless._base.types import Function, LibraryObject, UserData
from forkless._datasets import arrow, copies
from forkless._transforms import deferred


@dataclass(frozen=True)
class ImageFeature:
    mode: str | None


# Which parts of a cell are images: None for none, a list with that of its items, or a dict by field.
Feature = UserData


class StoredRows:
    """The cells of some columns. A copy in this process shares them, and one in another reads again."""

    def __init__(self, arrays: arrow.Arrays) -> None:
        self.arrays = arrays
        self.cells = _native.Cells(arrays)

    def __getstate__(self) -> tuple[object, ...]:
        return self.arrays, copies.describe(self.cells)

    def __setstate__(self, state: tuple[UserData, ...]) -> None:
        self.arrays, described = state
        self.cells = copies.restore(
            described, functools.partial(_native.Cells, self.arrays), "Dataset"
        )


@dataclass(eq=False)
class HuggingFaceRows:
    stored: StoredRows
    features: dict[str, Feature]
    # Its rows among the stored ones, unless it has all of them in order.
    selection: np.ndarray | None
    length: int
    transform: Function | None
    gives_tensors: bool

    def __len__(self) -> int:
        return self.length

    def _batch(self, indices: Sequence[UserData]) -> UserData:
        places = range(self.length)
        rows = [places[operator.index(index)] for index in indices]
        columns = self.stored.cells.read(
            rows if self.selection is None else self.selection[rows].tolist()
        )
        convert = _as_tensor if self.gives_tensors else _as_python
        batch = {
            name: [convert(cell, feature) for cell in cells]
            for (name, feature), cells in zip(self.features.items(), columns, strict=True)
        }
        return batch if self.transform is None else self.transform(batch)

    def __getitem__(self, key: UserData) -> UserData:
        if np.ndim(key) == 0 and not isinstance(key, slice):
            return {name: values[0] for name, values in self._batch([key]).items()}
        batch = self._batch(range(self.length)[key] if isinstance(key, slice) else key)
        if self.gives_tensors:
            return {name: _stacked(values) for name, values in batch.items()}
        return batch

    def __getitems__(self, indices: Sequence[UserData]) -> list[UserData]:
        batch = self._batch(indices)
        count = len(batch[next(iter(batch))])
        return [{name: values[at] for name, values in batch.items()} for at in range(count)]


def _as_python(cell: UserData, feature: Feature) -> UserData:
    if cell is None:
        return None
    if isinstance(feature, ImageFeature):
        return _image(cell, feature.mode)
    if type(cell) is tuple:
        return _block(cell).tolist()
    if type(cell) is list:
        return [_as_python(item, feature and feature[0]) for item in cell]
    if type(cell) is dict:
        return {name: _as_python(item, feature[name]) for name, item in cell.items()}
    return cell


def _block(cell: tuple[str, list[int], bytes]) -> np.ndarray:
    element, shape, contents = cell
    return np.frombuffer(contents, element).reshape(shape)


def _as_tensor(cell: UserData, feature: Feature) -> UserData:
    import torch

    if isinstance(feature, ImageFeature):
        pixels = np.asarray(_image(cell, feature.mode))
        return torch.tensor(np.atleast_3d(pixels).transpose(2, 0, 1))
    if isinstance(cell, str | bytes):
        return cell
    values = _block(cell) if type(cell) is tuple else np.asarray(cell)
    return torch.from_numpy(
        values.astype({"b": bool, "f": np.float32}.get(values.dtype.kind, np.int64))
    )


def _stacked(values: list[UserData]) -> UserData:
    import torch

    kinds = {(value.shape, value.dtype) if arrays.is_tensor(value) else None for value in values}
    return torch.stack(values) if len(kinds) == 1 and None not in kinds else values


def _image(file: bytes | str, mode: str | None) -> LibraryObject:
    """As ``datasets`` decodes it. Pillow's hooks defer it, if they can."""
    from PIL import ExifTags, Image, ImageOps

    if isinstance(file, str) and "://" in file:
        import datasets

        return datasets.Image(mode=mode).decode_example({"path": file, "bytes": None})
    image = Image.open(file if isinstance(file, str) else io.BytesIO(file))
    orientation = deferred.stored_orientation(image)
    if orientation is None:
        image.load()
        is_turned = image.getexif().get(ExifTags.Base.Orientation) is not None
    else:
        is_turned = orientation != 1
    if is_turned:
        image = ImageOps.exif_transpose(image)  # type: ignore[assignment]
    return image.convert(mode) if mode and mode != image.mode else image
