"""timm's transforms as native steps, where the result is the same."""

from __future__ import annotations

import math
import sys

from forkless._base.inspection import is_unchanged, library_class
from forkless._base.types import LibraryObject
from forkless._transforms.steps import Form, NotLowered, Step, filter_name
from forkless._transforms.torchvision import to_default_dtype

_AUGMENT = "timm.data.auto_augment"
_MODULES = {
    "RandomResizedCropAndInterpolation": "timm.data.transforms",
    "MaybeToTensor": "timm.data.transforms",
    "MaybePILToTensor": "timm.data.transforms",
    "RandomErasing": "timm.data.random_erasing",
    "RandAugment": _AUGMENT,
    "AutoAugment": _AUGMENT,
    "AugmentOp": _AUGMENT,
}


def is_timms(transform: object) -> bool:
    """Whether it is exactly one of those that can be lowered."""
    name = type(transform).__name__
    return name in _MODULES and type(transform) is library_class(_MODULES[name], name)


def classes() -> list[type]:
    """Those that can be lowered, as far as they have been imported."""
    return list(filter(None, (library_class(module, name) for name, module in _MODULES.items())))


def lower(transform: LibraryObject, form: Form) -> tuple[list[Step], Form]:
    name = type(transform).__name__
    if name.startswith("Maybe") and form is not Form.PIL:
        return [], form
    if name == "RandomErasing" and form is Form.FLOATS:
        return [_erasing(transform)], form
    if name == "RandomErasing" or form is not Form.PIL:
        raise NotLowered("forkless has no native form of it here")
    if name.startswith("Maybe"):
        return (to_default_dtype(), Form.FLOATS) if name == "MaybeToTensor" else ([], Form.BYTES)
    if name == "AugmentOp":
        return [_op(transform)], form
    choice: Step = {"type": "RandomChoice"}
    if name == "RandAugment":
        weights = transform.choice_weights
        choice |= {"count": transform.num_layers, "p": weights, "replace": weights is None}
        choice["transforms"] = [_op(op) for op in transform.ops]
    elif name == "AutoAugment":
        choice["transforms"] = [
            {"type": "Compose", "transforms": [_op(op) for op in ops]} for ops in transform.policy
        ]
    else:
        crop = {key: getattr(transform, key) for key in ("size", "scale", "ratio")}
        choice["transforms"] = [
            {"type": "RandomResizedCrop", **crop, "interpolation": name}
            for name in _filters(transform.interpolation)
        ]
    return [choice], form


def _filters(interpolation: LibraryObject) -> list[str]:
    choices = interpolation if isinstance(interpolation, list | tuple) else [interpolation]
    return [filter_name(choice) for choice in choices]


def _op(op: LibraryObject) -> Step:
    timm = sys.modules[_AUGMENT]
    if type(op) is not timm.AugmentOp or not is_unchanged(op):
        raise NotLowered("one of its steps is not timm's own")
    functions = [op.aug_fn, *filter(None, [op.level_fn])]
    is_usual = (op.aug_fn, op.level_fn) == (timm.NAME_TO_OP[op.name], timm.LEVEL_TO_ARG[op.name])
    if not is_usual or any(function.__module__ != _AUGMENT for function in functions):
        raise NotLowered(f"its step {op.name} has been replaced")
    if op.name.startswith(("GaussianBlur", "Desaturate")):
        raise NotLowered(f"forkless has no native form of its step {op.name}")
    return {
        "type": "TimmOp",
        "name": op.name,
        "p": op.prob,
        "magnitude": op.magnitude,
        "magnitude_std": None if math.isinf(op.magnitude_std) else op.magnitude_std,
        "magnitude_max": op.magnitude_max or 10,
        "interpolations": _filters(op.kwargs["resample"]),
        "fill": op.kwargs["fillcolor"],
        "translate_const": op.hparams.get("translate_const"),
        "translate_pct": op.hparams.get("translate_pct", 0.45),
    }


def _erasing(erasing: LibraryObject) -> Step:
    return {
        "type": "RandomErasing",
        "p": erasing.probability,
        "scale": [erasing.min_area, erasing.max_area],
        "ratio": [math.exp(end) for end in erasing.log_aspect_ratio],
        "mode": "pixel" if erasing.per_pixel else "rand" if erasing.rand_color else "const",
        "count": [erasing.min_count, erasing.max_count],
    }
