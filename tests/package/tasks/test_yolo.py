"""YOLO's label files, letterboxing and mosaics, against Ultralytics."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same, chw, difference, picture
from support.tasks import by_reference, save, write
from torch.utils.data import ConcatDataset, DistributedSampler, Subset, SubsetRandomSampler

import forkless
from forkless import Boxes, DataLoader, Images, Info, Masks, Mosaic, PerBox, Records, SampleError
from forkless import transforms as t

SIZES = [(60, 90), (101, 47), (64, 64), (33, 200), (150, 149), (75, 100)]
ROWS = "0 0.5 0.5 0.25 0.5\n7 0.3 0.35 0.4 0.2\n"


def yolo(root, transform=None, images="images", **options):
    fields = {"image": Images(root / images), "boxes": Boxes(root / "labels", format="yolo")}
    return Records(fields | {"labels": PerBox("class"), "at": Info("index")}, transform, **options)


@pytest.fixture
def root(tmp_path):
    for at, size in enumerate(SIZES):
        save(picture(*size, at), tmp_path / f"images/{at}.png")
        write(tmp_path / f"labels/{at}.txt", ROWS + f"{10 + at} 0.8 0.8 0.3 0.3")
    return tmp_path


ULTRALYTICS = """
    import cv2, numpy as np
    from ultralytics.data.augment import LetterBox, Mosaic
    from ultralytics.data.utils import verify_image_label
    from ultralytics.utils.instance import Instances

    def load(image):
        label = image.replace("images", "labels").rsplit(".", 1)[0] + ".txt"
        _, rows, shape, *_ = verify_image_label((image, label, "", False, 80, 0, 0, False))
        boxes = Instances(rows[:, 1:].copy(), np.zeros((0, 1000, 2)), bbox_format="xywh", normalized=True)
        pixels = cv2.imread(image)[..., ::-1].copy()
        shapes = {"ori_shape": shape, "resized_shape": shape}
        return {"img": pixels, "cls": rows[:, :1], "instances": boxes, "im_file": image, **shapes}

    def out(labels):
        return labels["img"], labels["instances"].bboxes, labels["cls"].ravel()

    images, sizes, mosaics = given
    result = {size: [out(LetterBox(size or load(one)["ori_shape"])(load(one))) for one in images] for size in sizes}

    class Four(list):
        cache, buffer = None, [0]
        get_image_and_label = lambda self, at: load(self[at])

    import random
    for number, (four, centre) in enumerate(mosaics):
        mosaic, draws = Mosaic(Four(four), 64, p=1.0), iter([0, *centre])
        mosaic.get_indexes, random.uniform = lambda: [1, 2, 3], lambda *_: next(draws)
        result["mosaic", number] = out(mosaic(load(four[0])))
