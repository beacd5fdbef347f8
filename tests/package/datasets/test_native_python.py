"""forkless's own datasets, transforms and functions, from Python."""

import copy
import gc
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from support import MEAN, MIB, ROOT, STD, assert_same, eventually, python, run, step
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as tv

import forkless
from forkless import transforms as ft


def chain(library):
    return library.Compose(
        [
            library.Resize(40),
            library.CenterCrop(32),
            library.ToTensor(),
            library.Normalize(MEAN, STD),
        ]
    )


@pytest.fixture
def with_bad_files(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "photos")
    for name in ("class0/00.jpg", "class0/03.jpg", "class2/23.jpg"):
        (root / name).write_text("<html>")
    return root


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_folder_equals_torchvisions_by_item_and_under_either_loader(photos):
    ours, theirs = forkless.ImageFolder(photos, chain(ft)), datasets.ImageFolder(photos, chain(tv))
    assert (ours.classes, ours.class_to_idx, list(ours.targets)) == (
        theirs.classes,
        theirs.class_to_idx,
        theirs.targets,
    )
    assert_same([*ours, ours[-1]], [*theirs, theirs[-1]])
    expected = list(data.DataLoader(theirs, 5))
    for dataset in (ours, pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours)):
        assert_same(list(forkless.DataLoader(dataset, 5)), expected)
    assert_same(list(data.DataLoader(ours, 5, num_workers=2)), expected)


def test_python_and_rust_give_the_same_batches(photos):
    dataset = forkless.ImageFolder(
        photos, ft.Compose([ft.RandomResizedCrop(16), ft.RandomHorizontalFlip()])
    )
    loader = forkless.DataLoader(dataset, 5, shuffle=True, seed=9, output="numpy")
    steps = [step("RandomResizedCrop", size=16), step("RandomHorizontalFlip")]
    rust = run(photos, steps, epochs=2, loader={"batch_size": 5, "shuffle": True, "seed": 9})
    assert np.array_equal(
        np.concatenate([images for _ in range(2) for images, _ in loader]), rust.images
    )


def test_a_manifest_and_its_options(photos, tmp_path):
    manifest = tmp_path / "list.csv"
    manifest.write_text("file;age;kind\nclass1/01.jpg;3;dog\nclass0/00.jpg;4;cat\n")
    dataset = forkless.ImageList(
        manifest, photos, chain(ft), label_column="kind", dtype=torch.bfloat16, layout="HWC"
    )
    [[images, labels]] = forkless.DataLoader(dataset, 2)
    assert (labels.tolist(), dataset.classes) == ([1, 0], ["cat", "dog"])
    assert images[0].equal(
        chain(tv)(Image.open(photos / "class1/01.jpg")).permute(1, 2, 0).bfloat16()
    )
    with pytest.raises(forkless.ManifestError, match="label_column") as raised:
        forkless.ImageList(manifest, photos)
    assert (raised.value.path, raised.value.line) == (str(manifest), 1)


def test_functions_and_torchvisions_objects_stand_anywhere(photos):
    image = Image.open(photos / "class0/00.jpg")

    def first(*steps):
        return next(iter(forkless.DataLoader(forkless.ImageFolder(photos, ft.Compose(steps)))))[0][
            0
        ]

    assert first(lambda x: x[:, :30], *chain(ft).transforms).equal(
        chain(tv)(image.crop((0, 0, image.width, 30)))
    )
    assert first(lambda x: x.rotate(5), chain(tv)).equal(chain(tv)(image.rotate(5)))
    assert first(ft.Resize(9), tv.Grayscale()).equal(
        tv.PILToTensor()(tv.Resize(9)(image).convert("L"))
    )
    assert first(ft.ToTensor(), torch.neg, ft.RandomVerticalFlip(1), ft.Normalize(1, 2)).equal(
        (-tv.ToTensor()(image).flip(1) - 1) / 2
    )


