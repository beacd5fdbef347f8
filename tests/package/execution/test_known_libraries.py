"""Each library that counts as safe on threads runs there, and gives what it gives on one thread.

The last test fails if a package is added to the table without a sample here.
"""

import array
import ast
import base64
import binascii
import bisect
import bz2
import cmath
import collections
import colorsys
import contextlib
import copy
import csv
import dataclasses
import datetime
import decimal
import fnmatch
import fractions
import functools
import glob
import gzip
import hashlib
import heapq
import io
import itertools
import json
import logging
import lzma
import math
import numbers
import operator
import os
import pathlib
import pickle
import random
import re
import statistics
import string
import struct
import sys
import tarfile
import textwrap
import time
import types
import unicodedata
import zipfile
import zlib
from xml.etree import ElementTree

import albumentations
import cv2
import decord
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import timm.data
import torch
import torchvision
from PIL import Image, ImageFilter, ImageOps
from support import assert_same, picture, videos
from support.hazards import itself
from torchcodec.decoders import VideoDecoder
from torchvision import transforms
from torchvision.transforms import v2

import forkless
from forkless._execution.recognition import libraries


def with_text_and_numbers(_, n):
    text = textwrap.fill(unicodedata.normalize("NFD", string.ascii_letters * n), 9)
    rows = list(csv.reader(io.StringIO(f"a,{n}\n" * 50)))
    box = ElementTree.fromstring(f"<box><x>{n}</x></box>").find("x").text
    ordered = heapq.nsmallest(3, itertools.chain(array.array("i", [n, 9]), [4]))
    with contextlib.suppress(KeyError):
        logging.getLogger("unheard").debug("%s", time.monotonic())
    return [
        *(re.sub("a+", box, text), rows, json.loads(json.dumps({"n": n})), ast.literal_eval(box)),
        *(bisect.bisect(ordered, n), statistics.mean(ordered), math.sqrt(n), cmath.phase(n)),
        *(colorsys.rgb_to_hsv(n, 1, 2), collections.Counter(text), copy.deepcopy(rows)),
        *(datetime.date(2000, 1, n + 1), fractions.Fraction(n, 3), isinstance(n, numbers.Real)),
        *(functools.reduce(operator.add, ordered), vars(types.SimpleNamespace(n=n))),
    ]


def with_bytes(_, n):
    data = struct.pack("i", n) * 5000
    data = gzip.decompress(gzip.compress(bz2.decompress(bz2.compress(data))))
    data = pickle.loads(pickle.dumps(lzma.decompress(lzma.compress(data, preset=0))))
    return hashlib.sha1(base64.b64encode(data)).digest(), binascii.crc32(data), zlib.adler32(data)


def with_files(folder, n):
    names = fnmatch.filter(os.listdir(folder), "*.jpg"), glob.glob(os.path.join(folder, "*.tar"))
    with tarfile.open(folder / "all.tar") as archive, zipfile.ZipFile(folder / "all.zip") as other:
        packed = archive.extractfile(f"{n}.jpg").read(), other.read(f"{n}.jpg")
    return sorted(names[0]), names[1], packed, pathlib.Path(folder, f"{n}.jpg").read_bytes()


def with_pillow(folder, n):
    image = ImageOps.exif_transpose(Image.open(folder / f"{n}.jpg")).convert("RGB")
    return np.asarray(image.filter(ImageFilter.GaussianBlur(2)).rotate(n).resize((30, 20)))


def with_opencv(folder, n):
    image = cv2.cvtColor(cv2.imread(str(folder / f"{n}.jpg")), cv2.COLOR_BGR2RGB)
    capture = cv2.VideoCapture(str(folder / "clip.mp4"))
    capture.set(cv2.CAP_PROP_POS_FRAMES, n)
    return cv2.resize(image, (30, 20)), capture.read()[1]


def with_torch(folder, n):
    image = torchvision.io.decode_image(str(folder / f"{n}.jpg"))
    boxes = torchvision.ops.box_convert(torch.tensor([[n, 1.0, 2, 3]]), "xywh", "xyxy")
    return torch.nn.functional.interpolate(image[None].float(), (9, 9)), boxes


def with_decord(folder, n):
    return decord.VideoReader(str(folder / "clip.mp4"), decord.cpu(0)).get_batch([n]).asnumpy()


