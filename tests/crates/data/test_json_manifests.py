"""JSON Lines and arrays, COCO's JSON, and manifests from other projects."""

import json
import pickle
import time

import pytest
import torch
from support import assert_same
from torchvision.ops import box_convert

from forkless import Coco, DataLoader, ImageList, ManifestError, SampleError, TarShards, VideoList
from forkless import transforms as t

ROWS = [("a/1.jpg", 3), ('é "x",\t.png', 0), ("b c.JPG", 12)]


def samples(dataset):
    root = dataset._source[0].rsplit("/", 1)[0] + "/"
    return [(path.removeprefix(root), label) for path, label in dataset._index]


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "list.jsonl").write_bytes(text.encode(encoding))
    return ImageList(tmp_path / "list.jsonl", **options)


def lines(rows, end="\n", **options):
    return "".join(json.dumps(row, **options) + end for row in rows)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_json_lines_as_tools_write_them(tmp_path, encoding):
    plain = [{"file_name": path, "label": label} for path, label in ROWS] * 30
    rich = [
        {
            "id": at,
            "caption": 'a "cat,"\n' * 9000 * (at < 2),
            "Label": float(label),
            "boxes": [[1, {}]],
            "score": [float("nan"), "NaN\\", -float("inf")],
            "image": path,
        }
        for at, (path, label) in enumerate(ROWS * 30)
    ]
    turned = [dict(reversed(row.items())) if at % 2 else row for at, row in enumerate(plain)]
    for text in [
        lines(plain),
        lines(plain, "\r\n\r\n", ensure_ascii=False).strip(),
        lines(rich, separators=(",", ":")),
        lines(turned),
        json.dumps(plain),
        json.dumps(rich, indent=2),
        json.dumps(ROWS * 30, ensure_ascii=False),
    ]:
        assert samples(read(tmp_path, text, encoding)) == ROWS * 30


def test_an_array_may_be_long_and_hold_only_paths(tmp_path):
    paths = [f"photos/[{at}],}}.jpg" for at in range(60_000)]
    assert samples(read(tmp_path, json.dumps(paths))) == [(path, -1) for path in paths]


def test_a_quoted_cell_of_many_lines_takes_linear_time(tmp_path):
    def seconds(rows, lines):
        text = "path,label,notes\n" + ('a.jpg,1,"' + '""\n' * lines + '"\n') * rows
        start = time.process_time()
        assert len(read(tmp_path, text)) == rows
        return time.process_time() - start

    assert seconds(10, 20_000) < 4 * seconds(100, 2000) + 0.1


def test_keys_are_chosen_by_name(tmp_path):
    text = lines({"image": "a.jpg", "mask": "a.png", "kind": kind, "site": 7} for kind in "ba")
    dataset = read(tmp_path, text, path_column="mask", label_column="kind")
    assert (samples(dataset), dataset.classes) == ([("a.png", 1), ("a.png", 0)], ["a", "b"])
    assert samples(read(tmp_path, lines([{"image": "a.jpg"}]))) == [("a.jpg", -1)]
    with pytest.raises(ManifestError, match=r"line 1.*label_column"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ('{"image": "a.jpg", "label": 1}\n{"image": "b.jpg", "lab', 2, "not a whole JSON object"),
        ('{"label": 1}\n{"image": "b.jpg", "label": 1}', 1, "has no path"),
        ('{"image": "a.jpg", "label": 1}\n\n{"image": "b.jpg", "label": null}', 3, "has no label"),
        ('{"image": "a.jpg", "labels": [1, 2]}', 1, "label is a list.*label_column"),
        ("path,label\na.jpg,1\nTotal,1", 3, "a spreadsheet's sum"),
        ('[{"image": "a.jpg", "label": 1},\n\n {"image": "b.jpg"}]', 3, "has no label"),
        ('[{"image": "a.jpg", "label": 1},\n{"image"', 2, "never closed"),
        ('["a.jpg", "cat"]\n["b.jpg", "dog"]', 2, "more follows the array"),
        ('{\n  "images": [],\n  "annotations": []\n}', 1, "use Coco"),
        ('{"images": [], "annotations": []}', 1, "use Coco"),
        ('{"a": "' + "x" * 2**20 + '"}', 1, "longer than 1 MiB"),
        ('{"a": ' + "[" * 10**5, 1, "not a whole JSON object"),
    ],
    ids=range(12),
)
def test_what_cannot_be_read_has_its_line(tmp_path, text, line, message):
    with pytest.raises(ManifestError, match=message) as error:
        read(tmp_path, text)
    assert error.value.line == line


def annotations():
    boxes = [
        (20, 1, [5, 6, 30.5, 20], 0),
        (7, "3", [1, 2, 3, 4], True),
        (20, 3.0, [50, 9, 40, 30], 0),
    ]
    return {
        "info": {"year": 2017},
        "annotations": [
            {
                "image_id": image,
                "category_id": label,
                "bbox": box,
                "iscrowd": crowd,
                "segmentation": [[1.0] * 8],
            }
            for image, label, box, crowd in boxes
        ],
        "images": [
            {"id": number, "file_name": name}
            for number, name in [(20, "class0/00.jpg"), (9, "class1\\01.jpg"), (7, "class2/02.jpg")]
        ],
        "categories": [{"id": 3, "name": "car"}, {"id": 1, "name": "person"}],
    }