def test_plain_functions_take_paths_bytes_and_images(photos):
    path = photos / "class0/00.jpg"
    image = Image.open(path)
    for source in (path, str(path), path.read_bytes()):
        assert forkless.decode_image(source).equal(tv.PILToTensor()(image))
        assert forkless.decode_image(source, chain(tv)).equal(chain(tv)(image))
    for source in (path, image, np.array(image), tv.PILToTensor()(image)):
        assert chain(ft)(source).equal(chain(tv)(image))
    assert_same(ft.Resize(7)(image.convert("L")), tv.Resize(7)(image.convert("L")))
    assert (forkless.probe(path).width, forkless.probe(path).height) == image.size
    for function in (forkless.probe, forkless.decode_image):
        with pytest.raises(forkless.SampleError, match=r"gone\.jpg.*No such file"):
            function(photos / "gone.jpg")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ft.Resize(0), r"size is \[0\]"),
        (lambda: ft.Resize(8, "cubic"), "expected one of"),
        (lambda: ft.RandomHorizontalFlip(2), "p is 2"),
        (lambda: forkless.decode_image(b"", ft.Normalize(0, 1)), "put ToTensor before it"),
        (lambda: forkless.Budget("lots"), "is not a size"),
        (lambda: forkless.DataLoader([], memory_budget=-1), "positive size"),
        (lambda: forkless.DataLoader([], on_error="ignore"), "on_error is 'ignore'"),
        (lambda: forkless.DataLoader([], output="jax"), "output is 'jax'"),
    ],
)
def test_bad_arguments_are_refused_at_once(make, message):
    with pytest.raises(ValueError, match=message):
        make()


