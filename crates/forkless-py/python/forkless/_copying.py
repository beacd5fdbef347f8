"""Gives each thread its own copy of a dataset's objects, as a fork would, but shares the bulk."""

from __future__ import annotations

import contextlib
import copy
import dis
import enum
import functools
import io
import itertools
import mmap
import numbers
import os
import random
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from forkless import _arrays, _native
from forkless._inspection import code_in, library_class, names_in, users_functions

# A longer container of plain data is shared, and one longer than the second, whatever it holds.
_FEW_ITEMS, _TOO_MANY_ITEMS = 1000, 100_000
# Arrays are copied up to these sizes, since a small one may be a scratch buffer.
_ARRAY_BYTES, _ALL_ARRAY_BYTES = 4 << 20, 16 << 20

_IMMUTABLE = (
    str,
    bytes,
    numbers.Number,
    np.generic,
    np.dtype,
    range,
    slice,
    frozenset,
    os.PathLike,
    enum.Enum,
    type,
    types.ModuleType,
    types.CodeType,
    types.EllipsisType,
)
# Their objects are immutable, safe among threads, or exist in order to be shared.
_SHARED_PACKAGES = {
    *("_thread", "threading", "queue", "_queue", "multiprocessing", "concurrent", "logging"),
    *("re", "typing", "weakref", "tempfile", "unittest", "ctypes"),
    *("pyarrow", "pandas", "polars", "h5py", "zarr", "fsspec", "botocore", "lmdb"),
}
_CONTAINERS = (list, dict, set, deque)


class CannotCopy(Exception):
    """Says what the threads would have to share."""


