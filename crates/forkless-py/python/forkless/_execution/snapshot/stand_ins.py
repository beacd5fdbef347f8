"""What a worker process makes of things that cannot come to it as they are. `portable` names these."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import mmap
import sys
from collections.abc import Callable
from typing import NoReturn

from forkless._base.types import UserData
from forkless._execution.executor import Unfit

OPEN_LAZILY = "open it at first use inside the dataset, so that each worker has its own"

# What modules had before the trainer's values took their places, by module and name.
originals: dict[tuple[str, str], object] = {}
# The first reason that this process has met. Code may have caught the exception.
unfit: list[Unfit] = []


def give_up(reason: str, advice: str = "") -> NoReturn:
    unfit.append(Unfit(reason, advice))
    raise unfit[-1]


class Missing:
    """Stands for a global that could not be sent. Any use of it moves the pass to the trainer."""

    def __init__(self, reason: str) -> None:
        object.__setattr__(self, "reason", reason)

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        give_up(object.__getattribute__(self, "reason"), OPEN_LAZILY)

    __getattribute__ = __setattr__ = __call__ = __bool__ = __len__ = __iter__ = __next__ = _refuse
    __getitem__ = __setitem__ = __contains__ = __enter__ = __exit__ = __index__ = _refuse
    __str__ = __float__ = __eq__ = __lt__ = __gt__ = __add__ = __radd__ = __mul__ = _refuse
    __hash__ = object.__hash__


def unpatched(module: str, name: str) -> object:
    imported = importlib.import_module(module)
    return originals.get((module, name)) or getattr(imported, name)


def can_import(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False


def with_attributes(kind: type, attributes: dict[str, object]) -> object:
    value: object = object.__new__(kind)
    vars(value).update(attributes)
    return value


def cached_result(function: UserData) -> tuple[object, ...]:
    """The one result that a cached function of no arguments has kept, if it has.

    Such a function hands out a global object, which the script may have changed.
    """
    code = getattr(inspect.unwrap(function), "__code__", None)
    takes_nothing = code and not (code.co_argcount or code.co_kwonlyargcount or code.co_flags & 12)
    return (function(),) if takes_nothing and function.cache_info().currsize else ()


def reduce_cached(function: UserData) -> tuple[object, ...]:
    parameters = function.cache_parameters()
    return _cached, (function.__wrapped__, parameters, cached_result(function))


def _cached(
    function: Callable[..., object], parameters: dict[str, UserData], kept: tuple[object, ...]
) -> object:
    results = list(kept)

    @functools.wraps(function)
    def starting_with_kept() -> object:
        return results.pop() if results else function()

    cached = functools.lru_cache(**parameters)(starting_with_kept if kept else function)
    if kept:
        cached()
    return cached


def at_position(mapped: mmap.mmap, position: int) -> mmap.mmap:
    mapped.seek(position)
    return mapped


def ctypes_in(mapped: mmap.mmap, offset: int, kind: UserData, length: int | None) -> object:
    return (kind if length is None else kind * length).from_buffer(mapped, offset)


def shared_memory(name: str, mapped: mmap.mmap) -> object:
    from multiprocessing.shared_memory import SharedMemory

    attributes = {"_name": f"/{name}", "_mmap": mapped, "_buf": memoryview(mapped)}
    return with_attributes(SharedMemory, attributes | {"_size": len(mapped)})


def synchronized(value: UserData) -> object:
    from multiprocessing import sharedctypes

    lock: UserData = _LockOfSingleAccesses()
    return sharedctypes.synchronized(value, lock)


class _LockOfSingleAccesses:
    """Only a fork can inherit the lock of a ``multiprocessing.Value``.

    One read or write of the value needs none. Code that takes the lock by itself does.
    """

    def acquire(self, *arguments: object, **keywords: object) -> bool:
        frame, outermost = sys._getframe(1), "__enter__"
        while frame.f_back and frame.f_globals.get("__name__") != "__main__":
            is_generated = frame.f_code.co_filename == "<string>"
            if not (
                is_generated or frame.f_globals.get("__name__") == "multiprocessing.sharedctypes"
            ):
                break
            frame, outermost = frame.f_back, frame.f_code.co_name
        if outermost == "__enter__":
            give_up("it takes the lock of a multiprocessing.Value", "use a manager's lock")
        return True

    __enter__ = acquire

    def release(self, *exception: object) -> None:
        pass

    __exit__ = release
