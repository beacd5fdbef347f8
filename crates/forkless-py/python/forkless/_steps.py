"""What forkless's own transforms have in common: each is one step of a native chain."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from forkless import _arrays, _context, _native

Step = dict[str, Any]
TO_TENSOR: Step = {"type": "ToTensor"}

_FILTERS_BY_NUMBER = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


def filter_name(interpolation: Any) -> str:
    """From a name, torchvision's enumeration or Pillow's."""
    value = getattr(interpolation, "value", interpolation)
    name = _FILTERS_BY_NUMBER.get(value, str(value).lower())
    # On Pillow's images torchvision's two are the same.
    return "nearest" if name == "nearest-exact" else name


def _to_json(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise ValueError(f"{value!r} is not a number or a list of numbers")
    return value.tolist()


def native_chain(steps: list[Step], **options: Any) -> _native.Chain:
    """Raises ValueError if the steps cannot work. ``options`` are keys of a config's dataset."""
    return _parse(encode({"transforms": steps, **options}))


encode = json.JSONEncoder(default=_to_json).encode
_parse = functools.lru_cache(maxsize=256)(_native.Chain)


def is_own(transform: Any) -> bool:
    """Whether it is exactly one of forkless's classes."""
    return type(transform).__module__.startswith("forkless.")


def is_encoded(image: object) -> bool:
    """A path, or a file's bytes."""
    return isinstance(image, str | os.PathLike | bytes | bytearray | memoryview)


def decode(chain: _native.Chain, source: Any) -> Any:
    """A native array, or a tuple with one for each view."""
    if isinstance(source, str | os.PathLike):
        views = chain.on_file(source, _context.for_native())
    else:
        views = chain.on_encoded(bytes(source), _context.for_native())
    return tuple(views) if chain.has_views else views[0]


def has_channels_first(image: Any) -> bool:
    return _arrays.is_tensor(image) or (image.ndim >= 3 and image.shape[-3] in (1, 3))


def apply(steps: list[Step], image: Any) -> Any:
    """Runs steps on an image, or with one draw on every frame of a clip."""
    if getattr(image, "ndim", 0) != 4:
        return _apply(steps, image, _context.stream())
    seed = _context.stream().draw()
    frames = [_apply(steps, frame, _native.Stream(seed), at) for at, frame in enumerate(image)]
    return (
        tuple(map(stack, zip(*frames, strict=True)))
        if isinstance(frames[0], tuple)
        else stack(frames)
    )


def stack(frames: Sequence[Any]) -> Any:
    clip = np.stack(frames)
    return _arrays.from_numpy(clip, "torch") if _arrays.is_tensor(frames[0]) else clip


def _apply(steps: list[Step], image: Any, stream: _native.Stream, position: int = 0) -> Any:
    """Runs steps on 8-bit pixels. The result is of the same kind, unless it is made of floats."""
    is_pil = _arrays.is_pil_image(image)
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
    context = (stream, _context.budget()._native, None)

    def like_image(view: _native.Array) -> Any:
        result = np.asarray(view)
        if pixels.ndim == 2 and not gives_floats:
            result = result.squeeze(0 if layout == "CHW" else 2)
        if _arrays.is_tensor(image):
            return _arrays.from_numpy(result, "torch")
        if gives_floats:
            return _arrays.from_numpy(result, _context.output())
        return to_pil(result) if is_pil else result

    views = tuple(map(like_image, chain.on_pixels(interleaved.tobytes(), size, position, context)))
    return views if chain.has_views else views[0]


def to_pil(pixels: Any) -> Any:
    from PIL import Image

    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def is_float(image: Any) -> bool:
    return "float" in str(getattr(image, "dtype", ""))


class Transform:
    """Its attributes are the step's arguments, read afresh for every pass."""

    _follows_to_tensor = False

    def __init__(self, **arguments: Any) -> None:
        vars(self).update(arguments)
        name = type(self).__name__
        try:
            native_chain([TO_TENSOR] * self._follows_to_tensor + [self._step()])
        except ValueError as error:
            raise ValueError(f"{self!r}: {str(error).split(f'{name}: ')[-1]}") from None

    def _step(self) -> Step:
        step = {name: value for name, value in vars(self).items() if value is not None}
        step.pop("inplace", None)
        if "interpolation" in step:
            step["interpolation"] = filter_name(step["interpolation"])
        if not step.pop("antialias", True) and step["interpolation"] != "nearest":
            if step["interpolation"] not in ("bilinear", "opencv_linear"):
                raise ValueError("antialias can be turned off only for bilinear interpolation")
            step["interpolation"] = "opencv_linear"
        own = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("forkless."))
        return {"type": own.__name__, **step}

    def __call__(self, image: Any) -> Any:
        """Takes a path, a file's bytes, a PIL image, a tensor, an array, or a tuple of views."""
        if is_encoded(image):
            views = decode(native_chain([self._step()]), image)
            return _arrays.map_leaves(lambda view: _arrays.view(view, _context.output()), views)
        if isinstance(image, tuple):
            return tuple(map(self, image))
        return self._on_floats(image) if is_float(image) else apply([self._step()], image)

    def _on_floats(self, image: Any) -> Any:
        raise TypeError(f"{self!r} works on 8-bit pixels, so put it before ToTensor")

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"
