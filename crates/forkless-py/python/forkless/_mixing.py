"""MixUp and CutMix: forkless's own, and what the loader's ``mix`` makes of anyone's."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from forkless import _arrays, _context, _native, _steps, _torchvision
from forkless._inspection import is_unchanged, library_class

Options = dict[str, Any]


class _Mix:
    def __init__(
        self, *, alpha: float = 1.0, num_classes: int, label_smoothing: float = 0.0
    ) -> None:
        self.alpha, self.num_classes, self.label_smoothing = alpha, num_classes, label_smoothing
        _mixed(self._options(), [], [])

    def _options(self) -> Options:
        alpha = "cutmix_alpha" if isinstance(self, CutMix) else "mixup_alpha"
        return {
            alpha: self.alpha,
            "num_classes": self.num_classes,
            "label_smoothing": self.label_smoothing,
        }

    def __call__(self, images: Any, labels: Any) -> tuple[Any, ...]:
        """Mixes a batch, and gives its labels as shares of the classes."""
        return tuple(_mixed(self._options(), [images], labels))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(alpha={self.alpha}, num_classes={self.num_classes})"


class MixUp(_Mix):
    """Blends each sample of a batch with the one before it. Give it to a loader as ``mix``."""


class CutMix(_Mix):
    """Pastes a box of the sample before into each one. Give it to a loader as ``mix``."""


def _mixed(options: Options, pictures: list[Any], labels: Any) -> list[Any]:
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


def lower(mix: Any) -> Options | None:
    """The ``mix`` of a config that does the same, if there is one."""
    name = type(mix).__name__ if _steps.is_own(mix) else _torchvision.name_of(mix)
    if not hasattr(mix, "__dict__") or not is_unchanged(mix):
        return None
    if type(mix) is library_class("timm.data.mixup", "Mixup"):
        return _timms(mix)
    if type(mix) in (MixUp, CutMix):
        return dict(mix._options())
    if name in ("MixUp", "CutMix") and mix.num_classes:
        return {f"{name.lower()}_alpha": mix.alpha, "num_classes": mix.num_classes}
    inner = (
        [lower(step) for step in mix.transforms] if name in ("RandomApply", "RandomChoice") else []
    )
    if name == "RandomApply" and len(inner) == 1 and inner[0]:
        return inner[0] | {"p": inner[0].get("p", 1) * mix.p}
    if name != "RandomChoice" or len(inner) != 2 or not (inner[0] and inner[1]):
        return None
    both, weights = inner[0] | inner[1], mix.p or [1, 1]
    if both != inner[1] | inner[0] or inner[0].keys() ^ inner[1].keys() != {
        "mixup_alpha",
        "cutmix_alpha",
    }:
        return None
    return both | {"cutmix_share": weights["cutmix_alpha" in inner[1]] / sum(weights)}


def _timms(mix: Any) -> Options | None:
    is_plain = mix.mode == "batch" and mix.correct_lam and mix.cutmix_minmax is None
    if not is_plain or getattr(mix, "multi_label", False):
        return None
    same = ("num_classes", "mixup_alpha", "cutmix_alpha", "label_smoothing")
    return {name: getattr(mix, name) for name in same} | {
        "p": mix.mix_prob if mix.mixup_enabled else 0,
        "cutmix_share": mix.switch_prob,
        "reverse": True,
    }


@dataclass
class MixAfter:
    """A collate function, and then the loader's ``mix``."""

    collate_fn: Callable[[Any], Any]
    mix: Any

    def __call__(self, samples: Any) -> Any:
        batch = self.collate_fn(samples)
        if isinstance(batch, Mapping) and "label" in batch:
            mixed: Any = dict(batch)
            keys: list[Any] = [
                key for key, value in batch.items() if getattr(value, "ndim", 0) > 3
            ] + ["label"]
        elif isinstance(batch, list | tuple) and len(batch) > 1:
            mixed, keys = list(batch), [0, 1]
        else:
            raise TypeError('mix takes batches of (images, labels), or dicts with the key "label"')
        *pictures, labels = (mixed[key] for key in keys)
        options = lower(self.mix)
        results = _mixed(options, pictures, labels) if options else self.mix(*pictures, labels)
        for key, result in zip(keys, results, strict=True):
            mixed[key] = result
        return mixed
