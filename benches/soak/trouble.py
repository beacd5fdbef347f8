"""What a cluster does to a job, without any file being bad."""

from __future__ import annotations

import os
import resource
import subprocess
import threading
from pathlib import Path

import psutil

# The loaders' `isolate_timeout`. The job is suspended for longer.
PATIENCE_SECONDS = 4


def suspend(children: list[psutil.Process]) -> None:
    """Stops this process and its children together, as a scheduler does."""
    processes = [str(process.pid) for process in (psutil.Process(), *children)]
    script = f'kill -STOP "$@"; sleep {PATIENCE_SECONDS + 1}; kill -CONT "$@"'
    subprocess.run(["sh", "-c", script, "sh", *processes], check=False, stderr=subprocess.DEVNULL)


def touch(files: list[Path]) -> None:
    for path in files:
        os.utime(path)


def run_out_of_descriptors(seconds: float) -> threading.Timer:
    """No file can be opened until the timer has ended."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    relief = threading.Timer(seconds, resource.setrlimit, [resource.RLIMIT_NOFILE, limits])
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    relief.start()
    return relief
