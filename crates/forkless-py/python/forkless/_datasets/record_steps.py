"""Lets the transforms in the Python part of a chain take a whole record."""

from __future__ import annotations

import contextlib
import copy
from dataclasses import dataclass

from forkless._base import arrays, context
from forkless._base.inspection import is_of_a_library, library_class, name_of
from forkless._base.types import Function, LibraryObject, UserData
from forkless._datasets import fields
from forkless._datasets.columns import Leaf
from forkless._torch.padding import Place
from forkless._transforms import torchvision
from forkless._transforms.base import is_own
from forkless._transforms.lowering import Lowering
from forkless._transforms.steps import TO_TENSOR, Form, NotLowered, native_chain

_PICTURES = (fields.Images, fields.Videos)


def adapt(step: Function, leaves: list[Leaf]) -> Function:
    """A function of the user's stays as it is."""
    if not (is_own(step) or is_of_a_library(step)):
        return step
    pictures = [leaf.place for leaf in leaves if isinstance(leaf.field, _PICTURES)]
    targets = [leaf for leaf in leaves if leaf.is_target]
    v2 = library_class(torchvision.V2, "Transform")
    is_v2 = v2 is not None and isinstance(step, v2)
    if is_v2 and all(isinstance(leaf.field, fields.Masks | fields.Boxes) for leaf in targets):
        fills = {leaf.field.fill for leaf in targets if isinstance(leaf.field, fields.Masks)}
        return AsTvTensors(
            _padding_masks_with(fills, step),
            pictures,
            [(t.place, getattr(t.field, "format", None)) for t in targets],
        )
    if (len(pictures) == 1 and not targets) or _leaves_pixels_in_place(step):
        return OnPictures(torchvision.for_tensors(step), pictures)
    moved = [leaf.name for leaf in leaves if leaf.is_target or leaf.place in pictures]
    raise ValueError(
        f"{name_of(step)} would run in Python here, where it cannot move the fields "
        f"{moved} together. "
        "Use one of forkless.transforms before any step that runs in Python, or write a function "
        "that takes the record"
    )


def _padding_masks_with(fills: set[int], step: LibraryObject) -> LibraryObject:
    """A copy of a v2 transform which pads masks as the native steps do."""
    from torchvision import tv_tensors

    if not fills or not hasattr(step, "modules"):
        return step
    step = copy.copy(step)
    if isinstance(getattr(step, "transforms", None), list | tuple):
        step.transforms = [_padding_masks_with(fills, inner) for inner in step.transforms]
    if isinstance(getattr(step, "_fill", None), dict) and tv_tensors.Mask not in step._fill:
        if len(fills) > 1:
            raise ValueError(f"{name_of(step)} runs in Python, where all masks need the same fill")
        step._fill = {**step._fill, tv_tensors.Mask: min(fills)}
    return step


def _leaves_pixels_in_place(step: Function) -> bool:
    for form in Form:
        with contextlib.suppress(NotLowered, ValueError):
            steps, _ = Lowering(from_pillow=False).lower(step, form)
            before = [TO_TENSOR] * (form is Form.FLOATS)
            return not native_chain(before + steps).moves_pixels
    return False


def _change(record: UserData, place: Place, change: Function) -> None:
    try:
        for key in place[:-1]:
            record = record[key]
        value = record[place[-1]]
    except (LookupError, TypeError):
        raise ValueError(
            f"the record has lost its field {Leaf(place, None).name!r}, which a later transform "
            "needs. Put the function that renames or removes fields last"
        ) from None
    record[place[-1]] = arrays.map_leaves(change, value)


@dataclass
class OnPictures:
    step: Function
    places: list[Place]

    def __call__(self, record: UserData) -> UserData:
        seed = context.stream().draw()
        for place in self.places:
            with context.drawing_from(seed):
                _change(record, place, self.step)
        return record


@dataclass
class AsTvTensors:
    """torchvision v2 tells the fields apart by their types."""

    step: Function
    pictures: list[Place]
    # With the format of boxes, or None for a mask.
    targets: list[tuple[Place, str | None]]

    def __call__(self, record: UserData) -> UserData:
        import torch
        from torchvision import tv_tensors

        sizes = []

        def picture(pixels: UserData) -> UserData:
            sizes.append(tuple(pixels.shape[-2:]))
            return (tv_tensors.Video if pixels.ndim == 4 else tv_tensors.Image)(pixels)

        def boxes(kind: str) -> Function:
            return lambda rows: tv_tensors.BoundingBoxes(rows, format=kind, canvas_size=sizes[0])

        def plain(value: UserData) -> UserData:
            if isinstance(value, tv_tensors.TVTensor):
                return value.as_subclass(torch.Tensor)
            return value

        for place in self.pictures:
            _change(record, place, picture)
        for place, kind in self.targets:
            _change(record, place, tv_tensors.Mask if kind is None else boxes(kind))
        return arrays.map_leaves(plain, self.step(record))
