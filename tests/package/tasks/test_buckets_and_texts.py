"""Aspect-ratio buckets and caption files, and mixing labels that are no classes."""

import os

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same, chw, picture, python, run
from support.tasks import save, write
from torch.utils.data import DistributedSampler, Subset, WeightedRandomSampler
from torchvision.transforms import v2

import forkless
from forkless import DataLoader, Images, Info, Masks, Records, Texts
from forkless import transforms as t

BUCKETS = [(32, 32), (24, 48), (48, 24)]
SIZES = [(40 + 7 * at % 61, 35 + 13 * at % 71) for at in range(45)]


def nearest(size):
    return min(BUCKETS, key=lambda shape: abs(np.log(shape[1] * size[0] / shape[0] / size[1])))


@pytest.fixture(scope="module")
def art(tmp_path_factory):
    root = tmp_path_factory.mktemp("art")
    for at, size in enumerate(SIZES):
        save(picture(*size, at), root / f"{at:02}.png")
        write(root / f"{at:02}.txt", f"picture {at}\n")
    return root


def records(art, transform=None):
    fields = {"image": Images(art), "caption": Texts(art), "at": Info("index")}
    return Records(fields | {"crop": Info("crop")}, transform)


def indices(loader):
    batches = [batch["at"].tolist() for batch in loader]
    assert len(batches) == len(loader)
    assert all(len({nearest(SIZES[at]) for at in batch}) == 1 for batch in batches)
    return batches


def unchanged(record):
    return record


def tokenize(record):
    return record | {"caption": torch.tensor(list(record["caption"].ljust(12).encode()))}


@pytest.mark.parametrize("options", [{}, {"cache": forkless.Cache("8MiB", holds="pixels")}])
def test_each_picture_covers_its_nearest_bucket(art, options):
    loader = DataLoader(records(art), 4, True, buckets=BUCKETS, **options)
    first, second = indices(loader), indices(loader)
    assert first != second
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == list(range(45))
    for batch in loader:
        for image, caption, at, (top, left) in zip(*batch.values(), strict=True):
            (height, width), (rows, columns) = SIZES[at], nearest(SIZES[at])
            factor = max(rows / height, columns / width)
            resized = picture(height, width, int(at)).resize(
                (round(width * factor), round(height * factor)), 2
            )
            assert np.array_equal(image, chw(resized)[:, top : top + rows, left : left + columns])
            assert caption == f"picture {at}"
    assert loader.stats()["workers"] == "native"


@pytest.mark.parametrize("workers", [0, 2])
def test_a_text_that_becomes_a_tensor_is_stacked_and_the_pictures_stay(art, workers):
    options = {"buckets": BUCKETS, "seed": 1, "num_workers": workers}
    native = DataLoader(records(art), 4, True, **options)
    for ours, plain in zip(
        DataLoader(records(art, tokenize), 4, True, **options), native, strict=True
    ):
        assert ours["caption"].shape == (len(plain["at"]), 12)
        assert_same(ours["image"], plain["image"])


@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_keep_step_and_a_pass_resumes(art, drop_last):
    def loader(**options):
        options.setdefault("shuffle", "sampler" not in options)
        return DataLoader(records(art), 4, buckets=BUCKETS, seed=0, drop_last=drop_last, **options)

    own = [indices(loader(rank=rank, world_size=3)) for rank in range(3)]
    sampled = [indices(loader(sampler=DistributedSampler(range(45), 3, rank))) for rank in range(3)]
    for ranks in (own, sampled):
        assert len({len(batches) for batches in ranks}) == 1
        given = [at for batches in ranks for batch in batches for at in batch]
        assert len(set(given)) == (len(given) if drop_last else 45)
    weighted = indices(loader(sampler=WeightedRandomSampler([1] * 9 + [0] * 36, 50)))
    assert np.concatenate(weighted).max() < 9

    expected, first, second = list(loader()), loader(), loader()
    batches = iter(first)
    for _ in range(3):
        next(batches)
    second.load_state_dict(first.state_dict())
    assert_same(list(second), expected[3:])
    second.buckets = BUCKETS[:2]
    with pytest.raises(ValueError, match="buckets"):
        second.load_state_dict(first.state_dict())


@pytest.mark.parametrize("ranks", [{}, {"rank": 2, "world_size": 5}])
def test_rust_makes_the_same_batches(art, ranks):
    options = {"batch_size": 4, "shuffle": True, "seed": 5, "buckets": BUCKETS, **ranks}
    theirs = run(art, loader=options).batches
    ours = list(DataLoader(forkless.ImageFolder(art), **options))
    assert_same([batch["images"] for batch in theirs], [images.numpy() for images, _ in ours])


