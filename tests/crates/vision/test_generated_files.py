"""Files drawn from the product of each format's options give Pillow's pixels, or the stored numbers."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import chw, picture, run, step
from support import generated_images as generated

import forkless

pytestmark = pytest.mark.filterwarnings("ignore:Palette images with Transparency")

WRITERS = {"tiff": 400, "tiff_by_pillow": 200, "tiff_of_jpegs": 20, "png": 150}
WRITERS |= {"gif": 100, "bmp": 200, "pnm": 120}
ORIENTATION = 0x0112


def pillow(file, mode="RGB", exif=False):
    image = Image.open(io.BytesIO(file))
    if exif:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        # Pillow clips 16-bit grey, where a photo must be scaled.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return chw(image.convert(mode))


def saved(folder, files):
    paths = [folder / f"{seed}.png" for seed in range(len(files))]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    return paths


def load(field, path):
    return np.asarray(forkless.Records({"value": field([path])})[0]["value"])


@pytest.mark.parametrize("writer", WRITERS)
def test_pixels_equal_pillows(tmp_path, writer):
    """Through the Rust loader, which cannot hand a file to Pillow."""
    write = getattr(generated, writer)
    pairs = [write(np.random.default_rng(seed)) for seed in range(WRITERS[writer])]
    paths = saved(tmp_path, [file for file, _ in pairs])
    colour, grey = run(paths).images, run(paths, channels="L").images
    corners = run(paths, [step("CenterCrop", size=1)]).images
    wrong = []
    for seed, (_, reference) in enumerate(pairs):
        expected = pillow(reference)
        y, x = (round((side - 1) / 2) for side in expected.shape[1:])
        if not (
            np.array_equal(colour[seed], expected)
            and np.array_equal(grey[seed], pillow(reference, "L"))
            and np.array_equal(corners[seed][:, 0, 0], expected[:, y, x])
        ):
            wrong.append(seed)
    assert not wrong


@pytest.mark.parametrize("writer", WRITERS)
def test_damage_is_never_a_panic(tmp_path, writer):
    rng, files = np.random.default_rng(0), []
    for _ in range(300):
        file = bytearray(getattr(generated, writer)(rng)[0])
        for reach in (min(60, len(file)), min(250, len(file)), len(file)):
            file[rng.integers(reach)] = generated.pick(rng, 0, 1, 255, rng.integers(256))
        files.append(file)
    steps = [step("Resize", size=[4, 4])]
    result = run(saved(tmp_path, files), steps, max_pixels=1 << 20, pixels=False, budget="1TiB")
    assert not [error for error in result.errors if "panicked" in error["error"]]


def test_a_tiff_of_numbers_gives_them_as_stored(tmp_path):
    for seed in range(200):
        rng = np.random.default_rng(seed)
        dtype = generated.pick(rng, "?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "f2", "f4", "f8")
        numbers = generated.values(rng, 2 if dtype == "?" else 60000).astype(dtype)
        layout = generated.tiff_layout(rng, dtype, 1)
        photometric = generated.pick(rng, "minisblack", "miniswhite")
        [path] = saved(tmp_path, [generated.write_tiff(numbers, photometric=photometric, **layout)])
        for field in (forkless.Masks, forkless.Depths):
            assert np.array_equal(load(field, path), numbers), seed


def test_no_mask_is_rescaled(tmp_path):
    rng = np.random.default_rng(0)
    for maximum in (3, 15, 200, 4095):
        numbers = generated.values(rng, maximum + 1)
        height, width = numbers.shape
        binary = b"".join(generated.packed(numbers, 8 if maximum < 256 else 16))
        pam = f"P7\nWIDTH {width}\nHEIGHT {height}\nDEPTH 1\nMAXVAL {maximum}\nTUPLTYPE GRAYSCALE"
        files = [
            f"P5 {width} {height} {maximum}\n".encode() + binary,
            f"P2 {width} {height} {maximum}\n{' '.join(map(str, numbers.ravel()))}".encode(),
            f"{pam}\nENDHDR\n".encode() + binary,
        ]
        if maximum < 16:
            bits = maximum.bit_length()
            header = np.array([width, height], ">u4").tobytes() + bytes([bits, 0, 0, 0, 0])
            rows = zlib.compress(b"".join(b"\0" + row for row in generated.packed(numbers, bits)))
            chunks = [(b"IHDR", header), (b"IDAT", rows), (b"IEND", b"")]
            files.append(b"\x89PNG\r\n\x1a\n" + b"".join(generated.png_chunk(*c) for c in chunks))
            files.append(generated.write_tiff(numbers.astype("u1"), bitspersample=bits))
        for path in saved(tmp_path, files):
            assert np.array_equal(load(forkless.Masks, path), numbers)


@pytest.mark.parametrize("format", ["PNG", "PPM", "BMP", "TIFF", "GIF"])
def test_palettes_give_indices_and_one_bit_gives_0_and_1(tmp_path, format):
    for mode in {"PPM": "1", "GIF": "P"}.get(format, "1P"):
        picture(20, 30).convert(mode).save(tmp_path / "mask", format)
        expected = np.asarray(Image.open(tmp_path / "mask"))
        assert np.array_equal(load(forkless.Masks, tmp_path / "mask"), expected)


def test_uint64_is_kept_or_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[0, 2**63 - 1]], "u8"))
    assert load(forkless.Arrays, tmp_path / "a.npy").tolist() == [[0, 2**63 - 1]]
    with pytest.raises(ValueError, match="too large for int64"):
        forkless.Records({"hash": np.array([2**63], "u8")})
    np.save(tmp_path / "a.npy", np.array([[0, 2**64 - 1]], "u8"))
    assert load(forkless.Depths, tmp_path / "a.npy").tolist() == [[0, 2.0**64]]
    for field, message in [(forkless.Arrays, "too large for int64"), (forkless.Masks, "classes")]:
        with pytest.raises(forkless.SampleError, match=f"a.npy.*{message}"):
            load(field, tmp_path / "a.npy")


def encoded(image, format, **options):
    stream = io.BytesIO()
    image.save(stream, format, **options)
    return stream.getvalue()


def test_orientation_is_found_wherever_pillow_finds_it(tmp_path):
    image, exif, other = picture(20, 30), Image.Exif(), Image.Exif()
    exif[ORIENTATION], other[0x010F] = 6, "a maker"
    block = exif.tobytes()
    profile = f"\nexif\n{len(block):8}\n{block[:9].hex()}\n{block[9:].hex()}\n".encode()
    files = []
    for xmp in (b'<a tiff:Orientation="8"/>', b"<tiff:Orientation>3</tiff:Orientation>"):
        for format in ("JPEG", "WEBP"):
            files += [encoded(image, format, xmp=xmp, exif=tags) for tags in (b"", exif, other)]
        files.append(encoded(image, "TIFF", tiffinfo={700: xmp}))
    plain = encoded(image, "PNG")
    for chunk in [
        (b"eXIf", block[6:]),
        (b"tEXt", b"exif\0" + block),
        (b"tEXt", b"Raw profile type exif\0" + profile),
        (b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(profile)),
        (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp),
        (b"iTXt", b"XML:com.adobe.xmp\0\1\0en\0\0" + zlib.compress(xmp)),
    ]:
        # Before the pixels, and after them.
        files += [plain[:at] + generated.png_chunk(*chunk) + plain[at:] for at in (33, -12)]
    for file, got in zip(files, run(saved(tmp_path, files), exif=True).images, strict=True):
        assert np.array_equal(got, pillow(file, exif=True))
        assert got.shape != (3, 20, 30) or np.abs(got.astype(int) - chw(image)).mean() > 20


def kinds_for_pillow():
    image, exif = picture(20, 30), Image.Exif()
    exif[ORIENTATION] = 6
    return {
        "AVIF": encoded(image, "AVIF", exif=exif),
        "JPEG 2000": encoded(image, "JPEG2000"),
        "QOI": encoded(image, "QOI"),
        "ICO": encoded(image, "ICO"),
        "YCbCr": encoded(image.convert("YCbCr"), "TIFF"),
        "Lab": encoded(image.convert("LAB"), "TIFF", compression="tiff_lzw"),
    }


def test_other_kinds_are_refused_by_name_in_rust(tmp_path):
    kinds = kinds_for_pillow()
    for name, batch in zip(kinds, run(saved(tmp_path, kinds.values())).batches, strict=True):
        assert "not supported" in batch["error"]
        assert name in batch["error"]


@pytest.mark.parametrize("isolate", [False, True])
def test_other_kinds_go_to_pillow_in_python(tmp_path, isolate):
    files = list(kinds_for_pillow().values())
    paths = saved(tmp_path, files)
    dataset = forkless.Records({"image": forkless.Images(paths)}, exif=True)
    loader = forkless.DataLoader(dataset, isolate=isolate, output="numpy", memory_budget="256MiB")
    for file, batch in zip(files, loader, strict=True):
        assert np.array_equal(batch["image"][0], pillow(file, exif=True))
    grey = forkless.decode_image(files[-2], channels="gray", output="numpy")
    assert np.array_equal(grey, pillow(files[-2], "L"))
    assert forkless.probe(paths[0]).width == 30


def test_pillow_keeps_to_the_limits_and_its_failures_are_named(tmp_path):
    whole = kinds_for_pillow()["AVIF"]
    good, cut = saved(tmp_path, [whole, whole[:-40]])
    with pytest.raises(forkless.SampleError, match=r"1\.png.*AVIF.*Pillow cannot read it either"):
        forkless.decode_image(cut)
    with pytest.raises(forkless.SampleError, match="max_pixels"):
        forkless.decode_image(good, max_pixels=100)
    dataset = forkless.Records({"image": forkless.Images([good])})
    with pytest.raises(forkless.BudgetError):
        list(forkless.DataLoader(dataset, memory_budget="8MiB"))


def test_a_tiff_takes_the_memory_of_one_row_of_tiles(tmp_path):
    file = generated.write_tiff(np.zeros((6000, 6000), "u1"), tile=(64, 64), compression="zlib")
    [image] = run(saved(tmp_path, [file]), [step("Resize", size=8)], budget="4MiB").images
    assert not image.any()
