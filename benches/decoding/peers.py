"""The image loaders that compare.py runs, each set up as its own documentation advises."""

from __future__ import annotations

import functools
import importlib
import itertools
import math
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benches.job import MEAN, ROOT, STD, Epoch, Files, Job, ready, repeated_files, serve

BATCH_SIZE = 64


def photos(folder: Path, samples: int) -> list[str]:
    """The JPEGs under a folder, repeated to fill whole batches."""
    return repeated_files(folder, (".jpg", ".jpeg"), max(samples // BATCH_SIZE, 1) * BATCH_SIZE)


def torch_loader(job: Job, dataset: Any, *, forkless: bool = False) -> Epoch:
    kind = importlib.import_module("forkless" if forkless else "torch.utils.data").DataLoader
    loader = kind(dataset, BATCH_SIZE, job.train, num_workers=job.cores, persistent_workers=True)
    return lambda: (tuple(images.shape) for images, _ in loader)


def geometry(job: Job, transforms: Any) -> list[Any]:
    if job.train:
        return [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    return [transforms.Resize(256), transforms.CenterCrop(224)]


def pillow_chain(job: Job) -> Any:
    from torchvision import transforms

    steps = [*geometry(job, transforms), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    return transforms.Compose(steps)


def large_photos(folder: Path, samples: int) -> list[str]:
    """12-megapixel JPEGs as cameras save them, tiled from the folder's so that they hold real detail."""
    from PIL import Image

    small = itertools.cycle(repeated_files(folder, (".jpg", ".jpeg"), 1024))
    made = ROOT / "target" / "large-photos"
    made.mkdir(parents=True, exist_ok=True)
    for number in range(16):
        mosaic = Image.new("RGB", (4000, 3000))
        for left, top in itertools.product(range(0, 4000, 500), range(0, 3000, 375)):
            with Image.open(next(small)) as photo:
                mosaic.paste(photo.resize((500, 375)), (left, top))
        mosaic.save(made / f"{number}.jpg", quality=90, subsampling="4:2:0")
    return photos(made, samples)


def pillow_draft(job: Job) -> Epoch:
    from PIL import Image

    def load(path: str) -> Any:
        with Image.open(path) as image:
            image.draft("RGB", (256, 256))
            return chain(image.convert("RGB"))

    chain = pillow_chain(job)
    ready()
    return torch_loader(job, Files(job.paths, load))


def reduced_decode(job: Job) -> Epoch:
    from forkless import Images, Records

    fields = [Images(job.paths), [0] * len(job.paths)]
    dataset = Records(fields, pillow_chain(job), reduced_decode=True)
    ready()
    return torch_loader(job, dataset, forkless=True)


def image_folder(job: Job, *, forkless: bool) -> Epoch:
    from torchvision.datasets import ImageFolder

    with tempfile.TemporaryDirectory() as root:
        Path(root, "class").mkdir()
        dataset = ImageFolder(root, pillow_chain(job), allow_empty=True)
    dataset.samples = [(path, 0) for path in job.paths]
    ready()
    return torch_loader(job, dataset, forkless=forkless)


def torch_v2(job: Job) -> Epoch:
    import torch
    from torchcodec.decoders import decode_image
    from torchvision.transforms import v2

    ready()
    chain = v2.Compose(
        [*geometry(job, v2), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    )
    return torch_loader(job, Files(job.paths, lambda path: chain(decode_image(path))))


def dali(job: Job) -> Epoch:
    from nvidia.dali import fn, pipeline_def, types

    ready()

    def graph() -> Any:
        files, labels = fn.readers.file(
            files=job.paths, labels=[0] * len(job.paths), random_shuffle=job.train, initial_fill=256
        )
        if job.train:
            images = fn.decoders.image_random_crop(
                files, device="cpu", random_area=[0.08, 1.0], random_aspect_ratio=[3 / 4, 4 / 3]
            )
            images = fn.resize(images, size=[224, 224])
        else:
            images = fn.resize(fn.decoders.image(files, device="cpu"), resize_shorter=256)
        images = fn.crop_mirror_normalize(
            images,
            crop=[224, 224],
            mirror=fn.random.coin_flip() if job.train else 0,
            mean=[255 * value for value in MEAN],
            std=[255 * value for value in STD],
            dtype=types.FLOAT,
            output_layout="CHW",
        )
        return images, labels

    pipeline = pipeline_def(graph)(batch_size=BATCH_SIZE, num_threads=job.cores, device_id=None)
    pipeline.build()

    def epoch() -> Iterator[tuple[int, ...]]:
        for _ in range(len(job.paths) // BATCH_SIZE):
            shapes = pipeline.run()[0].shape()
            yield (len(shapes), *shapes[0])

    return epoch


def random_crop(width: int, height: int) -> tuple[int, int, int, int]:
    """The left, top, width and height that RandomResizedCrop would draw."""
    crop_width = crop_height = min(width, height)
    for _ in range(10):
        area = width * height * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if across <= width and down <= height:
            crop_width, crop_height = across, down
            break
    left, top = random.randint(0, width - crop_width), random.randint(0, height - crop_height)
    return left, top, crop_width, crop_height


def opencv_crop(path: str, side: int) -> Any:
    """A training crop in BGR, by OpenCV's usual filter, which does not antialias."""
    import cv2

    image: Any = cv2.imread(path)
    left, top, width, height = random_crop(image.shape[1], image.shape[0])
    crop = cv2.resize(image[top : top + height, left : left + width], (side, side))
    return cv2.flip(crop, 1) if random.random() < 0.5 else crop


def opencv(job: Job) -> Epoch:
    import cv2
    import numpy as np
    import torch

    ready()
    cv2.setNumThreads(0)
    scale = 1 / 255 / np.array(STD, np.float32)[:, None, None]
    offset = np.divide(MEAN, STD, dtype=np.float32)[:, None, None]

    def centre_crop(path: str) -> Any:
        image: Any = cv2.imread(path)
        factor = 256 / min(image.shape[:2])
        image = cv2.resize(image, None, fx=factor, fy=factor)
        top, left = ((side - 224) // 2 for side in image.shape[:2])
        return image[top : top + 224, left : left + 224]

    def load(path: str) -> Any:
        crop = opencv_crop(path, 224) if job.train else centre_crop(path)
        planes = np.array(cv2.split(crop)[::-1], np.float32)
        planes *= scale
        planes -= offset
        return torch.from_numpy(planes)

    return torch_loader(job, Files(job.paths, load))


def random_crop_filter(width: int, height: int) -> str:
    """RandomResizedCrop and a flip, as FFmpeg filters."""
    left, top, crop_width, crop_height = random_crop(width, height)
    flip = random.choice(["", ",hflip"])
    return f"crop={crop_width}:{crop_height}:{left}:{top},scale=224:224:flags=bilinear{flip}"


def spdl(job: Job) -> Epoch:
    import spdl.io
    import torch
    from spdl.pipeline import PipelineBuilder

    ready()
    torch.set_num_threads(1)
    mean, std = (255 * torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
    centre = "scale=256:256:force_original_aspect_ratio=increase:flags=bilinear,crop=224:224"

    def decode(path: str) -> Any:
        packets = spdl.io.demux_image(path)
        filters = random_crop_filter(packets.width, packets.height) if job.train else centre
        return spdl.io.decode_packets(packets, filter_desc=f"{filters},format=pix_fmts=rgb24")

    def collate(frames: list[Any]) -> Any:
        images = spdl.io.to_torch(spdl.io.convert_frames(frames)).permute(0, 3, 1, 2)
        return images.to(torch.float32, memory_format=torch.contiguous_format).sub_(mean).div_(std)

    def epoch() -> Iterator[tuple[int, ...]]:
        paths = random.sample(job.paths, len(job.paths)) if job.train else job.paths
        builder = PipelineBuilder().add_source(paths).pipe(decode, concurrency=job.cores)
        pipeline = (
            builder.aggregate(BATCH_SIZE).pipe(collate).add_sink(2).build(num_threads=job.cores)
        )
        with pipeline.auto_stop():
            yield from (tuple(images.shape) for images in pipeline)

    return epoch


LOADERS: dict[str, Callable[[Job], Epoch]] = {
    "forkless": functools.partial(image_folder, forkless=True),
    "torch + Pillow": functools.partial(image_folder, forkless=False),
    "torch + v2 + torchcodec": torch_v2,
    "torch + OpenCV": opencv,
    "DALI on CPU": dali,
    "SPDL": spdl,
}
LARGE_LOADERS: dict[str, Callable[[Job], Epoch]] = {
    "forkless with reduced_decode": reduced_decode,
    "the same, without it": LOADERS["forkless"],
    "torch + Pillow's draft mode": pillow_draft,
    "torch + OpenCV": opencv,
}


if __name__ == "__main__":
    serve(LOADERS | LARGE_LOADERS, dict.fromkeys(["train", "val", "large"], (3, 224, 224)))
