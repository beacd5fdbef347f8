"""Writes small image files with options drawn at random, for comparing decoders.

Each function returns a file's bytes, and those of a file with the same picture that Pillow is known to
read correctly. The two differ only for TIFF, where Pillow misreads some layouts.
"""

import io
import struct
import zlib

import numpy as np
import tifffile
from PIL import Image


def pick(rng, *options):
    return options[rng.integers(len(options))]


def values(rng, below, *channels):
    """Noise with some flat areas, which run-length and fax codings treat differently."""
    shape = (rng.integers(1, 45), rng.integers(1, 70), *channels)
    noise = rng.integers(0, below, shape)
    noise[shape[0] // 3 : shape[0] // 2, shape[1] // 4 :] = noise[0, 0]
    return noise


def packed(rows, bits):
    """Each row as bytes, with the first sample in the highest bits."""
    rows = rows.reshape(len(rows), -1)
    if bits >= 8:
        return [row.astype(f">u{bits // 8}").tobytes() for row in rows]
    shifts = np.arange(bits)[::-1]
    return [np.packbits(row[:, None] >> shifts & 1).tobytes() for row in rows]


def tiff_layout(rng, dtype, bands):
    """Options of `tifffile.imwrite` that do not change the samples."""
    compression = pick(rng, None, "lzw", "zlib", "deflate", "packbits", "zstd", "lzma")
    options = {"compression": compression, "byteorder": pick(rng, "<", ">")}
    options["bigtiff"] = pick(rng, False, True)
    options |= pick(rng, {}, {"rowsperstrip": 1}, {"rowsperstrip": 7}, {"tile": (16, 32)})
    dtype = np.dtype(dtype)
    takes_predictor = dtype.kind == "f" or (dtype.kind in "iu" and dtype.itemsize < 8)
    if compression not in (None, "packbits") and takes_predictor:
        options["predictor"] = pick(rng, False, True)
    if bands > 1:
        options["planarconfig"] = pick(rng, "contig", "separate")
    return options


def write_tiff(samples, **options):
    if options.get("planarconfig") == "separate":
        samples = samples.transpose(2, 0, 1)
    stream = io.BytesIO()
    tifffile.imwrite(stream, samples, metadata=None, **options)
    return stream.getvalue()


def tiff(rng):
    photometric, colours, dtypes, extras = pick(
        rng,
        ("minisblack", 1, ["?", "u1", "u2", "f4"], [[]]),
        ("minisblack", 1, ["u1"], [[0], [2]]),
        ("miniswhite", 1, ["?", "u1", "u2", "f4"], [[]]),
        ("palette", 1, ["u1"], [[]]),
        ("rgb", 3, ["u1", "u2"], [[], [0], [1], [2]]),
        ("rgb", 3, ["u1"], [[0, 0], [1, 0], [2, 0, 0]]),
        ("separated", 4, ["u1", "u2"], [[]]),
        ("separated", 4, ["u1"], [[0]]),
    )
    dtype, extra = pick(rng, *dtypes), pick(rng, *extras)
    bands = colours + len(extra)
    below = {"?": 2, "u1": 256, "u2": 65536, "f4": 3000}[dtype]
    samples = values(rng, below, *[bands] * (bands > 1))
    samples = (samples / 10 - 20 if dtype == "f4" else samples).astype(dtype)
    meaning = {"photometric": photometric, "extrasamples": extra or None}
    if photometric == "palette":
        meaning["colormap"] = rng.integers(0, 65536, (3, 256), "u2")
    if bands > 1:
        meaning["planarconfig"] = "contig"
    layout = tiff_layout(rng, dtype, bands)
    if dtype == "u1" and bands == 1 and photometric != "palette" and not layout["compression"]:
        meaning["bitspersample"] = bits = pick(rng, 2, 4, 8)
        samples >>= 8 - bits
    return write_tiff(samples, **meaning | layout), write_tiff(samples, **meaning)


def tiff_by_pillow(rng):
    """What tifffile cannot write: faxes, the lowest bit first, a palette with alpha, and JPEG."""
    fill_order, rows_per_strip, fax_options = 266, 278, 292
    mode, compression = pick(
        rng,
        *[("1", name) for name in ("tiff_ccitt", "group3", "group3", "group4", "packbits")],
        *[(mode, "tiff_lzw") for mode in ("L", "P", "PA", "RGB")],
        *[(mode, "jpeg") for mode in ("L", "RGB", "YCbCr", "CMYK")],
    )
    image = Image.fromarray(values(rng, 256, 3).astype("u1"))
    if mode == "1":
        # Wide enough for the codes of long runs.
        image = image.resize((pick(rng, 1, 3, 90) * image.width, image.height), 0)
    image = image.convert("P").convert(mode) if mode == "PA" else image.convert(mode, dither=0)
    tags = {rows_per_strip: pick(rng, 16, 1000)}
    if compression != "jpeg" and mode != "PA":
        tags[fill_order] = pick(rng, 1, 2)
    if compression == "group3":
        tags[fax_options] = pick(rng, 0, 1, 4, 5)
    stream = io.BytesIO()
    image.save(stream, "TIFF", compression=compression, tiffinfo=tags)
    return stream.getvalue(), stream.getvalue()


def tiff_of_jpegs(rng):
    layout = pick(rng, {"rowsperstrip": 16}, {"tile": (16, 32)})
    layout["subsampling"] = pick(rng, (1, 1), (2, 1), (2, 2))
    file = write_tiff(values(rng, 256, 3).astype("u1"), compression="jpeg", **layout)
    return file, file


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(rng):
    grey, rgb, palette = 0, 2, 3
    colour, channels, depths = pick(
        rng,
        (grey, 1, [1, 2, 4, 8, 16]),
        (rgb, 3, [8, 16]),
        (palette, 1, [1, 2, 4, 8]),
        (4, 2, [8, 16]),
        (6, 4, [8, 16]),
    )
    bits, is_interlaced = pick(rng, *depths), pick(rng, 0, 1)
    samples = values(rng, 1 << bits, channels)
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)]
    adam7 += [(2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    passes = [samples[y::dy, x::dx] for y, x, dy, dx in adam7] if is_interlaced else [samples]
    rows = [b"\0" + row for part in passes if part.size for row in packed(part, bits)]
    header = struct.pack(">IIBBBBB", *samples.shape[1::-1], bits, colour, 0, 0, is_interlaced)
    chunks = [(b"IHDR", header)] + [(b"gAMA", struct.pack(">I", 30000))] * pick(rng, 0, 1)
    if colour == palette:
        chunks.append((b"PLTE", rng.bytes(3 * pick(rng, 1 << bits, 1 << bits - 1))))
    if colour in (grey, rgb, palette) and pick(rng, False, True):
        transparent = b"\x80" if colour == palette else samples[0, 0].astype(">u2").tobytes()
        chunks.append((b"tRNS", transparent))
    chunks += [(b"IDAT", zlib.compress(b"".join(rows))), (b"IEND", b"")]
    file = b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)
    return file, file


def gif(rng):
    indices = values(rng, pick(rng, 2, 8, 256))
    height, width = indices.shape
    has_local_palette, is_interlaced = pick(rng, 0, 1), pick(rng, 0, 1)
    if is_interlaced:
        indices = np.concatenate([indices[::8], indices[4::8], indices[2::4], indices[1::2]])
    # A clear code before every pixel keeps each code at 9 bits.
    codes = np.append(np.stack([np.full(indices.size, 256), indices.ravel()], 1), 257)
    data = np.packbits(codes[:, None] >> np.arange(9) & 1, bitorder="little").tobytes()
    blocks = [data[at : at + 255] for at in range(0, len(data), 255)]
    bits = pick(rng, 1, 3, 8)
    palette = pick(rng, rng.bytes(3 << bits), np.arange(1 << bits, dtype="u1").repeat(3).tobytes())
    screen = (max(1, width + pick(rng, 0, 9, -2)), max(1, height + pick(rng, 0, 5, -2)))
    place = (pick(rng, 0, 3), pick(rng, 0, 2), width, height)
    parts = [b"GIF89a", struct.pack("<HHBBB", *screen, 0x80 | bits - 1, 1, 0), palette]
    parts += [b"!\xf9\x04\x01\0\0\x01\0"] * pick(rng, 0, 1)
    flags = has_local_palette * (0x80 | bits - 1) | is_interlaced << 6
    parts += [b",", struct.pack("<HHHHB", *place, flags), rng.bytes(3 << bits) * has_local_palette]
    parts += [b"\x08", *[bytes([len(block)]) + block for block in blocks], b"\0;"]
    file = b"".join(parts)
    return file, file


def bmp_runs(rng, rows, bits):
    """Literal pixels, repeated ones, and steps that skip some."""
    data = b""
    for row in rows:
        x = 0
        while x < len(row):
            count = min(len(row) - x, pick(rng, 1, 3, 4, 9))
            way = pick(rng, "repeat", "literal", "skip")
            if way == "literal" and count >= 3:
                [literal] = packed(row[None, x : x + count], bits)
                data += bytes([0, count]) + literal + bytes(len(literal) % 2)
            elif way == "skip" and x + count < len(row):
                data += bytes([0, 2, count, 0])
            else:
                data += bytes([count, rng.integers(256)])
            x += count
        data += b"\0\0"
    return data + b"\0\1"


def bmp(rng):
    plain, runs_of_8, runs_of_4, bit_fields = range(4)
    bits, compression, masks = pick(
        rng,
        *[(bits, plain, ()) for bits in (1, 4, 8, 16, 24, 32)],
        (8, runs_of_8, ()),
        (4, runs_of_4, ()),
        (16, bit_fields, pick(rng, (0xF800, 0x7E0, 0x1F), (0x7C00, 0x3E0, 0x1F))),
        (32, bit_fields, pick(rng, (0xFF0000, 0xFF00, 0xFF), (0xFF000000, 0xFF0000, 0xFF00))),
    )
    samples = values(rng, 1 << min(bits, 8), max(1, bits // 8))
    height, width = samples.shape[:2]
    if compression in (runs_of_8, runs_of_4):
        pixels = bmp_runs(rng, samples, bits)
    else:
        pixels = b"".join(row + bytes(-len(row) % 4) for row in packed(samples, min(bits, 8)))
    length = pick(rng, 40, 56, 108, 124, *[12] * (compression == plain))
    if length == 12:
        header = struct.pack("<IHHHH", length, width, height, 1, bits)
        palette = rng.bytes(3 << bits) if bits <= 8 else b""
    else:
        colours = pick(rng, 0, 1 << bits, 1 << bits - 1) if 1 < bits <= 8 else 0
        fields = (
            length,
            width,
            height * pick(rng, 1, -1),
            1,
            bits,
            compression,
            0,
            0,
            0,
            colours,
            0,
        )
        header = struct.pack(f"<IiiHH{6 + len(masks)}I", *fields, *masks).ljust(length, b"\0")
        palette = rng.bytes(4 * (colours or 1 << bits)) if bits <= 8 else b""
    before = header + palette + bytes(pick(rng, 0, 6))
    file = b"BM" + struct.pack("<III", 0, 0, 14 + len(before)) + before + pixels
    return file, file


def pnm(rng):
    kind = pick(rng, *range(1, 7))
    maximum = 1 if kind in (1, 4) else pick(rng, 1, 18, 254, 255, 256, 4095, 65535)
    samples = values(rng, maximum + 1, 3 if kind in (3, 6) else 1)
    space = pick(rng, " ", "\n", "\r\n", "\n# a comment 12\n")
    words = [f"P{kind}", *samples.shape[1::-1], *[maximum] * (kind not in (1, 4))]
    if kind <= 3:
        between = pick(rng, " ", "\n", *[""] * (kind == 1))
        pixels = between.join(map(str, samples.ravel())).encode()
    else:
        pixels = b"".join(packed(samples, 1 if kind == 4 else 8 if maximum < 256 else 16))
    file = space.join(map(str, words)).encode() + b"\n" + pixels
    return file, file
