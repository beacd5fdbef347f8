"""The files that records are made of: how they are found, read and refused."""

import pickle

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same, picture
from support.dense import read_kitti, write_flo, write_kitti
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes

import forkless
from forkless import Arrays, DataLoader, Depths, Flows, Images, Info, Masks, Records, SampleError
from forkless import transforms as t

CLASSES = np.random.default_rng(0).integers(0, 16, (13, 21), dtype=np.uint8)
FLOW = np.random.default_rng(1).normal(0, 9, (13, 21, 2)).astype(np.float32)


def load(field, transform=None):
    return Records({"x": field}, transform)[0]["x"].numpy()


def with_palette(classes):
    image = Image.fromarray(classes)
    image.putpalette(np.random.default_rng(2).integers(0, 256, 768, dtype=np.uint8).tobytes())
    return image


WIDE = CLASSES.astype(np.uint16) * 4001
MASKS = {
    "grey.png": (Image.fromarray(CLASSES), {}),
    "palette.png": (with_palette(CLASSES), {"transparency": 0}),
    "4 bits.png": (with_palette(CLASSES), {"bits": 4}),
    "1 bit.png": (Image.fromarray(CLASSES > 7), {}),
    "16 bits.png": (Image.fromarray(WIDE), {}),
    "grey.tif": (Image.fromarray(CLASSES), {"compression": "tiff_lzw"}),
    "palette.tif": (with_palette(CLASSES), {}),
    "1 bit.tif": (Image.fromarray(CLASSES > 7), {"compression": "group4"}),
    "16 bits.tif": (Image.fromarray(WIDE), {"compression": "tiff_adobe_deflate"}),
    "32 bits.tif": (Image.fromarray(WIDE.astype(np.int32) * 9 - 5), {}),
    "turned.tif": (Image.fromarray(CLASSES), {"tiffinfo": {274: 6}, "compression": "tiff_lzw"}),
    "palette.bmp": (with_palette(CLASSES), {}),
    "grey.pgm": (Image.fromarray(CLASSES), {}),
    "16 bits.pgm": (Image.fromarray(WIDE), {}),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_holds_pillows_numbers(tmp_path, name):
    image, options = MASKS[name]
    image.save(tmp_path / name, **options)
    assert_same(
        load(Masks([tmp_path / name])), np.array(Image.open(tmp_path / name)).astype(np.int64)
    )


@pytest.mark.parametrize(
    ("mode", "name"), [("RGB", "a.png"), ("LA", "a.png"), ("RGBA", "a.tif"), ("RGB", "a.webp")]
)
def test_a_mask_that_was_saved_in_colour_but_is_grey(tmp_path, mode, name):
    Image.fromarray(CLASSES).convert(mode).save(tmp_path / name, lossless=True)
    assert np.array_equal(load(Masks([tmp_path / name])), CLASSES)


def test_real_masks_flow_and_depth(real_data):
    dense = real_data / "dense"
    for folder in ("ade20k", "voc_labelme"):
        fields = {
            "image": Images(dense / folder / "*.jpg"),
            "mask": Masks(dense / folder / "*.png"),
            "path": Info("path"),
        }
        for record in Records(fields, t.Resize((300, 411))):
            mask = Image.open(record["path"].replace(".jpg", ".png")).resize(
                (411, 300), Image.NEAREST
            )
            assert np.array_equal(record["mask"], mask)
    for path in dense.rglob("*.flo"):
        assert np.array_equal(
            load(Flows([path])), cv2.readOpticalFlow(str(path)).transpose(2, 0, 1)
        )
    for path in (dense / "kitti/flow_gt.png", dense / "mmcv/sparse_flow.png"):
        record = Records({"flow": Flows([path], valid="valid")})[0]
        assert_same((record["flow"].numpy(), record["valid"].numpy()), read_kitti(path))
    for path in (dense / "pfm").iterdir():
        assert np.array_equal(load(Depths([path])), Image.open(path))
    for path in (real_data / "images/pngsuite").glob("bas[in][03][gp]*.png"):
        # Pillow stretches grey of 2 or 4 bits to 8.
        stretch = {"g02": 85, "g04": 17}.get(path.stem[-3:], 1)
        assert np.array_equal(load(Masks([path])) * stretch, np.array(Image.open(path))), path


def test_depth(tmp_path):
    Image.fromarray(WIDE).save(tmp_path / "a.png")
    assert_same(load(Depths([tmp_path / "a.png"], scale=1 / 256)), WIDE.astype(np.float32) / 256)
    depth = FLOW[..., 0].copy()
    np.save(tmp_path / "a.npy", np.asfortranarray(depth.astype(">f8")))
    for name in ("a.tif", "a.pfm"):
        Image.fromarray(depth).save(tmp_path / name)
    smaller = np.array(Image.fromarray(depth).resize((9, 20), Image.NEAREST))
    for name in ("a.tif", "a.pfm", "a.npy"):
        assert_same(load(Depths([tmp_path / name]), t.Resize((20, 9))), smaller)


def test_every_format_of_flow(tmp_path):
    flow, valid = (FLOW * 64).round() / 64, CLASSES > 3
    holes = np.where(valid[..., None], flow, np.float32(1e10))
    cv2.imwrite(
        str(tmp_path / "a.pfm"), np.dstack([holes, 0 * valid])[..., ::-1].astype(np.float32)
    )
    np.save(tmp_path / "a.npy", holes)
    np.save(tmp_path / "b.npy", np.where(valid, flow.transpose(2, 0, 1), np.nan))
    write_flo(tmp_path / "a.flo", holes), write_kitti(tmp_path / "a.png", flow, valid)
    for path in tmp_path.iterdir():
        record = Records({"flow": Flows([path], scale=0.5, valid="valid")})[0]
        assert_same(record["flow"].numpy(), flow.transpose(2, 0, 1) * valid / 2)
        assert_same(record["valid"].numpy(), valid)


def test_sparse_flow_is_never_interpolated(tmp_path):
    flow = (FLOW * 64).round() / 64
    path = write_kitti(tmp_path / "a.png", flow, CLASSES >= 0)
    assert set(load(Flows([path]), t.Resize((26, 42)))[0].ravel()) == set(2 * flow[..., 0].ravel())
    theirs = cv2.resize(flow, (42, 39)) * [2, 3]
    ours = load(Flows([write_flo(tmp_path / "a.flo", flow)]), t.Resize((39, 42)))
    np.testing.assert_allclose(ours.transpose(1, 2, 0), theirs, atol=1e-3)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">u2", "i4", "i8", "f2", "f4", ">f4", "f8"])
