"""Turns the fields that users give to Records into native columns."""

from __future__ import annotations

import itertools
import json
import math
import operator
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from forkless import _native
from forkless._base import arrays
from forkless._base.flags import as_flag
from forkless._base.types import Json, StrPath, UserData
from forkless._datasets import fields
from forkless._datasets.frame_choice import frames_table
from forkless._datasets.labelled import Labelled
from forkless._datasets.paths import absolute
from forkless._datasets.structure import Template
from forkless._torch.padding import Place
from forkless._transforms.steps import to_json

# A table's type as JSON, its shape, its bytes, and the row at which each sample ends.
Table: TypeAlias = tuple[str, Sequence[int], bytes, list[int] | None]
Values: TypeAlias = Table | _native.Index | StrPath | None

_INFO = (
    "index",
    "path",
    "label",
    "original_size",
    "size",
    "crop",
    "frame_indices",
    "timestamps",
    "key",
)


@dataclass
class Leaf:
    """A field, and the keys that lead to it in a record."""

    place: Place
    # A `Field`, or a number or a text for each sample.
    field: UserData

    @property
    def is_target(self) -> bool:
        return isinstance(self.field, fields.Field) and self.field._is_target

    @property
    def name(self) -> str:
        return "/".join(map(str, self.place))


def _is_a_group(value: object) -> bool:
    """Lists of numbers or of text are fields themselves."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, Mapping | fields.Field)


def leaves(value: UserData, place: Place = ()) -> Iterator[Leaf]:
    if isinstance(value, fields.Field) or not _is_a_group(value):
        yield Leaf(place, value)
        return
    for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from leaves(inner, (*place, key))


def template(value: UserData, place: Place = ()) -> Template:
    """A record, with the names of its fields in place of their values."""
    if isinstance(value, fields.Field) or not _is_a_group(value):
        return Leaf(place, value).name
    made: list[tuple[Hashable, Template]] = []
    for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
        made.append((key, template(inner, (*place, key))))
        if isinstance(inner, fields.Flows) and inner.valid:
            made.append((inner.valid, Leaf((*place, inner.valid), None).name))
    return dict(made) if isinstance(value, Mapping) else [name for _, name in made]


def open_columns(
    all_leaves: list[Leaf], folder: str, shards: Sequence[str], **options: object
) -> _native.Columns:
    """Relative paths start from ``folder``."""
    settings, values = settings_of(all_leaves, None if shards else folder)
    return _native.Columns(to_json({"fields": settings, **options}), values, shards)


def settings_of(all_leaves: list[Leaf], folder: str | None) -> tuple[list[Json], list[Values]]:
    """Each one's table in a config, and what it holds. With no ``folder``, its files are left as
    they are written: an extension in shards, or a column or a template in a table."""
    settings, values = [], []
    for leaf in all_leaves:
        try:
            setting, held = _column(leaf, folder)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"field {leaf.name!r}: {error}") from None
        settings.append({"name": leaf.name, **setting})
        values.append(held)
    return settings, values


def _column(leaf: Leaf, folder: str | None) -> tuple[Json, Values]:
    field = leaf.field
    if isinstance(field, fields.Info):
        if field.what not in _INFO:
            raise ValueError(f"Info takes one of {_INFO}, not {field.what!r}")
        return {"type": field.what.title().replace("_", "")}, None
    if not isinstance(field, fields.Field):
        return _plain_column(field)
    setting = {"type": field._kind(), **vars(field)}
    if isinstance(field, fields.Columns):
        return setting, None
    if isinstance(field, fields.Videos):
        setting["frames"] = (
            None if isinstance(field, fields.Windows) else frames_table(field.frames)
        )
        setting |= {"start": _seconds("start", field.start), "end": _seconds("end", field.end)}
    if isinstance(field, fields.Masks):
        setting |= {"remap": _remap(field.remap), "resize": as_flag("resize", field.resize)}
    if isinstance(field, fields.Boxes) and _box_format(field) == "yolo":
        setting |= {"format": "yolo", "files": setting.pop("values")}
    if isinstance(field, fields.PerBox) and isinstance(field.values, str):
        return setting, None
    if isinstance(field, fields.Keypoints):
        setting["per_box"] = as_flag("per_box", field.per_box)
    if isinstance(field, fields.Flows) and field.valid:
        setting["valid"] = Leaf((*leaf.place[:-1], field.valid), None).name
    if "files" in setting:
        return setting, _files(setting.pop("files"), folder)
    values = _rows(setting.pop("values"))
    if isinstance(field, fields.Boxes) and isinstance(values, str | os.PathLike):
        raise TypeError('it is a path. For YOLO\'s files, give format="yolo"')
    if isinstance(field, fields.PerBox):
        return setting, _table(values, is_ragged=True)
    if isinstance(field, fields.Boxes):
        setting["format"] = _box_format(field)
        values = list(values)
        for boxes in values:
            if arrays.is_tensor(boxes) and _box_format(boxes) not in (None, setting["format"]):
                raise ValueError(f"its boxes are of format={_box_format(boxes)!r}; tell Boxes so")
        return setting, _table(values, is_ragged=True, dtype=np.float32, empty=(4,))
    return setting, _table(values, is_ragged=field.per_box, dtype=np.float32, empty=(2,))


def _rows(values: UserData) -> UserData:
    """What a loop goes through sample by sample. A loop over a DataFrame would give its headings."""
    if isinstance(values, Mapping | set | frozenset):
        raise TypeError(
            f"it is a {type(values).__name__}, but must be in the samples' order. Give a list"
        )
    if not hasattr(values, "columns"):
        return values
    rows = np.asarray(values)
    if rows.dtype != object:
        return rows
    # Its columns are of several types, or hold text or lists.
    cells = rows.tolist()
    has_one_object = rows.shape[1] == 1 and not all(
        isinstance(row[0], int | float) for row in cells
    )
    return [row[0] for row in cells] if has_one_object else cells


def _seconds(name: str, values: UserData) -> list[float | None] | None:
    if values is None:
        return None
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise TypeError(
            f"{name} is {values!r:.100}, but must be a list with seconds for each sample"
        )
    seconds = [None if value is None else float(value) for value in _rows(values)]
    for at, value in enumerate(seconds):
        if value is not None and not math.isfinite(value):
            raise ValueError(
                f"{name} is {value} in sample {at}. Give seconds, or None for no limit"
            )
    return seconds


def _remap(pairs: UserData) -> dict[str, int] | None:
    if pairs is None:
        return None
    try:
        return {str(operator.index(old)): operator.index(new) for old, new in pairs.items()}
    except (AttributeError, TypeError):
        raise TypeError(
            f"remap is {pairs!r:.100}, but must be a dict from class numbers to class numbers"
        ) from None


def _box_format(boxes: object) -> str | None:
    stated = getattr(boxes, "format", None)
    return None if stated is None else str(getattr(stated, "value", stated)).lower()


def _plain_column(values: UserData) -> tuple[Json, Values]:
    if isinstance(values, str | bytes | os.PathLike) or not hasattr(values, "__len__"):
        shown = _native.without_secrets(values) if isinstance(values, str) else values
        raise TypeError(
            f"it is {shown!r:.100}, but must be a field such as Images(files), or a list with "
            "numbers or a text for each sample"
        )
    values = _rows(values)
    if not isinstance(next(iter(values), None), str | os.PathLike):
        return {"type": "Numbers"}, _table(values, is_ragged=False)
    texts = [str(os.fspath(text)).encode(errors="surrogateescape") for text in values]
    ends = list(itertools.accumulate(map(len, texts)))
    return {"type": "Text"}, ('"uint8"', [ends[-1]], b"".join(texts), ends)


def _files(files: UserData, folder: str | None) -> Values:
    if isinstance(files, Labelled):
        return files._index
    if isinstance(files, str | os.PathLike):
        return absolute(files, folder) if folder else files
    if len(getattr(files, "columns", ())) > 1:
        raise TypeError(f"its files are a table of {list(files.columns)}. Give the column of paths")
    return _native.Index.of_samples((absolute(path, folder), -1) for path in _rows(files))


def _table(
    values: UserData, *, is_ragged: bool, dtype: type | None = None, empty: tuple[int, ...] = ()
) -> Table:
    """Samples whose lengths differ make it ragged too. ``empty`` is a row's shape if there is none."""
    ends = None
    is_array = isinstance(values, np.ndarray) or arrays.is_tensor(values)
    rows = np.asarray(values) if is_array else list(values)
    if isinstance(rows, list) or rows.dtype == object or is_ragged:
        lengths = [len(row) if _has_length(row) else None for row in rows]
        if is_ragged or len(set(lengths)) > 1:
            if None in lengths:
                raise ValueError(f"sample {lengths.index(None)} has one value, not a list of them")
            ends = list(itertools.accumulate(length or 0 for length in lengths))
            parts = [np.asarray(row) for row in rows if len(row)]
            rows = np.concatenate(parts) if parts else np.zeros((0, *empty), np.int64)
        else:
            rows = np.asarray(list(rows))
    if rows.dtype.kind in "US":
        raise TypeError("a sample has several texts; give their numbers, or join them into one")
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"it holds {rows.dtype}, but must hold numbers")
    if dtype is None and rows.dtype == np.uint64 and (largest := rows.max(initial=0)) >= 1 << 63:
        raise ValueError(f'it holds {largest}, which is too large for int64; give .view("int64")')
    is_wide_whole = rows.dtype.kind in "iu" and rows.dtype != np.uint8
    rows = rows.astype(dtype or (np.int64 if is_wide_whole else rows.dtype.name), copy=False)
    return json.dumps(rows.dtype.name), rows.shape, rows.tobytes(), ends


def _has_length(row: object) -> bool:
    return isinstance(row, list | tuple | range) or getattr(row, "ndim", 0) > 0
