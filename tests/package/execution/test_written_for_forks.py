"""Code that assumes a private copy of everything must never give wrong data on threads."""

import gc
import io
import random
import sqlite3
import tarfile
import threading
import time
import warnings

import numpy as np
import pytest
import torch
from forkless._execution.threads.gil import is_gil_bound
from support import assert_same, picture, python
from torch import manual_seed
from torch.utils import data
from torch.utils.data import get_worker_info

import forkless

pytestmark = pytest.mark.filterwarnings("error:forkless")


def load(dataset, workers=4, **arguments):
    return list(
        forkless.DataLoader(dataset, None, num_workers=workers, collate_fn=lambda x: x, **arguments)
    )


def let_others_run():
    time.sleep(0.0005)


class Calls(data.Dataset):
    def __init__(self, function, length=64):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def read_at(file, index):
    file.seek(index)
    let_others_run()
    return file.read(1)[0]


class Reader(Calls):
    def __init__(self, path, lazily):
        self.path, self.length = path, 64
        self.files = {"main": None if lazily else path.open("rb")}

    def __getitem__(self, index):
        self.files["main"] = self.files["main"] or self.path.open("rb")
        return read_at(self.files["main"], index)


@pytest.fixture
def counting_file(tmp_path):
    (tmp_path / "numbers").write_bytes(bytes(range(64)))
    return tmp_path / "numbers"


def test_each_thread_has_its_own_file(counting_file):
    used_before = Reader(counting_file, lazily=True)
    used_before[5]
    with counting_file.open("rb") as file:
        in_closure = Calls(lambda index: read_at(file, index))
        for dataset in (
            Reader(counting_file, True),
            Reader(counting_file, False),
            used_before,
            in_closure,
        ):
            assert load(dataset) == list(range(64))
        assert not file.closed


def test_timm_s_tar_reader(tmp_path):
    import timm.data

    with tarfile.open(tmp_path / "train.tar", "w") as archive:
        for seed in range(60):
            picture(40, 40, seed).save(file := io.BytesIO(), "PNG")
            member = tarfile.TarInfo(f"class{seed % 2}/{seed}.png")
            member.size = file.tell()
            archive.addfile(member, io.BytesIO(file.getvalue()))
    dataset = timm.data.ImageDataset(str(tmp_path / "train.tar"), transform=np.array)
    expected = [dataset[at] for at in range(60)]
    assert_same(load(dataset, 8), expected)


SHARED_FILE = None


def test_what_cannot_be_copied_runs_on_the_calling_thread_with_one_warning(counting_file):
    def from_global(index):
        global SHARED_FILE
        SHARED_FILE = SHARED_FILE or counting_file.open("rb")
        return read_at(SHARED_FILE, index)

    database = sqlite3.connect(":memory:")
    from_database = Calls(lambda index: database.execute("select ?", [index]).fetchone()[0])
    for dataset, cause in [
        (Calls(from_global), "global variable SHARED_FILE"),
        (from_database, "sqlite3.Connection"),
    ]:
        loader = forkless.DataLoader(dataset, 64, num_workers=4)
        with pytest.warns(UserWarning, match=f"calling thread.*{cause}.*share_dataset") as caught:
            assert [batch.tolist() for _ in range(2) for batch in loader] == [list(range(64))] * 2
        assert len(caught) == 1


class Holder(Calls):
    def __init__(self):
        self.length, self.scratch = 8, np.zeros(100)
        self.bulk = [np.zeros(1 << 20), [(str(n), n) for n in range(5000)]]

    def __getitem__(self, index):
        return id(self), id(self.scratch), *map(id, self.bulk)


def test_large_containers_are_shared_and_an_option_shares_everything():
    assert [len(set(ids)) for ids in zip(*load(Holder()), strict=True)] == [4, 4, 1, 1]
    assert len(set(load(Holder(), share_dataset=True))) == 1


def test_a_copy_does_not_run_its_originals_finaliser(tmp_path):
    class Cleaning(Calls):
        def __del__(self):
            (tmp_path / "cleaned").touch()

    dataset = Cleaning(int)
    with forkless.DataLoader(dataset, num_workers=2) as loader:
        list(loader)
    del loader
    gc.collect()
    assert not (tmp_path / "cleaned").exists()


