"""In a worker, libraries' transforms run natively, and give what the libraries give."""

import random

import albumentations as a
import cv2
import decord
import numpy as np
import PIL
import pytest
import timm.data
import torch
import torchvision
from PIL import Image
from support import MEAN, STD, assert_same, picture
from support.hazards import Calls
from support.videos import MPEG4, VP9, X264, X265, encode
from support.workers import counting_pillows_decodes, in_worker
from torch.utils import data
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

import forkless
from forkless._base import rows
from forkless._transforms import image_plans

FLOAT = v2.ToDtype(torch.float32, scale=True)
TRAINING = v1.Compose([v1.RandomResizedCrop(24), v1.RandomHorizontalFlip(), v1.ToTensor()])
# One level of 255, after a Normalize.
LEVEL = 1.001 / 255 / min(STD)


@pytest.fixture(scope="module")
def path(photos):
    return photos / "class1/07.jpg"


@pytest.fixture
def native_calls(monkeypatch):
    """It gets an item for each chain that runs natively on threads."""
    calls, run = [], image_plans.Source.run
    monkeypatch.setattr(image_plans.Source, "run", lambda *given: calls.append(1) or run(*given))
    return calls


def as_tensor(path):
    return torch.from_numpy(np.array(Image.open(path))).permute(2, 0, 1)


INPUTS = {
    "opened": lambda path: Image.open(path).convert("RGB"),
    "grey": lambda path: Image.open(path).convert("L"),
    "decoded": lambda path: Image.open(path).rotate(0),
    "from an array": lambda path: Image.fromarray(np.array(Image.open(path))),
    "array": lambda path: np.array(Image.open(path)),
    "tensor": as_tensor,
    "planar": lambda path: tv_tensors.Image(as_tensor(path).contiguous()),
    "clip": lambda path: torch.stack([as_tensor(path), 255 - as_tensor(path)]),
    "video": lambda path: tv_tensors.Video(torch.stack([as_tensor(path)] * 3)),
}
PILS = ("opened", "decoded", "from an array")


