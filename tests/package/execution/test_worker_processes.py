"""A worker process that crashes, hangs, leaks or speaks, and the ways in which programs are started."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import traceback

import psutil
import pytest
from support import LOCAL, MIB, ROOT, eventually, hazards, python
from support.hazards import Calls, Troubled, itself

import forkless

ALL = list(range(12))
pytestmark = pytest.mark.filterwarnings("ignore:.*Loading goes on")


def in_processes(dataset, batch_size=3, **arguments):
    arguments = {"num_workers": 2, "collate_fn": itself, "output": "numpy"} | arguments
    return forkless.DataLoader(dataset, batch_size, workers="processes", **arguments)


def samples(loader):
    return [sample for batch in loader for sample in batch]


@pytest.mark.parametrize(
    ("trouble", "words"), [(hazards.segfault, "SIGSEGV"), (hazards.hang, "no progress for 0.5 s")]
)
def test_a_crash_or_a_hang_is_an_error_of_its_sample_and_the_pass_goes_on(trouble, words):
    with in_processes(Troubled(trouble), isolate_timeout=0.5) as loader:
        batches = iter(loader)
        assert next(batches) == [0, 1, 2]
        with pytest.raises(forkless.SampleError, match=f"sample 5.*{words}") as raised:
            next(batches)
        assert raised.value.index == 5
        assert samples(batches) == ALL[6:]


@pytest.mark.parametrize(("policy", "count"), [("skip", 11), ("replace", 12)])
def test_a_crash_obeys_on_error(policy, count):
    with in_processes(Troubled(hazards.segfault), on_error=policy, seed=0) as loader:
        seen = samples(loader)
        assert (len(seen), set(seen)) == (count, set(ALL) - {5})
        assert [error.index for error in loader.errors] == [5]


def test_a_worker_that_is_killed_once_loses_no_sample(tmp_path):
    with in_processes(Troubled(hazards.be_killed, once=tmp_path / "killed")) as loader:
        assert samples(loader) == ALL
    assert (tmp_path / "killed").exists()


def test_processes_stay_for_later_passes_and_an_idle_one_that_dies_is_replaced():
    with in_processes(Calls(hazards.process_id, 12)) as loader:
        first = set(samples(loader))
        assert len(first - {os.getpid()}) == 2
        assert set(samples(loader)) == first
        os.kill(killed := min(first), signal.SIGKILL)
        later = set(samples(loader))
        assert (len(later), first - later) == (2, {killed})
    assert not any(map(psutil.pid_exists, first | later))


def test_a_leaking_worker_is_replaced_before_the_budget_is_full():
    """It leaks four times the budget."""
    most, workers = 0, set()
    with in_processes(Calls(hazards.leak, 100), 1, memory_budget="200MiB") as loader:
        before = set(psutil.Process().children())
        for (worker,) in loader:
            workers.add(worker)
            sizes = []
            for child in set(psutil.Process().children()) - before:
                with contextlib.suppress(psutil.NoSuchProcess):
                    memory = child.memory_info()
                    sizes.append(memory.rss - memory.shared)
            most = max(most, sum(sizes))
    assert len(workers) >= 4
    assert 50 * MIB < most <= 200 * MIB


def test_prints_warnings_and_log_records_reach_the_trainer(capsys, caplog):
    with in_processes(Troubled(hazards.speak)) as loader, pytest.warns(FutureWarning, match="a w"):
        samples(loader)
    assert capsys.readouterr().out == "a print\n"
    assert caplog.messages == ["a record"]


def test_an_exception_keeps_its_class_its_attributes_and_its_traceback():
    with in_processes(Troubled(hazards.refuse)) as loader, pytest.raises(hazards.Refusal) as raised:
        samples(loader)
    assert (raised.value.args, raised.value.place) == (("code 7",), "here")
    assert 'raise Refusal(7, place="here")' in "".join(traceback.format_exception(raised.value))


SCRIPT = """
    import collections, os, sys
    import forkless

    print("the script runs", flush=True)
    Row = collections.namedtuple("Row", "value process")
    OFFSETS = {"first": 100}

    class Rows:
        def __len__(self):
            return 4
        def __getitem__(self, index):
            return Row(index + OFFSETS["first"], os.getpid())

    loader = forkless.DataLoader(Rows(), 4, num_workers=2, output="numpy", collate_fn=list)
    (rows,) = loader
    assert all(type(row) is Row and row.process != os.getpid() for row in rows)
    print([row.value for row in rows], flush=True)
"""
PRINTED = ["the script runs", "[100, 101, 102, 103]"]


@pytest.mark.parametrize("way", ["file", "module", "standard input", "torchrun"])
def test_a_script_needs_no_guard_and_runs_once(way, tmp_path):
    """As in a notebook, code from standard input is in no file."""
    (tmp_path / "train.py").write_text(source := textwrap.dedent(SCRIPT))
    words = {
        "file": ["train.py"],
        "module": ["-m", "train"],
        "standard input": ["-"],
        "torchrun": [
            *("-m", "torch.distributed.run", "--rdzv-backend=c10d", "--nproc-per-node=2"),
            *("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "train.py"),
        ],
    }[way]
    printed = subprocess.check_output(
        [sys.executable, *words], input=source, text=True, cwd=tmp_path, env=LOCAL, timeout=200
    )
    assert sorted(printed.splitlines()) == sorted(PRINTED * (2 if way == "torchrun" else 1))


def test_large_batches_use_nothing_in_dev_shm():
    script = """
        import os, pathlib, numpy as np, forkless

        class Large:
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return np.full(40 << 20, index, np.uint8), os.getpid()

        for batch, processes in forkless.DataLoader(Large(), 2, num_workers=2, output="numpy"):
            assert batch[1].min() == batch[0].max() + 1
            for folder in map(pathlib.Path, ["/proc/self", f"/proc/{processes[0]}"]):
                links = [link.resolve() for link in (folder / "fd").iterdir()]
                assert "/dev/shm" not in (folder / "maps").read_text() + str(links)
    """
    python(script)


def test_nothing_remains_after_the_trainer_is_killed(tmp_path):
    script = """
        import os, signal, forkless
        from support import hazards

        loader = forkless.DataLoader(hazards.Troubled(hazards.hang), num_workers=2, output="numpy")
        batches = iter(loader)
        for _ in range(5):
            next(batches)
        print(flush=True)
        next(batches)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    environment = LOCAL | {"PYTHONPATH": str(ROOT / "tests"), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=environment, cwd=tmp_path
    ) as trainer:
        trainer.stdout.readline()
        workers = psutil.Process(trainer.pid).children()
        trainer.kill()
    assert len(workers) == 2

    def is_gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(lambda: all(map(is_gone, workers)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_a_shared_tensor_stays_shared_when_a_worker_shares_it_again(strategy):
    script = f"""
        import torch, forkless
        torch.multiprocessing.set_sharing_strategy({strategy!r})
        class Follows:
            def __init__(self, view):
                self.view = view
            def __len__(self):
                return 2
            def __getitem__(self, index):
                return self.view.share_memory_()[index].item()
        whole = torch.arange(6).share_memory_()
        options = dict(num_workers=1, workers="processes", persistent_workers=True)
        loader = forkless.DataLoader(Follows(whole[1::3]), 2, **options)
        for _ in range(3):
            print(*next(iter(loader)).tolist())
            whole += 10
    """
    assert python(script).stdout.split() == "1 4 11 14 21 24".split()
