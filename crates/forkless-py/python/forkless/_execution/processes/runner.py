"""The trainer's side of one worker process. It runs on a thread of the pool, which mostly waits."""

from __future__ import annotations

import functools
import io
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from forkless._base.errors import Error, SampleError
from forkless._base.types import UserData
from forkless._execution.executor import Cancelled, Loaded, NoRoom, Unfit
from forkless._execution.finishing import finish
from forkless._execution.memory import Account, no_room_for_a_process
from forkless._execution.native_parts import NativeParts
from forkless._execution.pool.setup import Setup
from forkless._execution.processes import forwarding
from forkless._execution.processes.channel import Channel
from forkless._execution.processes.child import ArrayCopy, Reply
from forkless._execution.processes.inheritance import Trainers
from forkless._execution.processes.process import Process
from forkless._execution.processes.results import ResultFile
from forkless._execution.snapshot import portable
from forkless._execution.worker.fetch import Gathered
from forkless._sampling.task import Task

# For the pages of libraries, and for the page tables, which the kernel counts apart.
_OVERHEAD_BYTES = 6 << 20
# A worker is replaced when it has grown by this much, and by as much as it took at first.
_LEAST_LEAK_BYTES = 256 << 20
# A sample that keeps a core or a file busy gets this many times ``isolate_timeout``.
_PATIENCE_WHILE_BUSY = 10
# How long a batch that nobody wants may take to stop by itself.
_GRACE_SECONDS = 5.0


class ProcessSetup(Setup):
    place = "processes"

    def prepare(self) -> None:
        self._data = Account(self.run.config.budget, 0)
        self._data_bytes = 0
        self.modules = Trainers(self.findings.packages, self.findings.state, self._reserve)
        self.snapshot = portable.take(self.objects, self._reserve, by_name=self.modules.by_name)
        self.modules.classes.update(self.snapshot.classes)

    def _reserve(self, size: int) -> None:
        self._data_bytes += size
        self.run.resources.shared_bytes = self._data_bytes
        if not self._data.cover(self._data_bytes):
            reason = (
                "worker processes need one copy of its large data, which does not fit in the budget"
            )
            raise NoRoom(reason, "raise memory_budget, or keep the data in a memory-mapped file")

    def make_runner(self, account: Account) -> ProcessRunner:
        return ProcessRunner(account)


class _Lost(Exception):
    """The process has crashed or hung. The text says how."""

    def __init__(self, how: str, *, deserves_retry: bool) -> None:
        super().__init__(how)
        self.deserves_retry = deserves_retry


