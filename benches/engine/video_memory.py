"""Two live loaders of 1080p H.264 in one budget: the kernel's count, and the rate beside no limit.

Each has 12 threads and makes batches of 2 clips of 32 float32 frames of 224 by 224.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benches.job import MEAN, STD


def make_video(folder: Path, name: str, repeats: int) -> Path:
    short, path = folder / "source.mp4", folder / name / "class" / "video.mp4"
    path.parent.mkdir(parents=True)
    ffmpeg = ["ffmpeg", "-v", "error"]
    if not short.exists():
        source = ["-f", "lavfi", "-i", "testsrc2=s=1920x1080:r=30:d=4"]
        subprocess.run([*ffmpeg, *source, "-c:v", "libx264", "-g", "60", str(short)], check=True)
    loop = ["-stream_loop", str(repeats - 1), "-i", str(short)]
    subprocess.run([*ffmpeg, *loop, "-c", "copy", str(path)], check=True)
    return path.parent.parent


def kernel_figure(name: str) -> int:
    return int(Path("/proc/self/status").read_text().split(name)[1].split()[0]) << 10


def measure(root: str, size: str) -> None:
    from forkless import Budget, DataLoader, VideoFolder, frames
    from forkless import transforms as t

    before, budget, batches = kernel_figure("VmRSS:"), Budget(size), 24

    def loader(*geometry: object) -> DataLoader[object]:
        chain = t.Compose([*geometry, t.ToTensor(), t.Normalize(MEAN, STD)])  # type: ignore[list-item]
        dataset = VideoFolder(root, frames.Window(32, 2, random=True), chain)
        return DataLoader(
            dataset, 2, sampler=[0] * 2 * batches, num_workers=12, memory_budget=budget, seed=0
        )

    train, validation = loader(t.RandomResizedCrop(224)), loader(t.Resize(256), t.CenterCrop(224))
    start, training = time.perf_counter(), iter(train)
    # Validation interrupts the epoch, whose iterator stays alive.
    parts = itertools.chain(itertools.islice(training, batches // 2), validation, training)
    clips = sum(len(labels) for _, labels in parts)
    print(clips / (time.perf_counter() - start), kernel_figure("VmHWM:") - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(*arguments.measure)
    with tempfile.TemporaryDirectory() as folder:
        short, long = (
            make_video(Path(folder), name, n) for name, n in [("short", 3), ("long", 30)]
        )
        cases = [("12 s", short, "1TiB"), ("12 s", short, "512MiB"), ("120 s", long, "512MiB")]
        rounds = [
            [
                subprocess.check_output([sys.executable, __file__, "--measure", root, size]).split()
                for _, root, size in cases
            ]
            for _ in range(arguments.rounds)
        ]
    print(
        "| video | budget | clips/s | of the first | range | most memory added |\n|---|---|--:|--:|--:|--:|"
    )
    for at, (length, _, size) in enumerate(cases):
        ratios = [float(results[at][0]) / float(results[0][0]) for results in rounds]
        rate = statistics.median(float(results[at][0]) for results in rounds)
        added = max(int(results[at][1]) for results in rounds) / 2**20
        spread = f"{statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {length} | {size} | {rate:.1f} | {spread} | {added:,.0f} MiB |")


if __name__ == "__main__":
    main()
