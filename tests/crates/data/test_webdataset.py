"""Patterns and members of shards, against webdataset."""

import io
import shutil
import subprocess

import numpy as np
import pytest
import webdataset
from PIL import Image
from support.servers import write_tar
from webdataset.shardlists import expand_urls

from forkless import DataLoader, ManifestError, TarShards

FIELDS = {"txt": "text", "__key__": "key"}


@pytest.mark.parametrize(
    "pattern",
    [
        "a-{08..10}.tar::b.tar::c/{x,y}.tar",
        "{0..7..3}-{9..4..-2}.tar",
        "{a..c}{Z..b}.tar",
        "{train-{0..1},val{,-{a,b}}}.tar",
        "{-2..01}.tar",
        r"{one}-\{0..1\}-{{0..1}}.tar",
        "${PLACE}/{0,1}.tar",
    ],
)
def test_a_pattern_stands_for_the_same_shards(tmp_path, monkeypatch, pattern):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WDS_PLACE", str(tmp_path / "elsewhere"))
    names = expand_urls(pattern)
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_tar(tmp_path / name, [("0.txt", name.encode())])
    assert [sample["text"] for sample in TarShards(pattern, FIELDS)] == names


def test_patterns_that_cannot_be_read_say_why():
    for pattern, message in [("${UNSET}/a.tar", "WDS_UNSET"), ("pipe:cat a.tar", "is a command")]:
        with pytest.raises(ManifestError, match=message):
            TarShards(pattern)


# It leaves its shard open.
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_the_same_members_are_samples(tmp_path):
    names = ["__meta__/a.txt", "a.txt", "__a.txt__", "__b.txt", "c/__d__/e.txt", "README", "f.TXT"]
    write_tar(tmp_path / "a.tar", [(name, name.encode()) for name in names])
    theirs = webdataset.WebDataset(str(tmp_path / "a.tar"), shardshuffle=False)
    expected = [{"text": sample["txt"].decode(), "key": sample["__key__"]} for sample in theirs]
    assert list(TarShards(tmp_path / "a.tar", FIELDS)) == expected


@pytest.mark.skipif(not shutil.which("tar"), reason="it needs GNU tar")
@pytest.mark.parametrize("options", [{}, {"isolate": True}, {"cache": "8MiB"}])
@pytest.mark.parametrize("version", [None, "0.0", "0.1", "1.0"])
def test_sparse_members_get_their_zeros_back(tmp_path, version, options):
    # More holes than fit in one header, and one at the end.
    pixels = np.zeros((640, 1024), "u1")
    pixels[:600:20] = np.random.default_rng(0).integers(1, 256, (30, 1024))
    as_array, as_image = io.BytesIO(), io.BytesIO()
    np.save(as_array, pixels)
    Image.fromarray(pixels).save(as_image, "PPM")
    for name, stream in [("a.npy", as_array), ("a.pgm", as_image)]:
        data = stream.getvalue()
        with open(tmp_path / name, "wb") as file:
            file.truncate(len(data))
            for at in (at for at in range(0, len(data), 4096) if any(data[at : at + 4096])):
                file.seek(at)
                file.write(data[at : at + 4096])
    form = ["--format=pax", f"--sparse-version={version}"] if version else ["--format=gnu"]
    command = ["tar", *form, "--sparse", "--hole-detection=raw", "-cf", "a.tar", "a.npy", "a.pgm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    if (tmp_path / "a.tar").stat().st_size > pixels.size:
        pytest.skip("this file system has no holes")

    dataset = TarShards(tmp_path / "a.tar", {"npy": "array", "pgm": "image", "__key__": "key"})
    loader = DataLoader(dataset, output="numpy", **options)
    for batch in [*loader, *loader]:
        assert batch["key"] == ["a"]
        assert np.array_equal(batch["array"][0], pixels)
        assert np.array_equal(batch["image"][0, 0], pixels)
