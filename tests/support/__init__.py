"""Runs the Rust loader from a config, and makes pictures for it."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
MIB = 1 << 20
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# Ranks find each other on loopback, and nothing is downloaded.
LOCAL = {
    **os.environ,
    "GLOO_SOCKET_IFNAME": "lo",
    "MASTER_ADDR": "127.0.0.1",
    "HF_HUB_OFFLINE": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "ACCELERATE_USE_CPU": "1",
}


def step(name, **arguments):
    return {"type": name, **arguments}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


@dataclass
class Run:
    batches: list
    report: dict

    @property
    def errors(self):
        return [batch for batch in self.batches if "error" in batch]

    @property
    def images(self):
        assert not self.errors
        return [image for batch in self.batches for image in batch["images"]]

    def column(self, name):
        return [value for batch in self.batches for value in batch[name]]

    @property
    def resident_growth(self):
        return self._figure("status_after", "VmHWM:") - self._figure("status_before", "VmRSS:")

    @property
    def code_growth(self):
        return self._figure("status_after", "RssFile:") - self._figure("status_before", "RssFile:")

    def _figure(self, status, name):
        return int(self.report[status].split(name)[1].split()[0]) << 10


def run(
    files, transforms=(), *, budget=None, loader=None, epochs=1, stall=0, pixels=True, **dataset
):
    """`files` is a list of paths, a folder or a manifest."""
    with tempfile.TemporaryDirectory() as scratch:
        config, dump, manifest = (Path(scratch, name) for name in ("job.toml", "dump", "list.txt"))
        if isinstance(files, list):
            manifest.write_text("".join(f"{path}\t{at}\n" for at, path in enumerate(files)))
            files = manifest
        dataset |= {
            "folder" if files.is_dir() else "manifest": files,
            "transforms": list(transforms),
        }
        settings = {"dataset": dataset, "loader": loader or {}, "memory_budget": budget or "4GiB"}
        config.write_text("".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))
        command = [PROGRAMS / "forkless-harness", config, f"--epochs={epochs}", f"--stall={stall}"]
        output = subprocess.check_output([*command, *([f"--dump={dump}"] * pixels)], timeout=600)
        report = json.loads(output)
        if pixels:
            with dump.open("rb") as stream:
                for batch in (batch for batch in report["batches"] if "error" not in batch):
                    values = np.fromfile(stream, batch["dtype"], np.prod(batch["shape"]))
                    batch["images"] = values.reshape(batch["shape"])
    return Run(report["batches"], report)


def picture(height, width, seed=0):
    """Smooth colours with sharp edges and noise, which is what shows a wrong filter or offset."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (7, 9, 3), dtype=np.uint8))
    smooth = np.array(coarse.resize((width, height), Image.Resampling.BICUBIC))
    smooth[height // 3 : height // 2, ::5] = 255
    smooth[::7, width // 2 :] = 0
    return Image.fromarray(smooth ^ rng.integers(0, 16, smooth.shape, dtype=np.uint8))


def chw(image):
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def difference(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(np.float64) - theirs)


def assert_same(ours, theirs):
    """The same structure, types and values."""
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(ours, list | tuple):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other)
    elif hasattr(ours, "dtype") or isinstance(ours, Image.Image):
        assert getattr(ours, "dtype", None) == getattr(theirs, "dtype", None)
        assert np.array_equal(np.asarray(ours), np.asarray(theirs))
    else:
        assert ours == theirs


def python(script, *arguments, **options):
    """Runs a script in a new interpreter and returns what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def settle():
    """A file that has only just been written is not cached."""
    time.sleep(0.06)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