class Own(data.Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        image, label = self.inner[index]
        return image, label


@pytest.mark.filterwarnings("ignore:forkless.*Loading goes on")
@pytest.mark.parametrize("policy", ["skip", "replace"])
def test_error_policies_are_the_same_in_rust_and_python(with_bad_files, policy):
    def load(dataset, **arguments):
        loader = forkless.DataLoader(dataset, 2, seed=1, on_error=policy, **arguments)
        batches = list(loader)
        loader.close()
        assert sorted((e.index, e.path[-6:]) for e in loader.errors) == [
            (0, "00.jpg"),
            (1, "03.jpg"),
            (23, "23.jpg"),
        ]
        return batches

    native = forkless.ImageFolder(with_bad_files, ft.RandomResizedCrop(8))
    with_tail = forkless.ImageFolder(
        with_bad_files, ft.Compose([ft.RandomResizedCrop(8), torch.clone])
    )
    expected = load(native)
    assert [len(labels) for _, labels in expected] == (
        [2] * 12 if policy == "replace" else [2] * 10 + [1]
    )
    for dataset in (native, with_tail, Own(native)):
        assert_same(load(dataset), expected)
        assert_same(load(dataset, num_workers=3), expected)
        with pytest.raises(forkless.SampleError, match="max_errors"):
            load(dataset, max_errors=2)


@pytest.mark.filterwarnings("error:forkless")
def test_a_pass_that_stops_leaves_no_warning_for_the_next_loader(with_bad_files, photos):
    dataset = forkless.ImageFolder(with_bad_files, chain(ft))
    with pytest.raises(forkless.SampleError, match="have reached 1"):
        list(forkless.DataLoader(dataset, 8, on_error="skip", max_errors=0))
    assert len(list(forkless.DataLoader(forkless.ImageFolder(photos, chain(ft)), 8))) == 3


def test_raise_names_the_file_and_iteration_goes_on(with_bad_files):
    batches = iter(forkless.DataLoader(forkless.ImageFolder(with_bad_files, chain(ft)), 8))
    with pytest.raises(forkless.SampleError, match="failed download") as raised:
        next(batches)
    assert (raised.value.index, raised.value.path) == (0, str(with_bad_files / "class0/00.jpg"))
    assert next(batches)[1].tolist() == [1] * 8


def test_the_stated_budget_runs_a_for_loop_and_one_byte_less_does_not(photos):
    def count(budget):
        return sum(
            len(images)
            for images, _ in forkless.DataLoader(dataset, 2, sampler=[0] * 8, memory_budget=budget)
        )

    dataset = forkless.ImageFolder(photos, ft.Resize(300))
    with pytest.raises(forkless.BudgetError, match=r"00\.jpg") as raised:
        count("64KiB")
    assert count(raised.value.required_bytes) == 8
    with pytest.raises(forkless.BudgetError):
        count(raised.value.required_bytes - 1)


def test_kept_batches_are_intact_charged_and_hold_no_descriptor(photos):
    dataset, budget = forkless.ImageFolder(photos, ft.Resize((400, 400))), forkless.Budget("4MiB")
    descriptors, batches, views = (
        len(os.listdir("/proc/self/fd")),
        iter(forkless.DataLoader(dataset, memory_budget=budget)),
        [],
    )
    with pytest.raises(forkless.BudgetError, match="6 delivered batches"):
        views.extend(images[0, 1:].numpy() for images, _ in batches)
    assert all(np.array_equal(view, dataset[at][0][1:]) for at, view in enumerate(views))
    assert len(os.listdir("/proc/self/fd")) <= descriptors

    del views
    labels = [labels for _, labels in batches]
    assert torch.cat(labels).tolist() == list(dataset.targets[6:])
    del batches
    gc.collect()
    eventually(lambda: budget.used_bytes == 0)


def test_two_loaders_share_a_budget_and_one_index(photos):
    dataset, budget = forkless.ImageFolder(photos, ft.Resize((400, 400))), forkless.Budget("4MiB")
    train, validation = (
        forkless.DataLoader(dataset, 2, memory_budget=budget, prefetch_factor=9, num_workers=2)
        for _ in range(2)
    )
    assert [sum(1 for _ in validation) for _ in train] == [12] * 12
    assert (train.stats()["samples"], validation.stats()["samples"]) == (24, 288)
    assert budget.peak_bytes <= 4 * MIB


class Large(data.Dataset):
    def __init__(self, counter):
        self.counter = counter

    def __len__(self):
        return 60

    def __getitem__(self, index):
        self.counter.put(index)
        return torch.zeros(MIB, dtype=torch.uint8)


def test_python_batches_in_flight_are_limited_by_their_measured_size():
    import queue

    started = queue.SimpleQueue()
    loader = forkless.DataLoader(
        Large(started), num_workers=8, prefetch_factor=4, memory_budget="16MiB"
    )
    for taken, _ in enumerate(loader, 1):
        assert started.qsize() <= taken + 4
    assert 2 * MIB < loader.stats()["peak_bytes"] <= 8 * MIB
    with pytest.raises(forkless.BudgetError, match="Python"):
        list(forkless.DataLoader(Large(started), num_workers=2, memory_budget="1MiB"))


@pytest.mark.parametrize(("output", "side"), [("numpy", 100), ("numpy", 1024), ("torch", 1024)])
def test_python_batches_go_back_to_the_kernel(output, side):
    """From the heap, each worker's arena would keep what it had once made."""
    python(
        """
        import sys, numpy as np, psutil, torch, forkless
        output, side = sys.argv[1], int(sys.argv[2])
        # After a free this large, glibc serves such blocks from its arenas, and keeps them.
        np.empty(30 << 20, np.uint8)
        samples = [torch.ones(side, side, dtype=torch.uint8)] * ((128 << 20) // side**2)
        options = {"output": output, "share_dataset": True, "watch_memory": False}
        loader = forkless.DataLoader(samples, 4, num_workers=8, memory_budget="1GiB", **options)
        before = psutil.Process().memory_info()
        assert all(batch[-1, -1, -1] == 1 for batch in list(loader))
        after = psutil.Process().memory_info()
        kept = (after.rss - after.shared) - (before.rss - before.shared)
        assert kept < (16 + 8) << 20, kept
        """,
        output,
        str(side),
    )


@pytest.mark.parametrize(
    "kinds", [["f4", "f4"], ["u1", "f8"], [">i2", ">i2"], ["?", "?"], ["U2", "U3"], ["O", "O"]]
)
def test_large_arrays_are_stacked_as_numpy_does(kinds):
    samples = [np.arange(at, at + 20_000).astype(kind) for at, kind in enumerate(kinds)]
    [batch] = forkless.DataLoader(samples, 2, output="numpy")
    np.testing.assert_array_equal(batch, np.stack(samples), strict=True)
    assert batch.flags.writeable


def test_device_moves_every_tensor():
    [batch] = forkless.DataLoader([{"x": torch.ones(2), "name": "a"}], device="meta")
    assert (batch["x"].device.type, batch["name"]) == ("meta", ["a"])


def test_with_numpy_alone(photos):
    python(
        """
        import importlib.util, sys
        find_spec = importlib.util.find_spec
        importlib.util.find_spec = lambda name, *rest: None if name == "torch" else find_spec(name, *rest)
        import numpy as np, forkless

        dataset = forkless.ImageFolder(sys.argv[1], forkless.transforms.RandomCrop(8))
        images, labels = next(iter(forkless.DataLoader(dataset, 24, shuffle=True)))
        assert (type(images), images.shape, sorted(labels)) == (np.ndarray, (24, 3, 8, 8), sorted(dataset.targets))
        loader = forkless.DataLoader([{"x": n} for n in range(5)], 2, num_workers=2, drop_last=True)
        assert len(loader) == 2 and [batch["x"].tolist() for batch in loader] == [[0, 1], [2, 3]]
        assert [b.tolist() for b in forkless.DataLoader(iter(range(3)), 2)] == [[0, 1], [2]]
        assert "torch" not in sys.modules
        """,
        photos,
    )


def test_the_stubs_match_the_module(tmp_path):
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {ROOT}/crates/forkless-py/python\nignore_missing_imports = true\n"
        "follow_imports = silent\n[mypy-torch.*,torchvision.*,timm.*]\nfollow_imports = skip\n"
    )
    command = [
        sys.executable,
        "-m",
        "mypy.stubtest",
        f"--mypy-config-file={tmp_path}/mypy.ini",
        "forkless._native",
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
