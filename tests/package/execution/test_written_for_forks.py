"""Code that assumes a private copy of everything gives the data that forked workers give."""

import contextlib
import gc
import io
import multiprocessing
import sqlite3
import tarfile
import threading
import zlib

import numpy as np
import pytest
import torch
from support import assert_same, hazards, picture
from support.hazards import Calls, itself
from torch.utils import data
from torch.utils.data import get_worker_info

import forkless

NUMBERS = list(range(32))
may_fall_back = pytest.mark.filterwarnings(
    "ignore:forkless. the dataset runs on the calling thread"
)


def two_passes(dataset, **arguments):
    """Their samples, if they are the same, and the place."""
    with forkless.DataLoader(
        dataset, None, num_workers=2, collate_fn=itself, **arguments
    ) as loader:
        first = list(loader)
        assert_same(list(loader), first)
        return first, loader.stats()["workers"]


@pytest.fixture(scope="module")
def numbers_folder(tmp_path_factory):
    import h5py
    import lmdb
    import netCDF4

    folder = tmp_path_factory.mktemp("numbers")
    (folder / "numbers").write_bytes(bytes(NUMBERS))
    np.savez_compressed(folder / "numbers.npz", numbers=NUMBERS)
    with lmdb.open(str(folder / "numbers.lmdb")) as store, store.begin(write=True) as transaction:
        for number in NUMBERS:
            transaction.put(b"%d" % number, b"%d" % number)
    with h5py.File(folder / "numbers.h5", "w") as file:
        file["numbers"] = NUMBERS
    with netCDF4.Dataset(folder / "numbers.nc", "w") as file:
        file.createDimension("n", 32)
        file.createVariable("numbers", "i4", ["n"], zlib=True)[:] = NUMBERS
    with contextlib.closing(sqlite3.connect(folder / "numbers.db")) as database, database:
        database.execute("create table numbers (n)")
        database.executemany("insert into numbers values (?)", zip(NUMBERS))
    return folder


@pytest.fixture
def among_numbers(numbers_folder, monkeypatch):
    monkeypatch.chdir(numbers_folder)


@pytest.mark.parametrize("kind", hazards.HANDLES)
def test_a_handle_that_is_opened_at_first_use_is_each_workers_own(kind, among_numbers):
    dataset = hazards.Opens(*hazards.HANDLES[kind], is_lazy=True)
    assert two_passes(dataset)[0] == NUMBERS
    assert dataset.handle is None


@may_fall_back
@pytest.mark.parametrize("kind", hazards.HANDLES)
def test_a_handle_that_is_open_already_gives_every_sample_and_stays_open(kind, among_numbers):
    dataset = hazards.Opens(*hazards.HANDLES[kind], is_lazy=False)
    with contextlib.closing(dataset.handle):
        samples, place = two_passes(dataset)
        assert samples == NUMBERS
        assert (place == "calling thread") == (kind != "file")
        assert dataset[7] == 7


def test_the_calling_thread_is_announced_once_and_a_forced_place_raises(among_numbers):
    dataset = hazards.Opens(*hazards.HANDLES["sqlite"], is_lazy=False)
    with pytest.warns(UserWarning, match="calling thread.*sqlite3.Connection.*first use") as caught:
        two_passes(dataset)
    assert len(caught) == 1
    for place in ("threads", "processes"):
        with pytest.raises(forkless.Error, match=f"cannot run on {place}.*sqlite3.Connection"):
            two_passes(dataset, workers=place)


def checksum_of_frame(reader, index):
    frame = reader[index * 7 % 20]
    return zlib.crc32(np.ascontiguousarray(getattr(frame, "asnumpy", lambda: frame)()))


@may_fall_back
@pytest.mark.parametrize("library", ["decord", "torchcodec"])
def test_a_video_reader_as_an_attribute(library, real_data):
    import decord
    from torchcodec.decoders import VideoDecoder

    clip = str(real_data / "clips/ucf101_v_Basketball_g01_c01.avi")
    reader = {"decord": decord.VideoReader, "torchcodec": VideoDecoder}[library]
    dataset = hazards.Opens(lambda: reader(clip), checksum_of_frame, is_lazy=False)
    assert two_passes(dataset)[0] == [dataset[index] for index in NUMBERS]


