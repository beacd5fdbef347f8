"""Transforms that move pixels: resizing, cropping, flipping, padding and warping."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import numpy as np

from forkless._base import arrays, context
from forkless._base.types import UserData, public
from forkless._transforms import pixels
from forkless._transforms.base import Fill, Range, Transform
from forkless._transforms.steps import Interpolation


@public("forkless.transforms")
class InterpolationMode(enum.Enum):
    """Pillow's filters, and OpenCV's ``INTER_LINEAR``, which is bilinear without antialiasing.

    Their names, and torchvision's and Pillow's constants, work as well.
    """

    NEAREST = "nearest"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    LANCZOS = "lanczos"
    OPENCV_LINEAR = "opencv_linear"


@public("forkless.transforms")
class Resize(Transform):
    """Resizes to ``(height, width)``, or the shorter side to one number.

    The longer side is then truncated, or with ``round`` rounded to the nearest, as mmcv does. With
    no ``size``, the longer side becomes ``max_size``.
    """

    def __init__(
        self,
        size: int | Sequence[int] | None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool = True,
        *,
        round: bool = False,
    ) -> None:
        super().__init__(
            size=size,
            interpolation=interpolation,
            max_size=max_size,
            antialias=antialias,
            round=round,
        )


@public("forkless.transforms")
class CenterCrop(Transform):
    """Cuts out the middle, after padding a smaller image with black.

    An offset that ends in a half goes to the even number, or with ``floor`` down, as in mmcv.
    """

    def __init__(self, size: int | Sequence[int], *, floor: bool = False) -> None:
        super().__init__(size=size, floor=floor)


@public("forkless.transforms")
class FiveCrop(Transform):
    """Five views: the four corners and the middle."""

    def __init__(self, size: int | Sequence[int]) -> None:
        super().__init__(size=size)


@public("forkless.transforms")
class TenCrop(Transform):
    """Ten views: those of :class:`FiveCrop`, and those of the flipped image."""

    def __init__(self, size: int | Sequence[int], vertical_flip: bool = False) -> None:
        super().__init__(size=size, vertical_flip=vertical_flip)


@public("forkless.transforms")
class SpreadCrops(Transform):
    """``count`` views at equal steps along the side that has more room."""

    def __init__(self, size: int | Sequence[int], count: int) -> None:
        super().__init__(size=size, count=count)


@public("forkless.transforms")
class MultiScaleCrop(Transform):
    """Cuts out a corner or the middle, and resizes it.

    Its height and width are ``scales`` of the shorter side, at most ``max_gap`` places apart.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scales: Sequence[float] = (1.0, 0.875, 0.75, 0.66),
        max_gap: int = 1,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
    ) -> None:
        super().__init__(size=size, scales=scales, max_gap=max_gap, interpolation=interpolation)


@public("forkless.transforms")
class RandomCrop(Transform):
    """Cuts out a part at a random place, after any padding."""

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: int | Sequence[int] = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(
            size=size,
            padding=padding,
            pad_if_needed=pad_if_needed,
            fill=fill,
            padding_mode=padding_mode,
        )


@public("forkless.transforms")
class RandomResizedCrop(Transform):
    """Cuts out a part of random area and proportions, and resizes it."""

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool = True,
    ) -> None:
        super().__init__(
            size=size, scale=scale, ratio=ratio, interpolation=interpolation, antialias=antialias
        )


class _Flip(Transform):
    p: float
    _axis: int

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=p)

    def _on_floats(self, image: UserData) -> UserData:
        if context.stream().draw() >= self.p * 2**64:
            return image
        if arrays.is_tensor(image):
            return image.flip(self._axis)
        is_last = image.ndim >= 3 and not pixels.has_channels_first(image)
        return np.flip(image, self._axis - is_last).copy()


@public("forkless.transforms")
class RandomHorizontalFlip(_Flip):
    """Swaps left and right with probability ``p``."""

    _axis = -1


@public("forkless.transforms")
class RandomVerticalFlip(_Flip):
    """Swaps top and bottom with probability ``p``."""

    _axis = -2


@public("forkless.transforms")
class Pad(Transform):
    """Adds pixels: on all sides, ``(left and right, top and bottom)``, or each side's own."""

    def __init__(
        self,
        padding: int | Sequence[int],
        fill: int | Sequence[int] = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(padding=padding, fill=fill, padding_mode=padding_mode)


@public("forkless.transforms")
class RandomRotation(Transform):
    """Rotates anticlockwise, by up to ``degrees`` either way or by ``(least, most)``."""

    def __init__(
        self,
        degrees: Range,
        interpolation: Interpolation = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__(
            degrees=degrees, interpolation=interpolation, expand=expand, center=center, fill=fill
        )


@public("forkless.transforms")
class RandomAffine(Transform):
    """Rotates clockwise, shifts, scales and shears at random, keeping the size."""

    def __init__(
        self,
        degrees: Range,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Range | None = None,
        interpolation: Interpolation = "nearest",
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__(
            degrees=degrees,
            translate=translate,
            scale=scale,
            shear=shear,
            interpolation=interpolation,
            fill=fill,
            center=center,
        )


@public("forkless.transforms")
class RandomPairShift(Transform):
    """Crops a record's two images in opposite directions, by up to ``pixels``. Flow follows."""

    def __init__(self, pixels: int) -> None:
        super().__init__(pixels=pixels)


@public("forkless.transforms")
class RandomPairRotation(Transform):
    """Rotates a record's two images by ``degrees``, and by ``difference`` against each other."""

    def __init__(
        self,
        degrees: Range,
        difference: Range,
        interpolation: Interpolation = "bilinear",
        fill: Fill = 0,
    ) -> None:
        super().__init__(
            degrees=degrees, difference=difference, interpolation=interpolation, fill=fill
        )
