"""The loaders and objects whose results are pinned. It uses only names that the manual shows.

`record.py` ran these on a release, and `test_release.py` runs them on the code as it is now.
"""

import hashlib
import json
import os
import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np
import timm.data
import torch
from support import PROGRAMS
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

import forkless
from forkless import DataLoader, frames
from forkless import transforms as t

FIXTURES = Path(__file__).resolve().parent / "fixtures"
# 2020-01-01. A saved index is valid only for files with the times that it has noted.
FILE_TIME = 1_577_836_800
NORMALIZE = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}
CROP = t.Compose([t.RandomResizedCrop(16), t.RandomHorizontalFlip()])


def copy_files(target):
    """Puts the input files into a folder, from which everything here must then be run."""
    shutil.copytree(FIXTURES / "files", target, dirs_exist_ok=True)
    # Only the index of a manifest of over 8 MiB is saved.
    rows = (f"{'./' * 1000}photos/class{at % 3}/{at % 3}.jpg,kind{at % 7}\n" for at in range(4200))
    Path(target, "long.csv").write_text("".join(rows))
    for path in Path(target).rglob("*"):
        os.utime(path, (FILE_TIME, FILE_TIME))


def flatten(value):
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from flatten(item)
    elif hasattr(value, "dtype"):
        yield f"{value.dtype}{tuple(value.shape)}".encode() + np.asarray(value).tobytes()
    else:
        yield repr(value).encode()


def digest(value):
    """A hash of a batch's structure, types, shapes and values."""
    return hashlib.sha256(b"".join(flatten(value))).hexdigest()[:16]


def photos(transform=CROP, **options):
    return forkless.ImageFolder("photos", transform, **options)


def records(transform=CROP):
    fields = {
        "image": forkless.Images("dense/*_image.png"),
        "mask": forkless.Masks("dense/*_mask.png", fill=255),
        "depth": forkless.Depths("dense/*_mask.png", scale=0.5),
        "flow": forkless.Flows("dense/*_flow.flo", scale=2, valid="valid"),
        "array": forkless.Arrays("dense/*_array.npy"),
        "boxes": forkless.Boxes([[[2, 3, 20, 18], [at, 1, 6, 4]] for at in range(4)]),
        "classes": forkless.PerBox([[at, 7] for at in range(4)]),
        "points": forkless.Keypoints([[[5, at, 1], [20, 9, 2]] for at in range(4)]),
        "word": ["one", "two", "three", "four"],
        "about": [forkless.Info("index"), forkless.Info("original_size"), forkless.Info("size")],
    }
    return forkless.Records(fields, transform)


def shards():
    fields = {"jpg": "image", "cls": "label", "txt": "text", "__key__": "key"}
    return forkless.TarShards("part-{0..1}.tar", fields, CROP)


class Written:
    """A dataset in Python that draws only from the sample's own stream."""

    def __init__(self):
        self.paths = sorted(map(str, Path("photos").glob("*/*")))
        self.crop = CROP

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = forkless.decode_image(self.paths[index], self.crop)
        return image, forkless.sample_rng().integers(99)


class Counting(data.IterableDataset):
    def __iter__(self):
        return iter(range(11))


def shuffled(dataset, **options):
    return DataLoader(dataset, 3, shuffle=True, seed=7, **options)


def by_sampler(sampler, **options):
    return DataLoader(photos(), 2, sampler=sampler, **options)


def generator():
    return torch.Generator().manual_seed(3)


def torchvisions(library, *middle):
    ends = [v2.ToImage(), v2.ToDtype(torch.float32, True)] if library is v2 else [v1.ToTensor()]
    steps = [library.RandomResizedCrop(16), *middle, *ends, library.Normalize(**NORMALIZE)]
    return datasets.ImageFolder("photos", library.Compose(steps))


def timms():
    transform = timm.data.create_transform(16, True, auto_augment="rand-m9-n2")
    return datasets.ImageFolder("photos", transform)


def videos(rule, **options):
    return forkless.VideoFolder("frames", rule, CROP, frame_indices=True, **options)


def with_bad_files(policy):
    return shuffled(forkless.ImageList("with-missing.txt", transform=CROP), on_error=policy)


