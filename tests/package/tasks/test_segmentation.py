"""Split files, remapped classes, masks at their own size, and pairs at a scale."""

import os

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same, chw, picture, settle
from support.tasks import save, write

import forkless
from forkless import DataLoader, Images, Info, Masks, Records, SampleError
from forkless import transforms as t

MASK = np.arange(40 * 60, dtype=np.uint16).reshape(40, 60) % 7 * 1000


@pytest.fixture
def root(tmp_path):
    for name in ("a", "b.1", "city/c", "city/d", "town/d", "without a mask"):
        save(picture(40, 60), tmp_path / f"images/{name}.jpg")
        if " " not in name:
            os.utime(save(MASK, tmp_path / f"masks/{name}_ids.png"), (1, 1))
    return tmp_path


def records(root, transform=None, names=("a",), **options):
    mask = Masks(root / "masks/*_ids.png", **options)
    fields = {"image": Images(root / "images"), "mask": mask, "path": Info("path")}
    return Records(fields, transform, names=names)


def paths(dataset):
    return [sample["path"].split("images/")[1] for sample in dataset]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_split_chooses_the_files_and_their_order(root, encoding):
    names = ["town/d", "b.1", "c", "a.jpg", "city\\d", "a"]
    expected = ["town/d.jpg", "b.1.jpg", "city/c.jpg", "a.jpg", "city/d.jpg", "a.jpg"]
    assert paths(records(root, names=names)) == expected
    split = write(root / "train.txt", (" \r\n".join(names) + "\r\n\r\n").encode(encoding))
    assert paths(records(root, names=split)) == expected


@pytest.mark.parametrize(
    ("name", "problem"),
    [("e", "no file in .*images"), ("without a mask", "no file in .*masks"), ("d", "may be")],
)
def test_a_stem_without_one_file_is_named_with_its_line(root, name, problem):
    with pytest.raises(forkless.ManifestError, match=rf'train\.txt.*line 3.*"{name}" .*{problem}'):
        records(root, names=write(root / "train.txt", f"a\n\n{name}\n"))
    with pytest.raises(ValueError, match=problem):
        records(root, names=["a", name])


def test_names_that_would_have_no_effect_are_refused(root):
    with pytest.raises(ValueError, match="names is for fields that are given a folder"):
        Records({"image": Images([root / "images/a.jpg"])}, names=["a"])


def test_classes_are_remapped_once_and_the_fill_is_not(root):
    pairs = {0: 1000, 1000: -1, 5000: 0, 255: 3}
    expected = np.vectorize(lambda value: pairs.get(value, value))(MASK.astype(int))
    expected = np.pad(expected, 2, constant_values=255)
    plain, remapped = (Masks([root / "masks/a_ids.png"], fill=255, remap=r) for r in (None, pairs))
    dataset = Records([plain, remapped], t.Pad(2))
    settle()
    loader = DataLoader(dataset, cache=forkless.Cache("4MiB", holds="pixels"))
    for _ in range(3):
        ((stored, mask),) = loader
        assert np.array_equal(mask[0], expected)
        assert np.array_equal(stored[0, 2:-2, 2:-2], MASK)
    assert loader.stats()["cache_hits"]
    with pytest.raises(TypeError, match="from class numbers to class numbers"):
        records(root, remap={"road": 1})


def test_a_mask_at_its_own_size_follows_flips_and_refuses_crops(root):
    save(picture(20, 30), root / "images/a.jpg")
    chain = t.Compose([t.Letterbox(64), t.RandomHorizontalFlip(1), t.CenterCrop(64)])
    sample = records(root, chain, resize=False)[0]
    assert sample["image"].shape == (3, 64, 64)
    assert np.array_equal(sample["mask"], MASK[:, ::-1])
    with pytest.raises(SampleError, match=r"a_ids\.png.*cannot follow its image's crop"):
        records(root, t.CenterCrop(10), resize=False)[0]


@pytest.mark.parametrize("more", [0, 2])
def test_a_pair_at_a_scale_shows_the_same_part(tmp_path, more):
    small = np.array(picture(30, 44))
    large = np.pad(small.repeat(3, 0).repeat(3, 1), ((0, more), (0, more), (0, 0)))
    files = [[save(one, tmp_path / f"{len(one)}.png")] * 24 for one in (large, small)]
    chain = t.Compose(
        [
            t.RandomCrop(20, padding=3),
            t.RandomHorizontalFlip(),
            t.RandomChoice([t.RandomRotation((90, 90)), t.RandomVerticalFlip()]),
            t.ColorJitter(0.3, hue=0.1),
            t.RandomErasing(),
        ]
    )
    ((high, low),) = DataLoader(Records([Images(files[0], scale=3), Images(files[1])], chain), 24)
    assert_same(high, low.repeat_interleave(3, 2).repeat_interleave(3, 3))
    assert len(torch.unique(low, dim=0)) > 20
    resized = Records([Images(files[0], scale=3), Images(files[1])], t.Resize((10, 16)))[0][0]
    assert np.array_equal(resized, chw(Image.fromarray(large[:90, :132]).resize((48, 30), 2)))
    with pytest.raises(SampleError, match="must be 2 times as large"):
        Records([Images(files[0], scale=2), Images(files[1])])[0]
    with pytest.raises(SampleError, match="at one size" if more else "scale=3"):
        Records([Images(files[0]), Images(files[1])])[0]