@pytest.mark.parametrize("transform", [None, unchanged], ids=["native", "python"])
def test_a_bad_file_is_replaced_in_its_batchs_shape_and_masks_follow(art, tmp_path, transform):
    files = [
        save(Image.open(path).convert("L"), tmp_path / path.name) for path in art.glob("*.png")
    ]
    files[3].write_bytes(b"bad")
    dataset = Subset(Records({"image": Images(files), "mask": Masks(files)}, transform), range(40))
    batches = list(DataLoader(dataset, 4, buckets=BUCKETS[::-1], on_error="replace"))
    assert sum(len(batch["mask"]) for batch in batches) == 40
    assert {batch["image"].shape[2:] == batch["mask"].shape[1:] for batch in batches} == {True}


def test_the_sizes_are_read_once_and_again_when_the_files_change(tmp_path, monkeypatch):
    monkeypatch.setenv("FORKLESS_INDEX_DIR", str(tmp_path / "indexes"))
    path = save(picture(20, 60), tmp_path / "a.png")

    def shape():
        return next(iter(DataLoader(Records([Images([path])]), buckets=BUCKETS)))[0].shape[2:]

    assert shape() == (24, 48)
    (saved,) = (tmp_path / "indexes").glob("*.index")
    assert saved.read_bytes()[:8] == np.array([20, 60], "<u4").tobytes()
    stamp = saved.stat().st_ino, saved.stat().st_mtime_ns
    assert shape() == (24, 48)
    assert (saved.stat().st_ino, saved.stat().st_mtime_ns) == stamp
    save(picture(60, 20), path)
    assert shape() == (48, 24)


def test_wrong_buckets_are_refused(art):
    for buckets in ([], [512], [(0, 4)], [(1.5, 2)], "512x512"):
        with pytest.raises(ValueError, match="pairs of a height and a width"):
            DataLoader(records(art), buckets=buckets)
    with pytest.raises(ValueError, match="whose files forkless reads"):
        list(DataLoader([1, 2], buckets=BUCKETS))
    with pytest.raises(ValueError, match="in place of a batch_sampler"):
        list(DataLoader(records(art), batch_sampler=[[0]], buckets=BUCKETS))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_caption_is_the_same_however_it_is_saved(tmp_path, encoding):
    text = " =1+1, un café près de la fenêtre\nsecond line"
    files = [save(picture(8, 8), tmp_path / f"{name}.png") for name in "ba"]
    write(tmp_path / "b.txt", (text + "\n").replace("\n", "\r\n").encode(encoding))
    write(tmp_path / "a.txt", "")
    write(tmp_path / "a.json", "{}")
    assert [one[1] for one in Records([Images(tmp_path), Texts(tmp_path)])] == ["", text]
    assert [one[1] for one in Records([Images(files), Texts(tmp_path)])] == [text, ""]


def test_texts_do_not_depend_on_the_locale_and_paths_still_open(tmp_path):
    save(picture(8, 8), tmp_path / "é.png")
    write(tmp_path / "é.txt", "café")
    script = r"""
        import os
        from forkless import DataLoader, Images, Info, Records, Texts
        records = Records([Images("."), Texts("."), ["caf\xe9"], Info("path")])
        for _, *texts, path in (records[0], [one[0] for one in next(iter(DataLoader(records)))]):
            assert texts == ["caf\xe9"] * 2 and os.path.exists(path)
        """
    python(script, cwd=tmp_path, env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"})


@pytest.mark.parametrize("mix", [t.MixUp(), t.CutMix(), v2.MixUp()], ids=repr)
@pytest.mark.parametrize(
    "labels", [np.arange(6.0), np.eye(6, dtype=int), np.eye(6, dtype=bool)[:, :4]]
)
@pytest.mark.parametrize(
    "transform", [t.ToTensor(), t.Compose([t.ToTensor(), unchanged])], ids=["native", "python"]
)
def test_numbers_and_several_labels_are_mixed_as_the_pictures_are(tmp_path, mix, labels, transform):
    files = [save(np.full((16, 16), 40 * at, np.uint8), tmp_path / f"{at}.png") for at in range(6)]
    dataset = Records({"image": Images(files), "label": labels}, transform)
    (batch,) = DataLoader(dataset, 6, mix=mix, seed=2)
    own = 1 - batch["image"][0].mean().item() * 255 / 200
    assert 0.02 < own < 0.98
    assert batch["label"].dtype == torch.float32
    np.testing.assert_allclose(
        batch["label"], own * labels + (1 - own) * np.roll(labels, 1, 0), atol=1e-4
    )


def test_labels_that_do_not_suit_the_mix_are_refused(art):
    for labels, mix, problem in [
        (np.arange(45), t.MixUp(), "give num_classes"),
        (np.arange(45.0), t.MixUp(num_classes=45), "give classes as whole numbers"),
        (np.eye(45), t.MixUp(label_smoothing=0.1), "label_smoothing is for one class"),
    ]:
        for transform in (t.Resize((8, 8)), t.Compose([t.Resize((8, 8)), unchanged])):
            with pytest.raises(ValueError, match=problem):
                list(
                    DataLoader(
                        Records({"image": Images(art), "label": labels}, transform), 4, mix=mix
                    )
                )
