"""forkless's MixUp and CutMix, and the native call that mixes a batch."""

from __future__ import annotations

import json

import numpy as np

from forkless import _native
from forkless._base import arrays, context
from forkless._base.inspection import library_class
from forkless._base.types import Json, Output, UserData, public
from forkless._transforms.base import ForBatches
from forkless._transforms.steps import to_json


class _Mix(ForBatches):
    def __init__(
        self, *, alpha: float = 1.0, num_classes: int | None = None, label_smoothing: float = 0.0
    ) -> None:
        self.alpha, self.num_classes, self.label_smoothing = alpha, num_classes, label_smoothing
        mixed_natively(self._options(), [], [])

    def _options(self) -> Json:
        alpha = "cutmix_alpha" if isinstance(self, CutMix) else "mixup_alpha"
        return {
            alpha: self.alpha,
            "num_classes": self.num_classes or 0,
            "label_smoothing": self.label_smoothing,
        }

    def __call__(self, images: UserData, labels: UserData) -> tuple[UserData, ...]:
        """Mixes a batch, and its labels. Whole numbers become shares of the classes."""
        return tuple(mixed_natively(self._options(), [images], labels))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(alpha={self.alpha}, num_classes={self.num_classes})"


@public("forkless.transforms")
class MixUp(_Mix):
    """Blends each sample of a batch with the one before it. Give it to a loader as ``mix``.

    >>> import numpy as np
    >>> _, shares = MixUp(num_classes=3)(np.zeros((2, 3, 8, 8), np.float32), [0, 2])
    >>> shares.shape
    (2, 3)
    """


@public("forkless.transforms")
class CutMix(_Mix):
    """Pastes a box of the sample before into each one. Give it to a loader as ``mix``."""


def _labels(labels: UserData) -> list[int] | tuple[tuple[int, ...], bytes]:
    """Classes, or else the shape and the bytes of floats."""
    is_float_tensor = arrays.is_tensor(labels) and labels.is_floating_point()
    values = np.asarray(labels.float() if is_float_tensor else labels)
    if values.ndim == 1 and (values.dtype.kind in "iu" or not values.size):
        return list(values.tolist())
    return values.shape, values.astype(np.float32).tobytes()


def mixed_natively(options: Json, pictures: list[UserData], labels: UserData) -> list[UserData]:
    """``options`` is a config's ``mix``. With no pictures, this only checks them."""

    def described(batch: UserData) -> tuple[str, tuple[int, ...], bytes]:
        dtype = str(batch.dtype).removeprefix("torch.")
        if dtype not in ("uint8", "float16", "bfloat16", "float32"):
            raise TypeError(f"mixing takes uint8, float16, bfloat16 or float32, not {dtype}")
        if dtype == "bfloat16":
            batch = batch.view(library_class("torch", "int16"))
        return json.dumps(dtype), tuple(batch.shape), np.asarray(batch).tobytes()

    def has_channels_last(batch: UserData) -> bool:
        return bool(batch.ndim > 3 and batch.shape[-1] in (1, 3) and batch.shape[-3] > 4)

    stream = context.stream() if pictures else _native.Stream(0)
    fields = _native.mix(
        to_json(options),
        [described(batch) for batch in pictures],
        _labels(labels),
        any(map(has_channels_last, pictures)),
        stream,
        context.budget()._native if pictures else _native.Budget(0, False),
    )
    output: Output = "torch" if any(map(arrays.is_tensor, pictures)) else "numpy"
    return [arrays.view(field, output) for field in fields]
