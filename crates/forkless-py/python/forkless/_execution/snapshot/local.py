"""A snapshot for workers in the trainer's process: on threads, or on the calling thread.

Copies share the trainer's code and its large data. Large arrays are read-only in them, so that a
write makes the pass move to another place and never reaches the trainer.
"""

from __future__ import annotations

import io
import mmap
import pickle
import types
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from forkless._base.inspection import full_name
from forkless._base.mappings import FileMapping
from forkless._base.types import UserData
from forkless._datasets.base import NativeDataset
from forkless._execution.snapshot import code, mappings, pickling
from forkless._execution.snapshot.pickling import LARGE_BYTES, Call, Copy, Reduced, SnapshotPickler
from forkless._execution.snapshot.records import Codec, Survey, TrainersStore
from forkless._torch import tensors

# Their objects exist in order to be shared among threads or processes.
_MEANT_TO_BE_SHARED = ("multiprocessing", "queue", "_queue", "threading", "concurrent")


@dataclass
class Contents:
    """What was met while pickling, for `recognition` to judge."""

    instances_of: dict[type, None] = field(default_factory=dict)
    # Functions, classes and modules that are held as values.
    code: list[UserData] = field(default_factory=list)
    # The functions that each copy has its own closure of.
    closures: list[types.FunctionType] = field(default_factory=list)
    # Why some things could not be copied, and so are the trainer's own in every copy.
    uncopied: list[str] = field(default_factory=list)
    # Which of them are held, as a bound method such as `random.choice` holds one.
    global_generators: list[str] = field(default_factory=list)
    # The ranges of addresses that copies must not write to.
    guarded: list[tuple[int, int]] = field(default_factory=list)
    # Those of the arrays that copies share. Records may be shared too.
    large_bytes: int = 0
    has_large_data: bool = False


class LocalSnapshot:
    def __init__(self, value: object, *, copies_large_data: bool = False) -> None:
        pickler = _LocalPickler(copies_large_data)
        self.contents = pickler.contents
        self._value = value
        try:
            self._data: bytes | None = pickler.write(value)
        except (RecursionError, pickle.PicklingError) as error:
            self._data = None
            self.contents.uncopied.insert(0, f"it cannot be pickled ({error})")
        self._table = pickler.table

    def load(self) -> Copy:
        if self._data is None:
            raise pickle.UnpicklingError(self.contents.uncopied[0])
        return pickling.load(self._data, self._table)

    def is_same_as(self, other: LocalSnapshot) -> bool:
        """Large data and code count as the same while they are the same objects."""
        if self._data != other._data:
            return False
        return all(a is b for a, b in zip(self._table, other._table, strict=True))


