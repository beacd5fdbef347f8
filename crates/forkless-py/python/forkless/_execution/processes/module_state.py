"""Describes what a module holds, so that the trainer's can be compared with a worker's fresh import.

A slot is a global of a module, or an attribute of one of its classes. Descriptions of equal values
are equal in any process.
"""

from __future__ import annotations

import collections
import enum
import functools
import hashlib
import itertools
import logging
import marshal
import operator
import pickle
import sys
import types
import warnings
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from forkless._base.inspection import is_installed, is_written_in_python
from forkless._base.redirecting import is_redirected
from forkless._base.types import UserData
from forkless._execution.snapshot import portable, stand_ins
from forkless._torch import tensors

# The name of a class, or "" for the module itself, and the name within that.
Slot: TypeAlias = tuple[str, str]
Slots: TypeAlias = dict[Slot, object]

# Their state describes one process, or is what `settings` carries over in the right way.
_LEFT_ALONE = frozenset(
    "sys importlib site sitecustomize encodings threading multiprocessing concurrent asyncio "
    "signal atexit gc logging warnings linecache traceback typing abc enum re pickle subprocess "
    "selectors tempfile uuid platform sysconfig ctypes inspect zipimport pkgutil weakref "
    "forkless cloudpickle pytest pluggy execnet xdist coverage debugpy pydevd IPython ipykernel "
    "__main__ __mp_main__ "
    "tokenize dill multiprocess tqdm".split()
)
# These are too large to read in full at each pass. Their private names hold caches, so only their
# public ones count. Of an object or a container only its class counts, since other libraries fill
# their registries when they are imported, and do so in the worker too.
_FOUNDATIONS = frozenset(
    {"torch", "numpy", "pandas", "scipy", "sympy", "mpmath", "pyarrow", "triton", "networkx"}
    | sys.stdlib_module_names
)
_ALSO_OF_FOUNDATIONS = ("torch.utils.data._utils.collate",)
_NOT_OF_FOUNDATIONS = ("torch.cuda", "torch.distributed", "torch.multiprocessing", "torch.fx")
_NOT_STATE = frozenset(
    "__builtins__ __spec__ __loader__ __doc__ __file__ __cached__ __path__ __package__ __name__ "
    "__annotations__ __warningregistry__ __dict__ __weakref__ __module__ __slotnames__ "
    "_abc_impl __all__ __abstractmethods__ __orig_bases__ __parameters__ __dataclass_fields__ "
    "__getattr__ __dataclass_params__ __signature__ __firstlineno__ __static_attributes__".split()
)
_ATOMS: frozenset[type] = frozenset({str, bytes, int, float, bool, complex, type(None)})
_SEQUENCES = (list, tuple, collections.deque)
# Their objects belong to one process, whatever they hold.
_OF_A_PROCESS = "threading _thread weakref _weakrefset _io contextvars typing ctypes".split()
_CACHED_FUNCTION = type(functools.cache(len))
_MAX_DEPTH = 6


def is_a_foundation(name: str) -> bool:
    return name.split(".")[0] in _FOUNDATIONS


@functools.cache
def is_compared(name: str) -> bool:
    parts = name.split(".")
    if parts[0] in _LEFT_ALONE or parts[0] == "_pytest" or name.startswith(_NOT_OF_FOUNDATIONS):
        return False
    is_private = any(part.startswith("_") for part in parts) and name not in _ALSO_OF_FOUNDATIONS
    return not (is_private and parts[0] in _FOUNDATIONS)


