"""Looks at the user's objects and code, to tell whether they may be lowered or run on threads."""

from __future__ import annotations

import functools
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MemberDescriptorType

from forkless._base.types import LibraryObject, UserData

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def library_class(module: str, name: str) -> LibraryObject:
    """A class of another library, or None. Nothing can be of it until the library is imported."""
    return getattr(sys.modules.get(module), name, None)


def is_unchanged(value: object) -> bool:
    """Whether an object of a library's class has no replaced method and no hook."""
    own = vars(value)
    modules = sys.modules.get("torch.nn.modules.module")
    hooks = [own.get("_forward_hooks"), own.get("_forward_pre_hooks")]
    if modules and isinstance(value, modules.Module):
        hooks += [modules._global_forward_hooks, modules._global_forward_pre_hooks]
    kind: type = type(value)
    methods = _library_methods(kind, *[getattr(kind, name, None) for name in _METHODS_THAT_LOAD])
    return methods is not None and own.keys().isdisjoint(methods) and not any(hooks)


_METHODS_THAT_LOAD = (
    "__call__",
    "__getitem__",
    "__getitems__",
    "forward",
    "transform",
    "get_params",
    "make_params",
)


@functools.lru_cache(maxsize=256)
def _library_methods(kind: type, *methods: object) -> list[str] | None:
    """The names of the methods that the class has, or None if one is from another package."""
    packages = {base.__module__.split(".")[0] for base in kind.__mro__}
    names = []
    for name, method in zip(_METHODS_THAT_LOAD, methods, strict=True):
        if isinstance(method, FunctionType):
            if method.__globals__.get("__name__", "").split(".")[0] not in packages:
                return None
            names.append(name)
    return names


# A method only forwards if its bytecode is that of one of these two.
def _forwards_call(self: UserData, argument: object) -> object:
    return self.inner(argument)


def _forwards_item(self: UserData, argument: object) -> object:
    return self.inner[argument]


def forwarded_to(wrapper: object, method: str) -> UserData:
    """The attribute that a method does nothing but call or index with its argument, or None."""
    kind = type(wrapper)
    function = inspect.getattr_static(wrapper, method, None)
    if not isinstance(function, FunctionType) or not hasattr(wrapper, "__dict__"):
        return None
    code = function.__code__
    model = (_forwards_item if method == "__getitem__" else _forwards_call).__code__
    if (code.co_code, code.co_argcount, len(code.co_names)) != (model.co_code, 2, 1):
        return None
    name, own = code.co_names[0], vars(wrapper)
    if method in own or hasattr(kind, name) or inspect.isfunction(kind.__getattribute__):
        return None
    return own.get(name, own.get("_modules", {}).get(name))


def users_functions(value: object) -> Iterator[FunctionType]:
    """The functions outside installed packages that ``value`` runs or names, as far as is plain."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, functools.partial):
            waiting.append(value.func)
        elif inspect.ismethod(value) or isinstance(value, staticmethod | classmethod):
            waiting.append(value.__func__)
        elif isinstance(value, property):
            waiting.append(value.fget)
        elif isinstance(value, FunctionType):
            if not value.__code__.co_filename.startswith((*_INSTALLED, "<frozen")):
                yield value
                named = (value.__globals__.get(name) for name in names_in(value))
                waiting += [item for item in named if isinstance(item, FunctionType)]
        elif not isinstance(value, type):
            for kind in type(value).__mro__[:-1]:
                waiting += [
                    item
                    for name, item in vars(kind).items()
                    if name != "__init__" and isinstance(item, _METHODS)
                ]


_METHODS = (FunctionType, staticmethod, classmethod, property)


def code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_in(constant)


def names_in(function: FunctionType) -> set[str]:
    return {name for code in code_in(function.__code__) for name in code.co_names}


def name_of(step: object) -> str:
    return str(getattr(step, "__qualname__", type(step).__name__))


def is_of_a_library(step: object) -> bool:
    """Whether it is one of torchvision's or timm's, which are written for PIL images and tensors."""
    package = type(step).__module__.split(".")[0]
    return package in ("torchvision", "timm") and not type(step).__name__.startswith("Lambda")


def is_of_package(function: object, package: str) -> bool:
    """Whether it is the library's own, and not one that a script has put in its place."""
    module = function.__globals__.get("__name__") if isinstance(function, FunctionType) else None
    return str(module).split(".")[0] == package


def full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def is_installed(file: str) -> bool:
    """Whether a source file is Python's own or an installed package's."""
    return file.startswith((*_INSTALLED, "<frozen")) or "-packages/" in file


def is_written_in_python(kind: type) -> bool:
    """Whether an object's whole state is in its attributes, so that it has no room for more."""
    slots = [
        member
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for member in vars(base).values()
        if isinstance(member, MemberDescriptorType)
    ]
    pointers = len(slots) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    if kind.__basicsize__ > object.__basicsize__ + 8 * pointers or kind.__itemsize__:
        return False
    constructors = (vars(base).get("__new__") for base in kind.__mro__[:-1])
    return not any(isinstance(new, BuiltinFunctionType) for new in constructors)
