"""Tables of the photos given, and a LeRobot dataset, against torch's loader on the library's own dataset."""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import torch

import forkless
from benches.decoding.peers import BATCH_SIZE, photos, pillow_chain
from benches.intervals import Ratio, interleaved
from benches.job import Job
from benches.storage.made_tables import PARQUET, photo_dataset
from benches.tables import figure, print_heading, print_row

CORES = len(os.sched_getaffinity(0))
CHAIN = pillow_chain(Job("train", [], CORES))
ROBOT_BATCH_SIZE, ROBOT_SAMPLES = 8, 384


def preprocess(rows: dict[str, Any]) -> dict[str, Any]:
    """As in the documentation of `datasets`, with its chain in a global."""
    return {
        "pixels": [CHAIN(image.convert("RGB")) for image in rows["image"]],
        "label": rows["label"],
    }


def loader_of(
    dataset: Any, batch_size: int, kind: Any = forkless.DataLoader, **options: Any
) -> Any:
    options = options or {"shuffle": True}
    return kind(dataset, batch_size, num_workers=CORES, persistent_workers=True, **options)


def rate(loader: Any) -> float:
    start = time.perf_counter()
    for _ in loader:
        pass
    return len(loader.sampler) / (time.perf_counter() - start)


def compare(ours: dict[str, Any], theirs: Any, folder: Any, rounds: int) -> None:
    loaders = ours | {"torch": theirs} | ({} if folder is None else {"folder": folder})
    for loader in loaders.values():
        rate(loader)
    runs = {name: functools.partial(rate, loader) for name, loader in loaders.items()}
    bases = list(loaders)[len(ours) :]
    rates = interleaved(runs, [(name, base) for name in ours for base in bases], rounds)
    for name, loader in ours.items():
        ratios = [
            Ratio.of(rates[name], rates[base]) if base in rates else ""
            for base in ("torch", "folder")
        ]
        print_row(name, loader.stats()["workers"], figure(statistics.median(rates[name])), *ratios)
        loader.close()


def compare_tables(paths: list[str], folder: Path, rounds: int) -> None:
    import datasets

    datasets.disable_progress_bars()
    photo_dataset(paths).save_to_disk(folder / "saved")
    rows = datasets.load_from_disk(folder / "saved")
    ours = {
        "photos in Arrow, unchanged `with_transform` code": rows.with_transform(preprocess),
        "the same through `Table`": forkless.Table(rows, None, CHAIN),
    }
    for at, (name, options) in enumerate(PARQUET.items()):
        pq.write_table(rows.data.table, folder / f"{at}.parquet", **options)
        ours[f"from Parquet {name}"] = forkless.Table(folder / f"{at}.parquet", None, CHAIN)
    (folder / "files").mkdir()
    for at, path in enumerate(paths):
        (folder / f"files/{at}.jpg").write_bytes(Path(path).read_bytes())
    compare(
        {name: loader_of(dataset, BATCH_SIZE) for name, dataset in ours.items()},
        loader_of(rows.with_transform(preprocess), BATCH_SIZE, torch.utils.data.DataLoader),
        loader_of(forkless.ImageFolder(folder / "files", CHAIN), BATCH_SIZE),
        rounds,
    )


def compare_robots(root: Path, rounds: int) -> None:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    meta = LeRobotDataset("local/robot", root).meta
    two_frames = {key: [-1 / meta.fps, 0] for key in meta.camera_keys}
    two_frames["action"] = [at / meta.fps for at in range(16)]
    for name, deltas in (("one frame", None), ("two frames and 16 actions", two_frames)):
        theirs = LeRobotDataset("local/robot", root, delta_timestamps=deltas)
        sampler = torch.utils.data.RandomSampler(theirs, num_samples=ROBOT_SAMPLES)
        make = functools.partial(loader_of, batch_size=ROBOT_BATCH_SIZE, sampler=sampler)
        ours = {
            f"`LeRobotDataset`, {name}": make(theirs),
            "the same through `LeRobot`, as uint8": make(
                forkless.LeRobot(root, deltas, dtype="uint8")
            ),
        }
        compare(ours, make(theirs, kind=torch.utils.data.DataLoader), None, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--lerobot", type=Path, help="a dataset of v3.0, for more rows")
    parser.add_argument("--samples", type=int, default=2048, help="0 leaves the tables out")
    parser.add_argument("--rounds", type=int, default=20, help="at most")
    arguments = parser.parse_args()
    print_heading(
        ["work", "runs on"], ["samples/s", "times torch's rate", "times that of our folder"]
    )
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": f"{folder}/cache"}
        if arguments.samples:
            compare_tables(
                photos(arguments.photos, arguments.samples), Path(folder), arguments.rounds
            )
        if arguments.lerobot:
            compare_robots(arguments.lerobot, arguments.rounds)


if __name__ == "__main__":
    main()
