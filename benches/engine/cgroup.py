"""One job of large images in a small memory cgroup, with no budget given: torch's loader, then forkless.

It needs the right to make a cgroup below its own, as root has.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from benches.job import repeated_files

LIMIT = 1536 << 20


def train(name: str, folder: str) -> None:
    import torch
    from torchvision import datasets, transforms

    import forkless

    crop = transforms.Compose([transforms.RandomResizedCrop(1024), transforms.ToTensor()])
    kind = forkless.DataLoader if name == "forkless" else torch.utils.data.DataLoader
    for _ in kind(datasets.ImageFolder(folder, crop), 8, shuffle=True, num_workers=8):
        time.sleep(0.2)


def new_group() -> tuple[Path, str, str]:
    """Its folder, and the names of its files for the limit and the peak."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    name = f"forkless-{os.getpid()}"
    if "memory" in own:
        group = Path(f"/sys/fs/cgroup/memory{own['memory']}/{name}")
        return group, "memory.limit_in_bytes", "memory.max_usage_in_bytes"
    return Path(f"/sys/fs/cgroup{own['']}/{name}"), "memory.max", "memory.peak"


def run(name: str, folder: str) -> str:
    group, limit, peak = new_group()
    with contextlib.ExitStack() as cleanup:
        try:
            group.mkdir()
            cleanup.callback(group.rmdir)
            (group / limit).write_text(str(LIMIT))
        except OSError as error:
            raise SystemExit(f"cannot make a memory cgroup here: {error}") from None
        job = subprocess.Popen(
            [sys.executable, __file__, folder, "--train", name],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: (group / "cgroup.procs").write_text("0"),
            start_new_session=True,
            text=True,
        )
        errors = [line for line in job.communicate()[1].splitlines() if "Error" in line]
        # Workers may outlive a job that has been killed.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
        while (group / "cgroup.procs").read_text():
            time.sleep(0.1)
        outcome = (
            f"exit code {job.returncode} {''.join(errors[-1:])[:100]}"
            if job.returncode
            else "finishes"
        )
        return f"| {name} | {outcome} | {int((group / peak).read_text()) >> 20:,} MiB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--train", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.train:
        return train(arguments.train, arguments.photos)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "class").mkdir()
        for number, path in enumerate(repeated_files(arguments.photos, (".jpg", ".jpeg"), 8)):
            Image.open(path).convert("RGB").resize((4000, 3000)).save(f"{folder}/{number}.jpg")
        for number in range(192):
            os.link(f"{folder}/{number % 8}.jpg", f"{folder}/class/{number}.jpg")
        print(f"| loader | in {LIMIT >> 20:,} MiB | peak, with page cache |\n|---|---|--:|")
        for name in ("torch", "forkless"):
            print(run(name, folder), flush=True)


if __name__ == "__main__":
    main()
