"""Labels are read or asked for, and never guessed."""

import copy
import json
import pickle
import shutil
import subprocess

import pytest
import xxhash
from support import PROGRAMS, picture, run
from torchvision import datasets

from forkless import DataLoader, ImageFolder, ImageList, Images, Info, ManifestError, Records


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture(8, 8).save("a.png")


@pytest.fixture
def folder(tmp_path):
    """Makes a folder of classes. Their names begin with the test's own, to be unlike any other's."""

    def make(name, classes):
        for letter in classes:
            (tmp_path / name / f"{tmp_path.name}-{letter}").mkdir(parents=True)
            shutil.copy("a.png", tmp_path / name / f"{tmp_path.name}-{letter}")
        return tmp_path / name

    return make


def listed(text, **options):
    with open("list.csv", "w") as file:
        file.write(text)
    return ImageList("list.csv", **options)


def test_a_set_that_lacks_a_class_is_refused_or_numbered_alike(folder):
    train = ImageFolder(folder("train", "abc"))
    with pytest.raises(
        ManifestError, match=r'val.*-c.*train.*classes=train.classes.*classes="own"'
    ):
        ImageFolder(folder("val", "ac"))
    with pytest.raises(ManifestError, match=r"classes=train\.classes"):
        listed(f"a.png,{train.classes[2]}\n")
    val = ImageFolder("val", classes=train.classes)
    assert (val.targets, val.classes, val.class_to_idx) == (
        (0, 2),
        train.classes,
        train.class_to_idx,
    )
    assert next(iter(DataLoader(val, 2)))[1].tolist() == [0, 2]
    assert listed(f"a.png,{train.classes[2]}\n", classes=train.classes).targets == (2,)
    assert ImageFolder("val", classes="own").targets == (0, 1)
    for dataset in (train, val):
        assert pickle.loads(pickle.dumps(dataset))[-1][1] == copy.deepcopy(dataset)[-1][1] == 2
    assert ImageFolder("train").targets == (0, 1, 2)
    lowered = datasets.ImageFolder("val", lambda image: 0)
    assert next(iter(DataLoader(lowered, 2)))[1].tolist() == [0, 1]


def test_only_sets_with_much_the_same_names_must_agree(folder):
    kept = [ImageFolder(folder(name, name)) for name in ("bcde", "bc", "aexy")]
    assert kept[2].targets == (0, 1, 2, 3)
    with pytest.raises(ManifestError):
        ImageFolder(folder("half", "deqr"))


def test_a_dropped_set_still_counts_for_those_beside_it(folder):
    ImageFolder(folder("one/train", "abc"))
    with pytest.raises(ManifestError):
        ImageFolder(folder("one/val", "bc"))
    assert ImageFolder(folder("other/val", "bc")).targets == (0, 1)


def test_a_config_takes_classes(folder):
    root = folder("train", "ab")
    names = sorted((path.name for path in root.iterdir()), reverse=True)
    assert run(root, classes=["x", *names]).column("labels") == [2, 1]


def test_a_name_outside_the_classes_has_its_place(folder):
    with pytest.raises(ManifestError, match=r"train/.*-a.*not among"):
        ImageFolder(folder("train", "a"), classes=["x"])
    for text, classes in [("a.png,x\n\na.png,y", ["x"]), ("a.png,0\n\na.png,2", ["x", "y"])]:
        with pytest.raises(ManifestError, match="classes") as error:
            listed(text, classes=classes)
        assert error.value.line == 3
    assert listed("a.png,20\na.png,3", classes=["20", "3"]).targets == (0, 1)
    for classes in ["x", ["x", "x"], {"x"}, {"x": 0}, [1]]:
        with pytest.raises((TypeError, ValueError), match="classes"):
            listed("a.png,x", classes=classes)


def test_a_flat_folder_has_no_labels():
    dataset = ImageFolder(".")
    assert (dataset.targets, dataset.classes) == ((-1,), [])
    assert ImageFolder(".", classes=["p", "q"]).targets == (-1,)


@pytest.mark.parametrize(
    "text",
    [
        "file,species\na.png,wren",
        "file species\na.png wren",
        "file,width\na.png,640",
        "file,id\na.png,1\na.png,2",
        "id,file\n5,a.png\n5,a.png",
        "file,x,y\na.png,1,2",
        "file,class_id,class_name\na.png,4,wren",
        "file,notes\na.png,",
        "a.png,a wren sits on a wall\na.png,two owls look at the moon",
        "a.png masks/a.png\nb.png masks/b.png",
        '{"file": "a.png", "tags": "wet dark"}',
        '{"file": "a.png"}\n' * 70 + '{"file": "a.png", "kind": 1}',
        '{"file": "a.png", "class": 1}\n' * 70 + '{"file": "a.png", "class": 1, "label": 2}',
    ],
    ids=range(13),
)
def test_a_column_that_may_not_be_the_label_must_be_chosen(text):
    with pytest.raises(ManifestError, match="label_column="):
        listed(text)
    assert set(ImageList("list.csv", label_column="").targets) == {-1}
    assert len(Records({"image": Images("list.csv")})) > 0
    with pytest.raises(ManifestError, match="label_column="):
        Records({"image": Images("list.csv"), "label": Info("label")})


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("file,y\na.png,4", 4),
        ("file,x,y,Class ID\na.png,1,2,4", 4),
        ("My birds\na.png 4", 4),
        (",file\n9,a.png\n2,a.png", -1),
        ("index,file\n0,a.png\n1,a.png", -1),
    ],
)
def test_a_clear_column_needs_no_option(text, label):
    assert listed(text).targets[0] == label


def test_an_index_saved_under_laxer_rules_brings_no_guess_back(tmp_path, monkeypatch):
    """The index of a file with a clear heading is made to look as the release wrote it."""
    monkeypatch.setenv("FORKLESS_INDEX_DIR", str(tmp_path / "indexes"))
    rows = f"{'./' * 1000}a.png,640\n" * 4300
    listed("file,label\n" + rows)
    (index,) = (tmp_path / "indexes").glob("*.index")
    data = index.read_bytes()
    start = int.from_bytes(data[-16:-8], "little")
    summary = data[start:-16]
    at = summary.index(b"\x09")
    summary = summary[:at] + b"\x08" + summary[at + 1 : at + 9] + summary[at + 10 :]
    checksum = xxhash.xxh3_64_intdigest(summary).to_bytes(8, "little")
    index.write_bytes(data[:start] + summary + data[-16:-8] + checksum)
    written = index.stat().st_ino
    assert ImageList("list.csv").targets[0] == 640
    assert index.stat().st_ino == written

    shutil.copystat("list.csv", "a.png")
    (tmp_path / "list.csv").write_text("file,width\n" + rows)
    shutil.copystat("a.png", "list.csv")
    with pytest.raises(ManifestError, match="label_column"):
        ImageList("list.csv")


def test_check_keeps_labels_and_a_target_that_it_cannot_fill(tmp_path):
    def check():
        command = [PROGRAMS / "forkless", "check", "list.csv", "-o", "good.csv", "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)

    listed("a.png,-1\nabsent.png,2\na.png,4")
    assert len(check()["errors"]) == 1
    listed("absent.png,2")
    assert len(check()["errors"]) == 1
    assert ImageList("good.csv").targets == (-1, 4)
    assert not list(tmp_path.glob("*.part"))
