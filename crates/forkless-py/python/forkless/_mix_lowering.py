"""What the loader's ``mix`` makes of anyone's MixUp and CutMix."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from forkless import _steps, _torchvision
from forkless._inspection import is_unchanged, library_class
from forkless._mixing import CutMix, MixUp, Options, mixed_natively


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
    # The keys of masks, flow and boxes, which would no longer fit their images.
    targets: set[Any]

    def __call__(self, samples: Any) -> Any:
        batch = self.collate_fn(samples)
        if isinstance(batch, Mapping) and "label" in batch:
            if found := self.targets & batch.keys():
                raise ValueError(
                    f"mix: masks, flow and boxes cannot be mixed, but there is {found}"
                )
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
        results = (
            mixed_natively(options, pictures, labels) if options else self.mix(*pictures, labels)
        )
        for key, result in zip(keys, results, strict=True):
            mixed[key] = result
        return mixed
