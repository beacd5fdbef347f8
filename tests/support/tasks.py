"""Makes small datasets in the layouts that people ship, and runs the libraries that define them."""

import json
import os
import pickle

import numpy as np
from PIL import Image

from support import picture, python
from support.videos import X264, encode


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def make_all(root, count=12):
    """One folder that has the data of every task."""
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "thing"}]}
    for at in range(count):
        height, width = 60 + 7 * at, 160 - 7 * at
        image = picture(height, width, at)
        for folder in ("images/train", "JPEGImages", "art", "small"):
            save(image, root / folder / f"{at}.jpg")
        save(image.resize((4 * width, 4 * height)), root / f"large/{at}.png")
        save(np.asarray(image)[..., 0] // 64, root / f"SegmentationClass/{at}.png")
        write(root / f"labels/train/{at}.txt", f"{at % 3} 0.5 0.5 0.4 0.6\n")
        write(root / f"art/{at}.txt", f"picture {at}\n")
        coco["images"].append({"id": at, "file_name": f"JPEGImages/{at}.jpg"})
        coco["annotations"].append({"image_id": at, "category_id": 1, "bbox": [9, 9, 40, 30]})
    write(root / "instances_train2017.json", json.dumps(coco))
    write(root / "ImageSets/Segmentation/train.txt", "".join(f"{at}\n" for at in range(1, count)))
    (root / "videos").mkdir(exist_ok=True)
    encode(root / "videos/film.mp4", X264, count=100)
    rows = "".join(f"videos/film.mp4,{at},{at + 1.5},{at}\n" for at in range(3))
    write(root / "segments.csv", "path,start,end,label\n" + rows)
    return root


def by_reference(folder, script, given):
    """The `result` of a script, in a process of its own: Ultralytics patches Pillow and OpenCV."""
    file = write(folder / "exchange.pickle", pickle.dumps(given))
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}
    python(
        f"""
        import pathlib, pickle, textwrap
        file = pathlib.Path({str(file)!r})
        given = pickle.loads(file.read_bytes())
        exec(textwrap.dedent({script!r}))
        file.write_bytes(pickle.dumps(result))
        """,
        env=os.environ | offline,
    )
    return pickle.loads(file.read_bytes())
