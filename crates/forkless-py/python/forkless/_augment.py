"""Warps, changes of colour, policies and erasing. ``forkless.transforms`` has them all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from forkless import _arrays, _steps
from forkless._steps import Transform

Range = float | Sequence[float]
Fill = int | Sequence[int] | None


class RandomRotation(Transform):
    """Rotates anticlockwise, by up to ``degrees`` either way or by ``(least, most)``."""

    def __init__(
        self,
        degrees: Range,
        interpolation: Any = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__(
            degrees=degrees, interpolation=interpolation, expand=expand, center=center, fill=fill
        )


class RandomAffine(Transform):
    """Rotates clockwise, shifts, scales and shears at random, keeping the size."""

    def __init__(
        self,
        degrees: Range,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Range | None = None,
        interpolation: Any = "nearest",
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


class RandomPairShift(Transform):
    """Crops a record's two images in opposite directions, by up to ``pixels``. Flow follows."""

    def __init__(self, pixels: int) -> None:
        super().__init__(pixels=pixels)


class RandomPairRotation(Transform):
    """Rotates a record's two images by ``degrees``, and by ``difference`` against each other."""

    def __init__(
        self, degrees: Range, difference: Range, interpolation: Any = "bilinear", fill: Fill = 0
    ) -> None:
        super().__init__(
            degrees=degrees, difference=difference, interpolation=interpolation, fill=fill
        )


class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order."""

    def __init__(
        self, brightness: Range = 0, contrast: Range = 0, saturation: Range = 0, hue: Range = 0
    ) -> None:
        super().__init__(brightness=brightness, contrast=contrast, saturation=saturation, hue=hue)


class Grayscale(Transform):
    """Takes the colour out, leaving one channel or three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__(num_output_channels=num_output_channels)


class GaussianBlur(Transform):
    """Blurs with a Gaussian whose standard deviation is drawn from ``sigma``."""

    def __init__(self, kernel_size: int | Sequence[int], sigma: Range = (0.1, 2.0)) -> None:
        super().__init__(kernel_size=kernel_size, sigma=sigma)


class _ByChance(Transform):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=p)


class RandomGrayscale(Transform):
    """Takes the colour out with probability ``p``, and keeps the channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p=p)


class RandomInvert(_ByChance):
    """Makes a negative with probability ``p``."""


class RandomAutocontrast(_ByChance):
    """Stretches each channel to the full range with probability ``p``."""


class RandomEqualize(_ByChance):
    """Flattens each channel's histogram with probability ``p``."""


class RandomPosterize(Transform):
    """Keeps only the highest ``bits`` of each value with probability ``p``."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(bits=bits, p=p)


class RandomSolarize(Transform):
    """Inverts the values from ``threshold``, out of 255, upwards with probability ``p``."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(threshold=threshold, p=p)


class RandomAdjustSharpness(Transform):
    """Sharpens, or below a factor of 1 blurs, with probability ``p``."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(sharpness_factor=sharpness_factor, p=p)


class RandomChannelPermutation(Transform):
    """Puts the channels in a random order."""

    def __init__(self) -> None:
        super().__init__()


class ToBgr(Transform):
    """Swaps red and blue, which gives OpenCV's order. Put it after changes of colour."""

    def __init__(self) -> None:
        super().__init__()


class RandAugment(Transform):
    """torchvision's: ``num_ops`` steps, drawn from 14, all of one magnitude."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Any = "nearest",
        fill: Fill = None,
    ) -> None:
        super().__init__(
            num_ops=num_ops,
            magnitude=magnitude,
            num_magnitude_bins=num_magnitude_bins,
            interpolation=interpolation,
            fill=fill,
        )


class TrivialAugmentWide(Transform):
    """One step, drawn from 14, of a random magnitude."""

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: Any = "nearest", fill: Fill = None
    ) -> None:
        super().__init__(
            num_magnitude_bins=num_magnitude_bins, interpolation=interpolation, fill=fill
        )


class AutoAugment(Transform):
    """One of the pairs of steps that were learnt on ``"imagenet"``, ``"cifar10"`` or ``"svhn"``."""

    def __init__(
        self, policy: Any = "imagenet", interpolation: Any = "nearest", fill: Fill = None
    ) -> None:
        policy = getattr(policy, "value", policy)
        super().__init__(policy=policy, interpolation=interpolation, fill=fill)


class TimmAugment(Transform):
    """timm's RandAugment or AutoAugment, from a policy such as ``"rand-m9-mstd0.5-inc1"``.

    Without an ``interpolation``, each step draws bilinear or bicubic.
    """

    def __init__(self, policy: str, interpolation: Any = None, fill: Fill = 128) -> None:
        super().__init__(policy=policy, interpolation=interpolation, fill=fill)


class RandomErasing(Transform):
    """Overwrites a random box with ``value``, or with normal noise if that is ``"random"``.

    Only ``ToTensor`` and ``Normalize`` may follow it.
    """

    _follows_to_tensor = True

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Range | str = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p=p, scale=scale, ratio=ratio, value=value, inplace=inplace)

    def _step(self) -> _steps.Step:
        step = super()._step()
        is_noise = isinstance(step["value"], str) and step["value"] == "random"
        return step | {"value": 0, "mode": "pixel"} if is_noise else step

    def _on_floats(self, image: Any) -> Any:
        # Erasing a blank image that has been given a value of its own shows the box.
        blank = 2.0**127
        marked = [_steps.TO_TENSOR, {"type": "Normalize", "mean": -blank, "std": 1}, self._step()]
        drawn = np.asarray(_steps.apply(marked, np.zeros(image.shape, np.uint8)))
        if not _arrays.is_tensor(image):
            return np.where(drawn == blank, image, drawn).astype(image.dtype)
        values = _arrays.from_numpy(drawn, "torch")
        return image.where(values == blank, values.to(image.dtype))
