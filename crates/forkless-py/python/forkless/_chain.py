"""Splits a transform into the steps that run natively and the Python that follows them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from forkless import _arrays, _native, _steps, _torchvision, transforms
from forkless._inspection import forwarded_to, is_unchanged, library_class
from forkless._torchvision import Form, NotLowered


@dataclass
class Tail:
    """The Python part of a chain, and the kind of image that it starts from."""

    steps: list[Callable[[Any], Any]]
    takes_pil: bool
    takes_tv_image: bool
    # forkless's own datasets give tensors even where the last step leaves a PIL image.
    ends_in_tensor: bool

    def run(
        self,
        pixels: _native.Array,
        output: _arrays.Output,
        *,
        first_row: bool = False,
        info_from: str | None = None,
    ) -> Any:
        if self.takes_pil:
            image = _steps.to_pil(_arrays.view(pixels, "numpy", first_row=first_row))
            if info_from:
                with sys.modules["PIL.Image"].open(info_from) as original:
                    image.info = original.info
        else:
            kind = "torch" if any(map(is_of_a_library, self.steps)) else output
            image = _arrays.view(pixels, kind, first_row=first_row)
        if self.takes_tv_image:
            image = library_class("torchvision.tv_tensors", "Image")(image)
        for step in self.steps:
            image = step(image)
        if self.ends_in_tensor and _arrays.is_pil_image(image):
            return _arrays.from_numpy(
                np.atleast_3d(np.array(image)).transpose(2, 0, 1).copy(), output
            )
        return image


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


def name_of(step: Any) -> str:
    return str(getattr(step, "__qualname__", type(step).__name__))


def is_of_a_library(step: Any) -> bool:
    """Whether it is one of torchvision's or timm's, which are written for PIL images and tensors."""
    package = type(step).__module__.split(".")[0]
    return package in ("torchvision", "timm") and not type(step).__name__.startswith("Lambda")


def flatten(transform: Any, depth: int = 0) -> Iterator[Any]:
    """The steps inside containers, and inside wrappers that only forward."""
    kind, module = type(transform), library_class("torch.nn", "Module")
    is_module = module is not None and isinstance(transform, module)
    inner: Any = None
    if transform is None:
        return
    if depth > 32:
        raise ValueError("transforms are nested over 32 deep; does one contain itself?")
    if kind is transforms.Compose or (_torchvision.identify(transform) or ("", ""))[1] == "Compose":
        inner = transform.transforms if is_unchanged(transform) else None
    elif kind in (library_class("torch.nn", "Sequential"), library_class("torch.nn", "Identity")):
        inner = list(transform._modules.values()) if is_unchanged(transform) else None
    elif not is_module or (kind.__call__ is module.__call__ and is_unchanged(transform)):
        target = forwarded_to(transform, "forward" if is_module else "__call__")
        inner = None if target is None else [target]
    if inner is None:
        yield transform
    for step in inner or ():
        yield from flatten(step, depth + 1)


def split(transform: Any, *, from_pillow: bool, **options: Any) -> Chain:
    """With ``from_pillow`` the result is what the transform makes of a PIL image."""
    steps = list(flatten(transform))
    try:
        # `decode_image` comes here for every sample, so first try with one check of the whole.
        return _split(steps, from_pillow, options, check_each=False)
    except ValueError:
        return _split(steps, from_pillow, options, check_each=True)


def _split(
    steps: list[Any], from_pillow: bool, options: dict[str, Any], *, check_each: bool
) -> Chain:
    lowered: list[_steps.Step] = []
    form, is_tv_image, obstacle, count = Form.PIL, False, "", 0
    for step in steps:
        is_own = type(step).__module__ == transforms.__name__ and isinstance(step, _steps.Transform)
        try:
            if is_own:
                more, after = (
                    [step._step()],
                    Form.FLOATS if type(step) is transforms.ToTensor else form,
                )
            else:
                # forkless's own datasets give tensors, so nothing has to make one first.
                is_tensor = not from_pillow and form is Form.PIL and _torchvision.takes_tensor(step)
                more, after = _torchvision.lower(step, Form.BYTES if is_tensor else form)
            if check_each:
                _steps.native_chain(lowered + more, channels=options.get("channels", "rgb"))
        except (NotLowered, ValueError) as problem:
            if is_own:
                raise
            obstacle = str(problem)
            break
        lowered, form, count = lowered + more, after, count + 1
        is_tv_image = {"ToImage": True, "ToPureTensor": False}.get(name_of(step), is_tv_image)

    rest = steps[count:]
    is_written_for_pil = any(map(_torchvision.takes_pil, rest)) or any(
        map(is_of_a_library, rest[:1])
    )
    takes_pil = form is Form.PIL and (from_pillow or is_written_for_pil)
    if "frames" in options:
        rest, takes_pil = [_torchvision.for_clips(step) for step in rest], False
    if rest and options.keys() & {"dtype", "layout"}:
        raise ValueError(
            f"dtype and layout need every transform to be native, but {name_of(rest[0])} is not"
        )
    native = _steps.native_chain(lowered, **options | ({"layout": "HWC"} if takes_pil else {}))
    tail = Tail(rest, takes_pil, is_tv_image, ends_in_tensor=not from_pillow)
    return Chain(native, tail, [name_of(step) for step in steps[:count]], obstacle)
