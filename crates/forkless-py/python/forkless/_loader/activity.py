"""What a loader has running in this process, and its totals since it was made."""

from __future__ import annotations

import os
from dataclasses import astuple

from forkless import _native
from forkless._base.budget import Budget
from forkless._base.errors import SampleError
from forkless._base.types import Json
from forkless._base.warnings import Notes
from forkless._execution.resources import Resources
from forkless._loader.growth import GrowthWarner


class Activity:
    def __init__(self) -> None:
        self.process = os.getpid()
        self.notes = Notes()
        self.resources = Resources(self.notes, _native.Monitor())
        self.growth = GrowthWarner(self.notes)
        self.samples = 0
        self.batches = 0
        # These are of Python code, and of resources that have been closed.
        self._error_count = 0
        self._errors: dict[str, SampleError] = {}
        self._cache_counts = (0, 0)
        self._closed_figures: Json | None = None

    def add_error(self, error: SampleError) -> None:
        self._error_count += 1
        self._list(error)

    def _list(self, error: SampleError) -> None:
        if len(self._errors) < _native.MAX_LISTED_ERRORS:
            self._errors.setdefault(repr(error.index), error)

    def errors(self) -> list[SampleError]:
        engine = self.resources.engine
        for error in engine.errors() if engine else ():
            assert isinstance(error, SampleError)
            self._list(error)
        return list(self._errors.values())

    def close_resources(self, budget: Budget) -> None:
        """Keeps their figures, and leaves new ones that have started nothing."""
        closed = self.resources
        closed.close()
        self.errors()
        stats, figures = self.stats(budget), self.figures(budget)
        self._error_count = stats["errors"]
        self._cache_counts = stats["cache_hits"], stats["cache_misses"]
        self._closed_figures = figures
        self.resources = closed.successor()

    def figures(self, budget: Budget) -> Json:
        """The native monitor's, with the times of resources that have been closed."""
        own = self.resources
        now = own.monitor.stats(budget._native, own.engine, own.reader, astuple(own.python))
        if past := self._closed_figures:
            stages = dict(past["stage_seconds"])
            for name, seconds in now["stage_seconds"]:
                stages[name] = stages.get(name, 0.0) + seconds
            now["stage_seconds"] = list(stages.items())
            if own.reader is None:
                now["limit"] = past["limit"]
        return now

    def stats(self, budget: Budget) -> Json:
        native, cache = self.figures(budget), self.resources.cache
        limit, used, peak = budget._native.usage()
        hits, misses = cache.counts() if cache else (0, 0)
        return {
            "workers": self.resources.place,
            "samples": self.samples,
            "batches": self.batches,
            "errors": self._error_count + native["errors"],
            "wait_seconds": native["wait_seconds"],
            "consumer_seconds": native["consumer_seconds"],
            "limit": native["limit"] and native["limit"][0],
            "stage_seconds": dict(native["stage_seconds"]),
            "slowest": [
                {"index": index, "path": path, "seconds": seconds}
                for index, path, seconds in native["slowest"]
            ],
            "bytes_by_owner": {name: size for name, size in native["bytes_by_owner"] if size},
            "budget_bytes": limit,
            "used_bytes": used,
            "peak_bytes": peak,
            "cache_hits": self._cache_counts[0] + hits,
            "cache_misses": self._cache_counts[1] + misses,
        }
