"""Transforms that change colours and leave pixels in their places."""

from __future__ import annotations

from collections.abc import Sequence

from forkless._base.types import public
from forkless._transforms.base import Range, Transform


@public("forkless.transforms")
class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order."""

    def __init__(
        self, brightness: Range = 0, contrast: Range = 0, saturation: Range = 0, hue: Range = 0
    ) -> None:
        super().__init__(brightness=brightness, contrast=contrast, saturation=saturation, hue=hue)


@public("forkless.transforms")
class Grayscale(Transform):
    """Takes the colour out, leaving one channel or three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__(num_output_channels=num_output_channels)


@public("forkless.transforms")
class GaussianBlur(Transform):
    """Blurs with a Gaussian whose standard deviation is drawn from ``sigma``."""

    def __init__(self, kernel_size: int | Sequence[int], sigma: Range = (0.1, 2.0)) -> None:
        super().__init__(kernel_size=kernel_size, sigma=sigma)


class _ByChance(Transform):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=p)


@public("forkless.transforms")
class RandomGrayscale(Transform):
    """Takes the colour out with probability ``p``, and keeps the channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p=p)


@public("forkless.transforms")
class RandomInvert(_ByChance):
    """Makes a negative with probability ``p``."""


@public("forkless.transforms")
class RandomAutocontrast(_ByChance):
    """Stretches each channel to the full range with probability ``p``."""


@public("forkless.transforms")
class RandomEqualize(_ByChance):
    """Flattens each channel's histogram with probability ``p``."""


@public("forkless.transforms")
class RandomPosterize(Transform):
    """Keeps only the highest ``bits`` of each value with probability ``p``."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(bits=bits, p=p)


@public("forkless.transforms")
class RandomSolarize(Transform):
    """Inverts the values from ``threshold``, out of 255, upwards with probability ``p``."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(threshold=threshold, p=p)


@public("forkless.transforms")
class RandomAdjustSharpness(Transform):
    """Sharpens, or below a factor of 1 blurs, with probability ``p``."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(sharpness_factor=sharpness_factor, p=p)


@public("forkless.transforms")
class RandomChannelPermutation(Transform):
    """Puts the channels in a random order."""

    def __init__(self) -> None:
        super().__init__()


@public("forkless.transforms")
class ToBgr(Transform):
    """Swaps red and blue, which gives OpenCV's order. Put it after changes of colour."""

    def __init__(self) -> None:
        super().__init__()
