"""Decodes one image of a kind that the native decoders refuse, as a program of its own.

Native code starts it with `command()`, and talks to it over its standard input, which is a socket.
It imports nothing but Pillow, so that it starts quickly.
"""

from __future__ import annotations

import io
import os
import sys

# Native code knows these by their first bytes. Pillow's other formats, some of which start other
# programs, are never tried.
_FORMATS = (
    "AVIF",
    "BMP",
    "GIF",
    "ICO",
    "JPEG",
    "JPEG2000",
    "PNG",
    "PPM",
    "PSD",
    "QOI",
    "TIFF",
    "WEBP",
)


def command() -> list[str] | None:
    """How to run this file, if Pillow is installed."""
    import importlib.util

    try:
        pillow = importlib.util.find_spec("PIL")
    except (ImportError, ValueError):
        return None
    if pillow is None or pillow.origin is None or not sys.executable:
        return None
    return [sys.executable, "-S", __file__, os.path.dirname(os.path.dirname(pillow.origin))]


def _decode(requests: io.BufferedReader, replies: io.BufferedWriter) -> None:
    length, mode, exif = requests.readline().decode().split()
    file = io.BytesIO(requests.read(int(length)))

    from PIL import Image, ImageOps

    # The caller checks the size against its own limit, and reserves the memory.
    Image.MAX_IMAGE_PIXELS = None
    Image.init()
    image: Image.Image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    replies.write(b"%d %d\n" % (image.height, image.width))
    replies.flush()
    if not requests.readline():
        return

    if exif == "1":
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):
        # The high 8 bits, as from the native decoders. `convert` would clip.
        image = image.convert("I").point(lambda value: value / 256)
    if image.mode == "LAB":
        image = image.convert("RGB")
    pixels = image.convert(mode).tobytes()
    replies.write(b"%d %d\n" % (image.height, image.width))
    replies.write(pixels)


def _main() -> None:
    # This file's folder has modules that are named like other libraries.
    own_folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != own_folder]
    sys.path.append(sys.argv[1])
    with open(0, "rb", closefd=False) as requests, open(0, "wb", closefd=False) as replies:
        try:
            _decode(requests, replies)
        except Exception as error:
            reason = str(error).partition(" <_io.BytesIO")[0]
            replies.write(f"{type(error).__name__}: {reason}\n".encode(errors="replace"))


if __name__ == "__main__":
    _main()
