"""Wraps the executor of an iterable dataset: brings it to a saved place, and notes what it gives."""

from __future__ import annotations

import copy

from forkless._base.warnings import Notes
from forkless._execution.executor import Executor, Loaded
from forkless._sampling import digests
from forkless._sampling.generators import GlobalDraws
from forkless._sampling.progress import Progress
from forkless._sampling.state import keeps_its_own_place
from forkless._sampling.tracker import Tracker


class ResumableIterable:
    def __init__(self, inner: Executor, progress: Progress, tracker: Tracker, notes: Notes) -> None:
        self._inner, self._progress, self._config = inner, progress, progress.order.config
        start = progress.start
        self._keeps_its_place = keeps_its_own_place(self._config)
        # With no workers it draws from the program's generators. Workers have their own.
        self._draws = GlobalDraws(start.global_generators)
        self._is_first = not self._config.num_workers
        progress.is_exhausted = start.is_over
        if not start.position:
            return
        # A state of version 1 has no digest, and the program itself loads the dataset's state.
        if self._keeps_its_place and (start.dataset_state is not None or start.digest is None):
            if start.dataset_state is not None:
                self._config.dataset.load_state_dict(copy.deepcopy(start.dataset_state))
            progress.digests = digests.Digests(start.position, start.digest or 0)
            self._is_first = False
            return
        notes.warn_once(
            "resuming", f"to resume, an iterable dataset reads {start.position} batches again"
        )
        try:
            self._read_again(start.position)
            tracker.check_replay(progress)
        except BaseException:
            inner.close()
            raise

    def _read_again(self, count: int) -> None:
        for done in range(count):
            if self.take() is None:
                return
            self._progress.digests.forget_before(done)

    def take(self) -> Loaded | None:
        progress = self._progress
        if progress.is_exhausted:
            return None
        if self._is_first:
            self._is_first = False
            with self._draws.first():
                loaded = self._inner.take()
            progress.start.global_generators = self._draws.drawn_from
        elif self._draws.lends:
            with self._draws.later():
                loaded = self._inner.take()
        else:
            loaded = self._inner.take()
        if loaded is not None:
            progress.digests.add(digests.of_batch(loaded.batch))
            # A dataset that has come to its end may already report the start of the next epoch.
            is_short = loaded.samples < (self._config.batch_size or 1)
            progress.is_exhausted = is_short and self._keeps_its_place
        return loaded

    def is_ready(self) -> bool:
        return self._inner.is_ready()

    def close(self) -> None:
        self._inner.close()
