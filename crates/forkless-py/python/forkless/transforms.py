"""Image transforms with torchvision's names, arguments and defaults, run without the GIL.

In a dataset they are fused with decoding. Called directly they take a path, a file's bytes, a
PIL image, a tensor or an array. torchvision's own objects and any function may stand among them.

>>> import numpy as np
>>> Compose([Resize(8), CenterCrop(6)])(np.zeros((20, 30, 3), np.uint8)).shape
(6, 6, 3)
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from forkless import _arrays, _context, _steps
from forkless._augment import (
    AutoAugment,
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandAugment,
    RandomAdjustSharpness,
    RandomAffine,
    RandomAutocontrast,
    RandomChannelPermutation,
    RandomEqualize,
    RandomErasing,
    RandomGrayscale,
    RandomInvert,
    RandomPairRotation,
    RandomPairShift,
    RandomPosterize,
    RandomRotation,
    RandomSolarize,
    TimmAugment,
    ToBgr,
    TrivialAugmentWide,
)
from forkless._containers import EachFrame, RandomApply, RandomChoice, Views, checked
from forkless._mixing import CutMix, MixUp

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "EachFrame",
    "FiveCrop",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "MixUp",
    "MultiScaleCrop",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomPairRotation",
    "RandomPairShift",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "SpreadCrops",
    "TenCrop",
    "TimmAugment",
    "ToBgr",
    "ToTensor",
    "TrivialAugmentWide",
    "Views",
]


class InterpolationMode(enum.Enum):
    """Pillow's filters, and OpenCV's ``INTER_LINEAR``, which is bilinear without antialiasing.

    Their names, and torchvision's and Pillow's constants, work as well.
    """

    NEAREST = "nearest"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    LANCZOS = "lanczos"
    OPENCV_LINEAR = "opencv_linear"


class Compose:
    """Transforms one after another."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = checked("Compose", transforms)

    def __call__(self, image: Any) -> Any:
        if _steps.is_encoded(image):
            from forkless._functions import decode_image

            return decode_image(image, self)
        for transform in self.transforms:
            image = transform(image)
        return image

    def __repr__(self) -> str:
        return f"Compose({self.transforms!r})"


class Resize(_steps.Transform):
    """Resizes to ``(height, width)``, or the shorter side to one number.

    The longer side is then truncated, or with ``round`` rounded to the nearest, as mmcv does.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        interpolation: Any = InterpolationMode.BILINEAR,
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


class CenterCrop(_steps.Transform):
    """Cuts out the middle, after padding a smaller image with black.

    An offset that ends in a half goes to the even number, or with ``floor`` down, as in mmcv.
    """

    def __init__(self, size: int | Sequence[int], *, floor: bool = False) -> None:
        super().__init__(size=size, floor=floor)


class FiveCrop(_steps.Transform):
    """Five views: the four corners and the middle."""

    def __init__(self, size: int | Sequence[int]) -> None:
        super().__init__(size=size)


class TenCrop(_steps.Transform):
    """Ten views: those of :class:`FiveCrop`, and those of the flipped image."""

    def __init__(self, size: int | Sequence[int], vertical_flip: bool = False) -> None:
        super().__init__(size=size, vertical_flip=vertical_flip)


class SpreadCrops(_steps.Transform):
    """``count`` views at equal steps along the side that has more room."""

    def __init__(self, size: int | Sequence[int], count: int) -> None:
        super().__init__(size=size, count=count)


class MultiScaleCrop(_steps.Transform):
    """Cuts out a corner or the middle, and resizes it.

    Its height and width are ``scales`` of the shorter side, at most ``max_gap`` places apart.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scales: Sequence[float] = (1.0, 0.875, 0.75, 0.66),
        max_gap: int = 1,
        interpolation: Any = InterpolationMode.BILINEAR,
    ) -> None:
        super().__init__(size=size, scales=scales, max_gap=max_gap, interpolation=interpolation)


class RandomCrop(_steps.Transform):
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


class RandomResizedCrop(_steps.Transform):
    """Cuts out a part of random area and proportions, and resizes it."""

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Any = InterpolationMode.BILINEAR,
        antialias: bool = True,
    ) -> None:
        super().__init__(
            size=size, scale=scale, ratio=ratio, interpolation=interpolation, antialias=antialias
        )


class _Flip(_steps.Transform):
    p: float
    _axis: int

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=p)

    def _on_floats(self, image: Any) -> Any:
        if _context.stream().draw() >= self.p * 2**64:
            return image
        if _arrays.is_tensor(image):
            return image.flip(self._axis)
        is_last = image.ndim >= 3 and not _steps.has_channels_first(image)
        return np.flip(image, self._axis - is_last).copy()


class RandomHorizontalFlip(_Flip):
    """Swaps left and right with probability ``p``."""

    _axis = -1


class RandomVerticalFlip(_Flip):
    """Swaps top and bottom with probability ``p``."""

    _axis = -2


class Pad(_steps.Transform):
    """Adds pixels: on all sides, ``(left and right, top and bottom)``, or each side's own."""

    def __init__(
        self,
        padding: int | Sequence[int],
        fill: int | Sequence[int] = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(padding=padding, fill=fill, padding_mode=padding_mode)


class ToTensor(_steps.Transform):
    """Gives float32 ``[C, H, W]`` from 0 to 1."""

    def __init__(self) -> None:
        super().__init__()

    def _on_floats(self, image: Any) -> Any:
        if _arrays.is_tensor(image):
            return image
        planes = (
            image if _steps.has_channels_first(image) else np.moveaxis(np.atleast_3d(image), -1, -3)
        )
        return _arrays.from_numpy(np.ascontiguousarray(planes), _context.output())


class Normalize(_steps.Transform):
    """Subtracts ``mean`` and divides by ``std``, for each channel. It follows ``ToTensor``."""

    _follows_to_tensor = True
    mean: Sequence[float] | float
    std: Sequence[float] | float

    def __init__(
        self, mean: Sequence[float] | float, std: Sequence[float] | float, inplace: bool = False
    ) -> None:
        super().__init__(mean=mean, std=std, inplace=inplace)

    def _on_floats(self, image: Any) -> Any:
        counts = (1, np.size(self.mean), np.size(self.std))
        is_interleaved = (
            image.ndim > 2 and image.shape[-3] not in counts and max(counts) == image.shape[-1] > 1
        )

        def like_image(values: Any) -> Any:
            column = np.asarray(values, np.float64).reshape(-1 if is_interleaved else (-1, 1, 1))
            return (
                image.new_tensor(column) if _arrays.is_tensor(image) else column.astype(image.dtype)
            )

        return (image - like_image(self.mean)) / like_image(self.std)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise AttributeError(
            f"forkless.transforms has no {name!r}. torchvision's transforms and any function can "
            "stand among forkless's"
        )
