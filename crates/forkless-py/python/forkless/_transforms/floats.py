"""The conversion to floats, and the transforms that may follow it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from forkless._base import arrays, context
from forkless._base.types import UserData, public
from forkless._transforms import pixels
from forkless._transforms.base import Range, Transform
from forkless._transforms.steps import TO_TENSOR, Step


@public("forkless.transforms")
class ToTensor(Transform):
    """Gives float32 ``[C, H, W]`` from 0 to 1."""

    def __init__(self) -> None:
        super().__init__()

    def _on_floats(self, image: UserData) -> UserData:
        if arrays.is_tensor(image):
            return image
        if not pixels.has_channels_first(image):
            image = np.moveaxis(np.atleast_3d(image), -1, -3)
        return arrays.from_numpy(np.ascontiguousarray(image), context.output())


@public("forkless.transforms")
class Normalize(Transform):
    """Subtracts ``mean`` and divides by ``std``, for each channel. It follows ``ToTensor``."""

    _follows_to_tensor = True
    mean: Sequence[float] | float
    std: Sequence[float] | float

    def __init__(
        self, mean: Sequence[float] | float, std: Sequence[float] | float, inplace: bool = False
    ) -> None:
        super().__init__(mean=mean, std=std, inplace=inplace)

    def _on_floats(self, image: UserData) -> UserData:
        counts = (1, np.size(self.mean), np.size(self.std))
        is_interleaved = (
            image.ndim > 2 and image.shape[-3] not in counts and max(counts) == image.shape[-1] > 1
        )

        def like_image(values: Range) -> UserData:
            column = np.asarray(values, np.float64).reshape(-1 if is_interleaved else (-1, 1, 1))
            if arrays.is_tensor(image):
                return image.new_tensor(column)
            return column.astype(image.dtype)

        return (image - like_image(self.mean)) / like_image(self.std)


@public("forkless.transforms")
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

    def _step(self) -> Step:
        step = super()._step()
        is_noise = isinstance(step["value"], str) and step["value"] == "random"
        return step | {"value": 0, "mode": "pixel"} if is_noise else step

    def _on_floats(self, image: UserData) -> UserData:
        # Erasing a blank image that has been given a value of its own shows the box.
        blank = 2.0**127
        marked = [TO_TENSOR, {"type": "Normalize", "mean": -blank, "std": 1}, self._step()]
        drawn = np.asarray(pixels.apply(marked, np.zeros(image.shape, np.uint8)))
        if not arrays.is_tensor(image):
            return np.where(drawn == blank, image, drawn).astype(image.dtype)
        values = arrays.from_numpy(drawn, "torch")
        return image.where(values == blank, values.to(image.dtype))
