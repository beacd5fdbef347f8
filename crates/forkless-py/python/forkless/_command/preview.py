"""`preview`, which finds the pictures, masks, boxes and class in samples of any structure."""

from __future__ import annotations

import argparse
import itertools
import operator
from collections.abc import Iterator, Mapping

import numpy as np

from forkless import _native
from forkless._base import arrays
from forkless._base.errors import Error, describe
from forkless._base.inspection import library_class
from forkless._base.types import Json, UserData
from forkless._command.source import Source

_MOST_SAMPLES = 256
_MOST_FRAMES = 8
# Anything smaller is a target, such as a table of boxes.
_LEAST_SIDE = 8


def preview(source: Source, arguments: argparse.Namespace) -> tuple[Json, list[str]]:
    if arguments.count > _MOST_SAMPLES:
        raise Error(f"--count is {arguments.count}, but a sheet has at most {_MOST_SAMPLES}")
    order: list[UserData] | None = None
    if not source.of_single_samples()._dataset_kind:
        order = list(itertools.islice(_indices(source), 4 * _MOST_SAMPLES))
    skips = source.options.get("on_error", "raise") != "raise"
    with source.of_single_samples(sampler=order, on_error="raise") as loader:
        numbered = _numbered(iter(loader), order, skips=skips and order is not None)
        samples = list(itertools.islice(numbered, arguments.count))
    pictures = [_pictures_of(sample) for _, sample in samples]
    if not pictures or not all(pictures):
        raise Error("there is nothing to draw: a sample has no image, clip or mask")
    places = _native.save_sheet(pictures, arguments.output)
    shown = [
        {"index": index, "class": _class_of(source.dataset, sample), "tiles": tiles}
        for (index, sample), tiles in zip(samples, places, strict=True)
    ]
    lines = [f"{arguments.output!r} shows, in rows from the top left:"]
    for one in shown:
        lines.append(
            f"  sample {one['index']}" + f", of the class {one['class']!r}" * bool(one["class"])
        )
    return {"output": arguments.output, "samples": shown}, lines


def _indices(source: Source) -> Iterator[UserData]:
    if "batch_sampler" in source.batching:
        return itertools.chain.from_iterable(source.batching["batch_sampler"])
    return iter(source.loader().sampler)


def _numbered(
    samples: Iterator[UserData], order: list[UserData] | None, *, skips: bool
) -> Iterator[tuple[UserData, UserData]]:
    for index in itertools.count() if order is None else order:
        try:
            sample = next(samples)
        except StopIteration:
            return
        except Exception as error:
            if not skips:
                raise
            print(f"left out: sample {index!r}: {describe(error)}")
        else:
            yield operator.index(index) if hasattr(index, "__index__") else repr(index), sample


def _leaves(value: UserData, key: object = None) -> Iterator[tuple[object, UserData]]:
    if isinstance(value, Mapping | list | tuple):
        for inner, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(item, inner)
    else:
        yield key, value


def _class_of(dataset: UserData, sample: UserData) -> str | None:
    while not hasattr(dataset, "classes") and hasattr(dataset, "dataset"):
        dataset = dataset.dataset
    leaves = [(key, value) for key, value in _leaves(sample) if key in (1, "label", "target")]
    try:
        label = operator.index(leaves[0][1])
        return str(dataset.classes[label]) if label >= 0 else None
    except (AttributeError, LookupError, TypeError):
        return None


def _pictures_of(sample: UserData) -> list[tuple[tuple[int, int], bytes, list[list[float]]]]:
    frames: list[np.ndarray] = []
    boxes: list[list[float]] = []
    for _, value in _leaves(sample):
        if type(value) is library_class("torchvision.tv_tensors", "BoundingBoxes"):
            convert = library_class(
                "torchvision.transforms.v2.functional", "convert_bounding_box_format"
            )
            boxes += convert(value, new_format="XYXY").tolist() if value.shape[-1] == 4 else []
        elif arrays.is_pil_image(value):
            frames += _frames_of(np.asarray(value if value.mode == "P" else value.convert("RGB")))
        elif arrays.is_tensor(value):
            frames += _frames_of(
                (value.float() if value.is_floating_point() else value).numpy(force=True)
            )
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            frames += _frames_of(value)
    return [(one.shape[1::-1], one.tobytes(), boxes) for one in frames]


def _frames_of(values: np.ndarray) -> list[np.ndarray]:
    """RGB bytes of ``[H, W, 3]``, for an image, a clip or a mask with its axes in any usual order."""
    if not 2 <= values.ndim <= 4:
        return []
    if values.ndim == 2:
        values = values[None]
    axes = [axis for axis in (-3, -1, 0) if values.shape[axis] in (1, 3)]
    if not axes:
        return []
    clip = np.moveaxis(values, axes[0], -1)
    clip = clip.reshape(-1, *clip.shape[-3:]) if clip.size else clip[:0]
    if not len(clip) or min(clip.shape[1:3]) < _LEAST_SIDE:
        return []
    chosen = np.linspace(0, len(clip) - 1, min(len(clip), _MOST_FRAMES)).round().astype(int)
    return list(np.broadcast_to(_as_bytes(clip[chosen]), (len(chosen), *clip.shape[1:3], 3)))


def _as_bytes(clip: np.ndarray) -> np.ndarray:
    if clip.dtype.kind != "f":
        is_a_mask = clip.shape[-1] == 1 and (clip.dtype != np.uint8 or len(np.unique(clip)) <= 32)
        colours = clip.astype(np.int64) * (97, 57, 157) if is_a_mask else clip
        return colours.astype(np.uint8)
    clip = np.nan_to_num(clip.astype(np.float64), posinf=0, neginf=0)
    # What it was normalised by is not known.
    low, high = min(clip.min(), 0), max(clip.max(), 1)
    return np.asarray((clip - low) / (high - low) * 255).round().astype(np.uint8)