class ProcessRunner:
    def __init__(self, account: Account) -> None:
        self.has_asked = self.has_drawn = False
        self._account = account
        self._process: Process | None = None
        self._has_copy = self._is_loading = False
        self._is_cancelled: Callable[[], bool] = bool
        # Its memory after its first batch, which later growth is measured from.
        self._settled_bytes: int | None = None
        # The sample that it was at when it was last looked at, and its `activity` then.
        self._last_signs: tuple[object, object] | None = None

    def begin(self, setup: Setup, number: int, is_cancelled: Callable[[], bool]) -> None:
        assert isinstance(setup, ProcessSetup)
        self._setup, self._number, self._is_cancelled = setup, number, is_cancelled
        self._start()

    def _start(self) -> None:
        """A process that is lost before it has loaded anything gets a second try."""
        try:
            self._begin_pass()
        except _Lost:
            try:
                self._begin_pass()
            except _Lost as lost:
                raise Unfit(f"a worker process {lost} while it started") from None

    def _begin_pass(self) -> None:
        setup = self._setup
        if self._process is None or self._process.has_ended():
            self._end_process()
            try:
                self._process = Process()
            except OSError as error:
                raise Unfit(f"a worker process cannot be started ({error})") from None
            self._channel = Channel(self._process.connection, self._watch)
            self._needs_file, self._results = True, ResultFile()
        keeps_copy = self._has_copy and setup.keeps_copies
        self._has_copy = False
        data, files = (None, []) if keeps_copy else (setup.snapshot.data, setup.snapshot.files)
        request = "begin", setup.assignment(self._number), data, setup.modules.inheritance
        self._result_of(self._request(request, files, None))
        self._has_copy = True

    def load(self, task: Task, is_cancelled: Callable[[], bool]) -> Loaded | None:
        self._is_cancelled = is_cancelled
        fatal: dict[tuple[int, int], str] = {}
        tried: set[tuple[int, int] | None] = set()
        while True:
            if self._process is None:
                self._restart()
            assert self._process is not None
            count, before = self._results.progress()[0], self._process.anonymous_bytes()
            try:
                return self._load(task, fatal, before)
            except _Lost as lost:
                now, position, attempt = self._results.progress()
                sample = (position, attempt) if now != count else None
                if self._setup.run.config.is_iterable or (sample is None and None in tried):
                    raise Error(f"worker process {self._number} {lost}") from None
                # It may have been killed for a reason that has nothing to do with the sample.
                if sample and (sample in tried or not lost.deserves_retry):
                    fatal[sample] = f"its worker process {lost}"
                tried.add(sample)

    def _restart(self) -> None:
        if self._setup.run.config.is_iterable:
            raise SampleError(
                f"worker process {self._number} has ended, and the rest of its samples with it. "
                "Start a new pass"
            )
        self._start()

    def _load(self, task: Task, fatal: dict[tuple[int, int], str], before: int) -> Loaded | None:
        run, sent, files, indices = self._setup.run, task, list[io.FileIO](), None
        if not set(map(type, task.indices + task.candidates)) <= {int, str}:
            # They may be of a class of the script's.
            snapshot = portable.take((task.indices, task.candidates), lambda _: None)
            sent = replace(task, indices=[], candidates=[])
            files, indices = list(snapshot.files), snapshot.data
        with NativeParts.of_batch(run, task, self._is_cancelled) as parts:
            request = "load", sent, indices, fatal, parts is not None
            self._is_loading = True
            try:
                native_part = functools.partial(_sendable, parts, task) if parts else None
                reply = self._request(request, files, native_part)
            finally:
                self._is_loading = False
        run.resources.python.cpu_seconds += reply.cpu_seconds
        run.resources.python.native_seconds += reply.native_seconds
        run.resources.unlowered_steps.update(reply.unlowered_steps)
        gathered: Gathered | None = self._result_of(reply)
        loaded = None if gathered is None else finish(run, task, gathered)
        del gathered
        self._account_for(reply, before)
        return loaded

    def _request(
        self,
        request: tuple[object, ...],
        files: Sequence[io.FileIO],
        native_part: Callable[[int], object] | None,
    ) -> Reply:
        assert self._process is not None
        self._silence = self._busy = self._cancelled_for = 0.0
        self._last_look, self._last_signs = time.monotonic(), None
        try:
            if self._results.has_views:
                self._needs_file, self._results = True, ResultFile()
            if self._needs_file:
                self._channel.send(("results",), [self._results.file.fileno()])
                self._needs_file = False
            self._results.is_cancelled = False
            self._channel.send(request, [file.fileno() for file in files])
            while (message := self._channel.receive()[0])[0] != "reply":
                self._serve(message, native_part)
        except (EOFError, ConnectionError):
            how = self._process.how_it_ended()
            self._end_process()
            raise _Lost(how, deserves_retry=True) from None
        except BaseException:
            self._end_process()
            raise
        reply: Reply = message[1]
        self.has_asked, self.has_drawn = reply.has_asked, reply.has_drawn
        return reply

    def _serve(self, message: UserData, native_part: Callable[[int], object] | None) -> None:
        kind, modules, files = message[0], self._setup.modules, []
        if kind not in ("slots", "values", "native"):
            forwarding.show(*message)
            # A process that keeps printing is never waited for, and must still be watched.
            self._watch()
            return
        try:
            if kind == "slots":
                answer: object = modules.slots(message[1])
            elif kind == "values":
                snapshot = modules.values(message[1])
                answer, files = (snapshot.data, None), [file.fileno() for file in snapshot.files]
            else:
                assert native_part is not None
                answer = native_part(message[1])
        except Unfit as problem:
            answer = Error(problem.reason)
        except (Exception, Cancelled) as error:
            answer = error
        self._channel.send(answer, files)
        self._last_look = time.monotonic()

    def _result_of(self, reply: Reply) -> UserData:
        # Default collation copies the samples anyway, unless each is a batch by itself.
        as_views = reply.is_samples and self._setup.run.config.is_batched
        result = self._results.unpack(reply.packed, self._setup.modules.classes, as_views=as_views)
        if reply.has_failed:
            raise result
        return result

    def _watch(self) -> None:
        """Called while the process is waited for. It raises if the process is to be ended."""
        assert self._process is not None
        now = time.monotonic()
        # The time for which the whole job is suspended does not count.
        passed, self._last_look = min(now - self._last_look, 0.5), now
        fits = self._account.cover(self._process.anonymous_bytes() + _OVERHEAD_BYTES)
        if not fits and not self._is_loading and self._settled_bytes is not None:
            # A new process lacks what this one has kept from earlier passes.
            self._end_process()
            raise _Lost("outgrew the budget", deserves_retry=True)
        if not fits and not self._is_loading and self._number == 0:
            raise no_room_for_a_process()
        if self._process.has_ended():
            # A child of its own may be keeping the socket open.
            raise EOFError
        if self._is_cancelled():
            self._results.is_cancelled = True
            self._cancelled_for += passed
            if self._cancelled_for > _GRACE_SECONDS or self._setup.is_stopped():
                raise Cancelled
        # An iterable may wait for data for as long as it likes.
        if self._is_loading and not self._setup.run.config.is_iterable:
            self._watch_for_hang(passed)

    def _watch_for_hang(self, passed: float) -> None:
        assert self._process is not None
        limit, sample = self._setup.run.config.isolate_timeout, self._results.progress()
        if self._last_signs is None or self._last_signs[0] != sample:
            self._silence = self._busy = 0.0
            self._last_signs = sample, None
            return
        self._busy += passed
        activity = self._process.activity() if self._busy > limit / 10 else None
        self._silence = self._silence + passed if activity == self._last_signs[1] else 0.0
        self._last_signs = sample, activity
        if self._silence > limit:
            raise _Lost(
                f"made no progress for {limit:g} s (see isolate_timeout)", deserves_retry=False
            )
        if self._busy > _PATIENCE_WHILE_BUSY * limit:
            how = f"did not finish it in {_PATIENCE_WHILE_BUSY * limit:g} s (see isolate_timeout)"
            raise _Lost(how, deserves_retry=False)

    def _account_for(self, reply: Reply, before: int) -> None:
        """Notes what a worker needs, and replaces this one if it keeps growing."""
        assert self._process is not None
        resting, setup = self._process.anonymous_bytes(), self._setup
        peak, is_first = max(reply.peak_bytes, resting), self._settled_bytes is None
        if self._settled_bytes is None:
            self._settled_bytes = resting
        # What it has kept from earlier batches is its own, and no cost of a new worker.
        kept = 0 if is_first else max(before - self._settled_bytes, 0)
        setup.costs.note(peak - kept + self._results.size + _OVERHEAD_BYTES)
        growth = max(resting - self._settled_bytes, 0)
        fits = self._account.cover(setup.bytes_for(self._number) + growth)
        is_leaking = growth > max(self._settled_bytes, _LEAST_LEAK_BYTES)
        would_help = self._account.covered >= setup.bytes_for(self._number)
        if (is_leaking or (not fits and would_help)) and not setup.run.config.is_iterable:
            self._end_process()

    def end_pass(self, keeps_copy: bool) -> None:
        if self._process and not keeps_copy:
            self._has_copy = False
            try:
                self._channel.send(("end",))
            except (OSError, EOFError, Cancelled):
                self._end_process()
        if not keeps_copy:
            vars(self).pop("_setup", None)

    def close(self) -> None:
        self._end_process()
        self._is_cancelled = bool
        for name in ("_setup", "_channel"):
            vars(self).pop(name, None)

    def _end_process(self) -> None:
        if self._process:
            self._process.kill()
        self._process, self._has_copy, self._settled_bytes = None, False, None


def _sendable(parts: NativeParts, task: Task, position: int) -> object:
    part = parts.take(position, task.indices[position - task.position])
    part.fields = [ArrayCopy(field) for field in part.fields]  # type: ignore[misc]
    return part
