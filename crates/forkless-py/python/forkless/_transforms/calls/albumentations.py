"""Stands in for albumentations' ``Compose`` in a worker, when that is given an image alone.

The library makes its own draws, so only the work on the pixels changes hands.
"""

from __future__ import annotations

import contextlib

import numpy as np

from forkless import _native
from forkless._base import context
from forkless._base.inspection import is_unchanged, library_class
from forkless._base.types import Function, LibraryObject, UserData
from forkless._transforms.calls import runs
from forkless._transforms.calls.opencv import Unread, as_array
from forkless._transforms.deferred import NATIVE_FAILURES
from forkless._transforms.image_plans import Source
from forkless._transforms.steps import TO_TENSOR, Step, to_json

_FLIPS = {"HorizontalFlip": "RandomHorizontalFlip", "VerticalFlip": "RandomVerticalFlip"}
_CROPS = ("RandomCrop", "CenterCrop", "RandomResizedCrop")
_RESIZES = ("Resize", "SmallestMaxSize", "LongestMaxSize", "RandomResizedCrop")
_INTER_LINEAR = 1
_TO_BGR: Step = {"type": "ToBgr"}


def call(compose: LibraryObject, original: Function, *inputs: object, **data: UserData) -> UserData:
    calls = context.calls()
    is_plain = type(compose) is library_class("albumentations", "Compose") and compose.p == 1
    does_more = not is_plain or compose.processors or compose.save_applied_params
    if calls is None or does_more or inputs or data.keys() != {"image"}:
        if calls:
            calls.unlowered_steps.add("albumentations' whole Compose")
        return original(*inputs, **{key: as_array(value) for key, value in data.items()})
    pending = None
    for step in compose.transforms:
        if pending is None and data.keys() == {"image"} and _is_rgb(data["image"]):
            pending = _Pending(data["image"])
        if pending and pending.add(step):
            continue
        if pending:
            data, pending = {"image": pending.finish(calls)}, None
        calls.unlowered_steps.add(type(step).__name__)
        data = step(**data)
    return {"image": pending.finish(calls)} if pending else data


def _is_rgb(image: UserData) -> bool:
    if type(image) is not np.ndarray:
        return type(image) is Unread
    return bool(image.dtype.char == "B" and image.shape[2:] == (3,) and image.size)


class _Pending:
    """An image, and the steps that have been drawn for it."""

    def __init__(self, image: np.ndarray | Unread) -> None:
        self._image, self._size = image, (image.shape[0], image.shape[1])
        self._steps: list[Step] = []
        self._drawn: list[tuple[LibraryObject, dict[str, object]]] = []
        self._is_float = self._is_tensor = False

    def add(self, step: LibraryObject) -> bool:
        """Makes its draws, unless it has no native form here."""
        name = type(step).__name__
        if not self._has_native_form(step, name):
            return False
        step.params = {}
        if not step.should_apply():
            return True
        shape = {"shape": (*self._size, 3)}
        step.params = drawn = shape | step.get_params_dependent_on_data(shape, {})
        self._drawn.append((step, drawn))
        if name in _FLIPS:
            self._steps.append({"type": _FLIPS[name], "p": 1})
        if name in _CROPS:
            left, top, right, bottom = drawn["crop_coords"]
            self._size = bottom - top, right - left
            self._steps.append({"type": "Crop", "top": top, "left": left, "size": self._size})
        if name in _RESIZES:
            self._size = _resized(step, name, self._size, drawn)
            resize = {"type": "Resize", "size": self._size, "interpolation": "opencv_linear"}
            self._steps.append(resize)
        if name == "Normalize":
            mean, std = step.mean_np / 255, 1 / (255 * step.denominator.astype(float))
            normalize = {"type": "Normalize", "mean": mean.tolist(), "std": std.tolist()}
            self._steps += [TO_TENSOR, normalize]
            self._is_float = True
        self._is_tensor = name == "ToTensorV2"
        return True

    def _has_native_form(self, step: LibraryObject, name: str) -> bool:
        if type(step) is not library_class("albumentations", name) or not is_unchanged(step):
            return False
        if self._is_tensor or getattr(step, "replay_mode", True) or step.deterministic:
            return False
        if name in _RESIZES:
            is_linear = step.interpolation == _INTER_LINEAR and step.area_for_downscale is None
            return is_linear and not self._is_float
        if name == "Normalize":
            return step.normalization == "standard" and not self._is_float
        return name in _FLIPS or name == "ToTensorV2" or (name in _CROPS and not step.pad_if_needed)

    def finish(self, calls: context.Calls) -> UserData:
        if self._steps:
            with contextlib.suppress(*NATIVE_FAILURES):
                return self._natively(calls)
        image = as_array(self._image)
        for step, drawn in self._drawn:
            image = step.apply(image, **drawn)
        return image

    def _natively(self, calls: context.Calls) -> UserData:
        image, steps = self._image, self._steps.copy()
        if type(image) is Unread:
            source = Source(image.file, "RGB", self._image.shape[1::-1])
            if image.is_bgr:
                steps.insert(steps.index(TO_TENSOR) if self._is_float else len(steps), _TO_BGR)
        else:
            source = runs.plan_of_array(as_array(image)).source
        layout, stream = "CHW" if self._is_tensor else "HWC", _native.Stream(0)
        chain = _native.Chain(to_json({"transforms": steps, "layout": layout}))
        if not self._is_tensor:
            return np.asarray(source.run(chain, stream)[0])
        results = calls.rows.results_of(f"albumentations, in floats: {self._is_float}")
        fields = source.run(chain, stream, calls.rows.next_row(results))
        return calls.rows.tensor(results, fields[0] if fields else None, None)


def _resized(
    step: LibraryObject, name: str, size: tuple[int, int], drawn: UserData
) -> tuple[int, int]:
    if name == "Resize":
        return step.height, step.width
    if name == "RandomResizedCrop":
        return step.size[0], step.size[1]
    height, width = (max(1, round(side * drawn["scale"])) for side in size)
    return height, width