class Copier:
    """Makes one worker's copy. With a ``stream``, the generators in it get new seeds from that."""

    def __init__(self, stream: _native.Stream, *, is_iterable: bool) -> None:
        self._stream, self._is_iterable = stream, is_iterable
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._array_bytes = 0
        self._checked: set[type] = set()
        self._owner = ""

    def copy(self, value: Any) -> Any:
        if _is_shared(value):
            return value
        if id(value) not in self._copies:
            self._remember(value, self._make(value))
        return self._copies[id(value)][1]

    def dispose(self) -> None:
        """Forked workers exit without finalisers, so a copy must not clean up for its original."""
        for original, copied in self._copies.values():
            kind = type(copied)
            if copied is not original and isinstance(
                getattr(kind, "__del__", None), types.FunctionType
            ):
                with contextlib.suppress(Exception):
                    object.__setattr__(copied, "__class__", _without_finaliser(kind))
        self._copies.clear()

    def _remember(self, value: Any, copied: Any) -> Any:
        self._copies[id(value)] = (value, copied)
        return copied

    def _make(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) or _arrays.is_tensor(value):
            return self._array(value)
        if isinstance(value, _generator_classes()):
            return self._generator(value)
        if isinstance(value, (*_CONTAINERS, tuple)):
            return self._container(value)
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, self.copy(value.__self__))
        if isinstance(value, types.BuiltinFunctionType):
            owner = self.copy(value.__self__)
            return value if owner is value.__self__ else getattr(owner, value.__name__)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if type(value) is functools.partial:
            return functools.partial(
                self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords)
            )
        if type(value) in (
            io.FileIO,
            io.BufferedReader,
            io.BufferedWriter,
            io.BufferedRandom,
            io.TextIOWrapper,
        ):
            return _reopen(value)
        if _arrays.is_pil_image(value) and getattr(value, "fp", None) is None:
            return value
        if _is_written_in_python(type(value)):
            return self._object(value)
        try:
            return copy.deepcopy(value)
        except Exception:
            raise CannotCopy(
                f"it holds a {_full_name(type(value))}, which cannot be copied"
            ) from None

    def _array(self, array: Any) -> Any:
        size = _arrays.size_of(array)
        if _arrays.is_tensor(array):
            is_meant_for_all = array.is_shared() or array.requires_grad
        else:
            is_meant_for_all = (
                isinstance(array, np.memmap) or not array.flags.writeable or _is_mapped(array)
            )
        if is_meant_for_all or size > _ARRAY_BYTES or self._array_bytes + size > _ALL_ARRAY_BYTES:
            return array
        self._array_bytes += size
        return copy.deepcopy(array) if _arrays.is_tensor(array) else array.copy()

    def _generator(self, generator: Any) -> Any:
        # An iterable's workers may rely on shuffling alike before each takes its share.
        if self._is_iterable and self._owner != "albumentations":
            return (
                generator.clone_state()
                if hasattr(generator, "clone_state")
                else copy.deepcopy(generator)
            )
        seed = self._stream.draw() >> 1
        if isinstance(generator, np.random.Generator):
            return np.random.Generator(type(generator.bit_generator)(seed))
        if isinstance(generator, np.random.RandomState):
            return np.random.RandomState(seed % 2**32)
        if isinstance(generator, random.Random):
            return type(generator)(seed)
        return type(generator)(generator.device).manual_seed(seed)

    def _container(self, value: Any) -> Any:
        if len(value) > _TOO_MANY_ITEMS or (len(value) > _FEW_ITEMS and _is_plain(value)):
            # An iterable may shuffle or empty its list.
            return copy.copy(value) if self._is_iterable else value
        if isinstance(value, tuple):
            items = [self.copy(item) for item in value]
            is_same = all(item is old for item, old in zip(items, value, strict=True))
            return (
                value
                if is_same
                or (type(value).__new__ is not tuple.__new__ and not hasattr(value, "_make"))
                else tuple.__new__(type(value), items)
            )
        copied = self._remember(value, copy.copy(value))
        if isinstance(value, dict):
            for key, item in dict.items(value):
                dict.__setitem__(copied, key, self.copy(item))
        elif not isinstance(value, set):
            for at, item in enumerate(value):
                copied[at] = self.copy(item)
        return copied

    def _function(self, function: types.FunctionType) -> Any:
        self._remember(function, function)
        if function not in itertools.islice(users_functions(function), 1):
            return function
        check_globals(function)
        # Only what has a position or a state: a closure's lists and counters are there to be seen.
        cells = [_contents(cell) for cell in function.__closure__ or ()]
        if all(isinstance(item, _CONTAINERS) or self.copy(item) is item for item in cells):
            return function
        closure = tuple(
            cell
            if isinstance(item, _CONTAINERS) or self.copy(item) is item
            else types.CellType(self.copy(item))
            for cell, item in zip(function.__closure__ or (), cells, strict=True)
        )
        copied = types.FunctionType(
            function.__code__,
            function.__globals__,
            function.__name__,
            function.__defaults__,
            closure,
        )
        copied.__kwdefaults__ = function.__kwdefaults__
        return functools.update_wrapper(copied, function)

    def _object(self, value: Any) -> Any:
        kind = type(value)
        if kind not in self._checked:
            self._checked.add(kind)
            check_globals(value)
        copied = self._remember(value, object.__new__(kind))
        outer, self._owner = self._owner, kind.__module__.split(".")[0]
        if hasattr(value, "__dict__"):
            vars(copied).update({name: self.copy(item) for name, item in list(vars(value).items())})
        for slot in _slots(kind):
            with contextlib.suppress(AttributeError):
                slot.__set__(copied, self.copy(slot.__get__(value)))
        self._owner = outer
        return copied


def contents(values: list[Any]) -> list[Any]:
    """The objects within ``values``, nearest first. If one is replaced, copies are out of date."""
    found, seen = list(values), set()
    for value in itertools.islice(found, _TOO_MANY_ITEMS):
        if id(value) in seen or _is_shared(value):
            continue
        seen.add(id(value))
        inside = (
            getattr(value, "__dict__", {}) if not isinstance(value, list | tuple | dict) else value
        )
        if len(inside) <= _FEW_ITEMS:
            found += inside.values() if isinstance(inside, Mapping) else inside
    return found


def check_globals(value: Any) -> None:
    """Refuses code that keeps state where no copy reaches: in a module, a class or a closure."""
    for function in users_functions(value):
        names, where = names_in(function), function.__qualname__
        operations = (
            op for code in code_in(function.__code__) for op in dis.get_instructions(code)
        )
        if name := next((op.argval for op in operations if op.opname == "STORE_GLOBAL"), None):
            raise CannotCopy(f"{where} assigns to the global variable {name}")
        if "default_generator" in names:
            raise CannotCopy(f"{where} uses torch.default_generator")
        reachable = {name: function.__globals__.get(name) for name in names}
        if not isinstance(value, types.FunctionType):
            reachable |= {
                name: getattr(type(value), name) for name in names if hasattr(type(value), name)
            }
            reachable |= zip(
                function.__code__.co_freevars,
                map(_contents, function.__closure__ or ()),
                strict=True,
            )
        for name, item in reachable.items():
            if _has_a_position(item):
                raise CannotCopy(
                    f"{where} uses {name}, an open file outside the dataset's attributes"
                )


