"""Counts the instructions of each main path under callgrind, here and at an earlier commit.

Unlike times, the counts are the same on a noisy machine. It fails if one has grown by over 2%.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benches.decoding import formats, peers
from benches.decoding.compare import videos
from benches.job import PROGRAMS, ROOT
from benches.tables import figure, print_heading, print_row

TOLERANCE = 1.02
BASELINES = ROOT / "target" / "baselines"


def built_at(revision: str) -> Path:
    """The `forkless` command of a commit, which is kept."""
    name = ["git", "rev-parse", "--verify", f"{revision}^{{commit}}"]
    commit = subprocess.check_output(name, cwd=ROOT, text=True).strip()
    program, tree, build = BASELINES / commit, BASELINES / "tree", BASELINES / "build"
    if not program.exists():
        shutil.rmtree(tree, ignore_errors=True)
        tree.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        # With the commit's times on its files, cargo would take another commit's build for this one's.
        subprocess.run(["tar", "--extract", "--touch"], input=archive, cwd=tree, check=True)
        command = "cargo build --locked --release --all-features -p forkless-cli".split()
        subprocess.check_call(command, cwd=tree, env=os.environ | {"CARGO_TARGET_DIR": str(build)})
        shutil.copy(build / "release" / "forkless", program)
    return program


def instructions(folder: Path, *command: object) -> int:
    counts = folder / "callgrind.out"
    tool = ["valgrind", "--quiet", "--tool=callgrind", "--trace-children=yes"]
    words = [*tool, f"--callgrind-out-file={counts}.%p", *map(str, command)]
    subprocess.check_call(words, stdout=subprocess.DEVNULL)
    total = 0
    for path in folder.glob("callgrind.out.*"):
        total += sum(map(int, re.findall(r"^totals: (\d+)", path.read_text(), re.MULTILINE)))
        path.unlink()
    return total


def main_paths(photos: Path, clips: Path | None) -> Iterator[tuple[str, str, list[str]]]:
    """Each one's title, its config and its files."""
    originals = peers.photos(photos, 64)
    yield "training crops", "imagenet-train", originals
    yield "validation crops", "imagenet-val", originals
    yield "large photos", "large-photos", peers.large_photos(photos, 64)[:4]
    for name in ("enlarged", "png", "lossy", "lossless", "lzw"):
        files = formats.make_files(name, photos)
        yield formats.KINDS[name].title, "imagenet-train", files[:32]
    for config in ("video-spread", "video-window") if clips else ():
        yield config, config, videos(clips or photos, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--against", default="HEAD", help="a commit; default: HEAD")
    parser.add_argument("--videos", type=Path, help="a folder of videos, for two more paths")
    arguments = parser.parse_args()
    if not shutil.which("valgrind"):
        raise SystemExit("this needs valgrind: apt-get install valgrind")
    programs, slower = [built_at(arguments.against), PROGRAMS / "forkless"], []
    print_heading(["millions of instructions a sample"], [arguments.against, "now", "ratio"])
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), Path(name, "files.txt")
        starts = [instructions(folder, program, "--version") for program in programs]
        for title, config, paths in main_paths(arguments.photos, arguments.videos):
            files.write_text("".join(f"{path}\n" for path in paths))
            # Under valgrind, a program cannot start itself as a helper.
            settings = (ROOT / "configs" / f"{config}.toml").read_text()
            here = folder / "job.toml"
            here.write_text(settings.replace("[dataset]", "[dataset]\nisolate = false"))
            job = [here, "--data", files, "--threads", 1]
            before, now = (
                (instructions(folder, program, "bench", *job, "--epochs", 1) - start) / len(paths)
                for program, start in zip(programs, starts, strict=True)
            )
            print_row(title, figure(before / 1e6), figure(now / 1e6), f"{now / before:.3f}")
            if now > TOLERANCE * before:
                slower.append(title)
    if slower:
        raise SystemExit(f"more instructions than at {arguments.against}: {', '.join(slower)}")


if __name__ == "__main__":
    main()
