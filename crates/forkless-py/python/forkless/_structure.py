"""From the flat list of a sample's or a batch's native fields to what users get."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from forkless import _arrays, _native


class Group(NamedTuple):
    """A field, or one for each clip and view."""

    name: str
    nesting: list[int]
    is_text: bool
    is_list: bool


def groups_of(dataset: _native.Dataset) -> list[Group]:
    return [Group(*group) for group in dataset.groups()]


def nest(values: Iterator[Any], nesting: Sequence[int], kind: Callable[[Any], Any]) -> Any:
    if not nesting:
        return next(values)
    return kind([nest(values, nesting[1:], kind) for _ in range(nesting[0])])


def fill(template: Any, values: dict[str, Any]) -> Any:
    """Puts values in place of the names in dicts and lists."""
    return _arrays.map_leaves(values.__getitem__, template)


def batch(
    groups: list[Group],
    fields: list[_native.Array],
    output: _arrays.Output,
    pin: Callable[[Any], Any] | None,
) -> dict[str, Any]:
    def convert(field: _native.Array, is_text: bool) -> Any:
        values = _arrays.view(field, "numpy" if is_text else output)
        if pin and not (is_text or field.is_pinned):
            values = pin(values)
        if (shapes := field.list_shapes) is None:
            return values
        bounds = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
        if is_text:
            return [_text(values[start:end]) for start, end in bounds]
        return [values[a:b].reshape(shape) for (a, b), shape in zip(bounds, shapes, strict=True)]

    flat = iter(fields)
    return {g.name: nest((convert(f, g.is_text) for f in flat), g.nesting, list) for g in groups}


def item(groups: list[Group], fields: list[_native.Array]) -> dict[str, Any]:
    """The native arrays of one sample, which :func:`value` makes usable."""
    flat = iter(fields)
    return {group.name: nest(flat, group.nesting, tuple) for group in groups}


def value(fields: Any, output: _arrays.Output, *, first_row: bool, is_text: bool = False) -> Any:
    def convert(field: _native.Array) -> Any:
        if is_text:
            return _text(np.asarray(field))
        if field.dtype == "int64" and np.asarray(field).ndim == first_row and not field.list_shapes:
            return np.asarray(field).item()
        return _arrays.view(field, output, first_row=first_row)

    return _arrays.map_leaves(convert, fields)


def _text(values: Any) -> str:
    return os.fsdecode(values.tobytes())
