"""What a release wrote still opens, and its seeded batches are still the same."""

import json
import lzma
import pickle
import pickletools
import subprocess

import pytest
import released
from support import PROGRAMS
from support.servers import serving

from forkless import frames, transforms

RELEASE = released.FIXTURES / "0.1.0"
RESULTS = json.loads(lzma.decompress((RELEASE / "results.json.xz").read_bytes()))
# It has the formats that have changed or been added since: states of version 2, and datasets.
LATER = released.FIXTURES / "state-2"
LATER_RESULTS = json.loads(lzma.decompress((LATER / "results.json.xz").read_bytes()))
# What differs from the release on purpose, and why. Each has a test of what still holds.
CHANGED = {
    "shards": "shards on disk now get a true permutation, where a batch was a few runs of neighbours",
    "shards.toml": "the same, from a config",
}


def unchanged(names):
    return [name for name in names if name not in CHANGED]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    released.copy_files(folder)
    return folder


@pytest.fixture(autouse=True)
def among_the_files(files, monkeypatch):
    monkeypatch.chdir(files)


@pytest.mark.parametrize("name", unchanged(RESULTS["batches"]))
def test_seeded_batches_are_the_same(name):
    assert released.two_epochs(name) == RESULTS["batches"][name]


@pytest.mark.parametrize("name", unchanged(RESULTS["configs"]))
def test_configs_give_the_same_batches(name):
    assert released.of_config(name) == RESULTS["configs"][name]


@pytest.mark.parametrize("name", unchanged(RESULTS["states"]))
def test_states_resume_to_the_same_batches(name):
    for saved in RESULTS["states"][name]:
        assert released.resumed(name, saved["state"]) == saved["resumed"]


def test_states_of_version_2_resume_to_the_same_batches():
    states = [(name, one) for name, saved in LATER_RESULTS["states"].items() for one in saved]
    of_version_2 = [(name, one) for name, one in states if one["state"]["version"] == 2]
    assert len(of_version_2) > 20
    for name, saved in of_version_2:
        assert released.resumed(name, saved["state"]) == saved["resumed"], name


def test_pickled_datasets_have_the_same_samples_and_labels():
    datasets = pickle.loads((LATER / "datasets.pickle").read_bytes())
    assert released.describe_datasets(datasets) == LATER_RESULTS["datasets"]


def test_shards_finish_a_saved_epoch_in_the_order_that_it_had():
    for saved in RESULTS["states"]["shards"]:
        assert released.resumed("shards", saved["state"])[0] == saved["resumed"][0]


def test_shards_give_the_same_batches_in_an_epoch_of_the_former_order():
    first_state = RESULTS["states"]["shards"][0]["state"]
    for epoch, expected in enumerate(RESULTS["batches"]["shards"]):
        assert released.resumed("shards", first_state | {"epoch": epoch})[0] == expected


def test_a_config_of_shards_gives_each_sample_once():
    command = [PROGRAMS / "forkless-harness", "shards.toml"]
    batches = json.loads(subprocess.check_output(command))["batches"]
    indices = [index for batch in batches for index in batch["indices"]]
    assert len(indices) == len(set(indices)) == len(released.shards()) // 4 * 4


@pytest.mark.parametrize("kind", RESULTS["indexes"])
def test_a_saved_index_is_used_as_it_is(kind, files, tmp_path, monkeypatch):
    monkeypatch.setenv("FORKLESS_INDEX_DIR", str(tmp_path))
    with serving(files) as server:
        # The file's name depends on where the data is, so a first opening shows it.
        released.indexed(kind, server.url)
        (index,) = tmp_path.glob("*.index")
        index.write_bytes(lzma.decompress((RELEASE / f"{kind}.index.xz").read_bytes()))
        written = index.stat()
        assert released.indexed(kind, server.url) == RESULTS["indexes"][kind]
    assert (index.stat().st_ino, index.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


def test_pickled_transforms_rules_and_fields_do_the_same():
    objects = pickle.loads((RELEASE / "objects.pickle").read_bytes())
    assert released.use_pickled(objects) == RESULTS["pickles"]


def names_in(data):
    """The module and the name of each class that a pickle of protocol 2 refers to."""
    operations = pickletools.genops(data)
    return {tuple(text.split()) for kind, text, _ in operations if kind.name == "GLOBAL"}


def test_new_pickles_name_only_public_modules():
    names = names_in(pickle.dumps(released.objects_to_pickle(), 2))
    assert {module for module, _ in names} == {"forkless", "forkless.frames", "forkless.transforms"}
    assert {name for _, name in names} >= {*transforms.__all__, *frames.__all__}
