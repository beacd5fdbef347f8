"""`VideoWindows`: every window of some long videos."""

from __future__ import annotations

from forkless._base.types import Function, UserData, public
from forkless._datasets import fields
from forkless._datasets.records import Records


@public("forkless")
class VideoWindows(Records):
    """A sample for each window of each video, with ``clip``, ``path``, ``frame_indices`` and
    ``timestamps``, which are seconds.

    Args:
        files: A video's path, or what :class:`Videos` takes.
        count: The frames in a window.
        step: How far apart they are.
        stride: How far apart the windows start. By default they do not overlap.
        transform: As for :class:`Records`, like the other keyword arguments.
    """

    def __init__(
        self,
        files: fields.Files,
        count: int,
        step: int = 1,
        stride: int | None = None,
        transform: Function | None = None,
        **options: UserData,
    ) -> None:
        clip = fields.Windows(files, windows={"count": count, "step": step, "stride": stride})
        others = {name: fields.Info(name) for name in ("path", "frame_indices", "timestamps")}
        super().__init__({"clip": clip, **others}, transform, **options)
