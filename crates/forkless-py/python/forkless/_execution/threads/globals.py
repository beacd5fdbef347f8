"""Finds code that keeps its state where no thread's copy of a dataset reaches."""

from __future__ import annotations

import dis
import io
import mmap
import types
from typing import Any

from forkless._base.inspection import code_in, library_class, names_in, users_functions
from forkless._execution.threads.sharing import is_a_standard_stream


class CannotCopy(Exception):
    """Says what the threads would have to share."""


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
                map(cell_contents, function.__closure__ or ()),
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
            and not is_a_standard_stream(value)
        )
    return isinstance(value, mmap.mmap) or type(value) is library_class("tarfile", "TarFile")


def cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
