"""Turns any transform into native steps, where the result is the same. `chain` calls it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from forkless._base.inspection import forwarded_to, is_unchanged, library_class
from forkless._base.types import Function, LibraryObject
from forkless._transforms import timm, torchvision, torchvision_fields
from forkless._transforms.base import Container, ForBatches, InOrder, Transform, is_own
from forkless._transforms.steps import TO_TENSOR, Form, NotLowered, Step, reading_a_librarys_object

MAX_DEPTH = 32


def flatten(transform: Function | None, depth: int = 0) -> Iterator[Function]:
    """The steps inside sequences, and inside wrappers that only forward."""
    if transform is None:
        return
    if not callable(transform):
        raise TypeError(f"a transform must be callable, but {transform!r:.100} is not. See Compose")
    if is_own(transform) and isinstance(transform, ForBatches):
        name = type(transform).__name__
        raise TypeError(f"{name} works on batches. Give it to the loader, as mix=...")
    if depth > MAX_DEPTH:
        raise ValueError(f"transforms are nested over {MAX_DEPTH} deep; does one contain itself?")
    inner = steps_within(transform)
    if inner is None:
        yield transform
    for step in inner or ():
        yield from flatten(step, depth + 1)


def steps_within(transform: LibraryObject) -> Iterable[Function] | None:
    """What it does nothing but call in order, or None if it may do more."""
    kind, module = type(transform), library_class("torch.nn", "Module")
    is_own_compose = is_own(transform) and issubclass(kind, InOrder)
    if is_own_compose or torchvision.name_of(transform) == "Compose":
        return transform.transforms if is_unchanged(transform) else None
    if kind in (library_class("torch.nn", "Sequential"), library_class("torch.nn", "Identity")):
        return list(transform._modules.values()) if is_unchanged(transform) else None
    is_module = module is not None and isinstance(transform, module)
    if is_module and not (kind.__call__ is module.__call__ and is_unchanged(transform)):
        return None
    target = forwarded_to(transform, "forward" if is_module else "__call__")
    return None if target is None else [target]


@dataclass(frozen=True)
class RecordFields:
    """What a record has besides its images, as far as that decides how a step is lowered."""

    # Whether it has a mask without a fill of its own, which torchvision's steps then decide.
    fills_masks: bool
    # That of each field of boxes.
    box_formats: tuple[str, ...]
    has_videos: bool


@dataclass
class Lowering:
    # Whether the dataset is a library's, which gives its transform a PIL image.
    from_pillow: bool
    record: RecordFields | None = None
    # Whether a resize may be done before a conversion to floats that precedes it, on 8-bit pixels.
    resizes_floats: bool = False
    # That of the steps so far. A native chain has only one.
    mask_fill: int | None = None
    # Likewise for the nearest filter of masks, if that is one of torch's and not Pillow's.
    nearest_for_masks: str | None = None

    def lower(self, step: LibraryObject, form: Form, depth: int = 0) -> tuple[list[Step], Form]:
        """The steps that a transform amounts to on an image of ``form``, and the form it leaves."""
        if is_own(step) and isinstance(step, Container):
            return self._container(step._step(), step.transforms, form, depth)
        if is_own(step) and isinstance(step, Transform):
            own = step._step()
            return [own], Form.FLOATS if own["type"] == TO_TENSOR["type"] else form
        with reading_a_librarys_object():
            return self._librarys_step(step, form, depth)

    def _librarys_step(
        self, step: LibraryObject, form: Form, depth: int
    ) -> tuple[list[Step], Form]:
        is_timms = timm.is_timms(step)
        if not is_timms and not torchvision.name_of(step):
            raise NotLowered("forkless has no native form of it")
        if not is_unchanged(step):
            raise NotLowered("it has a hook or a replaced method")
        if is_timms:
            return timm.lower(step, form)
        if settings := torchvision.container(step):
            return self._container(settings, step.transforms, form, depth)
        if record := self.record:
            if torchvision_fields.only_tidies_boxes(step, record.box_formats):
                return [], form
            if len(record.box_formats) == 1 and (crop := torchvision_fields.crop_by_boxes(step)):
                return [crop], form
            if not record.has_videos:
                step = torchvision_fields.for_images(step, form)
        # forkless's own datasets give tensors, so nothing has to make one first.
        is_tensor = not self.from_pillow and form is Form.PIL and torchvision.takes_tensor(step)
        if self.resizes_floats and form is Form.FLOATS and torchvision.is_plain_geometry(step):
            return torchvision.lower(step, Form.BYTES)[0], form
        lowered = torchvision.lower(step, Form.BYTES if is_tensor else form)
        if (
            record
            and record.fills_masks
            and (fill := torchvision_fields.mask_fill(step)) is not None
        ):
            if self.mask_fill not in (None, fill):
                raise NotLowered("it pads masks with another class than a step before it does")
            self.mask_fill = fill
        if record and self.nearest_for_masks is None:
            self.nearest_for_masks = torchvision_fields.nearest_for_masks(step)
        return lowered

    def _container(
        self, settings: Step, children: Iterable[Function], form: Form, depth: int
    ) -> tuple[list[Step], Form]:
        if settings["type"] in ("RandomApply", "EachFrame"):
            branches = [list(children)]
        else:
            branches = [[child] for child in children]
        lowered = []
        # RandomApply may also leave the image as it is.
        forms = [form] if settings["type"] == "RandomApply" else []
        for branch in branches:
            steps, after = [], form
            for step in (step for child in branch for step in flatten(child, depth + 1)):
                more, after = self.lower(step, after, depth + 1)
                steps += more
            lowered.append({"type": "Compose", "transforms": steps})
            forms.append(after)
        if len(set(forms)) > 1:
            raise NotLowered("the type of its result depends on what it chooses")
        return [{**settings, "transforms": lowered}], forms[0] if forms else form
