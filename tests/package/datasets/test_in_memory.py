"""torchvision's datasets that hold an array, and its ImageNet, run natively as a whole."""

import numpy as np
import pytest
import torch
from support import assert_same
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1

import forkless

CHAIN = v1.Compose([v1.Pad(2), v1.Resize(12), v1.ToTensor(), v1.Normalize(0.4, 0.3)])
PIXELS = np.random.default_rng(0).integers(256, size=(10, 9, 7, 3), dtype=np.uint8)
LABELS = list(range(10))
GREY = {"data": torch.from_numpy(PIXELS[..., 0].copy()), "targets": torch.arange(10)}
ATTRIBUTES = {
    # As torchvision makes it: a view of planes.
    "CIFAR10": {
        "data": PIXELS.transpose(0, 3, 1, 2).copy().transpose(0, 2, 3, 1),
        "targets": LABELS,
    },
    "CIFAR100": {"data": PIXELS, "targets": LABELS},
    **dict.fromkeys(["MNIST", "FashionMNIST", "KMNIST", "EMNIST"], GREY),
    "USPS": {"data": PIXELS[..., 1], "targets": LABELS},
    "SVHN": {"data": PIXELS.transpose(0, 3, 1, 2), "labels": np.arange(10)},
    "STL10": {"data": PIXELS.transpose(0, 3, 2, 1), "labels": np.arange(10, dtype=np.uint8)},
}


def make(name, **changes):
    """Without its constructor, which would want the files."""
    dataset = object.__new__(getattr(datasets, name))
    vars(dataset).update(ATTRIBUTES.get(name, {}), transform=CHAIN, target_transform=None)
    vars(dataset).update(changes)
    return dataset


def place_of(dataset, **options):
    with forkless.DataLoader(dataset, 4, num_workers=2, **options) as loader:
        assert_same(list(loader), list(data.DataLoader(dataset, 4)))
        return loader.stats()["workers"]


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_the_batches_are_torchs(name):
    assert place_of(make(name)) == "native"
    assert place_of(data.Subset(make(name, target_transform=abs), [7, 1, 3])) == "threads"


def test_what_a_script_has_changed_is_seen_or_left_to_python():
    dataset = make("CIFAR10", data=PIXELS.copy(), targets=LABELS.copy())
    assert place_of(dataset) == "native"
    dataset.data[3], dataset.targets[3] = 0, 99
    assert place_of(dataset) == "native"
    for changes in ({"targets": [0.5] * 10}, {"data": PIXELS[::-1]}, {"data": list(PIXELS)}):
        assert place_of(make("CIFAR10", **changes)) == "threads"


def test_the_array_is_neither_copied_nor_charged():
    dataset = make("CIFAR10", data=np.zeros((2000, 64, 64, 3), np.uint8), targets=[1] * 2000)
    assert len(list(forkless.DataLoader(dataset, 500, memory_budget="8MiB"))) == 4


def test_imagenet_is_a_folder_and_resumes_a_state_from_when_it_ran_in_python(photos):
    dataset = make("ImageNet", **vars(datasets.ImageFolder(photos, CHAIN)))
    dataset.transform = v1.Compose([v1.Resize((9, 9)), v1.ToTensor()])
    assert place_of(dataset) == "native"
    loader, again = (forkless.DataLoader(dataset, 4, True, seed=0) for _ in range(2))
    next(batches := iter(loader))
    again.load_state_dict(loader.state_dict() | {"fingerprint": "0" * 16})
    assert_same(list(again), list(batches))
