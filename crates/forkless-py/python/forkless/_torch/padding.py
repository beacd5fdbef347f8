"""Collates Python samples whose shapes differ, as the engine does for native ones."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from forkless._base import arrays
from forkless._base.types import Function, UserData
from forkless._torch.collation import like_sample

# The keys that lead to a field in a sample.
Place = tuple[Hashable, ...]
# "list" or "raise" whatever the loader's setting, or the number that the field is padded with.
Rule = str | int


@dataclass
class Unequal:
    """A collate function."""

    stack: Function
    # The loader's `unequal`: "raise", "pad" or "list".
    setting: str
    # Any other field follows the setting, and is padded with 0.
    rules: dict[Place, Rule]

    def __call__(self, samples: list[UserData], place: Place = (), rule: Rule = 0) -> UserData:
        first = samples[0]
        rule = self.rules.get(place, rule)
        if isinstance(first, Mapping):
            return {key: self([s[key] for s in samples], (*place, key), rule) for key in first}
        if isinstance(first, list | tuple):
            columns = enumerate(zip(*samples, strict=True))
            batches = [self(list(column), (*place, at), rule) for at, column in columns]
            return like_sample(first, batches)
        way = rule if isinstance(rule, str) else self.setting
        if way == "raise" or not getattr(first, "ndim", 0):
            return self.stack(samples)
        if way == "list":
            return [self.stack([sample])[0] for sample in samples]
        return self._pad(samples, place, rule)

    def _pad(self, samples: list[UserData], place: Place, fill: Rule) -> UserData:
        shapes = [tuple(np.shape(sample)) for sample in samples]
        if other := [shape for shape in shapes if len(shape) != len(shapes[0])]:
            field = "sample" + "".join(f"[{key!r}]" for key in place)
            raise ValueError(
                f"cannot pad {field}: it has the shapes {shapes[0]} and {other[0]}, which differ in "
                'their number of axes. Reshape it, also when it is empty, or set unequal to "list"'
            )
        shape = [len(samples), *map(max, zip(*shapes, strict=True))]
        # Stacking empty slices gives the type that stacking the samples would.
        like = self.stack([sample[:0].reshape(0) for sample in samples])
        if arrays.is_tensor(like):
            batch, convert = like.new_full(shape, fill), sys.modules["torch"].as_tensor
        else:
            batch, convert = np.full(shape, fill, like.dtype), np.asarray
        for row, sample in zip(batch, samples, strict=True):
            row[tuple(map(slice, sample.shape))] = convert(sample)
        return batch
