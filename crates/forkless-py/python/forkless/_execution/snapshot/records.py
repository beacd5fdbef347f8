"""Finds the long lists and dicts of plain records in a dataset, and holds their records once.

A worker's copy has a `lazy` container in place of each, which takes records from a store here.
"""

from __future__ import annotations

import collections
import datetime
import enum
import gc
import io
import itertools
import operator
import pathlib
import pickle
import sys
import types
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from forkless._base import arrays
from forkless._base.inspection import is_written_in_python
from forkless._base.types import UserData
from forkless._torch import tensors

_CONTAINERS = (list, tuple, dict, collections.defaultdict, collections.OrderedDict)
_FEWEST_RECORDS = 256
_MAX_DEPTH = 16
_ATOMS = frozenset({str, bytes, int, float, bool, complex, type(None), range})
_OTHER_ATOMS = (np.number, np.bool_, np.str_, pathlib.PurePath, enum.Enum, datetime.date)
_MUTABLE = frozenset({list, dict, set, bytearray, collections.OrderedDict})
# Records that cannot change are packed so many at a time.
_BLOCK = 32


@dataclass
class Survey:
    """What a container's records are made of."""

    is_mutable: bool = False
    # Whether a record, or a part of one, is also reached in another way.
    is_aliased: bool = False
    # Those that are not built in.
    classes: list[type] = field(default_factory=list)


def survey(container: UserData, large_bytes: int) -> Survey | None:
    """None unless it is a large container of small records that hold nothing but data."""
    if type(container) not in _CONTAINERS or len(container) < _FEWEST_RECORDS:
        return None
    records = container.values() if isinstance(container, dict) else container
    step = len(container) // 16
    few = list(itertools.islice(records, 0, 16 * min(step, 1024), min(step, 1024)))
    record_bytes = arrays.size_of(few, 6, 16) // len(few)
    # Larger records are held once by themselves, array by array.
    if record_bytes > large_bytes or record_bytes * len(container) < 4 * large_bytes:
        return None
    if isinstance(container, dict) and set(map(type, container)) not in ({str}, {int}):
        return None
    found = Survey()
    if not all(_are_data(chunk, found) for chunk in _chunks(records, 4096)):
        return None
    # A record that only its container holds has as many references as these do.
    control = [[] for _ in few]  # type: ignore[var-annotated]
    usual = max(map(sys.getrefcount, list(control)))
    found.is_aliased |= any(count > usual for count in map(sys.getrefcount, few))
    return found


def _chunks(items: Iterable[UserData], size: int) -> Iterator[list[UserData]]:
    left = iter(items)
    while chunk := list(itertools.islice(left, size)):
        yield chunk


def _are_data(level: list[UserData], found: Survey) -> bool:
    """Goes through all the values of one depth at a time, which C code can do."""
    for depth in range(_MAX_DEPTH):
        kinds = set(map(type, level)) - _ATOMS
        holders = set()
        for kind in kinds:
            if kind not in (tuple, frozenset, *_MUTABLE, *found.classes):
                if not _is_a_record_class(kind):
                    return False
                found.classes.append(kind)
            if not issubclass(kind, (*_OTHER_ATOMS, tuple, frozenset)):
                found.is_mutable = True
            if _is_an_array_class(kind):
                if not all(_is_numbers(value) for value in level if type(value) is kind):
                    return False
            elif not issubclass(kind, _OTHER_ATOMS):
                holders.add(kind)
        if not holders:
            return True
        level = list(itertools.compress(level, map(holders.__contains__, map(type, level))))
        if depth > 1 or holders != {tuple}:
            distinct = list(dict(zip(map(id, level), level, strict=True)).values())
            found.is_aliased |= len(distinct) < len(level) and holders != {tuple}
            level = distinct
        level = gc.get_referents(*level)
        if not holders <= {tuple, frozenset, *_MUTABLE}:
            # An instance refers to its class.
            level = [value for value in level if not (isinstance(value, type) and value in holders)]
    return False


def _is_an_array_class(kind: type) -> bool:
    return kind is np.ndarray or kind is getattr(sys.modules.get("torch"), "Tensor", None)


def _is_numbers(array: UserData) -> bool:
    if isinstance(array, np.ndarray):
        return not array.dtype.hasobject
    return tensors.is_plain(array) and not array.is_shared()


def _is_a_record_class(kind: type) -> bool:
    if issubclass(kind, _OTHER_ATOMS) or _is_an_array_class(kind):
        return True
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    is_plain = kind is types.SimpleNamespace or is_written_in_python(kind)
    return (is_named_tuple or is_plain) and not hasattr(kind, "__del__")


