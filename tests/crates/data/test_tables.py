"""Parquet and Arrow files, against what `datasets` makes of the same rows."""

import itertools
import json
import os
import pickle
import random
import subprocess
import sys

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from support import MIB, PROGRAMS, ROOT, assert_same, chw, picture, python, settle
from support.servers import SECRET, Reply, environment, serving
from support.tables import PARQUET, dataset_of, encoded, table_of, write_arrow, write_parquet
from support.videos import X264, encode

import forkless
from forkless import DataLoader, Table
from forkless import transforms as t


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return dataset_of(40, tmp_path_factory.mktemp("paths"))


@pytest.fixture(scope="module")
def expected(source):
    return list(source.cast_column("image", datasets.Image(mode="RGB")).with_format("torch"))


def check_rows(table, expected):
    loader = DataLoader(table, 1, num_workers=2)
    for batch, row in zip(loader, expected, strict=True):
        assert_same({name: values[0] for name, values in batch.items()}, row)
    assert loader.stats()["workers"] == "native"


def labels_of(loader):
    return [label for batch in loader for label in batch["label"].tolist()]


def dots(count):
    """Each picture's one pixel says which row it is."""
    return [b"P6 1 1 255 " + at.to_bytes(3, "big") for at in range(count)]


@pytest.mark.parametrize("layout", PARQUET)
def test_parquet_gives_the_rows_of_datasets(source, expected, layout, tmp_path):
    table = Table(write_parquet(tmp_path / "a.parquet", source.data.table, layout))
    check_rows(table, expected)
    assert table.classes == ["cat", "dog", "é"]
    assert_same(table[-1]["image"], expected[-1]["image"])


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_does_too(source, expected, new, tmp_path):
    check_rows(Table(write_arrow(tmp_path / "a.arrow", source.data.table, new)), expected)


def test_what_datasets_itself_saves(source, expected, tmp_path):
    source.save_to_disk(tmp_path / "saved", num_shards=3)
    # It leaves a cache file in the folder, which is no part of the table.
    datasets.load_from_disk(tmp_path / "saved").filter(lambda row: row["seen"])
    check_rows(Table(tmp_path / "saved"), expected)
    for at in range(2):
        source.shard(2, at).to_parquet(tmp_path / f"train-{at}.parquet")
    for files in ("train-*.parquet", "train-{0..1}.parquet"):
        check_rows(pickle.loads(pickle.dumps(Table(tmp_path / files))), expected)


def test_columns_are_chosen_renamed_and_stacked(source, expected):
    columns = {"x": "image", "y": ["score", "id"], "flags": ["seen"], "at": forkless.Info("index")}
    batch = next(iter(DataLoader(Table(source, columns, t.Resize((8, 8))), 3)))
    assert (batch["x"].shape, batch["x"].dtype) == ((3, 3, 8, 8), torch.uint8)
    assert_same(batch["y"], torch.tensor([[at / 7, at] for at in range(3)]))
    assert_same(batch["flags"], torch.tensor([[True], [False], [False]]))
    assert batch["at"].tolist() == [0, 1, 2]
    assert_same(Table(source, ["caption", "id"])[1], {"caption": expected[1]["caption"], "id": 1})


def test_structs_give_their_fields_and_what_cannot_load_is_named(tmp_path):
    objects = [{"box": [[1.0, 2.0]] * count, "kind": [7] * count} for count in (2, 0)]
    columns = {
        "objects": objects,
        "when": pa.array([1, 2], pa.timestamp("s")),
        "words": [["a"], []],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match=r'\["when", "words"\].* are left out'):
        (batch,) = DataLoader(Table(tmp_path / "a.parquet"), 2)
    found = {name: [one.tolist() for one in values] for name, values in batch.items()}
    assert found == {"objects.box": [[[1, 2], [1, 2]], []], "objects.kind": [[7, 7], []]}
    for name, remedy in [("objects", '"objects.box"'), ("when", "Leave it out")]:
        with pytest.raises(forkless.ManifestError, match=f"a.parquet.*{remedy}"):
            Table(tmp_path / "a.parquet", [name])


