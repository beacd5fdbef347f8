"""The recipes give the batches that plain torch versions of them give."""

import importlib
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from benches.recipes import plain
from PIL import Image
from scipy import stats
from support import PROGRAMS, ROOT, assert_same, picture
from support.dense import write_kitti
from support.videos import sequential

sys.path.append(str(ROOT / "examples/recipes"))
common = importlib.import_module("common")
# One level of 255, after normalising.
LEVEL = 1.001 / 255 / 0.224


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    for make in (common.make_videos, common.make_photos, common.make_segments, common.make_chairs):
        make(folder)
    return folder


def recipe(name):
    return importlib.import_module(name)


def first(batches):
    return next(iter(batches))


def open_video(path):
    frames = sequential(path)
    return len(frames), lambda indices: frames[indices]


def plain_batch(dataset, batch_size, **options):
    return first(torch.utils.data.DataLoader(dataset, batch_size, **options))


def test_multi_view_video(data):
    batches = recipe("multi_view_video").batches
    assert "Python, on" not in batches(data).explain()
    theirs = plain_batch(plain.MultiViewVideo(data, open_video, True), 2)
    assert common.shapes(first(batches(data))) == common.shapes(theirs)
    clips, labels, indices = first(batches(data, train=False))
    assert (labels.tolist(), indices[1][0].tolist()[:3]) == ([0, 1], [36, 40, 45])
    dataset = plain.MultiViewVideo(data, open_video, False)
    for row, (path, _) in enumerate(dataset.rows[:2]):
        for views, frames in zip(clips, indices, strict=True):
            theirs = dataset.views(sequential(path)[frames[row]])
            torch.testing.assert_close([view[row] for view in views], theirs, atol=LEVEL, rtol=0)


def test_segmentation_pairs(data):
    pairs = recipe("segmentation_pairs")
    loader = pairs.batches(data, seed=0)
    assert (loader.dataset.n_classes, len(loader.dataset)) == (256, 64)
    training = iter(loader)
    theirs = plain_batch(plain.SegmentationPairs(data, pairs.painted), 8)
    assert (
        common.shapes(next(training))
        == common.shapes(first(pairs.batches(data)))
        == common.shapes(theirs)
    )

    def whole(kind, number, resampling):
        return np.asarray(
            Image.open(data / kind / f"{number}.tif").resize((1024, 1024), resampling)
        )

    sample = loader.dataset[8 * 2 + 5]
    images = np.stack([whole("images", at, Image.BICUBIC) for at in (2, 5)]).transpose(0, 3, 1, 2)
    labels = sample["palette"][
        :, np.stack([whole("labels", at, Image.NEAREST) for at in (2, 5)])
    ].swapaxes(0, 1)
    found = []
    for flips in [(), (2,), (3,), (2, 3)]:
        candidates = (np.flip(images, flips) == sample["images"][:, :, :1, :1]).all((0, 1))
        for top, left in np.argwhere(candidates):
            crops = [
                np.flip(a, flips)[..., top : top + 448, left : left + 448] for a in (images, labels)
            ]
            found += [
                np.array_equal(crops[0], sample["images"])
                and np.array_equal(crops[1], sample["labels"])
            ]
    assert any(found)


def test_video_text(data):
    batches = recipe("video_text").batches
    training = batches(data)
    training.sampler.set_epoch(3)
    batch = first(training)
    assert batch["imgs"].is_contiguous()
    assert common.shapes(batch) == {"imgs": "float32 [4, 8, 3, 224, 224]", "label": "int64 [4, 1]"}
    theirs = plain_batch(plain.VideoText(data, open_video, False), 4)
    torch.testing.assert_close(first(batches(data, train=False)), theirs, atol=LEVEL, rtol=0)
    assert len(first(batches(data, train=False, three_crops=True))["imgs"]) == 3