class _LocalPickler(SnapshotPickler):
    def __init__(self, copies_large_data: bool) -> None:
        super().__init__()
        self.contents = Contents()
        self._copies_large_data = copies_large_data
        self._mappings = mappings.SharedMappings()
        # Functions that only rebuild objects, and so say nothing about the dataset.
        self._helpers: set[int] = set()

    def replace(self, value: UserData) -> object:
        kind = type(value)
        if kind in (tuple, list, dict, Call):
            return None
        if issubclass(kind, type | types.ModuleType) or self._is_shared_function(value):
            if id(value) not in self._helpers:
                self.contents.code.append(value)
            return self.outside(value)
        if kind in (bytes, str):
            return self.outside(value) if len(value) >= LARGE_BYTES else None
        if self._is_shared_on_purpose(value):
            self.contents.instances_of[kind] = None
            return self.outside(value)
        if kind is bytearray and len(value) >= LARGE_BYTES:
            # Nothing read-only can stand for one, so it is copied when a worker starts.
            self.contents.instances_of[kind] = None
            return Call(bytearray, self.outside(value))
        if kind is pickle.PickleBuffer and value.raw().nbytes >= LARGE_BYTES:
            return self._large(np.frombuffer(value.raw(), np.uint8))
        if kind in (np.ndarray, np.memmap) and value.nbytes >= LARGE_BYTES:
            is_data = not value.dtype.hasobject or set(map(type, value.flat)) <= {str, int, float}
            return self._large(value) if is_data else None
        if tensors.is_plain(value) and not vars(value):
            return self._tensor(value)
        return None

    def _is_shared_function(self, value: UserData) -> bool:
        if type(value) is types.FunctionType:
            return not value.__closure__ or code.has_public_name(value)
        if type(value) is types.BuiltinFunctionType:
            return value.__self__ is None or isinstance(value.__self__, type | types.ModuleType)
        is_named = (
            isinstance(getattr(value, "__qualname__", None), str) if callable(value) else False
        )
        return isinstance(value, np.ufunc) or (is_named and code.has_public_name(value))

    def _is_shared_on_purpose(self, value: UserData) -> bool:
        kind = type(value)
        package = kind.__module__.split(".")[0]
        if package in _MEANT_TO_BE_SHARED or kind is object:
            return True
        if kind.__module__ == "forkless._native" or full_name(kind) in _OWN_AND_SHARED:
            return True
        if issubclass(kind, np.ndarray):
            return self._mappings.of_array(value) is not None
        return mappings.is_ctypes_data(kind) and hasattr(value, "_wrapper")

    def _large(self, array: np.ndarray) -> Call:
        self.contents.large_bytes += array.nbytes
        self.contents.has_large_data = True
        if self._copies_large_data:
            return Call(np.copy, self.outside(array))
        self._guard(array)
        return Call(_read_only, self.outside(array))

    def _tensor(self, tensor: UserData) -> object:
        array = tensors.as_array(tensor)
        is_on_purpose = self._mappings.of_array(array) is not None
        if not is_on_purpose and array.nbytes < LARGE_BYTES:
            return None
        self.contents.instances_of[type(tensor)] = None
        if is_on_purpose:
            return self.outside(tensor)
        self.contents.large_bytes += array.nbytes
        self.contents.has_large_data = True
        if self._copies_large_data:
            return Call(type(tensor).clone, self.outside(tensor))
        self._guard(array)
        return Call(_view_of, self.outside(tensor))

    def _guard(self, array: np.ndarray) -> None:
        reaches = [
            (length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)
        ]
        start = array.ctypes.data + sum(min(reach, 0) for reach in reaches)
        self.contents.guarded.append((start, start + sum(map(abs, reaches)) + array.itemsize))

    def replace_records(self, container: UserData, found: Survey) -> object:
        self.contents.instances_of.update(dict.fromkeys(found.classes))
        self._helpers.update(map(id, found.classes))
        self.contents.has_large_data = True
        if self._copies_large_data and found.is_aliased:
            return None
        if type(container) is tuple and not found.is_mutable:
            return self.outside(container)
        store = Call(TrainersStore, self.outside(container), Codec(found.classes))
        return self.lazily(container, store, found)

    def descriptor(self, number: int) -> object:
        return number

    def reducer_override(self, value: UserData) -> UserData:
        kind = type(value)
        if kind is types.FunctionType:
            self.contents.closures.append(value)
            cells = tuple(self._cell(cell) for cell in value.__closure__)
            namespace = self.outside(value.__globals__)
            return code.reduce_function(value, self.outside(value.__code__), namespace, cells, {})
        if kind is mmap.mmap and (
            mapping := self._mappings.of_array(np.frombuffer(value, np.uint8))
        ):
            self.contents.instances_of[kind] = None
            return _map_again, (mapping, len(value), value.tell())
        self.contents.instances_of[kind] = None
        self._helpers.add(id(kind))
        reduced = super().reducer_override(value)
        rebuilt = value.reduced if kind is Call else reduced
        if isinstance(rebuilt, tuple):
            self._helpers.add(id(rebuilt[0]))
            if rebuilt[0] is pickling.global_generator:
                self.contents.global_generators += rebuilt[1]
        return reduced

    def _cell(self, cell: types.CellType) -> object:
        """One that holds a module is read as a global is, so the module is no value of the dataset."""
        try:
            is_module = isinstance(cell.cell_contents, types.ModuleType)
        except ValueError:
            is_module = False
        return self.outside(cell) if is_module else cell

    def reduce(self, value: UserData) -> UserData:
        if isinstance(value, NativeDataset):
            # Its own pickle would copy the index.
            return _new, (type(value),), value._attributes(), None, None, pickling.set_attributes
        return super().reduce(value)

    def unpicklable(self, value: object, cause: str) -> Reduced:
        name = full_name(type(value))
        self.contents.uncopied.append(f"it holds a {name}, which cannot be pickled")
        self.found.with_finalisers[:] = [v for v in self.found.with_finalisers if v is not value]
        return _same, (self.outside(value),)


_OWN_AND_SHARED = ("forkless.Budget", "forkless.Cache")


def _same(value: object) -> object:
    return value


def _new(kind: type) -> object:
    return object.__new__(kind)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _view_of(tensor: UserData) -> UserData:
    """Another object, so that a change of its shape in place is the worker's own."""
    detach: Callable[[], UserData] = tensor.detach
    return detach()


def _map_again(mapping: FileMapping, length: int, position: int) -> mmap.mmap:
    with io.FileIO(mapping.open()) as file:
        mapped = mappings.map_shared(file.fileno(), mapping.offset, length, mapping.is_writable)
    mapped.seek(position)
    return mapped
