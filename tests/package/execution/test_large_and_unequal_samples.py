"""Samples from Python code whose size or shape is not what a batch or the budget allows."""

import sys

import numpy as np
import pytest
import torch
from support import MIB
from support.hazards import Calls
from torch.utils import data

import forkless
from forkless import transforms


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("output", ["torch", "numpy"])
def test_samples_of_unequal_shape_are_named(workers, output):
    dataset = Calls(lambda index: {"label": 0, "pixels": np.zeros((3, 4 + (index == 6)))}, 8)
    loader = forkless.DataLoader(dataset, 4, num_workers=workers, output=output)
    message = r"sample 6 has the shape \[3, 5\] at \['pixels'\], but sample 4 has \[3, 4\]"
    with pytest.raises(forkless.SampleError, match=message) as raised:
        list(loader)
    # A program written for torch catches this.
    assert isinstance(raised.value, RuntimeError if output == "torch" else ValueError)


@pytest.mark.parametrize("library", [np, torch])
def test_a_small_view_does_not_keep_its_picture_alive(library):
    dataset = Calls(lambda index: [library.ones((1000, 1000))[index : index + 2, :2]], 2)
    for ((corner,),) in forkless.DataLoader(dataset, num_workers=1, collate_fn=list):
        assert corner.tolist() == [[1, 1], [1, 1]]
        assert (corner.base if library is np else corner._base) is None


def test_the_result_of_decode_image_is_reserved_and_the_named_budget_works(photos):
    enlarge = transforms.Resize((3000, 3000))
    dataset = Calls(lambda _: forkless.decode_image(photos / "class0/00.jpg", enlarge).shape, 1)
    with pytest.raises(forkless.BudgetError) as raised:
        list(forkless.DataLoader(dataset, None, memory_budget=16 * MIB))
    loader = forkless.DataLoader(dataset, None, memory_budget=raised.value.required_bytes)
    assert [list(shape) for shape in loader] == [[3, 3000, 3000]]


def test_ten_times_the_concatenated_parts_take_ten_times_the_calls(photos):
    def calls(count):
        parts = [forkless.ImageFolder(photos, transforms.Resize((4, 4))) for _ in range(count)]
        loader, events = forkless.DataLoader(data.ConcatDataset(parts), 2), []
        sys.setprofile(lambda *_: events.append(None))
        try:
            next(iter(loader))
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(400) < 11 * calls(40)
