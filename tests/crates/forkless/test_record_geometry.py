"""One draw moves every field of a record."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from support import assert_same, chw, picture
from support.dense import write_flo
from torchvision import tv_tensors
from torchvision.transforms import v2

from forkless import (
    Boxes,
    DataLoader,
    Flows,
    Images,
    Keypoints,
    Masks,
    PerBox,
    Records,
    SampleError,
)
from forkless import transforms as t

HEIGHT, WIDTH = 120, 160
BOXES = [[10, 12, 60, 50], [90, 8, 150, 40], [70, 70, 110, 112], [0, 100, 14, 120]]
POINTS = [[20, 30, 2], [120, 20, 1], [90, 95, 2]]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Each box is a class of the mask, and a level of the image."""
    folder, mask = tmp_path_factory.mktemp("scene"), np.zeros((HEIGHT, WIDTH), np.uint8)
    for label, (left, top, right, bottom) in enumerate(BOXES, 1):
        mask[top:bottom, left:right] = label
    Image.fromarray(mask).save(folder / "mask.png")
    Image.fromarray(mask * 50).save(folder / "image.png")
    return {
        "image": Images([folder / "image.png"]),
        "mask": Masks([folder / "mask.png"]),
        "boxes": Boxes([BOXES]),
        "labels": PerBox([[1, 2, 3, 4]]),
    }


def random_chain(rng, *, warps, filter="nearest", extra=()):
    def size():
        return rng.integers(90, 200, 2).tolist()

    choices = [
        lambda: t.Resize(size(), filter),
        lambda: t.RandomResizedCrop(size(), (0.5, 1), interpolation=filter),
        lambda: t.MultiScaleCrop(size(), interpolation=filter),
        lambda: t.RandomCrop(size(), pad_if_needed=True),
        lambda: t.CenterCrop(size()),
        lambda: t.Pad(rng.integers(0, 20, 4).tolist()),
        t.RandomHorizontalFlip,
        t.RandomVerticalFlip,
        lambda: t.RandomRotation((90, 90), expand=True),
        *extra,
    ]
    if warps:
        choices += [
            lambda: t.RandomRotation(180, filter, expand=bool(rng.integers(2))),
            lambda: t.RandomAffine(30, (0.1, 0.1), (0.8, 1.3), (-9, 9, -9, 9), filter),
        ]
    return t.Compose([choices[at]() for at in rng.integers(len(choices), size=rng.integers(1, 5))])


def first(fields, chain, seed=0, **options):
    loader = DataLoader(Records(fields, chain), seed=seed, **options)
    return {name: values[0] for name, values in next(iter(loader)).items()}


@pytest.mark.parametrize("warps", [False, True])
def test_a_mask_and_boxes_cover_the_same_pixels_after_any_geometry(scene, warps):
    rng, compared = np.random.default_rng(0), 0
    for seed in range(300):
        chain = random_chain(rng, warps=warps)
        record = first(scene, chain, seed)
        mask = record["mask"].numpy()
        assert np.array_equal(record["image"][0], 50 * mask), chain
        # Each nearest step may move an edge by half a pixel, which later steps enlarge.
        slack = 1.25 * len(chain.transforms)
        boxes = dict(zip(record["labels"].tolist(), record["boxes"].numpy(), strict=True))
        for label in range(1, 5):
            rows, columns = np.nonzero(mask == label)
            if label not in boxes:
                assert not ndimage.binary_erosion(mask == label, np.ones((3, 3))).any(), chain
            elif len(rows):
                around = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
                outside = (boxes[label] - around) * [1, 1, -1, -1]
                # The box around a turned box is larger than what is in it.
                assert (outside if warps else np.abs(outside)).max() <= slack, chain
                compared += 1
            else:
                assert warps or (boxes[label][2:] - boxes[label][:2]).min() <= 2 * slack, chain
    assert compared > 700


