"""Plain functions, for use inside your own ``__getitem__``."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from forkless import _arrays, _chain, _context, _native, _steps


def image_options(
    *,
    channels: str,
    dtype: Any,
    layout: str,
    max_pixels: int | None,
    exif: bool = False,
    reduced_decode: bool = False,
) -> dict[str, Any]:
    """The keys of a config's dataset, without those that have their default."""
    if dtype is not None and not isinstance(dtype, str):
        dtype = getattr(dtype, "__name__", str(dtype).removeprefix("torch."))
    options = {"channels": channels, "exif": bool(exif), "dtype": dtype, "max_pixels": max_pixels}
    options["reduced_decode"] = bool(reduced_decode)
    options["layout"] = None if layout in ("CHW", "TCHW") else layout
    return {name: value for name, value in options.items() if value is not None}


def decode_image(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview,
    transform: Callable[[Any], Any] | None = None,
    *,
    channels: str = "rgb",
    exif: bool = False,
    dtype: Any = None,
    layout: str = "CHW",
    max_pixels: int | None = None,
    reduced_decode: bool = False,
    output: str | None = None,
) -> Any:
    """Decodes and transforms an image without holding the GIL.

    ``source`` is a path or a file's bytes. Only the part that ``transform`` needs is decoded. The
    result is uint8 ``[C, H, W]`` until a transform says otherwise: a tensor, or an array with
    ``output="numpy"``. The other arguments are as for :class:`ImageFolder`.

    >>> decode_image(b"P6 1 1 255 abc", output="numpy").ravel().tolist()
    [97, 98, 99]
    """
    if not _steps.is_encoded(source):
        raise TypeError(f"decode_image takes a path or a file's bytes, not {type(source).__name__}")
    options = image_options(
        channels=channels,
        exif=exif,
        dtype=dtype,
        layout=layout,
        max_pixels=max_pixels,
        reduced_decode=reduced_decode,
    )
    chain = _chain.split(transform, from_pillow=False, **options)
    kind = _arrays.choose_output(output) if output else _context.output()
    return chain.tail.run(_steps.decode(chain.native, source), kind)


@dataclass(frozen=True)
class Header:
    """What :func:`probe` finds."""

    width: int
    height: int
    frames: int | None = None
    fps: float | None = None


def probe(path: str | os.PathLike[str]) -> Header:
    """Finds the ``width`` and ``height`` that an image, a video or a folder of frames loads with.

    ``frames`` is the number that a video really gives, whatever its header claims, and ``fps`` their
    average rate. Where there is none, they are ``None``.

    >>> probe("photos/cats/0.jpg")
    Header(width=60, height=40, frames=None, fps=None)
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"probe takes a path, not {type(path).__name__}")
    return Header(*_native.probe(path, _context.budget()._native, _context.reader()))


def sample_rng() -> np.random.Generator:
    """The generator of the sample being loaded.

    It depends on the loader's seed, the epoch and the sample's position, so what you draw from it
    is reproducible on any number of threads. Outside a loader it follows ``torch.manual_seed``.

    >>> int(sample_rng().integers(6)) in range(6)
    True
    """
    sample = _context.current.sample
    if sample is None or _context.current.stream:
        return np.random.default_rng(_context.stream().draw())
    if sample.rng is None:
        sample.rng = np.random.default_rng(_context.stream().draw())
    return sample.rng
