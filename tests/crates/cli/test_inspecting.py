"""`forkless check`, `plan` and `preview`."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from support import MIB, PROGRAMS, ROOT, picture, run, step, toml
from support.dense import write_flo
from support.servers import write_tar
from support.videos import X264, encode, numbers_shown

import forkless


def command(*arguments, status=0, **options):
    result = subprocess.run(
        [PROGRAMS / "forkless", *map(str, arguments)], capture_output=True, **options
    )
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout) if "--json" in arguments else result.stdout.decode()


def config(folder, loader=None, /, **dataset):
    (folder / "job.toml").write_text(f"dataset = {toml(dataset)}\nloader = {toml(loader or {})}")
    return folder / "job.toml"


def test_check_lists_each_bad_file_and_writes_the_rest(photos, tmp_path):
    root, library = shutil.copytree(photos, tmp_path / "photos"), tmp_path / "faulty.so"
    subprocess.check_call(
        ["cc", "-shared", "-fPIC", ROOT / "tests/support/faulty_read.c", "-o", library]
    )
    assert command("check", root) == "0 of 24 samples are bad\n"
    for name in ["segfault.jpg", "=1+1.jpg", 'a "b", c.jpg', os.fsdecode(b"\xe9.jpg")]:
        shutil.copy(root / "class0/00.jpg", root / "class1" / name)
    (root / "class1" / os.fsdecode(b"\x1b[2J\xff.jpg")).write_bytes(b"?")
    (root / "class2/broken.jpg").symlink_to("nowhere")
    # Its damage lies below the crop.
    picture(400, 50).save(root / "class2/late.png")
    data = (root / "class2/late.png").read_bytes()
    (root / "class2/late.png").write_bytes(data[:-900] + bytes(400) + data[-500:])
    job = config(tmp_path, folder=root, transforms=[step("CenterCrop", size=8)])
    faulty, good = {"env": os.environ | {"LD_PRELOAD": str(library)}}, root / "class1/good.csv"

    errors = command("check", job, "--json", "-o", good, status=1, **faulty)["errors"]
    names = [os.path.basename(error["path"]) for error in errors]
    assert names == ["\x1b[2J\\xFF.jpg", "segfault.jpg", "broken.jpg", "late.png"]
    assert "SIGSEGV" in errors[1]["reason"]
    text = command("check", job, status=1, **faulty)
    assert text.replace("\n", "").isprintable()
    assert text.endswith("4 of 31 samples are bad\n")

    assert b'\n"./=1+1.jpg",1\n' in good.read_bytes()
    assert command("check", good) == "0 of 27 samples are bad\n"
    assert forkless.ImageList(good).targets == (0,) * 8 + (1,) * 11 + (2,) * 8
    before = good.read_bytes()
    command("check", config(tmp_path, manifest=good), "-o", good, status=1)
    assert good.read_bytes() == before


def test_check_decodes_every_frame_and_tries_the_transforms(tmp_path):
    (tmp_path / "videos").mkdir()
    data = encode(tmp_path / "videos/good.mp4", X264).read_bytes()
    at = data.index(b"moov") - 3000
    (tmp_path / "videos/late.mp4").write_bytes(data[:at] + b"\xff" * 2000 + data[at + 2000 :])
    encode(tmp_path / "videos/small.mp4", X264, 4, (32, 32))
    rule, crop = step("Indices", indices=[0]), step("RandomCrop", size=64)
    job = config(tmp_path, folder="videos", frames=rule, transforms=[crop])
    errors = command("check", job, "--json", status=1)["errors"]
    assert [os.path.basename(error["path"]) for error in errors] == ["late.mp4", "small.mp4"]


@pytest.mark.parametrize("kind", ["images", "videos"])
def test_plan_predicts_the_peak_and_the_smallest_budget(tmp_path, kind):
    if kind == "images":
        paths, more = [tmp_path / f"{at}.jpg" for at in range(6)], {}
        for at, path in enumerate(paths):
            picture(500 + 150 * at, 900).save(path, progressive=at % 2)
    else:
        paths = [encode(tmp_path / f"{at}.mp4", X264, 12, (360 * at, 640 * at)) for at in (1, 2)]
        more = {"frames": step("Segments", count=4), "isolate": False}
    loader = {"batch_size": 16 if kind == "images" else 4, "threads": 2, "shuffle": True}
    steps, paths = [step("RandomResizedCrop", size=224), step("ToTensor")], paths * 16
    (tmp_path / "list.txt").write_text("".join(f"{path}\t{at}\n" for at, path in enumerate(paths)))
    job = config(tmp_path, loader, manifest="list.txt", transforms=steps, **more)
    plan = command("plan", job, "--json")
    assert (plan["sampled"], plan["headers_read"]) == (False, len(paths))

    def measure(**options):
        return run(paths, steps, loader=loader, pixels=False, **options, **more)

    ahead = measure(stall=1500)
    assert ahead.report["peak_bytes"] == pytest.approx(plan["peak_when_ahead_bytes"], rel=0.2)
    assert not measure(budget=plan["smallest_budget_bytes"]).errors
    assert measure(budget=plan["smallest_budget_bytes"] - MIB).errors


def test_plan_says_whether_it_has_sampled(photos, tmp_path):
    (tmp_path / "list.txt").write_text(f"{photos}/class0/00.jpg 0\n" * 1200 + "missing.jpg 0\n")
    assert "a sample of 1000 headers among 1201" in command("plan", tmp_path / "list.txt")
    text = command("plan", tmp_path / "list.txt", "--all", "--memory-budget", "1MiB")
    assert all(words in text for words in ["From every header", "1 cannot be read", "is too small"])


def tiles(source, *arguments):
    sheet = source.with_name("sheet.png")
    samples = command("preview", source, "-o", sheet, "--json", *arguments)["samples"]
    pixels = np.asarray(Image.open(sheet)).astype(int)
    return [[pixels[y : y + h, x : x + w] for x, y, w, h in sample["tiles"]] for sample in samples]


def test_preview_shows_the_pixels_before_normalising(photos, tmp_path):
    steps = [
        step("Resize", size=[256, 256]),
        step("ToTensor"),
        step("Normalize", mean=[0.1, 0.5, 0.9], std=0.2),
    ]
    shown = tiles(config(tmp_path, folder=photos, transforms=steps, dtype="float16", layout="HWC"))
    expected = Image.open(photos / "class0/03.jpg").resize((256, 256), Image.Resampling.BILINEAR)
    assert len(shown) == 12
    assert np.array_equal(shown[1][0], expected)


def test_preview_shows_a_clips_frames_in_order(tmp_path):
    (tmp_path / "videos").mkdir()
    encode(tmp_path / "videos/a.mp4", X264)
    job = config(
        tmp_path, folder="videos", frames=step("Indices", indices=[7, 3, 50]), layout="CTHW"
    )
    assert numbers_shown(np.stack(tiles(job)[0])) == [7, 3, 50]


def test_preview_shows_masks_and_flow_that_are_out_of_place(tmp_path):
    scene, classes = np.asarray(picture(256, 256)), np.zeros((256, 256), np.uint8)
    classes[50:100, 80:200] = 3
    for name, shift in [("right", 9), ("wrong", -9)]:
        for ending, values in [("1", scene), ("2", np.roll(scene, 9, 1)), ("m", classes)]:
            Image.fromarray(values).save(tmp_path / f"{name}_{ending}.png")
        write_flo(tmp_path / f"{name}_f.flo", np.full((256, 256, 2), [shift, 0], np.float32))
    kinds = {"1.png": "Images", "2.png": "Images", "m.png": "Masks", "f.flo": "Flows"}
    fields = [{"name": name, "type": kind, "files": f"*_{name}"} for name, kind in kinds.items()]
    fields[3] |= {"scale": 0.05, "valid": "valid"}
    right, wrong = tiles(config(tmp_path, fields=fields))
    first, _, mask, directions, pulled_back = right
    assert np.abs(mask - first / 2)[classes == 0].mean() < 2
    assert np.abs(mask - first / 2)[classes == 3].mean() > 30
    assert (directions == [255, 0, 0]).all()
    assert np.array_equal(pulled_back[:, :240], scene[:, :240])
    assert np.abs(wrong[4] - scene)[:, 20:].mean() > 5


def test_preview_outlines_boxes(tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("RGB", (256, 128)).save(tmp_path / "images/a.png")
    box = {"image_id": 1, "category_id": 1, "bbox": [16, 32, 64, 48]}
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [box]}
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    flip = step("RandomHorizontalFlip", p=1)
    ((tile,),) = tiles(config(tmp_path, coco="coco.json", root="images", transforms=[flip]))
    rows, columns = np.nonzero(tile.any(2))
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == [176, 32, 240, 80]
    assert tiles(tmp_path / "coco.json", "--root", tmp_path / "images")[0][0].any()


def test_completions_and_examples():
    script = (
        command("completions", "bash")
        + '\nCOMP_WORDS=(forkless plan --al) COMP_CWORD=2; _forkless forkless --al plan; echo "$COMPREPLY"'
    )
    assert subprocess.check_output(["bash"], input=script, text=True) == "--all\n"
    for name in ("bench", "check", "plan", "preview", "completions"):
        assert f"forkless {name} " in command(name, "--help").split("Examples:")[1]


def test_a_pattern_of_shards_needs_no_config(photos, tmp_path):
    for number, path in enumerate(sorted(photos.glob("*/*"))[:3]):
        write_tar(tmp_path / f"part-{number}.tar", [("a.jpg", path.read_bytes())])
    assert command("check", "part-{0..1}.tar::part-2.tar", "--json", cwd=tmp_path)["samples"] == 3
    assert command("plan", tmp_path / "part-0.tar", "--json")["samples"] == 1


def test_preview_draws_cocos_masks(photos, tmp_path):
    thing = {"image_id": 1, "category_id": 1, "bbox": [5, 5, 40, 40]}
    thing["segmentation"] = [[5, 5, 45, 5, 45, 45]]
    lists = {"images": [{"id": 1, "file_name": "class0/00.jpg"}], "annotations": [thing]}
    (tmp_path / "coco.json").write_text(json.dumps(lists))
    sheets = []
    for masks in (False, True):
        dataset = {"coco": "coco.json", "root": photos, "masks": masks}
        (tmp_path / "a.toml").write_text(f"dataset = {toml(dataset)}")
        command("preview", tmp_path / "a.toml", "-o", tmp_path / "sheet.png")
        sheets.append(np.asarray(Image.open(tmp_path / "sheet.png")))
    assert not np.array_equal(*sheets)
