"""A decoder that crashes, hangs or bloats: the report without `isolate`, and the cure with it."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest
from support import MIB, ROOT, assert_same, eventually, python, run, step
from support.videos import X264, encode, video_list

import forkless
from forkless import DataLoader, transforms
from forkless.frames import Segments

pytestmark = pytest.mark.filterwarnings("ignore:.*Loading goes on")
CROP = transforms.Compose([transforms.RandomResizedCrop(48), transforms.ToTensor()])


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    library = tmp_path_factory.mktemp("faulty") / "faulty.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, ROOT / "tests/support/faulty_read.c", "-ldl"],
        check=True,
    )
    return str(library)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("video") / "good.mp4", X264, 100, (360, 480))


def helpers(of=None):
    children = psutil.Process(of).children()
    return [child for child in children if child.name() == "forkless-helper"]


def with_one_named(name, good, folder):
    """A folder of one class with three files, of which the second has that name."""
    (folder / "class").mkdir()
    for stem in ("a", name, "z"):
        shutil.copy(good, folder / "class" / f"{stem}{good.suffix}")
    return folder / "class" / f"{name}{good.suffix}"


def dataset_of(folder, kind):
    return (
        forkless.VideoFolder(folder, Segments(4, True), CROP)
        if kind == "video"
        else forkless.ImageFolder(folder, CROP)
    )


@pytest.mark.parametrize("kind", ["image", "video"])
@pytest.mark.parametrize(
    ("name", "number"), [("segfault", signal.SIGSEGV), ("abort", signal.SIGABRT)]
)
@pytest.mark.parametrize("earlier_handler", [False, True])
def test_a_fatal_signal_names_the_file(
    tmp_path, faulty, photos, video, kind, name, number, earlier_handler
):
    bad = with_one_named(name, video if kind == "video" else photos / "class0/00.jpg", tmp_path)
    script = f"import forkless; forkless.{kind.title()}Folder({str(tmp_path)!r})[1]"
    result = subprocess.run(
        [sys.executable, *["-X", "faulthandler"] * earlier_handler, "-c", script],
        env=os.environ | {"LD_PRELOAD": faulty},
        capture_output=True,
        text=True,
        check=False,
        cwd=tmp_path,
    )
    assert result.returncode == -number
    assert f"{bad}  <- on the thread that crashed" in result.stderr
    assert "isolate" in result.stderr
    assert ("Fatal Python error" in result.stderr) == earlier_handler


@pytest.mark.parametrize("kind", ["image", "video"])
@pytest.mark.parametrize(
    ("name", "fate"),
    [("segfault", "SIGSEGV"), ("abort", "SIGABRT"), ("hang", "no progress"), ("bloat", "outgrew")],
)
def test_only_the_file_at_fault_is_lost(
    tmp_path, monkeypatch, faulty, photos, video, kind, name, fate
):
    bad = with_one_named(name, video if kind == "video" else photos / "class0/00.jpg", tmp_path)
    [(expected, _)] = DataLoader(dataset_of(tmp_path, kind), 3, seed=1, output="numpy")
    monkeypatch.setenv("LD_PRELOAD", faulty)
    options = {
        "isolate": True,
        "isolate_timeout": 1 if name == "hang" else 30,
        "on_error": "skip",
        "output": "numpy",
    }
    with DataLoader(dataset_of(tmp_path, kind), 3, seed=1, **options) as loader:
        [(pixels, _)] = loader
    [error] = loader.errors
    assert np.array_equal(pixels, expected[[0, 2]])
    assert (error.path, fate in str(error)) == (str(bad), True)
    eventually(lambda: not helpers())


def test_rust_and_the_user_s_own_code_are_covered_too(tmp_path, monkeypatch, faulty, photos):
    from torchvision import datasets
    from torchvision import transforms as v1

    bad = with_one_named("segfault", photos / "class0/00.jpg", tmp_path)
    monkeypatch.setenv("LD_PRELOAD", faulty)
    [error] = run(tmp_path, [step("Resize", size=8)], isolate=True).errors
    assert str(bad) in error["error"]

    class Own:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            return forkless.decode_image(bad)

    for dataset in (Own(), datasets.ImageFolder(tmp_path, v1.ToTensor())):
        with (
            DataLoader(dataset, isolate=True) as loader,
            pytest.raises(forkless.SampleError, match="SIGSEGV"),
        ):
            list(loader)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_helper_that_is_killed_or_stopped_in_mid_decode_costs_nothing(video, number):
    dataset = video_list([video] * 24, Segments(8, True), CROP, layout="CTHW")
    expected = list(DataLoader(dataset, 2, seed=1, isolate=False))
    victims = []

    def strike():
        while not victims:
            victims.extend([h for h in helpers() if h.status() == "running" and is_decoding(h)][:1])
        victims[0].send_signal(number)

    def is_decoding(helper):
        return any(file.path == str(video) for file in helper.open_files())

    with DataLoader(dataset, 2, num_workers=2, seed=1, isolate=True, isolate_timeout=2) as loader:
        threading.Thread(target=strike, daemon=True).start()
        assert_same(list(loader), expected)
        assert not victims[0].is_running()


def test_isolation_changes_no_image(photos):
    chain = transforms.Compose([transforms.Pad(3), CROP, transforms.Normalize(0.5, 0.2)])
    dataset = forkless.ImageFolder(photos, chain, dtype="float16")
    with DataLoader(dataset, 5, True, seed=3, isolate=True) as loader:
        assert_same(list(loader), list(DataLoader(dataset, 5, True, seed=3)))


def test_helpers_are_small_and_die_with_their_parent(tmp_path, faulty, photos):
    """One is stuck, one is stopped, and a forked child keeps their sockets open. A launcher adopts
    them, so the kernel does not hang them up as it would orphans."""
    with_one_named("hang", photos / "class0/00.jpg", tmp_path)
    script = f"""