def test_a_mask_follows_its_image_and_labels_are_mixed(tmp_path):
    grey = picture(40, 60).convert("L")
    files = [encoded(grey, "PNG")] * 4
    pq.write_table(
        pa.table({"jpg": files, "seg": files, "label": [0, 1, 2, 1]}), tmp_path / "a.parquet"
    )
    columns = {"image": "jpg", "mask": forkless.Masks("seg")}
    row = Table(tmp_path / "a.parquet", columns, t.RandomCrop(20))[0]
    assert_same(row["image"][0].long(), row["mask"])
    loader = DataLoader(
        Table(tmp_path / "a.parquet", ["jpg", "label"], t.ToTensor()), 4, mix=t.MixUp(num_classes=3)
    )
    (batch,) = loader
    assert loader.stats()["workers"] == "native"
    assert torch.allclose(batch["label"].sum(0), torch.tensor([1.0, 2.0, 1.0]))


@pytest.mark.parametrize("layout", ["datasets 4.0", "zstd", None])
def test_videos_give_the_frames_of_their_files(layout, tmp_path):
    encode(tmp_path / "a.mp4", X264)
    cells = [
        {"bytes": (tmp_path / "a.mp4").read_bytes(), "path": None},
        {"bytes": None, "path": str(tmp_path / "a.mp4")},
    ]
    source = datasets.Dataset.from_dict({"clip": cells}).cast_column(
        "clip", datasets.Video(decode=False)
    )
    source = write_parquet(tmp_path / "a.parquet", source.data.table, layout) if layout else source
    (batch,) = DataLoader(Table(source, frames=forkless.frames.Indices([1, 9])), 2, num_workers=2)
    assert_same(batch["clip"], torch.stack([forkless.decode_video(tmp_path / "a.mp4", [1, 9])] * 2))


@pytest.mark.parametrize("layout", ["datasets 4.0", "pages of version 2", "no statistics", "gzip"])
def test_bad_cells_are_bad_samples(layout, tmp_path):
    files, labels = dots(30), list(range(30))
    files[3], files[11], files[12], labels[20] = None, b"not a picture", b"", None
    table = Table(write_parquet(tmp_path / "a.parquet", table_of(files, labels), layout))
    batches = list(DataLoader(table, 4, on_error="skip", cache="1MiB"))
    assert labels_of(batches) == [at for at in range(30) if at not in (3, 11, 12, 20)]
    assert all(batch["image"][:, 2, 0, 0].tolist() == batch["label"].tolist() for batch in batches)
    for at, message in [
        (3, '"image" in row 3 is empty'),
        (11, r"image\[11\]"),
        (20, '"label" in row 20'),
    ]:
        with pytest.raises(forkless.SampleError, match=f"a.parquet.*{message}"):
            table[at]


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_a_cut_or_damaged_file_is_an_error_that_names_it(source, kind, tmp_path):
    path, table = tmp_path / f"a.{kind}", source.remove_columns("grid").data.table.slice(0, 3)
    whole = (
        write_arrow(path, table, rows=2)
        if kind == "arrow"
        else write_parquet(path, table, "datasets 4.0")
    ).read_bytes()
    for length in [*range(9, len(whole), 997), len(whole) - 8, len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(forkless.ManifestError, match=f'a.{kind}": it is cut short'):
            Table(path)
    rng, failures = random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.choice([rng.randrange(2500), -rng.randrange(1, 2500)])] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            Table(path, ["image", "caption", "tokens"])[2]
        except forkless.Error as error:
            failures += 1
            assert f"a.{kind}" in str(error)  # noqa: PT017
            assert "panicked" not in str(error)  # noqa: PT017
    assert failures


