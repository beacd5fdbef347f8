"""What a dataset is given takes effect, or is refused."""

import subprocess

import numpy as np
import pandas
import pytest
from support import PROGRAMS, assert_same, run
from support.videos import X264, encode, sequential

import forkless
from forkless import (
    Boxes,
    DataLoader,
    ImageFolder,
    Images,
    Info,
    Records,
    VideoList,
    Videos,
    frames,
)
from forkless import transforms as t


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = encode(tmp_path_factory.mktemp("video") / "a.mp4", X264, 40)
    return path, forkless.probe(path).fps


def write(tmp_path, video, header="path,time_start,time_end,label"):
    path, fps = video
    rows = [f"{path},{first / fps},{after / fps},0" for first, after in [(4, 8), (20, 99)]]
    (tmp_path / "list.csv").write_text("\n".join([header, *rows]))
    return tmp_path / "list.csv"


COLUMNS = {"start_column": "time_start", "end_column": "time_end"}


def test_the_rule_for_frames_sees_only_the_segment(tmp_path, video):
    (path, fps), ends = video, frames.Indices([0, -1])
    dataset = VideoList(write(tmp_path, video), frames=ends, frame_indices=True, **COLUMNS)
    clips, _, indices = next(iter(DataLoader(dataset, 2, output="numpy")))
    assert indices.tolist() == [[4, 7], [20, 39]]
    assert np.array_equal(clips.transpose(0, 1, 3, 4, 2), sequential(path)[indices])

    def chosen(rule):
        field = Videos([path] * 2, rule, start=np.array([4, 20]) / fps, end=[8 / fps, None])
        return [row["at"].tolist() for row in Records({"clip": field, "at": Info("frame_indices")})]

    assert chosen(ends) == indices.tolist()
    assert chosen(frames.Window(2, fps=fps)) == [[5, 6], [29, 30]]
    assert chosen(lambda count, fps, rng: [count - 1]) == [[7], [39]]
    config = {"frames": {"type": "Indices", "indices": [0, -1]}, **COLUMNS}
    assert np.array_equal(run(tmp_path / "list.csv", **config).images, clips)


def test_check_keeps_the_segments(tmp_path, video):
    manifest, output = write(tmp_path, video), tmp_path / "good.csv"
    columns = ["--start-column=time_start", "--end-column=time_end"]
    subprocess.check_call([PROGRAMS / "forkless", "check", manifest, *columns, "-o", output])
    again = VideoList(output, start_column="start", end_column="end")
    assert_same(list(again), list(VideoList(manifest, **COLUMNS)))


@pytest.mark.parametrize("names", ["start,end", "Start Time,Stop Time", "start_sec,end_sec"])
def test_columns_of_times_must_be_spoken_for(tmp_path, video, names):
    manifest = write(tmp_path, video, f"path,{names},label")
    for options, message in [({}, "start_column="), ({"start_column": 2}, "end_column=")]:
        with pytest.raises(forkless.ManifestError, match=message):
            VideoList(manifest, **options)
    with pytest.raises(forkless.ManifestError, match="start_column="):
        Records({"clip": Videos(manifest)})
    assert_same(*VideoList(manifest, start_column=""))


def test_times_that_cannot_be_right(tmp_path, video):
    def load(times):
        (tmp_path / "list.tsv").write_text(f"path\tstart\tend\n{video[0]}\t{times}")
        dataset = VideoList(tmp_path / "list.tsv", start_column=2, end_column=3, frame_indices=True)
        return dataset[0][2].tolist()

    assert load("0,5\t00:00:01.0") == load("0.5\t1")
    for times in ["2\t1", "-1\t1", "soon\t1", "1\t", "nan\t1", "1\t1,000"]:
        with pytest.raises(forkless.ManifestError, match="line 2"):
            load(times)
    with pytest.raises(forkless.SampleError, match=r"no frame from 90 s to 100 s.*already cut"):
        load("1:30\t100")
    for start in ([1, 2], 1, [float("nan")]):
        with pytest.raises((TypeError, ValueError), match="start"):
            Records({"clip": Videos([video[0]], start=start)})


def test_an_option_that_nothing_would_read_is_refused(photos, capfd):
    paths = sorted(photos.glob("*/*"))
    for other in ({}, {"more": Images(photos)}):
        with pytest.raises(ValueError, match="skip_unpaired"):
            Records({"image": Images(paths), **other}, skip_unpaired=True)
    for key, value in [("skip_unpaired", True), ("start_column", 2), ("label_column", 2)]:
        with pytest.raises(subprocess.CalledProcessError):
            run(photos, **{key: value})
        assert f"{key} is for" in capfd.readouterr().err


def test_a_data_frame_gives_its_rows(photos):
    paths = sorted(photos.glob("*/*"))[:2]
    table = pandas.DataFrame(
        {"path": paths, "word": ["a", "b"], "wet": [True, False], "count": [3, 4]}, index=[7, 0]
    )
    fields = {name: table[[name]] for name in ("word", "count")}
    fields |= {
        "image": Images(table[["path"]]),
        "both": table[["wet", "count"]],
        "one": table["count"],
    }
    record = Records(fields)[1]
    assert (record["word"], record["one"]) == ("b", 4)
    assert (record["count"].tolist(), record["both"].tolist()) == ([4], [0, 4])
    for field in (Images(table), table, Images(set(paths)), Boxes({0: [], 1: []})):
        with pytest.raises(TypeError, match="field 'x'"):
            Records({"image": Images(paths), "x": field})


def test_text_is_no_flag(photos, video):
    for make in [
        lambda: ImageFolder(photos, exif="False"),
        lambda: ImageFolder(photos, reduced_decode="no"),
        lambda: forkless.ImageList("absent.txt", class_names="false"),
        lambda: forkless.VideoFolder(video[0].parent, frame_indices="0"),
        lambda: Records({"image": Images(photos)}, skip_unpaired="False"),
        lambda: forkless.decode_image(b"P6 1 1 255 abc", exif="False"),
        lambda: t.Resize(8, antialias="False"),
        lambda: t.Normalize(0, 1, inplace="False"),
        lambda: t.RandomCrop(8, pad_if_needed="False"),
        lambda: t.RandomRotation(8, expand="False"),
        lambda: frames.Window(2, random="False"),
    ]:
        with pytest.raises(ValueError, match=r"True or False|boolean"):
            make()
