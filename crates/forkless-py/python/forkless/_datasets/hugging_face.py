"""Reads a ``datasets.Dataset`` natively, for `route`: as a `Table` if its format is torch's, and
otherwise through a stand-in that workers run in its place."""

from __future__ import annotations

import copy
import os
import sys
import weakref
from collections.abc import Callable
from typing import TypeVar, cast

from forkless import _native
from forkless._base.errors import Error
from forkless._base.inspection import is_of_package, is_unchanged, library_class
from forkless._base.types import Json, LibraryObject
from forkless._datasets import arrow
from forkless._datasets.hugging_face_rows import Feature, HuggingFaceRows, ImageFeature, StoredRows
from forkless._datasets.table import Table
from forkless._transforms.image_plans import CHANNELS
from forkless._transforms.steps import NotLowered, reading_a_librarys_object

TESTED = ("5.2.",)
_NUMBERS = ("bool", "int", "uint", "float32", "float64")
_TEXTS = ("string", "large_string")
_LISTS = ("List", "LargeList")

T = TypeVar("T")
# What has been made of each of pyarrow's tables that is alive, by its id, with the files that it reads.
_made: dict[int, dict[object, tuple[object, list[str]]]] = {}


def is_lowerable(dataset: object) -> bool:
    return type(dataset) is library_class("datasets.arrow_dataset", "Dataset")


def stand_in(dataset: LibraryObject) -> HuggingFaceRows:
    """Raises `NotLowered` if it might give other rows."""
    features = _features_of(dataset)
    with reading_a_librarys_object():
        kind, transform = dataset.format["type"], dataset.format["format_kwargs"].get("transform")

    def read() -> tuple[StoredRows, arrow.Arrays]:
        stored = StoredRows(arrow.of_dataset(dataset, list(features)))
        return stored, stored.arrays

    stored = _kept(dataset, ("rows", *features), read)
    if kind == "torch" and stored.cells.has_nulls():
        raise NotLowered("it has empty cells, which torch's format fills in its own way")
    images = {name: _images_in(feature) for name, feature in features.items()}
    selection = arrow.selection_of(dataset)
    return HuggingFaceRows(stored, images, selection, len(dataset), transform, kind == "torch")


def as_table(dataset: LibraryObject) -> Table:
    """One that gives the same default batches, or else a sample error. Raises `NotLowered`."""
    features = _features_of(dataset)
    if dataset.format["type"] == "custom":
        raise NotLowered("it has a transform of yours")
    if dataset.format["type"] != "torch" or not len(dataset):
        raise NotLowered("it gives Python's own values")
    images = [name for name, feature in features.items() if feature["_type"] == "Image"]
    has_bytes = any("binary" in feature.get("dtype", "") for feature in features.values())
    if len(images) > 1 or has_bytes:
        raise NotLowered("it has several columns of images, or one of bytes")
    selection, options = arrow.selection_of(dataset), {"channels": "rgb", "clip_deep_grey": True}
    for name in images:
        stated = features[name].get("mode")
        mode = stated or _mode_of(
            dataset.data.column(name)[0 if selection is None else selection[0]].as_py()
        )
        if mode not in CHANNELS:
            raise NotLowered("its images are not ordinary JPEG or PNG files in RGB or grey")
        options |= {"channels": CHANNELS[mode], "only_stored_channels": not stated}

    def read() -> tuple[Table, arrow.Arrays]:
        table = Table(dataset, list(features))
        return table, cast(arrow.Arrays, table._table)

    table = copy.copy(_kept(dataset, ("table", os.getcwd(), *features), read))
    table._options = table._options | options
    table._selection, table._length = selection, len(dataset)
    if any(group.is_list and not group.is_text for group in table._lower().groups):
        raise NotLowered("its lists differ in length")
    return table


def _kept(dataset: LibraryObject, key: object, read: Callable[[], tuple[T, arrow.Arrays]]) -> T:
    table = dataset.data.table
    if id(table) not in _made:
        weakref.finalize(table, _made.pop, id(table), None)
    made = _made.setdefault(id(table), {})
    # The mapping of a file that has been removed still has its contents.
    if key not in made or not all(map(os.path.exists, made[key][1])):
        try:
            value, (_, sources) = read()
        except Error as error:
            raise NotLowered(f"forkless cannot read its table ({error})") from None
        made[key] = value, [source for source in sources if isinstance(source, str)]
    return cast(T, made[key][0])


def _mode_of(image: Json | None) -> str | None:
    if image and image["bytes"] is not None:
        file = _native.Encoded.of_bytes(image["bytes"])
    else:
        file = _native.Encoded.of_file(image["path"]) if image and image["path"] else None
    return file.header()[1] if file else None


def _features_of(dataset: LibraryObject) -> dict[str, Json]:
    """Those of the columns that its format gives. Raises `NotLowered` for any that is not known."""
    library = sys.modules["datasets"]
    if not library.__version__.startswith(TESTED):
        tested = " and ".join(f"{start}x" for start in TESTED)
        raise NotLowered(f"datasets is at {library.__version__}, and only {tested} has been tested")
    with reading_a_librarys_object():
        functions = dataset._getitem.__func__, library.Image.decode_example
        if not (is_unchanged(dataset) and all(is_of_package(one, "datasets") for one in functions)):
            raise NotLowered("a method that Dataset loads with has been replaced")
        form, features = dataset.format, dataset.features.to_dict()
        has_options = form["format_kwargs"].keys() - {"transform"} or form["output_all_columns"]
        if form["type"] not in (None, "custom", "torch") or has_options:
            raise NotLowered(f"its format is {form['type']!r}, with options that forkless lacks")
        names = [name for name in dataset.data.column_names if name in form["columns"]]
        is_known = _is_flat if form["type"] == "torch" else _is_known
        for name in names:
            if not is_known(features[name]):
                raise NotLowered(
                    f"its column {name!r} is of a type that forkless leaves to datasets"
                )
        if not names:
            raise NotLowered("it has no columns")
        return {name: features[name] for name in names}


def _is_flat(feature: Json) -> bool:
    """Whether torch's format makes it one tensor, or leaves it as it is."""
    if feature.get("_type") in _LISTS:
        inner = feature["feature"]
        is_number = inner.get("_type") == "Value" and inner["dtype"].startswith(_NUMBERS)
        return bool(is_number or inner.get("_type") == "ClassLabel")
    is_array = str(feature.get("_type")).startswith("Array")
    return "_type" in feature and _is_known(feature) and not (is_array and None in feature["shape"])


def _is_known(feature: Json) -> bool:
    kind = feature.get("_type")
    if kind is None:
        return feature.keys() != {"bytes", "path"} and all(map(_is_known, feature.values()))
    if kind in _LISTS:
        return _is_known(feature["feature"])
    if kind == "Value":
        return bool(feature["dtype"].startswith((*_NUMBERS, *_TEXTS, "binary", "large_binary")))
    if kind in ("Array2D", "Array3D", "Array4D", "Array5D"):
        return bool(feature["dtype"].startswith(_NUMBERS))
    return bool(kind == "ClassLabel" or (kind == "Image" and feature.get("decode", True)))


def _images_in(feature: Json) -> Feature:
    kind = feature.get("_type")
    if kind is None:
        return {name: _images_in(inner) for name, inner in feature.items()}
    if kind in _LISTS:
        return [_images_in(feature["feature"])]
    return ImageFeature(feature.get("mode")) if kind == "Image" else None
