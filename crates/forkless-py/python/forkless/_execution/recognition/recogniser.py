"""Follows the user's code from the objects in a snapshot, and notes what is not known to be safe.

Code of the libraries in `libraries` is judged by name. All other code is read, wherever it is
installed. A method counts as reachable if any reachable code has an attribute of its name.
"""

from __future__ import annotations

import builtins
import enum
import functools
import importlib
import importlib.util
import logging
import pathlib
import re
import sys
import types
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from forkless._base.inspection import full_name, is_installed, is_written_in_python, library_class
from forkless._base.types import UserData
from forkless._execution.executor import Unfit
from forkless._execution.recognition import libraries
from forkless._execution.recognition.bytecode import Store, Use, effects_of
from forkless._execution.snapshot.local import Contents
from forkless._execution.snapshot.pickling import global_generator

_MAX_FUNCTIONS = 3000
_IMMUTABLE = (
    *(str, bytes, int, float, complex, range, slice, type(None), type(...), type(NotImplemented)),
    *(np.generic, np.dtype, pathlib.PurePath, enum.Enum, re.Pattern, logging.Logger),
    *(types.GenericAlias, types.UnionType, types.MemberDescriptorType, types.GetSetDescriptorType),
)
# They run when an object is made or its class is, and not when it is used.
_NOT_CALLED_BY_USE = {
    *("__init__", "__new__", "__post_init__", "__init_subclass__", "__class_getitem__"),
    *("__repr__", "__del__", "__annotate__", "__annotate_func__", "__replace__"),
}
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_CACHED_FUNCTION = type(functools.cache(len))
_AS_ATTRIBUTE = "make it an attribute of the dataset, so that each worker has its own"
_NOT_FOUND = object()
_KEEPING = frozenset("append appendleft extend insert add put setdefault update write".split())
_GLOBAL_GENERATORS = {"default_generator", "mtrand", "_inst"}
# The flag of a class whose attributes cannot be set.
_IMMUTABLE_TYPE = 1 << 8


@dataclass
class Findings:
    # The first thing that is not known to be safe.
    obstacle: Unfit | None = None
    # The libraries that are reached, and the packages whose code has been read.
    libraries: set[str] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)
    # The globals and attributes that the code which was read names.
    names: set[str] = field(default_factory=set)
    assigns_attributes: bool = False
    # Whether it may put a value into an object that outlives the call.
    keeps_things: bool = False
    catches: bool = False
    compares_image_types: bool = False
    # As objects, whose methods no hook sees.
    reaches_global_generators: bool = False
    # Each module or class with a name under which that code keeps state.
    state: dict[tuple[int, str], object] = field(default_factory=dict)


def recognise(contents: Contents) -> Findings:
    recogniser = _Recogniser(contents)
    try:
        recogniser.run()
    except Exception as error:
        # An object may raise anything when it is asked for an attribute.
        recogniser.findings.obstacle = recogniser.findings.obstacle or Unfit(
            f"it reaches an object that cannot be examined ({error!r:.200})"
        )
    return recogniser.findings


