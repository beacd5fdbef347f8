"""`Table`: the rows of Parquet, Arrow, CSV and JSON Lines files, and of tables that are open."""

from __future__ import annotations

import dataclasses
import operator
import os
from collections.abc import Iterable, Mapping, Sequence

from forkless import _native
from forkless._base.inspection import library_class
from forkless._base.types import Function, Json, StrPath, UserData, public
from forkless._datasets import arrow, fields
from forkless._datasets import columns as record_columns
from forkless._datasets.frame_choice import Frames, frames_table
from forkless._datasets.paths import absolute
from forkless._datasets.records import Records
from forkless._torch.padding import Place
from forkless._transforms.steps import to_json


@public("forkless")
class Table(Records):
    """The rows of a table, read where they are stored. A sample is a dict by column.

    ``classes`` has the names of the first column of class labels, if ``datasets`` has noted any.

    Args:
        source: A ``datasets.Dataset``, a folder that its ``save_to_disk`` has written, or a
            DataFrame. Or Parquet, Arrow, CSV or JSON Lines files: a path, a pattern or an address
            such as ``"hf://datasets/owner/name/data/train-*.parquet"``, or a list of them.
        columns: A list of names. Or a dict from each key of a sample to a column, to a list of
            columns that are stacked, or to a field whose files are a column or a template, such as
            ``Masks("annotation")`` or ``Images("train/{id}.jpg")``. The default is all columns.
        transform: As for :class:`Records`, like the other keyword arguments.
        frames: As for :class:`VideoFolder`, for columns of videos.
        root: Where relative paths start. The default is the table's own folder.
        exif: Whether images are turned upright, as ``datasets`` turns them.

    >>> from forkless import Images
    >>> row = Table("sheet.csv", {"image": Images("photos/cats/{id}.jpg"), "y": ["old", "kg"]})[1]
    >>> tuple(row["image"].shape), row["y"].tolist()
    ((3, 40, 60), [0.0, 2.5])
    """

    def __init__(
        self,
        source: UserData,
        columns: Sequence[str] | Mapping[str, UserData] | None = None,
        transform: Function | None = None,
        *,
        frames: Frames | None = None,
        root: StrPath | None = None,
        exif: bool = True,
        **options: UserData,
    ) -> None:
        self._table = _files_or_arrays(source)
        self._selection = arrow.selection_of(source) if arrow.is_a_dataset(source) else None
        self._folders = None if root is None else absolute(root), os.getcwd()
        self._frames = None if frames is None else frames_table(frames)
        given = _as_fields(columns)
        self._given = None if given is None else list(record_columns.leaves(given))
        self._index = self._open()
        types = dict(self._index.types())
        if transform is not None and set(types.values()) == {"Columns"}:
            raise ValueError(
                f"the transform has no effect, as {list(types)} are no images or videos. For a "
                'column of paths, give columns={"image": Images("path"), ...}'
            )
        given = {name: fields.Columns(name) for name in types} if given is None else given
        super().__init__(_as_found(given, (), types, frames), transform, exif=exif, **options)
        if self._selection is not None:
            self._length = len(self._selection)
        self.classes: list[str] = self._index.classes()

    def _read_index(self) -> _native.Columns:
        return vars(self).get("_index") or self._open()

    def _open(self) -> _native.Columns:
        options: Json = {"frames": self._frames}
        values: list[record_columns.Values] = []
        if self._given is not None:
            options["fields"], values = record_columns.settings_of(self._given, None)
            for leaf, setting in zip(self._given, options["fields"], strict=True):
                if isinstance(leaf.field, fields.Videos) and leaf.field.frames is None:
                    setting["frames"] = None
        return _native.Columns.of_table(to_json(options), values, self._table, self._folders)

    def _place_and_partners(self, index: int) -> tuple[int, list[int]]:
        return index if self._selection is None else operator.index(self._selection[index]), []


def _files_or_arrays(source: UserData) -> list[str] | arrow.Arrays:
    if arrow.is_a_dataset(source):
        if source.format["type"] == "custom":
            raise ValueError(
                "the dataset has a transform of its own, which Table would not run. Give the loader "
                "the dataset itself, or give Table dataset.with_format(None) and a transform"
            )
        return arrow.of_dataset(source, source.column_names)
    for module, name, describe in (
        ("pandas", "DataFrame", arrow.of_frame),
        ("pyarrow", "Table", arrow.of_table),
    ):
        if isinstance(source, library_class(module, name) or ()):
            return describe(source)
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(paths, list | tuple) or not all(
        isinstance(one, str | os.PathLike) for one in paths
    ):
        remedy = "Give paths in a list, a DataFrame or a datasets.Dataset"
        if isinstance(source, library_class("datasets", "DatasetDict") or ()):
            remedy = f"Give one of its splits, {list(source)}"
        elif isinstance(source, library_class("datasets", "IterableDataset") or ()):
            remedy = "Give a stream to the loader as it is, or give Table the address of its files"
        raise TypeError(f"Table cannot read this {type(source).__name__}. {remedy}")
    if not paths:
        raise ValueError("the table's list of files is empty. Check the pattern that made it")
    return [absolute(path) for path in paths]


def _is_names(value: object) -> bool:
    is_a_list = isinstance(value, Iterable) and not isinstance(
        value, str | Mapping | set | frozenset
    )
    return is_a_list and all(isinstance(name, str) for name in value)  # type: ignore[attr-defined]


def _as_fields(columns: UserData) -> dict[str, UserData] | None:
    def field(value: UserData) -> UserData:
        if isinstance(value, fields.Field):
            return value
        if isinstance(value, Mapping):
            return {key: field(inner) for key, inner in value.items()}
        if isinstance(value, str) or _is_names(value):
            return fields.Columns(value if isinstance(value, str) else list(value))
        if isinstance(value, list | tuple) and all(isinstance(one, fields.Field) for one in value):
            return list(value)
        raise TypeError(
            f"columns has {value!r:.100}, where there must be a column's name, a list of names, "
            "or a field such as Images(column)"
        )

    if columns is None:
        return None
    if not isinstance(columns, Mapping) and not _is_names(columns):
        raise TypeError(
            f"columns is {columns!r:.100}, but must be a list of names or a dict. Give a transform "
            "as transform=..."
        )
    if not len(columns):
        raise ValueError("columns is empty. Name some, or leave it out for all")
    named = columns if isinstance(columns, Mapping) else {name: name for name in columns}
    return {key: field(value) for key, value in named.items()}


def _as_found(
    value: UserData, place: Place, types: dict[str, str], frames: Frames | None
) -> UserData:
    """The fields as they have turned out. Native code reads them, so only their kinds matter."""
    if isinstance(value, dict):
        return {key: _as_found(inner, (*place, key), types, frames) for key, inner in value.items()}
    if isinstance(value, list):
        return [_as_found(inner, (*place, at), types, frames) for at, inner in enumerate(value)]
    if isinstance(value, fields.Columns):
        found = {"Images": fields.Images(()), "Videos": fields.Videos(())}
        value = found.get(types[record_columns.Leaf(place, value).name], value)
    if isinstance(value, fields.Videos) and value.frames is None:
        return dataclasses.replace(value, frames=frames)
    return value
