"""Stands in for a call of one of torchvision's or timm's transforms in a worker.

Steps that have a native form run as one chain. Any other runs as it is, between two such chains.
"""

from __future__ import annotations

import sys

import numpy as np

from forkless import _native
from forkless._base import context
from forkless._base.inspection import library_class
from forkless._base.types import Function, LibraryObject, UserData
from forkless._transforms import deferred
from forkless._transforms.calls import pillow, runs
from forkless._transforms.calls.runs import Input, NativeRun
from forkless._transforms.image_plans import CHANNELS, ImagePlan, Source
from forkless._transforms.lowering import flatten
from forkless._transforms.reuse import Watch

# Code that makes its transforms for each sample would otherwise fill the memory with them.
_MOST_KEPT = 64
# Up to so many values, interleaving a planar tensor costs nothing to speak of.
_SMALL_TENSOR = 3 * 128 * 128
_NO_DRAWS = 0


def call(
    transform: LibraryObject, original: Function, *inputs: UserData, **options: UserData
) -> UserData:
    sample = context.current.sample
    calls = sample and sample.loading.calls
    if not (sample and calls) or len(inputs) != 1 or options:
        return original(*inputs, **options)
    if (found := _look_at(inputs[0])) is None:
        return original(*inputs)
    stand_in = calls.stand_ins.get(id(transform))
    if not isinstance(stand_in, _StandIn) or stand_in.watch.has_changed():
        try:
            stand_in = _StandIn(transform)
        except (TypeError, ValueError):
            return original(*inputs)
        if len(calls.stand_ins) >= _MOST_KEPT:
            calls.stand_ins.clear()
        calls.stand_ins[id(transform)] = stand_in
    return stand_in.run(inputs[0], found, original, sample, calls)


# The kind of an input, its channels, and its class of `tv_tensors`.
_Found = tuple[Input, str, type | None]


def _look_at(value: UserData) -> _Found | None:
    """None unless it is 8-bit pixels."""
    kind = type(value)
    if isinstance(value, deferred.Deferred):
        channels = CHANNELS.get(value.mode)
        return (Input.DEFERRED, channels, None) if channels else None
    if kind is np.ndarray:
        is_pixels = value.dtype.char == "B" and value.ndim == 3 and value.size
        channels = {1: "gray", 3: "rgb"}.get(value.shape[2]) if is_pixels else None
        return (Input.ARRAY, channels, None) if channels else None
    if kind.__module__.startswith("PIL.") and isinstance(value, sys.modules["PIL.Image"].Image):
        is_known = "PIL" in context.LOWERED_LIBRARIES and value.mode in CHANNELS and min(value.size)
        return (Input.PIL, CHANNELS[value.mode], None) if is_known else None
    is_plain = kind is library_class("torch", "Tensor")
    wrappers = (library_class("torchvision.tv_tensors", name) for name in ("Image", "Video"))
    if not ((is_plain or kind in wrappers) and runs.is_a_tensor_of_pixels(value)):
        return None
    if value.ndim == 4:
        given = Input.CLIP
    elif value.stride(0) == 1 or value.numel() <= _SMALL_TENSOR:
        given = Input.TENSOR
    else:
        given = Input.PLANAR
    return given, "rgb" if value.shape[-3] == 3 else "gray", None if is_plain else kind


class _StandIn:
    def __init__(self, transform: LibraryObject) -> None:
        self._transform, self._steps = transform, list(flatten(transform))
        self._runs: dict[tuple[int, _Found, bool], NativeRun | None] = {}
        self.watch = Watch([transform], with_classes=False)

    def run(
        self,
        value: UserData,
        found: _Found | None,
        original: Function,
        sample: context.Sample,
        calls: context.Calls,
    ) -> UserData:
        at, steps = 0, self._steps
        while at < len(steps):
            # Code that has seeded a generator expects the library's own draws, as for a mask.
            may_draw = calls.rules.may_draw and not sample.seeded
            run = found and self._run_from(at, found, may_draw, calls)
            if run and found and (result := _try(run, value, found[0], calls)) is not None:
                value, at = result, run.end
            else:
                step = steps[at]
                calls.unlowered_steps.add(type(step).__name__)
                value, at = (original if step is self._transform else step)(value), at + 1
            found = _look_at(value) if at < len(steps) else None
        return value

    def _run_from(
        self, at: int, found: _Found, may_draw: bool, calls: context.Calls
    ) -> NativeRun | None:
        key = at, found, may_draw
        try:
            return self._runs[key]
        except KeyError:
            return self._runs.setdefault(
                key, runs.longest_run(self._steps, at, *found, may_draw, calls.rows)
            )


def _try(run: NativeRun, value: UserData, given: Input, calls: context.Calls) -> UserData:
    """None if it fails. The library then runs, and raises what it would."""
    plan = None if given is Input.CLIP else _plan_of(value, given)
    if run.generator is None:
        stream = _native.Stream(_NO_DRAWS)
    elif run.generator in calls.seeded_for_samples:
        stream = context.stream()
    else:
        stream = _native.Stream(context.draw_from(run.generator))
    try:
        if plan is None:
            return run.on_clip(value.numpy().transpose(0, 2, 3, 1), stream, calls.rows)
        result = run.on_image(plan, stream, calls.rows)
    except deferred.NATIVE_FAILURES:
        return None
    return result if not run.gives_pil or pillow.may_defer(calls) else deferred.make(result)


def _plan_of(value: UserData, given: Input) -> ImagePlan | None:
    if given is Input.DEFERRED:
        return deferred.plan_of(value)
    if given is Input.PIL:
        pixels = value.tobytes()
        return ImagePlan(Source(pixels, value.mode, value.size, value.info.copy().copy))
    return runs.plan_of_array(value if given is Input.ARRAY else value.numpy().transpose(1, 2, 0))
