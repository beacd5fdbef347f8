"""Tells native code where the buffers of a pyarrow table are, so that it can read them in place.

A buffer that pyarrow has mapped is read from its file. Touching the mapping would count as memory.
"""

from __future__ import annotations

import contextlib
import json
import os
from typing import TypeAlias

import numpy as np

from forkless._base.inspection import library_class
from forkless._base.mappings import Mappings
from forkless._base.types import Json, LibraryObject

# The JSON of a table's arrays, and what holds their buffers: files, or memory.
Arrays: TypeAlias = tuple[str, list[str | np.ndarray]]

_UNSUPPORTED = {"offset": 0, "validity": None, "layout": "Unsupported"}


def is_a_dataset(value: object) -> bool:
    kind = library_class("datasets.arrow_dataset", "Dataset")
    return kind is not None and isinstance(value, kind)


def of_dataset(dataset: LibraryObject, names: list[str]) -> Arrays:
    """Of a ``datasets.Dataset``, before its `selection_of`."""
    features = json.dumps({"info": {"features": dataset.features.to_dict()}})
    return of_table(dataset.data.table.select(names), features)


def selection_of(dataset: LibraryObject) -> np.ndarray | None:
    """The rows that ``shuffle``, ``select`` or ``filter`` have left, unless it has all in order."""
    if dataset._indices is None:
        return None
    return np.asarray(dataset._indices.table.column(0).to_numpy(), np.int64)


def of_frame(frame: LibraryObject) -> Arrays:
    """Of a pandas DataFrame, without its index."""
    import pyarrow

    arrays, names, unusable = [], [], []
    for name, values in frame.items():
        if values.dtype == object:
            values = values.map(
                lambda cell: os.fspath(cell) if isinstance(cell, os.PathLike) else cell
            )
        try:
            arrays.append(pyarrow.array(values))
            names.append(str(name))
        except pyarrow.ArrowException:
            unusable.append(str(name))
    return of_table(pyarrow.table(arrays, names), None, unusable)


def of_table(
    table: LibraryObject, features: str | None = None, unusable: list[str] | None = None
) -> Arrays:
    describer, unusable = _Describer(), unusable or []
    if features is None and (noted := (table.schema.metadata or {}).get(b"huggingface")):
        features = noted.decode()
    batches = []
    for batch in table.to_batches():
        arrays = [describer.array(column) for column in batch.columns]
        batches.append((batch.num_rows, arrays + [_UNSUPPORTED] * len(unusable)))
    described = {"names": table.column_names + unusable, "features": features, "batches": batches}
    return json.dumps(described), describer.sources


class _Describer:
    def __init__(self) -> None:
        self.sources: list[str | np.ndarray] = []
        self._mappings = Mappings(only_shared=False)
        self._numbers: dict[object, int] = {}

    def array(self, array: LibraryObject) -> Json:
        import pyarrow

        types = pyarrow.types
        if isinstance(array, pyarrow.ExtensionArray):
            array = array.storage
        if types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if str(array.type) in ("string_view", "binary_view"):
            array = array.cast("large_" + str(array.type).removesuffix("_view"))
        kind, (validity, *buffers) = array.type, array.buffers()[: array.type.num_buffers] or [None]
        is_wide = str(kind).startswith("large_")
        layout: object
        if types.is_null(kind):
            layout = "Null"
        elif types.is_boolean(kind) or types.is_integer(kind) or types.is_floating(kind):
            element = f"float{kind.bit_width}" if types.is_floating(kind) else str(kind)
            layout = {"Numbers": {"element": element, "values": self._buffer(buffers[0])}}
        elif str(kind).removeprefix("large_") in ("string", "binary"):
            offsets = {"is_wide": is_wide, "buffer": self._buffer(buffers[0])}
            is_text, values = str(kind).endswith("string"), self._buffer(buffers[1])
            layout = {"Bytes": {"is_text": is_text, "offsets": offsets, "values": values}}
        elif types.is_list(kind) or types.is_large_list(kind):
            offsets = {"is_wide": is_wide, "buffer": self._buffer(buffers[0])}
            layout = {"List": {"offsets": offsets, "items": self.array(array.values)}}
        elif types.is_fixed_size_list(kind):
            layout = {"FixedList": {"size": kind.list_size, "items": self.array(array.values)}}
        elif types.is_struct(kind):
            layout = {
                "Struct": [(f.name, self.array(array.field(at))) for at, f in enumerate(kind)]
            }
        else:
            return _UNSUPPORTED
        has_validity = validity is not None and validity.size
        return {
            "offset": array.offset,
            "validity": self._buffer(validity) if has_validity else None,
            "layout": layout,
        }

    def _buffer(self, buffer: LibraryObject) -> Json:
        if buffer is None or not buffer.size:
            return {"source": None, "start": 0, "len": 0}
        mapping = self._mappings.at(buffer.address)
        if mapping and not mapping.is_writable and buffer.address + buffer.size <= mapping.end:
            # A file that has been removed or replaced is still there only in the mapping.
            with contextlib.suppress(OSError):
                if mapping.path in self._numbers or os.stat(mapping.path).st_ino == mapping.inode:
                    start = mapping.offset + buffer.address - mapping.start
                    return {
                        "source": self._number(mapping.path, mapping.path),
                        "start": start,
                        "len": buffer.size,
                    }
        source = self._number((buffer.address, buffer.size), np.frombuffer(buffer, np.uint8))
        return {"source": source, "start": 0, "len": buffer.size}

    def _number(self, key: object, source: str | np.ndarray) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.sources)
            self.sources.append(source)
        return self._numbers[key]
