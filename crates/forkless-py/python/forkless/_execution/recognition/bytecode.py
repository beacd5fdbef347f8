"""Lists what a function does that matters to other threads, from its bytecode.

Source code may be absent, as in a notebook, or may have been edited since it was imported.
"""

from __future__ import annotations

import dis
import functools
from dataclasses import dataclass, field
from types import CodeType
from typing import Literal

_LOADS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_COMPARISONS = {"COMPARE_OP", "IS_OP", "CONTAINS_OP"}
_IGNORED = ("EXTENDED_ARG", "NOP", "PUSH_NULL", "CACHE", "NOT_TAKEN")
_MATCHES_EXCEPTION = ("CHECK_EXC_MATCH", "CHECK_EG_MATCH", "JUMP_IF_NOT_EXC_MATCH")


@dataclass(frozen=True)
class Use:
    """A name, and the attributes that are read from it straight away: ``np.random.rand``."""

    scope: Literal["global", "closure", "import"]
    # For an import, the module.
    name: str
    attributes: tuple[str, ...]
    line: int
    # For a relative import, its number of dots.
    level: int = 0


@dataclass(frozen=True)
class Store:
    name: str
    line: int
    # For an attribute, the variable whose own it is, or None if that is not plain to see.
    variable: str | None = None


@dataclass
class Effects:
    uses: list[Use] = field(default_factory=list)
    # Every attribute that it names, with the first line that does.
    attributes: dict[str, int] = field(default_factory=dict)
    stored_globals: list[Store] = field(default_factory=list)
    stored_in_closure: list[Store] = field(default_factory=list)
    stored_attributes: list[Store] = field(default_factory=list)
    stores_items: bool = False
    # The line of its first ``except``.
    catches_at: int | None = None
    # As in ``type(image) == Image.Image``, which tells a deferred image from Pillow's.
    compares_image_types: bool = False


@functools.lru_cache(maxsize=4096)
def effects_of(code: CodeType) -> Effects:
    """Those of a function, and of the functions and comprehensions inside it."""
    effects = Effects()
    _Reader(code, effects, set(code.co_freevars), {}).read()
    return effects


class _Reader:
    def __init__(
        self, code: CodeType, effects: Effects, closure: set[str], imported: dict[str, list[Use]]
    ) -> None:
        self._code, self._effects = code, effects
        self._closure = closure & set(code.co_freevars)
        # What local variables have been bound to by import statements.
        self._imported = {name: imported[name] for name in code.co_freevars if name in imported}
        self._steps: list[dis.Instruction] = []
        self._lines: list[int] = []
        starts, line = dict(dis.findlinestarts(code)), code.co_firstlineno
        for instruction in dis.get_instructions(code):
            line = starts.get(instruction.offset) or line
            if instruction.opname not in _IGNORED:
                self._steps.append(instruction)
                self._lines.append(line)

    def read(self) -> None:
        for at, step in enumerate(self._steps):
            if step.opname == "IMPORT_NAME":
                self._read_import(at)
        for at in range(len(self._steps)):
            self._read_step(at)
        self._effects.compares_image_types |= self._compares_image_types()
        for inner in self._code.co_consts:
            if isinstance(inner, CodeType):
                _Reader(inner, self._effects, self._closure, self._imported).read()

    def _compares_image_types(self) -> bool:
        lines: dict[int, set[str]] = {}
        for step, line in zip(self._steps, self._lines, strict=True):
            lines.setdefault(line, set()).update((step.opname, str(step.argval)))
        return any(
            words & {"type", "__class__"}
            and words & _COMPARISONS
            and any(name in word for name in ("Image", "PIL", "ndarray") for word in words)
            for words in lines.values()
        )

    def _read_import(self, at: int) -> None:
        module, line = self._steps[at].argval, self._lines[at]
        level, names = self._steps[at - 2].argval, self._steps[at - 1].argval
        self._effects.uses.append(Use("import", module, ("__name__",), line, level))
        left, bound = len(names or [module]), module if names else module.split(".")[0]
        attributes: tuple[str, ...] = ()
        for step in self._steps[at + 1 :]:
            if step.opname == "IMPORT_FROM":
                attributes = (step.argval,) if names else (*attributes, step.argval)
            elif step.opname.startswith("STORE_"):
                use = Use("import", bound, attributes, line, level)
                self._imported.setdefault(_variables(step)[0], []).append(use)
                if (left := left - 1) == 0:
                    return

    def _read_step(self, at: int) -> None:
        step, line, effects = self._steps[at], self._lines[at], self._effects
        kind, name = step.opname, step.argval
        if kind in _LOADS_ATTRIBUTE:
            effects.attributes.setdefault(name, line)
        elif kind in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            effects.uses.append(Use("global", name, self._attributes_after(at), line))
        elif "LOAD_FAST" in kind or (kind.startswith("LOAD_") and kind.endswith("DEREF")):
            self._read_variables(at)
        elif kind in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            effects.stored_globals.append(Store(name, line))
        elif kind in ("STORE_DEREF", "DELETE_DEREF") and name in self._closure:
            effects.stored_in_closure.append(Store(name, line))
        elif kind in ("STORE_ATTR", "DELETE_ATTR"):
            effects.attributes.setdefault(name, line)
            effects.stored_attributes.append(Store(name, line, self._owner_of_attribute(at)))
        elif kind in ("STORE_SUBSCR", "STORE_SLICE"):
            effects.stores_items = True
        elif effects.catches_at is None and self._is_an_except(at):
            effects.catches_at = line

    def _read_variables(self, at: int) -> None:
        step, line = self._steps[at], self._lines[at]
        names = _variables(step)[step.opname.startswith("STORE_") :]
        for name in names:
            attributes = self._attributes_after(at) if name == names[-1] else ()
            if name in self._closure:
                self._effects.uses.append(Use("closure", name, attributes, line))
            for bound in self._imported.get(name, ()):
                path = (*bound.attributes, *attributes)
                self._effects.uses.append(Use("import", bound.name, path, line, bound.level))

    def _attributes_after(self, at: int) -> tuple[str, ...]:
        names = []
        for step in self._steps[at + 1 : at + 9]:
            if step.opname not in _LOADS_ATTRIBUTE or step.is_jump_target:
                break
            names.append(step.argval)
        return tuple(names)

    def _owner_of_attribute(self, at: int) -> str | None:
        """The local variable ``x`` in ``x.a.b = ...``, or in ``x.a.b += ...``."""
        steps, name, before = self._steps, self._steps[at].argval, at - 1
        if steps[before].opname in ("SWAP", "ROT_TWO"):
            # The same attribute has been read earlier, from a second reference to its owner.
            while before > 1 and not (
                steps[before].argval == name and steps[before - 1].opname in ("COPY", "DUP_TOP")
            ):
                before -= 1
            before -= 2
        while before > 0 and steps[before].opname == "LOAD_ATTR":
            if steps[before].argval.startswith("__"):
                return None
            before -= 1
        step = steps[max(before, 0)]
        if "LOAD_FAST" not in step.opname and step.opname != "LOAD_DEREF":
            return None
        variable = _variables(step)[-1]
        return None if variable in self._imported or variable in self._closure else variable

    def _is_an_except(self, at: int) -> bool:
        names = [step.opname for step in self._steps[at : at + 3]]
        is_bare = names[:2] == ["PUSH_EXC_INFO", "POP_TOP"] or names == ["POP_TOP"] * 3
        return is_bare or names[0] in _MATCHES_EXCEPTION


def _variables(step: dis.Instruction) -> tuple[str, ...]:
    """Since Python 3.13 one instruction may name two."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)
