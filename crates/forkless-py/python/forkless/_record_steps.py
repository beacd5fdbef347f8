"""Lets the transforms in the Python part of a chain take a whole record."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from forkless import _arrays, _context, _lowering, _steps, _torchvision
from forkless import _fields as fields
from forkless._columns import Leaf, Place
from forkless._inspection import is_of_a_library, library_class, name_of

_PICTURES = (fields.Images, fields.Videos)
_TARGETS = (fields.Masks, fields.Depths, fields.Flows, fields.Boxes, fields.Keypoints)


def adapt(step: Any, leaves: list[Leaf]) -> Callable[[Any], Any]:
    """A function of the user's stays as it is."""
    if not (_steps.is_own(step) or is_of_a_library(step)):
        function: Callable[[Any], Any] = step
        return function
    pictures = [leaf.place for leaf in leaves if isinstance(leaf.field, _PICTURES)]
    targets = [leaf for leaf in leaves if isinstance(leaf.field, _TARGETS)]
    v2 = library_class(_torchvision.V2, "Transform")
    is_v2 = v2 is not None and isinstance(step, v2)
    if is_v2 and all(isinstance(leaf.field, fields.Masks | fields.Boxes) for leaf in targets):
        fills = {leaf.field.fill for leaf in targets if isinstance(leaf.field, fields.Masks)}
        return AsTvTensors(
            _padding_masks_with(fills, step),
            pictures,
            [(t.place, getattr(t.field, "format", None)) for t in targets],
        )
    if (len(pictures) == 1 and not targets) or _leaves_pixels_in_place(step):
        return OnPictures(_torchvision.for_tensors(step), pictures)
    raise ValueError(
        f"{name_of(step)} would run in Python here, where it cannot move the fields "
        f"{[leaf.name for leaf in leaves if isinstance(leaf.field, _PICTURES + _TARGETS)]} together. "
        "Use one of forkless.transforms before any step that runs in Python, or write a function "
        "that takes the record"
    )


def _padding_masks_with(fills: set[int], step: Any) -> Any:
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


def _leaves_pixels_in_place(step: Any) -> bool:
    for form in _torchvision.Form:
        with contextlib.suppress(_torchvision.NotLowered, ValueError):
            steps, _ = _lowering.Lowering(from_pillow=False).lower(step, form)
            before = [_steps.TO_TENSOR] * (form is _torchvision.Form.FLOATS)
            return not _steps.native_chain(before + steps).moves_pixels
    return False


def _change(record: Any, place: Place, change: Callable[[Any], Any]) -> None:
    try:
        for key in place[:-1]:
            record = record[key]
        value = record[place[-1]]
    except (LookupError, TypeError):
        raise ValueError(
            f"the record has lost its field {Leaf(place, None).name!r}, which a later transform "
            "needs. Put the function that renames or removes fields last"
        ) from None
    record[place[-1]] = _arrays.map_leaves(change, value)


@dataclass
class OnPictures:
    step: Any
    places: list[Place]

    def __call__(self, record: Any) -> Any:
        seed = _context.stream().draw()
        for place in self.places:
            with _context.drawing_from(seed):
                _change(record, place, self.step)
        return record


@dataclass
class AsTvTensors:
    """torchvision v2 tells the fields apart by their types."""

    step: Any
    pictures: list[Place]
    # With the format of boxes, or None for a mask.
    targets: list[tuple[Place, str | None]]

    def __call__(self, record: Any) -> Any:
        import torch
        from torchvision import tv_tensors

        sizes = []

        def picture(pixels: Any) -> Any:
            sizes.append(tuple(pixels.shape[-2:]))
            return (tv_tensors.Video if pixels.ndim == 4 else tv_tensors.Image)(pixels)

        def boxes(kind: str) -> Callable[[Any], Any]:
            return lambda rows: tv_tensors.BoundingBoxes(rows, format=kind, canvas_size=sizes[0])

        def plain(value: Any) -> Any:
            return (
                value.as_subclass(torch.Tensor) if isinstance(value, tv_tensors.TVTensor) else value
            )

        for place in self.pictures:
            _change(record, place, picture)
        for place, kind in self.targets:
            _change(record, place, tv_tensors.Mask if kind is None else boxes(kind))
        return _arrays.map_leaves(plain, self.step(record))
