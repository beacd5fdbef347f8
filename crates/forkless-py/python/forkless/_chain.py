"""Splits a transform into the steps that run natively and the Python that follows them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from forkless import _arrays, _native, _steps, _torchvision
from forkless._inspection import is_of_a_library, library_class, name_of
from forkless._lowering import Lowering, flatten
from forkless._torchvision import Form, NotLowered


@dataclass
class Tail:
    """The Python part of a chain, and the kind of image that it starts from."""

    steps: list[Callable[[Any], Any]]
    takes_pil: bool
    takes_tv_image: bool
    takes_views: bool
    # forkless's own datasets give tensors even where the last step leaves a PIL image.
    ends_in_tensor: bool

    @property
    def given_steps(self) -> list[Any]:
        """Without the wrappers that let them take a record."""
        return [
            vars(step).get("step", step) if _steps.is_own(step) else step for step in self.steps
        ]

    def input_kind(self, output: _arrays.Output) -> _arrays.Output:
        return "torch" if any(map(is_of_a_library, self.given_steps)) else output

    def apply(self, value: Any) -> Any:
        for step in self.steps:
            value = step(value)
        return value

    def run(
        self,
        pixels: Any,
        output: _arrays.Output,
        *,
        first_row: bool = False,
        info_from: str | None = None,
    ) -> Any:
        """``pixels`` is a native array, or a tuple with one for each view."""

        def start(view: _native.Array) -> Any:
            if not self.takes_pil:
                image = _arrays.view(view, self.input_kind(output), first_row=first_row)
                wrap = self.takes_tv_image and library_class("torchvision.tv_tensors", "Image")
                return wrap(image) if wrap else image
            image = _steps.to_pil(_arrays.view(view, "numpy", first_row=first_row))
            if info_from:
                with sys.modules["PIL.Image"].open(info_from) as original:
                    image.info = original.info
            return image

        def end(image: Any) -> Any:
            if not _arrays.is_pil_image(image):
                return image
            planes = np.atleast_3d(np.array(image)).transpose(2, 0, 1).copy()
            return _arrays.from_numpy(planes, output)

        result = self.apply(_arrays.map_leaves(start, pixels))
        if not self.ends_in_tensor:
            return result
        return tuple(map(end, result)) if type(result) is tuple else end(result)


@dataclass
class Chain:
    native: _native.Chain
    tail: Tail
    native_names: list[str] = field(default_factory=list)
    # Why the tail's first step is not native.
    obstacle: str = ""

    @property
    def is_native(self) -> bool:
        return not self.tail.steps and not self.tail.takes_pil


def split(transform: Any, *, from_pillow: bool, is_record: bool = False, **options: Any) -> Chain:
    """With ``from_pillow`` the result is what the transform makes of a PIL image."""
    steps, lowering = list(flatten(transform)), Lowering(from_pillow, is_record)
    try:
        # `decode_image` comes here for every sample, so first try with one check of the whole.
        return _split(steps, lowering, options, check_each=False)
    except ValueError:
        return _split(steps, lowering, options, check_each=True)


def _split(
    steps: list[Any], lowering: Lowering, options: dict[str, Any], *, check_each: bool
) -> Chain:
    lowered: list[_steps.Step] = []
    form, is_tv_image, obstacle, count = Form.PIL, False, "", 0
    for step in steps:
        try:
            more, after = lowering.lower(step, form)
            if check_each:
                _steps.native_chain(lowered + more, channels=options.get("channels", "rgb"))
        except (NotLowered, ValueError) as problem:
            if _steps.is_own(step) and isinstance(problem, ValueError):
                raise
            obstacle = str(problem)
            break
        lowered, form, count = lowered + more, after, count + 1
        is_tv_image = {"ToImage": True, "ToPureTensor": False}.get(name_of(step), is_tv_image)
        if lowering.from_pillow and _torchvision.name_of(step) in ("FiveCrop", "TenCrop"):
            obstacle = "torchvision gives it all of the crops at once"
            break

    rest = steps[count:]
    # A function that follows a library's augmentation expects the PIL image which that gives.
    before = [step for step in steps[:count] if not _torchvision.is_plain_geometry(step)]
    is_written_for_pil = any(map(_torchvision.takes_pil, rest)) or any(
        map(is_of_a_library, rest and [*before, rest[0]])
    )
    takes_pil = form is Form.PIL and (lowering.from_pillow or is_written_for_pil)
    if "frames" in options or lowering.is_record:
        rest, takes_pil = [_torchvision.for_tensors(step) for step in rest], False
    if rest and options.keys() & {"dtype", "layout"}:
        raise ValueError(
            f"dtype and layout need every transform to be native, but {name_of(rest[0])} is not"
        )
    native = _steps.native_chain(lowered, **options | ({"layout": "HWC"} if takes_pil else {}))
    tail = Tail(
        rest, takes_pil, is_tv_image, native.has_views, ends_in_tensor=not lowering.from_pillow
    )
    return Chain(native, tail, [name_of(step) for step in steps[:count]], obstacle)