def test_other_mistakes_name_the_file_the_cause_and_the_remedy(source, tmp_path):
    (tmp_path / "picture.parquet").write_bytes(encoded(picture(9, 9)))
    (tmp_path / "pointer.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "empty.arrow").touch()
    pyarrow.feather.write_feather(table_of(dots(3)), tmp_path / "packed.arrow", "lz4")
    pq.write_table(table_of(dots(3)), tmp_path / "two-0.parquet")
    pq.write_table(table_of(dots(3)).drop("label"), tmp_path / "two-1.parquet")
    datasets.DatasetDict(train=source.select([0])).save_to_disk(tmp_path / "splits")
    for name, columns, message in [
        ("picture.parquet", None, "picture.parquet.*neither Parquet nor Arrow"),
        ("pointer.parquet", None, "pointer.parquet.*git lfs pull"),
        ("empty.arrow", None, "empty.arrow.*is empty"),
        ("packed.arrow", None, "packed.arrow.*uncompressed"),
        ("absent.parquet", None, "absent.parquet.*No such file"),
        ("absent-*.parquet", None, "no file matches"),
        ("two-0.parquet", ["lable"], r'two-0.parquet.*no column "lable".*\["image", "label"\]'),
        ("two-0.parquet", {"y": ["label", "image"]}, 'two-0.parquet.*"image" cannot be stacked'),
        ("two-*.parquet", None, 'two-1.parquet.*no column "label"'),
        ("splits", None, r'splits.*\["train"\]'),
        (".", None, "Give a pattern"),
    ]:
        with pytest.raises(forkless.ManifestError, match=message):
            Table(tmp_path / name, columns)


def test_a_touched_file_still_loads_and_a_rewritten_one_stops_the_run(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", table_of(dots(9)), "datasets 4.0")
    loader = DataLoader(Table(path), 3, on_error="skip")
    os.utime(path, (1, 1))
    assert labels_of(loader) == list(range(9))
    write_parquet(path, table_of(dots(9), list(range(1, 10))), "datasets 4.0")
    with pytest.raises(forkless.Error, match="has changed since it was indexed"):
        list(loader)


@pytest.mark.parametrize("layout", ["datasets 4.0", "zstd"])
def test_a_sorted_table_mixes_divides_and_resumes_whatever_the_budget(layout, tmp_path):
    pq.write_table(
        table_of(dots(3200)), tmp_path / "a.parquet", **PARQUET[layout] | {"row_group_size": 32}
    )

    def loader(**options):
        return DataLoader(Table(tmp_path / "a.parquet"), 64, True, seed=1, num_workers=2, **options)

    batches = list(first := loader())
    order = labels_of(batches)
    assert sorted(order) == list(range(3200))
    assert order != labels_of(first)
    assert all(len(set((batch["label"] // 32).tolist())) >= 40 for batch in batches)
    pixels = torch.cat([batch["image"] for batch in batches]).flatten(1).long()
    assert (256 * pixels[:, 1] + pixels[:, 2]).tolist() == order
    assert labels_of(loader(memory_budget="2MiB")) == order
    ranks = [labels_of(loader(rank=rank, world_size=2)) for rank in range(2)]
    assert sorted(ranks[0] + ranks[1]) == list(range(3200))
    interrupted, resumed = loader(), loader()
    taken = labels_of(itertools.islice(stream := iter(interrupted), 7))
    resumed.load_state_dict(interrupted.state_dict())
    del stream
    assert taken + labels_of(resumed) == order


MEASURE = """
import json, sys
sys.modules["torch"] = None
import forkless
def figure(file, name):
    return int(open("/proc/self/" + file).read().split(name)[1].split()[0])
before = figure("status", "VmRSS:")
table = forkless.Table(sys.argv[1], None, forkless.transforms.CenterCrop(8))
read = figure("io", "rchar:")
try:
    loader = forkless.DataLoader(table, 16, True, num_workers=2, memory_budget=sys.argv[2], output="numpy")
    result = sorted(int(label) for batch in loader for label in batch["label"])
except forkless.BudgetError as error:
    result = str(error)
print(json.dumps([result, figure("status", "VmHWM:") - before << 10, figure("io", "rchar:") - read]))
"""


@pytest.fixture(scope="module")
def noise():
    """120 MB, in 600 pictures that nothing compresses."""
    rng = np.random.default_rng(0)
    return table_of([b"P6 256 256 255 " + rng.bytes(3 << 16) for _ in range(600)])


@pytest.mark.parametrize("layout", ["snappy", "none", "arrow", "small pages", "zstd"])
def test_one_page_or_batch_of_120_mb_loads_in_32_mib_or_is_refused(noise, layout, tmp_path):
    path = tmp_path / "a.table"
    if layout == "arrow":
        write_arrow(path, noise, rows=None)
    elif layout == "small pages":
        pq.write_table(noise, path, compression="zstd", row_group_size=3)
    else:
        pq.write_table(noise, path, compression=layout, dictionary_pagesize_limit=1 << 30)
    budget = 160 if layout == "small pages" else 32
    result, grown, read = json.loads(python(MEASURE, path, f"{budget}MiB").stdout)
    assert grown < (budget + 18) * MIB
    if layout == "zstd":
        assert "a.table/image[" in result
    else:
        assert result == list(range(600))
        assert read < 1.35 * path.stat().st_size
    path.unlink()


@pytest.mark.filterwarnings("error:.*decoded many times")
def test_small_pages_among_large_ones_give_no_warning(tmp_path):
    rows = table_of([encoded(picture(8, 8)) + b"%d" % at for at in range(3000)])
    with pq.ParquetWriter(tmp_path / "a.parquet", rows.schema, compression="zstd") as writer:
        for start in range(0, 3000, 100):
            writer.write_table(rows[start : start + 98])
            writer.write_table(rows[start + 98 : start + 100])
    for seed in range(4):
        loader = forkless.DataLoader(Table(tmp_path / "a.parquet"), 64, True, seed=seed)
        assert sum(len(batch["image"]) for batch in loader) == 3000


def test_pages_that_do_not_all_fit_are_decoded_again_with_a_warning(noise, tmp_path):
    pq.write_table(noise, tmp_path / "a.parquet", compression="zstd", row_group_size=20)
    table = Table(tmp_path / "a.parquet", None, t.CenterCrop(8))
    with pytest.warns(UserWarning, match="a.parquet.*decoded many times"):
        assert sorted(labels_of(DataLoader(table, 16, True, memory_budget="32MiB"))) == list(
            range(600)
        )


def test_a_saved_index_holds_long_cells_and_follows_its_file(tmp_path, monkeypatch):
    monkeypatch.setenv("FORKLESS_INDEX_DIR", str(tmp_path / "indexes"))
    for factor in (1, 2):
        rows = np.arange(30 * 150_000, dtype=np.float32).reshape(30, -1) * factor
        pq.write_table(
            pa.table({"id": range(30), "row": list(rows)}),
            tmp_path / "a.parquet",
            use_dictionary=False,
        )
        for _ in range(2):
            table = Table(tmp_path / "a.parquet")
            assert all(
                table[at]["id"] == at and np.array_equal(table[at]["row"], rows[at])
                for at in (0, 7, 29)
            )
        assert len(list((tmp_path / "indexes").glob("*.index"))) == 1


def test_the_cache_serves_cells(source, tmp_path):
    path = write_parquet(tmp_path / "a.parquet", source.data.table, "datasets 4.0")
    settle()
    loader = DataLoader(
        Table(path, ["image", "id"], t.Resize((9, 9))), 8, cache="8MiB", isolate=True, num_workers=1
    )
    assert_same(list(loader), list(loader))
    assert loader.stats()["cache_hits"] >= 40


FROM_THE_HUB = """
import json, sys
sys.modules["torch"] = None
import forkless
try:
    table = forkless.Table(sys.argv[1], ["image", "id"])
    print("opened", flush=True)
    loader = forkless.DataLoader(table, 1, True, output="numpy")
    print(json.dumps({int(row["id"][0]): int(row["image"].sum()) for row in loader}))
except forkless.Error as error:
    print(error)
"""


@pytest.mark.parametrize("layout", ["datasets 4.0", "datasets 5.2", "arrow"])
def test_the_hub_is_listed_and_read_and_only_it_gets_the_token(source, expected, layout, tmp_path):
    rows = source.data.table.filter([at % 8 != 4 for at in range(40)])
    for at, part in enumerate([rows.slice(0, 20), rows.slice(20)]):
        path = tmp_path / f"train-{at}.table"
        write_arrow(path, part) if layout == "arrow" else write_parquet(path, part, layout)
    with serving(tmp_path / "nothing") as hub, serving(tmp_path) as storage:

        def answer(name, attempt):
            if hub.headers[-1]["Authorization"] != f"Bearer {SECRET}":
                return 401
            if attempt == 1 and name.endswith("0.table"):
                return Reply(429, RateLimit='"resolvers";r=0;t=1')
            if name.startswith("datasets/me/pets/resolve/v1/data/"):
                return Reply(302, Location=f"{storage.url}/{name.rpartition('/')[2]}?signature=1")
            names = ["test-0.table", "train-1.table"] if name == "more" else ["train-0.table"]
            listed = json.dumps([{"type": "file", "path": f"data/{one}"} for one in names]).encode()
            if name == "api/datasets/me/pets/tree/v1/data":
                return Reply(200, listed, Link=f'<{hub.url}/more>; rel="next"')
            return Reply(200, listed) if name == "more" else 404

        def load(**variables):
            settings = {
                "HF_ENDPOINT": hub.url,
                "HF_HOME": str(tmp_path),
                "HF_TOKEN": None,
                "HF_TOKEN_PATH": None,
            }
            own = environment(hub.url, FORKLESS_STORE_TIMEOUT="5", **settings | variables)
            return python(
                FROM_THE_HUB, "hf://datasets/me/pets@v1/data/train-*.table", env=own
            ).stdout

        hub.fault = answer
        assert "HF_TOKEN" in load()
        (tmp_path / "token").write_text(SECRET + "\n")
        found = json.loads(load().split("\n")[1])
        assert found == {
            str(at): int(expected[at]["image"].sum()) for at in range(40) if at % 8 != 4
        }
        assert not any(headers["Authorization"] for headers in storage.headers)
        assert len(hub.requests) <= 12 < len(storage.requests)
        assert "hush" not in load(HF_TOKEN="hush")


def test_opening_parquet_from_an_address_does_not_download_its_pictures(noise, tmp_path):
    pq.write_table(noise.slice(0, 100), tmp_path / "a.parquet", row_group_size=25)
    with serving(tmp_path) as server:
        assert len(Table(f"{server.url}/a.parquet")) == 100
        ranges = [
            headers["Range"].removeprefix("bytes=").split("-")
            for headers in server.headers
            if headers["Range"]
        ]
    assert sum(int(last) - int(first) for first, last in ranges) < MIB


def test_the_example_learns(tmp_path):
    subprocess.check_call([PROGRAMS / "make-pictures", tmp_path / "pictures", "40"])
    rows = datasets.load_dataset("imagefolder", data_dir=tmp_path / "pictures", cache_dir=tmp_path)
    rows["train"].save_to_disk(tmp_path / "saved")
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/table.py", tmp_path / "saved"], text=True
    )
    first, _, last = (float(line.split()[-1]) for line in output.splitlines())
    assert last < first


def test_the_command_and_configs_read_tables(source, tmp_path):
    def command(*arguments):
        return subprocess.run(
            [PROGRAMS / "forkless", *arguments], capture_output=True, text=True, cwd=tmp_path
        )

    source.select_columns(["image", "label"]).save_to_disk(tmp_path / "saved")
    write_parquet(tmp_path / "a.parquet", table_of([*dots(3), b"broken"]), "zstd")
    (tmp_path / "job.toml").write_text(
        '[dataset]\ntable = "a.parquet"\nfields = [{ name = "x", type = "Images", files = "image" },'
        ' { name = "y", type = "Columns", columns = ["label"] }]'
    )
    assert "0 of 40 samples are bad" in command("check", "saved").stdout
    for source_name in ("a.parquet", "*.parquet", "job.toml"):
        assert "a.parquet/image[3]" in command("check", source_name).stdout
    assert command("plan", "saved").returncode == 0
    assert command("preview", "saved", "-o", "sheet.png").returncode == 0
    assert chw(Image.open(tmp_path / "sheet.png")).std() > 10
