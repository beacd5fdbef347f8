"""A bad sample is replaced only by one that the pass's sampler may give."""

import shutil

import pytest
from support.hazards import Calls
from torch.utils import data

import forkless
from forkless import transforms

pytestmark = pytest.mark.filterwarnings("ignore:forkless. cannot load")
TRAINING = list(range(0, 40, 2))
ORDERS = {
    "a list": {"sampler": TRAINING, "batch_size": 4},
    "a subset": {"sampler": data.SubsetRandomSampler(TRAINING), "batch_size": 4},
    "weights": {"sampler": data.WeightedRandomSampler([1, 0] * 20, 20), "batch_size": 4},
    "batches": {"batch_sampler": [TRAINING[at : at + 4] for at in range(0, 20, 4)]},
}


def labelled(index):
    return 1 // (index >= 10), index


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", ["native", "a Python tail", "Python"])
def test_held_out_samples_never_come(kind, order, workers, photos, tmp_path):
    """Those of odd numbers are held out, and the first ten are bad."""
    shutil.copy(photos / "class0/00.jpg", tmp_path / "a.jpg")
    rows = (f"{'a' if at >= 10 else 'absent'}.jpg {at}\n" for at in range(40))
    (tmp_path / "list.txt").write_text("".join(rows))
    chain = transforms.Compose([transforms.Resize((4, 4)), *[abs] * (kind != "native")])
    dataset = forkless.ImageList(tmp_path / "list.txt", transform=chain)
    loader = forkless.DataLoader(
        Calls(labelled, 40) if kind == "Python" else dataset,
        on_error="replace",
        num_workers=workers,
        **ORDERS[order],
    )
    seen = [label for _ in range(5) for _, labels in loader for label in labels.tolist()]
    assert len(seen) == 100
    assert set(seen) <= set(TRAINING[5:])
    assert loader.errors
