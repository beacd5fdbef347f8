"""Datasets of videos."""

from __future__ import annotations

from forkless._base.flags import as_flag
from forkless._base.types import Function, StrPath, public
from forkless._datasets.base import NativeChooser
from forkless._datasets.frame_choice import Frames, chooser, frames_table
from forkless._datasets.labelled import Classes, Labelled, folder_source, manifest_source
from forkless._transforms.chain import Chain, split
from forkless._transforms.decoding import image_options


class _LabelledVideos(Labelled):
    """Videos with labels. An item is ``(clip, label)``, and then the frame indices if asked for."""

    frames: Frames | None

    def _split(self) -> Chain:
        options = {"frames": frames_table(self.frames), **self._options}
        return split(self.transform, options, from_pillow=False)

    def _frames_rules(self) -> list[object]:
        return [self.frames]

    def _choosers(self) -> list[NativeChooser | None]:
        return [chooser(self.frames)]


@public("forkless")
class VideoFolder(_LabelledVideos):
    """A folder with a subfolder for each class, which holds videos or folders of numbered frames.

    Args:
        root: The folder.
        frames: One of :mod:`forkless.frames`, or a function ``(frame_count, fps, rng) -> indices``.
            The default is ``Segments(8)``.
        transform: As for :class:`ImageFolder`. One random draw serves a whole clip, and Python code
            gets the clip as uint8 ``[T, C, H, W]``.
        classes: As for :class:`ImageFolder`.
        layout: ``"TCHW"``, ``"CTHW"`` or ``"THWC"``.
        frame_indices: Give each clip's frame indices too, after its label.
        channels: ``"rgb"`` or ``"gray"``.
        dtype: ``"float16"`` or ``"bfloat16"`` in place of float32.
        max_pixels: A larger frame is a :class:`SampleError`. The default is 2**26.

    >>> from forkless.frames import Window
    >>> clip, label = VideoFolder("videos", Window(3))[0]
    >>> tuple(clip.shape)
    (3, 3, 40, 60)
    """

    def __init__(
        self,
        root: StrPath,
        frames: Frames | None = None,
        transform: Function | None = None,
        *,
        classes: Classes = None,
        layout: str = "TCHW",
        frame_indices: bool = False,
        channels: str = "rgb",
        dtype: object = None,
        max_pixels: int | None = None,
    ) -> None:
        self.root, self.frames = root, frames
        options = image_options(
            channels=channels, dtype=dtype, layout=layout, max_pixels=max_pixels
        )
        options["frame_indices"] = as_flag("frame_indices", frame_indices)
        super().__init__(
            folder_source(root, classes, frames=frames_table(None)), transform, options
        )


@public("forkless")
class VideoList(_LabelledVideos):
    """The videos, or folders of numbered frames, that a text file lists, one ``path label`` a line.

    The arguments are those of :class:`ImageList` and :class:`VideoFolder`. ``start_column`` and
    ``end_column`` name the columns of the seconds between which each sample lies in its video.
    ``start_column=""`` says that the files are already cut.

    >>> clip, label = VideoList("videos.txt", layout="CTHW")[0]
    >>> tuple(clip.shape)
    (3, 8, 40, 60)
    """

    def __init__(
        self,
        manifest: StrPath,
        root: StrPath | None = None,
        frames: Frames | None = None,
        transform: Function | None = None,
        *,
        path_column: str | int | None = None,
        label_column: str | int | None = None,
        start_column: str | int | None = None,
        end_column: str | int | None = None,
        class_names: bool = False,
        classes: Classes = None,
        layout: str = "TCHW",
        frame_indices: bool = False,
        channels: str = "rgb",
        dtype: object = None,
        max_pixels: int | None = None,
    ) -> None:
        self.manifest, self.root, self.frames = manifest, root, frames
        source = manifest_source(
            manifest,
            root,
            classes,
            class_names,
            path_column=path_column,
            label_column=label_column,
            start_column=start_column,
            end_column=end_column,
            frames=frames_table(None),
        )
        options = image_options(
            channels=channels, dtype=dtype, layout=layout, max_pixels=max_pixels
        )
        options["frame_indices"] = as_flag("frame_indices", frame_indices)
        super().__init__(source, transform, options)
