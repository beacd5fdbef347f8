"""COCO's boxes, masks and keypoints, against pycocotools."""

import json
import os
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from support import MIB, assert_same, picture, python
from torchvision import tv_tensors
from torchvision.transforms import v2

from forkless import Coco, DataLoader, ManifestError, SampleError
from forkless import transforms as t

# pycocotools has not caught up with NumPy 2.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")

HEIGHT, WIDTH = 37, 52
POINTS = ["nose", "Left_eye", "right_eye"]


def segmentation(rng, form):
    if form == "polygons":
        corners = (rng.uniform(-9, 62, 2 * rng.integers(3, 9)) for _ in range(rng.integers(1, 4)))
        return [numbers.round(rng.integers(3)).tolist() for numbers in corners]
    mask = rng.random((HEIGHT, WIDTH)) < rng.choice([0.001, 0.5, 0.98])
    if form == "text":
        counts = rle.encode(np.asfortranarray(mask, "u1"))["counts"].decode()
    else:
        changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
        counts = np.diff([0, *changes, mask.size]).tolist()
    return {"size": [HEIGHT, WIDTH], "counts": counts}


def lists(images=40, annotations=400):
    rng = np.random.default_rng(0)

    def annotation(number):
        return {
            "id": number,
            "image_id": int(rng.integers(1, images)),
            "category_id": 2,
            "bbox": [*rng.integers(0, 28, 2).tolist(), 9, 8],
            "segmentation": segmentation(rng, rng.choice(["polygons"] * 4 + ["text", "numbers"])),
            "keypoints": np.c_[rng.integers(1, 36, (3, 2)), [2, 1, 2]].ravel().tolist(),
        }

    size = {"height": HEIGHT, "width": WIDTH}
    return {
        "annotations": [annotation(number) for number in range(annotations)],
        "images": [{"id": at, "file_name": "a.png", **size} for at in range(images)],
        "categories": [{"id": 2, "name": "bird", "keypoints": POINTS}],
    }


@pytest.fixture
def write(tmp_path):
    picture(HEIGHT, WIDTH).save(tmp_path / "a.png")

    def write(coco):
        (tmp_path / "coco.json").write_text(json.dumps(coco))
        return tmp_path / "coco.json"

    return write


def test_masks_and_keypoints_equal_pycocotools(write):
    path = write(lists())
    theirs = COCO(path)
    dataset = pickle.loads(pickle.dumps(Coco(path, masks=True, keypoints=True)))
    loader = DataLoader(dataset, 8, output="numpy")
    for batch in loader:
        for at, number in enumerate(batch["image_id"]):
            annotations = theirs.imgToAnns[number]
            masks = np.array([theirs.annToMask(a) for a in annotations], "u1")
            assert_same(batch["masks"][at], masks.reshape(-1, HEIGHT, WIDTH))
            points = np.array([a["keypoints"] for a in annotations], "f4")
            assert_same(batch["keypoints"][at], points.reshape(-1, 3, 3))
    assert "Python" not in loader.explain()


def test_masks_move_and_are_dropped_with_their_boxes(write):
    path = write(lists(8, 60))
    size = (50, 90)
    steps = [t.Resize(size), t.RandomHorizontalFlip(1), t.CenterCrop(30), t.Pad(3)]
    same = v2.Compose([v2.RandomHorizontalFlip(1), v2.CenterCrop(30), v2.Pad(3)])
    plain, moved = Coco(path, masks=True), Coco(path, None, t.Compose(steps), masks=True)
    dropped = 0
    for before, after in ((plain[at], moved[at]) for at in range(1, 8)):
        boxes = tv_tensors.BoundingBoxes(
            before["boxes"], format="xyxy", canvas_size=(HEIGHT, WIDTH)
        )
        boxes = same(v2.functional.resize(boxes, size))
        kept = ((boxes[:, 2:] - boxes[:, :2]) >= 1).all(1)
        resized = [Image.fromarray(mask.numpy()).resize(size[::-1], 0) for mask in before["masks"]]
        masks = same(tv_tensors.Mask(np.array(resized)))
        assert torch.equal(after["masks"], masks[kept])
        dropped += (~kept).sum()
    assert dropped


