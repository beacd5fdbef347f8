"""What Accelerate and Lightning do to a loader's sampler, and what they expect of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from forkless._base.types import Json, LibraryObject, UserData
from forkless._sampling.samplers import OwnSampler
from forkless._sampling.task import Task
from forkless._torch.rebuilding import Framework


@dataclass
class Unwrapped:
    """A sampler without the wrappers whose work the loader does itself."""

    sampler: UserData
    # By Accelerate's `skip_first_batches`.
    skipped_batches: int = 0
    # Lightning's, from which a prediction writer gets each batch's indices.
    recorder: LibraryObject = None

    def reporting(self, tasks: Iterator[Task]) -> Iterator[Task]:
        """Tells the recorder of this rank's batches, where it would see those of all ranks."""
        if self.recorder is None:
            return tasks
        self.recorder.seen_batch_indices = []
        return _noting_indices(tasks, self.recorder.seen_batch_indices)


def _noting_indices(tasks: Iterator[Task], seen: list[list[UserData]]) -> Iterator[Task]:
    for task in tasks:
        seen.append(list(task.indices))
        yield task


def unwrap(sampler: UserData) -> Unwrapped:
    found = Unwrapped(sampler)
    while True:
        wrapper, kind = found.sampler, type(found.sampler)
        if (kind.__module__, kind.__name__) == ("accelerate.data_loader", "SkipBatchSampler"):
            found.sampler = wrapper.batch_sampler
            found.skipped_batches += wrapper.skip_batches
        elif kind.__name__ == "_IndexBatchSamplerWrapper":
            found.sampler, found.recorder = wrapper._batch_sampler, wrapper
        else:
            return found


def tell_dataset_its_epoch(
    framework: Framework | None, batch_sampler: UserData, dataset: UserData
) -> None:
    """Accelerate leaves that out if the sampler has a ``set_epoch``, as ours has and torch's has not."""
    if framework == "accelerate":
        batch_sampler = getattr(batch_sampler, "batch_sampler", None)
    elif framework != "accelerate dispatcher":
        return
    sampler = getattr(batch_sampler, "sampler", None)
    epoch = sampler.epoch if isinstance(sampler, OwnSampler) else None
    if epoch is not None and hasattr(dataset, "set_epoch"):
        dataset.set_epoch(epoch)


def keys_expected_by(framework: Framework | None) -> Json:
    """Before 1.13, Accelerate takes any loader's state for torchdata's, and adjusts its counts."""
    if framework in ("accelerate", "accelerate dispatcher"):
        return {"_sampler_iter_yielded": 0, "_num_yielded": 0, "_index_sampler_state": None}
    return {}


def counts_passes(framework: Framework | None) -> bool:
    """Whether the epoch that it states is its own count, which starts at 0 in a resumed run."""
    return framework in ("accelerate", "accelerate dispatcher", "fabric")
