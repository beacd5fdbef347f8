"""LeRobot's format, against lerobot itself."""

import json
import pickle
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from support import PROGRAMS, ROOT, assert_same, settle, videos
from support.robots import FPS, LENGTHS, as_version_2, open_theirs, record
from torchvision.transforms import v2

import forkless
from forkless import DataLoader, LeRobot
from forkless import transforms as t

TorchLoader = torch.utils.data.DataLoader
TOP, WRIST, STILL = "observation.images.top", "observation.images.wrist", "observation.image"
DELTAS = {
    "none": None,
    "several": {
        "action": [at / FPS for at in range(-1, 7)],
        STILL: [0, -0.1],
        TOP: [0.2, -0.3, 0, 0],
        WRIST: [-0.1, 0],
        "step": [0, 9],
    },
    "one each": {"grid": [0.1], STILL: [0.1], TOP: [-0.1]},
}


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    import datasets

    folder = tmp_path_factory.mktemp("robot")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "cache")
        recorded = record(folder / "v3")
        assert all(
            len(list(recorded.glob(f"{part}/**/*.*"))) > 1 for part in ("data", f"videos/{TOP}")
        )
        yield {"v3.0": recorded, "v2.1": as_version_2(recorded, folder / "v2")}


def batches(loader):
    return [dict(sorted(batch.items())) for batch in loader]


@pytest.mark.parametrize("deltas", DELTAS)
@pytest.mark.parametrize("episodes", [None, [1, 3]])
def test_both_versions_give_lerobots_batches(roots, deltas, episodes):
    theirs = open_theirs(roots["v3.0"], delta_timestamps=DELTAS[deltas], episodes=episodes)
    expected = batches(TorchLoader(theirs, 4))
    for dataset in (theirs, *(LeRobot(root, DELTAS[deltas], episodes) for root in roots.values())):
        loader = DataLoader(dataset, 4, num_workers=2)
        assert_same(batches(loader), expected)
        assert loader.stats()["workers"] == "native", loader.explain()
    assert_same(
        batches([pickle.loads(pickle.dumps(dataset))[-1]]), batches([theirs[len(theirs) - 1]])
    )


def test_a_real_recording(real_data, roots, tmp_path):
    deltas = {"action": [at / 30 for at in range(9)], "observation.images.cam_high": [-0.1, 0]}
    rows = [*range(0, 778, 61), 220, 221, 497, 498, 777]
    # lerobot wants a folder that it can write to.
    for name in ("data", "meta", "videos"):
        (tmp_path / name).symlink_to(real_data / "lerobot/g1_v30" / name)
    expected = batches(TorchLoader(open_theirs(tmp_path, delta_timestamps=deltas), 3, sampler=rows))
    for name in ("g1_v21", "g1_v30"):
        assert_same(
            batches(DataLoader(LeRobot(real_data / "lerobot" / name, deltas), 3, sampler=rows)),
            expected,
        )


def test_chosen_episodes_come_in_each_versions_order(roots):
    for version, order in [("v2.1", [3, 0]), ("v3.0", [0, 3])]:
        (batch,) = DataLoader(
            LeRobot(roots[version], episodes=[3, 0], columns=["episode_index"]), 99
        )
        assert batch.keys() == {"episode_index"}
        assert batch["episode_index"].tolist() == [at for at in order for _ in range(LENGTHS[at])]


def test_dropped_frames_are_those_of_lerobots_sampler(roots):
    from lerobot.datasets.sampler import EpisodeAwareSampler

    dropped = {"drop_n_first_frames": 1, "drop_n_last_frames": 3}
    whole = LeRobot(roots["v3.0"], DELTAS["several"])
    listed = open_theirs(roots["v3.0"]).meta.episodes
    assert whole.episode_bounds == (listed["dataset_from_index"][:], listed["dataset_to_index"][:])
    sampled = DataLoader(whole, 4, sampler=EpisodeAwareSampler(*whole.episode_bounds, **dropped))
    assert_same(
        list(DataLoader(LeRobot(roots["v3.0"], DELTAS["several"], **dropped), 4)), list(sampled)
    )


def test_a_cameras_frames_share_a_draw_and_cameras_do_not(roots):
    deltas = {TOP: [0, 0], WRIST: [0, 0]}
    plain = LeRobot(roots["v3.0"], deltas)
    (flipped,) = DataLoader(
        LeRobot(roots["v3.0"], deltas, transform=t.RandomHorizontalFlip()), 99, seed=0
    )
    (straight,) = DataLoader(plain, 99)
    are_flipped = [(flipped[key] != straight[key]).flatten(2).any(2) for key in (TOP, WRIST)]
    assert all(torch.equal(one[:, 0], one[:, 1]) for one in are_flipped)
    assert not torch.equal(*are_flipped)


