"""Lets native calls in a user's ``__getitem__`` write their results straight into the batch.

A worker's first batch shows whose results collation stacks untouched. From then on those are made
as rows of one block, and the block is the batch.
"""

from __future__ import annotations

import math
import sys
import weakref
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from forkless import _native
from forkless._base import arrays
from forkless._base.budget import Budget
from forkless._base.types import UserData

# A block, the number of a row in it that has not been written, and the shape of a row.
Row: TypeAlias = tuple[_native.NumpyMemory, int, tuple[int, ...]]
_MOST_CHAINS = 64


@dataclass(eq=False)
class Results:
    """What is known of those that one native chain gives."""

    shape: tuple[int, ...] = ()
    dtype: np.dtype | None = None
    latest: weakref.ref[UserData] | None = None
    are_stacked: bool = False


@dataclass
class _Block:
    owner: object
    rows: np.ndarray
    memory: _native.NumpyMemory
    # It lives as long as any row does.
    root: weakref.ref[np.ndarray]
    given: list[UserData] = field(default_factory=list)


class BatchRows:
    """One worker's."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._count = budget, 0
        self._known: dict[str, Results] = {}
        # The latest tensor that it has given in this batch.
        self.latest: UserData = None
        self._blocks: dict[Results, _Block] = {}
        # The results that this batch has had, and whether collation has stacked them.
        self._seen: dict[Results, bool] = {}
        self._batches: list[tuple[UserData, weakref.ref[np.ndarray]]] = []

    def results_of(self, chain: str) -> Results:
        """``chain`` is text that describes the steps."""
        if len(self._known) >= _MOST_CHAINS and chain not in self._known:
            self._known.clear()
        return self._known.setdefault(chain, Results())

    def begin(self, count: int) -> None:
        """For a batch of so many samples that gets the default collation."""
        self._count = count

    @property
    def has_results(self) -> bool:
        return bool(self._seen)

    def next_row(self, results: Results) -> Row | None:
        if not (results.are_stacked and self._count):
            return None
        if (block := self._blocks.get(results)) is None:
            block = self._blocks[results] = self._new_block(results)
        at = len(block.given)
        return (block.memory, at, block.rows.shape[1:]) if at < self._count else None

    def _new_block(self, results: Results) -> _Block:
        assert results.dtype is not None
        size = self._count * math.prod(results.shape) * results.dtype.itemsize
        owner = _native.Array.pooled(size, self._budget._native) or arrays.mapped(size).data
        root = np.asarray(owner)
        rows = root.view(results.dtype).reshape(self._count, *results.shape)
        return _Block(owner, rows, _native.NumpyMemory(rows), weakref.ref(root))

    def tensor(
        self, results: Results, own: _native.Array | np.ndarray | None, wrapper: type | None
    ) -> UserData:
        """Of the row that has just been written, unless the result has memory of its ``own``."""
        if own is None:
            block = self._blocks[results]
            values = block.rows[len(block.given)]
        else:
            values = np.asarray(own)
        tensor = sys.modules["torch"].from_numpy(values)
        if wrapper:
            tensor = tensor.as_subclass(wrapper)
        if own is None:
            block.given.append(tensor)
        elif self._count:
            results.shape, results.dtype = values.shape, values.dtype
            results.latest, self._seen[results] = weakref.ref(tensor), False
        else:
            return tensor
        self._seen.setdefault(results, False)
        self.latest = tensor
        return tensor

    def stacked(self, tensors: list[UserData]) -> UserData:
        """The batch of these tensors if they are the rows of a block, and otherwise None."""
        torch = sys.modules["torch"]
        for results in self._seen:
            block = self._blocks.get(results)
            if block and block.given and not self._seen[results]:
                with torch._C.DisableTorchFunction():
                    is_whole = _are_its_rows(tensors, block)
                if is_whole:
                    self._seen[results] = True
                    values = np.asarray(block.owner).view(block.rows.dtype)
                    batch = torch.from_numpy(values.reshape(block.rows.shape)[: len(tensors)])
                    self._batches.append((batch, block.root))
                    return batch
            elif results.latest and results.latest() is tensors[-1]:
                self._seen[results] = True
        return None

    def end(self, batch: UserData = None) -> UserData:
        """Once the samples are dropped. The loop may write to its batch, so one of which the
        dataset has kept a row is copied."""
        for results, is_stacked in self._seen.items():
            results.are_stacked = is_stacked
        batches, self._batches, self._seen, self._blocks = self._batches, [], {}, {}
        self._count, self.latest = 0, None
        kept = {id(tensor) for tensor, root in batches if root() is not None}
        if not kept:
            return batch
        return arrays.map_leaves(lambda leaf: leaf.clone() if id(leaf) in kept else leaf, batch)


def _are_its_rows(tensors: list[UserData], block: _Block) -> bool:
    """Code may have changed a tensor's shape or its memory in place."""
    if len(tensors) != len(block.given):
        return False
    address, step, shape = block.rows.ctypes.data, block.rows.strides[0], block.rows.shape[1:]
    for tensor, given in zip(tensors, block.given, strict=True):
        is_in_place = tensor is given and tensor.data_ptr() == address and tensor.shape == shape
        if not (is_in_place and tensor.is_contiguous()) or tensor.requires_grad:
            return False
        address += step
    return True
