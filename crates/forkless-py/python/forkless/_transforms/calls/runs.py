"""Neighbouring steps of a library's transform, which run as one native chain."""

from __future__ import annotations

import enum
import sys
from dataclasses import dataclass, field

import numpy as np

from forkless import _native
from forkless._base import context
from forkless._base.inspection import library_class
from forkless._base.rows import BatchRows, Results
from forkless._base.types import Function, LibraryObject, UserData
from forkless._transforms import deferred, timm, torchvision
from forkless._transforms.base import is_own
from forkless._transforms.image_plans import ImagePlan, Source
from forkless._transforms.lowering import Lowering
from forkless._transforms.steps import Form, NotLowered, Step, native_chain, to_json

_FIXED = {"Resize", "CenterCrop", "Pad", "Grayscale", "ToTensor", "Normalize"}
# Pillow and torch do these for less than it costs to hand the pixels over.
_CHEAP = {"CenterCrop", "RandomCrop", "Pad", "RandomHorizontalFlip", "RandomVerticalFlip"}


class Input(enum.Enum):
    DEFERRED = enum.auto()
    PIL = enum.auto()
    ARRAY = enum.auto()
    # Tensors. The pixels of a planar one must be interleaved first.
    TENSOR = enum.auto()
    PLANAR = enum.auto()
    CLIP = enum.auto()


@dataclass
class NativeRun:
    steps: list[Step]
    # The number of the first of the transform's steps that it leaves.
    end: int
    gives_pil: bool
    # The class of `tv_tensors` that its result has.
    wrapper: type | None
    # The global generator that the library would draw from, if it draws.
    generator: str | None
    results: Results
    _chains: dict[tuple[str, bool], _native.Chain] = field(default_factory=dict)

    def _chain(self, plan: ImagePlan) -> _native.Chain:
        key = plan.source.mode, plan.source.is_upright
        if plan.steps or (chain := self._chains.get(key)) is None:
            chain = plan.chain(self.steps, "HWC" if self.gives_pil else "CHW")
            if not plan.steps:
                self._chains[key] = chain
        return chain

    def on_image(self, plan: ImagePlan, stream: _native.Stream, rows: BatchRows) -> UserData:
        if not self.gives_pil:
            row = rows.next_row(self.results)
            fields = plan.source.run(self._chain(plan), stream, row)
            return rows.tensor(self.results, fields[0] if fields else None, self.wrapper)
        pixels = np.asarray(plan.source.run(self._chain(plan), stream)[0])
        mode = "RGB" if pixels.shape[2] == 3 else "L"
        source = Source(pixels.tobytes(), mode, pixels.shape[1::-1], plan.source.info)
        return deferred.new(ImagePlan(source))

    def on_clip(self, frames: np.ndarray, stream: _native.Stream, rows: BatchRows) -> UserData:
        """A frame at a time, each with the same draw. ``frames`` are ``[T, H, W, C]``."""
        seed, count = stream.draw(), len(frames)
        row, clip = rows.next_row(self.results), None
        if row and row[2][0] != count:
            row = None
        for at, frame in enumerate(frames):
            plan = plan_of_array(frame)
            part = row and (row[0], row[1] * count + at, row[2][1:])
            if fields := plan.source.run(self._chain(plan), _native.Stream(seed), part):
                # Every frame has the shape of the first, so only that can miss the row.
                first = np.asarray(fields[0])
                clip = np.empty((count, *first.shape), first.dtype)
                clip[0], row = first, (_native.NumpyMemory(clip), 0, clip.shape)
        return rows.tensor(self.results, clip, self.wrapper)


def plan_of_array(pixels: np.ndarray) -> ImagePlan:
    """Of ``[H, W, C]``."""
    mode = "RGB" if pixels.shape[2] == 3 else "L"
    # Only the first of these two copies lets go of the GIL.
    return ImagePlan(Source(np.ascontiguousarray(pixels).tobytes(), mode, pixels.shape[1::-1]))


def longest_run(
    steps: list[Function],
    start: int,
    given: Input,
    channels: str,
    wrapper: type | None,
    may_draw: bool,
    rows: BatchRows,
) -> NativeRun | None:
    """The longest run from ``start`` on, if there is one that is worth it."""
    form = Form.PIL if given in (Input.DEFERRED, Input.PIL, Input.ARRAY) else Form.BYTES
    if given is Input.ARRAY and torchvision.name_of(steps[start]) not in ("ToTensor", "ToImage"):
        return None
    if form is Form.BYTES and getattr(steps[start], "inplace", False):
        return None
    lowering = Lowering(from_pillow=True, resizes_floats=given is Input.CLIP)
    lowered: list[Step] = []
    end, generator = start, None
    for step in steps[start:]:
        version, name = torchvision.identify(step) or ("", "")
        if is_own(step) or not _is_tested(step) or (wrapper and version != torchvision.V2):
            break
        try:
            more, after = lowering.lower(step, form)
            has_views = native_chain(lowered + more, channels=channels).has_views
        except (NotLowered, ValueError, TypeError):
            break
        draws = any(one["type"] not in _FIXED for one in more)
        if has_views or (draws and not may_draw):
            break
        if draws:
            generator = generator or ("random" if timm.is_timms(step) else "torch")
        if name == "ToImage":
            wrapper = wrapper or library_class("torchvision.tv_tensors", "Image")
        elif name == "ToPureTensor":
            wrapper = None
        lowered, form, end = lowered + more, after, end + 1
    if end == start or not _is_worth_it({step["type"] for step in lowered}, given, form):
        return None
    results = rows.results_of(to_json([given is Input.CLIP, lowered]))
    return NativeRun(lowered, end, form is Form.PIL, wrapper, generator, results)


def _is_tested(step: LibraryObject) -> bool:
    return type(step).__module__.split(".")[0] in context.LOWERED_LIBRARIES


def _is_worth_it(kinds: set[str], given: Input, result: Form) -> bool:
    if given is Input.DEFERRED:
        return bool(kinds) or result is not Form.PIL
    if given is Input.PLANAR:
        return not kinds <= _CHEAP | {"ToTensor", "Normalize", "RandomErasing"}
    return not kinds <= _CHEAP


def is_a_tensor_of_pixels(value: UserData) -> bool:
    torch = sys.modules["torch"]
    is_dense = value.dtype is torch.uint8 and value.is_cpu and value.layout is torch.strided
    shape: tuple[int, ...] = value.shape if is_dense and not value.is_nested else ()
    return len(shape) in (3, 4) and shape[-3] in (1, 3) and 0 not in shape
