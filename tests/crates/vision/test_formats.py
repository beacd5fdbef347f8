"""Every format and kind of file, against Pillow."""

import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import chw, difference, picture, run, step
from support.generated_images import png_chunk

import forkless


def as_pillow_gives_it(path, mode="RGB", exif=False):
    with Image.open(path) as image:
        if exif:
            image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I"):
            # Pillow clips 16-bit grey, where a photo must be scaled.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return chw(image.convert(mode))


KINDS = [
    *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
    *[
        ("JPEG", "RGB", {"subsampling": s, "progressive": p})
        for s in (0, 1, 2)
        for p in (False, True)
    ],
    ("JPEG", "RGB", {"keep_rgb": True}),
    ("JPEG", "CMYK", {"progressive": True}),
    ("MPO", "RGB", {"save_all": True, "append_images": [picture(9, 9)]}),
    *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "I;16")],
    ("PNG", "P", {"transparency": 3}),
    *[("WEBP", mode, {"lossless": flag}) for mode in ("RGB", "RGBA") for flag in (False, True)],
    *[("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")],
    *[("TIFF", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "CMYK", "I;16", "I;16B")],
    *[("TIFF", "RGB", {"compression": c}) for c in ("tiff_lzw", "tiff_adobe_deflate", "packbits")],
    ("TIFF", "P", {"big_tiff": True}),
    ("TIFF", "1", {"compression": "group4"}),
    ("GIF", "P", {}),
    ("GIF", "P", {"transparency": 3, "interlace": True}),
    *[("PPM", mode, {}) for mode in ("RGB", "L", "1", "I;16")],
]


def encode(format, mode, options, size=(83, 121)):
    image = picture(*size)
    if mode.startswith("I;16"):
        values = np.asarray(image.convert("L")).astype(np.uint16) * 257
        image = Image.fromarray(values.astype(">u2" if mode.endswith("B") else "<u2"))
    else:
        image = image.convert(mode)
    if mode.endswith("A"):
        image.putalpha(picture(*size, seed=1).convert("L"))
    stream = io.BytesIO()
    image.save(stream, format, **options)
    return stream.getvalue()


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: f"{kind[0]}-{kind[1]}-{'-'.join(kind[2])}")
def test_pixels_equal_pillows_whatever_the_extension(tmp_path, kind):
    path = tmp_path / "PICTURE.JPG"
    path.write_bytes(encode(*kind))
    for mode in ("RGB", "L"):
        assert np.array_equal(run([path], channels=mode).images[0], as_pillow_gives_it(path, mode))


@pytest.mark.parametrize(
    "kind",
    [
        *[("WEBP", mode, {"quality": q}) for mode in ("RGB", "RGBA") for q in (5, 90)],
        ("WEBP", "RGB", {"lossless": True}),
        ("WEBP", "RGB", {"save_all": True, "append_images": [picture(83, 121, 2)]}),
        *[
            ("TIFF", mode, {"compression": c, "strip_size": size, "tiffinfo": {317: 2}})
            for mode in ("RGB", "RGBA", "L")
            for c, size in [("tiff_lzw", 4000), ("tiff_lzw", 1 << 20), ("tiff_adobe_deflate", 4000)]
        ],
    ],
    ids=lambda kind: f"{kind[0]}-{kind[1]}",
)
def test_any_crop_equals_that_part_of_pillows_picture(tmp_path, kind):
    path = tmp_path / "picture.jpg"
    path.write_bytes(encode(*kind))
    whole = as_pillow_gives_it(path)
    for height, width in [(1, 1), (2, 120), (82, 3), (17, 34)]:
        fields = [forkless.Images([path] * 60), forkless.Info("crop")]
        crops = forkless.Records(fields, forkless.transforms.RandomCrop((height, width)))
        for [crop], [(top, left)] in forkless.DataLoader(crops, seed=0, output="numpy"):
            assert np.array_equal(crop, whole[:, top : top + height, left : left + width])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM"])