class _Recogniser:
    def __init__(self, contents: Contents) -> None:
        self.findings = Findings()
        self._contents = contents
        self._waiting: deque[types.FunctionType] = deque()
        self._seen: set[int] = set()
        self._classes: dict[type, None] = {}
        self._attributes: set[str] = set()
        self._members_seen: set[tuple[int, str]] = set()
        self._stores: list[tuple[Store, types.FunctionType]] = []
        self._first_except: str | None = None
        self._is_reading_installed_code = False

    def run(self) -> None:
        contents = self._contents
        for problem in contents.uncopied:
            self._refuse(problem, "open it at first use inside the dataset")
        for kind in contents.instances_of:
            self._add_class(kind, "it holds")
        for value in [*contents.closures, *contents.code]:
            self._judge(value, f"it holds {_name_of(value)}")
        for name in contents.global_generators:
            self._refuse(f"it holds the global generator of {name}", "call it through its module")
        for _ in range(_MAX_FUNCTIONS):
            if not self._waiting:
                self._add_members()
            if not self._waiting:
                break
            function = self._waiting.popleft()
            self._is_reading_installed_code = is_installed(function.__code__.co_filename)
            self._read(function)
            self._is_reading_installed_code = False
        else:
            self._refuse(f"it reaches over {_MAX_FUNCTIONS} functions")
        for store, function in self._stores:
            self._judge_store(store, function)
        self.findings.catches = self._first_except is not None
        self.findings.reaches_global_generators = bool(
            contents.global_generators or self.findings.names & _GLOBAL_GENERATORS
        )
        if contents.guarded and self._first_except:
            self._refuse(
                f"{self._first_except}, which could hide a write to the arrays that threads share",
                "let errors through, and use on_error",
            )

    def _refuse(self, reason: str, advice: str = "") -> None:
        # Nobody can follow advice on the code of a library that they have installed.
        advice = "" if self._is_reading_installed_code else advice
        self.findings.obstacle = self.findings.obstacle or Unfit(reason, advice)

    def _keeps_state(self, owner: object, name: str) -> None:
        if not (isinstance(owner, type) and owner.__flags__ & _IMMUTABLE_TYPE):
            self.findings.state[id(owner), name] = owner

    def _add_class(self, kind: type, how: str) -> None:
        """For a class whose objects are used."""
        for base in kind.__mro__[:-1]:
            module = libraries.module_of(base)
            if not libraries.is_a_library(module):
                self._classes[base] = None
            elif libraries.can_be_held(f"{module}.{base.__qualname__}"):
                self.findings.libraries.add(module.split(".")[0])
            elif base is kind or not _is_a_librarys(kind):
                self._refuse(f"{how} a {full_name(base)}, which is not known to be safe on threads")
        if kind in self._classes and not is_written_in_python(kind):
            has_python_base = any(map(_is_a_librarys, kind.__mro__[:-1]))
            if not has_python_base:
                self._refuse(f"{how} a {full_name(kind)}, which is not known to be safe on threads")

    def _add_members(self) -> None:
        """Those of the user's classes that reachable code could name."""
        takes_any = "getattr" in self.findings.names or "attrgetter" in self._attributes
        for kind in list(self._classes):
            is_called_back = any(_calls_back(base) for base in kind.__mro__[:-1])
            for name, member in list(vars(kind).items()):
                if name.startswith("__") and name.endswith("__"):
                    is_reached = callable(member) and name not in _NOT_CALLED_BY_USE
                else:
                    is_reached = name in self._attributes or (
                        (takes_any or is_called_back) and _is_code(member)
                    )
                if is_reached and (id(kind), name) not in self._members_seen:
                    self._members_seen.add((id(kind), name))
                    if not self._judge(
                        member, f"it uses {kind.__qualname__}.{name}{_place_of(kind)}"
                    ):
                        self._keeps_state(kind, name)

    def _read(self, function: types.FunctionType) -> None:
        code, findings = function.__code__, self.findings
        package = str(function.__globals__.get("__name__")).split(".")[0]
        # Once the answer is known, the rest of another library is of no interest.
        if (
            findings.obstacle
            and is_installed(code.co_filename)
            and package not in findings.packages
        ):
            return
        findings.packages.add(package)
        effects = effects_of(code)
        self._attributes |= effects.attributes.keys()
        findings.names |= effects.attributes.keys() | {use.name for use in effects.uses}

        def at(line: int, action: str) -> str:
            return f"{function.__qualname__} {action} ({code.co_filename}:{line})"

        for store in effects.stored_globals:
            self._refuse(at(store.line, f"assigns to the global {store.name}"), _AS_ATTRIBUTE)
            self._keeps_state(_module_of(function), store.name)
        has_own_closure = any(function is other for other in self._contents.closures)
        for store in () if has_own_closure else effects.stored_in_closure:
            self._refuse(
                at(store.line, f"assigns to the outer variable {store.name}"), _AS_ATTRIBUTE
            )
        for use in effects.uses:
            self._follow(use, function, has_own_closure, at(use.line, "uses {}"))
        for name in libraries.UNSAFE_ATTRIBUTES & effects.attributes.keys():
            self._refuse(at(effects.attributes[name], f"uses .{name}"))
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            if not has_own_closure:
                self._judge(default, at(code.co_firstlineno, "has a default argument"))
        findings.keeps_things |= effects.stores_items or bool(effects.stored_attributes)
        findings.keeps_things |= not _KEEPING.isdisjoint(effects.attributes)
        findings.compares_image_types |= effects.compares_image_types
        findings.assigns_attributes |= bool(effects.stored_attributes)
        self._stores += [(store, function) for store in effects.stored_attributes]
        if effects.catches_at or "suppress" in findings.names:
            line = effects.catches_at or code.co_firstlineno
            self._first_except = self._first_except or at(line, "catches exceptions")

    def _follow(
        self, use: Use, function: types.FunctionType, has_own_closure: bool, how: str
    ) -> None:
        """``how`` has a place for the name."""
        owner, name, value = self._start_of(use, function)
        if use.scope == "closure" and has_own_closure and not isinstance(value, types.ModuleType):
            return
        path, attributes = [use.name], list(use.attributes)
        while attributes and isinstance(value, types.ModuleType):
            module, name = value.__name__, attributes.pop(0)
            path.append(name)
            if libraries.is_a_library(module) and not _is_a_module(value, name):
                described = how.replace("{}", ".".join(path), 1)
                self._judge_in_library(value, ".".join([name, *attributes]), described)
                return
            owner, value = value, _attribute_of(value, name)
        described = how.replace("{}", ".".join(path), 1)
        if value is _NOT_FOUND:
            self._refuse(f"{described}, which is not known to be safe on threads")
        elif isinstance(value, types.FunctionType) and attributes and attributes[0] in vars(value):
            self._refuse(f"{described}.{attributes[0]}, which threads would share", _AS_ATTRIBUTE)
        elif not self._judge(value, described) and owner is not None:
            self._keeps_state(owner, name)

    def _start_of(self, use: Use, function: types.FunctionType) -> tuple[object, str, object]:
        """The module that has it as a global, its name there, and its value."""
        if use.scope == "global":
            if use.name in function.__globals__:
                return _module_of(function), use.name, function.__globals__[use.name]
            # An unknown name fails the same in any place.
            return None, use.name, getattr(builtins, use.name, None)
        if use.scope == "closure":
            cell = (function.__closure__ or ())[function.__code__.co_freevars.index(use.name)]
            try:
                # The cell that `super()` reads is no call of the class.
                return None, use.name, None if use.name == "__class__" else cell.cell_contents
            except ValueError:
                return None, use.name, None
        try:
            package = function.__globals__.get("__package__")
            name = importlib.util.resolve_name("." * use.level + use.name, package)
            can_import = name in sys.modules or libraries.is_a_library(name)
            return None, name, importlib.import_module(name) if can_import else _NOT_FOUND
        except Exception:
            return None, use.name, _NOT_FOUND

    def _judge_in_library(self, module: types.ModuleType, name: str, how: str) -> None:
        self.findings.libraries.add(module.__name__.split(".")[0])
        value = vars(module).get(name.split(".")[0])
        if isinstance(value, types.FunctionType) and not _is_of_a_library(value):
            # The script has put a function of its own in the library's place.
            self._judge(value, how)
        elif not (_is_immutable(value) and name in vars(module)) and not libraries.can_be_called(
            f"{module.__name__}.{name}"
        ):
            self._refuse(f"{how}, which is not known to be safe on threads")

    def _judge(self, value: UserData, how: str) -> bool:
        """For what threads would share. False if it is state, which each would need its own of."""
        kind = type(value)
        if _is_immutable(value) or value is sys.stdout or value is sys.stderr:
            return True
        if issubclass(kind, tuple | frozenset):
            return all([self._judge(item, how) for item in value])  # noqa: C419
        if (inner := _wrapped_by(value)) is not None:
            return self._judge(inner, how)
        if kind is types.FunctionType and not _is_of_a_library(value):
            if f"{value.__module__}.{value.__name__}" in libraries.SAFE_FUNCTIONS:
                self.findings.libraries.add("torch")
            elif id(value) not in self._seen:
                self._seen.add(id(value))
                self._waiting.append(value)
        elif issubclass(kind, type) and not _is_a_librarys(value):
            self._add_constructed(value, how)
        elif kind is _CACHED_FUNCTION:
            self._refuse(
                f"{how}, a cached function", "keep its results in an attribute of the dataset"
            )
            self._judge(value.__wrapped__, how)
        elif _is_method_of_a_global_generator(value):
            self._refuse(
                f"{how}, which draws from the generator that threads share",
                "call it through its module, as random.random() or np.random.rand()",
            )
        elif name := _name_in_library(value):
            self.findings.libraries.add(name.split(".")[0])
            if not (libraries.can_be_called(name) or name.startswith(_PICKLE_HELPERS)):
                self._refuse(f"{how}, which is not known to be safe on threads")
        elif _is_code(value) or issubclass(kind, types.ModuleType):
            self._refuse(f"{how}, which is not known to be safe on threads")
        else:
            advice = "make it a tuple, or " * (kind is list) + _AS_ATTRIBUTE
            self._refuse(f"{how}, a {full_name(kind)} that threads would share", advice)
            self._add_class(kind, how)
            return False
        return True

    def _add_constructed(self, kind: type, how: str) -> None:
        if id(kind) not in self._seen:
            self._seen.add(id(kind))
            self._add_class(kind, f"{how}, and so")
            for base in kind.__mro__:
                if base in self._classes:
                    for name in vars(base).keys() & _CONSTRUCTORS:
                        if not _is_generated(vars(base)[name]):
                            self._judge(vars(base)[name], how)

    def _judge_store(self, store: Store, function: types.FunctionType) -> None:
        """An assignment to an attribute is safe unless its owner may be a class or a module."""
        code = function.__code__
        is_self = store.variable in code.co_varnames[: min(code.co_argcount, 1)]
        is_of_class = is_self and store.variable in ("cls", "klass")
        owners = [kind for kind in self._classes if _has_data(kind, store.name)]
        if store.variable is None or is_of_class or (owners and not is_self):
            self._refuse(
                f"{function.__qualname__} assigns to .{store.name} of what may be a class or a "
                f"module ({code.co_filename}:{store.line})",
                "keep such state in an attribute of the dataset, and make settings before the loop",
            )
            for owner in owners:
                self._keeps_state(owner, store.name)


