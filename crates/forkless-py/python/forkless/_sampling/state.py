"""Writes a loader's progress as its ``state_dict``, and goes on from one.

The first seven keys are those of Rust's ``LoaderState``, which also checks them. Version 2 has added
only keys that may be absent, so a state of version 1 is read in the same way.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.inspection import library_class
from forkless._base.types import Json, UserData
from forkless._sampling.order import Order
from forkless._sampling.progress import Progress, Start
from forkless._sampling.samplers import KnowsEpoch, Shuffled, check_epoch
from forkless._sampling.seeds import Seed
from forkless._sampling.tracker import Tracker, restore_generators
from forkless._torch import generators

_VERSION = 2
# That of a state with only the keys that Rust knows, which can then read it.
_RUSTS_VERSION = 1
# A place after the end of any epoch.
_END = 2**62
_UNDRAWN = "undrawn"
_KEYS_OF_GLOBAL_GENERATORS = {
    "torch": "global_generator",
    "numpy": "numpy_generator",
    "python": "python_generator",
}


def keeps_its_own_place(config: PassConfig) -> bool:
    """Whether the dataset's ``state_dict`` says where the pass is. Workers advance only their copies."""
    methods = (getattr(config.dataset, name, None) for name in ("state_dict", "load_state_dict"))
    has_state = config.is_iterable and not config.num_workers and all(map(callable, methods))
    return has_state and not _has_a_shuffle_buffer(config.dataset)


def _has_a_shuffle_buffer(dataset: object) -> bool:
    """The state of a stream of ``datasets`` leaves out that buffer's rows, which would be lost."""
    if not isinstance(dataset, library_class("datasets", "IterableDataset") or ()):
        return False
    steps = [getattr(dataset, "_ex_iterable", None)]
    for step in steps:
        if step is None or "Shuffled" in type(step).__name__:
            return True
        steps += [step.ex_iterable] if hasattr(step, "ex_iterable") else []
        steps += getattr(step, "ex_iterables", [])
    return False


def save(tracker: Tracker, config: PassConfig) -> Json:
    progress = tracker.latest
    if progress is None or progress.has_ended:
        order = Order(config)
        start = tracker.next_start(order)
        is_exhausted = start.is_over and config.is_iterable
        progress = Progress(start, order, errors=start.errors, is_exhausted=is_exhausted)
    state = _rusts_part(progress, tracker.seed)
    if progress.is_over:
        state["is_over"] = True
    if rest := _how_the_epoch_began(progress, tracker.seed) | _what_was_delivered(progress):
        state |= {"version": _VERSION, **rest}
    return state


def _rusts_part(progress: Progress, seed: Seed) -> Json:
    length, fingerprint = progress.order.data
    return {
        "version": _RUSTS_VERSION,
        "epoch": progress.start.epoch,
        "position": progress.position,
        "seed": _UNDRAWN if seed.value is None else str(seed.value),
        "order": progress.start.shuffle or progress.order.describe(),
        "len": length,
        "fingerprint": f"{fingerprint:016x}",
    }


def _how_the_epoch_began(progress: Progress, seed: Seed) -> Json:
    start, saved = progress.start, Json()
    is_implied = (
        isinstance(progress.order.samplers[-1], KnowsEpoch) and start.sampler_epoch == start.epoch
    )
    if start.sampler_epoch is not None and not is_implied:
        saved["sampler_epoch"] = start.sampler_epoch
    if start.key and not seed.is_usual(start.key, start.epoch):
        saved["key"] = list(map(str, start.key))
    if seeding := seed.save():
        saved["seeding"] = seeding
    if start.generators:
        saved["generators"] = start.generators
    if start.sampler_generators:
        saved["sampler_generators"] = start.sampler_generators
    for name, text in start.global_generators.items():
        saved[_KEYS_OF_GLOBAL_GENERATORS[name]] = text
    return saved


def _what_was_delivered(progress: Progress) -> Json:
    start, order, saved = progress.start, progress.order, Json()
    if progress.errors:
        saved["errors"] = progress.errors
    if order.own is not None:
        return saved
    digest, place, dataset_state = start.digest, start.place, start.dataset_state
    if progress.steps:
        digest, place = progress.digest, None
        is_kept = keeps_its_own_place(order.config) and not progress.is_interrupted
        dataset_state = order.config.dataset.state_dict() if is_kept else None
    if digest is not None:
        saved["digest"] = digest
    if dataset_state is not None:
        saved["dataset"] = copy.deepcopy(dataset_state)
    if progress.position or start.sampler_generators:
        saved["rank"] = order.place if place is None else place
    return saved


def load(tracker: Tracker, config: PassConfig, state: Mapping[str, UserData]) -> None:
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError(
            f"cannot resume from {state!r:.200}, as forkless's state_dict did not give it"
        )
    order = Order(config)
    _check(state, _rusts_part(Progress(Start(0), order), tracker.seed), config)
    start = _start_of(state)
    if all(str(name).startswith("shuffled") for name in (start.order, order.describe())):
        start.shuffle, start.order = start.order, order.describe()
    if start.is_over and start.order != order.describe():
        start.position = _END
    if len(generators.among([config, *order.samplers])) != len(start.generators):
        # A sampler may make its generator in its first pass. Then the digest shows what matters.
        is_checked = start.digest is not None and config.generator is None
        if start.position and not (start.is_over or is_checked):
            raise ValueError(
                "cannot resume from this state, as only one of the loaders has a generator"
            )
        start.generators = []
    restore_generators(start, order)

    if not config.has_seed and str(state.get("seed")).isdecimal():
        tracker.seed.load(int(state["seed"]), state.get("seeding", {}))
        for sampler in order.samplers:
            if isinstance(sampler, Shuffled):
                sampler.seed = tracker.seed
    tracker.epochs.set(start.epoch, order.samplers, start.sampler_epoch)
    tracker.resume, tracker.latest, tracker.is_epoch_asked_for = start, None, False


def _start_of(state: Mapping[str, UserData]) -> Start:
    key, names = state.get("key"), _KEYS_OF_GLOBAL_GENERATORS.items()
    return Start(
        epoch=check_epoch(state["epoch"]),
        position=state["position"],
        sampler_epoch=state.get("sampler_epoch"),
        key=(int(key[0]), int(key[1])) if key else None,
        generators=list(state.get("generators", ())),
        sampler_generators=dict(state.get("sampler_generators", {})),
        global_generators={name: state[saved_as] for name, saved_as in names if saved_as in state},
        order=state.get("order"),
        place=state.get("rank"),
        digest=state.get("digest"),
        errors=state.get("errors", 0),
        is_over=bool(state.get("is_over")),
        dataset_state=copy.deepcopy(state.get("dataset")),
    )


def _check(state: Mapping[str, UserData], own: Json, config: PassConfig) -> None:
    """Raises ValueError unless a loader whose own state is ``own`` can go on from ``state``."""
    if state["version"] not in range(1, _VERSION + 1):
        raise ValueError(
            f"cannot resume from this state, as it has version {state['version']!r}, but this "
            f"forkless reads versions up to {_VERSION}. Upgrade forkless"
        )
    saved = {name: state[name] for name in own if name in state} | {"version": own["version"]}
    if not config.has_seed or state.get("seed") == _UNDRAWN:
        saved["seed"] = own["seed"]
    # Between epochs nothing can be lost or repeated, whatever the order was.
    if state.get("is_over") or state.get("position") == 0:
        saved["order"] = own["order"]
    _native.check_state(json.dumps(saved), json.dumps(own))
