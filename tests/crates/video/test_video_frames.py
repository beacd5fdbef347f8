"""Frame k is the k-th frame of a sequential decode by FFmpeg's own tool, with the same pixels."""

import struct
import subprocess

import numpy as np
import pytest
from support import difference
from support.videos import (
    AV1,
    MJPEG,
    MPEG4,
    VP8,
    VP9,
    X264,
    X265,
    encode,
    ffmpeg,
    load,
    numbers_shown,
    sequential,
)

import forkless
from forkless import transforms

UNEVEN = r"-vf setpts=(N+3*floor(N/7)+40)/25/TB -fps_mode passthrough"
BT709 = "-vf scale=out_color_matrix=bt709 -colorspace bt709"
ENCODED = {
    "h264.mp4": X264,
    "h264.mov": X264,
    "h264.mkv": X264,
    "h264.avi": X264,
    "h264 no b-frames.mp4": f"{X264} -bf 0",
    "h264 16 references.mp4": f"{X264} -g 60 -refs 16 -bf 8 -x264-params b-adapt=0:cqm=jvt",
    "h264 open gop.mp4": f"{X264} -x264-params open-gop=1:b-adapt=0:bframes=4",
    "h264 open gop.avi": f"{X264} -x264-params open-gop=1:b-adapt=0:bframes=4",
    "h264 intra refresh.mkv": f"{X264} -x264-params intra-refresh=1",
    "h264 slices interlaced.mp4": f"{X264} -x264-params slices=3:interlaced=1",
    "h264 variable rate.mp4": f"{X264} {UNEVEN}",
    "h264 variable rate.mkv": f"{X264} {UNEVEN}",
    "h264 fragments.mp4": f"{X264} -movflags frag_keyframe+empty_moov",
    "h264 no index.mkv": f"{X264} -live 1",
    "h264 bt709.mp4": f"{X264} {BT709}",
    "h264 full range.mp4": f"{X264} -pix_fmt yuvj420p",
    "h264 10 bits.mp4": f"{X264} -pix_fmt yuv420p10le {BT709}",
    "h264 444.mp4": f"{X264} -pix_fmt yuv444p",
    "h264 grey.mp4": f"{X264} -pix_fmt gray",
    "h264 rgb.mp4": "-c:v libx264rgb -g 12 -pix_fmt rgb24",
    "hevc open gop.mp4": f"{X265}:bframes=4",
    "hevc closed gop.mkv": f"{X265}:open-gop=0:radl=2:min-keyint=12",
    "hevc layers.mov": f"{X265}:temporal-layers=1:bframes=4:repeat-headers=1",
    "hevc 10 bits.mp4": f"{X265} -pix_fmt yuv420p10le",
    "vp8.webm": VP8,
    "vp8.avi": VP8,
    "vp8 hidden frames.webm": f"{VP8} -auto-alt-ref 1 -lag-in-frames 16 -g 60 -cpu-used 0",
    "vp9.mp4": VP9,
    "vp9 hidden frames.webm": f"{VP9} -auto-alt-ref 6 -lag-in-frames 25",
    "vp9 no index.webm": f"{VP9} -live 1 {BT709}",
    "vp9 10 bits 444.webm": f"{VP9} -pix_fmt yuv444p10le -color_range pc",
    "av1.mp4": AV1,
    "av1.webm": f"{AV1} -pix_fmt yuv420p10le",
    "mpeg4.avi": MPEG4,
    "mpeg4 b-frames.mp4": f"{MPEG4} -bf 2",
    "mpeg4 b-frames.avi": f"{MPEG4} -bf 2",
    "xvid packed.avi": "-c:v libxvid -g 12 -bf 2 -q:v 3",
    "mjpeg.avi": MJPEG,
    "mjpeg 422.mov": f"{MJPEG} -pix_fmt yuvj422p",
    "mjpeg.mkv": MJPEG,
    "prores.mov": "-c:v prores -pix_fmt yuv422p10le",
    "png.mov": "-c:v png -pix_fmt rgb24",
    "png.mkv": "-c:v png -pix_fmt rgb24",
    "qtrle.mov": "-c:v qtrle -pix_fmt rgb24",
    "ffv1.mkv": "-c:v ffv1 -g 12",
    "huffyuv.avi": "-c:v huffyuv -pix_fmt yuv422p",
    "mpeg2.mkv": "-c:v mpeg2video -bf 2 -q:v 3",
    "palette.avi": "-c:v rawvideo -pix_fmt pal8",
}


