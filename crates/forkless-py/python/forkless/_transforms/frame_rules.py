"""The rules that choose a clip's frames. `forkless.frames` exports them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

from forkless._base.types import Json, public
from forkless._transforms.steps import native_chain


class _Rule:
    def __post_init__(self) -> None:
        try:
            native_chain([], frames=self._table())
        except ValueError as error:
            raise ValueError(f"{self!r:.200}: {str(error).removeprefix('frames: ')}") from None

    def _table(self) -> Json:
        """As a config's ``frames``."""
        own = next(kind for kind in type(self).__mro__ if kind.__module__ == "forkless.frames")
        return {"type": own.__name__, **vars(self)}


@public("forkless.frames")
@dataclass
class Indices(_Rule):
    """These frames, in this order. -1 is the last. A video that lacks one is a sample error."""

    indices: Sequence[int]

    def __post_init__(self) -> None:
        self.indices = [operator.index(index) for index in self.indices]
        super().__post_init__()


@public("forkless.frames")
@dataclass
class Segments(_Rule):
    """One frame from each of ``count`` equal parts of the video: the middle one, or a random one.

    A video with fewer frames repeats them.
    """

    count: int
    random: bool = False


@public("forkless.frames")
@dataclass
class Window(_Rule):
    """``count`` frames, ``step`` apart, from the middle of the video or from a random place.

    With ``fps`` in place of a step, they are the frames on screen that many times a second. A video
    that is too short repeats its last frame. Several ``clips`` are evenly spaced from the first
    frame to the last, and a sample has a tuple of them.
    """

    count: int
    step: int = 1
    random: bool = False
    fps: float | None = field(default=None, kw_only=True)
    clips: int = field(default=1, kw_only=True)


@public("forkless.frames")
@dataclass
class Clips(_Rule):
    """Several clips, one from each equal part of the video: from its middle, or a random place.

    Each has ``count`` frames, evenly spaced over ``count * step``, and its own draw of the
    transforms. Where a part is too short they overlap. A sample has a tuple of clips.
    """

    clips: int
    count: int
    step: int = 1
    random: bool = False