def test_arrays(tmp_path, dtype):
    values = (np.arange(24).reshape(2, 3, 4) - 3).astype(dtype)
    for array in (values, values.T, values[:0], values[1, 1, 1]):
        np.save(tmp_path / "a.npy", array)
        is_widened = values.dtype.kind in "iu" and dtype != "u1"
        assert np.array_equal(result := np.asarray(Records({"x": Arrays(tmp_path)})[0]["x"]), array)
        assert result.dtype.name == ("int64" if is_widened else values.dtype.name)


def error_of(fields):
    with pytest.raises(SampleError) as in_loader:
        next(iter(DataLoader(Records(fields))))
    with pytest.raises(SampleError) as alone:
        Records(fields)[0]
    assert str(alone.value.path) == str(in_loader.value.path)
    assert str(in_loader.value.path) in str(in_loader.value)
    return in_loader.value


def test_a_bad_file_is_named_with_the_remedy(tmp_path):
    image = tmp_path / "image.png"
    picture(13, 21).save(image)
    Image.fromarray(CLASSES[1:]).save(tmp_path / "small.png")
    Image.fromarray(CLASSES.T.copy()).save(tmp_path / "turned.png")
    with_palette(CLASSES).convert("RGB").save(tmp_path / "colours.png")
    Image.fromarray(CLASSES).save(tmp_path / "lossy.jpg")
    Image.fromarray(CLASSES).save(tmp_path / "lossy.tif", compression="jpeg")
    (tmp_path / "cut.flo").write_bytes(write_flo(tmp_path / "a.flo", FLOW).read_bytes()[:-1])
    np.save(tmp_path / "fractions.npy", FLOW[..., 0])
    np.save(tmp_path / "objects.npy", np.array([{}, 1]))
    for kind, name, words in [
        (Masks, "small.png", ["12x21", "13x21", "image.png", "save them at one size"]),
        (Masks, "turned.png", ["exif"]),
        (Masks, "colours.png", ["colours in place of class numbers", "palette PNG"]),
        (Masks, "lossy.jpg", ["save it as PNG"]),
        (Masks, "lossy.tif", ["save it as PNG"]),
        (Masks, "fractions.npy", ["whole numbers"]),
        (Masks, "a.flo", ["load it as flow"]),
        (Masks, "missing.png", ["No such file"]),
        (Flows, "cut.flo", ["cut short", "fetch it again"]),
        (Flows, "colours.png", ["picture of flow", ".flo"]),
        (Arrays, "objects.npy", ["array of numbers"]),
        (Arrays, "a.flo", ["numpy.save"]),
    ]:
        error = error_of({"image": Images([image]), "other": kind([tmp_path / name])})
        assert str(error.path) == str(tmp_path / name)
        assert all(word in str(error) for word in words), error


