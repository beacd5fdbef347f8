"""Runs the user's file, and gives the arguments of a loader for what it names."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import inspect
import os
import sys
from dataclasses import dataclass

from forkless import _native
from forkless._base.errors import Error
from forkless._base.types import Json, UserData
from forkless._loader.loader import DataLoader
from forkless._loader.options import NAMES
from forkless._torch.base_classes import BaseLoader

_OF_TORCHS_LOADER = ("collate_fn", "worker_init_fn", "num_workers", "persistent_workers")


@dataclass
class Source:
    dataset: UserData
    # The keywords of `DataLoader` that say which samples make each batch, and the others.
    batching: Json
    options: Json

    def loader(self, **changes: UserData) -> DataLoader[UserData]:
        return DataLoader(self.dataset, **self.batching, **self.options | changes)

    def of_single_samples(self, **changes: UserData) -> DataLoader[UserData]:
        """Each batch is one sample as the dataset gives it."""
        own: Json = {"batch_size": None, "collate_fn": _as_it_is, "mix": None}
        return DataLoader(self.dataset, **self.options | own | changes)


def _as_it_is(sample: UserData) -> UserData:
    return sample


def printing_to_stderr() -> contextlib.AbstractContextManager[object]:
    """What the user's code prints must not end up in the JSON."""
    return contextlib.redirect_stdout(sys.stderr)


def read(arguments: argparse.Namespace) -> Source:
    found = _find(*arguments.source.rsplit(":", 1))
    if isinstance(found, BaseLoader):
        source = _of_loader(found)
    else:
        is_shuffled = hasattr(found, "__len__") and not _is_iterable(found)
        options = {"num_workers": _native.cores(), "seed": 0}
        source = Source(found, {"batch_size": 64, "shuffle": is_shuffled}, options)
    given = {"num_workers": arguments.threads, "memory_budget": arguments.memory_budget}
    given |= {"on_error": arguments.on_error}
    if arguments.isolate:
        given |= {"isolate": True, "workers": "processes"}
    source.options |= {name: value for name, value in given.items() if value is not None}
    if arguments.batch_size:
        if "batch_sampler" in source.batching:
            raise Error("the loader's batch_sampler sets its batches, so leave out --batch-size")
        source.batching["batch_size"] = arguments.batch_size
    return source


def _find(file: str, name: str) -> UserData:
    if not os.path.isfile(file):
        raise Error(f"there is no file {file!r}")
    sys.path.insert(0, os.path.dirname(os.path.abspath(file)))
    # A file that reads its own command line gets its defaults.
    sys.argv = [file]
    module = os.path.basename(file).removesuffix(".py")
    spec = importlib.util.spec_from_file_location("_" * (module in sys.modules) + module, file)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    names = vars(sys.modules[spec.name])
    if name not in names:
        raise Error(
            f"{file!r} defines no {name!r}. Name a dataset, a loader or a function that returns "
            'one, outside `if __name__ == "__main__"`'
        )
    found = names[name]
    if isinstance(found, type) or (callable(found) and not _can_be_loaded(found)):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            raise Error(
                f"{name} in {file!r} needs arguments ({error}). Name a function that takes none"
            ) from None
        found = found()
    if not _can_be_loaded(found):
        raise Error(f"{name} in {file!r} gives a {type(found).__name__}, not a dataset or a loader")
    return found


def _can_be_loaded(value: object) -> bool:
    return hasattr(value, "__getitem__") or hasattr(value, "__iter__")


def _is_iterable(dataset: object) -> bool:
    return bool(DataLoader(dataset)._dataset_kind)


def _of_loader(loader: UserData) -> Source:
    options = {name: getattr(loader, name) for name in _OF_TORCHS_LOADER}
    if isinstance(loader, DataLoader):
        options |= {name: getattr(loader._settings.options, name) for name in NAMES}
    if loader.batch_size is None and loader.batch_sampler is not None:
        return Source(loader.dataset, {"batch_sampler": loader.batch_sampler}, options)
    batching = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    if not loader._dataset_kind:
        batching["sampler"] = loader.sampler
    return Source(loader.dataset, batching, options)
