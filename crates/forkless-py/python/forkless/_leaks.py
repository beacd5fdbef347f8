"""Names the tensors and arrays that a program keeps ever more of."""

from __future__ import annotations

import gc
import sys
from collections import Counter
from typing import Any

import numpy as np

# The type, the shape, the bytes of each, and whether they hold a graph.
Kind = tuple[str, tuple[int, ...], int, bool]
_CONTAINERS = (list, dict, tuple)
# The loop's own batch makes one or two.
_MANY = 3


def census() -> Counter[Kind]:
    """Everything in this process's own memory that the collector can reach."""
    tensor, objects = getattr(sys.modules.get("torch"), "Tensor", ()), gc.get_objects()
    # The collector knows neither arrays nor the dicts and tuples that hold nothing else.
    holders = [one for one in objects if type(one) in _CONTAINERS]
    arrays: dict[int, Any] = {}
    while holders:
        held = gc.get_referents(*holders)
        arrays |= {id(one): one for one in held if type(one) is np.ndarray}
        holders = [one for one in held if type(one) in _CONTAINERS and not gc.is_tracked(one)]
    kinds = Counter(
        (f"{one.dtype} arrays", one.shape, one.nbytes, False) for one in arrays.values()
    )
    tensors: list[Any] = [one for one in objects if issubclass(type(one), tensor)]
    for one in tensors:
        if (one.is_cpu and not one.is_nested) or one.grad_fn is not None:
            name, size = str(one.dtype).removeprefix("torch."), one.numel() * one.element_size()
            kinds[f"{name} tensors", tuple(one.shape), size, one.grad_fn is not None] += 1
    return kinds


def growth_since(earlier: Counter[Kind]) -> str:
    """A graph may hold far more than its tensor does, so those come first."""
    counts: Counter[tuple[bool, str, str]] = Counter()
    sizes = counts.copy()
    for (name, shape, size, has_graph), count in (census() - earlier).items():
        group = has_graph, name, f"shape {list(shape)}" if count >= _MANY else "various shapes"
        counts[group] += count
        sizes[group] += size * count
    groups = [group for group in counts if counts[group] >= _MANY or sizes[group] > 16 << 20]
    lines = [
        f"\n  {counts[group]} more {group[1]} of {group[2]}, {sizes[group] / 2**20:,.1f} MiB"
        + (", each of which holds a graph" if group[0] else "")
        for group in sorted(groups, key=lambda group: (group[0], sizes[group]), reverse=True)[:8]
    ]
    return (
        f". What has grown:{''.join(lines)}"
        if lines
        else ". No tensors or arrays have grown in number"
    )
