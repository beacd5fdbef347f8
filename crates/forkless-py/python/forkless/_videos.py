"""Datasets of videos."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from forkless import _chain, _steps
from forkless._datasets import Labelled, StrPath, folder_source, manifest_source
from forkless._functions import image_options, sample_rng
from forkless._inspection import is_of_a_library
from forkless.frames import Clips, Indices, Segments, Window

Chooser = Callable[[int, Any, np.random.Generator], Iterable[int]]
Frames = Indices | Segments | Window | Clips | Chooser


def frames_table(frames: Frames | None) -> dict[str, Any]:
    """What native code is told. A function is called in place of the default rule."""
    if isinstance(frames, Indices | Segments | Window | Clips):
        return frames._table()
    is_transform = _steps.is_own(frames) or is_of_a_library(frames)
    if frames is None or (callable(frames) and not isinstance(frames, type) and not is_transform):
        return Segments(8)._table()
    raise TypeError(
        f"frames is {frames!r:.100}, but must be one of forkless.frames, such as Segments(8), or a "
        "function (frame_count, fps, rng) -> indices. Give a transform as transform=..."
    )


def chooser(frames: Frames | None) -> Callable[[int, float | None], list[int]] | None:
    """What native code calls in place of a rule, for the sample being loaded."""
    return functools.partial(_choose, frames, sample_rng()) if callable(frames) else None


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


class LabelledVideos(Labelled):
    """Videos with labels. An item is ``(clip, label)``, and then the frame indices if asked for."""

    frames: Frames | None

    def _split(self) -> _chain.Chain:
        frames = frames_table(self.frames)
        return _chain.split(self.transform, from_pillow=False, frames=frames, **self._options)

    def _frames_rules(self) -> list[Any]:
        return [self.frames]

    def _choosers(self) -> list[Any]:
        return [chooser(self.frames)]


class VideoFolder(LabelledVideos):
    """A folder with a subfolder for each class, which holds videos or folders of numbered frames.

    Args:
        root: The folder.
        frames: One of :mod:`forkless.frames`, or a function ``(frame_count, fps, rng) -> indices``.
            The default is ``Segments(8)``.
        transform: As for :class:`ImageFolder`. One random draw serves a whole clip, and Python code
            gets the clip as uint8 ``[T, C, H, W]``.
        layout: ``"TCHW"``, ``"CTHW"`` or ``"THWC"``.
        frame_indices: Give each clip's frame indices too, after its label.
        channels: ``"rgb"`` or ``"gray"``.
        dtype: ``"float16"`` or ``"bfloat16"`` in place of float32.
        max_pixels: A larger frame is a :class:`SampleError`. The default is 2**26.

    >>> from forkless.frames import Window
    >>> clip, label = VideoFolder("videos", Window(3))[0]
    >>> tuple(clip.shape)
    (3, 3, 40, 60)
    """

    __module__ = "forkless"

    def __init__(
        self,
        root: StrPath,
        frames: Frames | None = None,
        transform: Callable[[Any], Any] | None = None,
        *,
        layout: str = "TCHW",
        frame_indices: bool = False,
        channels: str = "rgb",
        dtype: Any = None,
        max_pixels: int | None = None,
    ) -> None:
        self.root, self.frames = root, frames
        options = image_options(
            channels=channels, dtype=dtype, layout=layout, max_pixels=max_pixels
        )
        options["frame_indices"] = bool(frame_indices)
        super().__init__(folder_source(root, frames=frames_table(None)), transform, options)


class VideoList(LabelledVideos):
    """The videos, or folders of numbered frames, that a text file lists, one ``path label`` a line.

    The arguments are those of :class:`ImageList` and :class:`VideoFolder`.

    >>> clip, label = VideoList("videos.txt", layout="CTHW")[0]
    >>> tuple(clip.shape)
    (3, 8, 40, 60)
    """

    __module__ = "forkless"

    def __init__(
        self,
        manifest: StrPath,
        root: StrPath | None = None,
        frames: Frames | None = None,
        transform: Callable[[Any], Any] | None = None,
        *,
        path_column: str | int | None = None,
        label_column: str | int | None = None,
        class_names: bool = False,
        layout: str = "TCHW",
        frame_indices: bool = False,
        channels: str = "rgb",
        dtype: Any = None,
        max_pixels: int | None = None,
    ) -> None:
        self.manifest, self.root, self.frames = manifest, root, frames
        source = manifest_source(
            manifest,
            root,
            path_column=path_column,
            label_column=label_column,
            class_names=class_names,
            frames=frames_table(None),
        )
        options = image_options(
            channels=channels, dtype=dtype, layout=layout, max_pixels=max_pixels
        )
        options["frame_indices"] = bool(frame_indices)
        super().__init__(source, transform, options)