def values_of(name: str) -> Iterator[tuple[Slot, object]]:
    """The slots of a module that count."""
    is_foundation, package = is_a_foundation(name), name.split(".")[0]
    for key, value in list(getattr(sys.modules.get(name), "__dict__", {}).items()):
        if key in _NOT_STATE or key.startswith("_" if is_foundation else "__pyx_"):
            continue
        yield ("", key), value
        if not issubclass(type(value), type) or issubclass(value, enum.Enum):
            continue
        home = vars(value).get("__module__")
        # The attributes of a ctypes structure describe its layout, and cannot be set.
        if not isinstance(home, str) or any(b.__module__ == "_ctypes" for b in value.__mro__):
            continue
        if home == name or (home.split(".")[0] == package and not is_compared(home)):
            for inner, member in list(vars(value).items()):
                is_private = inner.startswith("_") and not inner.endswith("__")
                # Such data is what a metaclass or a decorator has derived from the class.
                is_derived = inner.endswith("__") and type(member) is not types.FunctionType
                if inner not in _NOT_STATE and not (is_derived or (is_foundation and is_private)):
                    yield (key, inner), member


def describer_for(name: str) -> Callable[[UserData], object]:
    if is_a_foundation(name) and name not in _ALSO_OF_FOUNDATIONS:
        return describe_briefly
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return describe_in_library if is_installed(file or "<frozen") else describe_fully


class Description(NamedTuple):
    slots: Slots
    digest: bytes


# For each of the foundations: the module and its classes, all that they held, and the description.
_earlier: dict[str, tuple[list[object], list[object], Description]] = {}


def describe_module(name: str) -> Description:
    """A brief description stays true for as long as the module holds the same objects."""
    if known := _earlier.get(name):
        held = _held_by(known[0])
        if len(held) == len(known[1]) and all(map(operator.is_, held, known[1])):
            return known[2]
    describe = describer_for(name)
    slots = {slot: describe(value) for slot, value in values_of(name)}
    digest = hashlib.blake2b(marshal.dumps(sorted(slots.items()), 2), digest_size=12).digest()
    if describe is describe_briefly and (module := sys.modules.get(name)):
        holders = [module, *(vars(module)[owner] for owner in {owner for owner, _ in slots} - {""})]
        _earlier[name] = holders, _held_by(holders), Description(slots, digest)
    return Description(slots, digest)


def _held_by(holders: list[object]) -> list[object]:
    return list(itertools.chain.from_iterable(vars(holder).values() for holder in holders))


def describe_briefly(value: UserData) -> object:
    kind = type(value)
    if kind in _ATOMS:
        return repr(value)
    if kind is types.FunctionType:
        code = value.__code__
        return "redirected" if is_redirected(value) else (code.co_filename, code.co_firstlineno)
    if kind in (staticmethod, classmethod, property, functools.partial):
        return describe_briefly(getattr(value, "__func__", None) or _inner_of(value))
    if issubclass(kind, type | types.BuiltinFunctionType):
        return value.__name__
    return kind.__name__


def _inner_of(value: UserData) -> object:
    return value.fget if type(value) is property else value.func


def describe_in_library(value: UserData) -> object:
    """An object from C may hold addresses, and one of the global generators' methods its state."""
    kind = type(value)
    if kind in (types.FunctionType, types.MethodType):
        return describe_briefly(getattr(value, "__func__", value))
    is_data = issubclass(kind, (*_ATOMS, *_SEQUENCES, dict, set, frozenset, np.ndarray, enum.Enum))
    if is_data or tensors.is_plain(value) or is_written_in_python(kind):
        return describe_fully(value)
    return describe_briefly(value)


def describe_fully(value: object) -> object:
    try:
        with_detail = _describe(value, _MAX_DEPTH, {})
    except Exception:
        return type(value).__name__
    if isinstance(with_detail, str) and len(with_detail) < 80:
        return with_detail
    return hashlib.blake2b(repr(with_detail).encode(errors="replace"), digest_size=12).digest()


def _describe(value: UserData, depth: int, seen: dict[int, object]) -> object:
    kind = type(value)
    if kind in _ATOMS:
        return repr(value)
    if issubclass(kind, types.ModuleType | logging.Logger):
        return f"the {vars(value).get('__name__') or vars(value).get('name')}"
    if issubclass(kind, type | types.BuiltinFunctionType):
        return f"{value.__module__}.{value.__qualname__}"
    if depth == 0 or id(value) in seen or kind is stand_ins.Missing:
        return kind.__name__
    if kind is not tuple:
        # It is kept, so that its id is not used again.
        seen[id(value)] = value
    return kind.__name__, [_describe(part, depth - 1, seen) for part in _parts_of(value)]


