"""The budget for video, by the kernel's count."""

import os
import shutil

import pytest
from support import MIB, python, run, step
from support.videos import REFERENCE, ffmpeg

import forkless

# Every sample needs the same, so one that fits stands for all.
CROP = [step("Resize", size=[224, 224]), step("ToTensor")]
CODECS = {
    "h264.mp4": "-c:v libx264 -preset ultrafast -refs 4 -bf 3 -x264-params b-pyramid=2",
    "h264 10 bits.mp4": "-c:v libx264 -preset ultrafast -pix_fmt yuv422p10le",
    "hevc.mp4": "-c:v libx265 -preset ultrafast -x265-params log-level=none:sao=1:min-cu-size=8",
    "vp8.webm": "-c:v libvpx -deadline realtime -cpu-used 16",
    "vp9.webm": "-c:v libvpx-vp9 -deadline realtime -cpu-used 8",
    "av1.mp4": "-c:v libsvtav1 -preset 12",
    "mpeg4.avi": "-c:v mpeg4 -bf 2",
    "mjpeg.avi": "-c:v mjpeg -pix_fmt yuvj444p",
}


def make(path, options, size, frames):
    ffmpeg(f"-f lavfi -i testsrc2=s={size} -frames:v {frames} -pix_fmt yuv420p", options, path)
    return path


def load(paths, budget, threads, count=4, **options):
    loader = {"threads": threads, "batch_size": 1}
    frames = step("Segments", count=count)
    return run(paths, CROP, budget=budget, loader=loader, frames=frames, pixels=False, **options)


def assert_within(result, budget, threads):
    if REFERENCE == "ffmpeg":
        assert result.resident_growth <= budget + (16 + threads) * MIB
    else:
        # Another FFmpeg's code has another size, so it is left out, and so is the allowance for it.
        assert result.resident_growth - result.code_growth <= budget + threads * MIB


def smallest_budget(path, count=4):
    """A video that has to be decoded to be indexed is first refused for that alone."""
    budget = 64 << 10
    while errors := load([path], budget, 1, count).errors:
        assert errors[0]["required_bytes"] > budget
        budget = errors[0]["required_bytes"]
        if "The smallest that would do" in errors[0]["error"]:
            break
    return budget


@pytest.mark.parametrize("size", ["640x360", "3840x2160"])
@pytest.mark.parametrize("name", CODECS)
@pytest.mark.sampled(5)
def test_the_stated_budget_loads_it_and_the_kernel_agrees(tmp_path, name, size):
    path = make(tmp_path / name, CODECS[name], size, 12)
    least = smallest_budget(path)
    for budget, threads in [(least, 4), (3 * least, 8)]:
        result = load([path] * threads, budget, threads)
        assert len(result.column("indices")) == threads
        assert_within(result, budget, threads)
    assert load([path], least - 1, 1).errors


@pytest.mark.parametrize("name", ["h264.mp4", "mpeg4.avi"])
def test_a_video_is_refused_at_most_twice_if_each_stated_budget_is_given(tmp_path, name):
    make(tmp_path / name, CODECS[name], "640x360", 12)
    (tmp_path / "list.txt").write_text(f"{name} 0\n")
    dataset = forkless.VideoList(tmp_path / "list.txt", frames=forkless.frames.Segments(2))
    budget = 64 << 10
    for _ in range(2):
        try:
            list(forkless.DataLoader(dataset, memory_budget=budget))
        except forkless.BudgetError as error:
            budget = error.required_bytes
    assert budget > 64 << 10
    assert len(list(forkless.DataLoader(dataset, memory_budget=budget))) == 1


def test_the_length_of_a_file_costs_only_its_index(tmp_path):
    short, long = (
        make(tmp_path / "short.mp4", CODECS["h264.mp4"], "1280x720", 50),
        tmp_path / "long.mp4",
    )
    ffmpeg("-stream_loop 99 -i", short, "-c copy", long)
    least = smallest_budget(short)
    result = load([long] * 2, least + 5000 * 40, 2)
    assert len(result.column("indices")) == 2
    assert_within(result, least, 2)


def test_the_length_of_a_clip_costs_only_its_batch(tmp_path):
    path = make(tmp_path / "a.mp4", CODECS["h264.mp4"], "1280x720", 50)
    more_frames = 44 * 3 * 224 * 224 * 4
    assert smallest_budget(path, 48) - smallest_budget(path, 4) == more_frames


@pytest.mark.parametrize("isolate", [False, None])
def test_a_limit_on_address_space_gives_every_video_or_an_error(tmp_path, isolate):
    (tmp_path / "all").mkdir()
    for name in ["h264.mp4", "av1.mp4"]:
        video = make(tmp_path / "all" / name, CODECS[name], "1920x1080", 6)
        shutil.copy(video, video.with_stem("other " + video.stem))
    script = f"""
        import re, resource, sys
        sys.modules["torch"] = None
        import forkless
        from forkless import DataLoader
        videos = forkless.VideoFolder(sys.argv[1], transform=forkless.transforms.Resize(32))
        used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_AS, [used + (int(sys.argv[2]) << 20)] * 2)
        try:
            options = dict(num_workers=4, output="numpy", on_error="skip", isolate={isolate})
            print(len(list(DataLoader(videos, **options))))
        except forkless.Error as error:
            print(error)
    """
    impatient = {**os.environ, "FORKLESS_STORE_TIMEOUT": "0.1"}
    for mebibytes in (20, 45, 60, 130, 160):
        said = python(script, tmp_path, mebibytes, env=impatient).stdout
        assert said == "4\n" or "Cannot allocate memory" in said
    assert python(script, tmp_path, 600).stdout == "4\n"
