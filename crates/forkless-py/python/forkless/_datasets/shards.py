"""`TarShards`: tar files in WebDataset's layout."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence

from forkless import _native
from forkless._base.types import Function, StrPath, UserData, public
from forkless._datasets import fields as kinds
from forkless._datasets.frame_choice import Frames
from forkless._datasets.paths import absolute
from forkless._datasets.records import Records

_EXTENSIONS: dict[type, str] = {
    kinds.Images: "jpg jpeg png webp ppm pgm pbm bmp tif tiff gif avif jp2 img image",
    kinds.Videos: "mp4 m4v mov mkv webm avi 3gp mpg mpeg ts flv wmv ogv video",
    kinds.Flows: "flo",
    kinds.Arrays: "npy",
    kinds.IntegerFiles: "cls cls2 class index inx id",
    kinds.TextFiles: "txt text transcript json",
}
_NAMES = {"mask": kinds.Masks, "depth": kinds.Depths, "flow": kinds.Flows}


@public("forkless")
class TarShards(Records):
    """Tar files in which the members of a sample share their name up to its first dot.

    Args:
        pattern: A path or an address, or a list of them, such as ``"train-{000..127}.tar"``.
        fields: From a member's extension, or several such as ``"jpg;png"``, to its name in a sample.
            ``"__key__"`` is the shared name. An entry may also be a name and a field, with the
            extension in place of its files: ``"classes": Masks("seg.png", fill=255)``. The default
            is ``{"jpg": "image", "cls": "label"}``.
        transform: As for :class:`Records`, like the other keyword arguments.
        frames: As for :class:`VideoFolder`, for members that are videos.

    >>> TarShards("train-{0..1}.tar")[1]["label"]
    1
    """

    def __init__(
        self,
        pattern: StrPath | Sequence[StrPath],
        fields: Mapping[str, UserData] | None = None,
        transform: Function | None = None,
        *,
        frames: Frames | None = None,
        **options: UserData,
    ) -> None:
        if not isinstance(fields, Mapping | None):
            raise TypeError(
                f'fields is {fields!r:.100}, but must be a dict such as {{"jpg": "image"}}. Give a '
                "transform as transform=..."
            )
        patterns = [pattern] if isinstance(pattern, str | os.PathLike) else pattern
        parts = [part for one in patterns for part in _native.Columns.split_pattern(one)]
        self._shards = [absolute(part) for part in parts]
        if not self._shards:
            raise ValueError("the list of shards is empty. Check the pattern that made it")
        named: dict[str, UserData] = {}
        for key, value in ({"jpg": "image", "cls": "label"} if fields is None else fields).items():
            name, field = (value, _field(key, value)) if isinstance(value, str) else (key, value)
            if name in named:
                raise ValueError(f'two fields are named {name!r}. For either one, write "jpg;png"')
            lacks_frames = isinstance(field, kinds.Videos) and field.frames is None
            named[name] = dataclasses.replace(field, frames=frames) if lacks_frames else field
        if frames is not None and not any(
            getattr(f, "frames", None) is frames for f in named.values()
        ):
            raise ValueError(
                "frames has no effect, as no field of videos lacks its own. Leave it out"
            )
        super().__init__(named, transform, **options)


def _field(extensions: str, name: str) -> UserData:
    if extensions == "__key__":
        return kinds.Info("key")
    last = extensions.split(";")[0].rsplit(".", 1)[-1].lower()
    kind = next((kind for kind, known in _EXTENSIONS.items() if last in known.split()), None)
    if name in _NAMES and kind in (None, kinds.Images, kinds.Arrays):
        kind = _NAMES[name]
    if kind is None:
        raise ValueError(
            f"the extension {extensions!r} does not tell what {name!r} is. Say so, as in "
            f"{{{name!r}: Images({extensions!r})}}"
        )
    return kind(extensions)
