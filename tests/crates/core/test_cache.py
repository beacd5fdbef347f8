"""The cache: what it hits, what it may never change, and sharing it between ranks."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import MIB, assert_same, picture, settle
from support.videos import X264, encode

import forkless
from forkless import Budget, Cache, DataLoader, Depths, ImageFolder, Images, Masks, Records
from forkless import transforms as t

FIXED = t.Compose([t.Resize((64, 64)), t.CenterCrop(60)])


@pytest.fixture(scope="module")
def distinct(tmp_path_factory):
    """200 files of one size."""
    root = tmp_path_factory.mktemp("distinct")
    for seed in range(200):
        noise = np.random.default_rng(seed).integers(0, 256, (80, 80, 3), np.uint8)
        Image.fromarray(noise).save(root / f"{seed:03}.ppm")
    settle()
    return root


def epochs(loader, count=3):
    """Each epoch's batches, and its share of hits."""
    batches, shares = [], []
    for _ in range(count):
        before = loader.stats()
        batches.append(list(loader))
        hits, misses = (loader.stats()[key] - before[key] for key in ("cache_hits", "cache_misses"))
        shares.append(hits / max(hits + misses, 1))
    return batches, shares


CHAINS = {
    "fixed": [t.Resize(48), t.CenterCrop(40), t.ToTensor()],
    "fixed, then random": [
        t.Resize((70, 50), t.InterpolationMode.BICUBIC),
        t.Pad(3),
        t.RandomRotation(20),
        t.RandomResizedCrop(32),
        t.ColorJitter(0.3, 0.3),
    ],
    "random": [t.RandomResizedCrop(32), t.RandomHorizontalFlip()],
    "views": [t.Resize((40, 40)), t.RandomEqualize(1), t.FiveCrop(16)],
    "Python": [t.Resize((40, 40)), t.RandomCrop(20), lambda record: record],
}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    root = tmp_path_factory.mktemp("pairs")
    for seed in range(6):
        image = picture(60 + seed, 90 - seed, seed)
        image.save(root / f"{seed}.jpg")
        Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) * (1 + seed % 2 * 99)).save(
            root / f"{seed}.png"
        )
    settle()
    masks = root / "*.png"
    return {
        "image": Images(root / "*.jpg"),
        "mask": Masks(masks, fill=-1),
        "depth": Depths(masks, scale=0.1),
    }


@pytest.mark.parametrize("holds", ["auto", "pixels", "bytes"])
@pytest.mark.parametrize("name", CHAINS)
def test_a_cache_never_changes_a_result(pairs, name, holds):
    records = Records(pairs, t.Compose(CHAINS[name]))
    expected, _ = epochs(DataLoader(records, 4, True, seed=1))
    for shared, isolate in [(False, False), (True, False), (False, True)]:
        cache = Cache("8MiB", shared=shared, holds=holds)
        with DataLoader(records, 4, True, seed=1, cache=cache, isolate=isolate) as loader:
            batches, hits = epochs(loader)
        assert_same(batches, expected)
        assert hits[1:] == [1, 1]


def test_videos_are_cached_as_bytes(tmp_path):
    encode(tmp_path / "a.mp4", X264)
    settle()
    clips = forkless.VideoFolder(tmp_path, forkless.frames.Segments(3, random=True), FIXED)
    batches, hits = epochs(DataLoader(clips, seed=0, cache="8MiB"))
    assert_same(batches, epochs(DataLoader(clips, seed=0))[0])
    assert hits == [0, 1, 1]


@pytest.mark.parametrize("shared", [False, True])
def test_keeping_hits_its_share_where_lru_does_not(distinct, shared):
    size = 0.35 * sum(path.stat().st_size for path in distinct.iterdir())

    def hits(policy, **order):
        cache = Cache(size, policy, shared)
        with DataLoader(ImageFolder(distinct), 10, cache=cache, seed=0, **order) as loader:
            return epochs(loader)[1][1:]

    assert all(0.33 <= share <= 0.35 for share in hits("keep", shuffle=True))
    assert max(hits("lru", shuffle=True)) < 0.2
    # Each group of 40 comes five times in a row.
    soon_again = [group + at for group in range(0, 200, 40) for _ in range(5) for at in range(40)]
    assert min(hits("lru", sampler=soon_again)) > 0.7


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("holds", ["pixels", "bytes"])
def test_a_file_that_changes_is_read_again(distinct, tmp_path, holds, shared):
    path = Path(shutil.copy(distinct / "000.ppm", tmp_path))
    dataset, times = ImageFolder(tmp_path, FIXED), path.stat()
    loader = DataLoader(dataset, cache=Cache("1MiB", shared=shared, holds=holds))
    for number in range(1, 6):
        # Even with the same size and the same time of modification.
        path.write_bytes((distinct / f"00{number}.ppm").read_bytes())
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        if number % 2:
            settle()
        assert all(batches[0][0][0].equal(dataset[0][0]) for batches in epochs(loader)[0])
    assert loader.stats()["cache_hits"] >= 6
    path.unlink()
    with pytest.raises(forkless.SampleError, match=r"000\.ppm"):
        list(loader)


