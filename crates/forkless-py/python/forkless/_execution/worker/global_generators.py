"""The three generators that code draws from without naming one: of `random`, NumPy and torch."""

from __future__ import annotations

import _random
import contextlib
import functools
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from forkless._base import context
from forkless._base.context import current
from forkless._base.redirecting import Hook, redirect, redirect_attributes
from forkless._base.types import LibraryObject
from forkless._execution.snapshot.pickling import global_generator
from forkless._torch import hooks

NAMES = ("random", "numpy", "torch")
_SEEDING = {"seed", "getstate", "setstate", "get_state", "set_state"}


class Generators:
    """The process's own, for a worker that has the process to itself while it runs."""

    def private(self, name: str) -> LibraryObject:
        return None

    def get(self, name: str) -> LibraryObject:
        return global_generator(name)

    def seed(self, seed: int, names: Iterable[str] = NAMES) -> None:
        for name in names:
            if generator := global_generator(name):
                _seed_one(name, generator, seed)

    def states(self) -> dict[str, object]:
        """They can be compared."""
        present = ((name, self.get(name)) for name in NAMES)
        return {name: state_of(generator) for name, generator in present if generator}


class PrivateGenerators(Generators):
    """A thread's own. Each is seeded when it is next used, as most samples use few of them."""

    def __init__(self) -> None:
        self._own = {"random": random.Random(0), "numpy": np.random.RandomState(0)}
        if torch := sys.modules.get("torch"):
            self._own["torch"] = torch.Generator()
        self._seeds: dict[str, int] = {}

    def private(self, name: str) -> LibraryObject:
        if name in self._seeds and name in self._own:
            _seed_one(name, self._own[name], self._seeds.pop(name))
        return self._own.get(name)

    get = private

    def seed(self, seed: int, names: Iterable[str] = NAMES) -> None:
        self._seeds.update(dict.fromkeys(names, seed))


def _seed_one(name: str, generator: LibraryObject, seed: int) -> None:
    # NumPy and torch take 32 bits, and would make the same numbers of the same ones.
    seed_any(generator, (seed >> 31) ^ seed ^ 1 if name == "numpy" else seed)


def seed_any(generator: LibraryObject, seed: int) -> None:
    """Seeds a generator of any of the three libraries in place, as quickly as it allows."""
    if isinstance(generator, random.Random):
        _random.Random.seed(generator, seed)
        generator.gauss_next = None  # type: ignore[attr-defined]
    elif isinstance(generator, np.random.RandomState):
        generator.seed(seed % 2**32)
    elif not isinstance(generator, np.random.Generator):
        generator.manual_seed(seed)
    elif type(bits := generator.bit_generator) is np.random.PCG64:
        # The usual way to a state takes twenty times as long.
        state = {"state": seed * _ODD_NUMBER % 2**128, "inc": 2 * seed + 1}
        generator.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": state,
            "has_uint32": 0,
            "uinteger": 0,
        }
    else:
        bits.state = type(bits)(seed).state


# 2**128 over the golden ratio, which spreads a seed over all the bits.
_ODD_NUMBER = 0x9E3779B97F4A7C15F39CC0605CEDC835


def state_of(generator: LibraryObject) -> object:
    if isinstance(generator, random.Random):
        return _random.Random.getstate(generator)
    if isinstance(generator, np.random.RandomState):
        return _comparable(generator.get_state(legacy=False))
    if isinstance(generator, np.random.Generator):
        return _comparable(generator.bit_generator.state)
    return generator.get_state().numpy().tobytes()


def _comparable(state: object) -> object:
    if isinstance(state, dict):
        return tuple(map(_comparable, state.values()))
    return state.tobytes() if isinstance(state, np.ndarray) else state


class LentGenerators:
    """A worker's states of the process's generators, for one that runs on the calling thread."""

    def __init__(self) -> None:
        self._states = self._take()

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        trainers = self._take()
        try:
            self._put(self._states)
            yield
        finally:
            self._states = self._take()
            self._put(trainers)

    @staticmethod
    def _take() -> tuple[LibraryObject, ...]:
        torchs = global_generator("torch")
        pythons, numpys = global_generator("random"), global_generator("numpy")
        return pythons.getstate(), numpys.get_state(legacy=False), torchs and torchs.get_state()

    @staticmethod
    def _put(states: tuple[LibraryObject, ...]) -> None:
        global_generator("random").setstate(states[0])
        global_generator("numpy").set_state(states[1])
        if states[2] is not None:
            global_generator("torch").set_state(states[2])


def install() -> None:
    """Lets the functions of the three libraries know the worker and the sample that call them."""
    _install_for_modules()
    if "torch.utils.data" in sys.modules:
        hooks.install()


@functools.cache
def _install_for_modules() -> None:
    for name in ("seed", "getstate", "setstate"):
        redirect(getattr(random.Random, name), _noting_seeding)
    _make_aware_of_workers(random, "random")
    _make_aware_of_workers(np.random, "numpy")


def _noting_seeding(original: Hook, self: random.Random, *args: object, **kwargs: object) -> object:
    if self is global_generator("random"):
        context.note_seeding("random")
    return original(self, *args, **kwargs)


def _make_aware_of_workers(module: types.ModuleType, generator: str) -> None:
    shared = global_generator(generator)
    methods = {
        name: name for name, v in vars(module).items() if getattr(v, "__self__", 0) is shared
    }
    if generator == "numpy":
        methods |= {"seed": "seed", "ranf": "random_sample", "sample": "random_sample"}
    hooks = {
        name: _in_worker(vars(module)[name], generator, method) for name, method in methods.items()
    }
    redirect_attributes(
        module, hooks, lambda: current.worker is not None or current.sample is not None
    )


def _in_worker(original: Hook, generator: str, method: str) -> Callable[..., object]:
    is_seeding = method in _SEEDING

    # It looks for the worker at each call, as an import may keep it and hand it to any thread.
    @functools.wraps(original)
    def call(*args: object, **kwargs: object) -> object:
        if is_seeding:
            context.note_seeding(generator)
        own = current.worker and current.worker.private_generator(generator)
        return getattr(own, method)(*args, **kwargs) if own else original(*args, **kwargs)

    return call
