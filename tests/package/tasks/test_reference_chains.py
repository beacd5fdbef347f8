"""torchvision's transforms for detection and segmentation run natively, and give what it gives."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from support import MEAN, STD, chw, difference, picture
from support.tasks import save
from torchvision import tv_tensors
from torchvision.transforms import v2

from forkless import Boxes, DataLoader, Images, Info, Masks, PerBox, Records, transforms

SIZE = (75, 110)
BOXES = [[10, 12, 60, 50], [70, 8, 100, 40], [40, 45, 75, 70], [0, 60, 14, 74]]
FILL = {tv_tensors.Image: (123, 117, 104), Image.Image: (123, 117, 104), tv_tensors.Mask: 255}
TO_FLOAT = v2.ToDtype(torch.float32, scale=True)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    mask = np.arange(SIZE[0] * SIZE[1]).reshape(SIZE).astype(np.uint8) % 251
    return save(picture(*SIZE), folder / "image.png"), save(mask, folder / "mask.png")


def ours(scene, steps, count=1):
    fields = {"image": Images([scene[0]] * count), "mask": Masks([scene[1]] * count)}
    fields |= {"boxes": Boxes([BOXES] * count), "labels": PerBox([[0, 1, 2, 3]] * count)}
    dataset = Records(fields | {"crop": Info("crop")}, v2.Compose(steps))
    loader = DataLoader(dataset, 1, seed=0)
    samples = [{key: value[0] for key, value in batch.items()} for batch in loader]
    assert loader.stats()["workers"] == "native", loader.explain()
    return samples


def record(scene):
    return {
        "image": Image.open(scene[0]).convert("RGB"),
        "mask": tv_tensors.Mask(Image.open(scene[1])),
        "boxes": tv_tensors.BoundingBoxes(
            torch.tensor(BOXES).float(), format="XYXY", canvas_size=SIZE
        ),
        "labels": torch.arange(4),
    }


def assert_equal(mine, theirs):
    theirs = v2.SanitizeBoundingBoxes()(theirs)
    assert np.array_equal(mine["image"], chw(theirs["image"]))
    assert torch.equal(mine["mask"], theirs["mask"][0].long())
    assert torch.equal(mine["labels"], theirs["labels"])
    np.testing.assert_allclose(mine["boxes"], theirs["boxes"], atol=1e-3)


def with_draw(step, scene, **drawn):
    step.make_params = lambda _: drawn
    return step(record(scene))


@pytest.mark.parametrize(
    "step",
    [
        v2.Resize(None, max_size=64),
        v2.Resize(None, max_size=333),
        v2.RandomResize(50, 51),
        v2.Resize((41, 53), v2.InterpolationMode.NEAREST_EXACT),
        v2.RandomShortestSize(97),
        v2.RandomShortestSize([97], max_size=120),
        v2.ScaleJitter((200, 100), (0.7, 0.7)),
        v2.Pad(5, fill=FILL),
        v2.Pad(5, fill={tv_tensors.Mask: 255, "others": 9}),
        v2.Pad(5, fill={tv_tensors.Mask: 255}),
    ],
    ids=repr,
)
def test_a_step_with_one_outcome(scene, step):
    assert_equal(ours(scene, [step])[0], step(record(scene)))


def test_zooming_out_with_the_same_draws(scene):
    for mine in ours(scene, [v2.RandomZoomOut(FILL, p=1)], 20):
        (height, width), (left, top) = mine["mask"].shape, (mine["boxes"][0, :2].long()).tolist()
        left, top = left - BOXES[0][0], top - BOXES[0][1]
        padding = [left, top, width - left - SIZE[1], height - top - SIZE[0]]
        assert_equal(mine, with_draw(v2.RandomZoomOut(FILL, p=1), scene, padding=padding))


def test_cropping_by_overlap_with_the_same_draws(scene):
    centres, dropped = (torch.tensor(BOXES)[:, :2] + torch.tensor(BOXES)[:, 2:]) / 2, 0
    for mine in ours(scene, [v2.RandomIoUCrop()], 60):
        (height, width), (top, left) = mine["mask"].shape, mine["crop"].tolist()
        offsets = centres - torch.tensor([left, top])
        within = ((offsets > 0) & (offsets < torch.tensor([width, height]))).all(1)
        crop = {"top": top, "left": left, "height": height, "width": width}
        assert_equal(mine, with_draw(v2.RandomIoUCrop(), scene, is_within_crop_area=within, **crop))
        dropped += 4 - within.sum()
    assert dropped > 40


@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomResize(20, 60)],
        [v2.RandomShortestSize([20, 40, 50, 90], 100)],
        [v2.ScaleJitter((50, 60))],
        [v2.RandomZoomOut(side_range=(1, 2))],
        [v2.RandomHorizontalFlip(1), v2.RandomZoomOut(side_range=(1, 1.5)), v2.RandomIoUCrop()],
    ],
    ids=repr,
)
def test_the_draws_have_torchvisions_distribution(scene, steps):
    def figures(sample):
        return [*sample["mask"].shape[-2:], len(sample["labels"]), *sample["boxes"].mean(0)]

    torch.manual_seed(0)
    chain = v2.Compose([*steps, v2.SanitizeBoundingBoxes()])
    theirs = np.array([figures(chain(record(scene))) for _ in range(400)]).round(2)
    mine = np.array([figures(sample) for sample in ours(scene, steps, 400)]).round(2)
    assert stats.ks_2samp(mine, theirs, method="asymp").pvalue.min() > 0.001


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "hue"])
def test_colours_of_a_tensor_are_torchvisions(scene, name):
    for amount in (-0.5, -0.05, 0.013, 0.3) if name == "hue" else (0, 0.5, 1.37, 3):
        steps = [v2.ToImage(), v2.ColorJitter(**{name: (amount, amount)})]
        theirs = v2.Compose(steps)(record(scene))["image"].numpy()
        assert difference(ours(scene, steps)[0]["image"].numpy(), theirs).max() <= 1


def test_the_reference_chains_are_native(scene):
    end = [v2.ConvertBoundingBoxFormat("XYXY"), v2.SanitizeBoundingBoxes(), v2.ToPureTensor()]
    ssd = [v2.RandomPhotometricDistort(), v2.RandomZoomOut(FILL), v2.RandomIoUCrop()]
    assert ours(scene, [*ssd, v2.ToImage(), TO_FLOAT, *end])[0]["image"].max() <= 1
    assert ours(scene, [v2.ToImage(), *ssd, TO_FLOAT, *end])[0]["image"].max() <= 1
    dtypes = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    crop = v2.RandomCrop(200, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0})
    steps = [v2.RandomResize(30, 60), crop, v2.ToImage(), v2.ToDtype(dtypes, scale=True)]
    (sample,) = ours(scene, [*steps, v2.Normalize(MEAN, STD)])
    assert (sample["mask"] == 255).float().mean() > 0.8
    assert sample["image"].min() < -2


def test_a_crop_by_overlap_ends_and_needs_boxes(scene):
    (sample,) = ours(scene, [v2.RandomIoUCrop(sampler_options=[0.99])])
    assert sample["mask"].shape == SIZE
    empty = Records({"image": Images([scene[0]]), "boxes": Boxes([[]])}, v2.RandomIoUCrop())
    assert empty[0]["image"].shape[1:] == SIZE

    with pytest.raises(ValueError, match="RandomIoUCrop needs records with"):
        Records({"image": Images([scene[0]])}, transforms.RandomIoUCrop())
