"""Ranges of memory, by which a worker tells the trainer's arrays from its own."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable


class AddressRanges:
    def __init__(self, ranges: Iterable[tuple[int, int]]) -> None:
        ordered = sorted(ranges)
        self._starts = [start for start, _ in ordered]
        # Ranges may overlap, so each has the furthest end so far.
        self._ends = list(itertools.accumulate((end for _, end in ordered), max))

    def __bool__(self) -> bool:
        return bool(self._starts)

    def __contains__(self, address: int) -> bool:
        before = bisect.bisect_right(self._starts, address)
        return before > 0 and address < self._ends[before - 1]
