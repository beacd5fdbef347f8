"""How far a loader has got, by what its consumer has received, and going on from there."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from forkless import _generators, _native, _order
from forkless._route import find_route
from forkless._tasks import Order

if TYPE_CHECKING:
    from forkless._loader import DataLoader

_VERSION = 1
# A place after the end of any epoch.
_END = 2**62
_UNDRAWN = "undrawn"


@dataclass
class Start:
    """Where a pass begins, and what its sampler then goes by."""

    epoch: int
    position: int = 0
    sampler_epoch: int | None = None
    generators: list[str] = field(default_factory=list)
    global_generator: str | None = None


@dataclass
class Progress:
    """One pass."""

    start: Start
    order: Order
    steps: int = 0
    has_ended: bool = False
    # The steps that have overtaken others, with `in_order=False`.
    _early: set[int] = field(default_factory=set)

    def deliver(self, step: int, *, in_order: bool) -> None:
        self._early.add(step)
        self.steps = step if in_order else self.steps
        while self.steps in self._early:
            self._early.remove(self.steps)
            self.steps += 1


def start_now(loader: DataLoader[Any], order: Order, epoch: int) -> Start:
    """That of a whole pass, or what a loaded state has made of it."""
    if loader._resume and loader._resume.epoch == epoch:
        return loader._resume
    generators = [_generators.save(one) for one in _generators.among([loader, *order.samplers])]
    return Start(epoch, 0, _order.stated_epoch(order.samplers)[1], generators)


def data_of(loader: DataLoader[Any]) -> tuple[int, int]:
    """The length and the fingerprint. Accelerate asks at every batch, so they last for a pass."""
    runtime = loader._runtime
    if runtime.data is None:
        samples = None if loader._dataset_kind else find_route(loader.dataset, None).samples
        is_sized = hasattr(loader.dataset, "__len__") and not loader._dataset_kind
        length = len(loader.dataset) if is_sized else 0  # type: ignore[arg-type]
        runtime.data = length, 0 if samples is None else samples.fingerprint()
    return runtime.data


def name_of(loader: DataLoader[Any], order: Order) -> str:
    """What ranks know their counterparts of a loader by."""
    return f"{data_of(loader)[0]} {order.describe()}"


def save(loader: DataLoader[Any]) -> dict[str, Any]:
    progress = loader._runtime.progress
    if progress is None or progress.has_ended:
        order = Order(loader)
        progress = Progress(start_now(loader, order, loader._epochs.peek(order.samplers)), order)
    start, order, steps = progress.start, progress.order, progress.steps
    (length, fingerprint), seed = data_of(loader), loader._settings.seed.value
    state = {
        "version": _VERSION,
        "epoch": start.epoch,
        "position": order.reached(start.position, steps),
        "seed": _UNDRAWN if seed is None else str(seed),
        "order": order.describe(),
        "len": length,
        "fingerprint": f"{fingerprint:016x}",
    }
    more = {
        "is_over": order.is_over_after(start.position, steps) or None,
        "sampler_epoch": start.sampler_epoch if order.own is None else None,
        "generators": start.generators or None,
        "global_generator": start.global_generator,
    }
    return state | {name: value for name, value in more.items() if value is not None}


def load(loader: DataLoader[Any], state: Mapping[str, Any]) -> None:
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError(
            f"cannot resume from {state!r:.200}, as forkless's state_dict did not give it"
        )
    loader._runtime.data, order = None, Order(loader)
    own, is_given = save(loader), loader._settings.arguments["seed"] is not None
    saved = {name: state[name] for name in own if name in state}
    takes_seed = not is_given and str(state.get("seed")).isdecimal()
    if not is_given or state.get("seed") == _UNDRAWN:
        saved["seed"] = own["seed"]
    # Between epochs nothing can be lost or repeated, whatever the order was.
    is_over = bool(state.get("is_over"))
    has_other_order = state.get("order") != own["order"]
    if is_over or state.get("position") == 0:
        saved["order"] = own["order"]
    _native.check_state(json.dumps(saved), json.dumps(own))

    start = Start(_order.check_epoch(state["epoch"]), state["position"], state.get("sampler_epoch"))
    start.position = _END if is_over and has_other_order else start.position
    start.global_generator = state.get("global_generator")
    generators = _generators.among([loader, *order.samplers])
    if len(generators) == len(state.get("generators", ())):
        start.generators = list(state.get("generators", ()))
    elif start.position and not is_over:
        raise ValueError(
            "cannot resume from this state, as only one of the loaders has a generator"
        )
    for generator, text in zip(generators, start.generators, strict=False):
        _generators.restore(generator, text)
    own_samplers = [one for one in order.samplers if isinstance(one, _order.Shuffled)]
    for seed in [loader._settings.seed, *(one.seed for one in own_samplers)] * takes_seed:
        seed.value = int(state["seed"])
    loader._epochs.set(start.epoch, order.samplers, start.sampler_epoch)
    loader._resume, loader._runtime.progress = start, None
