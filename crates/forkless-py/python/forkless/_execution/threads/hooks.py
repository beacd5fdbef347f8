"""Makes process-wide functions answer for the calling worker. Other threads see no change.

A function's code is replaced in place, because scripts import these functions by name.
"""

from __future__ import annotations

import functools
import inspect
import random
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from forkless._base.context import current
from forkless._execution.threads.workers import this_thread

Hook = Callable[..., Any]


def _trampolines() -> list[types.CodeType]:
    """For a function with no free variable, and with one."""
    free = None

    def plain(*args: Any, _forkless: Hook, **kwargs: Any) -> Any:
        return _forkless(*args, **kwargs)

    def closed(*args: Any, _forkless: Hook, **kwargs: Any) -> Any:
        return (_forkless(*args, **kwargs), free)[0]

    return [plain.__code__, closed.__code__]


def _redirect(function: Any, hook: Hook) -> None:
    """Makes every reference to ``function`` call ``hook(original, ...)``."""
    function = inspect.unwrap(function)
    code = function.__code__
    original = types.FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__, function.__signature__ = (
        function.__kwdefaults__,
        inspect.signature(function),
    )
    function.__kwdefaults__ = {
        **(function.__kwdefaults__ or {}),
        "_forkless": functools.partial(hook, original),
    }
    function.__code__ = _trampolines()[len(code.co_freevars)].replace(co_name=code.co_name)
    function.__defaults__ = None


def _uses_global_state(original: Hook, *args: Any, **kwargs: Any) -> Any:
    if current.sample:
        current.sample.is_seeded = True
    if this_thread.worker:
        this_thread.worker.borrow_generators(original.__name__)
    return original(*args, **kwargs)


def _random_method(original: Hook, self: random.Random, *args: Any, **kwargs: Any) -> Any:
    if self is vars(random)["_inst"]:
        return _uses_global_state(original, self, *args, **kwargs)
    return original(self, *args, **kwargs)


def _torch_seed(original: Hook, *args: Any, **kwargs: Any) -> Any:
    """In a worker it seeds the CPU's generator alone, as after a fork."""
    if this_thread.worker:
        generator = sys.modules["torch"].default_generator

        def manual_seed(seed: int) -> Any:
            return generator.manual_seed(int(seed))

        original = manual_seed if args or kwargs else generator.seed
    return _uses_global_state(original, *args, **kwargs)


def _initial_seed(original: Hook) -> Any:
    worker = this_thread.worker
    return worker.loan.seed if worker and not worker.loan.is_held else original()


def _not_in_workers(original: Hook, *args: Any, **kwargs: Any) -> Any:
    return None if this_thread.worker else original(*args, **kwargs)


def _worker_info(original: Hook) -> Any:
    if this_thread.worker is None:
        return original()
    # Told that it is in a worker, default_collate would allocate shared memory.
    is_collate = sys._getframe(2).f_globals.get("__name__", "").endswith("_utils.collate")
    return None if is_collate or this_thread.worker.is_collating else this_thread.worker.info


@functools.cache
def install() -> None:
    for name in ("seed", "getstate", "setstate"):
        _redirect(getattr(random.Random, name), _random_method)
    _replace_in_modules([np.random.seed, np.random.get_state, np.random.set_state])
    if torch := sys.modules.get("torch"):
        hooks: dict[Any, Hook] = {
            torch.utils.data.get_worker_info: _worker_info,
            torch.random.initial_seed: _initial_seed,
            **dict.fromkeys([torch.random.manual_seed, torch.random.seed], _torch_seed),
            **dict.fromkeys(
                [torch.random.get_rng_state, torch.random.set_rng_state], _uses_global_state
            ),
        }
        for name in ("manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state"):
            hooks[getattr(torch.cuda.random, name)] = _not_in_workers
        for function, hook in hooks.items():
            _redirect(function, hook)


def _replace_in_modules(compiled: list[Any]) -> None:
    """Compiled functions have no code to replace, so each module's name for them is rebound."""

    def wrap(original: Hook) -> Hook:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return _uses_global_state(original, *args, **kwargs)

        functools.update_wrapper(wrapper, original)
        wrapper.__module__, wrapper.__qualname__ = "numpy.random", original.__name__
        return wrapper

    wrappers = {id(function): wrap(function) for function in compiled}
    for module in list(sys.modules.values()):
        if issubclass(type(module), types.ModuleType):
            names = object.__getattribute__(module, "__dict__")
            names.update(
                {name: wrappers[id(v)] for name, v in list(names.items()) if id(v) in wrappers}
            )