def test_damaged_files_give_values_or_an_error(tmp_path):
    np.save(tmp_path / "a.npy", FLOW)
    write_flo(tmp_path / "a.flo", FLOW), write_kitti(tmp_path / "a.png", FLOW, CLASSES > 3)
    Image.fromarray(FLOW[..., 0].copy()).save(tmp_path / "a.pfm")
    for name in ("palette.tif", "palette.bmp", "4 bits.png", "32 bits.tif"):
        MASKS[name][0].save(tmp_path / name, **MASKS[name][1])
    rng, originals = (
        np.random.default_rng(0),
        [path.read_bytes() for path in sorted(tmp_path.iterdir())],
    )
    paths = [tmp_path / f"{number}" for number in range(1600)]
    for number, path in enumerate(paths):
        data = bytearray(originals[number % len(originals)])
        data[rng.integers(140 if number % 3 else 16)] = rng.choice([*b"0123456789 (,)\x00\x01\xff"])
        path.write_bytes(data[: rng.integers(len(data))] if rng.random() < 0.2 else data)
    for kind in (Masks, Depths, Flows, Arrays):
        loader = DataLoader(
            Records({"x": kind(paths)}, max_pixels=1 << 20),
            100,
            on_error="skip",
            unequal="list",
            collate_fn=len,
        )
        assert 0 < sum(loader) < len(paths)
        assert not [error for error in loader.errors if "panicked" in str(error)]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), sum(name.encode()) % 256).save(root / name, "PNG")


def test_folders_are_paired_by_stem(tmp_path):
    stems = ["b", "a.b", "a", "sub/a", "é 1"]
    touch(tmp_path, *(f"x/{stem}.JPG" for stem in stems), *(f"y/{stem}.png" for stem in stems))
    touch(tmp_path, "x/._b.JPG", "y/.ipynb_checkpoints/b.png", "y/Thumbs.db")
    records = Records(
        {"x": Images(tmp_path / "x"), "y": Masks(tmp_path / "y"), "path": Info("path")}
    )
    for record, stem in zip(records, ["a", "a.b", "b", "é 1", "sub/a"], strict=True):
        assert record["path"] == f"{tmp_path}/x/{stem}.JPG"
        assert record["y"][0, 0] == sum(f"y/{stem}.png".encode()) % 256


def test_what_has_no_partner_is_named(tmp_path):
    touch(tmp_path, "1_left.png", "2_left.png", "3_left.png", "m/1.png", "m/3.png")
    fields = {"x": Images(tmp_path / "*_left.png"), "y": Masks(tmp_path / "m")}
    with pytest.raises(
        forkless.Error,
        match=r'1 of its 3 files have no partner in ".*/m", such as \["2_left.png"\].* like "2.png"',
    ):
        Records(fields)
    assert len(Records(fields, skip_unpaired=True)) == 2
    touch(tmp_path, "m/1.tif")
    with pytest.raises(forkless.Error, match=r'"1.png" and "1.tif" have the same stem'):
        Records(fields)


