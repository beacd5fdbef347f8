"""The base classes of forkless's own transforms, by which lowering knows them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from forkless._base import arrays, context
from forkless._base.flags import as_flag
from forkless._base.types import UserData
from forkless._transforms import pixels
from forkless._transforms.steps import TO_TENSOR, Step, filter_name, native_chain

# One number, or the least and the most.
Range: TypeAlias = float | Sequence[float]
Fill: TypeAlias = int | Sequence[int] | None


def is_own(transform: object) -> bool:
    """Whether it is exactly one of forkless's classes, and no subclass of the user's."""
    return type(transform).__module__.startswith("forkless.")


class InOrder:
    """The base of ``Compose``."""

    transforms: list[Callable[..., UserData]]


class ForBatches:
    """The base of transforms that take a whole batch."""


class Transform:
    """One native step. Its attributes are the step's arguments, and may be changed later."""

    _follows_to_tensor = False

    def __init__(self, **arguments: object) -> None:
        vars(self).update(arguments)
        name = type(self).__name__
        try:
            native_chain([TO_TENSOR] * self._follows_to_tensor + [self._step()])
        except ValueError as error:
            raise ValueError(f"{self!r}: {str(error).split(f'{name}: ')[-1]}") from None

    def _step(self) -> Step:
        step = {name: value for name, value in vars(self).items() if value is not None}
        as_flag("inplace", step.pop("inplace", False))
        if "interpolation" in step:
            step["interpolation"] = filter_name(step["interpolation"])
        if (
            not as_flag("antialias", step.pop("antialias", True))
            and step["interpolation"] != "nearest"
        ):
            if step["interpolation"] not in ("bilinear", "opencv_linear"):
                raise ValueError("antialias can be turned off only for bilinear interpolation")
            step["interpolation"] = "opencv_linear"
        own = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("forkless."))
        return {"type": own.__name__, **step}

    def __call__(self, image: UserData) -> UserData:
        """Takes a path, a file's bytes, a PIL image, a tensor, an array, or a tuple of views."""
        if pixels.is_encoded(image):
            views = pixels.decode(native_chain([self._step()]), image)
            return arrays.map_leaves(lambda view: arrays.view(view, context.output()), views)
        if isinstance(image, tuple):
            return tuple(map(self, image))
        if pixels.is_float(image):
            return self._on_floats(image)
        return pixels.apply([self._step()], image)

    def _on_floats(self, image: UserData) -> UserData:
        raise TypeError(f"{self!r} works on 8-bit pixels, so put it before ToTensor")

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"


class Container(Transform):
    """The base of transforms that hold others."""

    transforms: list[Callable[..., UserData]]

    def _step(self) -> Step:
        """With an empty step in place of each transform that it holds."""
        nothing = {"type": "Compose", "transforms": []}
        return super()._step() | {"transforms": [nothing] * len(self.transforms)}
