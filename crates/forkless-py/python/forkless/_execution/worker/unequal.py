"""Names the samples whose shapes keep a batch from being stacked."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence

from forkless._base.errors import SampleError, also_of_type
from forkless._base.types import Function, UserData

# What torch, NumPy and `zip` say.
_UNEQUAL = re.compile(r"equal size|same shape|zip\(\) argument")


def collate(function: Function, samples: UserData, indices: Sequence[UserData]) -> UserData:
    """``indices`` are those of the samples, or none if they have none."""
    try:
        return function(samples)
    except (RuntimeError, ValueError) as error:
        is_list = isinstance(samples, list) and _UNEQUAL.search(str(error))
        if not (is_list and (named := _first_difference(samples, indices))):
            raise
        raise also_of_type(named, error) from error


def _first_difference(samples: list[UserData], indices: Sequence[UserData]) -> SampleError | None:
    def name(row: int) -> str:
        return f"sample {indices[row]!r:.100}" if has_indices else f"item {row} of the batch"

    has_indices, first = len(indices) == len(samples), dict(_shapes(samples[0], ()))
    for row, sample in enumerate(samples):
        for keys, shape in _shapes(sample, ()):
            if first.get(keys, shape) != shape:
                field = "".join(f"[{key!r}]" for key in keys)
                message = (
                    f"cannot make a batch: {name(row)} has the shape {shape}{field and ' at '}{field}, "
                    f"but {name(0)} has {first[keys]}. Give them an equal size with a transform, or set "
                    'unequal to "pad" or "list"'
                )
                return SampleError(message, None, indices[row] if has_indices else None)
    return None


def _shapes(
    value: UserData, keys: tuple[Hashable, ...]
) -> Iterator[tuple[tuple[Hashable, ...], list[int]]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _shapes(item, (*keys, key))
    elif isinstance(value, list | tuple):
        yield keys, [len(value)]
        for at, item in enumerate(value):
            yield from _shapes(item, (*keys, at))
    elif hasattr(value, "shape"):
        yield keys, list(value.shape)
