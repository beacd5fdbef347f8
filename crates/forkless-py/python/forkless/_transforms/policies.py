"""Transforms that draw their steps from a learnt or a random policy."""

from __future__ import annotations

import enum

from forkless._base.types import public
from forkless._transforms.base import Fill, Transform
from forkless._transforms.steps import Interpolation


@public("forkless.transforms")
class RandAugment(Transform):
    """torchvision's: ``num_ops`` steps, drawn from 14, all of one magnitude."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: Fill = None,
    ) -> None:
        super().__init__(
            num_ops=num_ops,
            magnitude=magnitude,
            num_magnitude_bins=num_magnitude_bins,
            interpolation=interpolation,
            fill=fill,
        )


@public("forkless.transforms")
class TrivialAugmentWide(Transform):
    """One step, drawn from 14, of a random magnitude."""

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: Fill = None,
    ) -> None:
        super().__init__(
            num_magnitude_bins=num_magnitude_bins, interpolation=interpolation, fill=fill
        )


@public("forkless.transforms")
class AutoAugment(Transform):
    """One of the pairs of steps that were learnt on ``"imagenet"``, ``"cifar10"`` or ``"svhn"``."""

    def __init__(
        self,
        policy: str | enum.Enum = "imagenet",
        interpolation: Interpolation = "nearest",
        fill: Fill = None,
    ) -> None:
        policy = getattr(policy, "value", policy)
        super().__init__(policy=policy, interpolation=interpolation, fill=fill)


@public("forkless.transforms")
class TimmAugment(Transform):
    """timm's RandAugment or AutoAugment, from a policy such as ``"rand-m9-mstd0.5-inc1"``.

    Without an ``interpolation``, each step draws bilinear or bicubic.
    """

    def __init__(
        self, policy: str, interpolation: Interpolation | None = None, fill: Fill = 128
    ) -> None:
        super().__init__(policy=policy, interpolation=interpolation, fill=fill)
