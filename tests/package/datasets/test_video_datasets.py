"""VideoFolder and VideoList: rules for frames, transforms, layouts, folders of frames, configs."""

import json
import pickle
import shutil
import subprocess
import warnings

import numpy as np
import pytest
import torch
from PIL import Image
from support import MEAN, PROGRAMS, STD, assert_same, run, step
from support.videos import VP9, X264, encode, numbered, numbers_shown, sequential, video_list
from torchvision import transforms as v1
from torchvision.transforms import v2

import forkless
from forkless import DataLoader, VideoFolder, VideoList, transforms
from forkless.frames import Indices, Segments, Window

TRAIN = transforms.Compose(
    [transforms.RandomResizedCrop(32), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("videos")
    for name in ("jump/frames", "run"):
        (root / name).mkdir(parents=True)
    encode(root / "jump/a.mp4", X264)
    encode(root / "run/b.webm", VP9, 30, (64, 80)).rename(root / "run/b.MP4")
    encode(root / "run/short.mkv", X264, 3)
    for number, frame in enumerate(numbered(12, 48, 64), 1):
        Image.fromarray(frame).save(root / f"jump/frames/take2_{number}.png")
    for junk in ("run/._b.MP4", "jump/frames/._take2_1.png", "jump/frames/notes.txt"):
        (root / junk).write_text("junk")
    return root


def chosen(path, frames, count=1):
    dataset = video_list([path] * count, frames, layout="THWC", frame_indices=True)
    [(clips, _, indices)] = DataLoader(dataset, count, seed=0, output="numpy")
    assert [numbers_shown(clip) for clip in clips] == indices.tolist()
    return indices.tolist()


def test_a_folder_of_videos_and_of_frames(root):
    dataset = VideoFolder(root, Segments(2))
    assert (dataset.classes, dataset.targets) == (["jump", "run"], (0, 0, 1, 1))
    assert [(tuple(clip.shape), clip.dtype) for clip, _ in dataset] == [
        ((2, 3, *size), torch.uint8) for size in [(96, 128), (48, 64), (64, 80), (96, 128)]
    ]
    assert_same(pickle.loads(pickle.dumps(dataset))[1], dataset[1])
    assert np.array_equal(dataset[1][0].permute(0, 2, 3, 1), numbered(12, 48, 64)[[3, 9]])


def test_probe(root, photos):
    for name, expected in {
        "jump/a.mp4": (128, 96, 60, 25),
        "run/b.MP4": (80, 64, 30, 25),
        "jump/frames": (64, 48, 12, None),
    }.items():
        header = forkless.probe(root / name)
        assert (header.width, header.height, header.frames, header.fps) == expected
    assert forkless.probe(photos / "class0/00.jpg").frames is None


@pytest.mark.parametrize(
    ("name", "frames", "expected"),
    [
        ("jump/a.mp4", Indices([5, -1, 5, 0]), [5, 59, 5, 0]),
        ("jump/a.mp4", None, [3, 11, 18, 26, 33, 41, 48, 56]),
        ("jump/a.mp4", Window(4, step=3), [25, 28, 31, 34]),
        ("jump/a.mp4", Window(4, fps=10), [25, 27, 30, 32]),
        ("jump/a.mp4", Window(3, fps=50), [29, 29, 30]),
        ("jump/a.mp4", lambda count, fps, rng: [count - 1, int(fps)], [59, 25]),
        ("jump/frames", Window(3, step=4), [1, 5, 9]),
        ("run/short.mkv", Segments(6), [0, 0, 1, 1, 2, 2]),
        ("run/short.mkv", Window(4, step=2, random=True), [0, 2, 2, 2]),
        ("run/short.mkv", Window(3, fps=5, random=True), [0, 2, 2]),
    ],
)
def test_rules(root, name, frames, expected):
    assert chosen(root / name, frames) == [expected]


def test_random_rules_reach_every_place(root):
    path = root / "jump/frames"
    segments = np.array(chosen(path, Segments(3, random=True), 100))
    assert [sorted(set(column)) for column in segments.T] == np.arange(12).reshape(3, 4).tolist()
    windows = {tuple(indices) for indices in chosen(path, Window(3, 4, random=True), 100)}
    assert windows == {(at, at + 4, at + 8) for at in range(4)}


def test_a_rate_follows_real_timestamps(tmp_path):
    """Frame 9 stays on screen for a second longer."""
    path = encode(
        tmp_path / "a.mkv", rf"{X264} -vf setpts=(N+25*gt(N\,9))/25/TB -fps_mode passthrough", 20
    )
    assert chosen(path, Window(9, fps=5)) == [[2, 7, 9, 9, 9, 9, 9, 12, 17]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Segments(0),
        lambda: Window(4, 0),
        lambda: Window(4, 2, fps=5),
        lambda: Window(4, fps=-1),
        lambda: Indices([]),
    ],
)
def test_bad_rules_are_refused_at_once(make):
    with pytest.raises(ValueError, match=r"must|not both"):
        make()


def test_a_frame_that_is_not_there_names_the_file(root):
    with pytest.raises(
        forkless.SampleError, match=r"short.mkv.*frame 3 is asked for, but it has 3"
    ):
        video_list([root / "run/short.mkv"], Indices([3]))[0]
    with pytest.raises(forkless.SampleError, match="has no times"):
        video_list([root / "jump/frames"], Window(2, fps=5))[0]
    with pytest.raises(ZeroDivisionError):
        video_list([root / "run/short.mkv"], lambda count, fps, rng: 1 / 0)[0]


def test_a_function_draws_from_the_sample_s_generator(root):
    dataset = VideoFolder(
        root, lambda count, _, rng: rng.integers(0, count, 3), TRAIN, frame_indices=True
    )
    first, second = (list(DataLoader(dataset, 2, num_workers=n, seed=4)) for n in (0, 3))
    assert_same(first, second)


@pytest.mark.parametrize("library", [v1, v2, transforms])
@pytest.mark.parametrize(
    ("layout", "axes"), [("TCHW", (0, 1, 2, 3)), ("CTHW", (1, 0, 2, 3)), ("THWC", (0, 2, 3, 1))]
)
def test_frames_are_transformed_as_pillow_s_images_are(root, library, layout, axes):
    def chain(of):
        with warnings.catch_warnings(action="ignore"):
            return of.Compose(
                [of.Resize(40), of.CenterCrop(36), of.ToTensor(), of.Normalize(MEAN, STD)]
            )

    path, indices = root / "jump/a.mp4", [30, 2, 30, 59]
    expected = torch.stack([chain(v1)(Image.fromarray(f)) for f in sequential(path)[indices]])
    [(clips, _)] = DataLoader(
        video_list([path] * 2, Indices(indices), chain(library), layout=layout), 2
    )
    assert clips.is_contiguous()
    assert torch.equal(clips, torch.stack([expected.permute(axes)] * 2))


def test_v2_s_way_to_floats_is_native(root):
    path, chain = (
        root / "jump/a.mp4",
        v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]),
    )
    loader = DataLoader(video_list([path], Indices([7]), chain))
    assert "Python" not in loader.explain()
    assert torch.equal(
        next(iter(loader))[0][0], chain(torch.tensor(sequential(path)[[7]]).permute(0, 3, 1, 2))
    )


