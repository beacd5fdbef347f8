"""Lets the transforms in the Python part of a chain take a whole record."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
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
        per_box = [leaf.place for leaf in leaves if isinstance(leaf.field, fields.PerBox)]
        if torchvision.name_of(step) == "SanitizeBoundingBoxes":
            # It would take a mask with as many rows as there are boxes for one mask to each box.
            targets = [leaf for leaf in targets if isinstance(leaf.field, fields.Boxes)]
        return AsTvTensors(
            _for_records(step, fills, per_box),
            pictures,
            [
                (
                    t.place,
                    t.field._delivered_format() if isinstance(t.field, fields.Boxes) else None,
                )
                for t in targets
            ],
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


def _for_records(
    step: LibraryObject, fills: set[int | None], per_box: list[Place]
) -> LibraryObject:
    """A copy of a v2 transform which pads masks and drops boxes as the native steps do."""
    from torchvision import tv_tensors

    if not hasattr(step, "modules"):
        return step
    step = copy.copy(step)
    if isinstance(getattr(step, "transforms", None), list | tuple):
        step.transforms = [_for_records(inner, fills, per_box) for inner in step.transforms]
    has_one_fill = (
        isinstance(getattr(step, "_fill", None), dict) and tv_tensors.Mask not in step._fill
    )
    if has_one_fill and fills - {None}:
        if len(fills) > 1:
            raise ValueError(f"{name_of(step)} runs in Python, where all masks need the same fill")
        step._fill = {**step._fill, tv_tensors.Mask: next(iter(fills))}
    if isinstance(step, library_class(torchvision.V2, "SanitizeBoundingBoxes")):
        step._labels_getter = functools.partial(_values_of_boxes, per_box, step.labels_getter)
    return step


def _values_of_boxes(places: list[Place], getter: object, record: UserData) -> list[UserData]:
    """Every field of ``PerBox``, and what else the user's ``labels_getter`` asks for."""
    found = []
    for place in places:
        # A function of the user's may have removed the field.
        with contextlib.suppress(LookupError):
            found.append(functools.reduce(operator.getitem, place, record))
    if getter == "default":
        more = record.get("labels") if isinstance(record, dict) else None
    else:
        more = getter(record) if callable(getter) else None
    return [*found, *(more if isinstance(more, list | tuple) else [more] * (more is not None))]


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
