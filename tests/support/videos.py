"""Makes videos whose frames show their own number, and decodes them with FFmpeg's own tool."""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import forkless
from forkless.frames import Indices
from support import picture

BITS = 8
X264 = "-c:v libx264 -preset fast -g 12"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:keyint=12"
VP8 = "-c:v libvpx -g 20 -b:v 500k -cpu-used 4"
VP9 = "-c:v libvpx-vp9 -g 20 -b:v 500k -cpu-used 4"
AV1 = "-c:v libaom-av1 -g 20 -cpu-used 8"
MPEG4 = "-c:v mpeg4 -g 12 -q:v 3"
MJPEG = "-c:v mjpeg -q:v 3 -pix_fmt yuvj420p"
# The command of the FFmpeg that forkless is built with. Videos are made by the one on the PATH.
REFERENCE = os.environ.get("FORKLESS_TEST_FFMPEG", "ffmpeg")


def ffmpeg(*arguments, input=None, program="ffmpeg"):
    """Text is split into words; paths are not."""
    words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
    result = subprocess.run(
        [program, "-v", "error", "-y", *words],
        input=input,
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


def numbered(count, height, width, first=0):
    """A picture that slides, under a strip with the frame's number in binary."""
    scene = np.asarray(picture(height, width))
    frames = np.stack([np.roll(scene, 2 * at, axis=1) for at in range(count)])
    for number, frame in enumerate(frames, first):
        bits = number >> (np.arange(width) * BITS // width) & 1
        frame[: height // 4] = 255 * bits[:, None]
    return frames


def numbers_shown(frames):
    _, height, width, _ = frames.shape
    columns = (2 * np.arange(BITS) + 1) * width // (2 * BITS)
    return ((frames[:, height // 8, columns, 1] > 127) @ (1 << np.arange(BITS))).tolist()


def encode(path, options, count=60, size=(96, 128), first=0, passes=1):
    source = f"-f rawvideo -pix_fmt rgb24 -s {size[1]}x{size[0]} -r 25 -i - -pix_fmt yuv420p"
    pixels = numbered(count, *size, first).tobytes()
    for number in range(1, passes + 1):
        in_passes = [f"-pass {number} -passlogfile", path] if passes > 1 else []
        ffmpeg(source, options, *in_passes, path, input=pixels)
    return path


@functools.cache
def every_frame():
    return "-fps_mode" if b"-fps_mode" in ffmpeg("-h long", program=REFERENCE) else "-vsync"


def sequential(path, options=""):
    """Every frame, as [T, H, W, 3]."""
    data = ffmpeg(
        "-i",
        path,
        options,
        every_frame(),
        "passthrough -pix_fmt rgb24 -c:v ppm -f image2pipe -",
        program=REFERENCE,
    )
    magic, size, depth, _ = data[:64].split(b"\n", 3)
    width, height = map(int, size.split())
    header = len(magic + size + depth) + 3
    frames = np.frombuffer(data, np.uint8).reshape(-1, header + height * width * 3)
    return frames[:, header:].reshape(-1, height, width, 3)


def video_list(paths, frames=None, transform=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "list.txt")
        manifest.write_text("".join(f"{path}\t{at}\n" for at, path in enumerate(paths)))
        return forkless.VideoList(manifest, None, frames, transform, **options)


def load(path, indices, transform=None):
    return np.asarray(video_list([path], Indices(indices), transform, layout="THWC")[0][0])
