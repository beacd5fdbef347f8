"""Rules that are written in both Rust and Python, each held to one table.

Python needs its own for what Rust cannot see: a user's samplers, samples and signatures.
"""

import inspect
import itertools
import json
import subprocess

import numpy as np
import pytest
from support import PROGRAMS, assert_same, picture, run, step, toml

import forkless
from forkless import DataLoader, frames
from forkless import transforms as t
from forkless._base import context
from forkless._loader.options import Options
from forkless._transforms import pixels


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Ten pictures of two sizes, each labelled with its index."""
    folder = tmp_path_factory.mktemp("rules")
    for at in range(10):
        picture(4 + at % 2, 6 - at % 2, at).save(folder / f"{at}.png")
    (folder / "list.txt").write_text("".join(f"{at}.png {at}\n" for at in range(10)))
    return folder / "list.txt"


def in_rust(manifest, script, **options):
    config = manifest.with_name("job.toml")
    config.write_text(f"dataset = {toml({'manifest': manifest})}\nloader = {toml(options)}")
    command = [PROGRAMS / "forkless-harness", config, f"--script={script}"]
    return json.loads(subprocess.check_output(command))


def in_python(loader, script):
    for action, *number in map(str.split, script.split(",")):
        labels = []
        if action in ("take", "finish"):
            batches = itertools.islice(loader, int(number[0]) if number else None)
            labels = [label for _, some in batches for label in some.tolist()]
        elif action == "epoch":
            loader.set_epoch(int(number[0]))
        elif action == "save":
            saved = loader.state_dict()
        else:
            loader.load_state_dict(saved)
        state = loader.state_dict()
        state.pop("is_over", None)
        yield {"labels": labels, "state": state}


# A script, and the epoch and position that it ends at. An epoch is 10 samples, in batches of 4.
EPOCHS = {
    "finish": (1, 0),
    "take 1": (0, 4),
    "take 3": (0, 10),
    "take 1, take 2": (1, 8),
    "epoch 5, finish, finish": (7, 0),
    "take 1, epoch 0": (0, 4),
    "take 1, epoch 0, take 2": (0, 8),
    "take 1, epoch 3": (3, 0),
    "take 1, save, finish, load, take 1": (0, 8),
    "take 3, save, load, finish": (1, 0),
    "take 1, save, load, epoch 0, take 1": (0, 8),
    "take 1, save, load, epoch 2, take 1": (2, 4),
    "take 1, save, load, take 1, take 1": (1, 4),
}


@pytest.mark.parametrize("script", EPOCHS)
def test_order_epochs_and_states(manifest, script):
    options = {"batch_size": 4, "shuffle": True, "seed": 3, "unequal": "pad"}
    results = list(in_python(DataLoader(forkless.ImageList(manifest), **options), script))
    assert results == in_rust(manifest, script, **options)["results"]
    assert (results[-1]["state"]["epoch"], results[-1]["state"]["position"]) == EPOCHS[script]


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ({}, [[9], [0], [1]]),
        ({"exact": True}, [[9], [7], [8]]),
        ({"drop_last": True}, [[6], [7], [8]]),
    ],
)
def test_ranks_divide_a_samplers_batches_as_the_engine_divides_samples(manifest, options, last):
    for rank in range(3):
        shares = {"rank": rank, "world_size": 3, **options}
        theirs = in_rust(manifest, "finish", **shares)["results"][0]["labels"]
        assert [
            int(batch) for batch in DataLoader(range(10), sampler=range(10), **shares)
        ] == theirs
        assert theirs[-1:] == last[rank]


class InPython:
    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        return tuple(self.dataset[index])


@pytest.mark.filterwarnings("ignore:forkless.*Loading goes on")
@pytest.mark.parametrize("output", ["torch", "numpy"])
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_collation_padding_and_bad_samples(manifest, tmp_path, on_error, output):
    paths = [
        manifest.with_name(f"{at}.png" if at not in (1, 4, 5) else "no.png") for at in range(10)
    ]
    options = {"batch_size": 2, "seed": 1, "unequal": "pad", "on_error": on_error}
    theirs = run(paths, loader=options)
    sizes = [1, 2, 2, 2] if on_error == "skip" else [2] * 5
    assert [len(batch["labels"]) for batch in theirs.batches] == sizes
    (tmp_path / "list.txt").write_text("".join(f"{path}\t{at}\n" for at, path in enumerate(paths)))
    dataset = InPython(forkless.ImageList(tmp_path / "list.txt"))
    ours = [list(map(np.asarray, batch)) for batch in DataLoader(dataset, output=output, **options)]
    assert_same(ours, [[batch["images"], np.array(batch["labels"])] for batch in theirs.batches])

    (stop,) = run(paths, loader=options | {"max_errors": 0}).errors
    with pytest.raises(forkless.SampleError) as raised:
        list(DataLoader(dataset, output=output, max_errors=0, **options))
    for message in (stop["error"], str(raised.value)):
        assert message.startswith(
            "loading stops, as the failed samples of this epoch have reached 1."
        )
        assert message.endswith(", or raise max_errors")


def test_the_loaders_defaults(manifest):
    theirs = in_rust(manifest, "save")["defaults"]
    signature = {p.name: p.default for p in inspect.signature(DataLoader).parameters.values()}
    assert vars(Options()).items() <= signature.items()
    for name in [
        "batch_size",
        "drop_last",
        "on_error",
        "max_errors",
        "unequal",
        "exact",
        "watch_memory",
    ]:
        assert signature[name] == theirs[name], name
    assert DataLoader([])._config().prefetch_factor == theirs["prefetch_batches"]


# A value for each argument that has no default.
REQUIRED = {
    **dict.fromkeys(["size", "degrees", "pixels", "difference"], 9),
    **dict.fromkeys(["count", "clips", "padding", "kernel_size", "bits", "sharpness_factor"], 3),
    "min_size": 20,
    "max_size": 30,
    "target_size": (30, 40),
    "threshold": 99,
    "policy": "rand-m9",
    "indices": [1],
}
NOT_ONE_STEP = (
    "Compose CutMix EachFrame InterpolationMode MixUp Normalize RandomApply RandomChoice Views"
)


def required_by(kind):
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: REQUIRED[p.name] for p in parameters if p.default is p.empty}


@pytest.mark.parametrize("name", sorted({*t.__all__} - {*NOT_ONE_STEP.split()}))
def test_the_transforms_defaults(name):
    arguments, image = required_by(getattr(t, name)), np.asarray(picture(40, 50))
    before = [step("ToTensor")] if name == "RandomErasing" else []
    for seed in range(20):
        results = []
        for one in (getattr(t, name)(**arguments)._step(), step(name, **arguments)):
            with context.drawing_from(seed):
                results.append(pixels.apply([*before, one], image))
        assert_same(*results)


@pytest.mark.parametrize("name", [*frames.__all__, None])
def test_the_frame_rules_defaults(tmp_path, name):
    (tmp_path / "a/clip").mkdir(parents=True)
    for at in range(30):
        picture(4, 4, at).save(tmp_path / f"a/clip/{at}.png")
    arguments = required_by(getattr(frames, name)) if name else {"count": 8}
    theirs = run(tmp_path, frames=step(name or "Segments", **arguments)).images
    rule = getattr(frames, name)(**arguments) if name else None
    clip = forkless.VideoFolder(tmp_path, rule)[0][0]
    assert np.array_equal(clip[0] if name == "Clips" else clip, theirs[0])
