"""Trouble with the machine drops no sample, and `skip` gives none twice."""

import errno
import os
import shutil
import threading

import pytest
from support import python
from torch.utils import data

import forkless
from forkless import DataLoader, ImageList
from forkless import transforms as t

pytestmark = pytest.mark.filterwarnings("ignore:forkless. cannot load")
SMALL = t.Resize((8, 8))


@pytest.fixture
def manifest(photos, tmp_path):
    """Eight samples, whose labels count up. The files of 2, 3, 4 and 7 are missing."""
    shutil.copy(photos / "class0/00.jpg", tmp_path / "a.jpg")
    rows = [f"{'absent' if at in (2, 3, 4, 7) else 'a'}.jpg {at}\n" for at in range(8)]
    (tmp_path / "list.txt").write_text("".join(rows))
    return tmp_path / "list.txt"


def labels(loader):
    return [batch[1].tolist() for batch in loader]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("transform", [SMALL, t.Compose([SMALL, abs])], ids=["native", "python"])
def test_an_empty_batch_is_refilled_only_where_ranks_keep_step(manifest, transform, workers):
    dataset = ImageList(manifest, transform=transform)
    options = {"on_error": "skip", "num_workers": workers}
    alone = DataLoader(dataset, 2, max_errors=4, **options)
    assert labels(alone) == [[0, 1], [5], [6]]
    assert sorted(error.index for error in alone.errors) == [2, 3, 4, 7]
    assert labels(DataLoader(dataset, 2, rank=1, world_size=2, exact=True, **options)) == [[6]]
    assert len(labels(DataLoader(dataset, 2, rank=1, world_size=2, **options))) == 2
    sampler = data.DistributedSampler(dataset, 2, 1, shuffle=False)
    assert len(labels(DataLoader(dataset, sampler=sampler, **options))) == 4
    with pytest.raises(forkless.SampleError, match="replacement"):
        list(DataLoader(ImageList(manifest, "unmounted", transform), 2, **options))


SHORTAGE = """
import resource, sys, threading
sys.modules["torch"] = None
import forkless
manifest, seconds, isolate = sys.argv[1], float(sys.argv[2]), sys.argv[3] == "True"
dataset = forkless.ImageList(manifest, transform=forkless.transforms.Resize((8, 8)))
loader = forkless.DataLoader(dataset, 4, num_workers=2, on_error="skip", isolate=isolate)
batches = iter(loader)
seen = next(batches)[1].tolist()
limits = resource.getrlimit(resource.RLIMIT_NOFILE)
relief = threading.Timer(seconds, resource.setrlimit, [resource.RLIMIT_NOFILE, limits])
relief.daemon = True
relief.start()
resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
try:
    seen += [label for _, labels in batches for label in labels.tolist()]
except forkless.Error as error:
    print(type(error).__name__, error)
print(seen == list(range(200)), loader.errors)
"""


@pytest.mark.parametrize("isolate", [False, True])
def test_a_shortage_of_descriptors_is_waited_out_or_stops_the_run(manifest, isolate):
    manifest.write_text("".join(f"a.jpg {at}\n" for at in range(200)))
    assert python(SHORTAGE, manifest, 0.5, isolate).stdout == "True []\n"
    variables = os.environ | {"FORKLESS_STORE_TIMEOUT": "0.2"}
    error, result = python(SHORTAGE, manifest, 99, isolate, env=variables).stdout.splitlines()
    assert error.startswith("Error loading stops at")
    assert "Too many open files" in error
    assert "remove" not in error
    assert result == "False []"


def test_a_users_dataset_cannot_skip_a_shortage_either():
    class Starved:
        def __len__(self):
            return 4

        def __getitem__(self, index):
            raise OSError(errno.EMFILE if index else errno.ENOENT, "cannot open it")

    with pytest.raises(OSError, match=f"Errno {errno.EMFILE}"):
        list(DataLoader(Starved(), 4, on_error="skip"))


def test_changing_a_files_mode_under_isolation_loses_nothing(manifest):
    manifest.write_text("".join(f"a.jpg {at}\n" for at in range(200)))
    is_done = threading.Event()

    def keep_changing():
        while not is_done.wait(0.02):
            os.chmod(manifest.parent / "a.jpg", 0o644)

    changer = threading.Thread(target=keep_changing)
    changer.start()
    try:
        loader = DataLoader(
            ImageList(manifest, transform=SMALL), 200, on_error="skip", isolate=True
        )
        assert labels(loader) == [list(range(200))]
    finally:
        is_done.set()
        changer.join()
