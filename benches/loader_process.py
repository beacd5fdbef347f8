"""A loader in a process of its own, which runs an epoch when it is asked. `job.serve` is its side."""

from __future__ import annotations

import contextlib
import json
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import psutil

from benches.job import Job


class LoaderProcess:
    """It warms up with one epoch. Between epochs it is stopped, so it cannot work in another's time."""

    def __init__(self, script: Path, name: str, job: Job) -> None:
        self.name = name
        # For each sample, in each epoch but the first.
        self.cpu_seconds: list[float] = []
        self._child = subprocess.Popen(
            [sys.executable, script, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        assert self._child.stdout
        self._tell(json.dumps(asdict(job)))
        self._answer()
        before = peak = self._memory()
        self._tell("go on")
        while not select.select([self._child.stdout], [], [], 0.05)[0]:
            peak = max(peak, self._memory())
        self._answer()
        # How far the proportional set size of all its processes rose in the first epoch.
        self.added = max(peak, self._memory()) - before
        self._for_each(psutil.Process.suspend)

    def epoch(self) -> float:
        """Samples a second."""
        cpu_before = self._cpu_seconds()
        self._for_each(psutil.Process.resume)
        start = time.perf_counter()
        self._tell("go on")
        samples = int(self._answer())
        seconds = time.perf_counter() - start
        self._for_each(psutil.Process.suspend)
        self.cpu_seconds.append((self._cpu_seconds() - cpu_before) / samples)
        return samples / seconds

    def close(self) -> None:
        self._for_each(psutil.Process.resume)
        self._child.communicate()

    def _tell(self, line: str) -> None:
        print(line, file=self._child.stdin, flush=True)

    def _answer(self) -> str:
        assert self._child.stdout
        if line := self._child.stdout.readline():
            return str(line)
        raise SystemExit(
            f"{self.name} failed. In compare.py, go on without it with --skip {self.name!r}"
        )

    def _for_each(self, call: Callable[[psutil.Process], float | None]) -> float:
        """Calls it on the process and on its workers, and adds the results up."""
        total = 0.0
        with contextlib.suppress(psutil.NoSuchProcess):
            own = psutil.Process(self._child.pid)
            for process in [own, *own.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    total += call(process) or 0
        return total

    def _memory(self) -> int:
        return int(self._for_each(lambda process: process.memory_full_info().pss))

    def _cpu_seconds(self) -> float:
        """With that of the workers that have ended."""
        return self._for_each(lambda process: sum(process.cpu_times()[:4]))


@contextlib.contextmanager
def started(script: Path, name: str, job: Job) -> Iterator[LoaderProcess]:
    with contextlib.closing(LoaderProcess(script, name, job)) as process:
        yield process


def memory_added(script: Path, name: str, job: Job) -> int:
    with started(script, name, job) as process:
        return process.added
