"""Millions of crops from one list, as mmpretrain's ``CustomDataset`` gives them.

``python many_crops.py [FOLDER]``, where ``FOLDER/list.txt`` has ``path label`` on each line.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import main, make_photos

from forkless import DataLoader, Images, Info, Records
from forkless import transforms as t


class Batches:
    def __init__(self, folder: Path, **options: Any) -> None:
        about = {name: Info(name) for name in ("index", "path", "label", "original_size")}
        chain = t.Compose([t.Resize((256, 256), "opencv_linear"), t.ToBgr()])
        dataset = Records({"inputs": Images(folder / "list.txt"), **about}, chain, exif=True)
        self.loader: DataLoader[Any] = DataLoader(dataset, 128, **options)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.loader:
            numbers = (batch[name].tolist() for name in ("index", "label", "original_size"))
            samples = [
                {"sample_idx": index, "img_path": path, "gt_label": label, "ori_shape": tuple(size)}
                for path, index, label, size in zip(batch["path"], *numbers, strict=True)
            ]
            yield {"inputs": batch["inputs"], "data_samples": samples}


if __name__ == "__main__":
    main(Batches, make_photos)
