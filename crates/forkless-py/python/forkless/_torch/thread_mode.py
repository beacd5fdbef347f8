"""Watches the torch calls of one worker's thread, since a mode is local to its thread.

Random operations get the worker's own generator, and writes to shared tensors are stopped before
they happen. This imports torch.
"""

from __future__ import annotations

import enum
import types
from collections.abc import Callable
from typing import NoReturn

import torch
from torch.overrides import TorchFunctionMode

from forkless._base.addresses import AddressRanges
from forkless._base.types import LibraryObject, UserData

_OPERATORS = "add sub mul div truediv floordiv mod pow matmul and or xor lshift rshift"
_WRITING_METHODS = {"__setitem__", "__set__", *(f"__i{name}__" for name in _OPERATORS.split())}


class _Kind(enum.Flag):
    PLAIN = 0
    DRAWS = enum.auto()
    # It may draw, and takes no generator.
    DRAWS_GLOBALLY = enum.auto()
    WRITES = enum.auto()
    GIVES_AN_ARRAY = enum.auto()


_kinds: dict[object, _Kind] = {}


class WorkerMode(TorchFunctionMode):
    def __init__(
        self,
        generator: Callable[[], torch.Generator],
        guarded: AddressRanges,
        on_draw: Callable[[str], NoReturn] | None,
        on_write: Callable[[], NoReturn],
    ) -> None:
        """The last two are called in place of what is unsafe."""
        super().__init__()
        self._generator, self._on_draw, self._on_write = generator, on_draw, on_write
        self._guarded, self._has_guards = guarded, bool(guarded)

    def __torch_function__(
        self,
        func: LibraryObject,
        types: object,
        args: tuple[UserData, ...] = (),
        kwargs: dict[str, UserData] | None = None,
    ) -> UserData:
        kind = _kinds.get(func)
        if kind is _Kind.PLAIN and not (kwargs and self._has_guards):
            return func(*args, **kwargs) if kwargs else func(*args)
        if kind is None:
            kind = _kinds[func] = _kind_of(func)
        kwargs = kwargs or {}
        if self._has_guards:
            writes_first = _Kind.WRITES in kind or kwargs.get("inplace")
            targets = [kwargs.get("out"), *(args[:1] or kwargs.values() if writes_first else ())]
            if any(map(self._is_guarded, targets)):
                self._on_write()
        if _Kind.DRAWS in kind and kwargs.get("generator") is None:
            kwargs = kwargs | {"generator": self._generator()}
        elif _Kind.DRAWS_GLOBALLY in kind and self._on_draw and kwargs.get("generator") is None:
            self._on_draw(func.__name__)
        result = func(*args, **kwargs)
        if _Kind.GIVES_AN_ARRAY in kind and self._is_guarded(args[0]):
            result.flags.writeable = result.flags.owndata
        return result

    def _is_guarded(self, value: object) -> bool:
        if isinstance(value, list | tuple):
            return any(map(self._is_guarded, value))
        if not isinstance(value, torch.Tensor) or value.layout is not torch.strided:
            return False
        return value.data_ptr() in self._guarded


def _kind_of(function: LibraryObject) -> _Kind:
    name = str(getattr(function, "__name__", ""))
    kind = _Kind.PLAIN
    if name in _WRITING_METHODS or (name.endswith("_") and not name.endswith("__")):
        kind |= _Kind.WRITES
    if name in ("numpy", "__array__"):
        kind |= _Kind.GIVES_AN_ARRAY
    if isinstance(function, types.FunctionType):
        # The mode is off inside such a function, so what that calls cannot be given a generator.
        if any(_random_overloads(inner) for inner in function.__code__.co_names):
            kind |= _Kind.DRAWS_GLOBALLY
    elif overloads := _random_overloads(name):
        arguments = {argument.name for one in overloads for argument in one._schema.arguments}
        kind |= _Kind.DRAWS if "generator" in arguments else _Kind.DRAWS_GLOBALLY
    return kind


def _random_overloads(name: str) -> list[LibraryObject]:
    """Those of the operator of this name that torch marks as drawing from a generator."""
    operator = None if name.startswith("__") else getattr(torch.ops.aten, name, None)
    if not isinstance(operator, torch._ops.OpOverloadPacket):
        return []
    overloads = (getattr(operator, overload) for overload in operator.overloads())
    return [one for one in overloads if torch.Tag.nondeterministic_seeded in one.tags]
