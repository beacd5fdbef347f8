"""A snapshot for worker processes: a pickle, and the descriptors of the files that it refers to.

Functions and classes that a new interpreter cannot import, such as the main script's, are sent
whole, with the globals that they name. So the script is never run again.
"""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
import importlib
import io
import mmap
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence

import cloudpickle
import numpy as np

from forkless._base.inspection import full_name, library_class, names_in
from forkless._base.mappings import FileMapping
from forkless._base.types import UserData
from forkless._datasets.base import NativeDataset
from forkless._execution.executor import Unfit
from forkless._execution.snapshot import code, mappings, shared_file, stand_ins
from forkless._execution.snapshot.pickling import LARGE_BYTES, Call, Reduced, SnapshotPickler
from forkless._execution.snapshot.records import (
    Codec,
    PackedList,
    PackedStore,
    Survey,
    pack,
    stable_hash,
)
from forkless._execution.snapshot.shared_file import OwnedFile
from forkless._torch import shared_storage

# Code with one of these names may reach any of its module's globals.
_REACH_ANY_GLOBAL = {"globals", "eval", "exec"}


@dataclasses.dataclass
class PortableSnapshot:
    data: bytes
    files: Sequence[io.FileIO]
    # The classes that were sent whole, by their ids, by which workers name them in their results.
    classes: dict[int, type]


def take(
    value: object,
    reserve: Callable[[int], None],
    *,
    by_code: Iterable[object] = (),
    by_name: Mapping[int, tuple[str, str]] | None = None,
    is_lenient: bool = False,
) -> PortableSnapshot:
    """Raises `Unfit` if it cannot be pickled, unless ``is_lenient``: then that comes at first use.

    The functions in ``by_code`` are sent whole even if they have a public name. The objects whose
    ids are in ``by_name`` are taken from the worker's own module and name.
    """
    pickler = _PortablePickler(reserve, set(map(id, by_code)), is_lenient)
    pickler.by_name = by_name or {}
    try:
        data = pickler.write(value)
    except (RecursionError, pickle.PicklingError) as error:
        raise Unfit(f"it cannot be pickled ({error})") from None
    return PortableSnapshot(data, pickler.table, pickler.found.classes)


def is_importable(module_name: str | None) -> bool:
    module = sys.modules.get(module_name or "")
    has_source = any(getattr(module, "__dict__", {}).get(name) for name in ("__spec__", "__file__"))
    return has_source and module_name not in ("__main__", "__mp_main__")


