"""Segments, evenly spaced clips and windows, against a sequential decode and MMAction2."""

import copy
import os
import subprocess
import time

import numpy as np
import pytest
import torch
from support import MIB, assert_same, eventually
from support.tasks import by_reference, write
from support.videos import MPEG4, VP9, X264, X265, encode, sequential

import forkless
from forkless import DataLoader, SampleError, VideoList, VideoWindows
from forkless import transforms as t
from forkless.frames import Window

SHARED = "frames that windows share"


def clips_of(loader):
    return [(one["frame_indices"], one["clip"]) for one in loader]


def assert_are_frames(batches, frames):
    for indices, clips in batches:
        assert np.array_equal(clips.movedim(-3, -1), frames[indices.numpy()])


def kept(loader):
    """Copies, which the budget does not count."""
    return [copy.deepcopy(batch) for batch in loader]


def bytes_read():
    with open("/proc/self/io") as counts:
        return int(counts.read().split()[1])


def test_several_windows_are_mmactions(tmp_path):
    video = encode(tmp_path / "a.mp4", X264, count=130, size=(32, 32))
    cases = [
        (n, *rule)
        for n in (31, 64, 75, 130)
        for rule in ((8, 4, 10), (16, 2, 3), (2, 1, 5), (8, 4, 1))
    ]
    script = """
        from mmaction.datasets.transforms.loading import SampleFrames
        result = [
            SampleFrames(*rule, test_mode=True)({"total_frames": total, "start_index": 0})["frame_inds"].tolist()
            for total, *rule in given
        ]
    """
    for (total, count, step, clips), theirs in zip(
        cases, by_reference(tmp_path, script, cases), strict=True
    ):
        clip = forkless.Videos([video], Window(count, step, clips=clips), end=[total / 25])
        _, indices = forkless.Records([clip, forkless.Info("frame_indices")])[0]
        assert np.ravel(indices).tolist() == theirs
    with pytest.raises(ValueError, match="for random places, use Clips"):
        Window(8, clips=2, random=True)
    timed = forkless.Videos([video], Window(3, fps=5, clips=3))
    _, indices = forkless.Records([timed, forkless.Info("frame_indices")])[0]
    assert np.array(indices).tolist() == [[0, 5, 10], [59, 64, 69], [119, 124, 129]]


def test_a_segment_outside_its_video_names_its_line(tmp_path):
    encode(tmp_path / "a.mp4", X264)
    rows = "path,start,end\n" + "a.mp4,0,1\n\n" * 70 + "a.mp4,9,10\na.mp4,1,2\n"
    dataset = VideoList(write(tmp_path / "rows.csv", rows), start_column="start", end_column="end")
    with pytest.raises(
        SampleError, match=r'a\.mp4.*from 9 s to 10 s, as line 142 of ".*rows\.csv"'
    ):
        list(DataLoader(dataset, 8))


