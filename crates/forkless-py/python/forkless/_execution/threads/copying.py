"""Gives each thread its own copy of a dataset's objects, as a fork would, but shares the bulk."""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import itertools
import random
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from forkless import _native
from forkless._base import arrays
from forkless._base.inspection import library_class, users_functions
from forkless._execution.threads.globals import CannotCopy, cell_contents, check_globals
from forkless._execution.threads.sharing import (
    CONTAINERS,
    is_mapped,
    is_plain,
    is_shared,
    is_written_in_python,
    slots,
)
from forkless._transforms.reuse import LastLowered

# A longer container of plain data is shared, and one longer than the second, whatever it holds.
_FEW_ITEMS, _TOO_MANY_ITEMS = 1000, 100_000
# Arrays are copied up to these sizes, since a small one may be a scratch buffer.
_ARRAY_BYTES, _ALL_ARRAY_BYTES = 4 << 20, 16 << 20


class Copier:
    """Makes one worker's copy. The generators in it get new seeds from ``stream``."""

    def __init__(self, stream: _native.Stream, *, is_iterable: bool) -> None:
        self._stream, self._is_iterable = stream, is_iterable
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._array_bytes = 0
        self._checked: set[type] = set()
        self._owner = ""

    def copy(self, value: Any) -> Any:
        if is_shared(value):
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
        if isinstance(value, np.ndarray) or arrays.is_tensor(value):
            return self._array(value)
        if isinstance(value, LastLowered):
            return LastLowered()
        if isinstance(value, _generator_classes()):
            return self._generator(value)
        if isinstance(value, (*CONTAINERS, tuple)):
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
        if arrays.is_pil_image(value) and getattr(value, "fp", None) is None:
            return value
        if is_written_in_python(type(value)):
            return self._object(value)
        try:
            return copy.deepcopy(value)
        except Exception:
            raise CannotCopy(
                f"it holds a {_full_name(type(value))}, which cannot be copied"
            ) from None

    def _array(self, array: Any) -> Any:
        size = arrays.size_of(array)
        if arrays.is_tensor(array):
            is_meant_for_all = array.is_shared() or array.requires_grad
        else:
            is_meant_for_all = (
                isinstance(array, np.memmap) or not array.flags.writeable or is_mapped(array)
            )
        if is_meant_for_all or size > _ARRAY_BYTES or self._array_bytes + size > _ALL_ARRAY_BYTES:
            return array
        self._array_bytes += size
        return copy.deepcopy(array) if arrays.is_tensor(array) else array.copy()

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
        if len(value) > _TOO_MANY_ITEMS or (len(value) > _FEW_ITEMS and is_plain(value)):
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
        cells = [cell_contents(cell) for cell in function.__closure__ or ()]
        if all(isinstance(item, CONTAINERS) or self.copy(item) is item for item in cells):
            return function
        closure = tuple(
            cell
            if isinstance(item, CONTAINERS) or self.copy(item) is item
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
        for slot in slots(kind):
            with contextlib.suppress(AttributeError):
                slot.__set__(copied, self.copy(slot.__get__(value)))
        self._owner = outer
        return copied


def contents(values: list[Any]) -> list[Any]:
    """The objects within ``values``, nearest first. If one is replaced, copies are out of date."""
    found, seen = list(values), set()
    for value in itertools.islice(found, _TOO_MANY_ITEMS):
        if id(value) in seen or is_shared(value):
            continue
        seen.add(id(value))
        inside = (
            getattr(value, "__dict__", {}) if not isinstance(value, list | tuple | dict) else value
        )
        if len(inside) <= _FEW_ITEMS:
            found += inside.values() if isinstance(inside, Mapping) else inside
    return found


def _generator_classes() -> tuple[type, ...]:
    of_torch = library_class("torch", "Generator")
    return (
        random.Random,
        np.random.Generator,
        np.random.RandomState,
        *([of_torch] if of_torch else []),
    )


_subclasses: dict[type, type] = {}


def _without_finaliser(kind: type) -> type:
    if kind not in _subclasses:
        members = {"__del__": lambda self: None, "__slots__": ()}
        _subclasses[kind] = type(kind)(kind.__name__, (kind,), members)
    return _subclasses[kind]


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
