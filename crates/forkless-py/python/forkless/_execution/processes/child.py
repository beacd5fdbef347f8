"""The main loop of a worker process. It answers one request of `runner` at a time."""

from __future__ import annotations

import contextlib
import errno
import faulthandler
import fcntl
import gc
import io
import os
import resource
import socket
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forkless import _native
from forkless._base import context
from forkless._base.budget import default_budget
from forkless._base.types import UserData
from forkless._base.warnings import give_native_warnings
from forkless._execution.executor import Cancelled, Unfit
from forkless._execution.processes import forwarding
from forkless._execution.processes.channel import Channel
from forkless._execution.processes.inheritance import Inheritance, Inheritor
from forkless._execution.processes.results import Packed, ResultFile
from forkless._execution.snapshot import pickling, stand_ins
from forkless._execution.snapshot.shared_file import OwnedFile
from forkless._execution.worker import global_generators
from forkless._execution.worker.fetch import NativePart
from forkless._execution.worker.worker import Assignment, Worker
from forkless._sampling.task import Task
from forkless._transforms.calls import libraries


@dataclass
class Reply:
    # The result, or with `has_failed` an exception.
    packed: Packed
    has_failed: bool
    # Whether the result is samples that the trainer is to collate.
    is_samples: bool
    has_asked: bool
    has_drawn: bool
    cpu_seconds: float
    peak_bytes: int
    native_seconds: float = 0.0
    unlowered_steps: tuple[str, ...] = ()


class ArrayCopy:
    """Stands for a native array in a worker process."""

    def __init__(self, array: _native.Array) -> None:
        self.values, self.dtype, self.list_shapes = (
            np.asarray(array),
            array.dtype,
            array.list_shapes,
        )

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        return self.values


def main() -> None:
    """The socket is its standard input."""
    _native.end_with_parent_thread()
    faulthandler.enable()
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    channel = Channel(socket.socket(fileno=_out_of_the_way(os.dup(0))))
    channel.connection.setblocking(True)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    with contextlib.suppress(EOFError, ConnectionError):
        _Child(channel).serve()
    # As a forked worker does, so that no exit handler cleans up what is the trainer's.
    os._exit(0)


def _out_of_the_way(descriptor: int) -> int:
    """A dataset may hold the bare number of a file of the trainer's, which must not be one of ours."""
    high = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2, 700)
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, high)
    os.close(descriptor)
    return moved


