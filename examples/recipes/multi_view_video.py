"""Video classification from several clips and crops, as in V-JEPA's frozen evaluation.

``python multi_view_video.py [FOLDER]``, where ``FOLDER/list.csv`` has ``path label`` on each line.
A batch is ``[clips, labels, indices]``, with ``clips[segment][view]`` and ``indices[segment]``.
"""

from pathlib import Path
from typing import Any

from common import MEAN, STD, main, make_videos

from forkless import DataLoader, VideoList, frames
from forkless import transforms as t


def batches(folder: Path, train: bool = True, **options: Any) -> DataLoader[Any]:
    """Give the training and the validation loader one ``memory_budget=forkless.Budget(size)``."""
    tones = [t.ToTensor(), t.Normalize(MEAN, STD)]
    if train:
        augment = t.TimmAugment("rand-m7-n4-mstd0.5-inc1", "bicubic")
        crop = t.RandomResizedCrop(224, antialias=False)
        erase = t.RandomErasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), "random")
        chain: Any = t.Views([t.Compose([augment, crop, *tones, erase])])
    else:
        chain = t.Compose([t.Resize(224, "opencv_linear"), t.SpreadCrops(224, 3), *tones])
    clips = frames.Clips(2, count=16, step=4, random=True)
    dataset = VideoList(folder / "list.csv", None, clips, chain, layout="CTHW", frame_indices=True)
    return DataLoader(dataset, 2, shuffle=train, on_error="replace", **options)


if __name__ == "__main__":
    main(batches, make_videos)
