"""What the loader's ``mix`` makes of forkless's, torchvision's and timm's MixUp and CutMix."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

from forkless._base.inspection import is_unchanged, library_class
from forkless._base.types import Function, Json, LibraryObject, UserData
from forkless._transforms import torchvision
from forkless._transforms.base import is_own
from forkless._transforms.mixing import CutMix, MixUp, mixed_natively


def lower(mix: LibraryObject) -> Json | None:
    """The ``mix`` of a config that does the same, if there is one."""
    name = type(mix).__name__ if is_own(mix) else torchvision.name_of(mix)
    if not hasattr(mix, "__dict__") or not is_unchanged(mix):
        return None
    if type(mix) is library_class("timm.data.mixup", "Mixup"):
        return _timms(mix)
    if type(mix) in (MixUp, CutMix):
        return dict(mix._options())
    if name in ("MixUp", "CutMix"):
        return {f"{name.lower()}_alpha": mix.alpha, "num_classes": mix.num_classes or 0}
    if name == "RandomApply" and len(mix.transforms) == 1 and (inner := lower(mix.transforms[0])):
        return inner | {"p": inner.get("p", 1) * mix.p}
    if name == "RandomChoice" and len(mix.transforms) == 2:
        return _either(lower(mix.transforms[0]), lower(mix.transforms[1]), mix.p or [1, 1])
    return None


def _either(first: Json | None, second: Json | None, weights: list[float]) -> Json | None:
    """A random choice of one MixUp and one CutMix whose other settings are the same."""
    if not (first and second) or first.keys() ^ second.keys() != {"mixup_alpha", "cutmix_alpha"}:
        return None
    if first | second != second | first:
        return None
    cutmix_weight = weights[1] if "cutmix_alpha" in second else weights[0]
    return first | second | {"cutmix_share": cutmix_weight / sum(weights)}


def _timms(mix: LibraryObject) -> Json | None:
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

    collate_fn: Function
    mix: Callable[..., UserData]
    # The keys of masks, flow and boxes, which would no longer fit their images.
    targets: set[Hashable]

    def __call__(self, samples: UserData) -> UserData:
        batch = self.collate_fn(samples)
        if isinstance(batch, Mapping) and "label" in batch:
            if found := self.targets & batch.keys():
                raise ValueError(
                    f"mix: masks, flow and boxes cannot be mixed, but there is {found}"
                )
            mixed: UserData = dict(batch)
            keys = [key for key, value in batch.items() if getattr(value, "ndim", 0) > 3]
            keys.append("label")
        elif isinstance(batch, list | tuple) and len(batch) > 1:
            mixed, keys = list(batch), [0, 1]
        else:
            raise TypeError('mix takes batches of (images, labels), or dicts with the key "label"')
        *pictures, labels = (mixed[key] for key in keys)
        if options := lower(self.mix):
            results = mixed_natively(options, pictures, labels)
        else:
            results = self.mix(*pictures, labels)
        for key, result in zip(keys, results, strict=True):
            mixed[key] = result
        return mixed