_PICKLE_HELPERS = ("copyreg.", "torch._utils.", "cloudpickle.", "pyarrow.lib.")


def _is_method_of_a_global_generator(value: UserData) -> bool:
    is_bound = not is_written_in_python(type(value)) and hasattr(type(value), "__self__")
    return is_bound and any(value.__self__ is global_generator(n) for n in ("random", "numpy"))


def _has_data(kind: type, name: str) -> bool:
    member = vars(kind).get(name, _NOT_FOUND)
    return not (member is _NOT_FOUND or callable(member) or hasattr(type(member), "__get__"))


def _is_immutable(value: object) -> bool:
    kind = type(value)
    of_torch = (library_class("torch", name) for name in ("dtype", "device", "layout"))
    is_typing = kind.__module__ == "typing" or kind.__name__ == "_tuplegetter"
    return issubclass(kind, _IMMUTABLE) or kind is object or is_typing or kind in of_torch


def _is_code(value: object) -> bool:
    descriptors = (staticmethod, classmethod, property, functools.cached_property, type)
    # Any kind of function: of Python, C, Cython or Rust.
    is_function = callable(value) and not is_written_in_python(type(value))
    return (is_function and hasattr(value, "__name__")) or isinstance(value, descriptors)


def _is_generated(member: object) -> bool:
    """As the constructors of named tuples are, which do nothing but keep their arguments."""
    function = getattr(member, "__func__", member)
    return str(getattr(function, "__module__", "")).startswith("namedtuple_")


