"""Any transform as native steps, where the result is the same."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from forkless import _containers, _steps, _timm, _torchvision, transforms
from forkless._inspection import forwarded_to, is_unchanged, library_class
from forkless._steps import Step
from forkless._torchvision import Form, NotLowered


def flatten(transform: Any, depth: int = 0) -> Iterator[Any]:
    """The steps inside containers, and inside wrappers that only forward."""
    kind, module = type(transform), library_class("torch.nn", "Module")
    is_module = module is not None and isinstance(transform, module)
    inner: Any = None
    if transform is None:
        return
    if not callable(transform):
        raise TypeError(f"a transform must be callable, but {transform!r:.100} is not. See Compose")
    if kind in (transforms.MixUp, transforms.CutMix):
        raise TypeError(f"{kind.__name__} works on batches. Give it to the loader, as mix=...")
    if depth > 32:
        raise ValueError("transforms are nested over 32 deep; does one contain itself?")
    if kind is transforms.Compose or _torchvision.name_of(transform) == "Compose":
        inner = transform.transforms if is_unchanged(transform) else None
    elif kind in (library_class("torch.nn", "Sequential"), library_class("torch.nn", "Identity")):
        inner = list(transform._modules.values()) if is_unchanged(transform) else None
    elif not is_module or (kind.__call__ is module.__call__ and is_unchanged(transform)):
        target = forwarded_to(transform, "forward" if is_module else "__call__")
        inner = None if target is None else [target]
    if inner is None:
        yield transform
    for step in inner or ():
        yield from flatten(step, depth + 1)


@dataclass
class Lowering:
    from_pillow: bool
    is_record: bool = False

    def lower(self, step: Any, form: Form, depth: int = 0) -> tuple[list[Step], Form]:
        """The steps that a transform amounts to on an image of ``form``, and the form it leaves."""
        if _steps.is_own(step) and isinstance(step, _containers.Container):
            return self._container(step._step(), step.transforms, form, depth)
        if _steps.is_own(step) and isinstance(step, _steps.Transform):
            return [step._step()], Form.FLOATS if type(step) is transforms.ToTensor else form
        is_timms = _timm.is_timms(step)
        if not is_timms and not _torchvision.name_of(step):
            raise NotLowered("forkless has no native form of it")
        if not is_unchanged(step):
            raise NotLowered("it has a hook or a replaced method")
        if is_timms:
            return _timm.lower(step, form)
        if settings := _torchvision.container(step):
            return self._container(settings, step.transforms, form, depth)
        if self.is_record and _torchvision.only_tidies_boxes(step):
            return [], form
        # forkless's own datasets give tensors, so nothing has to make one first.
        is_tensor = not self.from_pillow and form is Form.PIL and _torchvision.takes_tensor(step)
        return _torchvision.lower(step, Form.BYTES if is_tensor else form)

    def _container(
        self, settings: Step, children: Iterable[Any], form: Form, depth: int
    ) -> tuple[list[Step], Form]:
        are_in_turn = settings["type"] in ("RandomApply", "EachFrame")
        lowered, forms = [], [form] if settings["type"] == "RandomApply" else []
        for branch in [list(children)] if are_in_turn else [[child] for child in children]:
            steps, after = [], form
            for step in (step for child in branch for step in flatten(child, depth + 1)):
                more, after = self.lower(step, after, depth + 1)
                steps += more
            lowered.append({"type": "Compose", "transforms": steps})
            forms.append(after)
        if len(set(forms)) > 1:
            raise NotLowered("the type of its result depends on what it chooses")
        return [{**settings, "transforms": lowered}], forms[0] if forms else form
