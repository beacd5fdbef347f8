"""Transforms for detection and segmentation: resizes by chance, zooming out, and letterboxing."""

from __future__ import annotations

from collections.abc import Sequence

from forkless._base.types import public
from forkless._transforms.base import Fill, Transform
from forkless._transforms.geometry import InterpolationMode
from forkless._transforms.steps import Interpolation


@public("forkless.transforms")
class Letterbox(Transform):
    """Resizes to fit inside ``size``, and pads both sides with ``fill``, as YOLO models expect.

    >>> import numpy as np
    >>> Letterbox(4)(np.zeros((1, 2), np.uint8))[:, 0].tolist()
    [114, 0, 0, 114]
    """

    def __init__(
        self,
        size: int | Sequence[int],
        fill: Fill = 114,
        interpolation: Interpolation = InterpolationMode.OPENCV_LINEAR,
    ) -> None:
        super().__init__(size=size, fill=fill, interpolation=interpolation)


@public("forkless.transforms")
class RandomResize(Transform):
    """Resizes the shorter side to a length from ``min_size`` up to, but without, ``max_size``."""

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool = True,
    ) -> None:
        super().__init__(
            min_size=min_size, max_size=max_size, interpolation=interpolation, antialias=antialias
        )


@public("forkless.transforms")
class RandomShortestSize(Transform):
    """Resizes the shorter side to one of ``min_size``, unless the longer would exceed ``max_size``."""

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool = True,
    ) -> None:
        super().__init__(
            min_size=min_size, max_size=max_size, interpolation=interpolation, antialias=antialias
        )


@public("forkless.transforms")
class ScaleJitter(Transform):
    """Resizes to fit ``target_size``, times a random factor."""

    def __init__(
        self,
        target_size: int | Sequence[int],
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool = True,
    ) -> None:
        super().__init__(
            target_size=target_size,
            scale_range=scale_range,
            interpolation=interpolation,
            antialias=antialias,
        )


@public("forkless.transforms")
class RandomZoomOut(Transform):
    """Puts the image at a random place on a canvas whose sides are ``side_range`` times its own."""

    def __init__(
        self, fill: Fill = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
    ) -> None:
        super().__init__(fill=fill, side_range=side_range, p=p)


@public("forkless.transforms")
class RandomIoUCrop(Transform):
    """Cuts out a part that overlaps one of a record's boxes, and drops those whose centres it lacks."""

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        super().__init__(
            min_scale=min_scale,
            max_scale=max_scale,
            min_aspect_ratio=min_aspect_ratio,
            max_aspect_ratio=max_aspect_ratio,
            sampler_options=sampler_options,
            trials=trials,
        )


class Mosaic(Transform):
    """The step at which `forkless.Mosaic` joins its records."""

    size: int | Sequence[int]
    p: float
    scale: Sequence[float]