def _wrapped_by(value: UserData) -> object:
    """All that a descriptor, a bound method or a partial function calls or holds, or None."""
    if isinstance(value, staticmethod | classmethod):
        return value.__func__
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, functools.cached_property):
        return value.func
    if type(value) is functools.partial:
        return value.func, *value.args, *value.keywords.values()
    if type(value) is types.MethodType and value.__self__ is not global_generator("random"):
        return value.__func__, value.__self__
    if type(value) is types.FunctionType and _is_of_a_library(value):
        # A library's decorator, such as `torch.no_grad()`, around a function of the user's.
        inner = vars(value).get("__wrapped__")
        is_users = isinstance(inner, types.FunctionType) and not _is_of_a_library(inner)
        return inner if is_users else None
    return None


def _is_of_a_library(function: types.FunctionType) -> bool:
    return libraries.is_a_library(str(function.__globals__.get("__name__")))


def _is_a_librarys(kind: type) -> bool:
    return libraries.is_a_library(libraries.module_of(kind))


def _calls_back(kind: type) -> bool:
    """Whether it is a library's class that may call any method of a subclass."""
    is_interface = kind.__name__ in ("Dataset", "IterableDataset", "Generic", "ABC", "Protocol")
    return _is_a_librarys(kind) and not is_interface