class _Child:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._worker: Worker | None = None
        self._reader: _native.Reader | None = None
        self._copies: list[pickling.Copy] = []
        self._classes: dict[int, int] = {}
        self._has_torch = False
        self._inheritor = Inheritor(self._ask, self._keep, self._on_imports)
        forwarding.start(channel.send)

    def serve(self) -> None:
        while True:
            (kind, *arguments), files = self._receive()
            if kind == "results":
                self._results = ResultFile(os.dup(files[0].fileno()))
            elif kind == "end":
                self._drop_copies()
            else:
                self._answer(kind, arguments, files)

    def _receive(self) -> tuple[UserData, list[io.FileIO]]:
        message, descriptors = self._channel.receive()
        return message, [OwnedFile(_out_of_the_way(one)) for one in descriptors]

    def _ask(self, *question: object) -> tuple[UserData, Sequence[io.FileIO]]:
        self._channel.send(question)
        answer, files = self._receive()
        if isinstance(answer, BaseException):
            raise answer
        return answer, files

    def _answer(self, kind: str, arguments: list[UserData], files: list[io.FileIO]) -> None:
        cpu, has_failed, is_samples = time.process_time(), False, False
        try:
            result: UserData = None
            if kind == "begin":
                self._begin(files, *arguments)
            else:
                result = self._load(files, *arguments)
            is_samples = result is not None and not result.is_collated
            give_native_warnings()
        except BaseException as error:
            result, has_failed = error, True
        if stand_ins.unfit:
            result, has_failed = stand_ins.unfit[0], True
        try:
            packed = self._results.pack(result, self._classes)
        except Exception as error:
            reason = f"its samples cannot be sent from a process ({error})"
            packed, has_failed = self._results.pack(Unfit(reason), {}), True
        del result
        forwarding.flush()
        worker, cpu = self._worker, time.process_time() - cpu
        asked, drawn = (worker.has_asked, worker.has_drawn) if worker else (False, False)
        reply = Reply(packed, has_failed, is_samples, asked, drawn, cpu, _peak())
        if worker and self._reader:
            reply.native_seconds = self._reader.take_seconds()
            reply.unlowered_steps = tuple(worker.unlowered_steps)
        self._channel.send(("reply", reply))

    def _begin(
        self,
        files: list[io.FileIO],
        assignment: Assignment,
        snapshot: bytes | None,
        inheritance: Inheritance,
    ) -> None:
        """With no snapshot, the worker goes on with the copy that it has."""
        if snapshot is not None:
            self._drop_copies()
            try:
                self._inheritor.begin(inheritance)
                copy = pickling.load(snapshot, [file.fileno() for file in files])
            except (Exception, SystemExit) as error:
                raise Unfit(f"a new process cannot load it ({error!r})") from error
            self._keep(copy)
            self._worker = Worker(copy, global_generators.Generators(), "multiprocessing")
            self._worker.on_sample = self._on_sample
            # Threads that the user's code starts belong to the worker too.
            context.Current.worker = self._worker
        assert self._worker is not None
        budget, output = default_budget(), assignment.rules.output
        reader, self._pool = _native.Reader(budget._native, None, None), budget._native.use_pool()
        self._reader = reader
        self._worker.begin(assignment, lambda epoch: context.Loading(epoch, budget, output, reader))
        self._worker.fetcher.on_exception = _check_descriptors

    def _load(
        self,
        files: list[io.FileIO],
        task: Task,
        indices: bytes | None,
        fatal: dict[tuple[int, int], str],
        has_native_parts: bool,
    ) -> UserData:
        assert self._worker is not None
        if indices is not None:
            copy = pickling.load(indices, [file.fileno() for file in files])
            task.indices, task.candidates = copy.value
        self._worker.fetcher.fatal = fatal
        try:
            return self._worker.load(task, self._take_native_part if has_native_parts else None)
        finally:
            for copy in self._copies:
                for records in copy.lazy:
                    records.end_batch()

    def _take_native_part(self, position: int, _: object) -> NativePart:
        part: NativePart = self._ask("native", position)[0]
        return part

    def _on_sample(self, position: int, attempt: int) -> None:
        if self._results.is_cancelled:
            raise Cancelled
        self._results.note_sample(position, attempt)

    def _keep(self, copy: pickling.Copy) -> None:
        self._copies.append(copy)
        self._classes.update({id(kind): key for key, kind in copy.classes.items()})

    def _on_imports(self) -> None:
        global_generators.install()
        libraries.install()
        if not self._has_torch and "torch.utils.data" in sys.modules:
            self._has_torch = True
            sys.modules["torch"].set_num_threads(1)
            if self._worker:
                self._worker.seed_torch()

    def _drop_copies(self) -> None:
        if self._copies:
            for copy in self._copies:
                copy.dispose()
            self._worker = context.Current.worker = None
            vars(context.current).clear()
            self._copies, self._classes = [], {}
            del copy
            # A library may refuse to open a file that an earlier copy still has open.
            gc.collect()
            # What is left stays for good, so later collections need not look at it.
            if not gc.get_freeze_count():
                gc.freeze()


def _check_descriptors(error: Exception) -> None:
    if isinstance(error, OSError) and error.errno == errno.EBADF:
        stand_ins.give_up(
            "it holds the number of a file that only the trainer has open", stand_ins.OPEN_LAZILY
        )


def _peak() -> int:
    """The most anonymous memory since the last call, as nearly as the kernel's figures tell."""
    with open("/proc/self/status") as status:
        lines = (line.split() for line in status if line.startswith(("VmHWM", "Rss")))
        kib = {words[0]: int(words[1]) for words in lines}
    with contextlib.suppress(OSError), open("/proc/self/clear_refs", "w") as marks:
        marks.write("5")
    return (kib["VmHWM:"] - kib.get("RssFile:", 0) - kib.get("RssShmem:", 0)) << 10
