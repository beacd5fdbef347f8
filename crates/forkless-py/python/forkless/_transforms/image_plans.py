"""Says how to make an image that has not been made yet: natively, or exactly as Pillow would."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from forkless import _native
from forkless._base import context
from forkless._base.errors import BudgetError
from forkless._base.rows import Row
from forkless._base.types import Json
from forkless._transforms.steps import Step, native_chain, to_json

if TYPE_CHECKING:
    from PIL.Image import Image

CHANNELS = {"RGB": "rgb", "L": "gray"}
# A file that is used more often, as for many crops, is decoded whole and once.
_MOST_PARTIAL_DECODES = 2
_NO_LIMIT = 1 << 62


class Source:
    """Pixels in ``mode``: those of a file, which may be turned upright, or interleaved ones."""

    __slots__ = ("contents", "decodes", "has_exact_info", "info", "is_upright", "mode", "size")

    def __init__(
        self,
        contents: _native.Encoded | bytes,
        mode: str,
        size: tuple[int, int],
        info: Callable[[], Json] = dict,
        *,
        has_exact_info: bool = True,
        is_upright: bool = False,
    ) -> None:
        """``info`` gives the image's metadata without decoding it."""
        self.contents, self.mode, self.size, self.is_upright = contents, mode, size, is_upright
        self.info, self.has_exact_info = info, has_exact_info
        self.decodes = 0

    def options(self, layout: str) -> Json:
        """For a chain that is to `run` on it."""
        return {"channels": CHANNELS[self.mode], "exif": self.is_upright, "layout": layout}

    def run(
        self, chain: _native.Chain, stream: _native.Stream, row: Row | None = None
    ) -> list[_native.Array]:
        self.decodes += 1
        call = context.for_native(stream)
        try:
            return self._run(chain, call, row)
        except BudgetError:
            # The library would take more memory still, and make other draws. Like its memory, this
            # is measured and charged to the worker.
            return self._run(chain, (stream, _native.Budget(_NO_LIMIT, False), None), row)

    def _run(
        self, chain: _native.Chain, call: context.NativeCall, row: Row | None
    ) -> list[_native.Array]:
        contents = self.contents
        if not isinstance(contents, bytes):
            if self.decodes <= _MOST_PARTIAL_DECODES:
                return chain.on_source(contents, call, row)
            (whole,) = native_chain([], **self.options("HWC")).on_source(contents, call)
            contents = self.contents = np.asarray(whole).tobytes()
        return chain.on_pixels(contents, self.size[::-1], 0, call, row)


class ImagePlan:
    """A source, and the crops, resizes and flips since. Many images may share one."""

    __slots__ = ("_made", "by_pillow", "size", "source", "steps")

    def __init__(
        self,
        source: Source,
        by_pillow: Callable[[], Image] | None = None,
        steps: tuple[Step, ...] = (),
        size: tuple[int, int] | None = None,
    ) -> None:
        """``by_pillow`` gives a new image at each call. Decoded pixels need none."""
        self.source, self.by_pillow, self.steps = source, by_pillow, steps
        self.size = size or source.size
        self._made: Image | None = None

    def followed_by(
        self, step: Step, size: tuple[int, int], change: Callable[[Image], Image]
    ) -> ImagePlan:
        return ImagePlan(self.source, lambda: change(self.shared()), (*self.steps, step), size)

    def chain(self, steps: list[Step], layout: str) -> _native.Chain:
        """Its own steps, and then ``steps``."""
        options = self.source.options(layout)
        if not self.steps:
            return native_chain(steps, **options)
        # No other sample has the same crop, so it is not worth keeping.
        return _native.Chain(to_json({"transforms": [*self.steps, *steps], **options}))

    def pixels(self) -> bytes:
        """Interleaved. It raises forkless's errors."""
        if isinstance(self.source.contents, bytes) and not self.steps:
            return self.source.contents
        (result,) = self.source.run(self.chain([], "HWC"), _native.Stream(0))
        return np.asarray(result).tobytes()

    def image(self, pixels: bytes) -> Image:
        from PIL import Image

        image = Image.frombytes(self.source.mode, self.size, pixels)
        image.info = self.source.info()  # type: ignore[assignment]
        return image

    def shared(self) -> Image:
        """Pillow's image, which nobody may change."""
        if self._made is None:
            self._made = self.by_pillow() if self.by_pillow else self.image(self.pixels())
        return self._made