# Each kind of order, for saved states.
ORDERS = {
    "shuffled": lambda: shuffled(photos()),
    "unseeded": lambda: DataLoader(photos(), 3, shuffle=True),
    "sequential": lambda: DataLoader(photos(), 2, drop_last=True),
    "one of two ranks": lambda: DataLoader(photos(), 2, True, seed=1, rank=1, world_size=2),
    "exact ranks": lambda: DataLoader(photos(), 1, True, seed=1, rank=2, world_size=5, exact=True),
    "generator": lambda: DataLoader(photos(), 3, shuffle=True, generator=generator()),
    "distributed sampler": lambda: by_sampler(data.DistributedSampler(range(12), 2, 1)),
    "sampler": lambda: by_sampler(data.WeightedRandomSampler([1] * 12, 9)),
    "sampler with a generator": lambda: by_sampler(
        data.WeightedRandomSampler([1] * 12, 9, generator=generator())
    ),
    "sampler on a rank": lambda: by_sampler(data.RandomSampler(range(12)), rank=0, world_size=2),
    "shards": lambda: shuffled(shards()),
    "subset": lambda: shuffled(data.Subset(photos(), range(9))),
    "written in Python": lambda: shuffled(Written(), num_workers=2),
    "iterable": lambda: DataLoader(Counting(), 2),
}

# Each way in which batches are made, for their digests.
PIPELINES = {
    **ORDERS,
    "floats": lambda: shuffled(
        photos(t.Compose([CROP, t.ToTensor(), t.Normalize(**NORMALIZE)]), dtype="float16")
    ),
    "grey and upright": lambda: shuffled(photos(channels="gray", exif=True, layout="HWC")),
    "views": lambda: shuffled(photos(t.Views([CROP, t.Compose([t.Resize(20), t.FiveCrop(8)])]))),
    "mixed": lambda: shuffled(photos(), mix=t.CutMix(num_classes=3)),
    "padded": lambda: shuffled(photos(None), unequal="pad"),
    "listed": lambda: shuffled(photos(None), unequal="list", output="numpy"),
    "cached": lambda: shuffled(photos(t.Compose([t.Resize(24), CROP])), cache="1MiB"),
    "isolated": lambda: shuffled(photos(), isolate=True),
    "python tail": lambda: shuffled(photos(t.Compose([CROP, torch.neg, CROP])), num_workers=2),
    "on the calling thread": lambda: shuffled(Written()),
    "joined": lambda: shuffled(data.ConcatDataset([photos(), photos(t.Resize((16, 16)))])),
    "torchvision v1": lambda: shuffled(torchvisions(v1, v1.ColorJitter(0.4, 0.4, 0.4, 0.1))),
    "torchvision v2": lambda: shuffled(torchvisions(v2, v2.RandAugment())),
    "timm": lambda: shuffled(timms()),
    "manifest": lambda: shuffled(forkless.ImageList("list.csv", transform=CROP)),
    "json lines": lambda: shuffled(forkless.ImageList("list.jsonl", transform=CROP)),
    "skipping": lambda: with_bad_files("skip"),
    "replacing": lambda: with_bad_files("replace"),
    "records": lambda: shuffled(records(t.Compose([t.RandomRotation(20), CROP]))),
    "coco": lambda: shuffled(forkless.Coco("coco.json", "photos", CROP)),
    "window of frames": lambda: shuffled(videos(frames.Window(3, 2, True), layout="CTHW")),
    "clips of frames": lambda: shuffled(videos(frames.Clips(2, 2, random=True))),
}

# One of every transform and rule, for pickles.
TRANSFORMS = [
    t.AutoAugment("cifar10"),
    t.CenterCrop(9, floor=True),
    t.ColorJitter(0.1, 0.2, 0.3, 0.1),
    t.Compose([t.Resize(20), t.ToTensor(), t.Normalize(**NORMALIZE), t.RandomErasing(1)]),
    t.EachFrame([t.RandomInvert()]),
    t.FiveCrop(8),
    t.GaussianBlur(3),
    t.Grayscale(3),
    t.MultiScaleCrop(12),
    t.Pad([1, 2], 9),
    t.RandAugment(3),
    t.RandomAdjustSharpness(2, 1),
    t.RandomAffine(9, [0.1, 0.1]),
    t.RandomApply([t.RandomAutocontrast(1), t.RandomEqualize(1)], 0.9),
    t.RandomChannelPermutation(),
    t.RandomChoice([t.RandomPosterize(3, 1), t.RandomSolarize(99, 1)], [1, 2]),
    t.RandomCrop(9, 2),
    t.RandomGrayscale(1),
    t.RandomHorizontalFlip(1),
    t.RandomPairRotation(5, 2),
    t.RandomPairShift(3),
    t.RandomResizedCrop(9, interpolation=t.InterpolationMode.BICUBIC),
    t.RandomRotation(30, expand=True),
    t.RandomVerticalFlip(1),
    t.SpreadCrops(9, 2),
    t.TenCrop(8),
    t.TimmAugment("rand-m7-n3"),
    t.ToBgr(),
    t.TrivialAugmentWide(),
    t.Views([t.Resize(8), t.Resize(9)]),
]
MIXES = [t.MixUp(num_classes=3, label_smoothing=0.1), t.CutMix(alpha=2, num_classes=4)]
RULES = [
    frames.Clips(2, 2, random=True),
    frames.Indices([0, -1]),
    frames.Segments(3, True),
    frames.Window(2, 3, True),
]


