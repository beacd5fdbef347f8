"""A copy or a pickle of a dataset has the samples that the dataset was made with."""

import copy
import gc
import pickle
import shutil

import pytest
from support import python

import forkless


@pytest.fixture
def root(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "photos")


def add_a_class(root):
    shutil.copytree(root / "class1", root / "ants")


@pytest.mark.parametrize("way", [copy.copy, copy.deepcopy, lambda d: pickle.loads(pickle.dumps(d))])
def test_a_class_that_is_added_later_shifts_no_label(root, way):
    dataset = forkless.ImageFolder(root)
    add_a_class(root)
    copied = way(dataset)
    assert (copied.classes, copied.targets) == (dataset.classes, dataset.targets)
    assert copied[0][0].equal(dataset[0][0])


def test_nor_does_it_in_another_process(root, tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(forkless.ImageFolder(root)))
    add_a_class(root)
    script = """
        import pickle, sys
        sys.modules["torch"] = None
        dataset = pickle.load(open(sys.argv[1], "rb"))
        print(dataset.classes, len(dataset), dataset[0][1])
    """
    assert python(script, tmp_path / "pickle").stdout == "['class0', 'class1', 'class2'] 24 0\n"


def test_records_whose_folder_has_changed_are_refused(root):
    pickled = pickle.dumps(forkless.Records({"image": forkless.Images(root / "class0")}))
    gc.collect()
    assert len(pickle.loads(pickled)) == 8
    shutil.copy(root / "class1/01.jpg", root / "class0")
    gc.collect()
    with pytest.raises(forkless.Error, match="have changed since it was made"):
        pickle.loads(pickled)
