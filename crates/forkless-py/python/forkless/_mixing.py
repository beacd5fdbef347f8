"""MixUp and CutMix: forkless's own."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from forkless import _arrays, _context, _native, _steps
from forkless._inspection import library_class

Options = dict[str, Any]


class _Mix:
    def __init__(
        self, *, alpha: float = 1.0, num_classes: int, label_smoothing: float = 0.0
    ) -> None:
        self.alpha, self.num_classes, self.label_smoothing = alpha, num_classes, label_smoothing
        mixed_natively(self._options(), [], [])

    def _options(self) -> Options:
        alpha = "cutmix_alpha" if isinstance(self, CutMix) else "mixup_alpha"
        return {
            alpha: self.alpha,
            "num_classes": self.num_classes,
            "label_smoothing": self.label_smoothing,
        }

    def __call__(self, images: Any, labels: Any) -> tuple[Any, ...]:
        """Mixes a batch, and gives its labels as shares of the classes."""
        return tuple(mixed_natively(self._options(), [images], labels))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(alpha={self.alpha}, num_classes={self.num_classes})"


class MixUp(_Mix):
    """Blends each sample of a batch with the one before it. Give it to a loader as ``mix``.

    >>> _, shares = MixUp(num_classes=3)(np.zeros((2, 3, 8, 8), np.float32), [0, 2])
    >>> shares.shape
    (2, 3)
    """


class CutMix(_Mix):
    """Pastes a box of the sample before into each one. Give it to a loader as ``mix``."""


def mixed_natively(options: Options, pictures: list[Any], labels: Any) -> list[Any]:
    def described(batch: Any) -> tuple[str, Any, bytes]:
        dtype = str(batch.dtype).removeprefix("torch.")
        if dtype not in ("uint8", "float16", "bfloat16", "float32"):
            raise TypeError(f"mixing takes uint8, float16, bfloat16 or float32, not {dtype}")
        if dtype == "bfloat16":
            batch = batch.view(library_class("torch", "int16"))
        return json.dumps(dtype), tuple(batch.shape), np.asarray(batch).tobytes()

    stream = _context.stream() if pictures else _native.Stream(0)
    fields = _native.mix(
        _steps.encode(options),
        [described(batch) for batch in pictures],
        np.asarray(labels).tolist(),
        any(
            batch.ndim > 3 and batch.shape[-1] in (1, 3) and batch.shape[-3] > 4
            for batch in pictures
        ),
        stream,
        _context.budget()._native if pictures else _native.Budget(0, False),
    )
    output: _arrays.Output = "torch" if any(map(_arrays.is_tensor, pictures)) else "numpy"
    return [_arrays.view(field, output) for field in fields]
