"""Tar shards, against the files that Python's tarfile has packed into them."""

import gzip
import io
import itertools
import os
import pickle
import shutil
import tarfile

import numpy as np
import pytest
from support import assert_same, picture
from support.servers import write_tar
from support.videos import X264, encode, sequential

import forkless
from forkless import DataLoader, Images, Info, Masks, Records, TarShards
from forkless import transforms as t

CROP = t.RandomResizedCrop(16)
KEYED = {"jpg": "image", "cls": "label", "__key__": "key"}


def png(image):
    data = io.BytesIO()
    image.save(data, "png")
    return data.getvalue()


@pytest.fixture(scope="module")
def shards(photos, tmp_path_factory):
    root, paths = tmp_path_factory.mktemp("shards"), sorted(photos.glob("*/*"))
    for number, format in enumerate([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]):
        members = [
            (f"{'long folder é/' * 9 * number}{at:02}.{extension}", data)
            for at in range(8 * number, 8 * number + 8)
            for extension, data in [
                ("cls", b"%d\n" % at),
                ("jpg", paths[at].read_bytes()),
                ("json", b"{}"),
            ]
        ]
        write_tar(root / f"part-{number + 8:02}.tar", members, format=format)
    return str(root / "part-{08..10}.tar")


@pytest.mark.parametrize("options", [{}, {"isolate": True}, {"cache": "4MiB"}])
def test_members_load_as_their_files_do(photos, shards, options):
    files = Records({"image": Images(sorted(photos.glob("*/*"))), "label": list(range(24))}, CROP)
    dataset = pickle.loads(pickle.dumps(TarShards(shards, transform=CROP)))
    ours, theirs = DataLoader(dataset, 5, seed=0, **options), DataLoader(files, 5, seed=0)
    for _ in range(2):
        assert_same(list(ours), list(theirs))
    assert "Python, on" not in ours.explain()
    assert dataset[-1]["label"] == 23


def test_every_kind_of_member(tmp_path):
    image, video = picture(20, 30), encode(tmp_path / "a.mp4", X264, 9, (20, 30))
    array, classes = io.BytesIO(), image.convert("L")
    np.save(array, np.arange(3.0))
    members = {
        "PNG": png(image),
        "seg.png": png(classes),
        "mp4": video.read_bytes(),
        "txt": "é\n".encode(),
        "npy": array.getvalue(),
    }
    litter = [("./d.e/._a.PNG", b"macOS"), ("README", b"")]
    path = write_tar(tmp_path / "a.tar", litter + [(f"./d.e/a.{e}", d) for e, d in members.items()])
    fields = {"jpg;png": "image", "seg.png": "mask", "mp4": "clip", "txt": "text", "npy": "array"}
    more = {"__key__": "key", "path": Info("path"), "classes": Masks("seg.png", fill=7)}
    frames = forkless.frames.Indices([8, 2])
    (sample,) = DataLoader(TarShards(path, fields | more, frames=frames), None, output="numpy")
    assert np.array_equal(sample["image"].transpose(1, 2, 0), image)
    assert np.array_equal(sample["mask"], classes)
    assert np.array_equal(sample["classes"], classes)
    assert np.array_equal(sample["clip"].transpose(0, 2, 3, 1), sequential(video)[[8, 2]])
    assert (sample["text"], sample["array"].tolist()) == ("é\n", [0, 1, 2])
    assert (sample["key"], sample["path"]) == ("./d.e/a", f"{path}/./d.e/a.PNG")


def test_they_are_shuffled_divided_and_resumed(shards):
    def make(**ranks):
        return DataLoader(TarShards(shards, KEYED, CROP), 2, True, seed=0, **ranks)

    def labels(batches):
        return [label for batch in batches for label in batch["label"].tolist()]

    alone = make()
    whole, following = labels(alone), labels(alone)
    assert sorted(whole) == sorted(following) == list(range(24))
    assert whole not in (following, sorted(whole))
    two, three = ([make(rank=rank, world_size=n) for rank in range(n)] for n in (2, 3))
    seen = labels(itertools.chain(*itertools.islice(zip(*two, strict=True), 3)))
    for loader in three:
        loader.load_state_dict(two[0].state_dict())
    assert seen + labels(itertools.chain(*zip(*three, strict=True))) == whole