@pytest.mark.parametrize(("encoding", "indent"), [("utf-8", None), ("utf-16", 2)])
def test_coco(photos, tmp_path, encoding, indent):
    (tmp_path / "coco.json").write_text(json.dumps(annotations(), indent=indent), encoding)
    dataset = pickle.loads(pickle.dumps(Coco(tmp_path / "coco.json", photos, t.ToTensor())))
    loader = DataLoader(dataset, 3, unequal="list")
    (batch,) = loader
    assert "Python" not in loader.explain()
    assert dataset.classes == ["", "person", "", "car"]
    assert batch["image_id"].tolist() == [20, 9, 7]
    assert [labels.tolist() for labels in batch["labels"]] == [[1, 3], [], [3]]
    assert [crowd.tolist() for crowd in batch["iscrowd"]] == [[0, 0], [], [1]]
    stated = torch.tensor([[5, 6, 30.5, 20], [50, 9, 40, 30]])
    assert_same(batch["boxes"][0], box_convert(stated, "xywh", "xyxy"))
    assert batch["original_size"].tolist() == [list(image.shape[1:]) for image in batch["image"]]
    (in_python,) = DataLoader(Coco(tmp_path / "coco.json", photos, lambda r: r), 3, unequal="list")
    assert_same(in_python["boxes"], batch["boxes"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda coco: coco["annotations"][0].update(category_id="bus"), "bus, which is not listed"),
        (lambda coco: coco["images"][0].pop("file_name"), "image 20 has no usable file_name"),
        (lambda coco: [a.pop("bbox") for a in coco["annotations"]], "none of its .* has a bbox"),
        (lambda coco: [a.update(bbox=[0.1] * 4) for a in coco["annotations"]], "in pixels"),
        (lambda coco: coco["images"][1].update(id=20), "two images have the id 20"),
        (lambda coco: coco["annotations"][0].update(bbox=[1, 2]), r"line \d+.*not four numbers"),
        (lambda coco: coco["annotations"][0].update(category_id=1.5), "1.5 is not a whole number"),
    ],
)
def test_coco_that_cannot_be_read(tmp_path, change, message):
    change(coco := annotations())
    (tmp_path / "coco.json").write_text(json.dumps(coco, indent=1))
    with pytest.raises(ManifestError, match=message):
        Coco(tmp_path / "coco.json")


def test_images_that_were_resized_after_annotation(photos, tmp_path):
    coco = annotations()
    for image, size in zip(coco["images"], [(60, 130), (126, 256), (None, 0)], strict=True):
        image["height"], image["width"] = size
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    dataset = Coco(tmp_path / "coco.json", photos)
    assert [dataset[at]["image_id"] for at in (0, 2)] == [20, 7]
    with pytest.raises(SampleError, match=r"01\.jpg.*its boxes are for"):
        dataset[1]


def test_a_bad_first_row_is_no_title(tmp_path):
    for first in ("a.jp 0", "x.heic 0", "d/e 0"):
        assert len(read(tmp_path, f"My photos\n{first}\nd/b.jpg 1\nd/c.jpg 2\n")) == 3
    assert read(tmp_path, "x.heic,eel\nb.jpg,cat\n").classes == ["cat", "eel"]
    assert len(read(tmp_path, "file.name,label\nb.jpg,cat\n")) == 1
    with pytest.warns(UserWarning, match="line 1: it names no file"):
        assert len(read(tmp_path, "Train 2024\nb.jpg 1\n")) == 1


def test_other_projects_files(real_data):
    folder = real_data / "manifests"
    names = ["a/1.JPG", "b/2.jpeg", "b/subb/3.jpg"]
    assert samples(ImageList(folder / "mmpretrain/ann.txt")) == list(
        zip(names, [0, 1, 1], strict=True)
    )
    assert samples(ImageList(folder / "mmpretrain/ann_without_labels.txt")) == [
        (n, -1) for n in names
    ]
    assert samples(VideoList(folder / "mmaction2/video_test_list.txt")) == [("test.mp4", 0)] * 2
    assert all(
        sample["image"].shape[0] == 3
        for sample in TarShards(folder / "webdataset/image1.tar", {"jpg": "image"})
    )
    for make, name, message in [
        (VideoList, "mmaction2/video_test_list_multi_label.txt", "line 1.*label_column"),
        (ImageList, "mmpretrain/classes.txt", "line 1.*no line names a picture"),
        (VideoList, "xclip/ucf_101_labels.csv", "line 1.*no line names a video"),
        (TarShards, "webdataset/sample.tgz", "gunzip"),
    ]:
        with pytest.raises(ManifestError, match=message):
            make(folder / name)
