"""Datasets of images."""

from __future__ import annotations

from forkless._base.types import Function, StrPath, public
from forkless._datasets.labelled import Classes, Labelled, folder_source, manifest_source
from forkless._transforms.decoding import image_options


@public("forkless")
class ImageFolder(Labelled):
    """A folder with a subfolder for each class, with torchvision's classes and order.

    Args:
        root: The folder.
        transform: forkless's or torchvision's transforms, or any function. Images are RGB uint8
            ``[C, H, W]`` until it says otherwise.
        classes: The names in the order of their labels, such as ``train.classes``. ``"own"`` sorts
            this dataset's names. So does the default, which raises if another dataset has much the
            same names with other labels.
        channels: ``"rgb"`` or ``"gray"``.
        exif: Turn images upright by their EXIF orientation first.
        dtype: ``"float16"`` or ``"bfloat16"`` in place of float32.
        layout: ``"CHW"`` or ``"HWC"``.
        max_pixels: A larger image is a :class:`SampleError`. The default is 2**28.
        reduced_decode: Decode a JPEG at a half, a quarter or an eighth of its size where a resize
            allows. It is faster on large photos, and changes their pixels a little.

    >>> dataset = ImageFolder("photos")
    >>> image, label = dataset[0]
    >>> tuple(image.shape), dataset.classes[label]
    ((3, 40, 60), 'cats')
    """

    def __init__(
        self,
        root: StrPath,
        transform: Function | None = None,
        *,
        classes: Classes = None,
        channels: str = "rgb",
        exif: bool = False,
        dtype: object = None,
        layout: str = "CHW",
        max_pixels: int | None = None,
        reduced_decode: bool = False,
    ) -> None:
        self.root = root
        options = image_options(
            channels=channels,
            exif=exif,
            dtype=dtype,
            layout=layout,
            max_pixels=max_pixels,
            reduced_decode=reduced_decode,
        )
        super().__init__(folder_source(root, classes), transform, options)


@public("forkless")
class ImageList(Labelled):
    """The images that a text file lists, one ``path label`` a line.

    Args:
        manifest: The file. Its delimiter, header and encoding are detected.
        root: Where relative paths start. The default is the manifest's folder.
        transform: As for :class:`ImageFolder`, like ``classes``, ``channels`` and what follows it.
        path_column: A heading, or a number from 1, if detection is not enough.
        label_column: Likewise, or ``""`` for no labels, which makes them -1.
        class_names: Take every label as a name, even one that looks like a number.

    >>> ImageList("photos.txt").targets
    (0, 0, 1, 1)
    """

    def __init__(
        self,
        manifest: StrPath,
        root: StrPath | None = None,
        transform: Function | None = None,
        *,
        path_column: str | int | None = None,
        label_column: str | int | None = None,
        class_names: bool = False,
        classes: Classes = None,
        channels: str = "rgb",
        exif: bool = False,
        dtype: object = None,
        layout: str = "CHW",
        max_pixels: int | None = None,
        reduced_decode: bool = False,
    ) -> None:
        self.manifest, self.root = manifest, root
        source = manifest_source(
            manifest,
            root,
            classes,
            class_names,
            path_column=path_column,
            label_column=label_column,
        )
        options = image_options(
            channels=channels,
            exif=exif,
            dtype=dtype,
            layout=layout,
            max_pixels=max_pixels,
            reduced_decode=reduced_decode,
        )
        super().__init__(source, transform, options)
