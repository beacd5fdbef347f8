"""Augmentation against torchvision, timm, Pillow and OpenCV."""

import random

import cv2
import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from scipy import stats
from support import MEAN, STD, chw, difference, picture
from timm.data import auto_augment as timm_augment
from timm.data.random_erasing import RandomErasing as TimmErasing
from torchvision import transforms as v1
from torchvision.transforms import autoaugment, v2

import forkless
from forkless import DataLoader, Images, Records, decode_image
from forkless import transforms as t

NEAREST, BILINEAR, BICUBIC = (
    v1.InterpolationMode[name] for name in ("NEAREST", "BILINEAR", "BICUBIC")
)
# The tolerances that the manual states, in levels of 255.
EXACT, CLOSE = 0, 1


def fixed(library):
    """Transforms whose parameters are not left to chance, with their tolerance."""
    yield from (
        (
            library.RandomRotation((angle, angle), filter, expand, centre, (9, 80, 200)),
            EXACT if filter is NEAREST else CLOSE,
        )
        for angle, expand, centre in [
            (17.3, False, None),
            (-61, True, None),
            (90, True, None),
            (180, False, None),
            (33, False, (20, 45)),
        ]
        for filter in (NEAREST, BILINEAR, BICUBIC)
    )
    for filter in (NEAREST, BILINEAR, BICUBIC):
        tolerance = EXACT if filter is NEAREST else CLOSE
        yield (
            library.RandomAffine((25, 25), None, (0.7, 0.7), (10, 10, -20, -20), filter, 77),
            tolerance,
        )
        yield library.RandomAffine(0, None, (1.37, 1.37), None, filter, center=(3, 11)), tolerance
    for factor in (0.0, 0.43, 1.62):
        for name in ("brightness", "contrast", "saturation"):
            yield library.ColorJitter(**{name: (factor, factor)}), EXACT
        yield library.RandomAdjustSharpness(factor, p=1), EXACT
    for turns in (-0.5, -0.13, 0.001, 0.31):
        yield library.ColorJitter(hue=(turns, turns)), CLOSE
    yield library.GaussianBlur(23, 1.7), CLOSE
    yield library.GaussianBlur((3, 9), 0.6), CLOSE
    for step in [
        library.Grayscale(),
        library.Grayscale(3),
        library.RandomGrayscale(1),
        library.RandomInvert(1),
        library.RandomPosterize(3, 1),
        library.RandomSolarize(100.5, 1),
        library.RandomAutocontrast(1),
        library.RandomEqualize(1),
    ]:
        yield step, EXACT