@pytest.mark.parametrize(
    "steps",
    [
        [TRAIN],
        [lambda clip: clip, TRAIN],
        [v1.RandomCrop(32), v1.ColorJitter(0.5), v1.ToTensor(), v1.Normalize(MEAN, STD)],
    ],
    ids=["native", "after a function", "torchvision in Python"],
)
def test_one_draw_serves_a_whole_clip(root, steps):
    dataset = video_list(
        [root / "jump/a.mp4"] * 4, Indices([9] * 5), transforms.Compose(steps), frame_indices=True
    )
    [(clips, _, indices)] = DataLoader(dataset, 4, num_workers=2)
    assert (clips.shape, clips.dtype, indices.tolist()) == (
        (4, 5, 3, 32, 32),
        torch.float32,
        [[9] * 5] * 4,
    )
    assert all(torch.equal(frame, clip[0]) for clip in clips for frame in clip)
    assert not torch.equal(clips[0], clips[1])


def test_threads_budget_and_language_change_nothing(root):
    dataset = VideoFolder(root, Window(4, 2, random=True), TRAIN, layout="CTHW")
    runs = [
        [
            clips.copy()
            for clips, _ in DataLoader(
                dataset, 2, num_workers=n, seed=0, memory_budget=budget, output="numpy"
            )
        ]
        for n, budget in [(1, None), (8, "4MiB")]
    ]
    steps = [step("RandomResizedCrop", size=32), step("RandomHorizontalFlip"), step("ToTensor")]
    rust = run(
        root,
        steps,
        frames=step("Window", count=4, step=2, random=True),
        layout="CTHW",
        loader={"batch_size": 2},
    )
    assert_same(runs[0], runs[1])
    assert np.array_equal(np.concatenate(runs[0]), rust.images)


def test_grey_clips(root):
    path = root / "jump/a.mp4"
    expected = Image.fromarray(sequential(path)[20]).convert("L")
    assert np.array_equal(video_list([path], Indices([20]), channels="gray")[0][0][0, 0], expected)


def test_kept_frame_indices_keep_no_pixels(root):
    dataset = video_list([root / "jump/a.mp4"] * 60, Window(4), frame_indices=True)
    with DataLoader(dataset, memory_budget="4MiB") as loader:
        kept = [batch[2] for batch in loader]
    assert (len(kept), loader.stats()["used_bytes"]) == (60, 0)


def test_a_file_that_is_replaced_is_indexed_again(root, tmp_path):
    path = shutil.copy(root / "jump/a.mp4", tmp_path)
    loader = DataLoader(video_list([path], Indices([-1]), frame_indices=True))
    assert next(iter(loader))[2].item() == 59
    shutil.copy(root / "run/short.mkv", path)
    assert next(iter(loader))[2].item() == 2


def test_a_manifest_of_folders_of_frames(root, tmp_path):
    shutil.copytree(root / "jump/frames", tmp_path / "17")
    (tmp_path / "list.csv").write_text("path,label\n17,3\n")
    Image.new("RGB", (20, 10), "red").save(tmp_path / "17/take2_2.png")
    dataset = VideoList(tmp_path / "list.csv", frames=Indices([1]))
    clip, label = dataset[0]
    assert (clip.shape, clip[0, :, 5, 5].tolist(), label) == ((1, 3, 48, 64), [255, 0, 0], 3)
    (tmp_path / "17/take2_2.png").write_bytes(b"")
    with pytest.raises(forkless.SampleError, match=r"take2_2.png.*empty"):
        dataset[0]
    shutil.copy(tmp_path / "17/take2_3.png", tmp_path / "17/flow_3.png")
    with pytest.raises(forkless.SampleError, match="the same number"):
        dataset[0]


@pytest.mark.parametrize("options", [[], ["--isolate"]])
def test_the_command_takes_a_folder_of_videos(root, options):
    output = subprocess.check_output(
        [PROGRAMS / "forkless", "bench", root / "run", "--json", *options]
    )
    assert json.loads(output)["samples"] == 2
