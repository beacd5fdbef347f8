"""Regroups a batch sampler's indices, so that each batch has pictures of much the same shape."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.types import UserData
from forkless._datasets.route import route_of
from forkless._sampling.samplers import OwnSampler
from forkless._torch.base_classes import BatchSampler


class BucketBatches:
    """It stands in for the batch sampler, and its length is known before any index is drawn."""

    def __init__(self, config: PassConfig, batches: UserData) -> None:
        self._config, self._batches = config, batches
        self._batch_size = getattr(batches, "batch_size", None) or 0
        if config.is_iterable or not config.is_batched or not self._batch_size:
            raise ValueError(
                "buckets make the batches, so they need a batch_size and a dataset with indices. "
                "Give a sampler in place of a batch_sampler"
            )
        if getattr(batches, "split_batches", False):
            self._batch_size //= batches.num_processes
        self._drop_last = bool(getattr(batches, "drop_last", False))
        self._sampler: UserData = batches.sampler if type(batches) is BatchSampler else None
        self._sorted: _native.Buckets | None = None

    @property
    def gives_every_sample(self) -> bool:
        return isinstance(self._sampler, OwnSampler)

    @property
    def buckets(self) -> _native.Buckets:
        if self._sorted is None:
            route, kept = route_of(self._config), self._config.buckets
            assert kept is not None
            if route.samples is None:
                raise ValueError(
                    f"buckets need a dataset whose files forkless reads, but {route.obstacle}. "
                    "Give the files to Records"
                )
            key = id(self._config.dataset), len(route.samples), route.samples.fingerprint()
            if kept.latest is None or kept.latest[0] != key:
                budget = self._config.budget._native
                kept.latest = key, _native.Buckets(kept.shapes, route.samples, budget)
            self._sorted = kept.latest[1]
        return self._sorted

    def __len__(self) -> int:
        samples = None
        if self._sampler is None:
            samples = len(self._batches) * self._batch_size
        elif not self.gives_every_sample:
            samples = len(self._sampler)
        return self.buckets.batch_count(samples, self._batch_size, self._drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        grouping = _native.Grouping(self.buckets, self._batch_size, self._drop_last, len(self))
        indices: Iterable[UserData] | None = self._sampler
        if indices is None:
            indices = itertools.chain.from_iterable(self._batches)
        yield from filter(None, map(grouping.push, map(operator.index, indices)))
        yield from grouping.finish()
