"""CSV, JSON Lines and DataFrames as tables, against pandas."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import assert_same, chw, picture

import forkless
from forkless import DataLoader, Images, Table

SHEET = pd.DataFrame(
    {
        "id": ["007", "010", "0a1"],
        "number": [7, 10, 11],
        "caption": ['a "cat", asleep', "# 1 dog\nrunning", "café"],
        "cat": [1, 0, 1],
        "kg": [0.5, math.nan, -2e3],
        "seen": [True, False, True],
    }
)
COLUMNS = {
    "image": Images("train/{id}.png"),
    "caption": "caption",
    "y": ["cat", "kg"],
    "cat": "cat",
    "seen": "seen",
}
WRITERS = {
    "a.csv": lambda path: SHEET.to_csv(path),
    "excel.csv": lambda path: SHEET.to_csv(
        path, index=False, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "a.tsv": lambda path: SHEET.to_csv(path, index=False, sep="\t", encoding="utf-16", na_rep="NA"),
    "titled.csv": lambda path: path.write_text(
        "Pets of 2020\n\n" + SHEET.to_csv(index=False) + ",,,\n"
    ),
    "captions-first.csv": lambda path: SHEET.set_index("caption").to_csv(path),
    "a.jsonl": lambda path: SHEET.to_json(path, orient="records", lines=True),
    "a.json": lambda path: path.write_text(json.dumps(SHEET.to_dict("records"), indent=1)),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "train").mkdir()
    for seed, name in enumerate(SHEET["id"]):
        picture(8, 9, seed).save(tmp_path / f"train/{name}.png")
    return tmp_path


def check(table, folder):
    (batch,) = DataLoader(table, 3)
    pictures = [chw(Image.open(folder / f"train/{name}.png")) for name in SHEET["id"]]
    assert np.array_equal(batch["image"], pictures)
    assert batch["caption"] == SHEET["caption"].tolist()
    torch.testing.assert_close(
        batch["y"],
        torch.tensor(SHEET[["cat", "kg"]].to_numpy("float32")),
        rtol=0,
        atol=0,
        equal_nan=True,
    )
    assert_same(
        [batch["cat"], batch["seen"]], [torch.tensor([1, 0, 1]), torch.tensor([True, False, True])]
    )


@pytest.mark.parametrize("name", WRITERS)
def test_a_sheet_gives_its_labels_targets_and_captions(folder, name):
    WRITERS[name](folder / name)
    check(Table(folder / name, COLUMNS), folder)


def test_a_frame_does_too_whatever_its_index_and_its_other_columns(folder):
    frame = SHEET.assign(other=[object()] * 3, id=SHEET["id"].astype("category")).set_axis(
        [9, 3, 5]
    )
    check(Table(frame, COLUMNS, root=folder), folder)
    paths = [folder / f"train/{name}.png" for name in SHEET["id"]]
    check(Table(frame.assign(path=paths), COLUMNS | {"image": Images("path")}), folder)


def test_a_template_keeps_the_zeros_of_an_id_and_can_add_them(folder):
    (folder / "a.csv").write_text("id,number\n007,7\n010,10\n")
    for template in ("train/{id}.png", "train/{number:03d}.png"):
        row = Table(folder / "a.csv", {"path": forkless.Info("path"), "image": Images(template)})[1]
        assert row["path"] == str(folder / "train/010.png")


def test_metadata_beside_pictures_gives_what_imagefolder_does(folder):
    import datasets

    rows = [
        {"file_name": f"{name}.png", "tags": [at, 1], "text": name}
        for at, name in enumerate(SHEET["id"])
    ]
    (folder / "train/metadata.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    chosen = Table(folder / "train", {"a": "image", "b": Images("image"), "text": "text"})[1]
    assert_same([chosen["a"], chosen["b"]], [Table(folder / "train")[1]["image"]] * 2)
    with pytest.raises(ValueError, match=r"transform has no effect.*Images\("):
        Table(folder / "train", ["file_name"], forkless.transforms.Resize(8))
    theirs = datasets.load_dataset(
        "imagefolder", data_dir=folder / "train", cache_dir=folder / "cache", split="train"
    )
    assert_same(
        [*DataLoader(Table(folder / "train"), 3)],
        [*torch.utils.data.DataLoader(theirs.with_format("torch"), 3)],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n1,2,3\n", "line 3: it has 3 cells"),
        ('a,b\n1,"2\n3,4\n', "line 2: a quote is never closed"),
        ("a,a\n1,2\n", 'two columns named "a"'),
        ('{"a": 1}\n{"a": \n', "line 2: it is not a whole JSON object"),
        ("\n\n", "it is empty"),
    ],
)
def test_a_broken_sheet_names_its_line(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(forkless.ManifestError, match=f"a.csv.*{message}"):
        Table(tmp_path / "a.csv")


def test_json_lines_keep_infinities_and_are_not_taken_for_csv_after_a_remark(tmp_path):
    values = [math.inf, 0.5, -math.inf]
    lines = "".join(json.dumps({"id": "a", "x": value}) + "\n" for value in values)
    for text in (lines, f"# exported\n{lines}", f"```json\n{lines}```\n"):
        (tmp_path / "a.jsonl").write_text(text)
        assert next(iter(DataLoader(Table(tmp_path / "a.jsonl"), 3)))["x"].tolist() == values
    (tmp_path / "a.jsonl").write_text(f"// exported\n{lines}")
    with pytest.raises(forkless.ManifestError, match="line 1: it is not a whole JSON object"):
        Table(tmp_path / "a.jsonl")


def test_a_missing_whole_number_is_a_bad_sample_and_a_long_id_stays_text(tmp_path):
    (tmp_path / "a.csv").write_text("label,id\n1,123456789012345678901\n,5\n")
    table = Table(tmp_path / "a.csv")
    assert table[0] == {"label": 1, "id": "123456789012345678901"}
    with pytest.raises(forkless.SampleError, match=r'a.csv.*column "label" in line 3 is empty'):
        table[1]
