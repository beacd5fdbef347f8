"""Draws from torch's generators as its loader does, and tells what has been done to them."""

from __future__ import annotations

import hashlib
import random
import sys
from collections.abc import Iterable
from dataclasses import dataclass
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


def is_newly_seeded(generator: torch.Generator) -> bool:
    """Whether nothing has been drawn from it since it was seeded."""
    seeded = type(generator)(generator.device).manual_seed(generator.initial_seed())
    return seeded.get_state().equal(generator.get_state())


@dataclass(frozen=True)
class GlobalState:
    seed: int
    digest: str
    is_newly_seeded: bool


def global_state() -> GlobalState | None:
    """That of torch's global generator, if torch has been imported."""
    if not (torch := sys.modules.get("torch")):
        return None
    generator = torch.default_generator
    digest = hashlib.blake2b(generator.get_state().numpy().tobytes(), digest_size=8).hexdigest()
    return GlobalState(generator.initial_seed(), digest, is_newly_seeded(generator))
