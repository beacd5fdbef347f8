"""Names the tensors and arrays that a program keeps ever more of."""

from __future__ import annotations

import gc
import sys
from collections import Counter
from typing import Any

import numpy as np

# The type, the shape, the bytes of each, and whether they hold a graph.
Kind = tuple[str, tuple[int, ...], int, bool]


def census() -> Counter[Kind]:
    """Everything in this process's own memory that the collector can reach."""
    tensor, objects = getattr(sys.modules.get("torch"), "Tensor", ()), gc.get_objects()
    # The collector knows arrays only through what holds them.
    holders = [one for one in objects if type(one) in (list, dict, tuple)]
    arrays = {id(one): one for one in gc.get_referents(*holders) if type(one) is np.ndarray}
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
    grown = [(kind, count) for kind, count in (census() - earlier).items()]
    grown.sort(
        key=lambda entry: (entry[0][3] and entry[1] > 1, entry[0][2] * entry[1]), reverse=True
    )
    lines = [
        f"\n  {count} more {name} of shape {list(shape)}, {size * count / 2**20:,.1f} MiB"
        + (", each of which holds a graph" if has_graph else "")
        for (name, shape, size, has_graph), count in grown[:8]
    ]
    return (
        f". What has grown:{''.join(lines)}"
        if lines
        else ". No tensors or arrays have grown in number"
    )
