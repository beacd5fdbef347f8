"""How a pretrained model's answers through forkless compare with those through Pillow.

``top1.py LIST`` takes lines of a JPEG and its ImageNet class; with a folder there are no classes.
It downloads timm's ``resnet18.a1_in1k`` from Hugging Face.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from torchvision import transforms

import forkless


def enlarged(path: Path) -> bytes:
    """At 12 megapixels."""
    with Image.open(path) as image:
        scale = (12e6 / image.width / image.height) ** 0.5
        large = image.convert("RGB").resize([round(side * scale) for side in image.size])
    large.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def samples(source: Path) -> list[tuple[Path, int]]:
    if source.is_dir():
        return [(p, -1) for p in sorted(source.rglob("*")) if p.suffix.lower() in (".jpg", ".jpeg")]
    rows = (line.rsplit(maxsplit=1) for line in source.read_text().splitlines())
    return [(source.parent / name, int(label)) for name, label in rows]


@torch.inference_mode()
def compare(
    model: Any, files: list[tuple[Path, int]], read: Callable[[Path], bytes], side: int
) -> str:
    config = timm.data.resolve_data_config({"input_size": (3, side, side)}, model=model)
    interpolation = transforms.InterpolationMode(config["interpolation"])
    ours = transforms.Compose(
        [
            transforms.Resize(int(side / config["crop_pct"]), interpolation),
            transforms.CenterCrop(side),
            transforms.ToTensor(),
            transforms.Normalize(config["mean"], config["std"]),
        ]
    )
    timms, answers = timm.data.create_transform(**config), []
    for data in (read(path) for path, _ in files):
        inputs = [timms(Image.open(io.BytesIO(data)).convert("RGB"))]
        inputs += [forkless.decode_image(data, ours, reduced_decode=flag) for flag in (False, True)]
        answers.append(model(torch.stack(inputs)).argmax(1))
    classes, labels = torch.stack(answers), torch.tensor([[label] for _, label in files])
    right, same = (classes == labels).sum(0), (classes == classes[:, :1]).sum(0)
    return " | ".join(f"{right[way]} ({same[way]})" for way in range(3))


def main(source: Path) -> None:
    model, files = timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), samples(source)
    print(f"| {len(files)} photos | Pillow | forkless | with `reduced_decode` |\n|---|--:|--:|--:|")
    for name, read, side in [
        ("as they are", Path.read_bytes, 224),
        ("as they are", Path.read_bytes, 128),
        ("enlarged to 12 megapixels", enlarged, 224),
    ]:
        print(f"| {name}, to {side} | {compare(model, files, read, side)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
