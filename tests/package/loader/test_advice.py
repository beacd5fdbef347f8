"""`explain()` says where the user's Python runs and why, and its advice has the effect that it claims."""

import inspect
import re
import sqlite3
import time

import numpy as np
import pytest
from support import hazards
from support.hazards import Calls, Opens

import forkless
from forkless._execution.pool import gil

NAMES = ["cat", "dog"]


def from_a_global(index):
    return len(NAMES[index % 2])


def advice_of(loader):
    return loader.explain().split("What would help most: ")[1]


def place_after_a_pass(loader):
    with loader:
        list(loader)
        return loader.stats()["workers"]


def test_the_first_shared_thing_is_named_with_its_line(monkeypatch):
    loader = forkless.DataLoader(Calls(from_a_global), num_workers=2)
    line = inspect.getsourcelines(from_a_global)[1] + 1
    assert f"from_a_global uses NAMES ({__file__}:{line})" in loader.explain()
    assert "Workers: processes" in loader.explain()
    assert advice_of(loader).startswith("make it a tuple, or make it an attribute")

    as_attribute = Opens(NAMES.copy, lambda names, index: len(names[index % 2]), is_lazy=False)
    assert place_after_a_pass(forkless.DataLoader(as_attribute, num_workers=2)) == "threads"
    monkeypatch.setitem(globals(), "NAMES", tuple(NAMES))
    assert place_after_a_pass(loader) == "threads"


@pytest.mark.filterwarnings("ignore:forkless. the dataset runs on the calling thread")
def test_a_handle_that_is_opened_at_first_use_leaves_the_calling_thread(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sqlite3.connect("numbers.db") as database:
        database.execute("create table numbers (n)")
        database.executemany("insert into numbers values (?)", zip(range(32)))
    handle = hazards.HANDLES["sqlite"]
    loader = forkless.DataLoader(Opens(*handle, is_lazy=False), num_workers=2, output="numpy")
    assert place_after_a_pass(loader) == "calling thread"
    assert advice_of(loader).startswith("open it at first use")
    loader = forkless.DataLoader(Opens(*handle, is_lazy=True), num_workers=2, output="numpy")
    assert place_after_a_pass(loader) == "processes"


def with_a_temporary(index):
    temporary = np.ones(12 << 20, np.uint8)
    time.sleep(0.02)
    return int(temporary[index])


@pytest.mark.parametrize(
    ("function", "budget"), [(with_a_temporary, "48MiB"), (hazards.process_id, "80MiB")]
)
def test_the_budget_that_it_names_has_room_for_all_the_workers(function, budget):
    def after_a_pass(budget):
        arguments = {"num_workers": 6, "memory_budget": budget, "output": "numpy"}
        with forkless.DataLoader(Calls(function), **arguments) as loader:
            list(loader)
            return loader.explain()

    short = after_a_pass(budget)
    assert re.search(r"A worker takes [\d.]+ MiB, and [1-5] of 6 have run", short)
    assert "6 of 6 have run" in after_a_pass(re.search('memory_budget="(.*?)"', short)[1])


@pytest.mark.parametrize(
    ("waiting", "held", "cores_used", "cores", "expected"),
    [
        (0.9, 0.95, 1.1, 4, True),
        (0.1, 0.95, 1.1, 4, False),
        (0.9, 0.2, 1.1, 4, False),
        (0.9, 0.95, 3.9, 4, False),
        (0.9, 0.95, 0.8, 1, False),
    ],
)
def test_the_gil_is_the_limit_only_if_more_processes_would_help(
    waiting, held, cores_used, cores, expected
):
    assert gil.is_gil_bound(waiting, held, cores_used, cores) == expected


@pytest.mark.parametrize("has_room", [True, False])
def test_a_pass_leaves_threads_that_the_gil_limits_and_gives_the_same(has_room, monkeypatch):
    def passes(loader):
        return [[batch.tolist() for batch in loader] for _ in range(2)]

    def make(**arguments):
        budget = "8GiB" if has_room else "256MiB"
        arguments |= {"num_workers": 2, "seed": 0, "output": "numpy", "memory_budget": budget}
        return forkless.DataLoader(Calls(hazards.draw_slowly), 2, True, **arguments)

    expected = passes(make(workers="processes"))
    monkeypatch.setattr(gil.GilWatch, "look", lambda self, _: setattr(self, "is_the_limit", True))
    with make() as loader:
        if has_room:
            assert passes(loader) == expected
        else:
            with pytest.warns(UserWarning, match="the GIL limits its threads"):
                assert passes(loader) == expected
        assert loader.stats()["workers"] == ("processes" if has_room else "threads")
        assert "the GIL limits its threads" in loader.explain()


class NotInstalled:
    """As MONAI has in place of an optional library."""

    def __getattr__(self, name):
        # doctest, which looks through this module, asks for the second.
        raise AttributeError(name) if name == "__wrapped__" else ImportError("no module named cupy")

    __call__ = __getattr__


cupy = NotInstalled()


def with_an_optional_library(index):
    return cupy.asarray(index) if index < 0 else index


def test_an_object_that_raises_when_it_is_examined_is_only_not_recognised():
    loader = forkless.DataLoader(
        Calls(with_an_optional_library, 4), 4, num_workers=1, output="numpy"
    )
    with loader:
        assert [batch.tolist() for batch in loader] == [[0, 1, 2, 3]]
        assert "with_an_optional_library uses cupy" in loader.explain()
        assert "run natively, where" not in loader.explain()
