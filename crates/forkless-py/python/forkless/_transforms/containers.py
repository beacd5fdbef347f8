"""Transforms that hold others. They run natively if all that they hold does."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Sequence

from forkless._base import context
from forkless._base.types import Function, UserData, public
from forkless._transforms import pixels
from forkless._transforms.base import Container, InOrder, Transform, is_own
from forkless._transforms.decoding import decode_image

Transforms = Sequence[Callable[..., UserData]]


def _checked(owner: str, transforms: Transforms) -> list[Callable[..., UserData]]:
    if not hasattr(transforms, "__iter__") and not hasattr(transforms, "__getitem__"):
        raise TypeError(f"{owner} takes a list of transforms, not {transforms!r:.100}")
    for transform in (listed := list(transforms)):
        if not callable(transform) or isinstance(transform, type):
            raise TypeError(f"{owner} takes transforms or functions, not {transform!r}")
    return listed


def _in_turn(transforms: Transforms, inputs: tuple[UserData, ...]) -> UserData:
    """MixUp and CutMix take two inputs, and give two."""
    for transform in transforms:
        result = transform(*inputs)
        inputs = result if len(inputs) > 1 else (result,)
    return inputs if len(inputs) > 1 else inputs[0]


def _is_one_step(transform: object) -> bool:
    is_a_step = isinstance(transform, Transform) and not isinstance(transform, Container)
    return is_a_step and is_own(transform)


def _chance() -> random.Random:
    return random.Random(context.stream().draw())


@public("forkless.transforms")
class Compose(InOrder):
    """Transforms one after another."""

    def __init__(self, transforms: Sequence[Function]) -> None:
        self.transforms = _checked("Compose", transforms)

    def __call__(self, image: UserData) -> UserData:
        if pixels.is_encoded(image):
            return decode_image(image, self)
        for is_native, group in itertools.groupby(self.transforms, _is_one_step):
            transforms: list[UserData] = list(group)
            if is_native and len(transforms) > 1 and pixels.is_8_bit(image):
                image = pixels.apply([transform._step() for transform in transforms], image)
                continue
            for transform in transforms:
                image = transform(image)
        return image

    def __repr__(self) -> str:
        return f"Compose({self.transforms!r})"


class _Container(Container):
    def __init__(self, transforms: Transforms, **arguments: object) -> None:
        super().__init__(transforms=_checked(type(self).__name__, transforms), **arguments)

    def __call__(self, *inputs: UserData) -> UserData:
        if pixels.is_encoded(inputs[0]):
            return decode_image(inputs[0], self)
        return self._run(inputs)

    def _run(self, inputs: tuple[UserData, ...]) -> UserData:
        raise NotImplementedError


@public("forkless.transforms")
class RandomApply(_Container):
    """All of the transforms with probability ``p``, or else none."""

    p: float

    def __init__(self, transforms: Transforms, p: float = 0.5) -> None:
        super().__init__(transforms, p=p)

    def _run(self, inputs: tuple[UserData, ...]) -> UserData:
        return _in_turn(self.transforms if _chance().random() < self.p else [], inputs)


@public("forkless.transforms")
class RandomChoice(_Container):
    """One of the transforms, each as likely as its weight in ``p``."""

    p: Sequence[float] | None

    def __init__(self, transforms: Transforms, p: Sequence[float] | None = None) -> None:
        super().__init__(transforms, p=p)

    def _run(self, inputs: tuple[UserData, ...]) -> UserData:
        return _in_turn(_chance().choices(self.transforms, self.p), inputs)


@public("forkless.transforms")
class EachFrame(_Container):
    """Draws the transforms afresh for each frame of a clip, or for each image of a record."""

    def __init__(self, transforms: Transforms) -> None:
        super().__init__(transforms)

    def _run(self, inputs: tuple[UserData, ...]) -> UserData:
        if getattr(inputs[0], "ndim", 0) != 4:
            return _in_turn(self.transforms, inputs)
        return pixels.stack([_in_turn(self.transforms, (frame,)) for frame in inputs[0]])


@public("forkless.transforms")
class Views(_Container):
    """One view for each transform, from one decode. What follows is drawn for each view by itself.

    A sample then has a tuple of views, and a batch a list with a batch of each view.
    """

    def __init__(self, transforms: Transforms) -> None:
        super().__init__(transforms)

    def _run(self, inputs: tuple[UserData, ...]) -> UserData:
        views: list[UserData] = []
        for transform in self.transforms:
            result = transform(*inputs)
            views += result if isinstance(result, tuple) else [result]
        return tuple(views)
