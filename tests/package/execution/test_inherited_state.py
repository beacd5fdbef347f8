"""A worker process sees what the script has changed since its imports, as a fork would.

One loader lives through all the changes, so each must also reach workers that are already running.
"""

import csv
import decimal
import importlib
import json
import os
import sys
import textwrap
import warnings

import numpy as np
import pytest
from PIL import Image, ImageFile
from support import picture
from support.hazards import itself
from torch.utils import data

import forkless

pytestmark = pytest.mark.filterwarnings("error:forkless")

SETTINGS = """
    import argparse, collections, dataclasses, enum, functools

    SIZE = 1
    cfg = argparse.Namespace(model=argparse.Namespace(depth=18))
    REGISTRY = {}
    ALIAS = REGISTRY
    NAMES = ["a"]
    COUNTS = collections.Counter()
    DELETED = 1
    HANDLE = None

    class Mode(enum.Enum):
        TRAIN, TEST = 1, 2

    MODE = Mode.TRAIN

    @dataclasses.dataclass
    class Options:
        scale: int = 1

    class Reader:
        channels = 3
        def read(self): return "as written"
        @staticmethod
        def suffix(): return ".jpg"

    def helper(base=10): return base

    @functools.cache
    def options(): return Options()
"""
DATASET = """
    import csv, decimal, importlib, io, json, os, sys, warnings
    import numpy as np
    from PIL import Image, ImageFile
    import the_settings as settings
    from the_settings import cfg, helper

    class Evaluates:
        expression = "0"
        def __len__(self): return 2
        def __getitem__(self, index):
            try:
                return repr(eval(self.expression))
            except Exception as error:
                return type(error).__name__
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "the_settings.py").write_text(textwrap.dedent(SETTINGS))
    (folder / "the_dataset.py").write_text(textwrap.dedent(DATASET))
    picture(200, 200).save(folder / "whole.jpg")
    (folder / "cut.jpg").write_bytes((folder / "whole.jpg").read_bytes()[:3000])
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.chdir(folder)
        dataset = importlib.import_module("the_dataset").Evaluates()
        arguments = {"num_workers": 2, "collate_fn": itself, "output": "numpy"}
        with forkless.DataLoader(dataset, None, **arguments) as loader:
            yield sys.modules["the_settings"], loader
    del sys.modules["the_dataset"], sys.modules["the_settings"]


def set_with(patch, read, write, value):
    """For a setting that has a function of its own."""
    earlier = read()
    write(value)
    patch.undo = lambda undo=patch.undo: (write(earlier), undo())


def made_by_the_script(number):
    """A new interpreter cannot import it, nor torch for it."""
    return eval(f"lambda *_, **__: {number}", {"__name__": "__main__"})


# What a sample gives, and what the script does: `s` is the module, and `p` undoes its changes.
CHANGES = {
    "a global": ("settings.SIZE", lambda s, p: p.setattr(s, "SIZE", 224)),
    "a new global": ("settings.NEW", lambda s, p: p.setattr(s, "NEW", (1, 2), raising=False)),
    "a deleted global": ("settings.DELETED", lambda s, p: p.delattr(s, "DELETED")),
    "an object imported by name": ("cfg", lambda s, p: p.setattr(s.cfg.model, "depth", 50)),
    "a name that is given another object": (
        "cfg, settings.cfg",
        lambda s, p: p.setattr(s, "cfg", type(s.cfg)(model=None)),
    ),
    "a registry under two names": (
        "settings.ALIAS['new'](), settings.ALIAS is settings.REGISTRY",
        lambda s, p: p.setitem(s.REGISTRY, "new", made_by_the_script(5)),
    ),
    "a list": ("settings.NAMES", lambda s, p: p.setattr(s, "NAMES", ["b", "a"])),
    "a counter": ("settings.COUNTS", lambda s, p: p.setitem(s.COUNTS, "cat", 4)),
    "an array": (
        "settings.SIZE.sum()",
        lambda s, p: p.setattr(s, "SIZE", np.arange(1 << 18)),
    ),
    "a member of an enum": (
        "settings.MODE is settings.Mode.TEST",
        lambda s, p: p.setattr(s, "MODE", s.Mode.TEST),
    ),
    "a class attribute": (
        "settings.Reader().channels",
        lambda s, p: p.setattr(s.Reader, "channels", 1),
    ),
    "a method": (
        "settings.Reader().read()",
        lambda s, p: p.setattr(s.Reader, "read", made_by_the_script(6)),
    ),
    "a static method": (
        "settings.Reader().suffix()",
        lambda s, p: p.setattr(s.Reader, "suffix", staticmethod(made_by_the_script(7))),
    ),
    "a function": (
        "settings.helper(), helper()",
        lambda s, p: p.setattr(s, "helper", made_by_the_script(8)),
    ),
    "a default argument": (
        "settings.helper(), helper()",
        lambda s, p: p.setattr(s.helper, "__defaults__", (11,)),
    ),
    "a cached object": ("settings.options()", lambda s, p: p.setattr(s.options(), "scale", 3)),
    "a library's switch": (
        "np.asarray(Image.open('cut.jpg')).sum()",
        lambda s, p: p.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True),
    ),
    "a library's limit": (
        "Image.open('whole.jpg').size",
        lambda s, p: p.setattr(Image, "MAX_IMAGE_PIXELS", 100),
    ),
    "a library's method": (
        "Image.new('L', (1, 1)).getbbox()",
        lambda s, p: p.setattr(Image.Image, "getbbox", made_by_the_script(9)),
    ),
    "a name that NumPy has dropped": (
        "np.float('1.5')",
        lambda s, p: p.setattr(np, "float", float, raising=False),
    ),
    "a function of the standard library": (
        "json.detect_encoding(b'1')",
        lambda s, p: p.setattr(json, "detect_encoding", made_by_the_script("'utf-8-sig'")),
    ),
    "the environment": ("os.environ['DATA_ROOT']", lambda s, p: p.setenv("DATA_ROOT", "/data")),
    "the working folder": ("os.getcwd()", lambda s, p: p.chdir(os.pardir)),
    "the arguments": ("sys.argv", lambda s, p: p.setattr(sys, "argv", ["train.py", "--fast"])),
    "a filter of warnings": (
        "warnings.warn('odd', BytesWarning)",
        lambda s, p: warnings.simplefilter("error", BytesWarning),
    ),
    "csv's limit": (
        "csv.field_size_limit()",
        lambda s, p: set_with(p, csv.field_size_limit, csv.field_size_limit, 7),
    ),
    "decimal's context": (
        "decimal.Decimal(1) / 3",
        lambda s, p: set_with(p, decimal.getcontext, decimal.setcontext, decimal.Context(3)),
    ),
    "NumPy's errors": (
        "np.geterr()['under']",
        lambda s, p: set_with(p, np.geterr, lambda v: np.seterr(**v), {"under": "raise"}),
    ),
}


@pytest.mark.filterwarnings("ignore::BytesWarning")
@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.sampled(2)
def test_a_change_is_seen_and_so_is_its_undoing(name, project):
    (settings, loader), (expression, change) = project, CHANGES[name]
    loader.dataset.expression = expression
    before = list(loader)
    patch = pytest.MonkeyPatch()
    with warnings.catch_warnings():
        try:
            change(settings, patch)
            changed = list(loader)
            assert changed == list(data.DataLoader(loader.dataset, None, num_workers=2))
        finally:
            patch.undo()
    assert loader.stats()["workers"] == "processes"
    assert changed != before
    assert list(loader) == before == [loader.dataset[0]] * 2


def test_what_a_worker_changes_does_not_reach_the_next_pass(project):
    _, loader = project
    loader.dataset.expression = "settings.NAMES.append('b') or settings.NAMES"
    assert list(loader) == list(loader) == ["['a', 'b']"] * 2


def test_a_global_that_cannot_be_sent_matters_only_if_it_is_used(project, monkeypatch):
    settings, dataset = project[0], type(project[1].dataset)()
    monkeypatch.setattr(settings, "HANDLE", (number for number in range(9)))
    with forkless.DataLoader(dataset, None, num_workers=2, collate_fn=itself) as loader:
        assert (list(loader), loader.stats()["workers"]) == (["0", "0"], "processes")
        dataset.expression = "settings.HANDLE.gi_running"
        with pytest.warns(UserWarning, match="calling thread.*generator"):
            assert list(loader) == ["False", "False"]
