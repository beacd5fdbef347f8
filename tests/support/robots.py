"""Small LeRobot datasets: one that lerobot records in v3.0, and the same in v2.1."""

import json
import subprocess

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from support import picture

FPS = 10
LENGTHS = [7, 5, 9, 4]
SIZES = {
    "observation.images.top": (64, 96),
    "observation.images.wrist": (80, 64),
    "observation.image": (12, 10),
}


def open_theirs(root, **options):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    return LeRobotDataset("local/robot", root, **options)


def record(root):
    """Its tables and each camera's videos change file at episodes of their own."""
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    features = {
        key: {
            "dtype": "video" if "images" in key else "image",
            "shape": (*size, 3),
            "names": ["height", "width", "channels"],
        }
        for key, size in SIZES.items()
    }
    numbers = {
        "action": ("float32", (3,)),
        "grid": ("float64", (2, 2)),
        "step": ("int32", (1,)),
        "done": ("bool", (1,)),
    }
    features |= {
        key: {"dtype": dtype, "shape": shape, "names": None}
        for key, (dtype, shape) in numbers.items()
    }
    dataset = LeRobotDataset.create("local/robot", FPS, features, root)
    dataset.meta.update_chunk_settings(chunks_size=2, video_files_size_in_mb=0.0203)
    rng = np.random.default_rng(0)
    for episode, length in enumerate(LENGTHS):
        for at in range(length):
            frame = {
                key: np.asarray(picture(*size, 20 * episode + at)) for key, size in SIZES.items()
            }
            frame |= {
                key: (3 * rng.random(shape) - 1).astype(dtype)
                for key, (dtype, shape) in numbers.items()
            }
            dataset.add_frame(frame | {"task": f"pick up cup nº {episode % 3}"})
        # lerobot leaves it to NumPy to take an array of one number for that number, which it no longer does.
        for key in ("step", "done"):
            dataset.episode_buffer[key] = [value[0] for value in dataset.episode_buffer[key]]
        dataset.meta.update_chunk_settings(data_files_size_in_mb=1e-6 if episode == 1 else 1)
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
    return root


def as_version_2(source, root):
    """Each episode gets files of its own, with the same packets."""
    meta = open_theirs(source).meta
    info = json.loads((source / "meta/info.json").read_text()) | {
        "codebase_version": "v2.1",
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    }

    def made(name, **numbers):
        path = root / name.format(**numbers)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    made("meta/info.json").write_text(json.dumps(info))
    lists = {
        "episodes": [{"episode_index": at, "length": length} for at, length in enumerate(LENGTHS)],
        "tasks": [{"task_index": at, "task": task} for at, task in enumerate(meta.tasks.index)],
    }
    for name, rows in lists.items():
        made(f"meta/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for at, length in enumerate(LENGTHS):
        numbers = {"episode_index": at, "episode_chunk": at // 2}
        rows = pq.read_table(
            source / meta.get_data_file_path(at), filters=pc.field("episode_index") == at
        )
        pq.write_table(rows.replace_schema_metadata(), made(info["data_path"], **numbers))
        for key in meta.video_keys:
            start = meta.episodes[at][f"videos/{key}/from_timestamp"]
            cut = [
                "-ss",
                f"{start:.3f}",
                "-i",
                source / meta.get_video_file_path(at, key),
                "-frames:v",
                str(length),
            ]
            subprocess.check_call(
                [
                    "ffmpeg",
                    "-v",
                    "error",
                    *cut,
                    "-c",
                    "copy",
                    made(info["video_path"], video_key=key, **numbers),
                ]
            )
    return root
