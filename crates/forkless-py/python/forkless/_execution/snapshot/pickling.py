"""What both kinds of snapshot do beyond plain pickling, so that a copy is like a fork's."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import pickle
import random
import sys
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import cloudpickle
import numpy as np

from forkless._base import arrays
from forkless._base.inspection import library_class
from forkless._base.types import UserData
from forkless._execution.snapshot import code
from forkless._execution.snapshot.lazy import LazyDict, LazyList, Records
from forkless._execution.snapshot.records import Survey, survey
from forkless._torch import tensors

# From this size on, data is held once and not copied for each worker.
LARGE_BYTES = 256 << 10
Reduced: TypeAlias = tuple[UserData, ...]

_SMALL = frozenset({int, float, bool, type(None), complex})
_FILES = (io.FileIO, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)
_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}
# Their objects pickle without complaint, but hold addresses that mean nothing in a copy.
_HOLD_ADDRESSES = ("torchcodec.decoders", "torchcodec.encoders", "decord.video_reader")


class Call:
    """Stands in a pickle for the result of a call, which is made once in each copy."""

    def __init__(self, function: Callable[..., UserData], *arguments: UserData) -> None:
        self.reduced = function, arguments

    def __reduce__(self) -> Reduced:
        return self.reduced


@dataclass(frozen=True, eq=False)
class Outside:
    """Stands in a pickle for an entry of the table that it is loaded with."""

    number: int


@dataclass
class Copy:
    """One worker's own objects."""

    value: UserData
    generators: list[UserData] = field(default_factory=list)
    # Those of them that a library has seeded from the system, and so differently in each run.
    unseeded: list[UserData] = field(default_factory=list)
    lazy: list[Records] = field(default_factory=list)
    with_finalisers: list[object] = field(default_factory=list)
    # Classes that were sent whole, by their ids in the trainer.
    classes: dict[int, type] = field(default_factory=dict)

    def dispose(self) -> None:
        """A forked worker exits without finalisers, so a copy must not clean up for its original."""
        for value in self.with_finalisers:
            with contextlib.suppress(TypeError):
                object.__setattr__(value, "__class__", _without_finaliser(value.__class__))  # type: ignore[arg-type]
        self.with_finalisers.clear()


@functools.cache
def _without_finaliser(kind: UserData) -> UserData:
    return type(kind)(kind.__name__, (kind,), {"__del__": lambda self: None, "__slots__": ()})


class SnapshotPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Subclasses say what becomes of large data, of code, and of what cannot be pickled."""

    def __init__(self) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, protocol=5)
        self.table: list[UserData] = []
        self.found = Copy(None)
        # Each value is kept with its replacement, so that its id is not used again.
        self._replaced: dict[int, tuple[object, object]] = {}
        # What objects are rebuilt from. C code there takes no lazy container.
        self._kept_real: dict[int, object] = {}

    def write(self, value: object) -> bytes:
        self.dump(value)
        # The second pickle refers to objects of the first, so it finds them in each copy.
        found = self.found
        classes = list(found.classes.items())
        lists = found.generators, found.unseeded, found.lazy, found.with_finalisers, classes
        self.dump([Call(_listed, *items) for items in lists])
        return self._file.getvalue()

    def outside(self, value: object) -> Outside:
        self.table.append(value)
        return Outside(len(self.table) - 1)

    def persistent_id(self, value: UserData) -> object:
        """Unlike `reducer_override`, this is also asked about lists, dicts and bytes."""
        kind = type(value)
        if kind in _SMALL or (kind is str and len(value) < LARGE_BYTES):
            return None
        if kind is Outside:
            return value.number
        if known := self._replaced.get(id(value)):
            replacement = known[1]
        elif (replacement := self._replace(value)) is not None:
            self._replaced[id(value)] = value, replacement
        else:
            return None
        return replacement.number if isinstance(replacement, Outside) else (replacement,)

    def _replace(self, value: UserData) -> object:
        kind = type(value)
        if kind in (LazyList, LazyDict):
            # A snapshot is being taken of a worker's copy.
            value = value.contents()
            return self._replace(value) or value
        if id(value) not in self._kept_real and (found := survey(value, LARGE_BYTES)):
            return self.replace_records(value, found)
        if (
            kind in (set, frozenset)
            and len(value) > 1
            and set(map(type, value)) <= {str, bytes, int}
        ):
            return Call(_set_in_order, kind, list(value))
        return self.replace(value)

    def replace(self, value: UserData) -> object:
        """A `Call` or an `Outside` to pickle in its place, or None."""
        raise NotImplementedError

    def replace_records(self, container: UserData, found: Survey) -> object:
        raise NotImplementedError

    def descriptor(self, number: int) -> object:
        """What gives a copy the number of a descriptor for the same open file."""
        raise NotImplementedError

    def unpicklable(self, value: object, cause: str) -> Reduced:
        raise NotImplementedError

    def lazily(self, container: UserData, store: object, found: Survey) -> Call:
        records = Call(Records, store, found.is_mutable, found.is_aliased)
        self.found.lazy.append(records)  # type: ignore[arg-type]
        if isinstance(container, dict):
            return Call(
                LazyDict, records, type(container), getattr(container, "default_factory", None)
            )
        return Call(LazyList, records, type(container))

    def reducer_override(self, value: UserData) -> UserData:
        kind = type(value)
        if kind in (Call, Outside) or issubclass(kind, type):
            return super().reducer_override(value)
        if kind is types.CellType:
            return code.reduce_cell(value)
        if (reduced := self._reduce_state_of_process(value)) is not None:
            return reduced
        if kind.__module__.startswith(_HOLD_ADDRESSES):
            return self.unpicklable(value, "it holds addresses in this process")
        if kind in self.dispatch_table or kind is types.FunctionType:
            return super().reducer_override(value)
        if issubclass(kind, _generator_classes()):
            self.found.generators.append(value)
        if kind.__module__.startswith("albumentations.") and getattr(value, "seed", 0) is None:
            own = (vars(value).get(name) for name in ("random_generator", "py_random"))
            self.found.unseeded += filter(None, own)
        if isinstance(getattr(kind, "__del__", None), types.FunctionType):
            self.found.with_finalisers.append(value)
        try:
            reduced = tensors.reduce(value) or self.reduce(value)
        except RecursionError:
            raise
        except Exception as error:
            return self.unpicklable(value, str(error))
        for given in () if isinstance(reduced, str) else reduced[1:3]:
            parts = [given, *given] if type(given) is tuple else [given]
            self._kept_real.update({id(part): part for part in parts})
        return reduced

    def reduce(self, value: UserData) -> UserData:
        if arrays.is_tensor(value) and not (value.is_cpu or value.is_meta):
            raise TypeError("it is on a GPU")
        if type(value) is library_class("torch.utils.data.datapipes.datapipe", _PIPE_WRAPPER):
            # Its own state is a plain pickle, which would lose all that this one adds.
            return type(value), (vars(value)["_datapipe"],)
        kind, reduced = type(value), value.__reduce_ex__(5)
        has_attributes = type(reduced) is tuple and len(reduced) == 5 and type(reduced[2]) is dict
        if has_attributes and hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__"):
            # pickle would ask the empty object for that method, which few of these can answer.
            return *reduced, set_attributes
        return reduced

    def _reduce_state_of_process(self, value: UserData) -> Reduced | None:
        kind = type(value)
        for name in ("random", "numpy", "torch"):
            if value is global_generator(name):
                return global_generator, (name,)
        if kind in _LOCKS:
            return _new_lock, (kind is not type(threading.Lock()),)
        if kind is threading.local:
            return _new_local, (dict(vars(value)),)
        if kind in _FILES:
            return self._reduce_file(value)
        return None

    def _reduce_file(self, file: UserData) -> Reduced:
        for name in ("stdin", "stdout", "stderr"):
            if file is getattr(sys, name) or file is getattr(sys, f"__{name}__"):
                return getattr, (sys, name)
        if file.closed:
            return _closed_file, ()
        try:
            position = file.tell() if file.readable() else None
            descriptor = self.descriptor(file.fileno())
        except OSError as error:
            return self.unpicklable(file, str(error))
        encoding = (file.encoding, file.errors) if type(file) is io.TextIOWrapper else None
        is_raw = type(file) is io.FileIO
        return _reopen, (descriptor, file.name, position, file.writable(), is_raw, encoding)


_PIPE_WRAPPER = "_IterDataPipeSerializationWrapper"


def load(data: bytes, table: Sequence[UserData]) -> Copy:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: UserData) -> UserData:
            return table[key] if isinstance(key, int) else key[0]

    unpickler = Unpickler(io.BytesIO(data))
    value = unpickler.load()
    generators, unseeded, lazy, with_finalisers, classes = unpickler.load()
    return Copy(value, generators, unseeded, lazy, with_finalisers, dict(classes))


def set_attributes(value: object, attributes: dict[str, object]) -> None:
    vars(value).update(attributes)


def _listed(*items: object) -> list[object]:
    return list(items)


def global_generator(name: str) -> UserData:
    """That of ``random``, ``numpy`` or ``torch``, or None if torch has not been imported."""
    if name == "torch":
        return library_class("torch", "default_generator")
    return vars(random)["_inst"] if name == "random" else vars(np.random.mtrand)["_rand"]


def _generator_classes() -> tuple[type, ...]:
    kinds = random.Random, np.random.Generator, np.random.RandomState
    torchs = library_class("torch", "Generator")
    return (*kinds, torchs) if torchs else kinds


def _new_lock(is_reentrant: bool) -> object:
    return threading.RLock() if is_reentrant else threading.Lock()


def _new_local(values: dict[str, object]) -> threading.local:
    local = threading.local()
    vars(local).update(values)
    return local


def _closed_file() -> io.BytesIO:
    with io.BytesIO() as file:
        return file


def _reopen(
    descriptor: int,
    name: object,
    position: int | None,
    is_writable: bool,
    is_raw: bool,
    encoding: tuple[str, str] | None,
) -> UserData:
    """A file that is read gets a position of its own. One that is only written keeps the shared one."""
    file: UserData
    if position is None:
        file = io.FileIO(os.dup(descriptor), "w")
    else:
        file = io.FileIO(f"/proc/self/fd/{descriptor}", "r+" if is_writable else "r")
    file.name = name
    if not is_raw:
        buffered = io.BufferedRandom if is_writable else io.BufferedReader
        file = io.BufferedWriter(file) if position is None else buffered(file)
    if encoding:
        file = io.TextIOWrapper(file, *encoding, line_buffering=is_writable)
    if position is not None:
        file.seek(position)
    return file


def _set_in_order(kind: UserData, items: list[object]) -> object:
    """A set that iterates as its original did, since code numbers class names by that order."""
    plain = kind(items)
    if list(plain) == items:
        return plain
    ordered = _in_order(kind)(plain)
    ordered._order = items
    return ordered


@functools.cache
def _in_order(kind: UserData) -> UserData:
    def iterate(self: UserData) -> Iterator[object]:
        order = getattr(self, "_order", ())
        if len(order) == len(self) and self.issuperset(order):
            return iter(order)
        return kind.__iter__(self)  # type: ignore[no-any-return]

    def reduce(self: UserData, protocol: int) -> Reduced:
        return _set_in_order, (kind, list(self))

    return type(kind.__name__, (kind,), {"__iter__": iterate, "__reduce_ex__": reduce})
