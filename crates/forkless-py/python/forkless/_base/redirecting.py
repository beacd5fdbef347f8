"""Makes a function of another library call ours, also where it has been imported by name."""

from __future__ import annotations

import functools
import importlib
import inspect
import types
from collections.abc import Callable

from forkless._base.types import LibraryObject

Hook = Callable[..., LibraryObject]


def redirect(function: LibraryObject, hook: Hook) -> None:
    """Replaces its code in place, so that every reference to it calls ``hook(original, ...)``."""
    function = inspect.unwrap(function)
    code = function.__code__
    original = types.FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    function.__signature__ = inspect.signature(function)
    function.__kwdefaults__ = {
        **(function.__kwdefaults__ or {}),
        "_forkless": functools.partial(hook, original),
    }
    function.__code__ = _forwarding_code()[len(code.co_freevars)].replace(co_name=code.co_name)
    function.__defaults__ = None


def redirect_attributes(
    module: types.ModuleType, hooks: dict[str, Hook], is_active: Callable[[], bool]
) -> None:
    """For functions from C. It gives the module a class whose properties stand before them.

    So unless ``is_active()``, each name still gives the very object that it gave before.
    """
    members: dict[str, object] = {
        name: _property(module, name, hook, is_active) for name, hook in hooks.items()
    }
    members["__reduce__"] = lambda self: (importlib.import_module, (self.__name__,))
    # Without this, Python 3.14 learns to read a module's names directly, past the properties.
    members["__getattr__"] = lambda self, name: types.ModuleType.__getattribute__(self, name)
    module.__class__ = type("module", (types.ModuleType,), members)


def _property(
    module: types.ModuleType, name: str, hook: Hook, is_active: Callable[[], bool]
) -> property:
    names = vars(module)
    original = names[name]

    def get(_: object) -> object:
        try:
            return hook if is_active() and names[name] is original else names[name]
        except KeyError:
            raise AttributeError(name) from None

    return property(get, lambda _, value: names.update({name: value}), lambda _: names.pop(name))


def is_redirected(function: types.FunctionType) -> bool:
    return "_forkless" in (function.__kwdefaults__ or ())


def _forwarding_code() -> list[types.CodeType]:
    """For a function with no free variable, and with one."""
    free = None

    def plain(*args: object, _forkless: Hook, **kwargs: object) -> object:
        return _forkless(*args, **kwargs)

    def closed(*args: object, _forkless: Hook, **kwargs: object) -> object:
        return (_forkless(*args, **kwargs), free)[0]

    return [plain.__code__, closed.__code__]
