"""Gathers from a pass's settings what workers need: the user's objects, and the rules to load by."""

from __future__ import annotations

from forkless._base.config import PassConfig
from forkless._base.types import Function
from forkless._datasets.route import Route, collation_rules
from forkless._execution.running import RunningPass
from forkless._execution.worker.fetch import Rules
from forkless._execution.worker.objects import PythonPart, UsersObjects
from forkless._torch import collation
from forkless._torch.base_classes import default_collate, default_convert
from forkless._torch.padding import Unequal
from forkless._transforms.mix_lowering import MixAfter


def rules_of(run: RunningPass) -> Rules:
    config = run.config
    return Rules(
        config.is_iterable,
        config.is_batched,
        config.batch_size,
        config.drop_last,
        config.on_error,
        config.output,
        run.keeps_step,
        stacks_tensors=config.is_batched and run.collate is collation.torch_collate,
    )


def objects_of(config: PassConfig, route: Route, collate: Function) -> UsersObjects:
    parts = [
        PythonPart(
            part.dataset, part.groups, part.chain.tail, part.target_transform, part.from_pillow
        )
        for part in route.parts
    ]
    is_default = config.collate_fn in (default_collate, default_convert) and config.mix is None
    dataset = config.dataset if route.stand_in is None else route.stand_in
    return UsersObjects(dataset, None if is_default else collate, config.worker_init_fn, parts)


def collate_fn_of(config: PassConfig, route: Route) -> Function:
    """The one that the settings amount to."""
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