def test_loaders_share_one_cache_without_mixing_up_their_transforms(distinct):
    cache, budget = Cache("16MiB"), Budget("64MiB")
    datasets = [ImageFolder(distinct, t.Resize(size)) for size in (20, 30, 20)]
    loaders = [DataLoader(one, 50, cache=cache, memory_budget=budget) for one in datasets]
    for loader in loaders:
        assert_same(list(loader), list(DataLoader(loader.dataset, 50)))
    assert (loaders[2].stats()["cache_hits"], loaders[2].stats()["cache_misses"]) == (200, 400)
    for loader in loaders:
        loader.close()
    assert budget.used_bytes == 0
    assert repr(pickle.loads(pickle.dumps(cache))) == repr(cache)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_python_dataset_uses_it_too(distinct, workers):
    class Both:
        def __init__(self):
            self.files, self.paths = ImageFolder(distinct, FIXED), sorted(distinct.iterdir())
            self.fixed = FIXED

        def __len__(self):
            return 20

        def __getitem__(self, index):
            return self.files[index][0], forkless.decode_image(self.paths[-index - 1], self.fixed)

    batches, hits = epochs(DataLoader(Both(), 5, num_workers=workers, cache="8MiB"))
    assert hits == [0, 1, 1]
    assert_same(batches[2], list(DataLoader(Both(), 5)))


def test_it_is_part_of_the_budget_and_gives_way(distinct):
    dataset = ImageFolder(distinct, t.RandomResizedCrop(128))
    with pytest.raises(ValueError, match="part of the memory_budget"):
        next(iter(DataLoader(dataset, cache="8MiB", memory_budget="8MiB")))
    loader = DataLoader(dataset, 20, cache=5.9 * MIB, memory_budget="6MiB", seed=0)
    batches = [batch[0].clone() for _ in range(3) for batch in loader]
    expected = DataLoader(dataset, 20, seed=0)
    assert_same(batches, [batch[0] for _ in range(3) for batch in expected])
    assert loader.stats()["peak_bytes"] <= 6 * MIB
    assert loader.stats()["cache_hits"] > 0


RANK = """
import sys, zlib, forkless
from forkless import transforms as t
dataset = forkless.ImageFolder(sys.argv[1], t.Resize((200, 200)))
cache = forkless.Cache(*sys.argv[2:4], shared=True)
loader = forkless.DataLoader(dataset, 10, cache=cache, output="numpy")
for line in sys.stdin:
    for _ in range(int(line)):
        before = loader.stats()["cache_misses"]
        checksum = sum(zlib.crc32(images) for images, _ in loader)
        print(loader.stats()["cache_misses"] - before, checksum, flush=True)
"""


@pytest.fixture
def ranks(distinct):
    started = []

    def start(size, policy):
        script = "import sys; sys.modules['torch'] = None" + textwrap.dedent(RANK)
        command = [sys.executable, "-c", script, distinct, size, policy]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, bufsize=1, **pipes))
        return started[-1]

    yield start
    for rank in started:
        rank.kill()
        rank.communicate()


def run_epoch(rank, count=1):
    print(count, file=rank.stdin)
    return tuple(map(int, rank.stdout.readline().split()))


def cache_file(rank):
    links = Path(f"/proc/{rank.pid}/fd").iterdir()
    (link,) = (link for link in links if "forkless-cache" in os.readlink(link))
    return link


def test_ranks_hold_one_copy_that_goes_with_the_last(ranks):
    before = set(os.listdir("/dev/shm"))
    first, second, third = (ranks("100MiB", "keep") for _ in range(3))
    misses, checksum = run_epoch(first)
    assert (misses, run_epoch(second)) == (200, (0, checksum))
    file = cache_file(first).stat()
    assert (file.st_ino, file.st_mode & 0o777) == (cache_file(second).stat().st_ino, 0o600)
    assert 200**3 * 3 < file.st_blocks * 512 < 1.1 * 200**3 * 3
    first.kill()
    first.wait()
    assert run_epoch(third) == (0, checksum)
    for rank in (second, third):
        rank.kill()
        rank.wait()
    assert not [name for name in set(os.listdir("/dev/shm")) - before if "forkless" in name]
    assert run_epoch(ranks("100MiB", "keep")) == (200, checksum)


def test_a_rank_that_is_killed_or_stopped_while_writing_harms_no_other(ranks):
    survivor = ranks("9MiB", "lru")
    _, checksum = run_epoch(survivor)
    for blow in [signal.SIGKILL, signal.SIGSTOP] * 2:
        # The cache is too small, so this one writes all the time.
        victim = ranks("9MiB", "lru")
        run_epoch(victim, 1000)
        victim.send_signal(blow)
        assert run_epoch(survivor)[1] == checksum


def test_a_torn_entry_is_a_miss(ranks):
    rank = ranks("40MiB", "keep")
    _, checksum = run_epoch(rank)
    with cache_file(rank).open("r+b") as file:
        for offset in range(2 * MIB, 20 * MIB, MIB):
            file.seek(offset)
            file.write(b"torn")
    assert run_epoch(rank) == (18, checksum)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["lots"], "lots"), ([-1], "positive size"), (["1GB", "fifo"], '"keep" or "lru"')],
)
def test_settings_that_cannot_work(arguments, message):
    with pytest.raises(ValueError, match=message):
        Cache(*arguments)
