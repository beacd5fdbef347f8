"""Transforms against torchvision on Pillow. The pixels are equal, not merely close."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from support import MEAN, STD, chw, picture, run, step
from torchvision import datasets, transforms

NORMALISED = [step("ToTensor"), step("Normalize", mean=MEAN, std=STD)]
FILTERS = ["nearest", "bilinear", "bicubic", "lanczos"]


def torchvisions(steps):
    def build(type, **arguments):
        if "interpolation" in arguments:
            arguments["interpolation"] = transforms.InterpolationMode(arguments["interpolation"])
        return getattr(transforms, type)(**arguments)

    return transforms.Compose([build(**one) for one in steps])


def assert_equal_to_torchvision(paths, steps):
    for path, ours in zip(paths, run(paths, steps).images, strict=True):
        theirs = torchvisions(steps)(Image.open(path).convert("RGB"))
        assert np.array_equal(ours, theirs.numpy() if torch.is_tensor(theirs) else chw(theirs)), (
            path
        )


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    sizes = [(375, 500), (500, 333), (225, 227), (61, 40), (900, 200), (31, 700), (1, 1), (2, 3)]
    for seed, size in enumerate(sizes):
        picture(*size, seed).save(folder / f"{seed}.jpg", subsampling=seed % 3)
    return sorted(folder.iterdir())


CHAINS = [
    *[
        [step("Resize", size=size, interpolation=name)]
        for name in FILTERS
        for size in (100, [224, 150])
    ],
    [step("Resize", size=50, max_size=700)],
    [step("Resize", size=256), step("CenterCrop", size=224), *NORMALISED],
    [step("CenterCrop", size=[101, 64])],
    # The filter must not see what the crop removed.
    [step("CenterCrop", size=37), step("Resize", size=90, interpolation="bicubic")],
    [
        step("RandomHorizontalFlip", p=1),
        step("Resize", size=[33, 77]),
        step("RandomVerticalFlip", p=1),
    ],
    *[
        [step("Pad", padding=[3, 1, 5, 4], padding_mode=mode)]
        for mode in ("edge", "reflect", "symmetric")
    ],
    [step("Pad", padding=[7, 2], fill=[9, 99, 199]), step("Resize", size=40), step("ToTensor")],
    [step("Resize", size=[30, 40]), step("RandomCrop", size=[34, 44], padding=2, fill=7)],
    # No draw can succeed, which leaves the fallback.
    [step("RandomResizedCrop", size=48, scale=[5, 6])],
    [*NORMALISED, step("RandomHorizontalFlip", p=1), step("Normalize", mean=[0.1], std=[3])],
]


@pytest.mark.parametrize("steps", CHAINS, ids=lambda steps: "-".join(one["type"] for one in steps))
def test_generated_pictures(pictures, steps):
    assert_equal_to_torchvision(pictures, steps)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("crop_first", [False, True])
def test_real_photos(real_data, interpolation, crop_first):
    crop, resize = (
        step("CenterCrop", size=[171, 203]),
        step("Resize", size=256, interpolation=interpolation),
    )
    steps = [crop, resize] if crop_first else [resize, step("CenterCrop", size=224)]
    assert_equal_to_torchvision(sorted((real_data / "photos").iterdir()), steps + NORMALISED)


def test_half_precision_and_channels_last(pictures):
    [ours] = run(pictures[:1], NORMALISED, dtype="float16", layout="HWC").images
    theirs = torchvisions(NORMALISED)(Image.open(pictures[0])).half().permute(1, 2, 0)
    assert np.array_equal(ours, theirs.numpy())


@pytest.mark.parametrize(
    ("size", "steps"),
    [
        ((190, 250), [step("RandomResizedCrop", size=32, interpolation="nearest")]),
        (
            (40, 250),
            [step("RandomResizedCrop", size=32, interpolation="nearest", scale=[0.1, 0.5])],
        ),
        (
            (50, 60),
            [step("RandomCrop", size=[40, 55], padding=3), step("RandomHorizontalFlip", p=0.3)],
        ),
        ((20, 60), [step("RandomCrop", size=30, pad_if_needed=True), step("RandomVerticalFlip")]),
    ],
)
def test_random_choices_follow_torchvisions_distribution(tmp_path, size, steps):
    """Each pixel holds its own coordinates, so a result shows where it came from."""
    rows, columns = np.indices(size) + 1
    image = Image.fromarray(np.dstack([rows, columns, rows * 0]).astype(np.uint8))
    image.save(tmp_path / "grid.png")
    count, chain = 6000, torchvisions(steps)
    torch.manual_seed(0)

    def features(images):
        images = np.stack(images).astype(int)
        top, left, bottom, right = (images[:, axis, at, at] for at in (4, -5) for axis in (0, 1))
        height, width = bottom - top, right - left
        return [top, left, bottom, right, height * width, np.arctan2(height, width)]

    ours = features(run([tmp_path / "grid.png"] * count, steps, loader={"batch_size": 500}).images)
    theirs = features([chw(chain(image)) for _ in range(count)])
    assert (
        min(stats.ks_2samp(a, b, method="asymp").pvalue for a, b in zip(ours, theirs, strict=True))
        > 0.001
    )


def test_a_folder_has_torchvisions_order_and_labels(tmp_path):
    names = [
        "b/10.png",
        "b/9.PNG",
        "b/Z.bmp",
        "b/sub/1.png",
        "b/sub dir/1.png",
        "b/sub/deep/0.png",
        "b/sub-x/1.png",
    ]
    names += [
        "B/x.webp",
        "é/x.tif",
        "a b/x.ppm",
        "10/x.jpeg",
        "9/x.jpg",
        "9/skipped.gif",
        "9/.hidden.png",
    ]
    for seed, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        picture(8, 8, seed).save(tmp_path / name)
    (tmp_path / "link").symlink_to("b/sub")
    ours, theirs = run(tmp_path), datasets.ImageFolder(tmp_path)
    assert ours.column("labels") == theirs.targets
    assert all(np.array_equal(a, chw(b)) for a, (b, _) in zip(ours.images, theirs, strict=True))


def test_output_is_bit_identical_for_any_threads_and_budget(pictures):
    steps = [step("RandomResizedCrop", size=64), step("RandomHorizontalFlip"), *NORMALISED]
    runs = [
        run(
            pictures * 9,
            steps,
            budget=budget,
            epochs=2,
            loader={"batch_size": 5, "shuffle": True, "threads": threads},
        )
        for threads, budget in [(1, "1GiB"), (32, "1GiB"), (3, "2MiB"), (32, "1200KiB")]
    ]
    assert sorted(runs[0].column("indices")) == sorted(2 * list(range(72)))
    assert all(np.array_equal(other.images, runs[0].images) for other in runs[1:])
