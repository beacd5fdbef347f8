"""Runs the benchmarks on this machine, and writes their tables and the plot into the manual.

A table stands between ``<!-- NAME -->`` and ``<!-- end -->``. The README's are taken from the manual's.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from benches.decoding.compare import PIPELINES
from benches.job import PROGRAMS, ROOT, is_ours

MANUAL, README = ROOT / "docs" / "benchmarks.md", ROOT / "README.md"
LONG_CLIPS = 4


def commands(photos: Path, videos: Path, classes: Path, lerobot: Path) -> dict[str, list[object]]:
    def script(name: str, *arguments: object) -> list[object]:
        return [sys.executable, ROOT / "benches" / f"{name}.py", *arguments]

    both = [photos, "--videos", videos]
    pipelines = [f"--pipeline={name}" for name in PIPELINES]
    largest = sorted(videos.rglob("*.mp4"), key=lambda path: -path.stat().st_size)[:LONG_CLIPS]
    return {
        "loaders": script(
            "decoding/compare", *both, *pipelines, "--plot", MANUAL.with_suffix(".svg")
        ),
        "formats": script("decoding/formats", photos),
        "python": script("execution/python_code", *both),
        "tasks": script("tasks/compare", photos, *(f"--clip={path}" for path in largest)),
        "recipes": script("recipes/compare", *both),
        "scale": script("storage/scale", photos),
        "tables": script("storage/table_speed", photos, "--lerobot", lerobot),
        "table-scale": script("storage/table_scale", photos),
        "engine": [PROGRAMS / "engine"],
        "forecast": script("engine/forecast", *both),
        "cgroup": script("engine/cgroup", photos),
        "video-memory": script("engine/video_memory"),
        "unchanged": script("recipes/unchanged", *both),
        "answers": script("decoding/top1", classes),
    }


def place_of(name: str, page: Path) -> re.Match[str]:
    found = re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", page.read_text(), re.DOTALL)
    if not found:
        raise SystemExit(f"{page} has no place for the table {name!r}")
    return found


def write(name: str, page: Path, text: str) -> None:
    place = place_of(name, page)
    page.write_text(
        f"{place.string[: place.start(1)]}\n{text.strip()}\n\n{place.string[place.end(1) :]}"
    )


def rows_of(name: str) -> list[list[str]]:
    lines = [line for line in place_of(name, MANUAL)[1].splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[1:]]


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of an {model[1] if model else 'unnamed CPU'}"


def headlines() -> str:
    """Ratios without their intervals."""
    datasets = {row[0]: row[3].split()[0] for row in rows_of("python")}
    lines = [
        "| training crops, with the dataset's code unchanged | times the rate of torch's loader |",
        "|---|--:|",
    ]
    wanted = ("torchvision's `ImageFolder`", "a pandas table", "`cv2.imread`")
    lines += [
        f"| {title} | {ratio} |" for title, ratio in datasets.items() if title.startswith(wanted)
    ]
    lines += [
        "",
        "| `ImageFolder` against other loaders | forkless's lead | memory added, MiB |",
        "|---|--:|--:|",
    ]
    first, *others = rows_of("loaders")
    lines.append(f"| forkless | | {first[5]} |")
    for work, loader, _, _, ratio, added in others:
        if work:
            break
        if not is_ours(loader):
            lines.append(f"| {loader} | {ratio.split()[0]} | {added} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--videos", type=Path, required=True)
    parser.add_argument(
        "--classes", type=Path, required=True, help="photos with ImageNet's classes, as a list"
    )
    parser.add_argument("--lerobot", type=Path, required=True, help="a dataset of v3.0")
    parser.add_argument(
        "--table", action="append", help="default: all. Use it only on the same machine"
    )
    arguments = parser.parse_args()
    known = commands(arguments.photos, arguments.videos, arguments.classes, arguments.lerobot)
    if unknown := set(arguments.table or ()) - known.keys():
        parser.error(f"there is no table {unknown.pop()!r}, but only {', '.join(known)}")
    write("machine", MANUAL, f"Every table is from {machine()}.")
    for name in arguments.table or known:
        print(f"==> {name}", flush=True)
        table = subprocess.check_output(list(map(str, known[name])), text=True)
        print(table, flush=True)
        write(name, MANUAL, table)
    write("headlines", README, headlines())


if __name__ == "__main__":
    main()
