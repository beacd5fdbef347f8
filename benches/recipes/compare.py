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

from benches.decoding.compare import ROOT, run_loader, videos
from benches.decoding.peers import photos
from benches.job import Job

sys.path.append(str(ROOT / "examples" / "recipes"))
import common

SCRIPT = ROOT / "benches" / "recipes" / "loaders.py"
# The samples of an epoch: enough for 8 workers to fill their queues.
RECIPES = {
    "multi-view-train": 36,
    "multi-view-val": 36,
    "segmentation": 192,
    "video-text": 72,
    "many-crops": 4096,
    "optical-flow": 768,
    "timm": 1536,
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


def print_row(job: Job, rounds: int) -> None:
    theirs_added = run_loader(SCRIPT, "torch", dataclasses.replace(job, cores=8), True)[1]
    job.budget = theirs_added // 3
    ours_added = run_loader(SCRIPT, "forkless", job, True)[1]
    rates = [
        [run_loader(SCRIPT, name, job)[0] for name in ("forkless", "torch")] for _ in range(rounds)
    ]
    ratios = [ours / theirs for ours, theirs in rates]
    cells = [
        job.pipeline,
        *(
            f"{rate:,.{0 if rate > 100 else 1}f}"
            for rate in map(statistics.median, zip(*rates, strict=True))
        ),
        f"{statistics.median(ratios):.2f}x",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        *(f"{size / 2**20:,.0f}" for size in (theirs_added, job.budget, ours_added)),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--videos", type=Path, help="default: the same folder")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--recipe", action="append", choices=RECIPES, help="default: all")
    arguments = parser.parse_args()
    print(
        "| recipe | forkless | torch | ratio | range | 8 workers add, MiB | budget | forkless adds |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in arguments.recipe or RECIPES:
        with tempfile.TemporaryDirectory() as folder:
            make_data(name, Path(folder), arguments.photos, arguments.videos or arguments.photos)
            print_row(Job(name, [folder], len(os.sched_getaffinity(0)), epochs=2), arguments.rounds)


if __name__ == "__main__":
    main()
