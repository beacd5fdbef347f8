"""Whether a pretrained model answers the same through forkless as through Pillow: ``top1.py FOLDER``.

It downloads timm's ``resnet18.a1_in1k`` from Hugging Face.
"""

import sys
from pathlib import Path

import timm
import torch
from torchvision import transforms
from torchvision.datasets.folder import pil_loader

import forkless


@torch.inference_mode()
def main(folder: Path) -> None:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    config = timm.data.resolve_data_config(model=model)
    side = config["input_size"][-1]
    native = [
        transforms.Resize(
            int(side / config["crop_pct"]), transforms.InterpolationMode(config["interpolation"])
        ),
        transforms.CenterCrop(side),
        transforms.ToTensor(),
        transforms.Normalize(config["mean"], config["std"]),
    ]
    ours, timms = transforms.Compose(native), timm.data.create_transform(**config)
    paths = [p for p in sorted(folder.rglob("*")) if p.suffix.lower() in (".jpg", ".jpeg")]
    same = 0
    for path in paths:
        classes = model(
            torch.stack([forkless.decode_image(path, ours), timms(pil_loader(path))])
        ).argmax(1)
        same += int(classes[0] == classes[1])
    print(f"The top-1 class is the same on {same} of {len(paths)} photos.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
