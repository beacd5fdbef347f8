"""The kinds of field that :class:`forkless.Records` has.

Wherever a field takes ``files``, they are a list of paths, one of forkless's datasets, a manifest,
a folder, or a pattern with a ``*`` in the file's name. Folders and patterns are paired: by the
files' stems, or by what the ``*`` stands for.

>>> from forkless import Records, transforms
>>> fields = {"image": Images("photos/cats"), "mask": Masks("masks"), "at": Info("index")}
>>> fields |= {"boxes": Boxes([[[0, 0, 30, 20]]] * 2), "labels": PerBox([[7]] * 2)}
>>> record = Records(fields, transforms.Resize(20))[1]
>>> tuple(record["mask"].shape), record["boxes"].tolist(), record["at"]
((20, 30), [[0.0, 0.0, 15.0, 10.0]], 1)
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, TypeAlias

from forkless._base.types import Json, StrPath, UserData, public
from forkless._datasets.frame_choice import Frames
from forkless._datasets.labelled import Labelled

# Paths, one of forkless's datasets, a manifest, a folder or a pattern.
Files: TypeAlias = StrPath | Iterable[StrPath] | Labelled


class Field:
    """The base of them all. Its attributes are the keys of a config's field."""

    # Whether transforms move it along with the pictures.
    _is_target: ClassVar[bool] = False

    def _kind(self) -> str:
        """Its ``type`` in a config, which a user's subclass inherits."""
        own = (kind for kind in type(self).__mro__ if kind.__module__.split(".")[0] == "forkless")
        return next(own).__name__


@public("forkless")
@dataclass(eq=False, repr=False)
class Images(Field):
    """Images, in the records' channels, type and layout.

    With a ``scale``, they are so many times as large as the record's other pictures, before the
    transforms and after them, as for super-resolution.
    """

    files: Files
    _: KW_ONLY
    scale: int = 1


@public("forkless")
@dataclass(eq=False, repr=False)
class Videos(Field):
    """Clips of videos or of folders of frames. ``frames`` is as for :class:`VideoFolder`.

    ``start`` and ``end`` are seconds, one for each sample, and ``frames`` sees only that segment.
    """

    files: Files
    frames: Frames | None = None
    start: Iterable[float | None] | None = None
    end: Iterable[float | None] | None = None


@dataclass(eq=False, repr=False)
class Windows(Videos):
    """A sample for each window of the videos."""

    windows: Json | None = None

    def _kind(self) -> str:
        return "Videos"


@public("forkless")
@dataclass(eq=False, repr=False)
class Masks(Field):
    """Each pixel's class, as int64 ``[H, W]``. ``fill`` is the class wherever a mask is padded.

    Without it, torchvision's transforms pad with their own ``fill``, and all else with 0.
    ``remap`` gives stored classes new numbers. With ``resize=False`` a mask keeps its own size.
    """

    _is_target = True
    files: Files
    _: KW_ONLY
    fill: int | None = None
    remap: Mapping[int, int] | None = None
    resize: bool = True


@public("forkless")
@dataclass(eq=False, repr=False)
class Depths(Field):
    """Each pixel's depth times ``scale``, as float32 ``[H, W]``. It is 0 wherever it is padded."""

    _is_target = True
    files: Files
    _: KW_ONLY
    scale: float = 1.0


@public("forkless")
@dataclass(eq=False, repr=False)
class Flows(Field):
    """The flow from the record's first image to its second, times ``scale``: float32 ``[2, H, W]``.

    ``valid`` is a key for one more field, bool ``[H, W]``, which says where there is a vector.
    Files with unknown vectors need it.
    """

    _is_target = True
    files: Files
    _: KW_ONLY
    scale: float = 1.0
    valid: str | None = None


@public("forkless")
@dataclass(eq=False, repr=False)
class Arrays(Field):
    """``.npy`` files, which transforms leave alone. Whole numbers other than uint8 become int64."""

    files: Files


@public("forkless")
@dataclass(eq=False, repr=False)
class Texts(Field):
    """Each file's text, such as a caption, without the line breaks at its end."""

    files: Files


@dataclass(eq=False, repr=False)
class Columns(Field):
    """A column of a table, or several that are stacked."""

    columns: str | list[str]


@dataclass(eq=False, repr=False)
class IntegerFiles(Field):
    """Members of shards that each hold a whole number."""

    files: Files


@dataclass(eq=False, repr=False)
class TextFiles(Field):
    """Members of shards that hold text."""

    files: Files


@public("forkless")
@dataclass(eq=False, repr=False)
class Boxes(Field):
    """Each sample's boxes, ``[N, 4]`` in pixels: ``"xyxy"``, ``"xywh"`` or ``"cxcywh"``.

    They are clipped to the image, and dropped when less than a pixel is left. With ``"yolo"``,
    ``values`` are YOLO's text files, and the boxes are delivered as ``"xyxy"``.
    """

    _is_target = True
    values: UserData
    _: KW_ONLY
    format: str = "xyxy"

    def _delivered_format(self) -> str:
        name = str(getattr(self.format, "value", self.format)).lower()
        return "xyxy" if name == "yolo" else name


@public("forkless")
@dataclass(eq=False, repr=False)
class PerBox(Field):
    """Each sample's values for its boxes, such as labels. They are dropped with their boxes.

    ``PerBox("class")`` has the classes in YOLO's files.
    """

    values: UserData


@public("forkless")
@dataclass(eq=False, repr=False)
class Keypoints(Field):
    """Each sample's points: ``[K, 2]``, or ``[K, 3]`` with a visibility that becomes 0 outside.

    With ``per_box`` they are ``[N, K, 2 or 3]`` and are dropped with their boxes. ``flip_order``
    says which point takes each one's place in a mirror image.
    """

    _is_target = True
    values: UserData
    _: KW_ONLY
    per_box: bool = False
    flip_order: Sequence[int] | None = None


@public("forkless")
@dataclass(eq=False)
class Info(Field):
    """The sample's own ``"index"``, ``"path"``, ``"label"``, ``"original_size"``, ``"size"``,
    ``"crop"``, ``"frame_indices"``, ``"timestamps"`` or, in shards, ``"key"``.

    The path and the label are those of the first field of files. Sizes are height and width,
    before and after the transforms. ``"crop"`` is the top and left of the first crop.
    """

    what: str
