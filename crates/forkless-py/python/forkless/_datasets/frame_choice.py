"""Tells native code which frames to load: by a rule, or by calling the user's function."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable

import numpy as np

from forkless._base import context
from forkless._base.inspection import is_of_a_library
from forkless._base.types import Json
from forkless._datasets.base import NativeChooser
from forkless._transforms.base import is_own
from forkless._transforms.frame_rules import Clips, Indices, Segments, Window

Chooser = Callable[[int, float | None, np.random.Generator], Iterable[int]]
Frames = Indices | Segments | Window | Clips | Chooser


def frames_table(frames: Frames | None) -> Json:
    """What native code is told. A function is called in place of the default rule."""
    if isinstance(frames, Indices | Segments | Window | Clips):
        return frames._table()
    is_transform = is_own(frames) or is_of_a_library(frames)
    if frames is None or (callable(frames) and not isinstance(frames, type) and not is_transform):
        return Segments(8)._table()
    raise TypeError(
        f"frames is {frames!r:.100}, but must be one of forkless.frames, such as Segments(8), or a "
        "function (frame_count, fps, rng) -> indices. Give a transform as transform=..."
    )


def chooser(frames: Frames | None) -> NativeChooser | None:
    """What native code calls in place of a rule, for the sample being loaded."""
    return functools.partial(_choose, frames, context.sample_rng()) if callable(frames) else None


def _choose(
    function: Chooser, rng: np.random.Generator, count: int, fps: float | None
) -> list[int]:
    chosen = function(count, fps, rng)
    try:
        return [operator.index(index) for index in chosen]
    except TypeError:
        raise TypeError(
            f"the frames function must give whole numbers, not {chosen!r:.200}"
        ) from None
