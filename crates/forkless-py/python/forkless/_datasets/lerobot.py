"""Makes one of forkless's datasets that gives what a ``LeRobotDataset`` gives, for `route`."""

from __future__ import annotations

import copy
import os
import sys
import weakref

from forkless._base.errors import Error
from forkless._base.inspection import is_of_package, is_unchanged, library_class
from forkless._base.types import LibraryObject
from forkless._datasets.robot_episodes import LeRobot
from forkless._transforms.steps import NotLowered, reading_a_librarys_object

TESTED = ("0.4.4",)
_MODULE = "lerobot.datasets.lerobot_dataset"
_STEPS_OF_LOADING = (
    "_get_query_indices",
    "_get_query_timestamps",
    "_query_hf_dataset",
    "_query_videos",
)

# Each dataset's own, with the settings that it was made for.
_made: weakref.WeakKeyDictionary[object, tuple[object, LeRobot]] = weakref.WeakKeyDictionary()


def is_lowerable(dataset: object) -> bool:
    return type(dataset) is library_class(_MODULE, "LeRobotDataset")


def as_own(dataset: LibraryObject) -> LeRobot:
    """Raises `NotLowered` unless the dataset is still what its files say."""
    version = getattr(sys.modules["lerobot"], "__version__", None)
    if version not in TESTED:
        raise NotLowered(
            f"lerobot is at {version}, and only {' and '.join(TESTED)} has been tested"
        )
    with reading_a_librarys_object():
        _check(dataset)
        meta, deltas = dataset.meta, dataset.delta_indices or {}
        arguments = {
            "root": str(dataset.root),
            "delta_timestamps": {
                key: [one / meta.fps for one in steps] for key, steps in deltas.items()
            },
            "episodes": None if dataset.episodes is None else list(dataset.episodes),
            "columns": [*meta.video_keys, *dataset.hf_dataset.column_names, "task"],
            "tolerance_s": dataset.tolerance_s,
        }
        settings = arguments, len(dataset), list(meta.tasks.index)
        known = _made.get(dataset)
        if known is None or known[0] != settings:
            known = _made[dataset] = settings, _open(dataset, arguments)
        own = copy.copy(known[1])
        own.transform = dataset.image_transforms
        return own


def _check(dataset: LibraryObject) -> None:
    module, rows = sys.modules[_MODULE], dataset.hf_dataset
    functions = [getattr(dataset, name).__func__ for name in _STEPS_OF_LOADING]
    functions += [module.decode_video_frames, rows.format["format_kwargs"].get("transform")]
    if not (is_unchanged(dataset) and all(is_of_package(one, "lerobot") for one in functions)):
        raise NotLowered("a function that LeRobotDataset loads with has been replaced")
    if dataset.meta.video_keys and dataset.video_backend != "torchcodec":
        raise NotLowered(f"its video_backend is {dataset.video_backend!r}, and not torchcodec")
    blocks = [block for row in getattr(rows.data, "blocks", [[rows.data]]) for block in row]
    # `datasets` gives that name to what it has only converted, and another to what it has mapped.
    is_as_read = all(
        os.path.basename(getattr(block, "path", "")).startswith("parquet-")
        and all(replay[0] == "replace_schema_metadata" for replay in block.replays)
        for block in blocks
    )
    if not is_as_read or rows._indices is not None or dataset._lazy_loading:
        raise NotLowered("its rows have been changed since they were read")
    has_colours = all(3 in dataset.features[key]["shape"] for key in dataset.meta.image_keys)
    if "subtask_index" in dataset.features or not has_colours:
        raise NotLowered("it has subtasks, or images that are not RGB")


def _open(dataset: LibraryObject, arguments: dict[str, LibraryObject]) -> LeRobot:
    import pandas

    try:
        own = LeRobot(**arguments)
        tasks = pandas.read_parquet(dataset.root / "meta" / "tasks.parquet")
    except (Error, OSError, ValueError) as error:
        raise NotLowered(f"forkless cannot read its files ({error})") from None
    if len(own) != len(dataset) or list(tasks.index) != list(dataset.meta.tasks.index):
        raise NotLowered("its frames or tasks are not those of its files")
    own._transforms_floats = True
    return own