def test_numbers_text_and_the_samples_own_fields(photos, tmp_path):
    files = forkless.ImageFolder(photos)
    fields = {
        "image": Images(files),
        "own": {name: Info(name) for name in ("index", "path", "label", "original_size", "size")},
        "whole": range(24),
        "real": [at / 3 for at in range(24)],
        "rows": torch.arange(48.0).view(24, 2),
        "text": [f"naïve, {'=' * at}" for at in range(24)],
    }
    records = Records(fields, t.Resize((8, 9)))
    batch = next(iter(DataLoader(records, 24)))
    assert_same(
        batch, next(iter(torch.utils.data.DataLoader(pickle.loads(pickle.dumps(records)), 24)))
    )
    assert_same(
        batch,
        next(
            iter(DataLoader(records, 24, collate_fn=lambda s: torch.utils.data.default_collate(s)))
        ),
    )
    own = batch["own"]
    assert (own["index"].tolist(), own["label"].tolist()) == (list(range(24)), list(files.targets))
    assert own["original_size"].tolist() == [
        list(Image.open(path).size[::-1]) for path in own["path"]
    ]
    assert own["size"].tolist() == [[8, 9]] * 24
    assert (batch["text"], batch["real"].tolist()) == (fields["text"], fields["real"])
    assert batch["rows"].equal(fields["rows"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"a": [1, 2], "b": [1]}, '"a" has 2 samples, but field "b" has 1'),
        ({"a": forkless.Boxes([[[0, 0, 2, 2]]])}, "need images"),
        ({"a": Images(["x"]), "b": forkless.Boxes([[[0, 0, 1]]])}, r"boxes are \[N, 4\]"),
        ({"a": Images(["x"]), "b": forkless.PerBox([[1]])}, "one field of boxes"),
        ({"a": [1], "b": Info("name")}, "Info takes one of"),
        ({"a": "folder"}, r"such as Images\(files\)"),
        ({"a": [None]}, "must hold numbers"),
        ({"a": Flows(["x"], valid="b"), "b": [1]}, 'two fields are named "b"'),
    ],
)
def test_fields_that_cannot_work(fields, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Records(fields)


def test_a_list_beside_a_folder_must_share_its_order(tmp_path):
    paths = [tmp_path / f"{name}.png" for name in "abc"]
    for path in paths:
        Image.fromarray(CLASSES).save(path)
    assert len(Records({"image": Images(tmp_path), "mask": Masks(paths)})) == 3
    assert len(Records({"one": Images(paths), "other": Images(paths[::-1])})) == 3
    with pytest.raises(ValueError, match=r'another order, so ".*c.png" would go with ".*a.png"'):
        Records({"image": Images(tmp_path), "mask": Masks(paths[::-1])})


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (forkless.Boxes([[[0.5, 0.5, 0.2, 0.3]]], format="cxcywh"), "boxes are in pixels"),
        (forkless.Boxes([[1, 2, 8, 9]]), r"a sample has the shape \[N\]"),
        (
            forkless.Boxes([BoundingBoxes([[1, 2, 8, 9]], format="XYWH", canvas_size=(13, 21))]),
            "format='xywh'",
        ),
        (forkless.Keypoints([[[1, 2], [3, 4]]], flip_order=[0, 0]), "each number below 2 once"),
    ],
)
def test_points_that_would_be_misread(field, message):
    with pytest.raises(ValueError, match=message):
        Records({"image": Images(["a.png"]), "points": field})


def test_torchvisions_steps_in_python_pad_and_need_the_mask_too(tmp_path):
    Image.fromarray(CLASSES).save(tmp_path / "a.png")
    fields = {"image": Images(tmp_path), "mask": Masks(tmp_path, fill=255)}
    for pad in (v2.Pad(3, fill=9), v2.RandomApply([v2.Pad(3)], 1)):
        in_python = Records(fields, t.Compose([lambda record: record, pad]))
        assert_same(in_python[0], Records(fields, pad)[0])
    for rename in (lambda r: {"image": r["image"], "y": r["mask"]}, lambda r: tuple(r.values())):
        with pytest.raises(ValueError, match="has lost its field"):
            Records(fields, t.Compose([rename, v2.RandomHorizontalFlip()]))[0]


def test_arguments_in_the_wrong_place(photos):
    for make, message in [
        (lambda: forkless.VideoFolder(photos, t.Resize(8)), "transform=..."),
        (lambda: forkless.VideoList("a.txt", forkless.frames.Segments(2)), "must be a folder"),
        (lambda: forkless.ImageFolder(photos, [t.Resize(8)]), "See Compose"),
        (lambda: forkless.ImageFolder(photos, t.MixUp(num_classes=2)), "mix=..."),
        (lambda: Records({"captions": [["a", "b"], ["c"]]}), "several texts"),
    ]:
        with pytest.raises(TypeError, match=message):
            make()
