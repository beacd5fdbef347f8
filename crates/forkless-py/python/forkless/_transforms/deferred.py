"""PIL images whose pixels are not made until something needs them.

A deferred image knows its size and mode, and notes conversions, crops, resizes and flips. Any other
use makes Pillow's own image, and the object becomes that image in place.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Callable

from forkless import _native
from forkless._base.errors import BudgetError, SampleError
from forkless._base.types import Json, LibraryObject
from forkless._transforms.image_plans import CHANNELS, ImagePlan, Source
from forkless._transforms.steps import Step, filter_name

NATIVE_FAILURES = (SampleError, BudgetError, ValueError)
_ANSWERED = frozenset(
    "mode size width height getbands convert crop resize transpose copy close __array_interface__ "
    "__class__ __enter__ __exit__ _mode _size".split()
)
# Code asks for these to tell an image from an array.
_OF_ARRAYS = ("dtype", "shape", "ndim")
_FLIPS = {0: "RandomHorizontalFlip", 1: "RandomVerticalFlip"}
_attribute = object.__getattribute__


class Deferred:
    """What is mixed into one of Pillow's classes."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> LibraryObject:
        if name in _ANSWERED:
            return _attribute(self, name)
        if name in _OF_ARRAYS or (name.startswith("__") and not hasattr(type(self), name)):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(make(self), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(make(self), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(make(self), name)

    def __eq__(self, other: object) -> bool:
        return bool(make(self) == make(other))

    def __repr__(self) -> str:
        return repr(make(self))

    def __exit__(self, *exception: object) -> None:
        """It has no file to close."""

    def close(self) -> None:
        _attribute(self, "__dict__").pop("_is_loaded", None)
        make(self).close()

    def copy(self) -> LibraryObject:
        plan = plan_of(self)
        assert plan is not None
        return new(ImagePlan(plan.source, lambda: plan.shared().copy(), plan.steps, plan.size))

    def convert(self, mode: str | None = None, *more: object, **options: object) -> LibraryObject:
        plan = plan_of(self)
        assert plan is not None
        source = plan.source
        if type(mode) is str and mode in CHANNELS and not (more or options):
            if mode == source.mode:
                return self.copy()
            file = source.contents
            if not (isinstance(file, bytes) or plan.steps) and source.mode == file.header()[1]:
                converted = Source(
                    file,
                    mode,
                    source.size,
                    source.info,
                    has_exact_info=source.has_exact_info,
                    is_upright=source.is_upright,
                )
                return new(ImagePlan(converted, lambda: plan.shared().convert(mode)))
        return make(self).convert(mode, *more, **options)

    def crop(self, box: LibraryObject = None) -> LibraryObject:
        width, height = _attribute(self, "_size")
        if _are_whole_numbers(box, 4):
            left, top, right, bottom = box = tuple(map(int, box))
            if 0 <= left < right <= width and 0 <= top < bottom <= height:
                size = right - left, bottom - top
                step = {"type": "Crop", "top": top, "left": left, "size": size[::-1]}
                return _changed(self, step, size, operator.methodcaller("crop", box))
        return make(self).crop(box)

    def resize(
        self, size: LibraryObject, resample: LibraryObject = None, *more: object, **options: object
    ) -> LibraryObject:
        is_known = resample is None or (isinstance(resample, int) and 0 <= resample <= 3)
        if is_known and not (more or options) and _are_whole_numbers(size, 2) and min(size) > 0:
            size = tuple(map(int, size))
            name = "bicubic" if resample is None else filter_name(resample)
            step = {"type": "Resize", "size": size[::-1], "interpolation": name}
            return _changed(self, step, size, operator.methodcaller("resize", size, resample))
        return make(self).resize(size, resample, *more, **options)

    def transpose(self, method: LibraryObject) -> LibraryObject:
        if isinstance(method, int) and method in _FLIPS:
            step, size = {"type": _FLIPS[method], "p": 1}, _attribute(self, "_size")
            return _changed(self, step, size, operator.methodcaller("transpose", method))
        return make(self).transpose(method)

    @property
    def __array_interface__(self) -> Json:
        if plan := native_plan_of(self):
            shape = plan.size[::-1] + (3,) * (plan.source.mode == "RGB")
            with contextlib.suppress(*NATIVE_FAILURES):
                return {"version": 3, "data": plan.pixels(), "shape": shape, "typestr": "|u1"}
        interface: Json = make(self).__array_interface__
        return interface


# For the messages of wrong calls.
for _method in (Deferred.close, Deferred.copy, Deferred.crop, Deferred.resize, Deferred.transpose):
    _method.__qualname__ = f"Image.{_method.__name__}"


@functools.cache
def _deferred_class(pillows: type) -> type:
    """Under the same name, for code that looks at that."""
    members = {**vars(Deferred), "__module__": pillows.__module__}
    # An object can change its class only to one with the same first base.
    return type(pillows.__name__, (pillows, Deferred), members)


def new(plan: ImagePlan, pillows_class: type | None = None) -> LibraryObject:
    image: object = object.__new__(_deferred_class(pillows_class or sys.modules["PIL.Image"].Image))
    _attribute(image, "__dict__").update(_plan=plan, _mode=plan.source.mode, _size=plan.size)
    return image


def plan_of(image: object) -> ImagePlan | None:
    """That of a deferred image whose pixels are about to be used. Pillow would now load it."""
    if not isinstance(image, Deferred):
        return None
    attributes = _attribute(image, "__dict__")
    attributes["_is_loaded"] = True
    plan: ImagePlan | None = attributes.get("_plan")
    return plan


def native_plan_of(image: object) -> ImagePlan | None:
    plan = plan_of(image)
    return plan if plan and plan.source.mode in CHANNELS else None


def make(image: LibraryObject) -> LibraryObject:
    """Turns a deferred image into Pillow's own, and gives it. Anything else is left as it is."""
    attributes = _attribute(image, "__dict__") if isinstance(image, Deferred) else {}
    if (plan := attributes.get("_plan")) is None:
        return image
    real = None
    if plan.by_pillow is None or (plan.steps and plan.source.has_exact_info):
        with contextlib.suppress(*NATIVE_FAILURES):
            real = plan.image(plan.pixels())
    if real is None:
        real = plan.by_pillow()
    if attributes.get("_is_loaded"):
        real.load()
    object.__setattr__(image, "__dict__", vars(real))
    object.__setattr__(image, "__class__", type(real))
    return image


def make_all(batch: LibraryObject, depth: int = 4) -> LibraryObject:
    """Makes those in its lists, tuples and dicts, which the training loop would otherwise have to."""
    if type(batch) not in (tuple, list, dict):
        return make(batch)
    if depth and batch and not (type(batch) is list and type(batch[0]) in (int, float, str)):
        for item in batch.values() if type(batch) is dict else batch:
            make_all(item, depth - 1)
    return batch


def stored_orientation(image: object) -> int | None:
    """That of a deferred image that has just been opened, which then counts as loaded. Else None."""
    plan = plan_of(image)
    file = plan and plan.source.contents
    return file.orientation() if isinstance(file, _native.Encoded) else None


def turned_upright(image: object, by_pillow: Callable[..., LibraryObject]) -> LibraryObject:
    """A deferred result of ``exif_transpose``, or None."""
    plan = plan_of(image)
    if plan is None or plan.steps or plan.source.is_upright:
        return None
    source, file = plan.source, plan.source.contents
    if not isinstance(file, _native.Encoded) or (orientation := file.orientation()) is None:
        return None
    if orientation == 1:
        return Deferred.copy(image)  # type: ignore[arg-type]

    def info() -> Json:
        return {name: value for name, value in source.info().items() if not _may_orient(name)}

    size = source.size[::-1] if orientation > 4 else source.size
    upright = Source(file, source.mode, size, info, has_exact_info=False, is_upright=True)
    return new(ImagePlan(upright, lambda: by_pillow(plan.shared())))


def _may_orient(key: object) -> bool:
    return "exif" in str(key) or "xmp" in str(key)


def _changed(
    image: Deferred, step: Step, size: tuple[int, int], change: Callable[..., LibraryObject]
) -> LibraryObject:
    plan = native_plan_of(image)
    return new(plan.followed_by(step, size, change)) if plan else change(make(image))


def _are_whole_numbers(values: LibraryObject, count: int) -> bool:
    is_a_list = type(values) in (tuple, list) and len(values) == count
    return is_a_list and all(hasattr(type(value), "__index__") for value in values)