class _PortablePickler(SnapshotPickler):
    by_name: Mapping[int, tuple[str, str]]

    def __init__(self, reserve: Callable[[int], None], by_code: set[int], is_lenient: bool) -> None:
        super().__init__()
        self._reserve, self._by_code, self._is_lenient = reserve, by_code, is_lenient
        self._mappings = mappings.SharedMappings()
        self._mapped_again: dict[FileMapping, Call] = {}
        self._storages: dict[FileMapping, Call] = {}
        self._namespaces: dict[int, Call] = {}

    @functools.cached_property
    def _shared(self) -> tuple[shared_file.SharedFile, Call]:
        shared = shared_file.SharedFile(self._reserve)
        return shared, Call(shared_file.map_privately, self.outside(shared.file))

    def _replace(self, value: UserData) -> object:
        name = self.by_name.get(id(value))
        return Call(_global_at, *name) if name else super()._replace(value)

    def replace(self, value: UserData) -> object:
        kind = type(value)
        if kind in (tuple, list, dict, Call):
            return None
        if kind is object and (name := _global_name(value)):
            # Such an object is a marker, which is only ever compared by identity.
            return Call(_global_at, *name)
        if kind is pickle.PickleBuffer and value.raw().nbytes >= LARGE_BYTES:
            return self._large(np.frombuffer(value.raw(), np.uint8))
        if kind in (bytes, bytearray) and len(value) >= LARGE_BYTES:
            # Each worker has a copy of these, but the pickle need not hold one more.
            return Call(kind, self._large(np.frombuffer(value, np.uint8)))
        if kind not in (np.ndarray, np.memmap) or value.dtype.hasobject:
            return None
        if mapping := self._mappings.of_array(value):
            layout = value.ctypes.data - mapping.start, value.dtype, value.shape, value.strides
            return Call(shared_file.array_in, self._map_again(mapping, value), *layout)
        return self._large(value) if value.nbytes >= LARGE_BYTES else None

    def _large(self, array: np.ndarray) -> Call:
        shared, mapped = self._shared
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return Call(np.transpose, self._large(array.T))
        return Call(
            shared_file.array_in, mapped, shared.write_array(array), array.dtype, array.shape
        )

    def _map_again(self, mapping: FileMapping, value: object) -> Call:
        if mapping not in self._mapped_again:
            try:
                file = self.outside(OwnedFile(mapping.open()))
            except OSError as error:
                function, arguments = self.unpicklable(value, str(error))
                return Call(function, *arguments)
            extent = mapping.offset, mapping.end - mapping.start, mapping.is_writable
            self._mapped_again[mapping] = Call(mappings.map_shared, file, *extent)
        return self._mapped_again[mapping]

    def replace_records(self, container: UserData, found: Survey) -> object:
        if not isinstance(container, dict):
            return self.lazily(container, Call(PackedStore, self._packed(container, found)), found)
        hashes = np.fromiter(map(stable_hash, container), np.int64, len(container))
        places = hashes.argsort()
        records, keys = self._packed(container.values(), found), self._packed(container, Survey())
        return self.lazily(
            container, Call(PackedStore, records, keys, hashes[places], places), found
        )

    def _packed(self, records: UserData, found: Survey) -> Call:
        (shared, mapped), codec = self._shared, Codec(found.classes)
        offset = shared.align()
        ends, block = pack(records, codec, found.is_mutable, shared.write)
        data = Call(shared_file.bytes_in, mapped, offset, int(ends[-1]))
        return Call(PackedList, data, ends, len(records), block, codec)

    def descriptor(self, number: int) -> object:
        return self.outside(OwnedFile(os.dup(number)))

    def reducer_override(self, value: UserData) -> UserData:
        kind = type(value)
        if kind is types.FunctionType:
            return self._reduce_function(value)
        if issubclass(kind, types.ModuleType):
            return _module, (value.__name__,)
        if kind is types.BuiltinFunctionType and isinstance(value.__self__, types.ModuleType):
            # Its name in its module may have been given to a wrapper of it.
            return stand_ins.unpatched, (
                value.__module__ or value.__self__.__name__,
                value.__name__,
            )
        if issubclass(kind, type):
            return self._reduce_class(value)
        return self._reduce_shared(value) or super().reducer_override(value)

    def _reduce_class(self, kind: type) -> UserData:
        module = sys.modules.get(str(kind.__module__))
        with contextlib.ExitStack() as stack:
            if module and not is_importable(kind.__module__):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            reduced = super().reducer_override(kind)
        if reduced is not NotImplemented:
            self.found.classes[id(kind)] = kind
        return reduced

    def _reduce_function(self, function: types.FunctionType) -> UserData:
        has_name = is_importable(function.__module__) and code.has_public_name(function)
        if has_name and id(function) not in self._by_code:
            return NotImplemented
        namespace, cells = function.__globals__, function.__closure__ or ()
        name = namespace.get("__name__")
        is_of_a_module = getattr(sys.modules.get(name or ""), "__dict__", None) is namespace
        if is_of_a_module and is_importable(name):
            return code.reduce_function(
                function, function.__code__, Call(_globals, name), cells, {}
            )
        names = names_in(function)
        if names & _REACH_ANY_GLOBAL:
            reason = f"{function.__qualname__} can reach any global of the script"
            raise Unfit(reason, "name the globals that it uses, without globals() or eval")
        made = Call(_globals, name) if is_of_a_module else Call(dict, {"__name__": name})
        made = self._namespaces.setdefault(id(namespace), made)
        named = {one: namespace[one] for one in code.globals_named(function) if one in namespace}
        if "__file__" in namespace:
            named["__file__"] = namespace["__file__"]
        return code.reduce_function(function, function.__code__, made, cells, named)

    def _reduce_shared(self, value: UserData) -> Reduced | None:
        """Keeps shared what the user has shared on purpose."""
        kind = type(value)
        if (storage := shared_storage.storage_of(value)) is not None and (
            again := self._storage_again(storage)
        ):
            return shared_storage.tensor_in, (again, *shared_storage.layout_of(value))
        synchronized = library_class("multiprocessing.sharedctypes", "SynchronizedBase")
        if synchronized and issubclass(kind, synchronized):
            return stand_ins.synchronized, (value.get_obj(),)
        if mappings.is_ctypes_data(kind) and (
            mapping := self._mappings.at(ctypes.addressof(value))
        ):
            offset = ctypes.addressof(value) - mapping.start
            element = (kind._type_, len(value)) if issubclass(kind, ctypes.Array) else (kind, None)
            return stand_ins.ctypes_in, (self._map_again(mapping, value), offset, *element)
        if kind is mmap.mmap and (
            mapping := self._mappings.of_array(np.frombuffer(value, np.uint8))
        ):
            self._mapped_again.pop(mapping, None)
            exact = dataclasses.replace(mapping, end=mapping.start + len(value))
            return stand_ins.at_position, (self._map_again(exact, value), value.tell())
        if kind is library_class("multiprocessing.shared_memory", "SharedMemory"):
            # Attaching by name would have the worker's end remove it.
            return stand_ins.shared_memory, (value.name, vars(value)["_mmap"])
        return None

    def _storage_again(self, storage: UserData) -> Call | None:
        mapping = self._mappings.at(storage.data_ptr())
        if mapping is None or mapping.offset or not mapping.is_writable:
            return None
        if mapping not in self._storages:
            # A storage with a name starts after its count of users.
            if storage.data_ptr() != mapping.start:
                again = Call(shared_storage.by_name, *shared_storage.name_of(storage))
            else:
                try:
                    file = self.outside(OwnedFile(mapping.open()))
                except OSError:
                    return None
                again = Call(shared_storage.by_descriptor, file, storage.nbytes())
            self._storages[mapping] = again
        return self._storages[mapping]

    def reduce(self, value: UserData) -> UserData:
        if isinstance(value, NativeDataset):
            # It gets its index only if the worker loads from it by itself.
            return stand_ins.with_attributes, (type(value), NativeDataset.__getstate__(value))
        if type(value) is _CACHED_FUNCTION and not is_importable(value.__module__):
            return stand_ins.reduce_cached(value)
        if type(value) is _CACHED_FUNCTION and id(value) in self._by_code:
            return stand_ins.reduce_cached(value)
        if isinstance(reduced := super().reduce(value), str):
            # That is the name of a global, which the main script's is not in a worker.
            is_reachable = is_importable(pickle.whichmodule(value, reduced))  # type: ignore[attr-defined]
            if not is_reachable:
                raise TypeError("it is pickled by its name in the script")
        return reduced

    def unpicklable(self, value: object, cause: str) -> Reduced:
        reason = f"a {full_name(type(value))}, which cannot be pickled"
        if self._is_lenient:
            return stand_ins.Missing, (f"it uses {reason}",)
        raise Unfit(f"it holds {reason}", stand_ins.OPEN_LAZILY)


_CACHED_FUNCTION = type(functools.cache(len))


def _global_name(value: object) -> tuple[str, str] | None:
    for module_name, module in list(sys.modules.items()):
        for name, other in list(getattr(module, "__dict__", {}).items()):
            if other is value and is_importable(module_name):
                return module_name, name
    return None


def _module(name: str) -> types.ModuleType:
    return sys.modules["__main__"] if name == "__mp_main__" else importlib.import_module(name)


def _globals(module_name: str) -> dict[str, object]:
    if module_name in sys.modules or stand_ins.can_import(module_name):
        return vars(_module(module_name))
    return vars(sys.modules.setdefault(module_name, types.ModuleType(module_name)))


def _global_at(module_name: str, name: str) -> object:
    return getattr(_module(module_name), name)