def test_warping_the_second_frame_by_the_flow_gives_the_first_after_any_geometry(tmp_path):
    def pattern(x, y):
        return (
            (140 + 50 * np.sin(x / 7 + np.cos(y / 11)) + 50 * np.cos(y / 6))
            .round()
            .astype(np.uint8)
        )

    y, x = np.mgrid[:HEIGHT, :WIDTH]
    flow = np.dstack([4 + 3 * np.sin(y / 30), -3 + 2 * np.cos(x / 25)])
    Image.fromarray(pattern(x + flow[..., 0], y + flow[..., 1])).save(tmp_path / "1.png")
    Image.fromarray(pattern(x, y)).save(tmp_path / "2.png")
    fields = {
        "first": Images([tmp_path / "1.png"]),
        "second": Images([tmp_path / "2.png"]),
        "flow": Flows([write_flo(tmp_path / "a.flo", flow)], valid="valid"),
    }
    apart = [
        lambda: t.RandomPairShift(10),
        lambda: t.RandomPairRotation(10, 5),
        lambda: t.EachFrame(
            [t.RandomAffine(5, (0.05, 0.05), (0.9, 1.1), interpolation="bilinear")]
        ),
    ]
    rng, unmoved = np.random.default_rng(0), []
    for seed in range(300):
        chain = random_chain(rng, warps=True, filter="bilinear", extra=apart)
        record = {name: value.numpy() for name, value in first(fields, chain, seed).items()}
        one, two = (record[name][0].astype(np.float32) for name in ("first", "second"))
        heads = (np.mgrid[: one.shape[0], : one.shape[1]] + record["flow"][::-1]).astype(np.float32)
        warped = cv2.remap(two, heads[1], heads[0], cv2.INTER_LINEAR)
        inside = ndimage.binary_erosion((warped > 30) & (one > 30), iterations=5)
        assert record["valid"][inside].all(), chain
        assert not record["valid"][ndimage.binary_erosion(one == 0, iterations=2)].any(), chain
        assert not record["flow"][:, ~record["valid"]].any()
        assert np.abs(warped - one)[inside].mean() < 1, chain
        unmoved.append(np.abs(two - one)[inside].mean())
    assert np.median(unmoved) > 15


FIXED = [
    v2.Resize((70, 211)),
    v2.CenterCrop((60, 100)),
    v2.CenterCrop((200, 51)),
    v2.Pad((1, 2, 3, 4)),
    v2.RandomHorizontalFlip(1),
    v2.RandomVerticalFlip(1),
    v2.RandomRotation((25, 25)),
    v2.RandomAffine((-12, -12), None, (1.4, 1.4), (7, 7)),
]


@pytest.mark.parametrize("format", ["XYXY", "XYWH", "CXCYWH"])
def test_boxes_and_keypoints_move_as_in_torchvision(scene, format):
    size = (HEIGHT, WIDTH)
    boxes = tv_tensors.BoundingBoxes(torch.tensor(BOXES).float(), format="XYXY", canvas_size=size)
    convert = v2.ConvertBoundingBoxFormat(format)
    points = tv_tensors.KeyPoints(torch.tensor(POINTS)[:, :2].float(), canvas_size=size)
    fields = scene | {
        "boxes": Boxes([convert(boxes)], format=format),
        "points": Keypoints([points]),
    }
    dropped = 0
    for steps in [[a, b] for a in FIXED for b in FIXED]:
        chain = v2.Compose([*steps, v2.SanitizeBoundingBoxes()])
        ours = first(fields, chain)
        theirs = chain(
            {"image": Image.new("RGB", size[::-1]), "boxes": boxes, "labels": torch.arange(1, 5)}
        )
        # torchvision keeps a box that was clipped to a line, if a rotation gives it an area again.
        gone = v2.SanitizeBoundingBoxes()({"boxes": steps[0](boxes), "labels": torch.arange(1, 5)})
        kept = torch.isin(theirs["labels"], gone["labels"])
        assert ours["labels"].tolist() == theirs["labels"][kept].tolist(), chain
        np.testing.assert_allclose(
            ours["boxes"], convert(theirs["boxes"])[kept], atol=1e-3, err_msg=str(chain)
        )
        np.testing.assert_allclose(
            ours["points"], v2.Compose(steps)(points), atol=1e-3, err_msg=str(chain)
        )
        dropped += 4 - len(ours["labels"])
    assert dropped > 20