def test_many_crops(data):
    exif = Image.Exif()
    exif[274] = 6
    picture(300, 200).save(data / "crop 3.jpg", exif=exif)
    ours = first(recipe("many_crops").Batches(data))
    theirs = plain_batch(plain.ManyCrops(data), 128, collate_fn=plain.ManyCrops.collate)
    assert_same(ours["data_samples"], theirs["data_samples"])
    torch.testing.assert_close(ours["inputs"], theirs["inputs"], atol=1, rtol=0)


def test_optical_flow(data):
    def features(loader):
        flows = torch.cat([flow for _ in range(25) for _, flow in loader])
        centre = flows[:, :, 160, 224]
        return torch.cat([centre, centre - flows[:, :, 100, 224]], 1)

    ours = recipe("optical_flow").batches(data, seed=0)
    plain.random.seed(0)
    theirs = torch.utils.data.DataLoader(plain.OpticalFlow(data), 8)
    assert common.shapes(first(ours)) == common.shapes(first(theirs))
    assert stats.ks_2samp(features(ours), features(theirs)).pvalue.min() > 1e-3
    assert first(ours)[0][0].amin((0, 2, 3)).tolist() == pytest.approx([-0.45, -0.432, -0.411])


def test_optical_flow_finds_sintels_and_kittis_files(data, tmp_path):
    flo, frame = (data / "00000_flow.flo").read_bytes(), picture(384, 512)
    for folder in ("sintel/clean/alley", "sintel/flow/alley", "kitti/image_2", "kitti/flow_occ"):
        (tmp_path / folder).mkdir(parents=True)
    for name in (
        "sintel/clean/alley/frame_0009",
        "sintel/clean/alley/frame_0010",
        "kitti/image_2/000012_10",
        "kitti/image_2/000012_11",
    ):
        frame.save(tmp_path / f"{name}.png")
    (tmp_path / "sintel/flow/alley/frame_0009.flo").write_bytes(flo)
    write_kitti(
        tmp_path / "kitti/flow_occ/000012_10.png", np.ones((384, 512, 2)), np.ones((384, 512))
    )
    for name in ("sintel", "kitti"):
        batch = first(recipe("optical_flow").batches(tmp_path / name))
        assert common.shapes(batch) == [
            ["float32 [1, 3, 320, 448]"] * 2,
            "float32 [1, 2, 320, 448]",
        ]


def test_an_example_runs_by_itself():
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/recipes/many_crops.py"], text=True
    )
    assert output == "{'inputs': 'uint8 [128, 3, 256, 256]', 'data_samples': '128 dicts'}\n"


CLIP, FRAMES = (
    [2, 3, 16, 224, 224],
    {"label": [2], "frame_indices.0": [2, 16], "frame_indices.1": [2, 16]},
)
CONFIGS = {
    "multi-view-video-train": {"clip.0.0": CLIP, "clip.1.0": CLIP} | FRAMES,
    "multi-view-video-val": {f"clip.{at // 3}.{at % 3}": CLIP for at in range(6)} | FRAMES,
    "segmentation": {"image": [8, 3, 448, 448], "label": [8, 448, 448]},
    "video-text-train": {"imgs": [4, 8, 3, 224, 224], "label": [4]},
    "video-text-val": {"imgs": [4, 8, 3, 224, 224], "label": [4]},
    "many-crops": {
        "inputs": [128, 3, 256, 256],
        "index": [128],
        "path": "list",
        "label": [128],
        "original_size": [128, 2],
    },
    "optical-flow": {
        "first": [8, 3, 320, 448],
        "second": [8, 3, 320, 448],
        "flow": [8, 2, 320, 448],
    },
}


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs/recipes").iterdir()), ids=lambda path: path.stem
)
def test_configs(data, path):
    (data / path.name).write_bytes(path.read_bytes())
    report = json.loads(subprocess.check_output([PROGRAMS / "forkless-harness", data / path.name]))
    assert all(batch["fields"] == CONFIGS[path.stem] for batch in report["batches"])
    assert report["batches"]
