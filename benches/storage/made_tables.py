"""Writes the tables and the LeRobot datasets that the benchmarks read."""

from __future__ import annotations

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

# The arguments of pyarrow's `write_table` that give each layout.
PARQUET: dict[str, dict[str, Any]] = {
    "as `datasets` 4.0 writes it": {"row_group_size": 100},
    "as 4.5 does": {"row_group_size": 900, "write_page_index": True},
    "as 5.2 does": {
        "compression": "none",
        "use_dictionary": False,
        "write_page_index": True,
        "write_batch_size": 1,
    },
    "in zstd": {"compression": "zstd", "row_group_size": 100},
}
CAMERA = "observation.images.top"
FPS, EPISODE_FRAMES, EPISODES_IN_A_FILE = 30, 200, 1000


def photo_dataset(paths: list[str]) -> Any:
    """A `datasets.Dataset`. Each photo gets another ending, so that Parquet stores all of them."""
    import datasets

    files = [Path(path).read_bytes() + str(at).encode() for at, path in enumerate(paths)]
    columns = {
        "image": [{"bytes": file, "path": None} for file in files],
        "label": [at % 10 for at in range(len(files))],
    }
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(10))
    return datasets.Dataset.from_dict(columns, features)


def write_robot(root: Path, version: str, episodes: int) -> Path:
    """One camera of 96 by 96 in AV1, encoded as lerobot does it, and two vectors of 14."""
    shares_files = version == "v3.0"
    step = min(episodes, EPISODES_IN_A_FILE) if shares_files else 1
    for folder in ("meta/episodes/chunk-000", "data", "videos"):
        (root / folder).mkdir(parents=True)
    one, video = root / "one.mp4", root / "video.mp4"
    source = ["-f", "lavfi", "-i", f"testsrc2=size=96x96:rate={FPS}", "-frames:v", EPISODE_FRAMES]
    _ffmpeg(*source, *"-c:v libaom-av1 -cpu-used 8 -g 2 -crf 30".split(), one)
    _ffmpeg("-stream_loop", step - 1, "-i", one, "-c", "copy", video)
    rng = np.random.default_rng(0)
    for file, first in enumerate(range(0, episodes, step)):
        shutil.copy(video, root / f"videos/{file}.mp4")
        index = np.arange(first * EPISODE_FRAMES, (first + step) * EPISODE_FRAMES)
        columns = {
            name: pa.FixedSizeListArray.from_arrays(rng.random(14 * len(index), np.float32), 14)
            for name in ("observation.state", "action")
        }
        columns["timestamp"] = (index % EPISODE_FRAMES / FPS).astype(np.float32)
        columns |= {"frame_index": index % EPISODE_FRAMES, "episode_index": index // EPISODE_FRAMES}
        columns |= {"index": index, "task_index": 0 * index}
        pq.write_table(pa.table(columns), root / f"data/{file}.parquet")

    features = {name: {"dtype": "int64", "shape": [1]} for name in columns}
    features |= {name: {"dtype": "float32", "shape": [14]} for name in list(columns)[:2]}
    features["timestamp"]["dtype"] = "float32"
    features[CAMERA] = {"dtype": "video", "shape": [96, 96, 3]}
    number = "{file_index}" if shares_files else "{episode_index}"
    paths = {"data_path": f"data/{number}.parquet", "video_path": f"videos/{number}.mp4"}
    info = {"codebase_version": version, "fps": FPS, "features": features, **paths}
    (root / "meta/info.json").write_text(json.dumps(info))
    _list_episodes(root, np.arange(episodes), step if shares_files else None)
    return root


def _list_episodes(root: Path, numbers: np.ndarray, in_a_file: int | None) -> None:
    if in_a_file is None:
        lines = (
            json.dumps({"episode_index": at, "length": EPISODE_FRAMES}) for at in numbers.tolist()
        )
        (root / "meta/episodes.jsonl").write_text("\n".join(lines))
        (root / "meta/tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": "wave"}))
        return
    columns = {
        "episode_index": numbers,
        "dataset_from_index": numbers * EPISODE_FRAMES,
        "dataset_to_index": (numbers + 1) * EPISODE_FRAMES,
        f"videos/{CAMERA}/from_timestamp": numbers % in_a_file * EPISODE_FRAMES / FPS,
    }
    for prefix in ("data", f"videos/{CAMERA}"):
        columns |= {
            f"{prefix}/chunk_index": 0 * numbers,
            f"{prefix}/file_index": numbers // in_a_file,
        }
    pq.write_table(pa.table(columns), root / "meta/episodes/chunk-000/file-000.parquet")
    pq.write_table(pa.table({"task_index": [0], "task": ["wave"]}), root / "meta/tasks.parquet")


def _ffmpeg(*arguments: object) -> None:
    subprocess.check_call(["ffmpeg", "-v", "error", *map(str, arguments)])
