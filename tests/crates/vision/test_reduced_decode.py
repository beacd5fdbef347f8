"""reduced_decode against Pillow's draft mode, and what it must leave as it is."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import assert_same, chw, picture

import forkless
from forkless import transforms as t

BILINEAR = Image.Resampling.BILINEAR


def reduced(path, *steps, **options):
    chain = t.Compose(list(steps))
    return forkless.decode_image(path, chain, reduced_decode=True, output="numpy", **options)


def drafted(path, divisor, size, box=None):
    with Image.open(path) as image:
        box = box or (0, 0, *image.size)
        image.draft(None, (image.width // divisor, image.height // divisor))
        assert image.decoderconfig[0] == divisor
        return image.convert("RGB").resize(size, BILINEAR, [edge / divisor for edge in box])


@pytest.mark.parametrize("divisor", [2, 4, 8])
@pytest.mark.parametrize(
    ("mode", "saving"),
    [
        ("RGB", {"subsampling": 0}),
        ("RGB", {"subsampling": 1}),
        ("RGB", {"subsampling": 2, "restart_marker_rows": 1}),
        ("RGB", {"progressive": True}),
        ("L", {}),
        ("CMYK", {}),
    ],
)
def test_equals_pillows_draft(tmp_path, divisor, mode, saving):
    path = tmp_path / "a.jpg"
    picture(643, 805).convert(mode).save(path, **saving)
    side = 480 // divisor
    whole = reduced(path, t.Resize((side, side + 9)))
    assert_same(whole, chw(drafted(path, divisor, (side + 9, side))))
    middle = reduced(path, t.CenterCrop((541, 603)), t.Resize((side, side)))
    assert_same(middle, chw(drafted(path, divisor, (side, side), (101, 51, 704, 592))))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_photo_comes_out_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture(403, 605).save(path := tmp_path / "a.jpg", exif=exif)
    expected = ImageOps.exif_transpose(drafted(path, 8, (60, 40)))
    assert_same(reduced(path, t.Resize(expected.size[::-1]), exif=True), chw(expected))


def test_views_share_one_reduced_decode(tmp_path):
    picture(400, 600).save(path := tmp_path / "a.jpg")
    expected = chw(drafted(path, 4, (90, 60)))
    corner, *_, middle = reduced(path, t.Resize(60), t.FiveCrop(40))
    assert_same((corner, middle), (expected[:, :40, :40], expected[:, 10:50, 25:65]))


def test_a_file_that_cannot_gain_is_decoded_in_full(tmp_path):
    picture(400, 600).save(photo := tmp_path / "a.jpg")
    picture(400, 600).save(drawing := tmp_path / "a.png")
    for path, steps in [
        (photo, [t.Resize(201)]),
        (photo, [t.CenterCrop(50)]),
        (photo, [t.Pad(4), t.Resize(50)]),
        (photo, [t.Resize(50, interpolation="nearest")]),
        (drawing, [t.Resize(50)]),
    ]:
        full = forkless.decode_image(path, t.Compose(steps), output="numpy")
        assert_same(reduced(path, *steps), full)


@pytest.mark.parametrize(
    "chain",
    [t.RandomResizedCrop(24), t.Compose([t.Resize(30), t.FiveCrop(24)])],
    ids=["crop", "views"],
)
def test_masks_stay_in_place_and_a_cache_or_a_helper_changes_nothing(tmp_path, chain):
    images, masks = ([tmp_path / f"{at}.{kind}" for at in range(6)] for kind in ("jpg", "png"))
    for at, (image, mask) in enumerate(zip(images, masks, strict=True)):
        picture(300 + at, 401, at).save(image)
        picture(300 + at, 401, at).convert("L").save(mask)
    fields = {"image": forkless.Images(images), "mask": forkless.Masks(masks)}

    def epochs(reduced_decode, **options):
        records = forkless.Records(fields, chain, reduced_decode=reduced_decode)
        with forkless.DataLoader(records, 6, seed=1, output="numpy", **options) as loader:
            return [batch for _ in range(2) for batch in loader]

    small = epochs(True)
    assert_same(epochs(True, cache=forkless.Cache("64MiB", holds="pixels")), small)
    assert_same(epochs(True, isolate=True), small)
    for ours, full in zip(small, epochs(False), strict=True):
        assert_same(ours["mask"], full["mask"])
        assert not np.array_equal(ours["image"], full["image"])