def test_frames_are_floats_for_any_transform_unless_bytes_are_asked_for(roots):
    as_bytes = LeRobot(roots["v3.0"], transform=t.CenterCrop(8), dtype="uint8")[3][TOP]
    assert as_bytes.dtype == torch.uint8
    normalize = v2.Normalize([0.5] * 3, [0.25] * 3)
    for steps, place, expected in [
        ([v2.CenterCrop(8), normalize], "native", normalize(as_bytes / 255)),
        ([t.CenterCrop(8), t.ToTensor()], "native", as_bytes / 255),
        ([t.CenterCrop(8), lambda frame: frame**2], "threads", (as_bytes / 255) ** 2),
    ]:
        loader = DataLoader(LeRobot(roots["v3.0"], transform=t.Compose(steps)), 4, num_workers=1)
        torch.testing.assert_close(next(iter(loader))[TOP][3], expected)
        assert loader.stats()["workers"] == place


def test_its_own_transforms_and_a_collate_fn_get_what_lerobot_gives_them(roots):
    theirs = open_theirs(
        roots["v3.0"], delta_timestamps=DELTAS["several"], image_transforms=v2.Resize((9, 9))
    )
    loader = DataLoader(theirs, 9, num_workers=2, collate_fn=batches)
    assert_same(list(loader), list(TorchLoader(theirs, 9, collate_fn=batches)))
    assert loader.stats()["workers"] == "threads", loader.explain()


def test_a_changed_dataset_or_another_version_runs_in_processes(roots, monkeypatch):
    changed, other = open_theirs(roots["v3.0"]), open_theirs(roots["v3.0"])
    transform = changed.hf_dataset.format["format_kwargs"]["transform"]
    rows = changed.hf_dataset.with_format(None).map(
        lambda step: {"step": step + 5}, input_columns="step"
    )
    changed.hf_dataset = rows.with_transform(transform)
    # This leaves open decoders in lerobot's module.
    expected = batches(TorchLoader(changed, 13))
    loader = DataLoader(changed, 13, num_workers=1)
    assert_same(batches(loader), expected)
    assert loader.stats()["workers"] == "processes"
    monkeypatch.setattr("lerobot.__version__", "9.0.0")
    text = DataLoader(other, num_workers=2).explain()
    assert "lerobot is at 9.0.0" in text
    assert "Workers: processes" in text


def test_a_timestamp_outside_the_tolerance_names_the_video(roots, tmp_path):
    root = shutil.copytree(roots["v2.1"], tmp_path / "late")
    path = root / "data/chunk-000/episode_000001.parquet"
    rows = pq.read_table(path)
    times = pa.array([0, 0.1, 0.23, 0.3, 7], pa.float32())
    pq.write_table(rows.set_column(rows.column_names.index("timestamp"), "timestamp", times), path)
    with pytest.raises(
        forkless.SampleError, match=r"episode_000001.mp4.*timestamp 0.23000 s.*tolerance_s"
    ):
        LeRobot(root)[9]
    assert (
        sum(len(batch["index"]) for batch in DataLoader(LeRobot(root), 4, on_error="skip"))
        == sum(LENGTHS) - 2
    )
    assert_same(LeRobot(root, tolerance_s=0.04)[9][TOP], LeRobot(roots["v2.1"])[9][TOP])


