"""Splits a transform into the steps that run natively and the Python that follows them."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field

import numpy as np

from forkless import _native
from forkless._base import arrays
from forkless._base.inspection import is_of_a_library, library_class, name_of
from forkless._base.types import Function, Json, Output, UserData
from forkless._transforms import torchvision
from forkless._transforms.base import is_own
from forkless._transforms.lowering import Lowering, RecordFields, flatten
from forkless._transforms.pixels import NativeViews, to_pil
from forkless._transforms.steps import Form, NotLowered, Step, native_chain


@dataclass
class Tail:
    """The Python part of a chain, and the kind of image that it starts from."""

    steps: list[Function]
    takes_pil: bool
    takes_tv_image: bool
    takes_views: bool
    # forkless's own datasets give tensors even where the last step leaves a PIL image.
    ends_in_tensor: bool

    @property
    def given_steps(self) -> list[Function]:
        """Without the wrappers that let them take a record."""
        return [vars(step).get("step", step) if is_own(step) else step for step in self.steps]

    def input_kind(self, output: Output) -> Output:
        return "torch" if any(map(is_of_a_library, self.given_steps)) else output

    def apply(self, value: UserData) -> UserData:
        for step in self.steps:
            value = step(value)
        return value

    def run(
        self,
        pixels: NativeViews,
        output: Output,
        *,
        first_row: bool = False,
        info_from: str | None = None,
    ) -> UserData:
        """With ``info_from``, a PIL image gets the metadata of that file."""

        def start(view: _native.Array) -> UserData:
            if not self.takes_pil:
                image = arrays.view(view, self.input_kind(output), first_row=first_row)
                wrap = self.takes_tv_image and library_class("torchvision.tv_tensors", "Image")
                return wrap(image) if wrap else image
            image = to_pil(arrays.view(view, "numpy", first_row=first_row))
            if info_from:
                with sys.modules["PIL.Image"].open(info_from) as original:
                    image.info = original.info
            return image

        def end(image: UserData) -> UserData:
            if not arrays.is_pil_image(image):
                return image
            planes = np.atleast_3d(np.array(image)).transpose(2, 0, 1).copy()
            return arrays.from_numpy(planes, output)

        result = self.apply(arrays.map_leaves(start, pixels))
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
    # What the native steps pad a mask with, unless that has a fill of its own.
    mask_fill: int = 0

    @property
    def is_native(self) -> bool:
        return not self.tail.steps and not self.tail.takes_pil


def split(
    transform: Function | None,
    options: Json,
    *,
    from_pillow: bool,
    record: RecordFields | None = None,
) -> Chain:
    """``options`` are keys of a config's dataset. With ``from_pillow``, the chain gives what the
    transform makes of a PIL image."""
    steps, lowering = list(flatten(transform)), Lowering(from_pillow, record)
    try:
        # One check of the whole is quicker, and only if it fails is the step at fault looked for.
        return _split(steps, lowering, options, check_each=False)
    except ValueError:
        return _split(steps, lowering, options, check_each=True)


def _split(steps: list[Function], lowering: Lowering, options: Json, *, check_each: bool) -> Chain:
    lowered: list[Step] = []
    form, is_tv_image, obstacle, count = Form.PIL, False, "", 0
    for step in steps:
        try:
            more, after = lowering.lower(step, form)
            if check_each:
                native_chain(lowered + more, channels=options.get("channels", "rgb"))
        except (NotLowered, ValueError) as problem:
            if is_own(step) and isinstance(problem, ValueError):
                raise
            obstacle = str(problem)
            break
        lowered, form, count = lowered + more, after, count + 1
        if name_of(step) in ("ToImage", "ToPureTensor"):
            is_tv_image = name_of(step) == "ToImage"
        if lowering.from_pillow and torchvision.name_of(step) in ("FiveCrop", "TenCrop"):
            obstacle = "torchvision gives it all of the crops at once"
            break

    rest = steps[count:]
    # A function that follows a library's augmentation expects the PIL image which that gives.
    before = [step for step in steps[:count] if not torchvision.is_plain_geometry(step)]
    follows_a_library = bool(rest) and any(map(is_of_a_library, [*before, rest[0]]))
    is_written_for_pil = follows_a_library or any(map(torchvision.takes_pil, rest))
    takes_pil = form is Form.PIL and (lowering.from_pillow or is_written_for_pil)
    if "frames" in options or lowering.record:
        rest, takes_pil = [torchvision.for_tensors(step) for step in rest], False
    if rest and options.keys() & {"dtype", "layout"}:
        raise ValueError(
            f"dtype and layout need every transform to be native, but {name_of(rest[0])} is not"
        )
    if lowering.nearest_for_masks:
        options = options | {"nearest_for_masks": lowering.nearest_for_masks}
    if lowering.from_pillow:
        options = options | {"clip_deep_grey": True}
    native = native_chain(lowered, **options | ({"layout": "HWC"} if takes_pil else {}))
    tail = Tail(
        rest, takes_pil, is_tv_image, native.has_views, ends_in_tensor=not lowering.from_pillow
    )
    return Chain(
        native, tail, [name_of(step) for step in steps[:count]], obstacle, lowering.mask_fill or 0
    )