def requests(count, seed=0):
    rng = np.random.default_rng(seed)
    yield from ([0], [count - 1], [count - 1, 0, count - 1])
    for _ in range(12):
        yield rng.integers(0, count, rng.integers(1, 9)).tolist()


def check(path, expected=None, each=False):
    expected = sequential(path) if expected is None else expected
    header, count = forkless.probe(path), len(expected)
    assert (header.frames, header.height, header.width) == expected.shape[:3]
    singles = [[at] for at in range(count)] + [list(range(count))] if each else []
    for indices in [*requests(count), *singles]:
        assert difference(load(path, indices), expected[indices]).max() == 0, indices
    # Only the crop is converted, which must not show.
    size = (header.height // 3, header.width // 3)
    top, left = (round((side - side // 3) / 2) for side in expected.shape[1:3])
    middle = expected[-1:, top : top + size[0], left : left + size[1]]
    assert difference(load(path, [-1], transforms.CenterCrop(size)), middle).max() == 0
    return expected


@pytest.mark.parametrize("name", ENCODED)
@pytest.mark.sampled(3)
def test_each_codec_and_structure(tmp_path, name):
    path = encode(tmp_path / name, ENCODED[name], passes=1 + ("hidden" in name))
    # Xvid's encoder never writes the last two.
    assert numbers_shown(check(path, each=True)) == list(range(58 if "xvid" in name else 60))


@pytest.mark.parametrize("size", [(98, 130), (97, 131), (240, 427), (18, 34)])
@pytest.mark.parametrize("pixels", ["yuv420p", "yuv420p10le"])
def test_awkward_sizes(tmp_path, size, pixels):
    check(encode(tmp_path / "a.webm", f"{VP9} -pix_fmt {pixels}", 5, size))


@pytest.mark.parametrize(
    "name", ["h264.mp4", "h264 open gop.mp4", "hevc open gop.mp4", "mpeg4 b-frames.mp4"]
)
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_cut_without_encoding(tmp_path, name, suffix):
    """In MP4 that makes an edit list. In MKV the file starts with frames that cannot be decoded."""
    cut = tmp_path / f"cut.{suffix}"
    ffmpeg("-ss 0.7 -i", encode(tmp_path / name, ENCODED[name]), "-c copy", cut)
    first = 18 if suffix == "mp4" else 12
    assert numbers_shown(check(cut, each=True)) == list(range(first, 60))


def test_an_edit_list_that_leaves_out_whole_groups(tmp_path):
    path = encode(tmp_path / "a.mp4", X264)
    data = bytearray(path.read_bytes())
    entry = data.index(b"elst") + 12
    _, start = struct.unpack_from(">Ii", data, entry)
    struct.pack_into(">Ii", data, entry, 800, start + 27 * 512)
    path.write_bytes(data)
    assert numbers_shown(check(path, each=True)) == list(range(27, 47))


def test_timestamps_that_follow_the_order_of_decoding(tmp_path):
    raw, path = encode(tmp_path / "a.h264", X264), tmp_path / "a.mp4"
    ffmpeg("-i", raw, "-c copy -bsf:v setts=ts=N*512:time_base=1/12800 -use_editlist 0", path)
    assert numbers_shown(check(path, each=True)) == list(range(60))


def test_a_start_in_the_middle_of_a_group(tmp_path):
    path = tmp_path / "cut.mkv"
    ffmpeg("-i", encode(tmp_path / "a.mkv", f"{X264} -bf 0"), "-ss 0.2 -c copy -copyinkf", path)
    assert numbers_shown(check(path, each=True)) == list(range(12, 60))


def test_packets_that_the_container_has_compressed(tmp_path):
    path = tmp_path / "packed.mkv"
    options = ["--quiet", "--compression", "0:zlib", "--output", path]
    subprocess.run(["mkvmerge", *options, encode(tmp_path / "a.mp4", X264)], check=True)
    assert numbers_shown(check(path, each=True)) == list(range(60))


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_comes_before_the_crop(tmp_path, degrees):
    plain, path = encode(tmp_path / "a.mp4", X264, 5), tmp_path / "turned.mp4"
    data = bytearray(plain.read_bytes())
    cos, sin = (round(65536 * f(np.radians(degrees))) for f in (np.cos, np.sin))
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, cos, sin, 0, -sin, cos)
    path.write_bytes(data)
    assert np.array_equal(check(path), np.rot90(sequential(plain), -degrees // 90, (1, 2)))


@pytest.mark.parametrize(
    ("options", "suffix"),
    [(X264, "h264"), (X265, "hevc"), (VP8, "ivf"), (VP9, "ivf"), (MJPEG, "mjpeg")],
)
def test_a_size_that_changes_on_the_way(tmp_path, options, suffix):
    sizes, parts, path = [(96, 128), (288, 384), (48, 64)], [], tmp_path / "joined.mkv"
    for at, size in enumerate(sizes):
        options += " -bf 0" * (suffix in ("h264", "hevc"))
        parts.append(encode(tmp_path / f"{at}.{suffix}", options, 20, size, first=20 * at))
    joined = tmp_path / f"joined.{suffix}"
    header = 32 * (suffix == "ivf")
    joined.write_bytes(b"".join(p.read_bytes()[header * (p != parts[0]) :] for p in parts))
    ffmpeg("-i", joined, "-c copy -bsf:v setts=ts=N*40:time_base=1/1000", path)
    assert forkless.probe(path).frames == 60
    resize = transforms.Resize(sizes[0], "bicubic")
    expected = np.concatenate([resize(sequential(part)) for part in parts])
    for indices in requests(60):
        assert np.array_equal(load(path, indices), expected[indices])


def test_the_best_of_several_streams_and_tags_that_are_not_text(tmp_path):
    small, large = encode(tmp_path / "s.mp4", X264, 9, (48, 64)), encode(tmp_path / "l.mp4", X264)
    path, title = tmp_path / "all.mkv", "-metadata title=XXXX -disposition:v 0"
    ffmpeg(
        "-f lavfi -i sine=d=3 -i", small, "-i", large, "-map 0 -map 1 -map 2 -c:v copy", title, path
    )
    path.write_bytes(path.read_bytes().replace(b"XXXX", b"\xff\xfe\xe9\x80"))
    check(path, sequential(large))


@pytest.mark.parametrize("part", range(4))
@pytest.mark.sampled(4)
def test_real_videos(real_data, part):
    paths = sorted([*real_data.glob("videos/*"), *real_data.glob("clips/*")])
    assert len(paths) >= 24
    for path in paths[part::4]:
        print(path)
        check(path)


@pytest.mark.parametrize("codec", [f"{X264} -bsf:v h264_metadata", f"{X265} -bsf:v hevc_metadata"])
def test_a_border_that_the_stream_crops_from_the_left_is_gone(tmp_path, codec):
    whole = encode(tmp_path / "whole.mp4", codec, count=3)
    cropped = encode(tmp_path / "cropped.mp4", f"{codec}=crop_left=8", count=3)
    assert np.array_equal(load(cropped, [0, 1, 2]), sequential(whole)[:, :, 8:])


def test_a_colour_space_that_nobody_has_defined_counts_as_none(tmp_path):
    plain = encode(tmp_path / "plain.mkv", MPEG4, count=3)
    data = encode(tmp_path / "odd.mkv", f"{MPEG4} -colorspace bt709", count=3).read_bytes()
    assert data.count(b"\x55\xb1\x81\x01") == 1
    (tmp_path / "odd.mkv").write_bytes(data.replace(b"\x55\xb1\x81\x01", b"\x55\xb1\x81\xc8"))
    assert np.array_equal(load(tmp_path / "odd.mkv", [0, 1, 2]), sequential(plain))
