"""Draws from the torch generators that decide a sampler's order, and saves their states as text."""

from __future__ import annotations

import base64
import contextlib
import random
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from forkless._base.types import LibraryObject

if TYPE_CHECKING:
    import torch


def draw_seed(generator: torch.Generator | None = None) -> int:
    """Takes from torch's generator exactly what torch's loader takes for its workers."""
    torch = sys.modules.get("torch")
    if torch is None:
        return random.getrandbits(63)
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


def among(owners: Iterable[object]) -> list[torch.Generator]:
    """The distinct ones that these objects have been given."""
    kind = getattr(sys.modules.get("torch"), "Generator", ())
    found = {}
    for owner in owners:
        generator: LibraryObject = getattr(owner, "generator", None)
        if isinstance(generator, kind):
            found[id(generator)] = generator
    return list(found.values())


def save(generator: torch.Generator) -> str:
    return base64.b64encode(zlib.compress(generator.get_state().numpy().tobytes(), 1)).decode()


def restore(generator: torch.Generator, text: str) -> None:
    torch, data = sys.modules["torch"], bytearray(zlib.decompress(base64.b64decode(text)))
    generator.set_state(torch.frombuffer(data, dtype=torch.uint8))


@contextlib.contextmanager
def global_one_at(state: str | int | None) -> Iterator[list[str]]:
    """Inside it the global generator has this state or seed, or with None is left alone.

    If anything then draws from it, the list gets the state that this started from.
    """
    drawn_from: list[str] = []
    if not (torch := sys.modules.get("torch")):
        yield drawn_from
        return
    generator, outer = torch.default_generator, save(torch.default_generator)
    try:
        if isinstance(state, str):
            restore(generator, state)
        elif state is not None:
            generator.manual_seed(state)
        before = save(generator)
        yield drawn_from
        if save(generator) != before and not isinstance(state, int):
            drawn_from.append(before)
    finally:
        if state is not None:
            restore(generator, outer)
