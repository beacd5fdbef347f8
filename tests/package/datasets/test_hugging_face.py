"""A `datasets.Dataset` under forkless's loader gives what it gives under torch's."""

import itertools
import json

import datasets
import numpy as np
import pytest
import torch
from support import LOCAL, MIB, assert_same, picture, python
from support.tables import dataset_of, encoded, table_of, write_arrow
from torchvision import transforms

from forkless import DataLoader, Error, Table
from forkless._transforms.deferred import Deferred

TorchLoader = torch.utils.data.DataLoader
VIEWS = {
    "as it is": lambda rows: rows,
    "shuffled": lambda rows: rows.shuffle(seed=0),
    "selected": lambda rows: rows.select([5, 5, 0, 17, 2]),
    "sliced": lambda rows: rows.select(range(3, 21)),
    "filtered": lambda rows: rows.filter(lambda at: at % 3, input_columns="id"),
    "split": lambda rows: rows.train_test_split(0.5, seed=0)["test"].shard(2, 1),
    "joined": lambda rows: datasets.concatenate_datasets(
        [rows.select(range(9, 20)), rows.shuffle(seed=1)]
    ),
    "widened": lambda rows: rows.add_column("more", range(len(rows))).rename_column(
        "score", "mark"
    ),
    "cast": lambda rows: rows.cast_column("id", datasets.Value("float32")).remove_columns("seen"),
    "mapped": lambda rows: rows.map(
        lambda at: {"id": at + 1}, input_columns="id", writer_batch_size=5
    ),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    dataset_of(24, folder).save_to_disk(folder / "saved", num_shards=2)
    return datasets.load_from_disk(folder / "saved")


@pytest.fixture(scope="module")
def thumbnails(stored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("thumbnails")
    files = [{"bytes": encoded(picture(8, 9, at), "PNG"), "path": None} for at in range(24)]
    rows = stored.remove_columns(["image", "tokens"]).add_column(
        "image", files, feature=datasets.Image()
    )
    rows.save_to_disk(folder)
    return datasets.load_from_disk(folder)


def compare(dataset, place, batch_size=5, **options):
    loader = DataLoader(dataset, batch_size, num_workers=2, **options)
    assert_same(list(loader), list(TorchLoader(dataset, batch_size, **options)))
    assert loader.stats()["workers"] == place, loader.explain()
    return loader


def as_list(samples):
    return samples


def prepare(rows):
    chain = transforms.Compose(
        [transforms.Resize(40), transforms.CenterCrop(32), transforms.ToTensor()]
    )
    pixels = [chain(image.convert("RGB")) for image in rows["image"]]
    return {"pixels": pixels, "label": rows["label"], "count": [len(pixels)] * len(pixels)}


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_is_read_natively(stored, thumbnails, view):
    compare(VIEWS[view](thumbnails).with_format("torch"), "native")
    rows = VIEWS[view](stored)
    assert "rows are read natively" in compare(rows.with_transform(prepare), "threads").explain()
    theirs = rows.cast_column("image", datasets.Image(mode="RGB")).with_format("torch")
    for ours, row in zip(DataLoader(Table(rows), 1), theirs, strict=True):
        assert_same({name: values[0] for name, values in ours.items()}, row)


@pytest.mark.parametrize("kind", [None, "torch"])
@pytest.mark.parametrize("mode", [None, "L"])
def test_rows_have_their_own_modes_and_pythons_own_values(stored, kind, mode):
    rows = stored.cast_column("image", datasets.Image(mode=mode)).with_format(kind)
    assert "rows are read natively" in compare(rows, "threads", collate_fn=as_list).explain()


def test_an_image_in_another_mode_gets_its_own_channels(stored):
    compare(stored.with_format("torch", ["image", "label"]), "native", batch_size=1)
    rows = stored.with_format("torch", ["image"])
    assert len(list(DataLoader(rows, 1, on_error="skip"))) == len(rows)


def test_nested_and_empty_cells_and_a_table_in_memory(tmp_path):
    picture(9, 9).save(tmp_path / "a.png")
    features = datasets.Features(
        views=datasets.List(datasets.Image()),
        objects={
            "box": datasets.List(datasets.List(datasets.Value("float32"))),
            "name": datasets.List(datasets.Value("string")),
        },
        people=datasets.List({"age": datasets.Value("int8")}),
        raw=datasets.Value("binary"),
    )
    columns = {
        "views": [[str(tmp_path / "a.png"), picture(5, 6)], [], None],
        "objects": [{"box": [[0.1, 2], [3]], "name": ["a", None]}, {"box": [], "name": []}, None],
        "people": [[{"age": 3}, {"age": None}], None, []],
        "raw": [b"\0\1", b"", None],
    }
    rows = datasets.Dataset.from_dict(columns, features)
    assert "rows are read natively" in compare(rows, "threads", collate_fn=as_list).explain()


def test_the_function_gets_deferred_images(stored):
    def look(rows):
        return {"is_deferred": [issubclass(type(image), Deferred) for image in rows["image"]]}

    (batch,) = DataLoader(stored.with_transform(look), 24, num_workers=1, workers="threads")
    assert batch["is_deferred"].all()


def test_in_processes_in_torchs_wrappers_and_by_lists_of_indices(stored):
    rows = stored.shuffle(seed=2).with_transform(prepare)
    wrapped = torch.utils.data.Subset(torch.utils.data.ConcatDataset([rows, rows]), [40, 1, -1])
    loader = DataLoader(wrapped, 2, num_workers=1, workers="processes")
    assert_same(list(loader), list(TorchLoader(wrapped, 2)))
    compare(rows, "threads", batch_size=None, sampler=[[3, 1], [2]])


def test_what_is_not_known_is_left_to_datasets(stored):
    dated = stored.add_column("when", np.arange(24).astype("datetime64[s]"))
    for rows, reason in [
        (dated, "its column 'when'"),
        (stored.with_format("numpy"), "its format is 'numpy'"),
    ]:
        text = DataLoader(rows, 2, num_workers=2).explain()
        assert reason in text
        assert "rows are read natively" not in text


def test_a_dataset_whose_file_has_been_removed_still_loads(tmp_path):
    dataset_of(6, tmp_path).save_to_disk(tmp_path / "saved")
    rows = datasets.load_from_disk(tmp_path / "saved").with_transform(prepare)
    compare(rows, "threads")
    next((tmp_path / "saved").glob("*.arrow")).unlink()
    compare(rows, "threads")


def test_a_stream_stays_python_and_is_right(stored):
    stream = (
        stored.select_columns("id").to_iterable_dataset(num_shards=4).shuffle(seed=0, buffer_size=5)
    )
    loader = DataLoader(stream, 4, num_workers=2, persistent_workers=True)
    for epoch in range(3):
        stream.set_epoch(epoch)
        assert_same(list(loader), list(TorchLoader(stream, 4, num_workers=2)))
    assert sorted(itertools.chain(*(batch["id"].tolist() for batch in loader))) == list(range(24))
    assert loader.stats()["workers"] == "processes", loader.explain()


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_stream_resumes_without_workers_and_loses_no_row(stored, is_shuffled):
    def loader():
        stream = stored.select_columns("id").to_iterable_dataset(num_shards=3)
        stream = stream.shuffle(seed=1, buffer_size=4) if is_shuffled else stream
        return DataLoader(stream.map(dict), 4)

    first, second = loader(), loader()
    batches = iter(first)
    next(batches), next(batches)
    second.load_state_dict(first.state_dict())
    assert_same(list(second), list(batches))


def test_a_script_that_has_used_dill_gets_worker_processes():
    script = """
        import datasets, forkless
        rows = datasets.Dataset.from_dict({"a": range(8)}).map(lambda row: row)
        for dataset in (rows.with_format("numpy"), rows.to_iterable_dataset(2)):
            loader = forkless.DataLoader(dataset, 2, num_workers=2, workers="processes")
            print(sum(int(batch["a"].sum()) for batch in loader), loader.stats()["workers"])
    """
    assert python(script).stdout.split() == ["28", "processes"] * 2


def test_files_whose_labels_mean_other_classes_are_refused(tmp_path):
    for name, classes in [("a", "xyz"), ("b", "xyz"), ("c", "zyx")]:
        features = datasets.Features({"label": datasets.ClassLabel(names=list(classes))})
        datasets.Dataset.from_dict({"label": [0]}, features).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    assert Table(tmp_path / "[ab].parquet").classes == list("xyz")
    with pytest.raises(Error, match=r'c.parquet.*"label" has other classes.*a.parquet'):
        Table(tmp_path / "*.parquet")


def test_the_mapped_file_does_not_become_resident(tmp_path):
    rng = np.random.default_rng(0)
    write_arrow(
        tmp_path / "a.arrow",
        table_of([b"P6 256 256 255 " + rng.bytes(3 << 16) for _ in range(600)]),
        rows=100,
    )
    script = """
        import sys, datasets, forkless, torch
        def mapped():
            return int(open("/proc/self/smaps").read().split("a.arrow")[1].split("Rss:")[1].split()[0]) << 10
        rows = datasets.Dataset.from_file(sys.argv[1])
        rows = rows.with_transform(lambda rows: {"width": [image.width for image in rows["image"]]})
        rows.features["image"] = rows._info.features["image"] = datasets.Image()
        before = mapped()
        total = sum(int(batch["width"].sum()) for batch in forkless.DataLoader(rows, 8, True, num_workers=2))
        print([total, mapped() - before])
    """
    assert json.loads(python(script, tmp_path / "a.arrow").stdout) == [
        600 * 256,
        pytest.approx(0, abs=MIB),
    ]


def test_the_transformers_trainer_learns_the_same_from_an_image_table(tmp_path):
    dataset_of(16, tmp_path).select_columns(["image", "label"]).save_to_disk(tmp_path / "saved")
    script = """
        import datasets, forkless, torch, transformers
        from torchvision import transforms

        class Prepare:
            def __init__(self):
                self.chain = transforms.Compose([transforms.Resize((16, 16)), transforms.ToTensor()])

            def __call__(self, rows):
                pixels = [self.chain(image.convert("RGB")) for image in rows["image"]]
                return {"pixel_values": pixels, "labels": [label + 1 for label in rows["label"]]}

        def train(rows):
            torch.manual_seed(0)
            config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], num_labels=4)
            arguments = transformers.TrainingArguments(
                "out", per_device_train_batch_size=16, num_train_epochs=2, dataloader_num_workers=2,
                remove_unused_columns=False, report_to=[], save_strategy="no", use_cpu=True, disable_tqdm=True,
            )
            model = transformers.ResNetForImageClassification(config)
            trainer = transformers.Trainer(model, arguments, train_dataset=rows)
            return trainer.train().training_loss, trainer.callback_handler.train_dataloader

        rows = datasets.load_from_disk("saved")
        expected, _ = train(rows.with_transform(Prepare()))
        forkless.install()
        loss, loader = train(rows.with_transform(Prepare()))
        assert abs(loss - expected) < 1e-5, (loss, expected)
        assert "rows are read natively" in loader.explain(), loader.explain()
        rows = rows.map(lambda label: {"label": label + 1}, input_columns="label", features=datasets.Features(
            image=datasets.Image(), label=datasets.Value("int64")))
        loss, _ = train(forkless.Table(rows, {"pixel_values": "image", "labels": "label"}, Prepare().chain))
        assert abs(loss - expected) < 1e-5, (loss, expected)
    """
    python(script, cwd=tmp_path, env=LOCAL)