def natively(path, transform, count=1, **options):
    loader = DataLoader(Records({"x": Images([path] * count)}, transform, **options), count, seed=0)
    assert "Python, on" not in loader.explain(), loader.explain()
    return next(iter(loader))["x"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "small.png"
    picture(48, 64).point(lambda value: 20 + value * 3 // 4).save(path)
    return path


def check_fixed(path, library):
    image = Image.open(path).convert("RGB")
    for step, tolerance in fixed(library):
        ours = natively(path, step)[0].numpy()
        assert difference(ours, chw(step(image))).max() <= tolerance, (path, step)


@pytest.mark.parametrize("library", [v1, v2])
def test_with_fixed_parameters(small, library):
    check_fixed(small, library)


def test_with_fixed_parameters_on_real_photos(real_data):
    for path in sorted((real_data / "photos").iterdir())[::40]:
        check_fixed(path, v1)


def test_grey_images(small):
    image = Image.open(small).convert("L")
    for step, tolerance in fixed(v1):
        if (
            isinstance(getattr(step, "fill", 0), int)
            and getattr(step, "num_output_channels", 1) == 1
        ):
            ours = natively(small, step, channels="gray")[0].numpy()
            assert difference(ours, chw(step(image))).max() <= tolerance, step


def test_what_is_lowered_on_tensors_gives_their_result(small):
    tensor, lowered = v2.functional.pil_to_tensor(Image.open(small)), 0
    resizes = [v2.Resize(size, antialias=False) for size in (20, 100)]
    for step in [step for step, _ in fixed(v2) if "bicubic" not in repr(step).lower()] + resizes:
        chain = v2.Compose([v2.PILToTensor(), step])
        lowered += "Python, on" not in DataLoader(Records({"x": Images([small])}, chain)).explain()
        assert (
            difference(decode_image(small, chain).numpy(), step(tensor).numpy()).max() <= CLOSE
        ), step
    assert lowered == 25


def test_the_hue_of_every_colour():
    colours = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    image = Image.fromarray(np.ascontiguousarray(colours))
    ours, theirs = (
        np.asarray(kind.ColorJitter(hue=(0.2, 0.2))(image), np.int16) for kind in (t, v1)
    )
    assert np.abs(ours - theirs).max() <= CLOSE


@pytest.mark.parametrize("size", [(224, 224), (256, 341), (31, 700), (900, 77)])
def test_opencvs_linear(real_data, size):
    for path in sorted((real_data / "photos").iterdir())[::25]:
        theirs = cv2.resize(np.asarray(Image.open(path).convert("RGB")), size[::-1])
        ours = decode_image(path, t.Resize(size, "opencv_linear"), layout="HWC", output="numpy")
        assert difference(ours, theirs).max() <= CLOSE


def test_bgr_and_the_roundings_of_mmcv(small):
    assert np.array_equal(decode_image(small, t.ToBgr(), layout="HWC"), cv2.imread(str(small)))
    assert [decode_image(small, t.Resize(50, round=r)).shape[2] for r in (False, True)] == [66, 67]
    whole = decode_image(small)
    assert decode_image(small, t.CenterCrop(45, floor=True)).equal(whole[:, 1:46, 9:54])
    assert decode_image(small, t.CenterCrop(45)).equal(whole[:, 2:47, 10:55])


@pytest.mark.parametrize(
    "name",
    sorted(timm_augment.NAME_TO_OP.keys() - {"GaussianBlur", "GaussianBlurRand", "Desaturate"}),
)
@pytest.mark.sampled(4)
def test_each_of_timms_steps(small, name):
    image = Image.open(small)
    for magnitude, filter in [(3.3, Image.BILINEAR), (9, Image.BICUBIC), (10, Image.NEAREST)]:
        settings = {"translate_const": 21, "img_mean": (124, 116, 104), "interpolation": filter}
        op = timm_augment.AugmentOp(name, 1, magnitude, settings)
        theirs = np.unique([chw(op(image)) for _ in range(40)], axis=0)
        ours = np.unique(natively(small, op, 40), axis=0)
        assert len(ours) == len(theirs)
        for result in ours:
            assert min(difference(result, other).max() for other in theirs) <= CLOSE


def all_results(policy, image):
    """Every image that one of torchvision's policies can make."""

    def variants(start, name, space, bins):
        magnitudes, is_signed = space[name]
        amounts = [float(magnitudes[bin]) for bin in bins] if magnitudes.ndim else [0.0]
        amounts += [-amount for amount in amounts] * is_signed
        return [autoaugment._apply_op(start, name, amount, NEAREST, None) for amount in amounts]

    if isinstance(policy, v1.TrivialAugmentWide):
        space = policy._augmentation_space(31)
        return [result for name in space for result in variants(image, name, space, range(31))]
    if isinstance(policy, v1.RandAugment):
        space = policy._augmentation_space(31, image.size[::-1])
        return [r for name in space for r in variants(image, name, space, [policy.magnitude])]
    space, results = policy._augmentation_space(10, image.size[::-1]), []
    for steps in policy.policies:
        images = [image]
        for name, p, bin in steps:
            changed = [r for start in images for r in variants(start, name, space, [bin])]
            images = images * (p < 1) + changed * (p > 0)
        results += images
    return results


@pytest.mark.parametrize(
    "policy",
    [
        v1.RandAugment(1, 9),
        v1.RandAugment(1, 30),
        v1.TrivialAugmentWide(),
        *map(v1.AutoAugment, v1.AutoAugmentPolicy),
    ],
    ids=repr,
)
def test_a_policy_makes_the_images_that_torchvisions_can(small, policy):
    possible = {chw(result).tobytes() for result in all_results(policy, Image.open(small))}
    made = {result.tobytes() for result in natively(small, policy, 8000).numpy()}
    assert made <= possible
    assert len(made) >= 0.93 * len(possible)


def assert_alike_in_distribution(ours, theirs):
    """By the mean, the spread, the distance from the mean image, and projections on fixed patterns."""
    ours, theirs = (np.asarray(images, np.float64) for images in (ours, theirs))
    assert ours.shape[1:] == theirs.shape[1:]
    coarse = np.random.default_rng(0).normal(size=(4, ours.shape[1], 3, 3))
    patterns = (
        torch.nn.functional.interpolate(torch.tensor(coarse), ours.shape[2:]).flatten(1).numpy()
    )

    def features(images):
        flat = images.reshape(len(images), -1)
        distance = np.abs(flat - theirs.mean(0).ravel()).mean(1)
        return np.column_stack(
            [flat.mean(1), flat.std(1), distance, flat @ patterns.T / flat.shape[1]]
        )

    # Results that are a level apart here and there must not count as different.
    blur = np.random.default_rng(1).normal(size=(2, len(ours), 1)) * 0.02 * features(theirs).std(0)
    result = stats.ks_2samp(features(ours) + blur[0], features(theirs) + blur[1])
    assert result.pvalue.min() > 1e-4, result.statistic


def in_python(transform, image, count):
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    results = (transform(image) for _ in range(count))
    return [r.numpy() if torch.is_tensor(r) else chw(r) for r in results]


def timms(policy):
    settings = {"translate_const": 21, "img_mean": (128, 128, 128)}
    make = (
        timm_augment.rand_augment_transform
        if "rand" in policy
        else timm_augment.auto_augment_transform
    )
    return make(policy, settings)


def timms_training(**options):
    return timm.data.create_transform(32, is_training=True, **options)


RANDOM = {
    "rotation": v1.RandomRotation(40, BILINEAR),
    "affine": v1.RandomAffine((-5, 20), (0.1, 0.3), (0.6, 1.2), (-9, 9, 0, 25)),
    "jitter": v2.ColorJitter(0.4, 1.3, 0.2, 0.1),
    "distortion": v2.RandomPhotometricDistort(),
    "blur": v2.RandomApply([v2.GaussianBlur(9)], 0.7),
    "choice": v1.RandomChoice(
        [v1.RandomInvert(), v1.RandomGrayscale(), v1.RandomSolarize(90)], [1, 2, 4]
    ),
    "order": v1.RandomOrder(
        [v1.RandomInvert(1), v1.RandomPosterize(1, 1), v1.RandomRotation((45, 45))]
    ),
    "rand": v2.RandAugment(),
    "trivial": v2.TrivialAugmentWide(interpolation=BILINEAR),
    "auto": v2.AutoAugment(fill=(1, 200, 3)),
    "erasing": v1.Compose(
        [v1.ToTensor(), v1.RandomErasing(0.7, value=(1, 0, 3)), v1.Normalize(MEAN, STD)]
    ),
    "noise": v2.Compose(
        [v2.ToImage(), v2.ToDtype(torch.float32, True), v2.RandomErasing(value="random")]
    ),
    "timm's erasing": v1.Compose(
        [v1.ToTensor(), TimmErasing(0.8, mode="rand", max_count=3, device="cpu")]
    ),
    "timm's default": timms_training(
        interpolation="random", color_jitter_prob=0.8, grayscale_prob=0.2
    ),
    "timm's rand": timms_training(
        auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"
    ),
    "timm's auto": timms_training(auto_augment="originalr-mstd0.5", use_prefetcher=True),
}


@pytest.mark.parametrize("name", RANDOM)
@pytest.mark.sampled(2)
def test_random_parameters_are_drawn_alike(small, name):
    theirs = in_python(RANDOM[name], Image.open(small), 1200)
    assert_alike_in_distribution(natively(small, RANDOM[name], 1200), theirs)


@pytest.mark.parametrize(
    "policy",
    [
        "rand-m7-n4-mstd0.5-inc1",
        "rand-m14-mmax15-p0.9-mstd101",
        "rand-n3-tweights",
        "v0",
        "original-mstd2",
    ],
)
def test_timms_policy_strings(small, policy):
    theirs = in_python(timms(policy), Image.open(small), 1500)
    assert_alike_in_distribution(natively(small, t.TimmAugment(policy), 1500), theirs)


def test_the_comparison_sees_a_wrong_parameter(small):
    theirs = in_python(timms("rand-m7-n4"), Image.open(small), 1500)
    for policy in ("rand-m7-n3", "rand-m9-n4", "rand-m7-n4-inc1"):
        with pytest.raises(AssertionError):
            assert_alike_in_distribution(natively(small, t.TimmAugment(policy), 1500), theirs)


def test_own_transforms_have_torchvisions_arguments_and_defaults(small):
    arguments = {
        "RandomRotation": [30],
        "RandomAffine": [10, (0.1, 0.2), (0.5, 2), 5],
        "ColorJitter": [0.1, 0.2, 0.3, 0.4],
        "GaussianBlur": [5],
        "RandomPosterize": [2],
        "RandomSolarize": [99],
        "RandomAdjustSharpness": [2],
    }
    plain = "Grayscale RandomGrayscale RandomInvert RandomAutocontrast RandomEqualize"
    plain += " RandAugment TrivialAugmentWide AutoAugment RandomErasing RandomChannelPermutation"
    for name, given in (arguments | dict.fromkeys(plain.split(), ())).items():
        ours, theirs = (natively(small, getattr(kind, name)(*given), 50) for kind in (t, v2))
        assert ours.equal(theirs), name


def test_timms_folder_and_evaluation_transform(photos):
    dataset = timm.data.create_dataset("", str(photos))
    dataset.transform = timm.data.create_transform(48, interpolation="bicubic")
    loader = DataLoader(dataset, 24)
    assert "Python, on" not in loader.explain()
    (images, labels), (theirs, their_labels) = (
        next(iter(kind)) for kind in (loader, torch.utils.data.DataLoader(dataset, 24))
    )
    assert images.equal(theirs)
    assert labels.equal(their_labels)


def test_what_has_no_native_form_stays_in_python(photos):
    dataset = timm.data.create_dataset("", str(photos))
    dataset.transform = timms_training(auto_augment="3a")
    loader = DataLoader(dataset, 24)
    assert "Native work ends at AutoAugment" in loader.explain()
    assert next(iter(loader))[0].shape == (24, 3, 32, 32)


def test_a_function_after_a_librarys_augmentation_still_gets_a_pil_image(photos):
    chain = v1.Compose([v1.ColorJitter(0.1), lambda image: image.resize((5, 4))])
    assert forkless.ImageFolder(photos, chain)[0][0].shape == (3, 4, 5)


def test_multi_scale_crop(tmp_path):
    rows, columns = np.mgrid[:128, :170].astype(np.uint8)
    Image.fromarray(np.dstack([rows, columns, rows])).save(tmp_path / "places.png")
    crops = natively(tmp_path / "places.png", t.MultiScaleCrop(128, interpolation="nearest"), 1000)
    found = {
        (*crop[:2, 0, 0].tolist(), *(crop[:2, -1, -1] - crop[:2, 0, 0] + 1).tolist())
        for crop in crops
    }
    sides = [128, 112, 96, 84]
    assert found == {
        (top, left, height, width)
        for a, height in enumerate(sides)
        for b, width in enumerate(sides)
        if abs(a - b) <= 1
        for down, across in [(128 - height, 170 - width)]
        for top, left in [(0, 0), (0, across), (down, 0), (down, across), (down // 2, across // 2)]
    }


def test_erasing_after_a_python_function(small):
    chain = t.Compose([t.ToTensor(), lambda image: image + 2, t.RandomErasing(1, value=-1)])
    result, plain = decode_image(small, chain), decode_image(small, t.ToTensor()) + 2
    assert 0.01 < (result == -1).float().mean() < 0.35
    assert result.where(result != -1, plain).equal(plain)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: t.ColorJitter(hue=0.6), "hue is from -0.6 to 0.6"),
        (lambda: t.GaussianBlur(4), "odd"),
        (lambda: t.RandomRotation(9, "lanczos"), "nearest, bilinear or bicubic"),
        (lambda: t.RandAugment(magnitude=31), "below num_magnitude_bins"),
        (lambda: t.TimmAugment("rand-x3"), 'the part "x3"'),
        (lambda: t.TimmAugment("augmix"), "must with rand"),
        (lambda: t.RandomChoice([t.ToBgr()], [1, 2]), "1 weights"),
        (lambda: t.Resize(9, "bicubic", antialias=False), "only for bilinear"),
        (lambda: decode_image(b"", t.Compose([t.ToTensor(), t.ToBgr()])), "before ToTensor"),
        (
            lambda: decode_image(b"", t.Compose([t.RandomErasing(), t.Resize(3)])),
            "before RandomErasing",
        ),
        (lambda: decode_image(b"", t.RandomApply([t.Grayscale()])), "differ in type or channels"),
        (lambda: decode_image(b"", t.RandomApply([t.FiveCrop(3)])), "left to chance"),
    ],
)
def test_arguments_that_cannot_work(make, message):
    with pytest.raises(ValueError, match=message):
        make()