def _parts_of(value: UserData) -> list[object]:
    """What decides how it behaves."""
    kind = type(value)
    if kind is types.FunctionType:
        return _parts_of_function(value)
    if kind is types.MethodType:
        return [value.__func__, value.__self__]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return [value.fget, value.fset]
    if kind is functools.partial:
        return [value.func, value.args, value.keywords]
    if kind is _CACHED_FUNCTION:
        is_users = not is_installed(
            getattr(sys.modules.get(value.__module__), "__file__", None) or ""
        )
        return [value.__wrapped__, stand_ins.cached_result(value) if is_users else ()]
    if issubclass(kind, enum.Enum):
        return [value._name_]
    if kind.__module__ in _OF_A_PROCESS or issubclass(kind, logging.Handler):
        return []
    if issubclass(kind, np.ndarray) or tensors.is_plain(value):
        array = value if issubclass(kind, np.ndarray) else tensors.as_array(value)
        if array.dtype.hasobject:
            return list(array.flat)
        return [
            array.shape,
            str(array.dtype),
            zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data),
        ]
    own = [object.__getattribute__(value, "__dict__")] if kind.__dictoffset__ else []
    if issubclass(kind, set | frozenset):
        return [*sorted(repr(_describe(item, 2, {})) for item in list(value))]
    if issubclass(kind, (dict, *_SEQUENCES)):
        base = next(base for base in (dict, *_SEQUENCES) if issubclass(kind, base))
        items = list(dict.items(value)) if base is dict else list(base.__iter__(value))
        return [*_flat(items), *own]
    if is_written_in_python(kind):
        slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
        return [*own, *(getattr(value, name, None) for name in slots if name[:2] != "__")]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [zlib.crc32(pickle.dumps(value))]
    except Exception:
        return own


def _flat(items: list[UserData]) -> list[object]:
    """A long table of atoms, as one."""
    pairs = items and set(map(type, items)) == {tuple}
    inner = [part for item in items for part in item] if pairs else items
    if len(items) > 16 and set(map(type, inner)) <= _ATOMS:
        # In parts, as a copy of the whole may be large.
        parts = (items[at : at + 64] for at in range(0, len(items), 64))
        return [
            functools.reduce(
                lambda so_far, part: zlib.crc32(marshal.dumps(part, 2), so_far), parts, 0
            )
        ]
    return inner


def _parts_of_function(function: types.FunctionType) -> list[object]:
    code, cells = function.__code__, []
    if is_a_foundation(str(function.__globals__.get("__name__"))) and not function.__closure__:
        return [function.__qualname__]
    for cell in function.__closure__ or ():
        try:
            cells.append(cell.cell_contents)
        except ValueError:
            cells.append(None)
    attributes = {name: one for name, one in vars(function).items() if not name.startswith("__")}
    return [_identity_of(code), function.__defaults__, function.__kwdefaults__, cells, attributes]


@functools.lru_cache(maxsize=1 << 14)
def _checksum_of(code: types.CodeType) -> int:
    return zlib.crc32(marshal.dumps(code, 2))


def _identity_of(code: types.CodeType) -> object:
    """A file that is not installed may have been edited since the trainer imported it."""
    if is_installed(code.co_filename) or code.co_filename.startswith("<"):
        return f"{code.co_filename}:{code.co_firstlineno} {len(code.co_code)}"
    return _checksum_of(code)


def importable_modules() -> dict[str, str | None]:
    """The modules of this process that a worker could import, each with its file."""
    found = {}
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), types.ModuleType) and portable.is_importable(name):
            file = vars(module).get("__file__")
            found[name] = file if isinstance(file, str) else None
    return found
