"""torch's DataLoader and ours, over a grid of datasets and arguments."""

import collections
import inspect
import time

import numpy as np
import pytest
import torch
from support import MEAN, STD, assert_same
from torch.utils import data
from torchvision import datasets, transforms

import forkless

Pair = collections.namedtuple("Pair", "left right")
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")


class Records(data.Dataset):
    def __len__(self):
        return 11

    def __getitem__(self, index):
        return {
            "x": np.full((2, 3), index),
            "name": f"n{index}",
            "pair": Pair(index / 2, index > 4),
        }


class InBulk(Records):
    def __getitems__(self, indices):
        return [(index, len(indices)) for index in indices]


class Failing(Records):
    def __getitem__(self, index):
        return {}["missing"] if index == 5 else index


class Sharded(data.IterableDataset):
    def __len__(self):
        return 11

    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(info.id, 11, info.num_workers) if info else range(11))


CHAIN = transforms.Compose(
    [
        transforms.Resize(20),
        transforms.CenterCrop(16),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
)

DATASETS = {
    "tensors": lambda _: data.TensorDataset(torch.arange(22.0).view(11, 2), torch.arange(11)),
    "large": lambda _: [(torch.full((600, 600), n / 3), n) for n in range(11)],
    "list": lambda _: [(str(n), n) for n in range(11)],
    "empty": lambda _: [],
    "records": lambda _: Records(),
    "getitems": lambda _: data.Subset(InBulk(), range(10, -1, -1)),
    "failing": lambda _: Failing(),
    "ragged": lambda _: [torch.zeros(1 + n // 6) for n in range(11)],
    "iterable": lambda _: Sharded(),
    "native": lambda root: datasets.ImageFolder(root, CHAIN),
    "native subset": lambda root: data.Subset(
        datasets.ImageFolder(root, CHAIN), [3, -1, 20, *range(8)]
    ),
    "python tail": lambda root: datasets.ImageFolder(
        root, transforms.Compose([CHAIN, torch.neg]), str
    ),
    "PIL images": lambda root: datasets.ImageFolder(root),
    "unequal images": lambda root: datasets.ImageFolder(root, transforms.ToTensor()),
}

ARGUMENTS = {
    "defaults": dict,
    "batches": lambda: {"batch_size": 4},
    "drop_last": lambda: {"batch_size": 4, "drop_last": True, "pin_memory": True},
    "unbatched": lambda: {"batch_size": None},
    "generator": lambda: {
        "batch_size": 3,
        "shuffle": True,
        "generator": torch.Generator().manual_seed(1),
    },
    "sampler": lambda: {"batch_size": 2, "sampler": [7, 7, np.int64(0), -2, 3]},
    "bad index": lambda: {"sampler": [1, 99, 2]},
    "batch_sampler": lambda: {"batch_sampler": [[1], [4, 2, 0], [3, 3]]},
    "distributed": lambda: {"batch_size": 2, "sampler": data.DistributedSampler(range(11), 2, 1)},
    "collate_fn": lambda: {"batch_size": 3, "collate_fn": lambda samples: samples[::-1]},
}


def outcome(kind, dataset, arguments):
    """The length, and two passes in which the type of each exception stands for its batch."""
    try:
        loader = kind(dataset, **arguments)
    except ValueError as error:
        return type(error)
    seen = [len(loader), loader.batch_size, loader.drop_last]
    for batches in map(iter, [loader] * 2):
        for _ in range(50):
            try:
                seen.append(next(batches))
            except StopIteration:
                break
            except Exception as error:
                seen.append(
                    next(
                        k
                        for k in (KeyError, IndexError, TypeError, RuntimeError)
                        if isinstance(error, k)
                    )
                )
    return seen


@pytest.mark.filterwarnings("ignore:'pin_memory'")
@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.sampled(5)
def test_the_same_results(photos, dataset, workers):
    for name, arguments in ARGUMENTS.items():
        ours, theirs = (
            outcome(kind, DATASETS[dataset](photos), {**arguments(), "num_workers": workers})
            for kind in (forkless.DataLoader, data.DataLoader)
        )
        print(name)
        assert_same(ours, theirs)


def test_the_signature_starts_with_torchs():
    ours, theirs = (
        inspect.signature(k.__init__).parameters.values()
        for k in (forkless.DataLoader, data.DataLoader)
    )
    described = [[(p.name, p.default, p.kind) for p in parameters] for parameters in (ours, theirs)]
    assert described[0][: len(described[1])] == described[1]


@pytest.mark.parametrize(
    "arguments",
    [
        {"num_workers": -1},
        {"timeout": -1},
        {"batch_size": 0},
        {"prefetch_factor": 2},
        {"persistent_workers": True},
        {"shuffle": True, "sampler": [0]},
    ],
)
def test_the_same_arguments_are_refused(arguments):
    assert (
        outcome(forkless.DataLoader, [1], arguments)
        is outcome(data.DataLoader, [1], arguments)
        is ValueError
    )


class Counting(data.IterableDataset):
    passes = 0

    def __iter__(self):
        self.passes += 1
        info = data.get_worker_info()
        yield info.id, info.num_workers, self.passes, self.started


def start_counting(number):
    dataset = data.get_worker_info().dataset
    dataset.started = getattr(dataset, "started", 0) + 10 + number


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_keep_their_state_only_if_they_persist(persistent):
    arguments = {
        "num_workers": 2,
        "persistent_workers": persistent,
        "worker_init_fn": start_counting,
    }
    ours, theirs = (
        kind(Counting(), **arguments) for kind in (forkless.DataLoader, data.DataLoader)
    )
    assert_same([list(ours) for _ in range(3)], [list(theirs) for _ in range(3)])


class Slow(Records):
    def __getitem__(self, index):
        time.sleep(1.5 if index == 0 else 0)
        return index


def test_timeout_and_in_order():
    with pytest.raises(RuntimeError, match=r"timed out after 0\.1 seconds"):
        next(iter(forkless.DataLoader(Slow(), num_workers=1, timeout=0.1)))
    order = [int(batch) for batch in forkless.DataLoader(Slow(), num_workers=2, in_order=False)]
    assert order[0] != 0
    assert sorted(order) == list(range(11))


def test_shuffling_follows_the_seed_and_the_epoch():
    def passes(count=2, **arguments):
        loader = forkless.DataLoader(range(30), batch_size=30, shuffle=True, **arguments)
        return loader, [next(iter(loader)).tolist() for _ in range(count)]

    torch.manual_seed(1)
    (_, first), (_, another_loader) = passes(), passes()
    torch.manual_seed(1)
    assert passes()[1] == first
    assert len({tuple(order) for order in first + another_loader}) == 4

    loader, epochs = passes(3, seed=5)
    for epoch in [2, 2, 0]:
        started_early = iter(loader)
        loader.set_epoch(epoch)
        assert next(started_early).tolist() == epochs[epoch]
