"""Makes torch's process-wide functions answer for the calling worker. Other callers see no change."""

from __future__ import annotations

import functools
import sys

from forkless._base import context
from forkless._base.context import current
from forkless._base.redirecting import Hook, redirect
from forkless._base.types import LibraryObject


@functools.cache
def install() -> None:
    import torch

    redirect(torch.utils.data.get_worker_info, _worker_info)
    redirect(torch.random.initial_seed, _initial_seed)
    methods: dict[Hook, Hook] = {
        torch.random.manual_seed: lambda generator, seed: generator.manual_seed(int(seed)),
        torch.random.seed: lambda generator: generator.seed(),
        torch.random.get_rng_state: lambda generator: generator.get_state(),
        torch.random.set_rng_state: lambda generator, new_state: generator.set_state(new_state),
    }
    for function, method in methods.items():
        redirect(function, functools.partial(_on_workers_generator, method))
    for name in ("manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state"):
        redirect(getattr(torch.cuda.random, name), _not_in_workers)


def _worker_info(original: Hook) -> object:
    if current.worker is None:
        return original()
    # Told that it is in a worker, default_collate and its imitations allocate shared memory.
    if "_new_shared" in sys._getframe(2).f_code.co_names:
        return None
    return current.worker.ask_info()


def _initial_seed(original: Hook) -> object:
    return current.worker.initial_seed() if current.worker else original()


def _on_workers_generator(
    method: Hook, original: Hook, *args: object, **kwargs: object
) -> LibraryObject:
    """In a worker it touches the CPU's generator alone, as after a fork."""
    context.note_seeding("torch")
    if current.worker is None:
        return original(*args, **kwargs)
    generator = current.worker.private_generator("torch") or sys.modules["torch"].default_generator
    return method(generator, *args, **kwargs)


def _not_in_workers(original: Hook, *args: object, **kwargs: object) -> object:
    return None if current.worker else original(*args, **kwargs)
