"""The cache's settings. A loader opens the native cache from them at its first pass."""

from __future__ import annotations

import json
import os
import weakref

from forkless import _native
from forkless._base.budget import Budget, as_bytes
from forkless._base.flags import as_flag
from forkless._base.types import Json, Size, public


@public("forkless")
class Cache:
    """Keeps files or their pixels between epochs, within the budget. It never changes a result.

    Loaders that are given the same one and the same budget share it.

    Args:
        size: Bytes, or text such as ``"8GiB"``.
        policy: When it is full, ``"keep"`` what it has, or with ``"lru"`` drop what has gone unused.
        shared: Hold one copy between the ranks of a machine.
        holds: ``"bytes"`` of files, or ``"pixels"`` as they are before the first random transform.
            ``"auto"`` is pixels if the transforms begin with a fixed resize or crop.

    >>> Cache("1kB", shared=True)
    Cache(1000, policy='keep', shared=True, holds='auto')
    """

    def __init__(
        self,
        size: Size,
        policy: str = "keep",
        shared: bool = False,
        *,
        holds: str = "auto",
    ) -> None:
        if policy not in ("keep", "lru"):
            raise ValueError(f'policy is {policy!r}, but must be "keep" or "lru"')
        if holds not in ("auto", "pixels", "bytes"):
            raise ValueError(f'holds is {holds!r}, but must be "auto", "pixels" or "bytes"')
        size = as_bytes(size, "the cache")
        shared = as_flag("shared", shared)
        self.__setstate__({"size": size, "policy": policy, "shared": shared, "holds": holds})

    def _open(self, budget: Budget, data: int) -> _native.Cache:
        """It lasts as long as a loader keeps it. Ranks share it if ``data`` is the same."""
        key = os.getpid(), budget
        store = self._stores.get(key) or _native.Cache(
            json.dumps(self._options), budget._native, data
        )
        self._stores[key] = store
        return store

    def __repr__(self) -> str:
        return "Cache({size}, policy={policy!r}, shared={shared}, holds={holds!r})".format_map(
            self._options
        )

    def __getstate__(self) -> Json:
        return self._options

    def __setstate__(self, options: Json) -> None:
        self._options = options
        self._stores: weakref.WeakValueDictionary[tuple[int, Budget], _native.Cache]
        self._stores = weakref.WeakValueDictionary()

    def __deepcopy__(self, memo: object) -> Cache:
        return self


def as_cache(cache: Size | Cache | None) -> Cache | None:
    if isinstance(cache, Cache):
        return cache
    return None if cache is None or cache == 0 else Cache(cache)
