"""torchvision's transforms as native steps, where the result is the same."""

from __future__ import annotations

import sys

from forkless._base.inspection import library_class
from forkless._base.types import Function, LibraryObject
from forkless._transforms.steps import TO_TENSOR, Form, NotLowered, Step, filter_name

V1, V2 = "torchvision.transforms", "torchvision.transforms.v2"
# What `weights.transforms()` gives.
_PRESETS = "torchvision.transforms._presets"
_PRESET_NAMES = ("ImageClassification", "SemanticSegmentation", "ObjectDetection")

# Each one's arguments, apart from its filter.
RESIZES = {
    "Resize": "size max_size",
    "RandomResizedCrop": "size scale ratio",
    "RandomResize": "min_size max_size",
    "RandomShortestSize": "min_size max_size",
    "ScaleJitter": "target_size scale_range",
}
_CROPS = (*RESIZES, "CenterCrop", "RandomCrop", "Pad", "RandomZoomOut")
_FLIPS = ("RandomHorizontalFlip", "RandomVerticalFlip")
# Each one's arguments, and whether torchvision gives a tensor what it gives a PIL image.
_AUGMENTATIONS = {
    "FiveCrop": ("size", True),
    "TenCrop": ("size vertical_flip", True),
    "RandomRotation": ("degrees interpolation expand center fill", False),
    "RandomAffine": ("degrees translate scale shear interpolation fill center", False),
    "ColorJitter": ("brightness contrast saturation hue", True),
    "RandomPhotometricDistort": ("brightness contrast saturation hue", True),
    "Grayscale": ("num_output_channels", True),
    "RandomGrayscale": ("p", True),
    "GaussianBlur": ("kernel_size sigma", True),
    "RandomInvert": ("p", True),
    "RandomPosterize": ("bits p", True),
    "RandomSolarize": ("threshold p", True),
    "RandomAdjustSharpness": ("sharpness_factor p", False),
    "RandomAutocontrast": ("p", True),
    "RandomEqualize": ("p", True),
    "RandomChannelPermutation": ("", True),
    "RandAugment": ("num_ops magnitude num_magnitude_bins interpolation fill", False),
    "TrivialAugmentWide": ("num_magnitude_bins interpolation fill", False),
    "AutoAugment": ("interpolation fill", False),
}


def identify(transform: object) -> tuple[str, str] | None:
    """The version and name of a transform that is exactly torchvision's."""
    name = type(transform).__name__
    for version in (V1, V2):
        if type(transform) is library_class(version, name):
            return version, name
    is_preset = name in _PRESET_NAMES and type(transform) is library_class(_PRESETS, name)
    return (V1, name) if is_preset else None


def classes() -> list[type]:
    """Those that a native chain can begin with, as far as they have been imported."""
    others = (
        "Compose RandomApply RandomChoice RandomOrder RandomErasing ToTensor PILToTensor ToImage"
    )
    names = (*_CROPS, *_FLIPS, *_AUGMENTATIONS, *others.split())
    found = [library_class(version, name) for version in (V1, V2) for name in names]
    return list(filter(None, found + [library_class(_PRESETS, name) for name in _PRESET_NAMES]))


def name_of(transform: object) -> str:
    """Its name if it is exactly torchvision's, and otherwise none."""
    return type(transform).__name__ if identify(transform) else ""


def takes_pil(transform: object) -> bool:
    """Whether it turns a PIL image into a tensor."""
    return name_of(transform) in ("ToTensor", "PILToTensor", "ToImage")


def takes_tensor(transform: object) -> bool:
    """Whether it works only on tensors."""
    return name_of(transform) in ("ToDtype", "ConvertImageDtype", "RandomErasing")


def is_plain_geometry(transform: object) -> bool:
    return name_of(transform) in _CROPS + _FLIPS


def container(transform: LibraryObject) -> Step | None:
    """The step of one that holds others, without them."""
    name = name_of(transform)
    if name == "RandomOrder":
        return {"type": "RandomChoice", "count": len(transform.transforms), "replace": False}
    return {"type": name, "p": transform.p} if name in ("RandomApply", "RandomChoice") else None


def for_tensors(transform: Function) -> LibraryObject:
    """Replaces a conversion of PIL images, which would refuse the tensors of a clip or a record."""
    name = name_of(transform)
    if name == "ToTensor":
        return library_class(V1, "ConvertImageDtype")(sys.modules["torch"].float32)
    return library_class("torch.nn", "Identity")() if name == "PILToTensor" else transform


def lower(transform: LibraryObject, form: Form) -> tuple[list[Step], Form]:
    """The steps that a transform amounts to on an image of ``form``, and the form it leaves."""
    version, name = identify(transform) or ("", "")
    if name in _AUGMENTATIONS:
        return _augmentation(transform, version, name, form), form
    if name == "RandomErasing" and form is not Form.PIL:
        value = transform.value
        shows = {"mode": "pixel"} if value is None or isinstance(value, str) else {"value": value}
        return [{"type": name, **_attributes(transform, "p scale ratio"), **shows}], form
    if name in _FLIPS:
        return [{"type": name, "p": transform.p}], form
    if name in _CROPS:
        if form is Form.FLOATS:
            raise NotLowered("it works on floats here; put it before the conversion to a tensor")
        return [{"type": name, **_geometry(transform, version, name, form)}], form
    if name in _PRESET_NAMES and form is not Form.FLOATS:
        return _preset(transform, name, form), Form.FLOATS
    if name == "ToTensor" and form is Form.PIL:
        return to_default_dtype(), Form.FLOATS
    if name in ("PILToTensor", "ToImage") and form is Form.PIL:
        return [], Form.BYTES
    if name in ("ToImage", "ToPureTensor") and form is not Form.PIL:
        return [], form
    if name in ("ToDtype", "ConvertImageDtype") and form is not Form.PIL:
        if transform.dtype is sys.modules["torch"].uint8 and form is Form.BYTES:
            return [], form
        to_float32 = transform.dtype is sys.modules["torch"].float32
        if to_float32 and form is Form.FLOATS:
            return [], form
        if to_float32 and getattr(transform, "scale", True):
            return [{**TO_TENSOR, "v2": version == V2}], Form.FLOATS
    if name == "Normalize" and form is Form.FLOATS:
        return [{"type": name, "mean": transform.mean, "std": transform.std}], form
    raise NotLowered("forkless has no native form of it here")


