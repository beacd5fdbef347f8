"""Warns of memory that grows outside the loader, and names the tensors and arrays that do."""

from __future__ import annotations

import gc
import sys
from collections import Counter

import numpy as np

from forkless._base.errors import MemoryGrowthWarning
from forkless._base.types import LibraryObject
from forkless._base.warnings import Notes

# The type, the shape, the bytes of each, and whether they hold a graph.
Kind = tuple[str, tuple[int, ...], int, bool]
_CONTAINERS = (list, dict, tuple)
# The loop's own batch makes one or two.
_MANY = 3


class GrowthWarner:
    """The native monitor finds the growth. This words the warning, and gives it at a safe time."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._finding: str | None = None
        self._at_first_batch: Counter[Kind] | None = None

    def found(self, finding: str | None) -> None:
        self._finding = self._finding or finding

    def count_tensors_once(self) -> None:
        if self._at_first_batch is None:
            self._at_first_batch = _count_arrays()

    def warn(self) -> None:
        finding, self._finding = self._finding, None
        if finding is None:
            return
        if self._at_first_batch is None:
            finding += '. With watch_memory="tensors", this names what grows'
        else:
            finding += _growth_since(self._at_first_batch)
        self._notes.warn_once("growth", finding, MemoryGrowthWarning)


def _count_arrays() -> Counter[Kind]:
    """Everything in this process's own memory that the collector can reach."""
    tensor, objects = getattr(sys.modules.get("torch"), "Tensor", ()), gc.get_objects()
    # The collector knows neither arrays nor the dicts and tuples that hold nothing else.
    holders = [one for one in objects if type(one) in _CONTAINERS]
    arrays: dict[int, np.ndarray] = {}
    while holders:
        held = gc.get_referents(*holders)
        arrays |= {id(one): one for one in held if type(one) is np.ndarray}
        holders = [one for one in held if type(one) in _CONTAINERS and not gc.is_tracked(one)]
    kinds = Counter(
        (f"{one.dtype} arrays", one.shape, one.nbytes, False) for one in arrays.values()
    )
    tensors: list[LibraryObject] = [one for one in objects if issubclass(type(one), tensor)]
    for one in tensors:
        if (one.is_cpu and not one.is_nested) or one.grad_fn is not None:
            name, size = str(one.dtype).removeprefix("torch."), one.numel() * one.element_size()
            kinds[f"{name} tensors", tuple(one.shape), size, one.grad_fn is not None] += 1
    return kinds


def _growth_since(earlier: Counter[Kind]) -> str:
    """A graph may hold far more than its tensor does, so those come first."""
    counts: Counter[tuple[bool, str, str]] = Counter()
    sizes = counts.copy()
    for (name, shape, size, has_graph), count in (_count_arrays() - earlier).items():
        group = has_graph, name, f"shape {list(shape)}" if count >= _MANY else "various shapes"
        counts[group] += count
        sizes[group] += size * count
    groups = [group for group in counts if counts[group] >= _MANY or sizes[group] > 16 << 20]
    if not groups:
        return ". No tensors or arrays have grown in number"
    text = ". What has grown:"
    for group in sorted(groups, key=lambda group: (group[0], sizes[group]), reverse=True)[:8]:
        has_graph, name, shapes = group
        text += f"\n  {counts[group]} more {name} of {shapes}, {sizes[group] / 2**20:,.1f} MiB"
        if has_graph:
            text += ", each of which holds a graph"
    return text
