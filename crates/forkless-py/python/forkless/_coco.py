"""COCO's JSON for detection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from forkless import _fields, _native, _steps
from forkless._datasets import StrPath, absolute
from forkless._records import Records


class Coco(Records):
    """The images of a file of COCO's annotations, with their boxes.

    A sample has ``image``, ``boxes`` (left, top, right and bottom), ``labels`` (the category ids),
    ``iscrowd``, ``image_id``, ``original_size`` and ``size``. ``classes`` has each id's name.

    Args:
        manifest: The JSON file.
        root: Where its file names start. The default is its own folder.
        transform: As for :class:`Records`, like the other keyword arguments.

    >>> Coco("coco.json", "photos")[0]["boxes"].tolist()
    [[5.0, 5.0, 25.0, 15.0]]
    """

    __module__ = "forkless"

    def __init__(
        self,
        manifest: StrPath,
        root: StrPath | None = None,
        transform: Callable[[Any], Any] | None = None,
        **options: Any,
    ) -> None:
        self._source = {"coco": absolute(manifest), "root": root and absolute(root)}
        kinds = {
            "image": _fields.Images(None),
            "boxes": _fields.Boxes(None),
            "labels": _fields.PerBox(None),
            "iscrowd": _fields.PerBox(None),
            "image_id": [0],
            **{name: _fields.Info(name) for name in ("original_size", "size")},
        }
        super().__init__(kinds, transform, **options)
        self.classes: list[str] = self._index.classes()

    def _read_index(self) -> _native.Columns:
        return _native.Columns(_steps.encode(self._source), [], [])
