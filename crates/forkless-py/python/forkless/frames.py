"""Which frames of a video make a clip.

Frame ``k`` is the ``k``-th that decoding the video from its start would show. In place of these
rules a dataset takes any function ``(frame_count, fps, rng) -> indices``.

>>> Window(16, step=4, random=True)
Window(count=16, step=4, random=True, fps=None)
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from forkless import _steps

__all__ = ["Clips", "Indices", "Segments", "Window"]


class _Rule:
    def __post_init__(self) -> None:
        try:
            _steps.native_chain([], frames=self._table())
        except ValueError as error:
            raise ValueError(f"{self!r:.200}: {str(error).removeprefix('frames: ')}") from None

    def _table(self) -> dict[str, Any]:
        """As a config's ``frames``."""
        own = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        return {"type": own.__name__, **vars(self)}


@dataclass
class Indices(_Rule):
    """These frames, in this order. -1 is the last. A video that lacks one is a sample error."""

    indices: Sequence[int]

    def __post_init__(self) -> None:
        self.indices = [operator.index(index) for index in self.indices]
        super().__post_init__()


@dataclass
class Segments(_Rule):
    """One frame from each of ``count`` equal parts of the video: the middle one, or a random one.

    A video with fewer frames repeats them.
    """

    count: int
    random: bool = False


@dataclass
class Window(_Rule):
    """``count`` frames, ``step`` apart, from the middle of the video or from a random place.

    With ``fps`` in place of a step, they are the frames on screen that many times a second. A video
    that is too short repeats its last frame.
    """

    count: int
    step: int = 1
    random: bool = False
    fps: float | None = field(default=None, kw_only=True)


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
