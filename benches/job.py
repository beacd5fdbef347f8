"""What a benchmark asks of a loader, and the loader's side of it.

A loader runs as ``SCRIPT NAME``, and reads its job as a line of JSON. It prints ``ready`` once its
libraries are imported. For each further line, it runs an epoch and prints the number of samples.
"""

from __future__ import annotations

import itertools
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benches.intervals import Ratio

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release"
MEAN = [0.485, 0.456, 0.406]
STD = [0.229, 0.224, 0.225]

# Runs one epoch and yields the shape of each batch.
Epoch = Callable[[], Iterator[tuple[int, ...]]]


@dataclass
class Job:
    pipeline: str
    paths: list[str]
    cores: int
    budget: int | None = None

    @property
    def train(self) -> bool:
        return self.pipeline == "train"


@dataclass
class Result:
    pipeline: str
    loader: str
    rate: float
    cpu_seconds: float
    # forkless's rate over this one's.
    ratio: Ratio | None
    added: int


Loaders = Mapping[str, Callable[[Job], Epoch]]


def is_ours(loader: str) -> bool:
    return loader.startswith(("forkless", "the same"))


def repeated_files(folder: Path, suffixes: tuple[str, ...], count: int) -> list[str]:
    """The files of a kind under a folder, repeated until there are ``count``."""
    files = (p for p in folder.resolve().rglob("*") if p.suffix.lower() in suffixes)
    found = sorted(str(path) for path in itertools.islice(files, count))
    if not found:
        raise SystemExit(f"no file under {folder} ends in {' or '.join(suffixes)}")
    return list(itertools.islice(itertools.cycle(found), count))


class Files:
    def __init__(self, paths: list[str], load: Callable[[str], Any]) -> None:
        self.paths, self.load = paths, load

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.load(self.paths[index]), 0


def ready() -> None:
    print("ready", flush=True)
    sys.stdin.readline()


def serve(loaders: Loaders, sample_shapes: Mapping[str, tuple[int, ...]]) -> None:
    job = Job(**json.loads(sys.stdin.readline()))
    epoch = loaders[sys.argv[1]](job)

    def count_samples() -> int:
        shapes = list(epoch())
        if any(shape[1:] != sample_shapes[job.pipeline] for shape in shapes):
            raise SystemExit(f"a batch has the wrong shape: {shapes}")
        return sum(shape[0] for shape in shapes)

    print(count_samples(), flush=True)
    for _ in sys.stdin:
        print(count_samples(), flush=True)
