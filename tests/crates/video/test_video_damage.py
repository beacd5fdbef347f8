"""Bad videos give frames or an error that names the file: no crash, no hang, nothing concealed."""

import subprocess

import numpy as np
import pytest
from support.videos import (
    AV1,
    MJPEG,
    MPEG4,
    REFERENCE,
    VP8,
    VP9,
    X264,
    X265,
    encode,
    ffmpeg,
    load,
    sequential,
    video_list,
)

import forkless
from forkless import transforms
from forkless.frames import Segments

KINDS = {
    "h264.mp4": f"{X264} -movflags faststart",
    "h264.mkv": f"{X264} -x264-params open-gop=1",
    "h264.avi": X264,
    "hevc.mov": X265,
    "vp8.webm": VP8,
    "vp9.webm": VP9,
    "av1.mp4": AV1,
    "mpeg4.mp4": f"{MPEG4} -bf 2",
    "xvid.avi": "-c:v libxvid -bf 2",
    "mjpeg.avi": MJPEG,
}


def spoil(data, rng):
    """Half of the places are near the ends, where the container's tables are."""
    data = bytearray(data)

    def place():
        return int(
            rng.integers(len(data)) if rng.random() < 0.5 else rng.integers(-1200, 1200)
        ) % len(data)

    kind, at = rng.integers(4), place()
    if kind == 0:
        del data[at:]
    elif kind == 1:
        data[at : at + 64] = rng.choice([b"\xff", b"\x7f"]) * 4 + rng.bytes(60)
    else:
        for _ in range(1 if kind == 2 else 20):
            data[place()] ^= 1 << rng.integers(8)
    return data


@pytest.mark.parametrize("name", KINDS)
def test_a_hundred_cuts_and_corruptions(tmp_path, name, capfd):
    whole, rng = encode(tmp_path / name, KINDS[name], 30).read_bytes(), np.random.default_rng(7)
    paths = [tmp_path / f"{at}-{name}" for at in range(100)]
    for path in paths:
        path.write_bytes(spoil(whole, rng))
    dataset = video_list(paths, Segments(6), transforms.Resize((32, 32)))
    loader = forkless.DataLoader(dataset, 100, on_error="skip", timeout=120, output="numpy")
    with pytest.warns(UserWarning, match="Loading goes on"):
        [(_, loaded)] = loader
    assert sorted([*loaded, *(error.index for error in loader.errors)]) == list(range(100))
    for error in loader.errors:
        assert str(paths[error.index]) in str(error)
        assert "panicked" not in str(error)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["h264.mp4", "h264.avi", "mpeg4.mp4"])
def test_what_ffmpeg_conceals_is_an_error(tmp_path, name):
    path, rng, concealed = encode(tmp_path / name, KINDS[name], 12), np.random.default_rng(1), 0
    whole = path.read_bytes()
    for _ in range(12):
        at = rng.integers(len(whole) // 2, len(whole) * 3 // 4)
        path.write_bytes(whole[:at] + rng.bytes(8) + whole[at + 8 :])
        command = [REFERENCE, "-threads", "1", "-i", path, "-f", "null", "-"]
        if b"concealing" in subprocess.run(command, capture_output=True, check=False).stderr:
            concealed += 1
            with pytest.raises(forkless.SampleError, match="damaged"):
                load(path, range(12))
    assert concealed


def test_damage_in_another_group_of_frames_does_no_harm(tmp_path):
    path = encode(tmp_path / "a.mp4", X264)
    expected, data = sequential(path), bytearray(path.read_bytes())
    data[1500:1600] = bytes(range(100))
    path.write_bytes(data)
    assert np.array_equal(load(path, [40, 59]), expected[[40, 59]])
    with pytest.raises(forkless.SampleError, match="damaged"):
        load(path, [5])


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mov", "h264.mkv", "mjpeg.avi"])
def test_a_file_that_is_cut_short(tmp_path, name):
    path = encode(tmp_path / name, KINDS[name])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(forkless.SampleError, match="cut short"):
        load(path, [0])


@pytest.mark.parametrize(("name", "codec"), [("a.webm", VP9), ("a.mkv", X264)])
def test_matroska_that_lacks_only_its_last_frames_is_cut_short(tmp_path, name, codec):
    path = encode(tmp_path / name, codec)
    path.write_bytes(path.read_bytes()[:-500])
    assert 50 < len(sequential(path)) < 60
    with pytest.raises(forkless.SampleError, match="cut short"):
        load(path, [0])


def test_a_recording_that_was_never_closed_is_whole_as_far_as_it_goes(tmp_path):
    path = encode(tmp_path / "a.webm", f"{VP9} -live 1")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    expected = sequential(path)
    assert forkless.probe(path).frames == len(expected) > 5
    assert np.array_equal(load(path, [-1]), expected[-1:])


def test_what_is_not_a_video(tmp_path):
    real = encode(tmp_path / "real.mp4", X264, 3)
    ffmpeg("-f lavfi -i sine=d=1", tmp_path / "sound.mp4")
    (tmp_path / "concat.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    (tmp_path / "playlist.avi").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp4\n#EXT-X-ENDLIST\n"
    )
    (tmp_path / "empty.mkv").write_text("")
    causes = {
        "sound.mp4": "no video stream",
        "concat.mp4": "not an MP4",
        "playlist.avi": "not an MP4",
        "empty.mkv": "empty",
        "absent.mp4": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(forkless.SampleError, match=f"{name}.*{cause}"):
            load(tmp_path / name, [0])
    with pytest.raises(forkless.SampleError, match="raise max_pixels"):
        video_list([real], max_pixels=1000)[0]
    with pytest.raises(forkless.SampleError, match="but a video"):
        forkless.decode_image(real)


@pytest.mark.parametrize("name", ["a.mxf", "a.nut", "a.y4m"])
def test_another_container_loads_after_the_command_that_its_error_gives(tmp_path, name):
    source, converted = tmp_path / name, tmp_path / f"{name}.mkv"
    ffmpeg("-f lavfi -i testsrc2=s=96x64 -frames:v 20", source)
    with pytest.raises(forkless.SampleError, match="not an MP4") as caught:
        load(source, [0])
    before, after, _ = str(caught.value).split("`")[1].removeprefix("ffmpeg").split("FILE")
    ffmpeg(before, source, after, converted)
    assert forkless.probe(converted).frames == 20
