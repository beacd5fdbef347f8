"""Writes a loader's progress as its ``state_dict``, and goes on from one.

The first seven keys are those of Rust's ``LoaderState``, which also checks them.
"""

from __future__ import annotations

import json
from collections.abc import Mapping

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.types import Json, UserData
from forkless._sampling.order import Order
from forkless._sampling.progress import Progress, Start, Tracker
from forkless._sampling.samplers import Shuffled, check_epoch
from forkless._torch import generators

_VERSION = 1
# A place after the end of any epoch.
_END = 2**62
_UNDRAWN = "undrawn"


def save(tracker: Tracker, config: PassConfig) -> Json:
    progress = tracker.latest
    if progress is None or progress.has_ended:
        order = Order(config)
        progress = Progress(tracker.next_start(order), order)
    return _state_of(progress, tracker.seed.value)


def _state_of(progress: Progress, seed: int | None) -> Json:
    start, order, steps = progress.start, progress.order, progress.steps
    length, fingerprint = order.data
    state = {
        "version": _VERSION,
        "epoch": start.epoch,
        "position": order.reached(start.position, steps),
        "seed": _UNDRAWN if seed is None else str(seed),
        "order": start.shuffle or order.describe(),
        "len": length,
        "fingerprint": f"{fingerprint:016x}",
    }
    if order.is_over_after(start.position, steps):
        state["is_over"] = True
    if order.own is None and start.sampler_epoch is not None:
        state["sampler_epoch"] = start.sampler_epoch
    if start.generators:
        state["generators"] = start.generators
    if start.global_generator is not None:
        state["global_generator"] = start.global_generator
    return state


def load(tracker: Tracker, config: PassConfig, state: Mapping[str, UserData]) -> None:
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError(
            f"cannot resume from {state!r:.200}, as forkless's state_dict did not give it"
        )
    order = Order(config)
    _check(state, _state_of(Progress(Start(0), order), tracker.seed.value), config)
    is_over = bool(state.get("is_over"))
    start = Start(check_epoch(state["epoch"]), state["position"], state.get("sampler_epoch"))
    if is_over and state.get("order") != order.describe():
        start.position = _END
    start.global_generator = state.get("global_generator")
    if all(str(name).startswith("shuffled") for name in (state.get("order"), order.describe())):
        start.shuffle = state["order"]

    own_generators = generators.among([config, *order.samplers])
    if len(own_generators) == len(state.get("generators", ())):
        start.generators = list(state.get("generators", ()))
    elif start.position and not is_over:
        raise ValueError(
            "cannot resume from this state, as only one of the loaders has a generator"
        )
    for generator, text in zip(own_generators, start.generators, strict=False):
        generators.restore(generator, text)

    if not config.has_seed and str(state.get("seed")).isdecimal():
        tracker.seed.value = int(state["seed"])
        for sampler in order.samplers:
            if isinstance(sampler, Shuffled):
                sampler.seed.value = tracker.seed.value
    tracker.epochs.set(start.epoch, order.samplers, start.sampler_epoch)
    tracker.resume, tracker.latest = start, None


def _check(state: Mapping[str, UserData], own: Json, config: PassConfig) -> None:
    """Raises ValueError unless a loader whose own state is ``own`` can go on from ``state``."""
    saved = {name: state[name] for name in own if name in state}
    if not config.has_seed or state.get("seed") == _UNDRAWN:
        saved["seed"] = own["seed"]
    # Between epochs nothing can be lost or repeated, whatever the order was.
    if state.get("is_over") or state.get("position") == 0:
        saved["order"] = own["order"]
    _native.check_state(json.dumps(saved), json.dumps(own))