@pytest.mark.parametrize(
    "function",
    [
        hazards.from_dict_of_files,
        hazards.from_cached_connection,
        hazards.from_tokenizer,
        hazards.under_alarm,
        hazards.through_scratch_file,
        hazards.from_inside_folder,
        hazards.through_redirected_output,
        hazards.through_static_buffer,
    ],
)
def test_state_of_a_module_or_a_process_gets_processes(function, among_numbers):
    assert two_passes(Calls(function)) == (NUMBERS, "processes")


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
    assert_same(two_passes(dataset), (expected, "threads"))


def halve_row(rows, index):
    row = rows[index]
    row /= 2
    return float(row[0])


def halve_field(records, index):
    records[index]["box"][0] /= 2
    return records[index]["box"][0]


def halve_cell(table, index):
    table.loc[index, "x"] /= 2
    return float(table.loc[index, "x"])


@pytest.mark.parametrize("kind", ["array", "tensor", "records", "table"])
def test_an_edit_in_place_is_private_to_its_worker_and_its_pass(kind):
    import pandas as pd

    held, edit = {
        "array": (np.full((32, 4096), 8.0), halve_row),
        "tensor": (torch.full((32, 4096), 8.0), halve_row),
        "records": ([{"name": str(n), "box": [8.0, n]} for n in range(9000)], halve_field),
        "table": (pd.DataFrame({"x": np.full(100_000, 8.0)}), halve_cell),
    }[kind]
    assert two_passes(hazards.Opens(lambda: held, edit, is_lazy=False))[0] == [4.0] * 32
    assert edit(held, 3) == 4.0


@pytest.mark.parametrize("place", ["threads", "processes"])
def test_what_is_shared_on_purpose_stays_shared(place, tmp_path):
    value, mapped = multiprocessing.Value("i", 0), np.memmap(tmp_path / "m", "i4", "w+", shape=4)
    dataset = Calls(lambda _: (value.value, int(mapped[0])), 4)
    arguments = {"num_workers": 2, "persistent_workers": True, "workers": place}
    with forkless.DataLoader(dataset, None, collate_fn=itself, **arguments) as loader:
        for epoch in range(3):
            value.value = mapped[0] = epoch
            assert list(loader) == [(epoch, epoch)] * 4


class Holder(Calls):
    def __init__(self):
        self.length, self.scratch, self.bulk = 8, np.zeros(100), np.zeros(1 << 20)

    def __getitem__(self, index):
        return self.scratch.__array_interface__["data"][0], self.bulk.__array_interface__["data"][0]


def test_threads_share_large_arrays_and_an_option_shares_everything():
    for is_shared, expected in [(False, [2, 1]), (True, [1, 1])]:
        loader = forkless.DataLoader(Holder(), None, num_workers=2, share_dataset=is_shared)
        assert [len(set(column)) for column in zip(*loader, strict=True)] == expected


def test_a_batch_that_the_loop_edits_is_not_the_datasets_memory():
    rows = np.zeros((8, 1 << 15))
    for row in forkless.DataLoader(Calls(lambda at: rows[at], 8), None, num_workers=2):
        row += 1
    assert not rows.any()


@pytest.mark.parametrize("place", ["threads", "processes"])
def test_a_copy_does_not_run_its_originals_finaliser(place, tmp_path):
    class Cleaning(Calls):
        def __del__(self):
            (tmp_path / "cleaned").touch()

    dataset = Cleaning(int)
    two_passes(dataset, workers=place)
    gc.collect()
    assert not (tmp_path / "cleaned").exists()


def test_worker_info_is_as_in_torch():
    def describe(_):
        info = get_worker_info()
        seeds = torch.initial_seed() - info.seed
        return info.id, info.num_workers, seeds, info.dataset.length

    def collate(batch):
        return *batch[0], get_worker_info().id

    def rows(kind, **arguments):
        loader = kind(Calls(describe, 6), num_workers=2, collate_fn=collate, **arguments)
        return [(*row, get_worker_info()) for row in loader]

    for place in ("threads", "processes"):
        assert rows(forkless.DataLoader, workers=place) == rows(data.DataLoader)


