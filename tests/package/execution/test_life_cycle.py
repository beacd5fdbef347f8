"""Pausing, dropping, interrupting, exiting and forking."""

import copy
import gc
import os
import pickle
import threading
import time
import traceback

import pytest
import torch
from support import MIB, eventually, python

import forkless
from forkless import transforms

PRELUDE = """
        import os, signal, sys, threading, time
        import forkless, torch
        from forkless import DataLoader, transforms
        crop = transforms.RandomResizedCrop(64)
        native = forkless.ImageFolder(sys.argv[1], crop)
        with_tail = forkless.ImageFolder(sys.argv[1], transforms.Compose([crop, torch.clone]))

        class Own:
            def __init__(self, function):
                self.function = function
            def __len__(self):
                return 24
            def __getitem__(self, index):
                return self.function(index), 0
"""


def our_threads():
    names = []
    for task in os.listdir("/proc/self/task"):
        try:
            with open(f"/proc/self/task/{task}/stat") as stat:
                names.append(stat.read())
        except OSError:
            continue
    return [stat for stat in names if "(forkless-" in stat] + [
        t for t in threading.enumerate() if "forkless" in t.name
    ]


@pytest.fixture(params=["native", "python tail"])
def loader(request, photos):
    steps = [transforms.RandomResizedCrop(200), *[torch.clone] * (request.param != "native")]
    dataset = forkless.ImageFolder(photos, transforms.Compose(steps))
    with forkless.DataLoader(
        dataset, 4, sampler=list(range(24)) * 1000, num_workers=3, memory_budget="8MiB"
    ) as loader:
        yield loader


def test_a_paused_consumer_leaves_the_threads_asleep(loader):
    batches = iter(loader)
    next(batches)

    def is_asleep():
        before = time.process_time()
        time.sleep(0.3)
        return time.process_time() - before < 0.003

    eventually(is_asleep)
    assert loader.stats()["used_bytes"] <= 8 * MIB
    assert len(next(batches)[0]) == 4


def test_dropped_iterators_and_close_leave_nothing(loader):
    gc.collect()
    threads = len(our_threads())
    for _ in range(100):
        next(iter(loader))
    batches = iter(loader)
    next(batches)
    loader.close()
    eventually(lambda: loader.stats()["used_bytes"] == 0 and len(our_threads()) <= threads)
    with pytest.raises(forkless.Error, match="closed"):
        next(batches)
    assert len(next(iter(loader))[0]) == 4


def test_a_used_loader_can_be_pickled_and_copied(photos):
    loader = forkless.DataLoader(
        forkless.ImageFolder(photos, transforms.RandomCrop(9)), 5, shuffle=True, memory_budget="9MB"
    )
    next(iter(loader))
    copies = [pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)]
    expected = next(iter(loader))[0]
    assert all(
        next(iter(other))[0].equal(expected) and other.stats()["budget_bytes"] == 9e6
        for other in copies
    )


def test_an_exception_comes_at_its_turn_with_its_traceback():
    class Faulty:
        def __len__(self):
            return 9

        def __getitem__(self, index):
            time.sleep(0.05 * (index < 3))
            return 1 / (index - 3)

    seen = []
    with pytest.raises(ZeroDivisionError) as raised:
        seen.extend(forkless.DataLoader(Faulty(), num_workers=4))
    assert len(seen) == 3
    text = "".join(traceback.format_exception(raised.value))
    assert "return 1 / (index - 3)" in text
    assert "sample 3" in text


def test_ctrl_c_in_a_stuck_read_and_exit_while_it_is_stuck(photos, tmp_path):
    """The read never ends, so getting the interrupt at all shows that it is not waited for."""
    stuck = tmp_path / "stuck.c"
    stuck.write_text(
        "#include <unistd.h>\n#include <stdlib.h>\n#include <sys/syscall.h>\n"
        "ssize_t pread64(int file, void *to, size_t len, off_t at) {\n"
        '  while (getenv("STUCK")) pause();\n'
        "  return syscall(SYS_pread64, file, to, len, at);\n}\n"
    )
    assert (
        os.spawnlp(os.P_WAIT, "cc", "cc", "-shared", "-fPIC", "-o", f"{stuck}.so", str(stuck)) == 0
    )
    script = """
        # A job started in the background inherits an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.environ["STUCK"] = "1"
        asleep = Own(lambda _: time.sleep(1000))
        for dataset, workers in [(native, 0), (with_tail, 0), (with_tail, 2), (asleep, 2)]:
            batches = iter(DataLoader(dataset, num_workers=workers))
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                next(batches)
            except KeyboardInterrupt:
                print("interrupted")
    """
    result = python(PRELUDE + script, photos, env={**os.environ, "LD_PRELOAD": f"{stuck}.so"})
    assert (result.stdout.split(), result.stderr) == (["interrupted"] * 4, "")


def test_exit_with_busy_iterators_is_clean(photos):
    script = """
        busy = Own(lambda _: (torch.ones(300, 300) @ torch.ones(300, 300))[0])
        arguments = dict(sampler=[0] * 9999, num_workers=4, prefetch_factor=50)
        live = [iter(DataLoader(d, 4, **arguments)) for d in (native, with_tail, busy)]
        kept = [next(batches) for batches in live]
    """
    assert python(PRELUDE + script, photos).stderr == ""


def test_a_forked_child_gets_a_working_loader_and_a_clear_error(photos):
    script = """
        for dataset in (native, with_tail, Own(int)):
            loader = DataLoader(dataset, 2, num_workers=3, persistent_workers=True)
            for _ in range(5):
                batches = iter(loader)
                batch = next(batches)
                if (child := os.fork()) == 0:
                    signal.alarm(60)
                    try:
                        next(batches)
                    except forkless.Error as error:
                        del batch, batches
                        os._exit(int("forked" not in str(error) or len(list(loader)) != 12))
                    os._exit(2)
                assert os.waitpid(child, 0)[1] == 0
                assert len(list(batches)) == 11
    """
    python(PRELUDE + script, photos)


def test_200_epochs_with_few_descriptors_keep_memory_flat_and_leave_no_trace(photos):
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

        def status(name):
            return int(open("/proc/self/status").read().split(name)[1].split()[0]) << 10

        native.transform = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor()])
        loader = DataLoader(native, 8, shuffle=True, num_workers=8, memory_budget="24MiB")
        shared_memory, before, anonymous = os.listdir("/dev/shm"), status("VmRSS:"), []
        open("/proc/self/clear_refs", "w").write("5")
        for epoch in range(200):
            for images, labels in loader:
                assert os.listdir("/dev/shm") == shared_memory
            anonymous.append(status("RssAnon:") - loader.stats()["used_bytes"])
        assert status("VmHWM:") - before <= (24 + 16 + 8) << 20
        assert min(anonymous[-50:]) - max(anonymous[10:60]) < 1 << 18
        assert "/dev/shm" not in open("/proc/self/maps").read()
        assert len(list(DataLoader(with_tail, 2, num_workers=16))) == 12
        try:
            os.wait()
        except ChildProcessError:
            print("no child")
    """
    assert python(PRELUDE + script, photos).stdout == "no child\n"