def test_left_and_right_change_places_in_a_mirror(write):
    path, flip = write(lists(2, 3)), t.RandomHorizontalFlip(1)
    before = Coco(path, keypoints=True)[1]["keypoints"]
    for order, options in [([0, 2, 1], {}), ([1, 0, 2], {"flip_order": [1, 0, 2]})]:
        after = Coco(path, None, flip, keypoints=True, **options)[1]["keypoints"]
        assert torch.equal(after[..., 1:], before[:, order, 1:])
    with pytest.raises(ValueError, match="each of the 3 keypoints"):
        Coco(path, keypoints=True, flip_order=[1, 0])


def test_what_other_tools_write_loads(write):
    box = {"image_id": "a", "category_id": "/m/2", "bbox": ["1", "2.5", 3, 4], "iscrowd": None}
    coco = {
        "info": None,
        "images": [
            {"id": "a", "file_name": "a.png", "height": None},
            {"id": 7, "coco_url": "http://example.org/./a.png"},
        ],
        "annotations": [box | {"area": float("nan"), "score": -float("inf")}],
        "categories": [{"id": "/m/1", "name": 5}, {"id": "/m/2", "name": "car"}],
    }
    dataset = Coco(write(coco))
    (batch,) = DataLoader(dataset, 2)
    assert (dataset.classes, batch["image_id"]) == (["5", "car"], ["a", "7"])
    assert [boxes.tolist() for boxes in batch["boxes"]] == [[[1, 2.5, 4, 6.5]], []]
    assert (batch["labels"][0].tolist(), batch["iscrowd"][0].tolist()) == ([1], [0])
    assert len(Coco(write({"images": coco["images"], "annotations": None}))) == 2


@pytest.mark.parametrize(
    ("change", "boxes", "message"),
    [
        *[
            ({"bbox": bbox}, 2, "1 annotations are left out")
            for bbox in ([], None, [1, 2, float("nan"), 3], [9, 9, -2, 2])
        ],
        ({"image_id": 99}, 2, "image 99, which is not listed"),
        ({"category_id": 8}, 3, "category 8, which is not listed"),
    ],
)
def test_what_pycocotools_tolerates_is_a_warning(write, change, boxes, message):
    coco = lists(2, 3)
    coco["annotations"][1] |= change
    with pytest.warns(UserWarning, match=message):
        assert len(Coco(write(coco), masks=True)[1]["masks"]) == boxes


def test_bad_masks_and_missing_parts_are_named(write):
    coco = lists(2, 1)
    annotation = coco["annotations"][0]
    for bad, kind, message in [
        ({"size": [5, 5], "counts": [25]}, SampleError, r"a\.png.*one of its masks is 5x5"),
        ([[0, 0, 1e7, 0, 5, 5]], SampleError, "far outside"),
        ([1, 2, 3, 4, 5, 6], ManifestError, "list of polygons"),
        ([], ManifestError, "Turn masks off"),
    ]:
        annotation["segmentation"] = bad
        with pytest.raises(kind, match=message):
            Coco(write(coco), masks=True)[1]
    del annotation["keypoints"]
    with pytest.raises(ManifestError, match="Turn keypoints off"):
        Coco(write(coco), keypoints=True)


def test_a_large_file_is_saved_and_takes_little_memory(write, tmp_path):
    coco = lists(1000, 1)
    first = coco["annotations"][0] | {"segmentation": [[3, 3, 30, 3, 30, 20]], "keypoints": None}
    coco["annotations"] = [first | {"image_id": at % 1000} for at in range(300_000)]
    script = """
        import re, sys, forkless
        def status(name):
            return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
        forkless.DataLoader  # This imports torch.
        before = status("VmRSS")
        dataset = forkless.Coco(sys.argv[1], masks=True)
        batch = next(iter(forkless.DataLoader(dataset, memory_budget="8MiB", output="numpy")))
        print(len(batch["masks"][0]), status("VmHWM") - before)
    """
    path, indexes = write(coco), tmp_path / "indexes"
    for _ in range(2):
        output = python(script, path, env=os.environ | {"FORKLESS_INDEX_DIR": str(indexes)}).stdout
        count, growth = map(int, output.split())
        assert (count, growth < 25 * MIB) == (300, True), growth
        assert any(indexes.iterdir())
