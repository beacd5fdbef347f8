"""Writes the fixtures of a release: `python tests/release/record.py NAME`, with it installed.

Fixtures of earlier releases are never written again. The input files are made only if absent.
"""

import json
import lzma
import os
import pickle
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import released
from PIL import Image
from support import picture
from support.dense import write_flo
from support.servers import serving, write_tar


def make_files(root):
    names = [f"class{at % 3}/{at}.jpg" for at in range(12)]
    for at, name in enumerate(names):
        (root / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        exif = Image.Exif()
        exif[0x112] = 1 + at % 8
        picture(30 + at, 44 - at, at).save(root / "photos" / name, quality=40, exif=exif)
    (root / "dense").mkdir()
    for at in range(4):
        pixels = np.asarray(picture(20, 24, at))
        Image.fromarray(pixels & 0xF0).save(root / f"dense/{at}_image.png")
        Image.fromarray(pixels[..., 0] // 64).save(root / f"dense/{at}_mask.png")
        write_flo(root / f"dense/{at}_flow.flo", pixels[..., :2] // 32 - 3.0)
        np.save(root / f"dense/{at}_array.npy", pixels[0, :3].astype(">i2"))
    for video in range(2):
        (root / f"frames/class{video}/take").mkdir(parents=True)
        for at in range(6):
            picture(18, 20, 9 * video + at).save(root / f"frames/class{video}/take/{at}.jpg")
    for shard in range(2):
        members = []
        for at in range(5 * shard, 5 * shard + 5):
            members.append((f"{at}.jpg", (root / "photos" / names[at]).read_bytes()))
            members += [(f"{at}.cls", b"%d" % at), (f"{at}.txt", f"café {at}".encode())]
        write_tar(root / f"part-{shard}.tar", members)

    rows = [(f"photos/{name}", f"kind {at % 5}") for at, name in enumerate(names)]
    table = "".join(f'{label};"{path}"\n' for path, label in rows)
    (root / "list.csv").write_text(f"Label;File\n{table}")
    lines = [json.dumps({"file": path, "label": label}) + "\n" for path, label in rows]
    (root / "list.jsonl").write_text("".join(lines))
    some_missing = [f"photos/{'no' * (at % 4 == 1)}{name} {at}\n" for at, name in enumerate(names)]
    (root / "with-missing.txt").write_text("".join(some_missing))
    coco = {
        "images": [{"id": 10 + at, "file_name": name} for at, name in enumerate(names[:5])],
        "annotations": [
            {"image_id": 10 + at % 4, "category_id": 1 + at % 2, "bbox": [at, 2, 15, 20]}
            for at in range(7)
        ],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    }
    (root / "coco.json").write_text(json.dumps(coco))


def record(target, folder):
    results = {"batches": {name: released.two_epochs(name) for name in released.PIPELINES}}
    results["states"] = {
        name: [
            {"state": state, "resumed": released.resumed(name, state)}
            for state in released.saved_states(name)
        ]
        for name in released.ORDERS
    }
    objects = released.objects_to_pickle()
    (target / "objects.pickle").write_bytes(pickle.dumps(objects))
    results["pickles"] = released.use_pickled(objects)
    datasets = released.datasets_to_pickle()
    (target / "datasets.pickle").write_bytes(pickle.dumps(datasets))
    results["datasets"] = released.describe_datasets(datasets)
    results["indexes"] = {}
    with serving(folder) as server:
        for kind in ("manifest", "shards"):
            os.environ["FORKLESS_INDEX_DIR"] = str(folder / kind)
            results["indexes"][kind] = released.indexed(kind, server.url)
            (index,) = (folder / kind).glob("*.index")
            (target / f"{kind}.index.xz").write_bytes(lzma.compress(index.read_bytes()))
    results["configs"] = {
        config.name: released.of_config(config) for config in sorted(folder.glob("*.toml"))
    }
    (target / "results.json.xz").write_bytes(lzma.compress(json.dumps(results).encode()))


if __name__ == "__main__":
    if not (released.FIXTURES / "files/photos").exists():
        make_files(released.FIXTURES / "files")
    (target := released.FIXTURES.resolve() / sys.argv[1]).mkdir()
    with tempfile.TemporaryDirectory() as folder:
        released.copy_files(folder)
        os.chdir(folder)
        record(target, Path(folder))