def with_boxes(transform):
    images = sorted(Path("dense").glob("*_image.png"))
    boxes = forkless.Boxes([[[2, 3, 14, 15]]] * len(images))
    return forkless.Records({"image": forkless.Images(images), "boxes": boxes}, transform)


def use_pickled(objects):
    """The digest of a pass with each of the objects that a pickle holds."""
    loaders = [
        *(shuffled(photos(one), unequal="list") for one in objects["transforms"]),
        *(shuffled(photos(), mix=one) for one in objects["mixes"]),
        *(shuffled(videos(one)) for one in objects["rules"]),
        shuffled(forkless.Records(objects["fields"], CROP)),
        *(shuffled(with_boxes(one), unequal="list") for one in objects.get("detection", [])),
    ]
    return [digest(list(loader)) for loader in loaders]


def objects_to_pickle():
    fields = {"image": forkless.Images("dense/*_image.png"), "at": forkless.Info("index")}
    fields["mask"] = forkless.Masks("dense/*_mask.png", fill=3)
    detection = [t.Letterbox(24), t.RandomIoUCrop(), t.RandomZoomOut(), t.ScaleJitter((30, 30))]
    detection += [t.RandomResize(20, 30), t.RandomShortestSize([20, 30])]
    return {
        "transforms": TRANSFORMS,
        "mixes": MIXES,
        "rules": RULES,
        "fields": fields,
        "detection": detection,
    }


def datasets_to_pickle():
    """Those that a pickle carries whole, and so open wherever their files are at the same place."""
    return [photos(), forkless.ImageList("list.csv", transform=CROP), videos(RULES[0])]


def describe_datasets(datasets):
    return [digest([one.classes, one.targets, len(one)]) for one in datasets]


def two_epochs(name):
    torch.manual_seed(0)
    with warnings.catch_warnings(), PIPELINES[name]() as loader:
        warnings.filterwarnings("ignore", "forkless: cannot load")
        return [digest(list(loader)) for _ in range(2)]


def saved_states(name):
    """States from before a loader's first pass, and from within and after its second."""
    torch.manual_seed(0)
    loader = ORDERS[name]()
    before = loader.state_dict()
    list(loader)
    during = [loader.state_dict() for _ in loader]
    return [before, during[0], during[-1], loader.state_dict()]


def resumed(name, state):
    """The digests of the pass that a state leads to, and of the pass after that."""
    torch.manual_seed(1)
    loader = ORDERS[name]()
    loader.load_state_dict(state)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "forkless: to resume")
        return [digest(list(loader)) for _ in range(2)]


def indexed(kind, url):
    """Opens a dataset whose index gets saved, and gives the digest of some of its samples."""
    if kind == "manifest":
        dataset = forkless.ImageList("long.csv", transform=t.Resize(4))
        return digest([dataset.classes, dataset.targets, [dataset[at] for at in (0, 2101, -1)]])
    dataset = forkless.TarShards(f"{url}/part-{{0..1}}.tar", transform=t.Resize(4))
    return digest([dataset[at] for at in range(len(dataset))])


def of_config(config):
    """The digest of what the Rust loader gives in two epochs: fields, order and pixels."""
    command = [PROGRAMS / "forkless-harness", config, "--epochs=2", "--dump=pixels"]
    batches = json.loads(subprocess.check_output(command))["batches"]
    assert not any("error" in batch for batch in batches)
    return digest([json.dumps(batches, sort_keys=True), Path("pixels").read_bytes()])