def _name_in_library(value: UserData) -> str | None:
    """The full name of a library's function or class."""
    if is_written_in_python(type(value)) and hasattr(type(value), "__getattr__"):
        # Such as a placeholder for a library that is not installed, which raises when it is asked.
        return None
    name = getattr(value, "__name__", None)
    if not (callable(value) and isinstance(name, str)):
        return None
    if isinstance(value, np.ufunc):
        return f"numpy.{name}"
    if getattr(sys.modules.get("cv2"), name, None) is value:
        return f"cv2.{name}"
    owner = getattr(value, "__objclass__", None) or getattr(value, "__self__", None)
    if isinstance(owner, type) and _is_a_librarys(owner):
        return f"{owner.__module__}.{owner.__name__}.{name}".replace("torch._C.", "torch.")
    module = getattr(value, "__module__", None)
    if type(value) is types.FunctionType and not module:
        module = value.__globals__.get("__name__")
    return f"{module}.{name}" if module and libraries.is_a_library(str(module)) else None


def _name_of(value: object) -> str:
    return str(getattr(value, "__qualname__", None) or getattr(value, "__name__", value))


def _is_a_module(module: types.ModuleType, name: str) -> bool:
    return isinstance(_attribute_of(module, name), types.ModuleType)


def _attribute_of(module: types.ModuleType, name: str) -> object:
    """A library's submodule is imported for it, as the code would."""
    try:
        return vars(module)[name] if name in vars(module) else getattr(module, name)
    except AttributeError:
        if not libraries.is_a_library(module.__name__):
            return _NOT_FOUND
    try:
        return importlib.import_module(f"{module.__name__}.{name}")
    except Exception:
        return _NOT_FOUND


def _module_of(function: types.FunctionType) -> object:
    """An object whose attributes are its globals."""
    module = sys.modules.get(str(function.__globals__.get("__name__")))
    if getattr(module, "__dict__", None) is function.__globals__:
        return module
    return _Namespace(function.__globals__)


class _Namespace:
    def __init__(self, names: dict[str, object]) -> None:
        self.__dict__ = names


def _place_of(kind: type) -> str:
    """The file of a class, and the line of its first method."""
    for member in vars(kind).values():
        if isinstance(member, types.FunctionType):
            return f" ({member.__code__.co_filename}:{member.__code__.co_firstlineno})"
    return ""
