"""Runs a test's code inside a loader's worker, where the calls of libraries are lowered."""

import contextlib

from PIL import ImageFile

import forkless
from support.hazards import Calls, itself


def in_worker(function, count=1):
    """What it gives for each of so many samples. It is the test's own function, and no copy."""
    dataset = Calls(lambda _: [function()], count)
    options = {"collate_fn": itself, "share_dataset": True, "num_workers": 1, "seed": 0}
    with forkless.DataLoader(dataset, None, **options) as loader:
        results = [result for (result,) in loader]
    return results if count > 1 else results[0]


@contextlib.contextmanager
def counting_pillows_decodes(monkeypatch):
    """Gives a list that gets each image which Pillow decodes."""
    decoded, prepare = [], ImageFile.ImageFile.load_prepare
    with monkeypatch.context() as patch:
        patch.setattr(
            ImageFile.ImageFile, "load_prepare", lambda self: (decoded.append(self), prepare(self))
        )
        yield decoded
