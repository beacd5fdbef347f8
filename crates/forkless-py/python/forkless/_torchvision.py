"""torchvision's transforms as native steps, where the result is the same."""

from __future__ import annotations

import enum
import sys
from typing import Any

from forkless._inspection import is_unchanged, library_class
from forkless._steps import TO_TENSOR, Step, filter_name

V1, V2 = "torchvision.transforms", "torchvision.transforms.v2"


class Form(enum.Enum):
    """What an image is between two transforms."""

    PIL = enum.auto()
    BYTES = enum.auto()
    FLOATS = enum.auto()


class NotLowered(Exception):
    """Says why a step stays in Python."""


def identify(transform: Any) -> tuple[str, str] | None:
    """The version and name of a transform that is exactly torchvision's."""
    name = type(transform).__name__
    return next(((v, name) for v in (V1, V2) if type(transform) is library_class(v, name)), None)


def takes_pil(transform: Any) -> bool:
    """Whether it turns a PIL image into a tensor."""
    return (identify(transform) or ("", ""))[1] in ("ToTensor", "PILToTensor", "ToImage")


def takes_tensor(transform: Any) -> bool:
    """Whether it changes the type of a tensor."""
    return (identify(transform) or ("", ""))[1] in ("ToDtype", "ConvertImageDtype")


def for_clips(transform: Any) -> Any:
    """A clip is a tensor already, which what converts PIL images would refuse."""
    name = (identify(transform) or ("", ""))[1]
    if name == "ToTensor":
        return library_class(V1, "ConvertImageDtype")(sys.modules["torch"].float32)
    return library_class("torch.nn", "Identity")() if name == "PILToTensor" else transform


def lower(transform: Any, form: Form) -> tuple[list[Step], Form]:
    """The steps that a transform amounts to on an image of ``form``, and the form it leaves."""
    identity = identify(transform)
    if identity is None:
        raise NotLowered("forkless has no native form of it")
    if not is_unchanged(transform):
        raise NotLowered("it has a hook or a replaced method")
    version, name = identity
    if name in ("RandomHorizontalFlip", "RandomVerticalFlip"):
        return [{"type": name, "p": transform.p}], form
    if name in ("Resize", "RandomResizedCrop", "CenterCrop", "RandomCrop", "Pad"):
        if form is Form.FLOATS:
            raise NotLowered("it works on floats here; put it before the conversion to a tensor")
        return [{"type": name, **_geometry(transform, version, name, form)}], form
    if name == "ToTensor" and form is Form.PIL:
        return [TO_TENSOR], Form.FLOATS
    if name in ("PILToTensor", "ToImage") and form is Form.PIL:
        return [], Form.BYTES
    if name in ("ToImage", "ToPureTensor") and form is not Form.PIL:
        return [], form
    if name in ("ToDtype", "ConvertImageDtype") and form is not Form.PIL:
        to_float32 = transform.dtype is sys.modules["torch"].float32
        if to_float32 and form is Form.FLOATS:
            return [], form
        if to_float32 and getattr(transform, "scale", True):
            return [{**TO_TENSOR, "v2": version == V2}], Form.FLOATS
    if name == "Normalize" and form is Form.FLOATS:
        return [{"type": name, "mean": transform.mean, "std": transform.std}], form
    raise NotLowered("forkless has no native form of it here")


def _geometry(transform: Any, version: str, name: str, form: Form) -> Step:
    arguments = {} if name == "Pad" else {"size": transform.size}
    if name in ("Resize", "RandomResizedCrop"):
        arguments["interpolation"] = filter_name(transform.interpolation)
        # Only there does torch's resize stay within a level or two of Pillow's.
        if form is not Form.PIL and not (
            arguments["interpolation"] == "bilinear" and transform.antialias
        ):
            raise NotLowered("on a tensor only antialiased bilinear is the same; put it first")
    if name == "Resize":
        arguments["max_size"] = transform.max_size
    if name == "RandomResizedCrop":
        arguments |= {"scale": transform.scale, "ratio": transform.ratio}
        if version == V2 and not transform._log_ratio.equal(
            transform._log_ratio.new_tensor(transform.ratio).log()
        ):
            raise NotLowered("its ratio was changed after it was made, which torchvision ignores")
    if name in ("RandomCrop", "Pad"):
        arguments |= _padding(transform, version, name)
    return arguments


def _padding(transform: Any, version: str, name: str) -> Step:
    padding, fill = transform.padding or 0, transform.fill
    if version == V2:
        if transform._fill.keys() != {"others"}:
            raise NotLowered("its fill depends on the input's type")
        fill = transform._fill["others"]
    arguments = {
        "padding": padding,
        "fill": _whole(fill or 0),
        "padding_mode": transform.padding_mode,
    }
    if name == "RandomCrop":
        arguments["pad_if_needed"] = transform.pad_if_needed
        if version == V2 and padding:
            if transform.pad_if_needed and transform.padding_mode in ("reflect", "symmetric"):
                raise NotLowered("it mirrors for both padding and pad_if_needed")
            left, right, top, bottom = transform.padding
            arguments["padding"] = [left, top, right, bottom]
    return arguments


def _whole(fill: Any) -> Any:
    if isinstance(fill, list | tuple):
        return [_whole(value) for value in fill]
    return int(fill) if isinstance(fill, float) and fill.is_integer() else fill
