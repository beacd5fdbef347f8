"""Lets the wrapper that Ray Train puts around a loader show that loader's methods."""

from __future__ import annotations

import functools
import types

from forkless._base.types import Json, LibraryObject


def is_the_wrapper(kind: type) -> bool:
    return kind.__name__ == "_WrappedDataLoader" and kind.__module__.startswith("ray.")


@functools.cache
def forwarding(wrapper: type) -> type:
    return types.new_class(wrapper.__name__, (_Forwarding, wrapper))


class _Forwarding:
    _dataloader: LibraryObject
    next_batch: object
    # From before the batch that Ray has fetched ahead of the loop.
    _state: Json | None = None

    def __getattr__(self, name: str) -> LibraryObject:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataloader, name)

    def _prefetch_next_batch(self) -> None:
        self._dataloader._held_batches = 2
        self._state = self._dataloader.state_dict()
        super()._prefetch_next_batch()  # type: ignore[misc]

    def state_dict(self) -> Json:
        if self._state is not None and self.next_batch is not None:
            return self._state
        state: Json = self._dataloader.state_dict()
        return state

    def load_state_dict(self, state_dict: Json) -> None:
        self._dataloader.load_state_dict(state_dict)
        self._state = None

    def set_epoch(self, epoch: int) -> None:
        self._dataloader.set_epoch(epoch)
        self._state = None
