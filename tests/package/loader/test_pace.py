"""What a loader says about its pace. Each limit is made overwhelming, so no rate is asserted."""

import json
import os
import shutil
import threading
import time

import pytest
from support import picture
from support.servers import serving

import forkless
from forkless import DataLoader, ImageFolder, ImageList
from forkless import transforms as t

CROP = t.RandomResizedCrop(16)


def limit_of(loader, pause=0):
    assert loader.stats()["limit"] is None
    for _ in loader:
        time.sleep(pause)
    words = {
        "gil": "Python code",
        "consumer": "the consumer",
        "budget": "the budget",
    }
    limit = loader.stats()["limit"]
    assert f"The limit is {words.get(limit, limit)}." in loader.explain()
    return limit


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A progressive JPEG needs some megabytes while it is decoded."""
    root = tmp_path_factory.mktemp("large")
    picture(1500, 1500).save(root / "0.jpg", progressive=True)
    for at in range(1, 16):
        os.link(root / "0.jpg", root / f"{at}.jpg")
    return ImageFolder(root, t.Resize((16, 16)))


def test_slow_storage(photos, tmp_path):
    shutil.copytree(photos, tmp_path, dirs_exist_ok=True)
    names = [path.relative_to(photos) for path in photos.glob("*/*")]
    (tmp_path / "list.txt").write_text("".join(f"{name} 0\n" for name in names))
    disk = threading.Lock()

    def seek():
        with disk:
            time.sleep(0.03)

    with serving(tmp_path) as server:
        server.fault = lambda *_: seek
        assert (
            limit_of(DataLoader(ImageList(tmp_path / "list.txt", server.url, CROP), 2)) == "storage"
        )


def test_a_python_dataset_that_waits():
    class Waiting:
        def __len__(self):
            return 12

        def __getitem__(self, index):
            return time.sleep(0.03) or index

    assert limit_of(DataLoader(Waiting(), 2, num_workers=2)) == "storage"


@pytest.mark.parametrize("workers", [0, 2])
def test_a_slow_python_transform(photos, workers):
    def slow(image):
        return image + 0 * sum(range(10**6))

    assert (
        limit_of(DataLoader(ImageFolder(photos, t.Compose([CROP, slow])), 2, num_workers=workers))
        == "gil"
    )


def test_a_slow_sampler(photos):
    sampler = (time.sleep(0.02) or index for index in range(24))
    assert limit_of(DataLoader(ImageFolder(photos, CROP), 2, sampler=sampler)) == "gil"


def test_native_calls_inside_python_code_are_decoding(large):
    class Own:
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return large[index][0]

    assert limit_of(DataLoader(Own(), 2)) == "decode"


def test_a_slow_consumer(photos):
    loader = DataLoader(ImageFolder(photos, CROP), 4)
    assert limit_of(loader, 0.2) == "consumer"
    assert loader.stats()["consumer_seconds"] >= 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core loses nothing to a budget")
def test_a_tight_budget_and_then_decoding(large):
    with pytest.raises(forkless.BudgetError) as refusal:
        list(DataLoader(large, 2, memory_budget="1MiB"))
    least = refusal.value.required_bytes
    assert limit_of(DataLoader(large, 2, num_workers=4, memory_budget=1.2 * least)) == "budget"
    assert limit_of(DataLoader(large, 2, num_workers=4, memory_budget=20 * least)) == "decode"


def test_the_slowest_files_the_owners_and_the_trace(photos, large, tmp_path):
    root = shutil.copytree(photos, tmp_path / "photos")
    odd = os.path.join(root, "class1", os.fsdecode(b'"\n\x1b\xe9.jpg'))
    shutil.copy(large.root / "0.jpg", odd)
    loader = DataLoader(ImageFolder(root, t.Resize((16, 16))), 5, memory_budget="64MiB")
    with loader.trace(tmp_path / "trace.json"):
        batches = list(loader)
    stats = loader.stats()
    assert odd in [sample["path"] for sample in stats["slowest"][:3]]
    assert sum(stats["bytes_by_owner"].values()) == stats["used_bytes"]
    assert stats["bytes_by_owner"]["delivered batches"] >= len(batches) * 5 * 3 * 16 * 16
    assert loader.explain().replace("\n", "").isprintable()

    spans = [
        event for event in json.loads((tmp_path / "trace.json").read_text()) if event["ph"] == "X"
    ]
    assert sorted(span["args"]["index"] for span in spans if span["args"]) == list(range(25))
    assert [span["name"] for span in spans if not span["args"]] == ["wait for a batch"] * 5
    assert f'{root}/class1/"\n\x1b\\xE9.jpg' in [span["name"] for span in spans]
    with pytest.raises(forkless.Error, match="cannot write the trace"), loader.trace(root):
        pass


def test_closing_keeps_the_figures(photos):
    with DataLoader(ImageFolder(photos, CROP), 2) as loader:
        limit, stages = limit_of(loader), loader.stats()["stage_seconds"]
    assert (loader.stats()["limit"], loader.stats()["stage_seconds"]) == (limit, stages)
