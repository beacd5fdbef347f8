"""Pickles a function by its code. The copy keeps the real globals of its module."""

from __future__ import annotations

import builtins
import dis
import sys
import types
from collections.abc import Mapping

from forkless._base.inspection import code_in
from forkless._base.types import UserData

_ATTRIBUTES = ("__defaults__", "__kwdefaults__", "__qualname__", "__module__", "__doc__")


def has_public_name(value: UserData) -> bool:
    """Whether its module and qualified name lead to this very function or class."""
    found = sys.modules.get(getattr(value, "__module__", None) or "")
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def reduce_function(
    function: types.FunctionType,
    code: object,
    namespace: object,
    cells: tuple[object, ...],
    globals_to_set: Mapping[str, object],
) -> tuple[object, ...]:
    """The second to fourth arguments are what is pickled for its code, globals and closure."""
    state = {name: getattr(function, name) for name in _ATTRIBUTES}, vars(function), globals_to_set
    return _make_function, (code, namespace, function.__name__, cells), state, None, None, _fill


def _make_function(
    code: types.CodeType, namespace: dict[str, object], name: str, cells: tuple[types.CellType, ...]
) -> types.FunctionType:
    # C code that imports a module looks for this among its caller's globals.
    namespace.setdefault("__builtins__", vars(builtins))
    return types.FunctionType(code, namespace, name, None, cells)


def _fill(function: types.FunctionType, state: tuple[dict[str, object], ...]) -> None:
    attributes, own, globals_to_set = state
    for name, value in attributes.items():
        setattr(function, name, value)
    vars(function).update(own)
    function.__globals__.update(globals_to_set)


def reduce_cell(cell: types.CellType) -> tuple[object, ...]:
    """Its contents come afterwards, as they may be the function that it belongs to."""
    try:
        return _empty_cell, (), (cell.cell_contents,), None, None, _fill_cell
    except ValueError:
        return _empty_cell, ()


def _empty_cell() -> types.CellType:
    return types.CellType()


def _fill_cell(cell: types.CellType, state: tuple[object]) -> None:
    cell.cell_contents = state[0]


def globals_named(function: types.FunctionType) -> set[str]:
    """Those that it reads or writes. Its code's other names are of attributes."""
    return {
        instruction.argval
        for code in code_in(function.__code__)
        for instruction in dis.get_instructions(code)
        if instruction.opname.endswith(("_GLOBAL", "_NAME", "_GLOBALS"))
    }
