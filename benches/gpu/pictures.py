"""Writes pictures for `check` with NumPy alone."""

from __future__ import annotations

import struct
import zlib
from pathlib import Path

import numpy as np

HEIGHT, WIDTH = 375, 500


def write_pictures(folder: Path, count: int) -> None:
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[:HEIGHT, :WIDTH]
    for number in range(count):
        waves = [np.sin((rows * a + columns * b) / 30) for a, b in rng.normal(size=(3, 2))]
        pixels = 120 + 100 * np.dstack(waves) + rng.integers(0, 8, (HEIGHT, WIDTH, 1))
        path = folder / f"class{number % 4}/{number}.png"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(_png(pixels.astype(np.uint8)))


def _png(pixels: np.ndarray) -> bytes:
    def chunk(name: bytes, data: bytes) -> bytes:
        return struct.pack(f">I4s{len(data)}sI", len(data), name, data, zlib.crc32(name + data))

    header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0)
    unfiltered = np.pad(pixels.reshape(HEIGHT, -1), [(0, 0), (1, 0)])
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(unfiltered.tobytes(), 1)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*one) for one in chunks)