def test_a_cut_file_is_a_named_error_even_for_a_crop_above_the_cut(tmp_path, format):
    whole = encode(format, "RGB", {}, (400, 300))
    path = tmp_path / "cut.jpg"
    path.write_bytes(whole[: len(whole) * 9 // 10])
    [error] = run([path], [step("CenterCrop", size=8)]).errors
    assert str(path) in error["error"]


def test_flipped_bytes_give_pixels_or_a_named_error(tmp_path):
    rng, paths = np.random.default_rng(0), []
    for kind in KINDS:
        clean = encode(*kind, size=(24, 40))
        for _ in range(12):
            damaged = bytearray(clean)
            for reach in (min(150, len(clean)), len(clean)):
                damaged[rng.integers(reach)] = rng.integers(256)
            paths.append(tmp_path / f"{len(paths)}.jpg")
            paths[-1].write_bytes(damaged)
    result = run(paths, [step("Resize", size=[8, 8])], max_pixels=1 << 20, pixels=False)
    assert len(result.batches) == len(paths)
    for path, batch in zip(paths, result.batches, strict=True):
        assert "error" not in batch or str(path) in batch["error"]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_all_eight_orientations_and_crops_in_the_upright_frame(tmp_path, format):
    paths = [tmp_path / f"{orientation}.jpg" for orientation in range(1, 9)]
    for orientation, path in enumerate(paths, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture(50, 71).save(path, format, exif=exif)
    cropped = run(paths, [step("CenterCrop", size=[21, 30])], exif=True).images
    for path, ignored, upright, crop in zip(
        paths, run(paths).images, run(paths, exif=True).images, cropped, strict=True
    ):
        assert np.array_equal(ignored, as_pillow_gives_it(path))
        assert np.array_equal(upright, as_pillow_gives_it(path, exif=True))
        top, left = round((upright.shape[1] - 21) / 2), round((upright.shape[2] - 30) / 2)
        assert np.array_equal(crop, upright[:, top : top + 21, left : left + 30])


def test_what_is_not_a_picture_is_named_with_its_cause(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    (tmp_path / "folder.jpg").mkdir()
    (tmp_path / "empty.jpg").touch()
    causes = {
        "pipe": "not a regular file",
        "folder": "is a folder",
        "empty": "is empty",
        "gone": "No such",
    }
    errors = run([tmp_path / f"{name}.jpg" for name in causes]).errors
    for (name, cause), error in zip(causes.items(), errors, strict=True):
        assert f"{name}.jpg" in error["error"]
        assert cause in error["error"]


def test_unequal_sizes_name_both_files(tmp_path):
    picture(20, 30).save(tmp_path / "a.png")
    picture(40, 30).save(tmp_path / "b.png")
    [error] = run(tmp_path, loader={"batch_size": 2}).errors
    assert all(
        part in error["error"]
        for part in ["a.png", "[3, 20, 30]", "b.png", "[3, 40, 30]", "resize"]
    )


# Pillow refuses these too.
REFUSED = {"truncated_jpeg.jpg": "cut short", "uint16-5channel.tif": "not supported"}


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
@pytest.mark.parametrize("exif", [False, True])
def test_real_awkward_files(real_data, exif):
    paths = sorted(path for path in (real_data / "images").rglob("*") if path.is_file())
    assert len(paths) > 100
    wrong = {}
    for path, batch in zip(paths, run(paths, exif=exif).batches, strict=True):
        if path.name in REFUSED:
            assert REFUSED[path.name] in batch["error"]
        elif "error" in batch:
            wrong[path.name] = batch["error"]
        else:
            off = difference(batch["images"][0], as_pillow_gives_it(path, exif=exif))
            if off.max() > 0:
                wrong[path.name] = (off.max(), off.mean())
    assert not wrong


@pytest.mark.parametrize("palette_bytes", [7, 49, 767])
def test_a_png_palette_of_a_wrong_length_is_no_panic(tmp_path, palette_bytes):
    header = struct.pack(">IIBBBBB", 1, 1, 8, 3, 0, 0, 0)
    chunks = [(b"IHDR", header), (b"PLTE", b"a" * palette_bytes)]
    chunks += [(b"IDAT", zlib.compress(bytes(2))), (b"IEND", b"")]
    path = tmp_path / "a.png"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks))
    assert f"a palette of {palette_bytes} bytes" in run([path]).errors[0]["error"]