def halve(image):
    assert not hasattr(image, "shape")
    return image.point(lambda value: value // 2)


# The steps, the inputs, how many native chains a picture takes, and the greatest difference.
CHAINS = {
    "v1": ([v1.Resize(40), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(MEAN, STD)], PILS, 1, 0),
    "v2": ([v2.Resize((20, 30)), v2.ToImage(), FLOAT, v2.Normalize(MEAN, STD)], PILS, 1, 0),
    "grey": ([v1.Resize(30), v1.Pad(2), v1.ToTensor(), v1.Normalize(0.5, 0.5)], ["grey"], 1, 0),
    "to a PIL image": ([v1.Resize(30), v1.Grayscale()], PILS, 1, 0),
    "unknown between": ([v1.Resize(30), halve, v1.Resize(20), v1.PILToTensor()], PILS, 2, 0),
    "weights": ([models.ResNet50_Weights.DEFAULT.transforms()], PILS, 1, 0),
    "bicubic weights": ([models.EfficientNet_B0_Weights.DEFAULT.transforms()], PILS, 1, 0),
    "segmenting": ([models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms()], PILS, 1, 0),
    "timm": ([timm.data.create_transform(32)], PILS, 1, 0),
    "arrays": ([v1.ToTensor(), v1.Normalize(MEAN, STD)], ["array"], 1, 0),
    "by way of PIL": ([v1.ToPILImage(), v1.Resize(20), v1.ToTensor()], ["array", "tensor"], 1, 0),
    "tensors": (
        [v2.Resize((30, 30)), FLOAT, v2.Normalize(MEAN, STD)],
        ["tensor", "planar", "clip", "video"],
        1,
        2 * LEVEL,
    ),
    "floats first": (
        [FLOAT, v2.Normalize(MEAN, STD), v2.Resize(30), v2.CenterCrop(24)],
        ["clip", "video"],
        1,
        2 * LEVEL,
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_fixed_chains_give_the_librarys_result(name, path, native_calls):
    steps, inputs, chains, tolerance = CHAINS[name]
    transform = (v2 if name in ("v2", "tensors", "floats first") else v1).Compose(steps)
    for given in inputs:

        def load(given=given):
            image = INPUTS[given](path)
            native_calls.clear()
            return transform(image), len(native_calls)

        (ours, count), (theirs, none) = in_worker(load), load()
        assert (count, none) == (chains * (len(ours) if given in ("clip", "video") else 1), 0)
        assert type(ours) is type(theirs)
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.abs(ours.astype(float) - theirs).max() <= tolerance, given


def test_random_steps_draw_anew_and_alike_for_all_frames(path, monkeypatch):
    flip = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomResizedCrop(16), FLOAT])
    clips = in_worker(lambda: flip(INPUTS["video"](path)), 20)
    assert all(clip[0].equal(clip[2]) for clip in clips)
    assert len({clip.numpy().tobytes() for clip in clips}) == 20
    with counting_pillows_decodes(monkeypatch) as decoded:
        views = in_worker(lambda: [TRAINING(image) for image in [INPUTS["opened"](path)] * 6])
    assert len({view.numpy().tobytes() for view in views}) == 6
    assert not decoded


def by_seed(transform, image, mask):
    seed = random.getrandbits(32)
    torch.manual_seed(seed)
    image = transform(image)
    torch.manual_seed(seed)
    return image, transform(mask)


def by_state(transform, image, mask):
    state = torch.get_rng_state()
    image = transform(image)
    torch.set_rng_state(state)
    return image, transform(mask)


def by_the_generator(transform, image, mask):
    state = torch.default_generator.get_state()
    image = transform(image)
    torch.default_generator.set_state(state)
    return image, transform(mask)


class Pairs:
    def __init__(self, path, together):
        self.path, self.together = path, together
        self.transform = v1.Compose(
            [v1.RandomCrop(20), v1.RandomHorizontalFlip(), v1.PILToTensor()]
        )

    def __len__(self):
        return 8

    def __getitem__(self, index):
        # No native step takes such a mask.
        mask = Image.open(self.path).getchannel(0).convert("I")
        return self.together(self.transform, Image.open(self.path).convert("RGB"), mask)


@pytest.mark.parametrize("together", [by_seed, by_state, by_the_generator])
def test_code_that_repeats_a_draw_for_a_mask_gets_the_same(path, together):
    with forkless.DataLoader(Pairs(path, together), 8, num_workers=1) as loader:
        ((images, masks),) = loader
    assert images[:, :1].equal(masks.byte())
    assert len(images.unique(dim=0)) == 8


def test_masks_and_boxes_follow_an_image_that_pillow_never_decodes(path, monkeypatch):
    width, height = Image.open(path).size
    mask = tv_tensors.Mask(torch.arange(width * height).view(height, width) % 7)
    boxes = tv_tensors.BoundingBoxes([[5, 5, 50, 60]], format="XYXY", canvas_size=(height, width))
    steps = [v2.RandomResizedCrop(32), v2.RandomHorizontalFlip(), v2.ToImage(), FLOAT]

    def load():
        torch.manual_seed(3)
        image, target = v2.Compose(steps)(INPUTS["opened"](path), {"mask": mask, "boxes": boxes})
        return [(type(one), one.tolist()) for one in (image, *target.values())]

    with counting_pillows_decodes(monkeypatch) as decoded:
        ours = in_worker(load)
    assert not decoded
    assert ours == load()


def test_a_transform_that_changes_between_samples_is_obeyed(path):
    resize = v1.Resize((8, 8))
    chain = v1.Compose([resize, v1.ToTensor()])

    def load():
        shapes = [chain(Image.open(path)).shape]
        resize.size = (5, 6)
        shapes.append(chain(Image.open(path)).shape)
        chain.transforms.insert(0, v1.Grayscale())
        shapes.append(chain(Image.open(path)).shape)
        resize.register_forward_hook(lambda *given: given[2].crop((0, 0, 2, 2)))
        return [*shapes, chain(Image.open(path)).shape]

    assert in_worker(load) == [(3, 8, 8), (3, 5, 6), (1, 5, 6), (1, 2, 2)]


def test_errors_are_the_librarys_own(path):
    with pytest.raises(ValueError, match="Required crop size"):
        in_worker(lambda: v1.Compose([v1.RandomCrop(999), v1.ToTensor()])(Image.open(path)))
    with pytest.raises(a.augmentations.crops.transforms.CropSizeError):
        in_worker(lambda: a.Compose([a.RandomCrop(999, 9)])(image=INPUTS["array"](path)))


class Folder(torchvision.datasets.ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), self.samples[index][0]


def test_a_subclass_gives_the_same_in_any_place_and_with_any_number_of_workers(photos, monkeypatch):
    def epoch(**options):
        with forkless.DataLoader(Folder(photos, TRAINING), 4, True, seed=1, **options) as loader:
            batches = [
                (images.tolist(), labels.tolist(), paths) for images, labels, paths in loader
            ]
            assert "calls of PIL, torchvision" in loader.explain()
            return batches

    with counting_pillows_decodes(monkeypatch) as decoded:
        expected = epoch(num_workers=1)
    assert not decoded
    assert epoch(num_workers=3) == expected
    assert epoch(num_workers=1, workers="processes") == expected


@pytest.mark.parametrize("library", [PIL, torchvision])
def test_a_version_that_has_not_been_tested_is_left_alone(
    photos, library, monkeypatch, native_calls
):
    list(forkless.DataLoader(Folder(photos, TRAINING), 24, num_workers=1))
    assert len(native_calls) == 24
    monkeypatch.setattr(library, "__version__", "99.1.0")
    native_calls.clear()
    loader = forkless.DataLoader(
        Folder(photos, v1.Resize((9, 9))), 24, num_workers=1, collate_fn=len
    )
    assert list(loader) == [24]
    assert not native_calls
    assert (
        f"calls of {library.__name__} do not run natively, because that is at 99.1.0"
        in loader.explain()
    )


def test_the_trainers_own_thread_sees_no_change(path, native_calls):
    in_worker(lambda: TRAINING(Image.open(path)))
    native_calls.clear()
    steps = torch.nn.Sequential(v1.CenterCrop(8), v1.RandomHorizontalFlip(1))
    image = as_tensor(path)
    assert v1.CenterCrop.__call__ is torch.nn.Module.__call__
    assert torch.compile(steps[0], backend="eager")(image).equal(steps[0](image))
    assert torch.jit.script(steps[0])(image).equal(steps[0](image))
    dataset = Calls(lambda _: TRAINING(Image.open(path)), 4)
    results = []
    for kind in (forkless.DataLoader, data.DataLoader):
        batches = iter(kind(dataset, 2))
        next(batches), torch.manual_seed(0)
        results.append(next(batches))
    assert results[0].equal(results[1])
    assert not native_calls


class Keeps:
    """It does ``then`` with what its transform gives."""

    def __init__(self, path, then):
        self.path, self.then, self.kept = path, then, {}
        self.transform = v1.Compose([v1.Resize((80, 80)), v1.ToTensor()])

    def __len__(self):
        return 14

    def __getitem__(self, index):
        return self.then(self, index, lambda: self.transform(Image.open(self.path).rotate(index)))


# Each with whether its batches can be the rows as they were written.
AFTERWARDS = {
    "nothing": (lambda _, index, make: (make(), index), True),
    "in a dict, twice": (lambda _, index, make: dict.fromkeys("ab", make()), True),
    "a change of values": (lambda _, index, make: (make().mul_(index), index), True),
    "a cache": (lambda self, index, make: (self.kept.setdefault(index, make()), index), True),
    "a change of shape": (lambda _, index, make: (make().transpose_(1, 2), index), False),
    "a crop": (lambda _, index, make: (make()[:, :9], index), False),
    "two views": (lambda _, index, make: (make(), make() * 2), False),
}


@pytest.mark.parametrize("name", AFTERWARDS)
def test_samples_are_written_into_their_batch_only_where_nobody_can_tell(path, name, monkeypatch):
    then, is_written_once = AFTERWARDS[name]
    whole, stacked = [], rows.BatchRows.stacked
    monkeypatch.setattr(
        rows.BatchRows, "stacked", lambda *given: whole.append(stacked(*given)) or whole[-1]
    )
    expected = list(data.DataLoader(Keeps(path, then), 4))
    options = {"num_workers": 1, "persistent_workers": True, "workers": "threads"}
    with forkless.DataLoader(Keeps(path, then), 4, **options) as loader:
        for _ in range(2):
            for ours, theirs in zip(loader, expected, strict=True):
                for key in range(2) if isinstance(ours, list) else "ab":
                    assert ours[key].equal(theirs[key])
                    ours[key].zero_()
    assert any(batch is not None for batch in whole) == is_written_once


ALBUMENTATIONS = {
    "training": lambda: [a.RandomResizedCrop((24, 24)), a.HorizontalFlip(), a.Normalize()],
    "validation": lambda: [a.SmallestMaxSize(40), a.CenterCrop(31, 32), a.Normalize()],
    "unknown between": lambda: [
        *(a.LongestMaxSize([50, 60]), a.VerticalFlip(), a.InvertImg(), a.RandomCrop(20, 20)),
        a.Normalize(0.5, 0.25, p=0.7),
    ],
    "bytes": lambda: [a.Resize(20, 30), a.HorizontalFlip()],
}


@pytest.mark.parametrize("name", ALBUMENTATIONS)
def test_albumentations_keeps_its_own_draws(name, path, native_calls):
    def load():
        chain = a.Compose([*ALBUMENTATIONS[name](), a.ToTensorV2()], seed=5)
        image = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
        return [chain(image=image)["image"] for _ in range(12)]

    for ours, theirs in zip(in_worker(load), load(), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        tolerance = 1 if ours.dtype is torch.uint8 else LEVEL
        assert (ours.double() - theirs).abs().max() <= tolerance
    assert len(native_calls) >= 12


class Read:
    def __init__(self, paths, prepare):
        self.paths, self.prepare, self.cache = paths, prepare, {}
        self.chain = a.Compose([a.CenterCrop(20, 24), a.VerticalFlip(p=1), a.ToTensorV2()])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image, other = self.prepare(self, index, cv2.imread(self.paths[index]))
        return self.chain(image=image)["image"], other


def with_a_fallback(self, index, image):
    try:
        return cv2.flip(image, 1), 0
    except cv2.error:
        return image, 1


# Each with whether the file is decoded only by the chain.
BEFORE_THE_CHAIN = {
    "nothing": (lambda _, index, image: (image, image.shape[1]), True),
    "cvtColor": (lambda _, index, image: (cv2.cvtColor(image, cv2.COLOR_BGR2RGB), 0), True),
    "a slice": (lambda _, index, image: (image[:, :, ::-1], image is None), True),
    "OpenCV": (lambda _, index, image: (cv2.flip(image, 1), 0), False),
    "NumPy, at times": (
        lambda _, index, image: (image, np.sum(image) * 1.0 if index else 0.0),
        False,
    ),
    "a question": (lambda _, index, image: (image, isinstance(image, np.ndarray)), False),
    "its type": (lambda _, index, image: (image, type(image) is np.ndarray), False),
    "returning it": (lambda _, index, image: (image, image), False),
    "a cache": (lambda self, index, image: (self.cache.setdefault(index % 2, image), 0), False),
    "a handler": (with_a_fallback, False),
}


@pytest.mark.parametrize("name", BEFORE_THE_CHAIN)
def test_imread_leaves_its_file_to_the_chain_only_where_nobody_can_tell(
    name, tmp_path, monkeypatch
):
    prepare, is_unread = BEFORE_THE_CHAIN[name]
    kinds = [("RGB", "jpg"), ("L", "jpg"), *((mode, "png") for mode in ("RGB", "P", "LA", "RGBA"))]
    paths = [str(tmp_path / f"{mode}.{extension}") for mode, extension in kinds]
    for at, (mode, _) in enumerate(kinds):
        picture(41, 50, at).convert(mode).save(paths[at])
    sources, run = [], image_plans.Source.run
    monkeypatch.setattr(
        image_plans.Source, "run", lambda *given: sources.append(given[0].contents) or run(*given)
    )
    ours = list(forkless.DataLoader(Read(paths, prepare), 2, num_workers=1))
    assert_same(ours, list(data.DataLoader(Read(paths, prepare), 2)))
    assert all(not isinstance(source, bytes) for source in sources) == is_unread


@pytest.mark.parametrize(
    ("codec", "is_served"),
    [
        (X264, True),
        (VP9, True),
        (f"{MPEG4} -f avi", True),
        (X265, False),
        (f"{X264} -pix_fmt yuv420p10le", False),
    ],
)
def test_decords_frames_come_from_our_decoder_only_where_they_are_the_same(
    tmp_path, codec, is_served, monkeypatch
):
    from forkless._transforms.calls import decord as served

    path, decodes, decode = str(encode(tmp_path / "a.mp4", codec, 30)), [], served._decode
    monkeypatch.setattr(
        served, "_decode", lambda *given: decodes.append(given[1]) or decode(*given)
    )

    def load():
        reader = decord.VideoReader(path, num_threads=1)
        frames = [reader.get_batch([20, 3, 3, -4]), reader.next(), reader[5], reader.get_batch([9])]
        reader.seek_accurate(1)
        frames += [reader.next(), reader[2:9:3], decord.VideoReader(path, width=32, height=16)[:2]]
        with pytest.raises(IndexError):
            reader.get_batch([30])
        return [(type(one), one.shape, one.asnumpy().tobytes()) for one in frames]

    assert in_worker(load) == load()
    assert ([20, 3, 3, 26] in decodes) == is_served


def test_our_compose_takes_a_decoded_image_or_clip_in_one_native_call(monkeypatch):
    from forkless._transforms import pixels

    t, image, calls, apply = forkless.transforms, picture(40, 50), [], pixels.apply
    monkeypatch.setattr(pixels, "apply", lambda *given: calls.append(1) or apply(*given))
    ours = t.Compose([t.Resize(20), t.CenterCrop(16), t.ToTensor(), t.Normalize(MEAN, STD)])
    expected = v1.Compose(
        [v1.Resize(20), v1.CenterCrop(16), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    )
    tensor = v1.functional.pil_to_tensor(image)
    for given in (image, np.array(image), tensor, torch.stack([tensor] * 2)):
        assert (ours(given) == expected(image)).all()
    assert len(calls) == 4


@pytest.mark.filterwarnings("ignore:one batch takes")
def test_a_budget_that_refuses_a_native_call_changes_no_draw(tmp_path, native_calls):
    # Its coefficients alone take 12 MB.
    picture(2000, 2000).save(path := tmp_path / "a.jpg", progressive=True)
    with pytest.raises(forkless.BudgetError):
        list(forkless.DataLoader(forkless.ImageFolder(tmp_path, TRAINING), memory_budget="4MiB"))
    dataset = Calls(lambda _: TRAINING(Image.open(path)), 2)
    options = {"num_workers": 1, "workers": "threads", "seed": 0}
    small, large = (
        list(forkless.DataLoader(dataset, memory_budget=size, **options))
        for size in ("4MiB", "1GiB")
    )
    assert len(native_calls) == 4
    assert_same(small, large)


@pytest.mark.parametrize("workers", ["threads", "processes"])
def test_explain_has_the_time_of_native_calls_and_the_steps_that_are_not(photos, workers):
    class WithPath(torchvision.datasets.ImageFolder):
        def __getitem__(self, index):
            return super().__getitem__(index), self.samples[index][0]

    chain = v1.Compose([v1.Resize((24, 24)), v1.ElasticTransform(1.0, 1.0), v1.ToTensor()])
    loader = forkless.DataLoader(WithPath(photos, chain), 8, num_workers=1, workers=workers)
    list(loader)
    assert "no native form for what they were given: ElasticTransform." in loader.explain()
    assert loader.stats()["stage_seconds"]["native calls"] > 0
