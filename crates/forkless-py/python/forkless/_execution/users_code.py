"""The user's objects that loading calls, with the collate function that the settings amount to."""

from __future__ import annotations

from dataclasses import dataclass

from forkless._base.config import PassConfig
from forkless._base.types import Function, UserData
from forkless._datasets.route import Route, collation_rules
from forkless._torch import collation
from forkless._torch.base_classes import default_collate, default_convert
from forkless._torch.padding import Unequal
from forkless._transforms.chain import Tail
from forkless._transforms.mix_lowering import MixAfter


@dataclass
class UsersObjects:
    """Each worker has its own copy."""

    dataset: UserData
    collate_fn: Function
    # For each part of the route: its dataset, its chain's tail and its target transform.
    parts: list[tuple[UserData, Tail, Function | None]]

    @staticmethod
    def of(config: PassConfig, route: Route) -> UsersObjects:
        parts = [(part.dataset, part.chain.tail, part.target_transform) for part in route.parts]
        return UsersObjects(config.dataset, _collate_fn(config, route), parts)


def _collate_fn(config: PassConfig, route: Route) -> Function:
    collate_fn, is_numpy = config.collate_fn, config.output == "numpy"
    if collate_fn is default_convert and is_numpy:
        collate_fn = collation.numpy_convert
    elif collate_fn is default_collate:
        collate_fn = collation.numpy_collate if is_numpy else collation.torch_collate
        rules = collation_rules(config.dataset)
        if config.unequal != "raise" or "list" in rules.values():
            collate_fn = Unequal(collate_fn, config.unequal, rules)
    if config.mix is None:
        return collate_fn
    return MixAfter(collate_fn, config.mix, route.target_keys())