def test_default_collate_in_a_worker_takes_no_shared_memory():
    dataset = Calls(lambda _: data.default_collate([torch.ones(1)]).is_shared(), 4)
    assert two_passes(dataset)[0] == [False] * 4


class SetsItselfUp(Calls):
    def set_up(self, worker):
        self.function = lambda index: (worker, index)


@pytest.mark.parametrize("place", ["threads", "processes"])
def test_a_method_as_worker_init_fn_prepares_the_workers_copy(place):
    dataset = SetsItselfUp(None, 4)
    samples, _ = two_passes(dataset, worker_init_fn=dataset.set_up, workers=place)
    assert samples == [(0, 0), (1, 1), (0, 2), (1, 3)]
    assert dataset.function is None


@pytest.mark.parametrize("place", ["threads", "processes"])
def test_changes_between_passes_reach_persistent_workers(place):
    dataset = Calls(int, 4)
    arguments = {"num_workers": 2, "persistent_workers": True, "workers": place}
    with forkless.DataLoader(dataset, 4, collate_fn=list, **arguments) as loader:
        assert list(loader) == [[0, 1, 2, 3]]
        dataset.function = str
        assert list(loader) == [["0", "1", "2", "3"]]
        loader.collate_fn = "".join
        assert list(loader) == ["0123"]


def resizing(side):
    from torchvision import transforms

    return transforms.Compose([transforms.Resize((side, side)), transforms.ToTensor()])


def test_the_default_dtype_of_the_pass_is_that_of_its_batches(photos):
    from torchvision.datasets import ImageFolder

    loader = forkless.DataLoader(ImageFolder(photos, resizing(8)), 24, num_workers=2)
    assert next(iter(loader))[0].dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert_same(next(iter(loader))[0][0], loader.dataset[0][0])
    finally:
        torch.set_default_dtype(torch.float32)


def test_without_workers_nothing_that_the_loop_can_change_is_read_ahead(photos):
    from torchvision.datasets import ImageFolder

    def seen(kind):
        dataset, wanted, rows = ImageFolder(photos, resizing(8)), [0], []
        for images, labels in kind(dataset, sampler=(wanted[0] for _ in range(4))):
            rows.append((images.shape[-1], labels.item()))
            dataset.transform, wanted[0] = resizing(rows[-1][0] + 4), (wanted[0] + 9) % 24
        for images, _ in kind(dataset, 8):
            rows.append(images.shape[-1])
            dataset.transform.transforms[0] = resizing(rows[-1] + 4).transforms[0]
        return rows

    assert seen(forkless.DataLoader) == seen(data.DataLoader)


def collate_with_thread(batch):
    return data.default_collate(batch), threading.get_ident()


def test_a_collate_fn_leaves_decoding_native_and_runs_off_the_calling_thread(photos):
    from torchvision.datasets import ImageFolder

    dataset = ImageFolder(photos, resizing(8))
    loader = forkless.DataLoader(dataset, 6, num_workers=2, collate_fn=collate_with_thread)
    batches, threads = zip(*loader, strict=True)
    assert_same(list(batches), list(forkless.DataLoader(dataset, 6, num_workers=2)))
    assert threading.get_ident() not in threads
    assert "Native, on 2 threads: read, decode" in loader.explain()


def test_torch_uses_one_core_in_workers_and_keeps_the_trainers():
    before, seen = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        assert two_passes(Calls(lambda _: torch.get_num_threads(), 4)) == ([1] * 4, "threads")
        two_passes(Calls(int), worker_init_fn=lambda _: torch.set_num_threads(1))
        (thread := threading.Thread(target=lambda: seen.append(torch.get_num_threads()))).start()
        thread.join()
        assert [*seen, torch.get_num_threads()] == [3, 3]
    finally:
        torch.set_num_threads(before)
