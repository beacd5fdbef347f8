"""`decode_image` and `probe`, which users call from their own ``__getitem__``."""

from __future__ import annotations

import os
from dataclasses import dataclass

from forkless import _native
from forkless._base import arrays, context
from forkless._base.flags import as_flag
from forkless._base.types import Function, Json, StrPath, UserData
from forkless._transforms import chain, pillow_decoder, pixels
from forkless._transforms.reuse import LastLowered

# A pass remembers the chains of so many transforms for each worker.
_CHAINS_KEPT = 16

if (_command := pillow_decoder.command()) is not None:
    _native.Reader.use_pillow(_command)


def image_options(
    *,
    channels: str,
    dtype: object,
    layout: str,
    max_pixels: int | None,
    exif: bool = False,
    reduced_decode: bool = False,
) -> Json:
    """The keys of a config's dataset, without those that have their default."""
    if dtype is not None and not isinstance(dtype, str):
        dtype = getattr(dtype, "__name__", str(dtype).removeprefix("torch."))
    options: Json = {"channels": channels, "dtype": dtype, "max_pixels": max_pixels}
    options["exif"] = as_flag("exif", exif)
    options["reduced_decode"] = as_flag("reduced_decode", reduced_decode)
    options["layout"] = None if layout in ("CHW", "TCHW") else layout
    return {name: value for name, value in options.items() if value is not None}


def decode_image(
    source: pixels.Encoded,
    transform: Function | None = None,
    *,
    channels: str = "rgb",
    exif: bool = False,
    dtype: object = None,
    layout: str = "CHW",
    max_pixels: int | None = None,
    reduced_decode: bool = False,
    output: str | None = None,
) -> UserData:
    """Decodes and transforms an image without holding the GIL.

    ``source`` is a path or a file's bytes. Only the part that ``transform`` needs is decoded. The
    result is uint8 ``[C, H, W]`` until a transform says otherwise: a tensor, or an array with
    ``output="numpy"``. The other arguments are as for :class:`ImageFolder`.

    >>> decode_image(b"P6 1 1 255 abc", output="numpy").ravel().tolist()
    [97, 98, 99]
    """
    if not pixels.is_encoded(source):
        raise TypeError(f"decode_image takes a path or a file's bytes, not {type(source).__name__}")
    options = image_options(
        channels=channels,
        exif=exif,
        dtype=dtype,
        layout=layout,
        max_pixels=max_pixels,
        reduced_decode=reduced_decode,
    )
    lowered = lowered_chain(transform, options)
    kind = arrays.choose_output(output) if output else context.output()
    return lowered.tail.run(pixels.decode(lowered.native, source), kind)


def lowered_chain(transform: Function | None, options: Json) -> chain.Chain:
    def split() -> chain.Chain:
        return chain.split(transform, options, from_pillow=False)

    if context.current.sample is None:
        return split()
    kept, key = context.current.sample.loading.kept, (id(transform), repr(options))
    last = kept.get(key)
    if not isinstance(last, LastLowered):
        if len(kept) >= _CHAINS_KEPT:
            return split()
        last = kept[key] = LastLowered()
    lowered: chain.Chain = last.get([transform], split)
    return lowered


@dataclass(frozen=True)
class Header:
    """What :func:`probe` finds."""

    width: int
    height: int
    frames: int | None = None
    fps: float | None = None


def probe(path: StrPath) -> Header:
    """Finds the ``width`` and ``height`` that an image, a video or a folder of frames loads with.

    ``frames`` is the number that a video really gives, whatever its header claims, and ``fps`` their
    average rate. Where there is none, they are ``None``.

    >>> probe("photos/cats/0.jpg")
    Header(width=60, height=40, frames=None, fps=None)
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"probe takes a path, not {type(path).__name__}")
    return Header(*_native.probe(path, context.budget()._native, context.reader()))
