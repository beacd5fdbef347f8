"""Saves, restores and stands in for the generators that an order may be drawn from.

Those are torch's, NumPy's and Python's: the global ones, and those that a sampler holds.
"""

from __future__ import annotations

import base64
import contextlib
import json
import random
import sys
import zlib
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from forkless._base.types import LibraryObject, UserData

# Bytes for a generator of torch's, and what JSON can hold for any other.
_State: TypeAlias = UserData


def global_ones() -> dict[str, LibraryObject]:
    found: dict[str, LibraryObject] = {"python": random, "numpy": np.random}
    if torch := sys.modules.get("torch"):
        found["torch"] = torch.default_generator
    return found


def held_by(samplers: list[UserData]) -> dict[str, LibraryObject]:
    """By the sampler's depth and the attribute. torch's ``generator`` arguments are saved apart."""
    found = {}
    for depth, sampler in enumerate(samplers):
        for name, value in getattr(sampler, "__dict__", {}).items():
            is_python = isinstance(value, random.Random) and type(value) is not random.SystemRandom
            is_numpy = isinstance(value, np.random.RandomState | np.random.Generator)
            if is_python or is_numpy or (_is_torchs(value) and name != "generator"):
                found[f"{depth}.{name}"] = value
    return found


def save(generator: LibraryObject) -> str:
    return _encode(_state_of(generator))


def restore(generator: LibraryObject, text: str) -> None:
    data = zlib.decompress(base64.b64decode(text))
    _set_state(generator, data if _is_torchs(generator) else json.loads(data))


class GlobalDraws:
    """Notes which global generators a pass's order draws from, and may lend it states of its own.

    With ``saved`` states or a ``seed``, the order draws from those, and the program's stay as they are.
    """

    def __init__(self, saved: Mapping[str, str], seed: int | None = None) -> None:
        self._saved, self._seed = saved, seed
        # The state at the start of each generator that the first draws have used.
        self.drawn_from: dict[str, str] = {}
        # The present state of each of those that is lent.
        self._lent: dict[str, _State] = {}

    @contextlib.contextmanager
    def first(self) -> Iterator[None]:
        generators = global_ones()
        lent = [name for name in generators if name in self._saved or self._seed is not None]
        programs = {name: _state_of(generators[name]) for name in lent}
        try:
            for name in lent:
                self._lend(name, generators[name])
            before = {name: _state_of(generator) for name, generator in generators.items()}
            yield
            for name, generator in generators.items():
                if (after := _state_of(generator)) != before[name]:
                    self.drawn_from[name] = _encode(before[name])
                    if name in lent:
                        self._lent[name] = after
        finally:
            for name in lent:
                _set_state(generators[name], programs[name])

    def _lend(self, name: str, generator: LibraryObject) -> None:
        if name in self._saved:
            restore(generator, self._saved[name])
        elif name == "torch":
            generator.manual_seed(self._seed)
        elif self._seed is not None:
            generator.seed(self._seed % 2**32)

    @contextlib.contextmanager
    def later(self) -> Iterator[None]:
        """For a sampler that draws as it goes."""
        generators = global_ones()
        programs = {name: _state_of(generators[name]) for name in self._lent}
        try:
            for name, state in self._lent.items():
                _set_state(generators[name], state)
            yield
        finally:
            for name, state in programs.items():
                self._lent[name] = _state_of(generators[name])
                _set_state(generators[name], state)

    @property
    def lends(self) -> bool:
        return bool(self._lent)


def _is_torchs(generator: object) -> bool:
    return isinstance(generator, getattr(sys.modules.get("torch"), "Generator", ()))


def _state_of(generator: LibraryObject) -> _State:
    if _is_torchs(generator):
        return generator.get_state().numpy().tobytes()
    if isinstance(generator, np.random.Generator):
        return _with_lists(generator.bit_generator.state)
    if hasattr(generator, "getstate"):
        return generator.getstate()
    return _with_lists(generator.get_state(legacy=False))


def _with_lists(state: _State) -> _State:
    if isinstance(state, dict):
        return {name: _with_lists(value) for name, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def _set_state(generator: LibraryObject, state: _State) -> None:
    if _is_torchs(generator):
        torch = sys.modules["torch"]
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "setstate"):
        version, words, gauss = state
        generator.setstate((version, tuple(words), gauss))
    else:
        generator.set_state(state)


def _encode(state: _State) -> str:
    data = state if isinstance(state, bytes) else json.dumps(state).encode()
    return base64.b64encode(zlib.compress(data, 1)).decode()
