"""`decode_video`, which users call from their own ``__getitem__``."""

from __future__ import annotations

from collections.abc import Iterable

from forkless._base import arrays, context
from forkless._base.types import Function, UserData
from forkless._transforms import pixels
from forkless._transforms.decoding import image_options, lowered_chain
from forkless._transforms.frame_rules import Clips, Indices, Segments, Window


def decode_video(
    source: pixels.Encoded,
    frames: Iterable[int] | Indices | Segments | Window | Clips,
    transform: Function | None = None,
    *,
    channels: str = "rgb",
    dtype: object = None,
    layout: str = "TCHW",
    max_pixels: int | None = None,
    output: str | None = None,
) -> UserData:
    """Decodes and transforms a clip without holding the GIL.

    ``source`` is a path or a file's bytes. ``frames`` is a list of indices, or one of
    :mod:`forkless.frames`. The result is uint8 ``[T, C, H, W]`` until a transform says otherwise,
    and for ``Clips`` a tuple of those. The other arguments are as for :class:`VideoFolder`.
    """
    if not pixels.is_encoded(source):
        raise TypeError(f"decode_video takes a path or a file's bytes, not {type(source).__name__}")
    if not isinstance(frames, Indices | Segments | Window | Clips):
        if not isinstance(frames, Iterable):
            raise TypeError(
                f"frames is {frames!r:.100}, but must be a list of indices or one of "
                "forkless.frames, such as Segments(8)"
            )
        frames = Indices(list(frames))
    options = image_options(channels=channels, dtype=dtype, layout=layout, max_pixels=max_pixels)
    chain = lowered_chain(transform, options | {"frames": frames._table()})
    kind = arrays.choose_output(output) if output else context.output()
    fields = pixels.load(chain.native, source)
    views = len(fields) // (frames.clips if isinstance(frames, Clips) else 1)
    clips = [tuple(fields[at : at + views]) for at in range(0, len(fields), views)]
    made = [chain.tail.run(clip if chain.native.has_views else clip[0], kind) for clip in clips]
    return tuple(made) if isinstance(frames, Clips) else made[0]
