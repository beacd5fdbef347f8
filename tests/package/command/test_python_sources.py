"""The command on `file.py:name`."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import PROGRAMS

from forkless import __main__

SOURCE = """
import os
import numpy as np
import forkless

print("this is no JSON")


class Squares:
    classes = ("dark", "light")

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return np.full((3, 16, 16), 200 * (index % 2), np.uint8), index % 2


def fail(index):
    return os.abort() if index == 7 else open("absent.jpg") if index == 2 else 0


class Broken:
    __len__, __getitem__ = Squares.__len__, staticmethod(fail)


dataset, broken, number = Squares(), Broken(), 3


def loader():
    return forkless.DataLoader(dataset, 3, num_workers=2, drop_last=True, memory_budget="300MiB")


if __name__ == "__main__":
    raise SystemExit("training has started")
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    (tmp_path / "squares.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["forkless", *line.split()])
        with pytest.raises(SystemExit) as exited:
            __main__.main()
        out, errors = capsys.readouterr()
        assert exited.value.code == status, errors
        return json.loads(out) if "--json" in line else out + errors

    yield run
    for name in ("squares", "_squares"):
        sys.modules.pop(name, None)


def test_check_lists_each_bad_sample_and_outlives_a_crash(command):
    report = command("check squares.py:broken --json --threads 1", status=1)
    assert [(one["index"], one["path"]) for one in report["errors"]] == [
        (2, "absent.jpg"),
        (7, None),
    ]
    assert report["samples"] == 10
    assert "absent.jpg" in report["errors"][0]["reason"]
    assert "SIGABRT" in report["errors"][1]["reason"]


def test_bench_and_plan_keep_a_loaders_settings_unless_they_are_given(command):
    report = command("bench squares.py:loader --epochs 2 --json")
    assert [epoch["samples"] for epoch in report["epochs"]] == [9, 9]
    assert report["budget_bytes"] == 300 << 20
    report = command("plan squares.py:loader --batch-size 2 --memory-budget 200MiB --json")
    assert (report["batches"], report["budget_bytes"]) == (5, 200 << 20)
    assert "A worker takes" in report["explanation"]


def test_preview_draws_each_sample_and_names_its_class(command):
    report = command("preview squares.py:Squares -o sheet.png --count 4 --json")
    sheet = np.array(Image.open("sheet.png"))
    assert len(report["samples"]) == 4
    for sample in report["samples"]:
        ((left, top, width, height),), is_odd = sample["tiles"], sample["index"] % 2
        assert sample["class"] == ("light" if is_odd else "dark")
        assert (sheet[top : top + height, left : left + width] == 200 * is_odd).all()


def test_preview_names_the_classes_of_a_folder(photos, tmp_path):
    line = [PROGRAMS / "forkless", "preview", photos, "-o", tmp_path / "a.png", "--json"]
    for sample in json.loads(subprocess.check_output(line))["samples"]:
        assert sample["class"] == sample["path"].split("/")[-2]


def test_mistakes_are_named(command):
    assert "there is no file 'absent.py'" in command("check absent.py:dataset", status=1)
    assert "defines no 'other'" in command("check squares.py:other", status=1)
    assert "not a dataset or a loader" in command("plan squares.py:number", status=1)
    assert "end" in command("preview squares.py:dataset -o a.jpg", status=1)
    result = subprocess.run([PROGRAMS / "forkless", "check", "squares.py:a"], capture_output=True)
    assert b"the Python package installs" in result.stderr