def with_torchcodec(folder, n):
    return VideoDecoder(folder / "clip.mp4").get_frames_at([n]).data


def with_forkless(folder, n):
    return forkless.decode_image(folder / f"{n}.jpg", forkless.transforms.Resize((9, 9)))


def with_generators(_, n):
    random.seed(n)
    np.random.seed(n)
    torch.manual_seed(n)
    return random.gauss(0, 1), np.random.permutation(9), torch.randn(3)


class Uses:
    def __init__(self, held, use):
        self.held, self.use = held, use

    def __len__(self):
        return 16

    def __getitem__(self, index):
        return self.use(self.held, index)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("files")
    with tarfile.open(root / "all.tar", "w") as one, zipfile.ZipFile(root / "all.zip", "w") as two:
        for n in range(16):
            picture(60, 80, n).save(path := root / f"{n}.jpg")
            one.add(path, path.name)
            two.write(path, path.name)
    videos.encode(root / "clip.mp4", "-c:v libx264", 20)
    return root


def assert_runs_on_threads(dataset):
    loader = forkless.DataLoader(dataset, None, num_workers=4, collate_fn=itself)
    samples = list(loader)
    assert loader.stats()["workers"] == "threads", loader.explain()
    assert_same(samples, [dataset[index] for index in range(len(dataset))])


CALLERS = [
    *(with_text_and_numbers, with_bytes, with_files, with_pillow, with_opencv, with_torch),
    *(with_decord, with_torchcodec, with_forkless, with_generators),
]


@pytest.mark.parametrize("function", CALLERS)
def test_calls(function, folder):
    assert_runs_on_threads(Uses(folder, function))


def augmented(held, n):
    folder, transform = held
    with_generators(None, n)
    return transform(Image.open(folder / f"{n}.jpg"))


def through_albumentations(held, n):
    folder, transform = held
    transform.set_random_seed(n)
    return transform(image=cv2.imread(str(folder / f"{n}.jpg")))["image"]


@dataclasses.dataclass
class Record:
    price: decimal.Decimal
    day: datetime.date


def chain(of):
    steps = [of.RandomResizedCrop(20), of.ColorJitter(0.4), of.RandAugment(), of.PILToTensor()]
    return of.Compose([*steps, of.RandomErasing(1)])


# Each makes what a dataset holds, and the function that uses it.
HOLDERS = {
    "torchvision v1": lambda folder: ((folder, chain(transforms)), augmented),
    "torchvision v2": lambda folder: ((folder, chain(v2)), augmented),
    "timm": lambda folder: (
        (folder, timm.data.create_transform(20, True, auto_augment="rand-m9", re_prob=0.5)),
        augmented,
    ),
    "albumentations": lambda folder: (
        (
            folder,
            albumentations.Compose([albumentations.RandomCrop(9, 9), albumentations.Affine()]),
        ),
        through_albumentations,
    ),
    "pandas": lambda _: (
        pd.DataFrame({"name": list("abcdefghijklmnop"), "x": range(16)}),
        lambda table, n: (table.iloc[n]["name"], int(table[table.x >= n].x.sum())),
    ),
    "pyarrow": lambda _: (pa.table({"x": range(16)}), lambda t, n: t.slice(n, 1).to_pylist()),
    "archives": lambda folder: (
        (tarfile.open(folder / "all.tar"), zipfile.ZipFile(folder / "all.zip")),  # noqa: SIM115
        lambda two, n: (two[0].extractfile(f"{n}.jpg").read(), two[1].read(f"{n}.jpg")),
    ),
    "records": lambda _: (
        [Record(decimal.Decimal(n), datetime.date(2000, 1, 1)) for n in range(16)],
        lambda records, n: records[n].price * 2,
    ),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_objects(name, folder):
    assert_runs_on_threads(Uses(*HOLDERS[name](folder)))


def test_every_package_in_the_table_is_used_here():
    listed = {name.split(".")[0] for name in (*libraries._CALLABLE, *libraries._HOLDABLE)}
    values = globals().values()
    used = {one.__name__.split(".")[0] for one in values if isinstance(one, types.ModuleType)}
    # The first is albumentations' own, and the second is imported by name.
    assert listed - sys.stdlib_module_names <= used | {"albucore", "torchcodec"}