def _has_a_position(value: Any) -> bool:
    if isinstance(value, io.IOBase):
        return (
            not value.closed
            and value.readable()
            and value.seekable()
            and not _is_a_standard_stream(value)
        )
    return isinstance(value, mmap.mmap) or type(value) is library_class("tarfile", "TarFile")


def _is_a_standard_stream(value: Any) -> bool:
    return any(value is stream for stream in (sys.stdin, sys.stdout, sys.stderr))


def _is_shared(value: Any) -> bool:
    if value is None or isinstance(value, _IMMUTABLE) or _is_a_standard_stream(value):
        return True
    kind, torch = type(value), sys.modules.get("torch")
    package = kind.__module__.split(".")[0]
    if (
        package in _SHARED_PACKAGES
        or kind.__module__ in ("forkless._native", "torch._ops")
        or kind is object
    ):
        return True
    if kind.__name__ in (
        "Budget",
        "Cache",
        "Environment",
        "_lru_cache_wrapper",
        "_ArrayFunctionDispatcher",
        "ufunc",
    ):
        return package in ("forkless", "builtins", "functools", "numpy")
    if torch and (
        isinstance(value, torch.dtype | torch.device) or value is torch.default_generator
    ):
        return True
    return value is vars(random)["_inst"] or value is vars(np.random.mtrand)["_rand"]


def _generator_classes() -> tuple[type, ...]:
    of_torch = library_class("torch", "Generator")
    return (
        random.Random,
        np.random.Generator,
        np.random.RandomState,
        *([of_torch] if of_torch else []),
    )


def _is_plain(value: Any, depth: int = 4) -> bool:
    """Whether the first few items are data. None is not: it may be a place for an open file."""
    if isinstance(value, (*_IMMUTABLE, np.ndarray)) or _arrays.is_tensor(value):
        return True
    if depth == 0 or value is None:
        return False
    if isinstance(value, Mapping):
        value = value.values()
    elif not isinstance(value, (*_CONTAINERS, tuple)):
        if not _is_written_in_python(type(value)):
            return False
        value = getattr(value, "__dict__", {}).values()
    return all(_is_plain(item, depth - 1) for item in itertools.islice(value, 16))


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return array is not None and not _arrays.is_tensor(array)


def _is_written_in_python(kind: type) -> bool:
    """Whether an object's whole state is in its attributes, so that it has no room for more."""
    pointers = len(list(_slots(kind))) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    is_plain = kind.__basicsize__ <= object.__basicsize__ + 8 * pointers and not kind.__itemsize__
    constructors = (vars(base).get("__new__") for base in kind.__mro__[:-1])
    return is_plain and not any(isinstance(new, types.BuiltinFunctionType) for new in constructors)


_subclasses: dict[type, type] = {}


def _without_finaliser(kind: type) -> type:
    if kind not in _subclasses:
        members = {"__del__": lambda self: None, "__slots__": ()}
        _subclasses[kind] = type(kind)(kind.__name__, (kind,), members)
    return _subclasses[kind]


def _slots(kind: type) -> Iterator[Any]:
    for base in (base for base in kind.__mro__ if "__slots__" in vars(base)):
        yield from (v for v in vars(base).values() if isinstance(v, types.MemberDescriptorType))


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _reopen(file: Any) -> Any:
    """A file of the worker's own, at the same position. One that is only written to is shared."""
    if file.closed or not file.readable():
        return file
    try:
        position, mode = file.tell(), "r+" if file.writable() else "r"
        path = f"/proc/self/fd/{file.fileno()}"
        raw = io.FileIO(path, mode)
        raw.name = file.name
        own: Any = raw
        if not isinstance(file, io.FileIO):
            own = (io.BufferedRandom if file.writable() else io.BufferedReader)(raw)
        if isinstance(file, io.TextIOWrapper):
            own = io.TextIOWrapper(own, file.encoding, file.errors)
        own.seek(position)
    except OSError as error:
        raise CannotCopy(f"it holds {file!r}, which cannot be opened again ({error})") from None
    return own


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
