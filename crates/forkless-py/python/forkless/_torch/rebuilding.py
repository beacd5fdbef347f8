"""Keeps a loader forkless's when a framework builds a new one of torch's class."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Literal, TypeAlias

from forkless._base.types import LibraryObject
from forkless._base.warnings import warn
from forkless._torch import ray
from forkless._torch.base_classes import BaseLoader

Framework: TypeAlias = Literal["accelerate", "accelerate dispatcher", "fabric", "lightning"]
_LIGHTNINGS_MODULES: dict[object, Framework] = {
    "lightning.fabric.wrappers": "fabric",
    "lightning_fabric.wrappers": "fabric",
    "lightning.pytorch.utilities.combined_loader": "lightning",
    "pytorch_lightning.utilities.combined_loader": "lightning",
}


class TimeoutWithSettings(float):
    """A loader's ``timeout``, which carries forkless's own settings to a loader made from it.

    Accelerate builds its new loader from the attributes that torch's has, and no others. This is
    the one among them that can carry more without being in anyone's way.
    """

    # The class of loader that knows what to do with the settings.
    loader_class: type
    settings: object
    # What the loader knows of its passes. One that is rebuilt for the same dataset goes on with it.
    tracker: object
    dataset: object

    def __lt__(self, other: float) -> bool:
        # torch's constructor checks that its timeout is not negative. Nothing else shows us that
        # a loader is being rebuilt as torch's.
        caller = sys._getframe(1)
        is_constructor = caller.f_code.co_name == "__init__"
        if is_constructor and not isinstance(caller.f_locals.get("self"), self.loader_class):
            warn(
                "this loader is being rebuilt as torch's DataLoader, as Accelerate and Ray do, so "
                "forkless will not run. Call forkless.install() first"
            )
        return super().__lt__(other)


def redirect_torchs_loader(ours: type, make_empty: Callable[[type, int], object]) -> None:
    """Makes calls of torch's loader class, and of its subclasses, initialise what ``make_empty`` gives.

    That is told a class, and how many batches the caller holds while it asks for the next. torch's
    class itself stays, so that ``isinstance`` and names imported earlier keep working.
    """

    def new(cls: type, *args: object, **kwargs: object) -> object:
        # Only pickle calls torch's own class with no arguments, and the state to come is torch's.
        if (cls is BaseLoader and not (args or kwargs)) or issubclass(cls, ours):
            return object.__new__(cls)
        if ray.is_the_wrapper(cls):
            return object.__new__(ray.forwarding(cls) if isinstance(args[0], ours) else cls)  # type: ignore[arg-type]
        if cls is not BaseLoader and _starts_its_own_workers(cls):
            _warn_of_subclass(cls.__name__)
            return object.__new__(cls)
        # Accelerate fetches one batch further than the loop has got.
        is_accelerate = sys._getframe(1).f_globals.get("__name__", "").startswith("accelerate.")
        kind = ours if cls is BaseLoader else _on_top_of(cls, ours)  # type: ignore[arg-type]
        return make_empty(kind, 2 if is_accelerate else 1)

    setattr(BaseLoader, "__new__", staticmethod(new))  # noqa: B010


def calling_framework() -> Framework | None:
    """The one whose code is calling ``iter`` or ``state_dict`` on a loader, if any is."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__")
        if module == "accelerate.data_loader":
            is_dispatcher = type(frame.f_locals.get("self")).__name__ == "DataLoaderDispatcher"
            return "accelerate dispatcher" if is_dispatcher else "accelerate"
        if module in _LIGHTNINGS_MODULES:
            return _LIGHTNINGS_MODULES[module]
        is_the_loaders = frame.f_code.co_name in ("__iter__", "_get_iterator", "state_dict")
        frame = frame.f_back if is_the_loaders else None
    return None


def _starts_its_own_workers(subclass: LibraryObject) -> bool:
    return bool(subclass._get_iterator is not BaseLoader._get_iterator)


@functools.cache
def _on_top_of(subclass: LibraryObject, ours: LibraryObject) -> type:
    """A class like a library's subclass of torch's loader, whose ``super()`` is our loader."""

    def reduce(self: LibraryObject, protocol: int) -> tuple[object, ...]:
        return _empty, (subclass, ours), self.__getstate__()

    def set_state(self: LibraryObject, state: LibraryObject) -> None:
        # Pickle's call cannot be told from that of a constructor with no arguments, until now.
        if not (isinstance(state, dict) and "_tracker" in state):
            object.__setattr__(self, "__class__", subclass)
        if type(self) is not subclass:
            super(type(self), self).__setstate__(state)
        elif hasattr(subclass, "__setstate__"):
            self.__setstate__(state)
        else:
            self.__dict__.update(state)

    members = {
        "__module__": subclass.__module__,
        "__reduce_ex__": reduce,
        "__setstate__": set_state,
    }
    # Its attributes are the library's own, even one that is named like an option of ours.
    members["_has_options_as_attributes"] = False
    return types.new_class(
        subclass.__name__, (subclass, ours), exec_body=lambda n: n.update(members)
    )


def _empty(subclass: LibraryObject, ours: LibraryObject) -> object:
    return object.__new__(_on_top_of(subclass, ours))


@functools.cache
def _warn_of_subclass(name: str) -> None:
    warn(f"{name} extends torch's DataLoader and starts its own workers, so it still forks")
