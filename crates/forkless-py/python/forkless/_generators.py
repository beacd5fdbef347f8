"""The torch generators that decide a sampler's order, as text for a saved state."""

from __future__ import annotations

import base64
import contextlib
import sys
import zlib
from collections.abc import Iterator
from typing import Any


def among(owners: list[Any]) -> list[Any]:
    """The distinct ones that these objects have been given."""
    kind = getattr(sys.modules.get("torch"), "Generator", ())
    found = (getattr(owner, "generator", None) for owner in owners)
    return list({id(one): one for one in found if isinstance(one, kind)}.values())


def save(generator: Any) -> str:
    return base64.b64encode(zlib.compress(generator.get_state().numpy().tobytes(), 1)).decode()


def restore(generator: Any, text: str) -> None:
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
        drawn_from += [before] * (save(generator) != before and not isinstance(state, int))
    finally:
        if state is not None:
            restore(generator, outer)