def test_copies_of_generators_are_reseeded_reproducibly():
    import albumentations

    image, generators = (
        np.array(picture(200, 200)),
        (random.Random(0), np.random.default_rng(0), torch.Generator()),
    )
    crop = albumentations.Compose([albumentations.RandomCrop(4, 4)], seed=0)

    def draw(_):
        one, two, three = generators
        return (
            crop(image=image)["image"].tobytes(),
            one.random(),
            two.random(),
            torch.rand((), generator=three).item(),
        )

    loader = forkless.DataLoader(Calls(draw, 8), None, num_workers=4, seed=1)
    draws = [*loader, *loader]
    assert [len(set(column)) for column in zip(*draws, strict=True)] == [16] * 4
    assert [list(row) for row in load(Calls(draw, 8), seed=1)] == draws[:8]


def after_seeding(seed, draw):
    def pair(index):
        value = random.randrange(2**31)
        for _ in range(2):
            seed(value)
            let_others_run()
            yield draw()

    return lambda index: tuple(pair(index)) if index % 3 else (draw(),) * 2


def after_restoring(index):
    state = torch.get_rng_state()
    first = torch.rand(()).item()
    let_others_run()
    torch.set_rng_state(state)
    return first, torch.rand(()).item()


def native_crop():
    return forkless.transforms.RandomCrop(1)(np.arange(250, dtype=np.uint8).reshape(10, 25)).item()


PAIRS = {
    "torch": after_seeding(manual_seed, lambda: torch.rand(()).item()),
    "random": after_seeding(random.seed, random.random),
    "numpy": after_seeding(lambda seed: np.random.seed(seed), np.random.rand),
    "forkless": after_seeding(manual_seed, native_crop),
    "state": after_restoring,
}


@pytest.mark.parametrize("kind", PAIRS)
def test_pairs_stay_aligned_while_the_trainer_draws(kind):
    pairs, trainers, loader = (
        [],
        [],
        forkless.DataLoader(Calls(PAIRS[kind]), None, num_workers=3, seed=0),
    )
    manual_seed(5)
    with pytest.warns(UserWarning, match="global random generator.*sample_rng"):  # noqa: PT031
        for pair in loader:
            pairs.append(pair)
            trainers.append(
                (torch.rand(()), random.random(), np.random.rand(), torch.initial_seed())
            )
    assert all(first == second for first, second in pairs)
    assert len({first for first, _ in pairs}) > 20
    assert {seed for *_, seed in trainers} == {5}
    assert all(first == second for first, second in load(Calls(PAIRS[kind]), 0))


def test_seeding_in_worker_init_fn_leaves_the_trainers_states(monkeypatch):
    from lightning.fabric.utilities.seed import pl_worker_init_function
    from transformers.trainer_utils import seed_worker

    def states():
        return random.getstate(), np.random.get_state()[1], torch.get_rng_state()

    cuda_calls = []
    monkeypatch.setattr(torch.cuda.random, "_lazy_call", lambda *a, **_: cuda_calls.append(a))
    for init in (lambda n: pl_worker_init_function(n, rank=0), lambda n: seed_worker(n, 4, 0)):
        before = states()
        threads = load(Calls(lambda _: threading.get_ident()), worker_init_fn=init, seed=0)
        assert_same(states(), before)
        assert len(set(threads)) == 4
    assert not cuda_calls
    manual_seed(0)
    assert cuda_calls


def test_outside_workers_the_hooked_functions_are_as_before():
    script = """
        import inspect, pickle, random, numpy as np, torch, forkless

        def draws():
            random.seed(a=1), np.random.seed(seed=1), torch.manual_seed(seed=1)
            torch.set_rng_state(torch.get_rng_state()), random.setstate(random.getstate())
            own = pickle.loads(pickle.dumps((random.Random(2), np.random.seed, torch.manual_seed)))
            numbers = random.random(), own[0].random(), np.random.rand(), torch.rand(()).item()
            info = torch.utils.data.get_worker_info()
            return numbers, torch.initial_seed(), info, str(inspect.signature(random.seed))

        before = draws()
        list(forkless.DataLoader(range(4), num_workers=2))
        assert draws() == before
        assert torch.compile(lambda x: x + random.random(), backend="eager")(torch.ones(1)) > 1
    """
    python(script)


def test_the_samples_generator_is_the_same_on_any_threads():
    dataset = data.Subset(Calls(lambda _: forkless.sample_rng().random()), range(64))
    draws = [
        torch.cat(list(forkless.DataLoader(dataset, size, num_workers=n, seed=4)))
        for size, n in [(1, 0), (5, 3)]
    ]
    assert draws[0].equal(draws[1])
    assert len(draws[0].unique()) == 64