@pytest.fixture(scope="module", params=[X264, X265, MPEG4], ids=["h264", "hevc", "mpeg4"])
def long_video(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.mp4"
    encode(path, f"{request.param} -q:v 2 -crf 12", count=4200, size=(32, 48))
    return path, sequential(path)


@pytest.mark.parametrize("isolate", [False, True])
def test_segments_of_a_long_file_are_exact(long_video, isolate):
    path, frames = long_video
    starts = [0, 0.2, 167.5, *np.random.default_rng(0).uniform(0, 166, 40)]
    clip = forkless.Videos([path] * 43, Window(6, 2, random=True), starts, [s + 2 for s in starts])
    dataset = forkless.Records({"clip": clip, "frame_indices": forkless.Info("frame_indices")})
    assert_are_frames(clips_of(DataLoader(dataset, 4, isolate=isolate)), frames)


def test_a_long_file_is_scanned_once_and_a_damaged_index_is_made_again(
    long_video, tmp_path, monkeypatch
):
    path, frames = long_video
    monkeypatch.setenv("FORKLESS_INDEX_DIR", str(tmp_path))
    # A file that has only just been written is not trusted to stay as it is.
    time.sleep(max(0, os.stat(path).st_ctime + 3 - time.time()))
    clip = forkless.Videos([path], Window(2), [100], [101])
    dataset = forkless.Records({"clip": clip, "frame_indices": forkless.Info("frame_indices")})

    def reads():
        before = bytes_read()
        assert_are_frames(
            clips_of(DataLoader(dataset, isolate=False, memory_budget="64MiB")), frames
        )
        return bytes_read() - before

    size = path.stat().st_size
    assert reads() > size
    assert reads() < size / 2
    (saved,) = tmp_path.glob("*.index")
    saved.write_bytes(saved.read_bytes()[:-100])
    assert reads() > size
    assert reads() < size / 2


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    encode(folder / "a.mp4", "-c:v libx264 -preset fast -g 100 -crf 5", count=250)
    encode(folder / "b.webm", VP9, count=70)
    return folder


@pytest.mark.parametrize(
    ("count", "step", "stride"), [(16, 1, 8), (4, 3, None), (5, 4, 1), (3, 2, 40), (8, 3, 5)]
)
@pytest.mark.parametrize(
    "options",
    [{"isolate": False}, {"isolate": True}, {"shuffle": True}, {"memory_budget": "8MiB"}],
)
@pytest.mark.sampled(3)
def test_every_window_has_its_frames(videos, count, step, stride, options):
    loader = DataLoader(VideoWindows(videos, count, step, stride), 3, **options)
    batches = kept(loader)
    assert loader.stats()["workers"] == "native"
    for path in sorted(videos.iterdir()):
        frames, starts = sequential(path), []
        for batch in batches:
            own = [name == str(path) for name in batch["path"]]
            indices = batch["frame_indices"][own]
            assert_are_frames([(indices, batch["clip"][own])], frames)
            assert torch.equal(
                indices - indices[:, :1], step * torch.arange(count).expand_as(indices)
            )
            np.testing.assert_allclose(batch["timestamps"][own], indices / 25, atol=1e-6)
            starts += indices[:, 0].tolist()
        assert sorted(starts) == list(
            range(0, len(frames) - (count - 1) * step, stride or count * step)
        )


def test_in_order_each_packet_is_read_once_and_no_bit_changes(videos):
    path = videos / "a.mp4"
    chain = t.Compose(
        [t.Resize(40), t.RandomCrop(32), t.EachFrame([t.ColorJitter(0.5)]), t.ToTensor()]
    )
    dataset, budget = VideoWindows(path, 16, stride=2, transform=chain), forkless.Budget("256MiB")
    # So small a budget has no room to share frames in.
    alone = kept(DataLoader(dataset, 4, seed=0, isolate=False, memory_budget="5MiB"))
    with DataLoader(dataset, 4, seed=0, isolate=False, memory_budget=budget) as loader:
        assert_same(kept(loader), alone)
        assert loader.stats()["bytes_by_owner"][SHARED] < 16 * MIB
        before = bytes_read()
        assert len(list(loader)) == 30
        assert bytes_read() - before < 1.2 * path.stat().st_size
        next(iter(loader))
    eventually(lambda: budget.used_bytes == 0)


def test_ranks_and_resuming_give_the_same_windows(videos):
    dataset = VideoWindows(videos, 8, stride=4)
    whole = list(DataLoader(dataset, 4))
    assert_same(list(DataLoader(dataset, 4, rank=1, world_size=2))[:9], whole[1::2][:9])
    first, second = DataLoader(dataset, 4), DataLoader(dataset, 4)
    batches = iter(first)
    for _ in range(7):
        next(batches)
    second.load_state_dict(first.state_dict())
    assert_same(list(second), whole[7:])


def test_damage_loses_the_same_windows_in_order_and_alone(videos, tmp_path):
    data = bytearray((videos / "a.mp4").read_bytes())
    listing = "ffprobe -v error -show_entries packet=pos -of csv=p=0".split()
    inside = int(subprocess.check_output([*listing, videos / "a.mp4"]).split()[150]) + 40
    data[inside : inside + 30] = np.random.default_rng(0).bytes(30)
    dataset = VideoWindows(write(tmp_path / "a.mp4", bytes(data)), 8, stride=4)
    alone = []
    for at in range(len(dataset)):
        try:
            alone.append(dataset[at]["clip"])
        except SampleError:
            continue
    assert 0 < len(alone) < len(dataset)
    assert_same(
        [clip for batch in DataLoader(dataset, 4, on_error="skip") for clip in batch["clip"]], alone
    )


def test_short_and_bad_videos(videos, tmp_path):
    with pytest.warns(UserWarning, match=r"1 of 2 videos, such as .*b\.webm.*fewer than the 100"):
        assert len(VideoWindows(videos, 100)) == 2
    with pytest.raises(ValueError, match="Lower count or step"):
        VideoWindows(videos, 300)
    with pytest.raises(ValueError, match="stride is 0"):
        VideoWindows(videos, 8, stride=0)
    dataset = VideoWindows([write(tmp_path / "bad.mp4", "nothing"), videos / "b.webm"], 30)
    with pytest.raises(SampleError, match=r"bad\.mp4"):
        dataset[0]
    assert len(list(DataLoader(dataset, on_error="skip"))) == 2
