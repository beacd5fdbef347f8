"""Masks, per-box values and flow stay in step with their picture, as torchvision keeps them."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import picture
from torchvision import datasets, tv_tensors
from torchvision.transforms import v2

from forkless import Boxes, DataLoader, Flows, Images, Masks, PerBox, Records, SampleError

CLASSES = np.arange(30 * 40, dtype=np.uint8).reshape(30, 40) % 5


@pytest.fixture
def image(tmp_path):
    picture(30, 40).save(tmp_path / "a.png")
    Image.fromarray(CLASSES).save(tmp_path / "mask.png")
    return Images([tmp_path / "a.png"])


def unchanged(record):
    return record


@pytest.mark.parametrize("before", [[], [unchanged]], ids=["native", "python"])
@pytest.mark.parametrize(
    "steps",
    [
        [v2.Pad(4, fill=255)],
        [v2.RandomCrop((38, 48), padding=4, fill=7), v2.RandomHorizontalFlip(1)],
        [v2.RandomRotation((90, 90), fill=255)],
        [v2.RandomApply([v2.Pad(2, fill=9)], 1), v2.Pad(2, fill=9)],
        [v2.Pad(2, fill=9), v2.Pad(2, fill=200)],
        [v2.Pad(2, fill=9), v2.CenterCrop(60)],
        [v2.Pad(2, fill={tv_tensors.Mask: 255, "others": 3})],
    ],
    ids=range(7),
)
def test_masks_are_padded_as_torchvision_pads_them(image, tmp_path, before, steps):
    fields = {"image": image, "mask": Masks([tmp_path / "mask.png"])}
    dataset = Records(fields, v2.Compose([*before, *steps]))
    loader = DataLoader(dataset, cache="1MiB")
    _, expected = v2.Compose(steps)(tv_tensors.Image(CLASSES), tv_tensors.Mask(CLASSES))
    assert all(np.array_equal(batch["mask"][0], expected) for _ in range(2) for batch in loader)


@pytest.mark.parametrize(
    "tidy",
    [
        v2.SanitizeBoundingBoxes(),
        v2.SanitizeBoundingBoxes(3, labels_getter=None),
        v2.SanitizeBoundingBoxes(labels_getter=lambda record: record["target"]["kind"]),
        v2.RandomApply([v2.SanitizeBoundingBoxes()], 1),
    ],
    ids=range(4),
)
def test_every_value_of_a_box_is_dropped_with_it(image, tmp_path, tidy):
    target = {
        "boxes": Boxes([[[0, 0, 3, 3], [16, 11, 24, 19]]]),
        "kind": PerBox([[1, 2]]),
        "iscrowd": PerBox([[[0, 1], [2, 3]]]),
    }
    fields = {"image": image, "target": target, "size": [[5, 6]]}
    record = Records(fields, v2.Compose([unchanged, v2.CenterCrop(16), tidy]))[0]
    assert [value.tolist() for value in record["target"].values()] == [
        [[4, 4, 12, 12]],
        [2],
        [[2, 3]],
    ]
    assert record["size"].tolist() == [5, 6]


def test_a_mask_with_a_row_for_each_box_keeps_its_rows(image, tmp_path):
    fields = {"image": image, "mask": Masks([tmp_path / "mask.png"])}
    fields["boxes"] = Boxes([[[0, 0, 9, 2 + at % 2 * 7] for at in range(30)]])
    record = Records(fields, v2.SanitizeBoundingBoxes(5))[0]
    assert (record["mask"].shape, len(record["boxes"])) == ((30, 40), 15)


def test_plain_values_for_each_box_are_refused(image):
    box = [0, 0, 9, 9]
    fields = {"image": Images(image.files * 2), "boxes": Boxes([[box], [box, box]])}
    with pytest.raises(ValueError, match=r"labels.*PerBox"):
        Records(fields | {"labels": [[1], [2, 3]]})


def test_unknown_flow_needs_a_field_that_says_so(image, tmp_path):
    flow = np.ones((30, 40, 2), np.float32)
    flow[0, 0] = 2e9
    np.save(tmp_path / "flow.npy", flow)
    with pytest.raises(SampleError, match=r"flow\.npy.*1 of its vectors.*valid="):
        Records({"image": image, "flow": Flows([tmp_path / "flow.npy"])}, v2.CenterCrop(8))[0]
    record = Records({"image": image, "flow": Flows([tmp_path / "flow.npy"], valid="known")})[0]
    assert torch.nonzero(~record["known"]).tolist() == [[0, 0]]


@pytest.mark.parametrize("options", [{}, {"isolate": True}, {"cache": "1MiB"}], ids=str)
@pytest.mark.parametrize("crop", [v2.CenterCrop(20), v2.FiveCrop(9)], ids=["one", "views"])
def test_a_lowered_folder_of_deep_grey_has_pillows_pixels(tmp_path, crop, options):
    (tmp_path / "scans").mkdir()
    levels = np.arange(24 * 24, dtype=np.uint16).reshape(24, 24)
    for name, more in [("a.png", {}), ("b.png", {"transparency": 3}), ("c.tif", {}), ("d.pgm", {})]:
        Image.fromarray(levels).save(tmp_path / "scans" / name, **more)
    dataset = datasets.ImageFolder(tmp_path, v2.Compose([crop, v2.PILToTensor()]))
    loader = DataLoader(dataset, None, on_error="skip", **options)
    for _ in range(2):
        for (ours, _), (theirs, _) in zip(loader, dataset, strict=True):
            assert np.array_equal(ours, theirs)
