"""Runs native steps at once on one image or clip, for a transform that is called directly."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from forkless import _native
from forkless._base import arrays, context
from forkless._base.types import StrPath, UserData
from forkless._transforms import deferred
from forkless._transforms.steps import TO_TENSOR, Step, native_chain

if TYPE_CHECKING:
    from PIL.Image import Image

# A path, or a file's bytes.
Encoded: TypeAlias = StrPath | bytes | bytearray | memoryview
# One native array, or one for each view.
NativeViews: TypeAlias = _native.Array | tuple[_native.Array, ...]


def is_encoded(image: object) -> bool:
    return isinstance(image, str | os.PathLike | bytes | bytearray | memoryview)


def is_float(image: object) -> bool:
    return "float" in str(getattr(image, "dtype", ""))


def is_8_bit(image: object) -> bool:
    return arrays.is_pil_image(image) or "uint8" in str(getattr(image, "dtype", ""))


def has_channels_first(image: UserData) -> bool:
    return arrays.is_tensor(image) or (image.ndim >= 3 and image.shape[-3] in (1, 3))


def to_pil(pixels: np.ndarray) -> Image:
    from PIL import Image

    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def stack(frames: Sequence[UserData]) -> UserData:
    clip = np.stack(frames)
    return arrays.from_numpy(clip, "torch") if arrays.is_tensor(frames[0]) else clip


def decode(chain: _native.Chain, source: Encoded) -> NativeViews:
    views = load(chain, source)
    return tuple(views) if chain.has_views else views[0]


def load(chain: _native.Chain, source: Encoded) -> list[_native.Array]:
    is_path = isinstance(source, str | os.PathLike)
    return chain.on_source(os.fsdecode(source) if is_path else bytes(source), context.for_native())  # type: ignore[arg-type]


def apply(steps: list[Step], image: UserData) -> UserData:
    """Runs steps on an image, or with one draw on every frame of a clip."""
    if getattr(image, "ndim", 0) != 4:
        return _apply(steps, image, context.stream())
    seed = context.stream().draw()
    frames = [_apply(steps, frame, _native.Stream(seed), at) for at, frame in enumerate(image)]
    if isinstance(frames[0], tuple):
        return tuple(map(stack, zip(*frames, strict=True)))
    return stack(frames)


def _apply(
    steps: list[Step], image: UserData, stream: _native.Stream, position: int = 0
) -> UserData:
    """Runs steps on 8-bit pixels. The result is of the same kind, unless it is made of floats."""
    if (plan := deferred.native_plan_of(image)) and TO_TENSOR in steps:
        with contextlib.suppress(*deferred.NATIVE_FAILURES):
            chain = plan.chain(steps, "CHW")
            made = [arrays.view(view, context.output()) for view in plan.source.run(chain, stream)]
            return tuple(made) if chain.has_views else made[0]
    is_pil = arrays.is_pil_image(image)
    pixels = np.asarray(image)
    is_first = not is_pil and has_channels_first(image)
    interleaved = np.moveaxis(pixels, 0, -1) if is_first and pixels.ndim == 3 else pixels
    channels = {(): "gray", (1,): "gray", (3,): "rgb"}.get(interleaved.shape[2:])
    if (
        channels is None
        or pixels.ndim < 2
        or pixels.dtype != np.uint8
        or (is_pil and image.mode not in ("RGB", "L"))
    ):
        kind = f"mode {image.mode}" if is_pil else f"{pixels.dtype} {list(pixels.shape)}"
        raise TypeError(
            f"forkless's transforms take an 8-bit RGB or grey image or clip, not {kind}"
        )

    gives_floats = TO_TENSOR in steps
    layout = "CHW" if is_first or gives_floats else "HWC"
    chain = native_chain(steps, channels=channels, layout=layout)
    size = (interleaved.shape[0], interleaved.shape[1])
    call = (stream, context.budget()._native, None)
    data = np.ascontiguousarray(interleaved).tobytes()

    def like_image(view: _native.Array) -> UserData:
        result = np.asarray(view)
        if pixels.ndim == 2 and not gives_floats:
            result = result.squeeze(0 if layout == "CHW" else 2)
        if arrays.is_tensor(image):
            return arrays.from_numpy(result, "torch")
        if gives_floats:
            return arrays.from_numpy(result, context.output())
        return to_pil(result) if is_pil else result

    views = tuple(map(like_image, chain.on_pixels(data, size, position, call)))
    return views if chain.has_views else views[0]
