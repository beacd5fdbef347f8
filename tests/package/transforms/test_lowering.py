"""torchvision's datasets and transforms go native only where the result is the same."""

import copy
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, ImageOps
from support import MEAN, STD, assert_same, picture
from torch.utils import data
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import forkless

SMALL = v1.Compose([v1.Resize((12, 12)), v1.ToTensor()])


def check(dataset, python=None, **arguments):
    """Equal to torch's batches, and in Python from the step named on."""
    loader = forkless.DataLoader(dataset, batch_size=5, **arguments)
    assert_same(
        list(loader),
        list(data.DataLoader(dataset, batch_size=5, collate_fn=arguments.get("collate_fn"))),
    )
    in_python = [
        line.split(": ")[1] for line in loader.explain().splitlines() if line.startswith("Python")
    ]
    assert in_python[0].startswith(python) if python else not in_python, loader.explain()


class Preset:
    def __init__(self, transforms):
        self.transforms = transforms

    def __call__(self, img):
        """As in torchvision's reference scripts."""
        return self.transforms(img)


class AlmostPreset(Preset):
    def __call__(self, img):
        return self.transforms(img) * 2


class Forwarding(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)


class Shrinking(v1.Resize):
    def forward(self, img):
        return super().forward(img).rotate(90)


def hooked():
    resize = v1.Resize((12, 12))
    resize.register_forward_hook(lambda _, __, image: image.rotate(90))
    return resize


def patched():
    crop = v1.RandomCrop(12)
    crop.get_params = lambda *_: (1, 2, 12, 12)
    return crop


def expects(kind):
    def step(image):
        assert type(image) is kind
        return image

    return step


FLOAT = v2.ToDtype(torch.float32, scale=True)
CHAINS = [
    (
        None,
        [
            v1.Resize(30, v1.InterpolationMode.BICUBIC, antialias=False),
            v1.CenterCrop(25),
            v1.ToTensor(),
            v1.Normalize(MEAN, STD),
        ],
    ),
    (
        None,
        [
            v1.Resize((9, 9), Image.LANCZOS),
            v1.PILToTensor(),
            v1.ConvertImageDtype(torch.float),
            v1.RandomVerticalFlip(1),
        ],
    ),
    (
        None,
        [
            v2.Resize((9, 9), "nearest-exact"),
            v2.ToImage(),
            FLOAT,
            v2.Normalize(MEAN, STD),
            v2.ToPureTensor(),
        ],
    ),
    (
        None,
        [
            v2.ToImage(),
            v2.CenterCrop(40),
            v2.Pad([1, 2, 3, 4], fill=(1, 2, 3)),
            v2.RandomHorizontalFlip(1),
        ],
    ),
    (
        None,
        [
            v2.Resize((9, 9)),
            v2.RandomCrop((15, 13), padding=[1, 2, 3, 4], fill=5),
            v2.PILToTensor(),
        ],
    ),
    (
        None,
        [
            Preset(SMALL),
            torch.nn.Identity(),
            Forwarding(torch.nn.Sequential(v1.Normalize(torch.ones(3), 2.0))),
        ],
    ),
    ("AlmostPreset", [AlmostPreset(SMALL)]),
    ("Shrinking", [Shrinking((12, 12)), v1.ToTensor()]),
    ("Resize", [hooked(), v1.ToTensor()]),
    ("RandomCrop", [patched(), v1.ToTensor()]),
    ("Resize", [v1.Resize((12, 12), v1.InterpolationMode.HAMMING), v1.ToTensor()]),
    ("Resize", [v1.ToTensor(), v1.Resize((12, 12))]),
    ("Resize", [v2.ToImage(), v2.Resize((12, 12), v1.InterpolationMode.BICUBIC)]),
    ("Pad", [v1.Resize((12, 12)), v1.Pad(-2), v1.ToTensor()]),
    (None, [v1.Resize((12, 12)), v1.Grayscale(), v1.ToTensor()]),
    ("ToDtype", [v2.Resize((9, 9)), v2.ToImage(), v2.ToDtype(torch.float32)]),
    ("expects", [v1.Resize((12, 12)), expects(Image.Image), v1.ToTensor()]),
    ("expects", [v2.Resize((9, 9)), v2.ToImage(), FLOAT, expects(tv_tensors.Image)]),
    ("expects", [SMALL, expects(torch.Tensor)]),
]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("python", "steps"), CHAINS)
@pytest.mark.sampled(5)
def test_chains(photos, python, steps, workers):
    check(ImageFolder(photos, v1.Compose(steps)), python, num_workers=workers)


def test_a_resize_of_a_uint8_tensor_is_within_the_stated_two_levels(real_data):
    dataset = ImageFolder(
        real_data, v2.Compose([v2.ToImage(), v2.Resize(256), v2.CenterCrop(224)]), allow_empty=True
    )
    dataset.samples = [sample for sample in dataset.samples if "/photos/" in sample[0]]
    loader = forkless.DataLoader(dataset)
    assert "Python" not in loader.explain()
    for (ours, _), (theirs, _) in zip(loader, dataset, strict=True):
        off = (ours[0].float() - theirs).abs()
        assert off.max() <= 2
        assert off.mean() <= 0.3


