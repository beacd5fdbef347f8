"""An option that is assigned to a loader later takes effect, or raises."""

import pytest
import torch
from support import assert_same

import forkless
from forkless import DataLoader
from forkless import transforms as t


@pytest.fixture
def dataset(photos):
    return forkless.ImageFolder(photos, t.RandomResizedCrop(8))


@pytest.mark.parametrize("before", [{}, {"seed": 9}, {"generator": torch.Generator()}])
@pytest.mark.parametrize(
    "options",
    [{}, {"output": "numpy"}, {"rank": 2, "world_size": 3}, {"mix": t.MixUp(num_classes=3)}],
)
def test_it_gives_the_batches_of_a_loader_made_with_it(dataset, before, options):
    loader = DataLoader(dataset, 5, True, **before)
    list(loader)
    for name, value in {"seed": 1, **options}.items():
        setattr(loader, name, value)
        assert getattr(loader, name) == value
    loader.set_epoch(0)
    assert_same(list(loader), list(DataLoader(dataset, 5, True, seed=1, **options)))


def test_the_number_of_native_threads_follows_and_totals_are_kept(dataset):
    loader = DataLoader(dataset, 4, num_workers=1)
    list(loader)
    engine, loader.num_workers = loader._activity().resources.engine, 3
    list(loader)
    assert loader._activity().resources.engine is not engine
    assert loader.stats()["samples"] == 48


@pytest.mark.parametrize(
    ("name", "value"), [("memory_budget", "1GiB"), ("cache", "1MiB"), ("shuffle", True)]
)
def test_what_cannot_change_is_refused(dataset, name, value):
    with pytest.raises(ValueError, match=f"{name} cannot be changed"):
        setattr(DataLoader(dataset), name, value)
    setattr(DataLoader(dataset, **{name: value}), name, value)


def test_a_bad_value_stops_the_next_pass(dataset):
    loader = DataLoader(dataset)
    loader.on_error = "ignore"
    with pytest.raises(ValueError, match='must be "raise", "skip" or "replace"'):
        list(loader)


def test_a_loader_that_is_rebuilt_from_torchs_attributes_keeps_them(dataset):
    loader = DataLoader(dataset, memory_budget="9MB")
    loader.on_error, loader.timeout = "skip", 5
    rebuilt = DataLoader(dataset, timeout=loader.timeout)
    assert (rebuilt.on_error, rebuilt.timeout, rebuilt.stats()["budget_bytes"]) == ("skip", 5, 9e6)
