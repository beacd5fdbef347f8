"""Turns the flat list of a sample's or a batch's native fields into what users get."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from forkless import _native
from forkless._base import arrays
from forkless._base.types import Function, Output, UserData

# A sample's dicts and lists, with the names of its fields in place of their values.
Template: TypeAlias = "str | list[Template] | dict[Hashable, Template]"


class Group(NamedTuple):
    """A field, or one for each clip and view."""

    name: str
    nesting: list[int]
    is_text: bool
    is_list: bool
    is_path: bool

    def text(self, values: np.ndarray) -> str:
        """Only a path is in the locale's encoding."""
        stored = values.tobytes()
        return os.fsdecode(stored) if self.is_path else stored.decode(errors="surrogateescape")


def groups_of(dataset: _native.Dataset, paths: Sequence[str] = ()) -> list[Group]:
    return [Group(*group, is_path=group[0] in paths) for group in dataset.groups()]


def nest(values: Iterator[UserData], nesting: Sequence[int], kind: Function) -> UserData:
    if not nesting:
        return next(values)
    return kind([nest(values, nesting[1:], kind) for _ in range(nesting[0])])


def fill(template: Template, values: dict[str, UserData]) -> UserData:
    """Puts values in place of the names in dicts and lists."""
    return arrays.map_leaves(values.__getitem__, template)


def batch(
    groups: list[Group],
    fields: list[_native.Array],
    output: Output,
    pin: Function | None,
) -> dict[str, UserData]:
    def convert(field: _native.Array, group: Group) -> UserData:
        values = arrays.view(field, "numpy" if group.is_text else output)
        if pin and not (group.is_text or field.is_pinned):
            values = pin(values)
        if (shapes := field.list_shapes) is None:
            return values
        bounds = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
        if group.is_text:
            return [group.text(values[start:end]) for start, end in bounds]
        return [values[a:b].reshape(shape) for (a, b), shape in zip(bounds, shapes, strict=True)]

    flat = iter(fields)
    return {g.name: nest((convert(f, g) for f in flat), g.nesting, list) for g in groups}


def item(groups: list[Group], fields: list[_native.Array]) -> dict[str, UserData]:
    """The native arrays of one sample, which :func:`value` makes usable."""
    flat = iter(fields)
    return {group.name: nest(flat, group.nesting, tuple) for group in groups}


def value(
    fields: UserData, output: Output, *, first_row: bool, group: Group | None = None
) -> UserData:
    def convert(field: _native.Array) -> UserData:
        if group and group.is_text:
            return group.text(np.asarray(field))
        if field.dtype == "int64" and np.asarray(field).ndim == first_row and not field.list_shapes:
            return np.asarray(field).item()
        return arrays.view(field, output, first_row=first_row)

    return arrays.map_leaves(convert, fields)