def _preset(preset: LibraryObject, name: str, form: Form) -> list[Step]:
    if name == "ObjectDetection":
        return [TO_TENSOR]
    steps = []
    if preset.resize_size is not None:
        resize = {"size": preset.resize_size, "interpolation": _filter(preset, form)}
        steps.append({"type": "Resize", **resize})
    if name == "ImageClassification":
        steps.append({"type": "CenterCrop", "size": preset.crop_size})
    return [*steps, TO_TENSOR, {"type": "Normalize", "mean": preset.mean, "std": preset.std}]


def _filter(transform: LibraryObject, form: Form) -> str:
    name = filter_name(transform.interpolation)
    if form is Form.PIL:
        return name
    # Only there does torch's resize stay within a level or two of Pillow's.
    if name != "bilinear":
        raise NotLowered("on a tensor only bilinear is the same; put it first")
    # Up to torchvision 0.16 the default is "warn", which does not antialias.
    return name if transform.antialias not in (False, None, "warn") else "opencv_linear"


def to_default_dtype() -> list[Step]:
    """What ``ToTensor`` does."""
    torch = sys.modules["torch"]
    if torch.get_default_dtype() is not torch.float32:
        raise NotLowered("it gives torch's default dtype, which is not float32")
    return [TO_TENSOR]


def _attributes(transform: LibraryObject, names: str) -> Step:
    values = {name: getattr(transform, name) for name in names.split()}
    return {name: value for name, value in values.items() if value is not None}


def _augmentation(transform: LibraryObject, version: str, name: str, form: Form) -> list[Step]:
    names, suits_tensors = _AUGMENTATIONS[name]
    if form is Form.FLOATS or (form is Form.BYTES and not suits_tensors):
        raise NotLowered("it works on a tensor here; put it before the conversion to one")
    step = _attributes(transform, names)
    if "interpolation" in step:
        step |= {
            "interpolation": filter_name(step["interpolation"]),
            "fill": _fill(transform, version),
        }
    if name == "AutoAugment":
        policies = transform._policies if version == V2 else transform.policies
        if policies != transform._get_policies(transform.policy):
            raise NotLowered("its policies have been changed")
        step["policy"] = transform.policy.value
    if name == "RandomPhotometricDistort":
        return _distortion(step, transform.p, on_tensor=form is Form.BYTES)
    if name == "ColorJitter":
        step["on_tensor"] = form is Form.BYTES
    return [{"type": name, **step}]


def _distortion(ranges: Step, p: float, *, on_tensor: bool) -> list[Step]:
    def maybe(step: Step) -> Step:
        return {"type": "RandomApply", "transforms": [step], "p": p}

    def jitter(*names: str) -> Step:
        kind = {"type": "ColorJitter", "on_tensor": on_tensor}
        steps = [maybe(kind | {name: ranges[name]}) for name in names if name in ranges]
        return {"type": "Compose", "transforms": steps}

    orders = [jitter("contrast", "saturation", "hue"), jitter("saturation", "hue", "contrast")]
    choice = {"type": "RandomChoice", "transforms": orders}
    return [jitter("brightness"), choice, maybe({"type": "RandomChannelPermutation"})]


def _geometry(transform: LibraryObject, version: str, name: str, form: Form) -> Step:
    if name in RESIZES:
        if (version, name) == (V2, "RandomResizedCrop") and _has_stale_ratio(transform):
            raise NotLowered("its ratio was changed after it was made, which torchvision ignores")
        return _attributes(transform, RESIZES[name]) | {"interpolation": _filter(transform, form)}
    if name == "RandomZoomOut":
        return _attributes(transform, "side_range p") | {"fill": _fill(transform, version)}
    arguments = {} if name == "Pad" else {"size": transform.size}
    if name in ("RandomCrop", "Pad"):
        arguments |= _padding(transform, version, name)
    return arguments


def _has_stale_ratio(crop: LibraryObject) -> bool:
    return not crop._log_ratio.equal(crop._log_ratio.new_tensor(crop.ratio).log())


def _padding(transform: LibraryObject, version: str, name: str) -> Step:
    padding = transform.padding or 0
    arguments = {
        "padding": padding,
        "fill": _fill(transform, version),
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


def _fill(transform: LibraryObject, version: str) -> object:
    """That of an image."""
    if version != V2:
        return as_whole(transform.fill or 0)
    if transform._fill.keys() - {"others", library_class("torchvision.tv_tensors", "Mask")}:
        raise NotLowered("its fill depends on the input's type")
    return as_whole(transform._fill.get("others") or 0)


def as_whole(fill: object) -> object:
    if isinstance(fill, list | tuple):
        return [as_whole(value) for value in fill]
    return int(fill) if isinstance(fill, float) and fill.is_integer() else fill
