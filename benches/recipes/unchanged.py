"""Runs the plain torch version of each recipe, unchanged, with a training and a validation loader.

Each has 12 workers. forkless gets a third of the memory that torch's two loaders add, and at least
1 GiB. This fails if all of its processes together add more than that and the allowance.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from benches.job import Job
from benches.loader_process import memory_added
from benches.recipes.compare import RECIPES, SCRIPT, make_data

MIB = 1 << 20
WORKERS = 12
ALLOWANCE = (16 + 2 * WORKERS) * MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--videos", type=Path, help="default: the same folder")
    parser.add_argument("--recipe", action="append", choices=RECIPES, help="default: all")
    arguments = parser.parse_args()
    print("| recipe | torch adds, MiB | budget, MiB | forkless adds, MiB |\n|---|--:|--:|--:|")
    over = []
    for name in arguments.recipe or [name for name in RECIPES if name != "timm"]:
        with tempfile.TemporaryDirectory() as folder:
            make_data(name, Path(folder), arguments.photos, arguments.videos or arguments.photos)
            job = Job(name, [folder], WORKERS)
            theirs = memory_added(SCRIPT, "two of torch's", job)
            job.budget = max(theirs // 3, 1024 * MIB)
            ours = memory_added(SCRIPT, "two of forkless's", job)
        sizes = " | ".join(f"{size // MIB:,}" for size in (theirs, job.budget, ours))
        print(f"| {name} | {sizes} |", flush=True)
        if ours > job.budget + ALLOWANCE:
            over.append(name)
    if over:
        raise SystemExit(f"over the budget: {', '.join(over)}")


if __name__ == "__main__":
    main()
