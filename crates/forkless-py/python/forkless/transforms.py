"""Image transforms with torchvision's names, arguments and defaults, run without the GIL.

In a dataset they are fused with decoding. Called directly they take a path, a file's bytes, a
PIL image, a tensor or an array. torchvision's own objects and any function may stand among them.

>>> import numpy as np
>>> Compose([Resize(8), CenterCrop(6)])(np.zeros((20, 30, 3), np.uint8)).shape
(6, 6, 3)
"""

from typing import TYPE_CHECKING

from forkless._transforms.colour import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomChannelPermutation,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
    ToBgr,
)
from forkless._transforms.containers import Compose, EachFrame, RandomApply, RandomChoice, Views
from forkless._transforms.detection import (
    Letterbox,
    RandomIoUCrop,
    RandomResize,
    RandomShortestSize,
    RandomZoomOut,
    ScaleJitter,
)
from forkless._transforms.floats import Normalize, RandomErasing, ToTensor
from forkless._transforms.geometry import (
    CenterCrop,
    FiveCrop,
    InterpolationMode,
    MultiScaleCrop,
    Pad,
    RandomAffine,
    RandomCrop,
    RandomHorizontalFlip,
    RandomPairRotation,
    RandomPairShift,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
    SpreadCrops,
    TenCrop,
)
from forkless._transforms.mixing import CutMix, MixUp
from forkless._transforms.policies import AutoAugment, RandAugment, TimmAugment, TrivialAugmentWide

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
    "Letterbox",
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
    "RandomIoUCrop",
    "RandomPairRotation",
    "RandomPairShift",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "ScaleJitter",
    "SpreadCrops",
    "TenCrop",
    "TimmAugment",
    "ToBgr",
    "ToTensor",
    "TrivialAugmentWide",
    "Views",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise AttributeError(
            f"forkless.transforms has no {name!r}. torchvision's transforms and any function can "
            "stand among forkless's"
        )
