"""Hooks the libraries that have been imported, if they are of a version that has been tested.

Outside a worker, each hook only calls what the library had there.
"""

from __future__ import annotations

import functools
import sys
import threading
import types

from forkless._base import context
from forkless._base.inspection import is_of_package, library_class
from forkless._base.redirecting import Hook
from forkless._base.types import LibraryObject
from forkless._transforms import timm, torchvision
from forkless._transforms.calls import albumentations, decord, opencv, pillow, stand_in

# Each package's tested versions begin with one of these.
TESTED = {
    "PIL": ("13.0.",),
    "torchvision": ("0.29.",),
    "timm": ("1.0.",),
    "albumentations": ("2.0.",),
    "cv2": ("5.1.",),
    "decord": ("0.6.",),
}
_hooked: set[object] = set()
_lock = threading.RLock()


def untested() -> dict[str, str]:
    """The version of each imported library whose calls are not lowered."""
    imported = (name for name in TESTED if sys.modules.get(name))
    versions = {name: str(vars(sys.modules[name]).get("__version__")) for name in imported}
    return {name: one for name, one in versions.items() if not one.startswith(TESTED[name])}


def install() -> None:
    with _lock:
        lowered = {name for name in TESTED.keys() - untested().keys() if _is_imported(name)}
        context.LOWERED_LIBRARIES.intersection_update(lowered)
        context.LOWERED_LIBRARIES.update(lowered)
        for module, hooks in (("PIL.Image", pillow), ("cv2", opencv), ("decord", decord)):
            is_due = module.split(".")[0] in lowered and _is_imported(module)
            if is_due and module not in _hooked:
                _hooked.add(module)
                hooks.install()
        for package, kinds in (("torchvision", torchvision.classes), ("timm", timm.classes)):
            for kind in kinds() if package in lowered else ():
                _hook_calls(kind, stand_in.call)
        if "albumentations" in lowered:
            _hook_calls(library_class("albumentations", "Compose"), albumentations.call)


def _is_imported(module: str) -> bool:
    spec = getattr(sys.modules.get(module), "__spec__", None)
    return spec is not None and not getattr(spec, "_initializing", False)


def _hook_calls(kind: LibraryObject, call: Hook) -> None:
    """A method that the script has put there stays, so that worker processes inherit it."""
    own = vars(kind).get("__call__")
    package = kind.__module__.split(".")[0]
    if kind not in _hooked and (own is None or is_of_package(own, package)):
        _hooked.add(kind)
        kind.__call__ = _CallInWorkers(kind, own, call)


class _CallInWorkers:
    """A class's ``__call__``. Outside a worker it gives the very method that the class had."""

    def __init__(self, owner: LibraryObject, own: Hook | None, call: Hook) -> None:
        self._owner, self._own, self._call = owner, own, call
        self._package = owner.__module__.split(".")[0]

    def __get__(self, instance: object, kind: LibraryObject) -> Hook:
        method: Hook = self._own or super(self._owner, kind).__call__  # type: ignore[misc]
        if instance is None:
            return method
        bound, sample = types.MethodType(method, instance), context.current.sample
        if sample is None or sample.loading.calls is None or kind is not self._owner:
            return bound
        if self._package not in context.LOWERED_LIBRARIES:
            return bound
        return functools.partial(self._call, instance, bound)