class Wrapper(data.Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner) - 1

    def __getitem__(self, index):
        return self.inner[index]


class Relabelled(ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)[0], index


def test_datasets(photos):
    plain = ImageFolder(photos, SMALL)
    flipped = ImageFolder(photos, v1.Compose([SMALL, v1.RandomHorizontalFlip(1)]))
    train, test = data.random_split(plain + flipped, [40, 8], torch.Generator().manual_seed(0))
    check(
        data.ConcatDataset([test, flipped, data.Subset(Wrapper(train), torch.tensor([5, -1, 5]))])
    )
    check(data.Subset(plain, []))
    check(
        plain + ImageFolder(photos, v1.Compose([SMALL, torch.neg])), "_VariableFunctionsClass.neg"
    )
    check(plain + data.Subset(Relabelled(photos, SMALL), [1]), "all of ConcatDataset")
    check(
        ImageFolder(photos, SMALL, loader=lambda path: Image.open(path).rotate(9)),
        "all of ImageFolder",
    )
    check(ImageFolder(photos, SMALL, lambda label: label + 0.5), "target_transform")
    check(plain, "the collate_fn", collate_fn=tuple, num_workers=2)


def test_edits_between_passes_take_effect(photos):
    dataset = ImageFolder(photos, copy.deepcopy(SMALL))
    loader = forkless.DataLoader(dataset, batch_size=50, num_workers=2, persistent_workers=True)
    for edit in [
        lambda: None,
        lambda: dataset.samples.__setitem__(3, (dataset.samples[0][0], 77)),
        lambda: dataset.samples.pop(),
        lambda: setattr(dataset.transform.transforms[0], "size", (7, 9)),
        lambda: dataset.transform.transforms.append(torch.neg),
        lambda: dataset.transform.transforms.append(torch.sign),
        lambda: dataset.samples.__setitem__(0, (dataset.samples[0][0], 0.5)),
        lambda: setattr(loader, "collate_fn", len),
    ]:
        edit()
        assert_same(list(loader), list(data.DataLoader(dataset, 50, collate_fn=loader.collate_fn)))


def test_a_worker_init_fn_that_changes_the_dataset_is_obeyed(photos):
    def change(_):
        data.get_worker_info().dataset.target_transform = lambda label: -7

    loader = forkless.DataLoader(
        ImageFolder(photos, SMALL), 24, num_workers=2, worker_init_fn=change
    )
    assert next(iter(loader))[1].tolist() == [-7] * 24


def test_a_python_step_sees_the_files_metadata(tmp_path):
    (tmp_path / "a").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(20, 30).save(tmp_path / "a" / "turned.jpg", exif=exif)
    check(
        ImageFolder(tmp_path, v1.Compose([ImageOps.exif_transpose, v1.ToTensor()])),
        "exif_transpose",
    )


def test_what_only_pillow_reads_still_loads_and_its_errors_keep_their_type(
    photos, tmp_path, monkeypatch
):
    root = shutil.copytree(photos, tmp_path / "photos")
    picture(30, 30).save(root / "class0" / "pcx.jpg", "PCX")
    check(ImageFolder(root, SMALL))

    cut = root / "class1" / "cut.jpg"
    cut.write_bytes((root / "class0" / "00.jpg").read_bytes()[:1500])
    with pytest.raises(OSError, match=r"cut\.jpg.*cut short") as raised:
        list(forkless.DataLoader(ImageFolder(root, SMALL), 5))
    assert isinstance(raised.value, forkless.SampleError)
    assert (raised.value.path, raised.value.index) == (str(cut), 17)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    check(ImageFolder(root, SMALL))
    check(ImageFolder(root, SMALL), on_error="skip")


def test_timm_s_fast_collate_gets_its_samples_off_the_calling_thread(photos):
    import threading

    from timm.data.loader import fast_collate

    trainer = threading.get_ident()

    def collate(samples):
        if threading.get_ident() == trainer:
            raise AssertionError
        return fast_collate(samples)

    dataset = ImageFolder(photos, v1.Compose([v1.Resize((9, 9)), v1.PILToTensor()]))
    loader = forkless.DataLoader(dataset, 5, num_workers=2, collate_fn=collate)
    assert_same(list(loader), list(data.DataLoader(dataset, 5, collate_fn=fast_collate)))
    assert loader.stats()["stage_seconds"]["decode"] > 0


def test_random_steps_draw_alike_however_the_work_is_split(photos):
    random = [v1.RandomResizedCrop(10), v1.RandomHorizontalFlip(), v1.ToTensor()]

    def images(steps, **arguments):
        loader = forkless.DataLoader(
            ImageFolder(photos, v1.Compose(steps)), 7, shuffle=True, seed=3, **arguments
        )
        return np.concatenate([batch[0] for _ in range(2) for batch in loader])

    for arguments in [{}, {"num_workers": 3}, {"num_workers": 3, "memory_budget": "1MiB"}]:
        assert np.array_equal(images([*random, torch.clone], **arguments), images(random))
