"""`Coco`: COCO's JSON, with boxes, masks and keypoints."""

from __future__ import annotations

from collections.abc import Sequence

from forkless import _native
from forkless._base.types import Function, Json, StrPath, UserData, public
from forkless._datasets import fields
from forkless._datasets.paths import absolute
from forkless._datasets.records import Records
from forkless._transforms.steps import to_json


@public("forkless")
class Coco(Records):
    """The images of a file of COCO's annotations, with their boxes.

    A sample has ``image``, ``boxes`` (left, top, right and bottom), ``labels`` (the category ids),
    ``iscrowd``, ``image_id``, ``original_size`` and ``size``. ``classes`` has each id's name.

    Args:
        manifest: The JSON file.
        root: Where its file names start. The default is its own folder.
        transform: As for :class:`Records`, like the other keyword arguments.
        masks: Add ``masks``, uint8 ``[N, H, W]``, with 1 inside the thing of each box.
        keypoints: Add ``keypoints``, float32 ``[N, K, 3]``: x, y and a visibility.
        flip_order: Which keypoint takes each one's place in a mirror image. By default, those
            whose names differ in "left" and "right" change places.

    >>> Coco("coco.json", "photos")[0]["boxes"].tolist()
    [[5.0, 5.0, 25.0, 15.0]]
    """

    def __init__(
        self,
        manifest: StrPath,
        root: StrPath | None = None,
        transform: Function | None = None,
        *,
        masks: bool = False,
        keypoints: bool = False,
        flip_order: Sequence[int] | None = None,
        **options: UserData,
    ) -> None:
        self._source: Json = {"coco": absolute(manifest), "root": root and absolute(root)}
        # Native code reads the values, so these give only the names and the kinds.
        kinds: dict[str, object] = {
            "image": fields.Images(()),
            "boxes": fields.Boxes(None),
            "labels": fields.PerBox(None),
            "iscrowd": fields.PerBox(None),
            "image_id": [0],
            **{name: fields.Info(name) for name in ("original_size", "size")},
        }
        if masks:
            self._source["masks"] = True
            kinds["masks"] = fields.Masks(())
        if keypoints:
            self._source["keypoints"] = True
            kinds["keypoints"] = fields.Keypoints(None, per_box=True)
        if flip_order is not None:
            self._source["flip_order"] = [int(point) for point in flip_order]
        super().__init__(kinds, transform, **options)
        self.classes: list[str] = self._index.classes()

    def _read_index(self) -> _native.Columns:
        return _native.Columns(to_json(self._source), [], [])
