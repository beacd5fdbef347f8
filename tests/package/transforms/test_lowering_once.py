"""A transform is lowered once, and yet every change to it takes effect."""

import numpy as np
import pytest
import torch
from support import assert_same
from torchvision import transforms as v1

import forkless
from forkless import transforms as t
from forkless._transforms.lowering import Lowering


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    def __call__(self, image):
        return self.inner(image)


def make_chain():
    flip = v1.RandomApply(torch.nn.ModuleList([v1.RandomVerticalFlip(1)]), 1)
    normalize = v1.Normalize(torch.zeros(3), np.ones(3))
    return t.Compose(
        [t.Resize([9, 9]), Forwarding(v1.CenterCrop(8)), flip, v1.ToTensor(), normalize]
    )


class Decoding:
    def __init__(self, path, transform):
        self.path, self.transform = path, transform

    def __len__(self):
        return 5

    def __getitem__(self, index):
        return forkless.decode_image(self.path, self.transform), 0


def test_samples_do_not_lower_it_again(photos, monkeypatch):
    calls, lower = [], Lowering.lower
    monkeypatch.setattr(Lowering, "lower", lambda *given: calls.append(given) or lower(*given))
    dataset = forkless.ImageFolder(photos, make_chain())
    batches = iter(forkless.DataLoader(Decoding(next(photos.glob("*/*")), make_chain())))
    dataset[0], next(batches)
    assert calls
    calls.clear()
    dataset[1], list(batches)
    assert not calls


CHANGES = {
    "an attribute": lambda steps: setattr(steps[0], "interpolation", "nearest"),
    "a list in place": lambda steps: steps[0].size.__setitem__(0, 20),
    "an array for a list": lambda steps: setattr(steps[0], "size", np.array([9, 12])),
    "the steps": lambda steps: steps.insert(0, t.RandomInvert(1)),
    "inside a wrapper": lambda steps: setattr(steps[1].inner, "size", (4, 4)),
    "inside a ModuleList": lambda steps: setattr(steps[2].transforms[0], "p", 0),
    "a tensor in place": lambda steps: steps[4].mean.add_(1),
    "an array in place": lambda steps: steps[4].std.fill(2),
    "a hook": lambda steps: steps[4].register_forward_hook(lambda _, given, result: -result),
}


@pytest.mark.parametrize("name", [*CHANGES, "a method of the class"])
def test_a_change_takes_effect_with_the_next_sample(photos, name, monkeypatch):
    dataset = forkless.ImageFolder(photos, make_chain())
    before = dataset[0][0]
    if name in CHANGES:
        CHANGES[name](dataset.transform.transforms)
    else:
        monkeypatch.setattr(v1.Normalize, "forward", lambda _, image: -image)
    assert not dataset[0][0].equal(before)
    assert_same(dataset[0], forkless.ImageFolder(photos, dataset.transform)[0])
