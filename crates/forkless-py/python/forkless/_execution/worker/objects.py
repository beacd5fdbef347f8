"""The user's objects that loading calls, which are what a snapshot holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from forkless._base.types import Function, UserData
from forkless._datasets.structure import Group
from forkless._transforms.chain import Tail


@dataclass
class PythonPart:
    """What is left to Python of one part of the route."""

    dataset: UserData
    groups: list[Group]
    tail: Tail
    target_transform: Function | None
    from_pillow: bool


@dataclass
class UsersObjects:
    dataset: UserData
    # None if the batches are collated in the default way, which the trainer's process does.
    collate_fn: Function | None
    worker_init_fn: Callable[[int], None] | None
    parts: list[PythonPart]
    # For the calling thread: the values of the globals in which the code keeps state.
    module_state: list[UserData] = field(default_factory=list)