def test_keypoints_lose_their_visibility_and_change_sides(scene):
    points = Keypoints([[POINTS] * 4], per_box=True, flip_order=[1, 0, 2])
    record = first(
        scene | {"points": points}, t.Compose([t.CenterCrop((120, 100)), t.RandomHorizontalFlip(1)])
    )
    assert record["labels"].tolist() == [1, 2, 3]
    assert record["points"].tolist() == [[[9, 20, 1], [109, 30, 0], [39, 95, 2]]] * 3


def test_a_masks_fill_and_mirrored_padding(scene):
    mask = np.array(Image.open(scene["mask"].files[0])).astype(np.int64)
    fields = scene | {"mask": Masks(scene["mask"].files, fill=-100)}
    assert np.array_equal(
        first(fields, t.Pad(30, fill=7))["mask"], np.pad(mask, 30, constant_values=-100)
    )
    assert np.array_equal(
        first(fields, t.Pad(30, padding_mode="reflect"))["mask"], np.pad(mask, 30, "reflect")
    )
    assert np.array_equal(
        first(fields, t.Compose([t.ColorJitter(1), t.ToTensor(), t.RandomErasing(1)]))["mask"], mask
    )


def test_an_image_is_turned_upright_before_it_meets_its_mask(tmp_path):
    upright, exif = picture(20, 30), Image.Exif()
    exif[274] = 6
    upright.rotate(90, expand=True).save(tmp_path / "image.png", exif=exif)
    upright.getchannel(0).save(tmp_path / "mask.png")
    fields = {"image": Images([tmp_path / "image.png"]), "mask": Masks([tmp_path / "mask.png"])}
    record = Records(fields, t.RandomCrop(9), exif=True)[0]
    assert np.array_equal(record["image"][0], record["mask"])


def test_bad_boxes_are_a_sample_error(scene):
    with pytest.raises(SampleError, match=r"image\.png.*ends before it starts.*set the format"):
        first(scene | {"boxes": Boxes([[[50, 50, 9, 9]] * 4])}, None)
    with pytest.raises(SampleError, match='4 boxes, but 1 of "labels"'):
        first(scene | {"labels": PerBox([[1]])}, None)
    record = first(scene | {"boxes": Boxes([[]]), "labels": PerBox([[]])}, t.RandomCrop(9))
    assert (record["boxes"].shape, record["labels"].dtype) == ((0, 4), torch.int64)


@pytest.mark.parametrize("workers", [0, 2])
def test_python_in_the_chain_gets_the_whole_record(scene, workers):
    crop, rest = t.RandomCrop(100), [t.RandomInvert(1), v2.RandomHorizontalFlip(1), t.ToTensor()]
    native = first(scene, t.Compose([crop, *rest]))
    chain = t.Compose([crop, lambda record: record | {"count": len(record["boxes"])}, *rest])
    mixed = first(scene, chain, num_workers=workers)
    assert mixed.pop("count") == len(native["boxes"])
    assert_same(mixed, native)
    with pytest.raises(ValueError, match=r"cannot move the fields .* together"):
        Records(scene, t.Compose([lambda record: record, crop]))


def test_one_draw_for_several_records(photos):
    paths = sorted(photos.rglob("*.jpg"))[:2]
    records = Records(
        {"image": Images(paths)},
        t.Compose([t.Resize((40, 40)), t.RandomCrop(8), t.RandomVerticalFlip()]),
    )
    wholes = [chw(Image.open(path).resize((40, 40), Image.BILINEAR)) for path in paths]

    def place(record, whole):
        windows = np.lib.stride_tricks.sliding_window_view(whole, (3, 8, 8))[0]
        crop = record["image"].numpy()
        return str(
            [np.argwhere((windows == c).all((2, 3, 4))).tolist() for c in (crop, crop[:, ::-1])]
        )

    places = [set(map(place, records.with_one_draw(0, 1), wholes)) for _ in range(10)]
    assert all(len(pair) == 1 for pair in places)
    assert len(set.union(*places)) > 5
