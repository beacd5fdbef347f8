"""The peak memory that `forkless plan` predicts, beside what `forkless bench` measures."""

from __future__ import annotations

import argparse
from pathlib import Path

from benches.decoding import video_peers
from benches.decoding.compare import PIPELINES, run_command
from benches.tables import print_heading, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--videos", type=Path, help="default: the same folder")
    arguments = parser.parse_args()
    print_heading(["config"], ["predicted", "charged to the budget", "reported by the kernel"])
    for pipeline in map(PIPELINES.__getitem__, ("train", "val", "spread", "window")):
        source = (pipeline.script is video_peers and arguments.videos) or arguments.photos
        paths = pipeline.files(source, pipeline.samples)
        plan, run = (run_command(name, pipeline.config, paths) for name in ("plan", "bench"))
        sizes = plan["peak_bytes"], run["peak_bytes"], run["resident_growth_bytes"]
        print_row(pipeline.config, *(size >> 20 for size in sizes))


if __name__ == "__main__":
    main()