"""


def test_labels_letterboxes_and_mosaics_are_ultralytics(root):
    (root / "labels/1.txt").unlink()
    write(root / "labels/2.txt", "")
    write(root / "labels/3.txt", "1.0 0.5 0.5 1e-1 .5\n1 0.5 0.5 0.1 0.5\n")
    turned = Image.Exif()
    turned[0x0112] = 6
    (root / "images/5.png").unlink()
    save(picture(*SIZES[5]), root / "images/5.jpg", exif=turned)
    images = [str(path) for path in sorted((root / "images").iterdir())]

    # These need no resizing, and their corners tell where they meet.
    for at, size in enumerate([(64, 40), (50, 64), (64, 64), (30, 64)]):
        pixels = np.array(picture(*size, at)) | 1
        pixels[-1, -1] = 0, 0, 2 * at
        save(pixels, root / f"four/images/{at}.png")
        write(root / f"four/labels/{at}.txt", f"{at} 0.5 0.5 1 1\n9 0.5 0.5 0.5 0.5\n")
    mosaics = list(DataLoader(Mosaic(yolo(root / "four"), 64), None, seed=0))
    draws = []
    for mosaic in mosaics:
        whole = mosaic["boxes"][mosaic["labels"] != 9]
        four = [str(root / f"four/images/{at}.png") for at in mosaic["labels"] if at != 9]
        draws.append((four, (32 + whole[0].flip(0)[:2]).tolist()))

    theirs = by_reference(root, ULTRALYTICS, (images, [None, (64, 64), (96, 161)], draws))
    for size in (None, (64, 64), (96, 161)):
        dataset = yolo(root, size and t.Letterbox(size))
        for at, (image, boxes, labels) in enumerate(theirs[size]):
            ours = dataset[at]
            assert difference(ours["image"].numpy(), chw(image)).max() <= 1
            assert ours["labels"].tolist() == labels.tolist()
            # It scales boxes by the ratio before the picture's size is rounded.
            np.testing.assert_allclose(ours["boxes"], boxes, atol=0.5 if size else 1e-3)
    for number, ours in enumerate(mosaics):
        image, boxes, labels = theirs["mosaic", number]
        assert np.array_equal(ours["image"], chw(image[32:96, 32:96]))
        boxes = (boxes - 32).clip(0, 64)
        kept = (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
        assert ours["labels"].tolist() == labels[kept].tolist()
        np.testing.assert_allclose(ours["boxes"], boxes[kept], atol=1e-3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\r\n", "\r", " \n\n"])
def test_a_label_file_reads_the_same_however_it_is_saved(root, encoding, ending):
    write(root / "labels/0.txt", ROWS)
    clean = yolo(root)[0]
    write(root / "labels/0.txt", ROWS.replace(" ", "\t", 2).replace("\n", ending).encode(encoding))
    assert_same(yolo(root)[0], clean)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("0 0.5 0.5 0.1", "has 4 numbers"),
        ("0 0.5 0.5 0.1 0.1 0.9", "has 6 numbers"),
        ("0 0.1 0.1 0.5 0.1 0.5 0.5", "has 7 numbers.*Polygons"),
        ("cat 0.5 0.5 0.1 0.1", 'has "cat"'),
        ("0 0,5 0,5 0,1 0,1", 'has "0,5"'),
        ("0 nan 0.5 0.1 0.1", 'has "nan"'),
        ("0.5 0.5 0.5 0.1 0.1", "has the class 0.5"),
        ("0 30 20 10 10", "has the box .* Divide"),
    ],
)
def test_a_bad_line_is_named_with_its_file(root, line, problem):
    write(root / "labels/4.txt", f"{ROWS}\n{line}\n")
    for dataset in (yolo(root), Mosaic(yolo(root), 32)):
        with pytest.raises(SampleError, match=rf"labels/4\.txt.*line 4 {problem}"):
            list(DataLoader(dataset, 6))


def test_labels_are_found_for_a_list_and_for_subfolders_and_a_wrong_folder_is_refused(root):
    expected = yolo(root)[4]["boxes"]
    write(root / "train.txt", "./images/4.png\n./images/0.png\n")
    assert_same(yolo(root, images="train.txt")[0]["boxes"], expected)
    for folder, name in (("images", "4.png"), ("labels", "4.txt")):
        write(root / f"deep/{folder}/a/b/{name}", (root / folder / name).read_bytes())
    save(picture(9, 9), root / "deep/images/a/4.png")
    assert [len(one["boxes"]) for one in yolo(root / "deep")] == [0, 3]
    listed = {"image": Images([root / "images/4.png"] * 2)}
    listed["boxes"] = Boxes([root / "none.txt", root / "labels/4.txt"], format="yolo")
    assert [len(one["boxes"]) for one in Records(listed)] == [0, 3]

    write(root / "other/labels/elsewhere.txt", ROWS)
    with pytest.raises(forkless.Error, match="no file for any of the 6 pictures"):
        yolo(root / "other", images="../images")
    with pytest.raises(ValueError, match="none of its files exists"):
        Records(listed | {"boxes": Boxes([root / "none.txt"] * 2, format="yolo")})
    with pytest.raises(ValueError, match="that of YOLO's files"):
        Records({"image": listed["image"], "boxes": Boxes([[]] * 2), "labels": PerBox("class")})


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Each picture is of one level, which is also its mask's class and its box's."""
    root = tmp_path_factory.mktemp("plain")
    for at in range(40):
        level = np.full(SIZES[at % 6], at, np.uint8)
        save(level, root / f"images/{at:02}.png")
        write(root / f"labels/{at:02}.txt", f"{at} 0.5 0.5 1 1")
    fields = {"image": Images(root / "images"), "mask": Masks(root / "images", fill=114)}
    fields |= {"boxes": Boxes(root / "labels", format="yolo"), "labels": PerBox("class")}
    return Records(fields | {"at": Info("index")})


