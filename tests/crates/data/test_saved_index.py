"""Large indexes, which are kept in files."""

import subprocess
import sys

import pytest
from support import MIB, picture, python

from forkless import DataLoader, ImageList, Images, Info, Records

ROWS = 300_000
# Long names make an index large with few rows.
FOLDER = "f" * 60


def row(at):
    return f"{FOLDER}/{at % 7}.png,kind{at % 11:02}\n"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("FORKLESS_INDEX_DIR", str(tmp_path / "indexes"))
    return tmp_path / "indexes"


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "data" / FOLDER).mkdir(parents=True)
    for at in range(7):
        picture(4 + at, 4).save(tmp_path / f"data/{FOLDER}/{at}.png")
    (tmp_path / "data/list.csv").write_text("".join(map(row, range(ROWS, 0, -1))))
    return tmp_path / "data/list.csv"


def check(dataset):
    assert (len(dataset), dataset.classes) == (ROWS, [f"kind{at:02}" for at in range(11)])
    assert dataset.targets == tuple(at % 11 for at in range(ROWS, 0, -1))
    assert [dataset[-at][0].shape[1] for at in range(1, 70)] == [4 + at % 7 for at in range(1, 70)]


def identity(home):
    (index,) = home.glob("*.index")
    return index.stat().st_ino, index.stat().st_mtime_ns


def test_it_is_saved_apart_from_the_data_and_made_again_when_that_changes(manifest, home):
    before = sorted(manifest.parent.rglob("*"))
    check(ImageList(manifest))
    saved = identity(home)
    check(ImageList(manifest))
    assert (identity(home), sorted(manifest.parent.rglob("*"))) == (saved, before)
    assert next(home.glob("*.index")).stat().st_size < manifest.stat().st_size + 12 * ROWS

    records = Records({"image": Images(manifest), "label": Info("label")})
    loader = DataLoader(records, 8, True, memory_budget="2MiB", unequal="pad")
    assert len(next(iter(loader))["label"]) == 8
    assert loader.stats()["peak_bytes"] <= 2 * MIB

    manifest.write_text(manifest.read_text().replace("kind00", "kindzz"))
    assert ImageList(manifest).classes[-1] == "kindzz"


@pytest.mark.parametrize("damage", ["empty", "cut", "start", "middle", "table", "end"])
@pytest.mark.sampled(3)
def test_damage_is_repaired(manifest, home, damage):
    ImageList(manifest)
    (index,) = home.glob("*.index")
    size = index.stat().st_size
    with index.open("r+b") as file:
        if damage in ("empty", "cut"):
            file.truncate(size // 2 * (damage == "cut"))
        else:
            file.seek(
                {"start": 9, "middle": size // 3, "table": size - 9000, "end": size - 30}[damage]
            )
            file.write(b"\xff" * 4)
    check(ImageList(manifest))


def test_ranks_that_start_together_leave_one_whole_index(manifest, home):
    script = "import sys, forkless; print(sum(forkless.ImageList(sys.argv[1]).targets))"
    command = [sys.executable, "-c", script, manifest]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert {int(rank.communicate()[0]) for rank in ranks} == {
        sum(at % 11 for at in range(ROWS + 1))
    }
    assert sorted(path.suffix for path in home.iterdir()) == [".index", ".lock"]


def test_with_nowhere_to_save_it_stays_in_memory(manifest, monkeypatch):
    monkeypatch.setenv("FORKLESS_INDEX_DIR", str(manifest / "not a folder"))
    with pytest.warns(UserWarning, match="FORKLESS_INDEX_DIR"):
        check(ImageList(manifest))


def test_a_folder_that_fills_up_leaves_the_index_in_memory(manifest, home):
    script = """
        import resource, sys
        sys.modules["torch"] = None
        import forkless
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        dataset = forkless.ImageList(sys.argv[1])
        print(len(dataset), dataset[-3][0].shape)
    """
    assert python(script, manifest).stdout == f"{ROWS} (3, 7, 4)\n"
    assert not [file for file in home.iterdir() if file.stat().st_size]
