"""Lowers a transform once, and again only when it has changed.

Lowering takes about as long as loading a small image, but scripts may change a transform between
any two samples. So all that lowering has read is noted, and compared before each use.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

import numpy as np

from forkless._base import arrays
from forkless._base.inspection import library_class
from forkless._base.types import LibraryObject
from forkless._transforms import timm, torchvision
from forkless._transforms.base import is_own
from forkless._transforms.lowering import steps_within

T = TypeVar("T")
# No argument that lowering reads has more numbers.
_MAX_NUMBERS = 4096
# Every torch module has a dozen such containers, which have no bearing on its result.
_UNREAD_OF_MODULES = (
    *("_backward_", "_state_dict_", "_load_state_dict_", "_parameters", "_buffers"),
    *("_forward_hooks_", "_forward_pre_hooks_"),
)


class LastLowered(Generic[T]):
    """The latest result of lowering. A copy of it starts empty."""

    def __init__(self) -> None:
        self._latest: tuple[Watch, T] | None = None

    def get(self, transforms: list[object], lower: Callable[[], T]) -> T:
        latest = self._latest
        if latest is None or not latest[0].is_of(transforms) or latest[0].has_changed():
            result = lower()
            latest = self._latest = Watch(transforms), result
        return latest[1]

    def __reduce__(self) -> tuple[object, ...]:
        return LastLowered, ()


class Watch:
    """The lists, dicts and arrays within some transforms, each with a copy of what it held."""

    def __init__(
        self, transforms: list[object], owners: Iterable[object] = (), *, with_classes: bool = True
    ) -> None:
        """Of ``owners``, it watches only which objects their attributes are."""
        self._transforms, self._with_classes = transforms, with_classes
        self._containers: list[object] = []
        self._copies: list[object] = []
        self._arrays: list[tuple[LibraryObject, object]] = []
        self._seen: set[int] = set()
        for hooks in ("_global_forward_hooks", "_global_forward_pre_hooks"):
            self._add(library_class("torch.nn.modules.module", hooks))
        self._add(tuple(transforms))
        for owner in owners:
            self._note(vars(owner))
        self._dtype = _default_dtype()

    def is_of(self, transforms: list[object]) -> bool:
        return list(map(id, transforms)) == list(map(id, self._transforms))

    def has_changed(self) -> bool:
        try:
            if self._containers != self._copies or self._dtype is not _default_dtype():
                return True
        except (ValueError, RuntimeError):
            # An array has taken an item's place, and its comparison is no truth value.
            return True
        return bool(self._arrays) and any(
            array.tolist() != numbers for array, numbers in self._arrays
        )

    def _add(self, value: LibraryObject) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, np.ndarray) or arrays.is_tensor(value):
            if np.prod(value.shape) <= _MAX_NUMBERS:
                self._arrays.append((value, value.tolist()))
        elif isinstance(value, list | tuple | dict):
            self._note(value)
            for item in value.values() if isinstance(value, dict) else value:
                self._add(item)
        elif _is_read_by_lowering(value):
            for kind in type(value).__mro__[:-1] if self._with_classes else ():
                if id(kind) not in self._seen:
                    self._seen.add(id(kind))
                    self._note(vars(kind))
            self._note(vars(value))
            for name, item in vars(value).items():
                if not name.startswith(_UNREAD_OF_MODULES):
                    self._add(item)

    def _note(self, container: list[object] | tuple[object, ...] | Mapping[str, object]) -> None:
        if not isinstance(container, tuple):
            self._containers.append(container)
            self._copies.append(list(container) if isinstance(container, list) else dict(container))


def _default_dtype() -> object:
    torch = sys.modules.get("torch")
    return torch and torch.get_default_dtype()


def _is_read_by_lowering(value: object) -> bool:
    """Any other step is called as it is, so it may change freely."""
    if not hasattr(value, "__dict__"):
        return False
    if is_own(value) or torchvision.identify(value) or timm.is_timms(value):
        return True
    is_list = type(value) is library_class("torch.nn", "ModuleList")
    return is_list or (callable(value) and steps_within(value) is not None)