def test_a_mosaics_images_masks_and_boxes_agree(plain):
    after = t.Compose([t.RandomHorizontalFlip(), t.RandomCrop((40, 50)), t.Resize(60, "nearest")])
    dataset, counts = Mosaic(plain, (48, 64), 0.7, after, scale=(0.4, 1.5)), set()
    loader = DataLoader(dataset, 8, seed=0)
    for batch in loader:
        assert torch.equal(batch["image"][:, 0].long(), batch["mask"])
        for mask, boxes, labels in zip(batch["mask"], batch["boxes"], batch["labels"], strict=True):
            drawn = torch.full_like(mask, 114)
            for (left, top, right, bottom), label in zip(boxes.round().long(), labels, strict=True):
                drawn[top:bottom, left:right] = label
            assert (drawn != mask).float().mean() < 0.04
            counts.add(len(labels))
    assert {1, 4} <= counts
    assert loader.stats()["workers"] == "native"
    dataset.p = 0
    assert all(one["labels"].tolist() in ([one["at"]], []) for one in DataLoader(dataset, None))


def unchanged(record):
    return record


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("transform", [None, unchanged], ids=["native", "python"])
def test_partners_are_only_those_that_the_sampler_may_give(plain, transform, workers):
    def partners(dataset, **options):
        batches = DataLoader(dataset, 4, num_workers=workers, **options)
        return {label for batch in batches for label in torch.cat(batch["labels"]).tolist()}

    even, mosaic = range(0, 40, 2), Mosaic(plain, 32, transform=transform)
    assert partners(mosaic) == set(range(40))
    assert partners(mosaic, sampler=SubsetRandomSampler(even)) == set(even)
    assert partners(mosaic, sampler=DistributedSampler(mosaic, 2, 0, False)) == set(even)
    assert partners(ConcatDataset([Subset(mosaic, even)] * 2)) == set(even)
    of_subset = Mosaic(Subset(Subset(plain, range(39, -1, -1)), range(1, 40, 2)), 32, 1, transform)
    assert partners(of_subset, shuffle=True) == set(even)
    assert {label for one in of_subset for label in one["labels"].tolist()} == set(even)


def test_a_mosaic_is_the_same_with_a_cache_or_a_copy_and_resumes(root):
    dataset = Mosaic(yolo(root, t.Compose([t.Resize(40), t.RandomVerticalFlip()])), 48)

    def loader(dataset=dataset, **options):
        return DataLoader(dataset, 2, shuffle=True, seed=3, **options)

    expected, cached = list(loader()), loader(cache="8MiB")
    for _ in range(2):
        cached.set_epoch(0)
        assert_same(list(cached), expected)
    assert_same(list(loader(pickle.loads(pickle.dumps(dataset)))), expected)
    first, second = loader(), loader()
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert_same(list(second), expected[1:])


def test_what_a_mosaic_cannot_join_is_refused(root):
    with pytest.raises(ValueError, match="ToTensor and the like after it"):
        Mosaic(yolo(root, t.ToTensor()), 32)
    with pytest.raises(ValueError, match="unchanged is not"):
        Mosaic(yolo(root, unchanged), 32)
    with pytest.raises(ValueError, match='cannot join the field "points"'):
        Mosaic(
            Records({"x": Images(root / "images"), "points": forkless.Keypoints([[[1, 1]]] * 6)}),
            32,
        )
    with pytest.raises(TypeError, match="takes Records"):
        Mosaic([1, 2], 32)


@pytest.mark.filterwarnings("ignore:forkless. cannot load")
@pytest.mark.parametrize("name", ["labels/0.txt", "images/0.png"])
def test_a_bad_partner_costs_a_mosaic_nothing(root, name):
    (root / name).write_bytes((root / name).read_bytes()[: 100 if "png" in name else 10])
    for seed in range(8):
        loader = DataLoader(Mosaic(yolo(root), 64), on_error="skip", seed=seed)
        assert [int(batch["at"]) for batch in loader] == [1, 2, 3, 4, 5]
        assert [error.index for error in loader.errors] == [0]


def test_labels_that_are_mostly_misnamed_draw_a_warning(root):
    for at in range(1, 6):
        (root / f"labels/{at}.txt").rename(root / f"labels/{at}.png.txt")
    with pytest.warns(UserWarning, match=r"no file for 5 of the 6 pictures.*labels/1.txt"):
        list(DataLoader(yolo(root)))