@pytest.mark.parametrize(
    ("codec", "has_all_sections"),
    [
        ("-c:v libaom-av1 -usage realtime -cpu-used 8 -g 2", True),
        (videos.X265, True),
        ("-c:v libx264 -preset veryfast -g 50 -bf 3", True),
        ("-c:v libx264 -preset veryfast -g 50 -x264-params open-gop=1", False),
    ],
)
def test_a_long_video_is_read_by_saved_sections(
    roots, tmp_path, monkeypatch, codec, has_all_sections
):
    monkeypatch.setenv("FORKLESS_INDEX_DIR", str(tmp_path / "indexes"))
    root = shutil.copytree(roots["v2.1"], tmp_path / "long")
    video = root / f"videos/chunk-000/{TOP}/episode_000000.mp4"
    videos.ffmpeg(f"-f lavfi -i testsrc2=size=96x64:rate={FPS} -frames:v 4200", codec, video)
    shown = torch.from_numpy(videos.sequential(video).copy()).permute(0, 3, 1, 2)
    path = root / "data/chunk-000/episode_000000.parquet"

    def load(frames, deltas=None, **options):
        rows, times = pq.read_table(path), pa.array([at / FPS for at in frames], pa.float32())
        pq.write_table(
            rows.set_column(rows.column_names.index("timestamp"), "timestamp", times), path
        )
        settle()
        dataset = LeRobot(root, deltas, episodes=[0], columns=[TOP], dtype="uint8")
        return torch.cat(
            [batch[TOP] for batch in DataLoader(dataset, 2, memory_budget="256MiB", **options)]
        )

    frames = [0, 299, 300, 399, 2003, 4150, 4199]
    assert_same(load(frames), shown[frames])
    whole, sections = sorted(
        (file for file in (tmp_path / "indexes").rglob("*") if file.stat().st_size > 10_000),
        key=lambda file: file.stat().st_size,
    )
    whole.unlink()
    for isolate in (False, None):
        assert_same(load(frames, isolate=isolate), shown[frames])
    assert whole.exists() != has_all_sections

    # Clips that span several sections, and damaged sections, need the whole index.
    pairs = torch.stack([shown[frames], shown[frames[1:] + frames[-1:]]], 1)
    assert_same(load(frames, {TOP: [0, 1 / FPS]}), pairs)
    saved = sections.read_bytes()
    for damaged in (saved[:-3], bytes(200) + saved[200:]):
        sections.write_bytes(damaged)
        assert_same(load(frames), shown[frames])
        assert sections.read_bytes() == saved
    with pytest.raises(forkless.SampleError, match=r"timestamp 900.00000 s.*480.1"):
        load([9000] * 7)


def test_mistakes_name_the_file_and_the_cause(roots, tmp_path):
    root = roots["v3.0"]
    for options, message in [
        ({"delta_timestamps": {"action": [0.05]}}, "0.05 s is no multiple of 1/10 s"),
        ({"delta_timestamps": {"actions": [0]}}, 'no such pictures or numbers.*"action"'),
        ({"episodes": [4]}, "no episode 4"),
        ({"columns": ["nose"]}, 'info.json.*no feature "nose"'),
        ({"drop_n_last_frames": 9}, "no episode has a frame left"),
    ]:
        with pytest.raises((ValueError, forkless.ManifestError), match=message):
            LeRobot(root, **options)
    with pytest.raises(forkless.ManifestError, match=r"no folder with meta/info\.json"):
        LeRobot(tmp_path)
    with pytest.raises(forkless.ManifestError, match="Open it with LeRobot"):
        forkless.Table(root)
    broken = shutil.copytree(roots["v2.1"], tmp_path / "broken")
    video = broken / f"videos/chunk-000/{TOP}/episode_000000.mp4"
    video.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(forkless.SampleError, match=r"episode_000000.mp4.*git lfs pull"):
        LeRobot(broken)[0]
    first, second = sorted(broken.glob("data/chunk-000/*"))
    first.write_bytes(second.read_bytes())
    with pytest.raises(
        forkless.ManifestError, match=r"episode_000000.parquet.*episode 0 is not the 7 rows"
    ):
        LeRobot(broken)
    second.write_bytes(second.read_bytes()[:-99])
    with pytest.raises(forkless.ManifestError, match=r"episode_000001.parquet.*cut short"):
        LeRobot(broken, episodes=[1])
    info = json.loads((broken / "meta/info.json").read_text())
    (broken / "meta/info.json").write_text(json.dumps(info | {"codebase_version": "v1.6"}))
    with pytest.raises(forkless.ManifestError, match=r"info.json.*v1.6"):
        LeRobot(broken)


def test_the_example_learns(roots):
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/robot.py", roots["v2.1"]], text=True
    )
    first, _, last = (float(line.split()[-1]) for line in output.splitlines())
    assert last < first


def test_the_command_and_configs_read_it(roots, tmp_path):
    (tmp_path / "job.toml").write_text(
        f'[dataset]\nlerobot = "{roots["v2.1"]}"\nepisodes = [2]\ndelta_timestamps = {{ "{TOP}" = [-0.1, 0] }}\n'
        'transforms = [{ type = "Resize", size = [8, 8] }, { type = "Normalize", mean = [0.5], std = [0.5] }]'
    )
    for source, count in [(roots["v3.0"], sum(LENGTHS)), ("job.toml", 9)]:
        outputs = [
            subprocess.check_output(
                [PROGRAMS / "forkless", name, source, *more], cwd=tmp_path, text=True
            )
            for name, *more in (["check"], ["plan"], ["preview", "-o", "sheet.png"])
        ]
        assert f"0 of {count} samples are bad" in outputs[0]
