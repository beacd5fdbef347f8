"""Containers without an index or a header, against FFmpeg's own tool. And budgets that errors name."""

import numpy as np
import pytest
from support.videos import MPEG4, X264, X265, encode, ffmpeg, load, sequential, video_list

import forkless
from forkless.frames import Segments

SOUND = "-f lavfi -i sine=d=2"
CONTAINERS = {
    "mpeg1.mpg": "-bf 2",
    "mpeg2.vob": "-c:v mpeg2video -bf 2",
    "h264.mpg": X264,
    "bare.m2v": "-bf 2",
    "mpeg2.ts": "-bf 2",
    "h264.ts": X264,
    "hevc.m2ts": X265,
    "mpeg4.ts": f"{MPEG4} -bf 2",
    "ts under another name.mp4": f"{X264} -f mpegts",
    "sorenson.flv": "",
    "h264.flv": X264,
    "a.wmv": "-c:v wmv2",
    "a.asf": "",
    "a.ogv": "",
    "a.gif": "-pix_fmt rgb8",
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_frames_are_ffmpegs(tmp_path, name):
    paths = [encode(tmp_path / name, CONTAINERS[name], 40)]
    if not name.endswith((".m2v", ".gif", ".mp4")):
        paths.append(tmp_path / f"with sound {name}")
        ffmpeg(SOUND, "-fflags +genpts -i", paths[0], "-map 0 -map 1 -c:v copy", paths[1])
    for path in paths:
        expected = sequential(path)
        if not name.endswith(".gif"):
            header = forkless.probe(path)
            assert (header.frames, header.fps) == (len(expected), pytest.approx(25))
        for indices in (list(range(len(expected))), [30, 3], [-1]):
            assert np.array_equal(load(path, indices), expected[indices])


def test_the_rate_comes_from_the_stream_where_frames_lack_timestamps(tmp_path):
    ffmpeg("-f lavfi -i color=s=64x48:r=60 -frames:v 30", tmp_path / "a.mpg")
    assert forkless.probe(tmp_path / "a.mpg").fps == pytest.approx(60)


def test_a_large_stream_that_states_no_size(tmp_path):
    path = encode(tmp_path / "a.flv", "", 2, size=(720, 1280))
    assert np.array_equal(load(path, [0, 1]), sequential(path))
    with pytest.raises(forkless.SampleError, match="raise max_pixels"):
        video_list([path], max_pixels=10_000)[0]


@pytest.mark.parametrize("options", [X264, "-c:v mpeg2video -g 12 -bf 2"])
def test_a_recording_that_starts_between_key_frames(tmp_path, options):
    whole = encode(tmp_path / "whole.ts", options).read_bytes()
    path = tmp_path / "a.ts"
    path.write_bytes(whole[len(whole) // 188 // 3 * 188 :])
    expected = sequential(path)
    assert np.array_equal(load(path, list(range(forkless.probe(path).frames))), expected)


@pytest.mark.parametrize("name", ["a.ts", "a.mpg", "a.flv", "a.wmv", "a.ogv", "a.gif"])
def test_damage_gives_frames_or_an_error(tmp_path, name):
    whole, rng = (
        encode(tmp_path / name, "", 12, size=(32, 48)).read_bytes(),
        np.random.default_rng(0),
    )
    paths = [tmp_path / f"{at}{name}" for at in range(40)]
    for at, path in enumerate(paths):
        damaged = bytearray(whole[: rng.integers(13, len(whole))] if at % 4 == 0 else whole)
        for reach in (min(700, len(damaged)), len(damaged)):
            damaged[rng.integers(reach)] = rng.integers(256)
        path.write_bytes(damaged)
    dataset = video_list(paths, Segments(2), max_pixels=1 << 20)
    errors = []
    for at in range(len(paths)):
        try:
            dataset[at]
        except forkless.SampleError as error:
            errors.append(str(error))
    assert errors
    assert all(name in error and "panicked" not in error for error in errors)


@pytest.mark.parametrize(
    ("name", "options", "loops"),
    [
        ("a.avi", f"{MPEG4} -bf 2", 0),
        ("a.mp4", MPEG4, 400),
        ("a.mkv", MPEG4, 400),
        ("a.ts", MPEG4, 400),
    ],
)
def test_two_errors_at_most_lead_to_a_budget_that_works(tmp_path, name, options, loops):
    part = encode(tmp_path / f"part {name}", options, size=(16, 16) if loops else (480, 640))
    ffmpeg(f"-stream_loop {loops} -i", part, "-c copy", tmp_path / name)
    dataset, budget = video_list([tmp_path / name], Segments(2)), 64 << 10
    for _ in range(2):
        try:
            list(forkless.DataLoader(dataset, memory_budget=budget))
        except forkless.BudgetError as error:
            budget = error.required_bytes
    assert len(list(forkless.DataLoader(dataset, memory_budget=budget))) == 1


def test_an_mp4s_samples_count_even_if_its_tables_are_short(tmp_path):
    ffmpeg("-f lavfi -i color=s=16x16 -frames:v 1000 -c:v mpeg4 -g 1", tmp_path / "part.mp4")
    ffmpeg("-stream_loop 99 -i", tmp_path / "part.mp4", "-c copy", tmp_path / "a.mp4")
    with pytest.raises(forkless.BudgetError) as caught:
        list(forkless.DataLoader(video_list([tmp_path / "a.mp4"]), memory_budget="1MiB"))
    assert caught.value.required_bytes > 100_000 * 200