def test_worker_info_is_per_thread_and_absent_in_collation():
    def describe(_):
        info = get_worker_info()
        assert not data.default_collate([torch.ones(1)]).is_shared()
        return (
            info.id,
            info.num_workers,
            info.seed - info.id,
            torch.initial_seed() - info.id,
            info.dataset.length,
        )

    loader = forkless.DataLoader(
        Calls(describe, 6), num_workers=3, collate_fn=lambda batch: (*batch[0], get_worker_info())
    )
    rows = [(*row, get_worker_info()) for row in loader]
    assert rows == [(n % 3, 3, rows[0][2], rows[0][2], 6, None, None) for n in range(6)]


class Stream(data.IterableDataset):
    def __init__(self, function):
        self.function, self.items, self.rng = function, list(range(2000)), random.Random(0)

    def __iter__(self):
        yield from self.function(self)


def share(items):
    info = get_worker_info()
    return items[info.id :: info.num_workers]


def shuffled_by(shuffle):
    def items(dataset):
        shuffle(dataset)
        return share(dataset.items)

    return items


def seed_and_shuffle(dataset):
    random.seed(3)
    let_others_run()
    random.shuffle(dataset.items)


def share_in_init(number):
    dataset = get_worker_info().dataset
    dataset.items = dataset.items[number::4]


STREAMS = {
    "sharded": (lambda d: share(d.items), None, None),
    "by its id alone": (lambda d: d.items[get_worker_info().id :: 4], None, None),
    "in worker_init_fn": (lambda d: d.items, share_in_init, None),
    "own generator": (shuffled_by(lambda d: d.rng.shuffle(d.items)), None, None),
    "global generator": (shuffled_by(seed_and_shuffle), None, "global random"),
    "seeded alike": (
        shuffled_by(lambda d: random.shuffle(d.items)),
        lambda _: random.seed(0),
        "global random",
    ),
    "not sharded": (lambda d: d.items, None, "does not divide"),
    "only looks": (lambda d: d.items[: get_worker_info().id + 2000], None, "does not divide"),
    "sharded later": (
        lambda d: (n for at in (0, 1) for n in (share(d.items[99:]) if at else d.items[:99])),
        None,
        "does not divide",
    ),
}


@pytest.mark.parametrize("kind", STREAMS)
def test_an_iterable_gives_each_sample_once(kind):
    function, init, warning = STREAMS[kind]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        batches = list(
            forkless.DataLoader(Stream(function), 32, num_workers=4, worker_init_fn=init)
        )
    assert sorted(torch.cat(batches).tolist()) == list(range(2000))
    assert [warning in str(w.message) for w in caught] == [True] * bool(warning)


def test_a_transform_changed_between_passes_takes_effect_in_persistent_workers():
    dataset = Calls(int, 4)
    loader = forkless.DataLoader(
        data.Subset(dataset, [3]), None, num_workers=2, persistent_workers=True
    )
    assert list(loader) == [3]
    dataset.function = str
    assert list(loader) == ["3"]


def test_torch_uses_one_core_in_workers_and_keeps_the_trainers():
    before, seen = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        assert set(load(Calls(lambda _: torch.get_num_threads()))) == {1}
        load(Calls(int), worker_init_fn=lambda _: torch.set_num_threads(1))
        (thread := threading.Thread(target=lambda: seen.append(torch.get_num_threads()))).start()
        thread.join()
        assert [*seen, torch.get_num_threads()] == [3, 3]
    finally:
        torch.set_num_threads(before)


def test_the_gil_is_blamed_only_when_it_is_the_limit(monkeypatch):
    assert is_gil_bound(waiting=0.9, busy_threads=4, cores_used=1.0, cores=8)
    for healthy in [
        (0.05, 4, 1.0, 8),
        (0.9, 1, 1.0, 8),
        (0.9, 4, 3.5, 8),
        (0.9, 4, 0.1, 8),
        (0.9, 4, 1.0, 1),
    ]:
        assert not is_gil_bound(*healthy)
    monkeypatch.setattr("forkless._execution.threads.gil._WINDOW_SECONDS", 0)
    monkeypatch.setattr("forkless._execution.threads.gil.is_gil_bound", lambda *_: True)
    with pytest.warns(UserWarning, match="the GIL limits") as caught:
        load(Calls(int))
    assert len(caught) == 1