import ctypes, os, sys
PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
os.fork() and (sys.stdin.read() or os._exit(0))
import forkless
batches = iter(forkless.DataLoader(forkless.ImageFolder({str(tmp_path)!r}), num_workers=3, isolate=True))
next(batches)
os.fork() or sys.stdin.read() or os._exit(0)
print(os.getpid(), flush=True)
next(batches)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(
            [sys.executable, "-c", script], env=os.environ | {"LD_PRELOAD": faulty}, **pipes
        ) as launcher,
        contextlib.ExitStack() as cleanup,
    ):
        parent = psutil.Process(int(launcher.stdout.readline()))
        cleanup.callback(parent.kill)
        eventually(lambda: len(helpers(parent.pid)) > 1)
        found = helpers(parent.pid)
        for helper in found:
            assert "libtorch_" not in "".join(mapping.path for mapping in helper.memory_maps())
            assert helper.memory_full_info().uss < 24 * MIB
        found[0].suspend()
        eventually(lambda: found[0].status() == "stopped")
        parent.kill()
        eventually(lambda: not any(h.is_running() and h.status() != "zombie" for h in found))


def test_spare_helpers_give_way_and_the_stated_budget_holds(video):
    dataset = video_list([video] * 8, Segments(32), transforms.ToTensor())

    def load(budget):
        with DataLoader(dataset, num_workers=8, isolate=True, memory_budget=budget) as loader:
            return sum(len(labels) for _, labels in loader)

    with pytest.raises(forkless.BudgetError, match="helper processes") as refusal:
        load("32MiB")
    assert load(refusal.value.required_bytes) == 8
    assert load("210MiB") == 8


def test_by_default_a_video_is_decoded_here_if_no_helper_can_start(tmp_path):
    encode(tmp_path / "a.mp4", X264, 12)
    script = """
        import sys
        sys.modules["torch"] = None
        import forkless
        from forkless._execution import resources
        resources.helper_command = lambda: ["/no/such/program"]
        videos = forkless.VideoFolder(sys.argv[1])
        (here, _), (plain, _) = (
            next(iter(forkless.DataLoader(videos, output="numpy", isolate=isolate)))
            for isolate in (None, False)
        )
        print(here.any() and (here == plain).all())
    """
    assert python(script, tmp_path).stdout.strip() == "True"