class Codec:
    """Pickles records. Their classes go by number, since they need not have a public name."""

    def __init__(self, classes: list[type]) -> None:
        self._classes = classes
        self._numbers = {id(kind): number for number, kind in enumerate(classes)}

    def __reduce__(self) -> tuple[object, ...]:
        return Codec, (self._classes,)

    def dumps(self, record: object) -> bytes:
        if not self._classes:
            return pickle.dumps(record, 4)
        pickler = _RecordPickler(file := io.BytesIO(), 4)
        pickler.numbers = self._numbers
        pickler.dump(record)
        return file.getvalue()

    def loads(self, data: bytes | memoryview) -> UserData:
        if not self._classes:
            return pickle.loads(data)
        unpickler = _RecordUnpickler(io.BytesIO(data))
        unpickler.classes = self._classes
        return unpickler.load()


class _RecordPickler(pickle.Pickler):
    numbers: dict[int, int]

    def persistent_id(self, value: object) -> int | None:
        return self.numbers.get(id(value))

    def reducer_override(self, value: object) -> UserData:
        return tensors.reduce(value) or NotImplemented


class _RecordUnpickler(pickle.Unpickler):
    classes: list[type]

    def persistent_load(self, number: int) -> type:
        return self.classes[number]


class TrainersStore:
    """The trainer's own container, for workers in its process. A key is an index or a dict's key."""

    def __init__(self, container: UserData, codec: Codec) -> None:
        self.container, self.codec = container, codec

    def __len__(self) -> int:
        return len(self.container)

    def keys(self) -> Iterator[UserData]:
        yield from self.container

    def find(self, key: object) -> object:
        """What `immutable` and `pickled` take for a dict's key, or None if it is absent."""
        return key if key in self.container else None

    def immutable(self, place: UserData) -> UserData:
        return self.container[place]

    def pickled(self, place: UserData) -> bytes:
        return self.codec.dumps(self.container[place])


@dataclass
class PackedList:
    """Pickled blocks of records, end to end in a file that the workers map."""

    data: memoryview
    ends: np.ndarray
    length: int
    block: int
    codec: Codec
    _latest: tuple[int, list[UserData]] = field(default_factory=lambda: (-1, []))

    def pickled(self, block: int) -> bytes:
        return bytes(self.data[self.ends[block - 1] if block else 0 : self.ends[block]])

    def get(self, index: int) -> UserData:
        block, at = divmod(index, self.block)
        if self._latest[0] != block:
            self._latest = block, self.codec.loads(self.pickled(block))
        return self._latest[1][at]


class PackedStore:
    """As `TrainersStore`, for worker processes. A dict has its keys, and their sorted hashes."""

    def __init__(
        self,
        records: PackedList,
        keys: PackedList | None = None,
        hashes: np.ndarray | None = None,
        places: np.ndarray | None = None,
    ) -> None:
        self._records, self._keys, self._hashes, self._places = records, keys, hashes, places
        self.codec = records.codec

    def __len__(self) -> int:
        return self._records.length

    def keys(self) -> Iterator[UserData]:
        assert self._keys is not None
        return map(self._keys.get, range(len(self)))

    def find(self, key: object) -> object:
        assert self._keys is not None
        assert self._hashes is not None
        assert self._places is not None
        wanted = stable_hash(key)
        at = int(self._hashes.searchsorted(wanted))
        while at < len(self) and self._hashes[at] == wanted:
            if self._keys.get(place := int(self._places[at])) == key:
                return place
            at += 1
        return None

    def immutable(self, place: UserData) -> UserData:
        return self._records.get(place)

    def pickled(self, place: UserData) -> bytes:
        return self._records.pickled(place)


def stable_hash(key: object) -> int:
    """Python's own hash of text differs from one process to the next."""
    return zlib.crc32(key.encode(errors="surrogatepass")) if isinstance(key, str) else hash(key)


def pack(
    records: Iterable[UserData], codec: Codec, is_mutable: bool, write: Callable[[bytes], object]
) -> tuple[np.ndarray, int]:
    """Writes the data of a `PackedList`, and gives its ``ends`` and ``block``."""
    blocks = records if is_mutable else _chunks(records, _BLOCK)
    sizes = []
    for some in _chunks(map(codec.dumps, blocks), 64):
        write(b"".join(some))
        sizes.append(np.fromiter(map(operator.length_hint, some), np.int64, len(some)))
    return np.concatenate(sizes).cumsum(), 1 if is_mutable else _BLOCK
