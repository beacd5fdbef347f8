"""What torchvision's transforms do to a record's masks and boxes, for `lowering`."""

from __future__ import annotations

import copy
import sys

from forkless._base.inspection import library_class
from forkless._base.types import LibraryObject
from forkless._transforms.steps import Form, Step
from forkless._transforms.torchvision import RESIZES, V2, as_whole, identify, name_of

_TYPES = "torchvision.tv_tensors"


def only_tidies_boxes(transform: LibraryObject, formats: tuple[str, ...]) -> bool:
    """Whether it does what is done to a record's boxes anyway."""
    name = name_of(transform)
    if name == "SanitizeBoundingBoxes":
        return (transform.min_size, getattr(transform, "min_area", 1)) == (1, 1)
    if name == "ConvertBoundingBoxFormat":
        return set(formats) <= {str(getattr(transform.format, "value", transform.format)).lower()}
    return name == "ClampBoundingBoxes"


def crop_by_boxes(transform: LibraryObject) -> Step | None:
    if name_of(transform) != "RandomIoUCrop":
        return None
    same = ("min_scale", "max_scale", "min_aspect_ratio", "max_aspect_ratio", "trials")
    arguments = {name: getattr(transform, name) for name in same}
    return {"type": "RandomIoUCrop", "sampler_options": transform.options, **arguments}


def for_images(transform: LibraryObject, form: Form) -> LibraryObject:
    """A transform whose settings by type are reduced to what they say of a record's images."""
    kinds = [library_class("PIL.Image", "Image")] * (form is Form.PIL)
    kinds += [library_class(_TYPES, "Image"), "others"]
    fills = getattr(transform, "_fill", None)
    if isinstance(fills, dict) and fills.keys() != {"others"}:
        mask, transform = library_class(_TYPES, "Mask"), copy.copy(transform)
        of_image = next((fills[kind] for kind in kinds if kind in fills), None)
        transform._fill = {"others": of_image, mask: fills.get(mask, fills.get("others"))}
    elif name_of(transform) == "ToDtype" and _converts_only_images(transform.dtype):
        transform = copy.copy(transform)
        transform.dtype = transform.dtype[library_class(_TYPES, "Image")]
    return transform


def _converts_only_images(dtypes: LibraryObject) -> bool:
    image, torch = library_class(_TYPES, "Image"), sys.modules["torch"]
    if not isinstance(dtypes, dict) or image not in dtypes:
        return False
    own = {
        library_class(_TYPES, "Mask"): torch.int64,
        library_class(_TYPES, "BoundingBoxes"): torch.float32,
    }
    return all(kind is image or dtype in (None, own.get(kind)) for kind, dtype in dtypes.items())


def nearest_for_masks(transform: LibraryObject) -> str | None:
    version, name = identify(transform) or ("", "")
    if version != V2 or name not in RESIZES:
        return None
    given = getattr(transform.interpolation, "value", transform.interpolation)
    return "torch_exact" if given == "nearest-exact" else "torch"


def mask_fill(transform: LibraryObject) -> int | None:
    """The class that a transform which can be lowered pads a mask with, or None if it never does."""
    version, name = identify(transform) or ("", "")
    if name == "CenterCrop":
        return 0
    is_plain_crop = name == "RandomCrop" and not (transform.padding or transform.pad_if_needed)
    is_constant = getattr(transform, "padding_mode", "constant") == "constant"
    if not hasattr(transform, "fill") or is_plain_crop or not is_constant:
        return None
    fills = transform._fill if version == V2 else {"others": transform.fill}
    fill = as_whole(fills.get(library_class(_TYPES, "Mask"), fills.get("others")))
    if isinstance(fill, list) and len(fill) == 1:
        fill = fill[0]
    # A colour is no class, and torchvision refuses it for masks.
    return fill if isinstance(fill, int) else 0
