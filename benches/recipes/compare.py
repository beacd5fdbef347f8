"""Runs each recipe beside a plain torch version of it, on files made from the photos and videos given.

Both get the same cores. forkless's budget is a third of what the torch version adds with 8 workers.
"""

from __future__ import annotations

import argparse
import dataclasses
import os
import statistics
import sys
import tempfile
from pathlib import Path

from PIL import Image

from benches.decoding.compare import videos
from benches.decoding.peers import photos
from benches.intervals import Ratio, interleaved
from benches.job import ROOT, Job
from benches.loader_process import memory_added, started
from benches.tables import figure, print_heading, print_row

sys.path.append(str(ROOT / "examples" / "recipes"))
import common

SCRIPT = ROOT / "benches" / "recipes" / "loaders.py"
# The samples of an epoch: enough for 8 workers to fill their queues.
RECIPES = {
    "multi-view-train": 36,
    "multi-view-val": 36,
    "segmentation": 192,
    "video-text": 72,
    "many-crops": 2048,
    "optical-flow": 768,
    "timm": 1024,
}


def make_data(name: str, folder: Path, photo_folder: Path, video_folder: Path) -> None:
    count = RECIPES[name]
    pictures = (Image.open(path).convert("RGB") for path in photos(photo_folder, count))
    if name == "segmentation":
        common.make_segments(folder, pictures)
    elif name == "optical-flow":
        common.make_chairs(folder, pictures)
    elif name == "many-crops":
        (folder / "list.txt").write_text(
            "".join(f"{path} 0\n" for path in photos(photo_folder, count))
        )
    elif name == "timm":
        (folder / "class").mkdir()
        for number, path in enumerate(photos(photo_folder, count)):
            (folder / "class" / f"{number}.jpg").symlink_to(path)
    else:
        (folder / "list.csv").write_text(
            "".join(f'"{path}" 0\n' for path in videos(video_folder, count))
        )


def compare(job: Job, rounds: int) -> None:
    theirs_added = memory_added(SCRIPT, "torch", dataclasses.replace(job, cores=8))
    job.budget = theirs_added // 3
    with started(SCRIPT, "forkless", job) as ours, started(SCRIPT, "torch", job) as theirs:
        runs = {"ours": ours.epoch, "theirs": theirs.epoch}
        rates = interleaved(runs, [("ours", "theirs")], rounds)
    print_row(
        job.pipeline,
        figure(statistics.median(rates["ours"])),
        figure(1000 * statistics.median(ours.cpu_seconds)),
        Ratio.of(rates["ours"], rates["theirs"]),
        *(f"{size / 2**20:,.0f}" for size in (theirs_added, job.budget, ours.added)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--videos", type=Path, help="default: the same folder")
    parser.add_argument("--rounds", type=int, default=20, help="at most")
    parser.add_argument("--recipe", action="append", choices=RECIPES, help="default: all")
    arguments = parser.parse_args()
    memory = ["torch adds, MiB", "budget, MiB", "forkless adds, MiB"]
    print_heading(["recipe"], ["samples/s", "CPU ms each", "times torch's rate", *memory])
    for name in arguments.recipe or RECIPES:
        with tempfile.TemporaryDirectory() as folder:
            make_data(name, Path(folder), arguments.photos, arguments.videos or arguments.photos)
            compare(Job(name, [folder], len(os.sched_getaffinity(0))), arguments.rounds)


if __name__ == "__main__":
    main()
