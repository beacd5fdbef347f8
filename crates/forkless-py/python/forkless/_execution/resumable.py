"""Wraps the executor of an iterable dataset: brings it to the pass's place, and notes what it gives.

That place is from a loaded state, or is where the pass was when an interrupt ended its executor.
"""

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
        progress.is_exhausted |= start.is_over
        try:
            self._go_to_start(tracker, notes)
            if progress.steps:
                self._read_again(start.position, progress.position)
                progress.check_delivered_again()
        except BaseException:
            inner.close()
            raise

    def _go_to_start(self, tracker: Tracker, notes: Notes) -> None:
        progress, start = self._progress, self._progress.start
        progress.digests = digests.Digests()
        # A state of version 1 has no digest, and the program itself loads the dataset's state.
        is_there = self._keeps_its_place and (
            start.dataset_state is not None or start.digest is None
        )
        if self._keeps_its_place:
            self._load_own_state(start.dataset_state if start.position else None)
        if start.position and is_there:
            progress.digests = digests.Digests(start.position, start.digest or 0)
            self._is_first = False
        elif start.position:
            notes.warn_once(
                "resuming", f"to resume, an iterable dataset reads {start.position} batches again"
            )
            self._read_again(0, start.position)
            tracker.check_replay(progress)

    def _load_own_state(self, saved: object) -> None:
        dataset, progress = self._config.dataset, self._progress
        if saved is None and progress.first_dataset_state is None:
            progress.first_dataset_state = copy.deepcopy(dataset.state_dict())
        else:
            state = progress.first_dataset_state if saved is None else saved
            dataset.load_state_dict(copy.deepcopy(state))

    def _read_again(self, first: int, end: int) -> None:
        for done in range(first, end):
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