def test_a_shard_that_is_cut_anywhere_is_refused(tmp_path):
    members = [(f"{at}.cls", b"7") for at in range(4)]
    whole = write_tar(tmp_path / "a.tar", members, format=tarfile.USTAR_FORMAT).read_bytes()
    for length in [0, 100, 512, 513, 1024, 1500, 2048, 3584, 4096]:
        (tmp_path / "a.tar").write_bytes(whole[:length])
        with pytest.raises(forkless.Error, match=r"a\.tar.*cut short"):
            TarShards(tmp_path / "a.tar", {"cls": "label"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (gzip.compress, "compressed.*gunzip"),
        (lambda data: data * 2, "goes on after its end"),
        (lambda data: data[:1024] + b"x" * 512 + data[1536:], "at byte 1024"),
        (lambda data: b"<html>" * 200, "cannot be read as a tar file"),
    ],
)
def test_a_shard_that_cannot_be_read_says_what_to_do(tmp_path, change, message):
    path = write_tar(
        tmp_path / "a.tar", [("0.cls", b"1"), ("1.cls", b"2")], format=tarfile.USTAR_FORMAT
    )
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(forkless.Error, match=rf"a\.tar.*{message}"):
        TarShards(path, {"cls": "label"})


def test_bad_samples_are_named(tmp_path):
    good = png(picture(8, 8))
    members = [("a.png", good), ("a.cls", b"1"), ("b.png", good), ("c.png", b"?"), ("c.cls", b"1")]
    members += [("d.png", good), ("d.cls", b"cat")]
    path = write_tar(tmp_path / "a.tar", members)
    loader = DataLoader(TarShards(path, {"png": "image", "cls": "label"}), 4, on_error="skip")
    with pytest.warns(UserWarning, match="a.tar/b.cls"):
        assert [len(batch["label"]) for batch in loader] == [1]
    assert [error.path for error in loader.errors] == [
        f"{path}/{n}" for n in ("b.cls", "c.png", "d.cls")
    ]
    write_tar(path, members[2:])
    for load in (lambda: loader.dataset[0], lambda: list(loader)):
        with pytest.raises(forkless.Error, match="changed since it was indexed") as error:
            load()
        assert not isinstance(error.value, forkless.SampleError)


def test_patterns_and_fields_that_cannot_work(shards):
    for arguments, message in [
        ([shards.replace("..10}", "..11}")], "part-11.tar"),
        ([shards, {"png": "image"}], r'they end in \["cls", "jpg", "json"\]'),
        ([shards, {"pyd": "x"}], "does not tell what 'x' is"),
        ([shards, {"jpg": "x", "png": "x"}], "jpg;png"),
        ([[]], "empty"),
        (["{0..99999999}.tar"], "Check its numbers"),
    ]:
        with pytest.raises((forkless.Error, ValueError), match=message):
            TarShards(*arguments)


def test_no_sample_goes_missing_unnoticed(tmp_path):
    members = [(f"{name}.cls", b"3.0") for name in ("a", "St. Bernard", "b")] + [
        ("b.other.cls", b"")
    ]
    dataset = TarShards(write_tar(tmp_path / "a.tar", members), {"cls": "label"})
    assert (len(dataset), dataset[2]) == (3, {"label": 3})
    with pytest.raises(forkless.SampleError, match="no other dot"):
        dataset[1]


@pytest.mark.parametrize("count", [40, 3000])
def test_a_download_that_stopped_in_reserved_room_is_refused(tmp_path, count):
    whole = write_tar(tmp_path / "a.tar", [(f"{at}.cls", b"7") for at in range(count)]).read_bytes()
    for length in (0, 1024, 1536):
        (tmp_path / "a.tar").write_bytes(whole[:length].ljust(len(whole), b"\0"))
        with pytest.raises(forkless.Error, match=r"a\.tar.*zeros.*Fetch it again"):
            TarShards(tmp_path / "a.tar", {"cls": "label"})


@pytest.mark.parametrize("options", [{}, {"isolate": True}, {"cache": "4MiB"}])
def test_a_shard_that_is_touched_or_copied_loses_nothing(tmp_path, options):
    members = [(f"{at}.png", png(picture(8, 8, at))) for at in range(40)]
    path = write_tar(tmp_path / "a.tar", members)
    loader = DataLoader(TarShards(path, {"png": "image"}), 4, on_error="skip", **options)
    expected, found = list(loader), []
    for at, batch in enumerate(loader):
        os.replace(shutil.copy(path, tmp_path / "copy"), path)
        os.utime(path, (at, at))
        found.append(batch)
    assert_same(found, expected)


def test_local_shards_are_shuffled_as_files_are(tmp_path):
    path = write_tar(tmp_path / "a.tar", [(f"{at}.cls", b"%d" % at) for at in range(3000)])
    datasets = TarShards(path, {"cls": "label"}), Records({"label": list(range(3000))})
    assert_same(*(list(DataLoader(dataset, 64, True, seed=3)) for dataset in datasets))
