"""Clips for video-text training, as in X-CLIP.

``python video_text.py [FOLDER]``, where ``FOLDER/list.csv`` has ``path label`` on each line.
"""

from pathlib import Path
from typing import Any

import numpy as np
from common import MEAN, STD, main, make_videos

from forkless import DataLoader, Records, VideoList, Videos, frames
from forkless import transforms as t


def batches(
    folder: Path, train: bool = True, three_crops: bool = False, **options: Any
) -> DataLoader[Any]:
    """With ``three_crops``, ``imgs`` is a list with a batch of each."""
    steps: list[Any] = [t.Resize(224 if three_crops else 256, "opencv_linear", round=True)]
    if train:
        steps += [
            t.MultiScaleCrop(224, interpolation="opencv_linear"),
            t.RandomHorizontalFlip(),
            t.RandomApply([t.EachFrame([t.ColorJitter(0.4, 0.4, 0.2, 0.1)])], 0.8),
            t.RandomGrayscale(0.2),
        ]
    else:
        steps += [t.SpreadCrops(224, 3) if three_crops else t.CenterCrop(224, floor=True)]
    videos = VideoList(folder / "list.csv", root=folder)
    fields = {
        "imgs": Videos(videos, frames.Segments(8, random=train)),
        "label": np.array(videos.targets)[:, None],
    }
    dataset = Records(fields, t.Compose([*steps, t.ToTensor(), t.Normalize(MEAN, STD)]))
    # A video that crashes the decoder is then an error that names it.
    return DataLoader(dataset, 4, shuffle=train, isolate=True, **options)


if __name__ == "__main__":
    main(batches, make_videos)
