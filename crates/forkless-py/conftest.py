"""The files that the docstrings' examples read."""

import json
import tarfile
from pathlib import Path

import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def example_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ["photos/cats", "photos/dogs", "masks", "videos/run/first"]:
        Path(folder).mkdir(parents=True)
        for name in "01":
            Image.new("L", (60, 40)).save(
                f"{folder}/{name}.{'png' if folder == 'masks' else 'jpg'}"
            )
    rows = [f"photos/{kind}/{at}.jpg {kind}\n" for kind in ("cats", "dogs") for at in "01"]
    Path("photos.txt").write_text("".join(rows))
    Path("sheet.csv").write_text("id,old,kg\n0,1,4\n1,0,2.5\n")
    Path("videos.txt").write_text("videos/run/first 0\n")
    for name in "01":
        Path("label").write_text(name)
        with tarfile.open(f"train-{name}.tar", "w") as shard:
            shard.add(f"photos/cats/{name}.jpg", f"{name}.jpg")
            shard.add("label", f"{name}.cls")
    coco = {
        "images": [{"id": 1, "file_name": "cats/0.jpg"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 10]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    Path("coco.json").write_text(json.dumps(coco))
