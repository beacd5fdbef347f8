"""Transforms that hold others. They run natively if all that they hold does."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

from forkless import _context, _steps

Transforms = Sequence[Callable[..., Any]]


def checked(owner: str, transforms: Transforms) -> list[Callable[..., Any]]:
    if not hasattr(transforms, "__iter__") and not hasattr(transforms, "__getitem__"):
        raise TypeError(f"{owner} takes a list of transforms, not {transforms!r:.100}")
    for transform in (listed := list(transforms)):
        if not callable(transform) or isinstance(transform, type):
            raise TypeError(f"{owner} takes transforms or functions, not {transform!r}")
    return listed


def _in_turn(transforms: Transforms, inputs: tuple[Any, ...]) -> Any:
    """MixUp and CutMix take two inputs, and give two."""
    for transform in transforms:
        result = transform(*inputs)
        inputs = result if len(inputs) > 1 else (result,)
    return inputs if len(inputs) > 1 else inputs[0]


def _chance() -> random.Random:
    return random.Random(_context.stream().draw())


class Container(_steps.Transform):
    transforms: list[Callable[..., Any]]

    def __init__(self, transforms: Transforms, **arguments: Any) -> None:
        super().__init__(transforms=checked(type(self).__name__, transforms), **arguments)

    def _step(self) -> _steps.Step:
        """With nothing in place of what it holds."""
        nothing = {"type": "Compose", "transforms": []}
        return super()._step() | {"transforms": [nothing] * len(self.transforms)}

    def __call__(self, *inputs: Any) -> Any:
        if _steps.is_encoded(inputs[0]):
            from forkless._functions import decode_image

            return decode_image(inputs[0], self)
        return self._run(inputs)

    def _run(self, inputs: tuple[Any, ...]) -> Any:
        raise NotImplementedError


class RandomApply(Container):
    """All of the transforms with probability ``p``, or else none."""

    p: float

    def __init__(self, transforms: Transforms, p: float = 0.5) -> None:
        super().__init__(transforms, p=p)

    def _run(self, inputs: tuple[Any, ...]) -> Any:
        return _in_turn(self.transforms if _chance().random() < self.p else [], inputs)


class RandomChoice(Container):
    """One of the transforms, each as likely as its weight in ``p``."""

    p: Sequence[float] | None

    def __init__(self, transforms: Transforms, p: Sequence[float] | None = None) -> None:
        super().__init__(transforms, p=p)

    def _run(self, inputs: tuple[Any, ...]) -> Any:
        return _in_turn(_chance().choices(self.transforms, self.p), inputs)


class EachFrame(Container):
    """Draws the transforms afresh for each frame of a clip, or for each image of a record."""

    def __init__(self, transforms: Transforms) -> None:
        super().__init__(transforms)

    def _run(self, inputs: tuple[Any, ...]) -> Any:
        if getattr(inputs[0], "ndim", 0) != 4:
            return _in_turn(self.transforms, inputs)
        return _steps.stack([_in_turn(self.transforms, (frame,)) for frame in inputs[0]])


class Views(Container):
    """One view for each transform, from one decode. What follows is drawn for each view by itself.

    A sample then has a tuple of views, and a batch a list with a batch of each view.
    """

    def __init__(self, transforms: Transforms) -> None:
        super().__init__(transforms)

    def _run(self, inputs: tuple[Any, ...]) -> Any:
        results = [transform(*inputs) for transform in self.transforms]
        return tuple(v for r in results for v in (r if isinstance(r, tuple) else [r]))
