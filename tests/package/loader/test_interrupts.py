"""An interrupt, a `close` or a second pass may come at any moment."""

import gc
import os
import random
import signal
import subprocess
import sys
import threading
import weakref

import pytest
from support import eventually, hazards, servers
from support.hazards import Calls, itself
from torch.utils import data

import forkless
from forkless import transforms

PACKAGE = os.path.dirname(forkless.__file__)
# With more points than this in one `next`, they are sampled.
MOST_POINTS = 100_000 if os.environ.get("FORKLESS_ALL_CASES") else 40


class Stream(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(info.id, 8, info.num_workers) if info else range(8))


def folder(photos, *tail):
    chain = transforms.Compose([transforms.RandomResizedCrop(4), *tail])
    return data.Subset(forkless.ImageFolder(photos, chain), range(8))


# Each gives a dataset of 8 samples, and more arguments.
LOADERS = {
    "native": lambda photos: (folder(photos), {"shuffle": True, "num_workers": 2}),
    "native without workers": lambda photos: (folder(photos), {"shuffle": True}),
    "native with a sampler": lambda photos: (
        folder(photos),
        {"sampler": data.DistributedSampler(range(8), 1, 0), "num_workers": 2},
    ),
    "a Python tail": lambda photos: (folder(photos, abs), {"shuffle": True, "num_workers": 2}),
    "threads": lambda _: (Calls(hazards.draw_slowly, 8), {"shuffle": True, "num_workers": 2}),
    "no workers": lambda _: (Calls(itself, 8), {"shuffle": True}),
    "an iterable": lambda _: (Stream(), {"num_workers": 2}),
    "an iterable without workers": lambda _: (Stream(), {}),
    "processes": lambda _: (
        Calls(hazards.draw_slowly, 8),
        {"shuffle": True, "num_workers": 1, "workers": "processes"},
    ),
}


def next_with_interrupt(batches, point):
    """Raises KeyboardInterrupt at that point, and else gives the batch and the number of points.

    Python runs a signal's handler when a function is entered and when a call of C returns.
    """
    count = 0

    def profile(frame, event, _):
        nonlocal count
        if event in ("call", "c_return") and frame.f_code.co_filename.startswith(PACKAGE):
            # What is raised in a finaliser is lost in any program.
            caller = frame
            while caller and caller.f_code.co_name != "__del__":
                caller = caller.f_back
            count += caller is None
            if count == point and caller is None:
                raise KeyboardInterrupt(f"{frame.f_code.co_filename}:{frame.f_lineno}")

    sys.setprofile(profile)
    try:
        return next(batches, None), count
    finally:
        sys.setprofile(None)


def as_list(batch):
    return (batch[0] if isinstance(batch, list | tuple) else batch).tolist()


@pytest.mark.parametrize("name", LOADERS)
def test_an_interrupt_at_any_point_of_next_loses_and_repeats_nothing(name, photos, monkeypatch):
    # pytest would keep what is raised while a generator is closed, and so its frames' batches.
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    dataset, arguments = LOADERS[name](photos)
    budget = forkless.Budget("1GiB")
    loader = forkless.DataLoader(
        dataset, 3, seed=0, output="numpy", memory_budget=budget, **arguments
    )

    def one_pass(step, point):
        loader.set_epoch(0)
        batches, points = iter(loader), 0
        seen = [next(batches) for _ in range(step)]
        try:
            batch, points = next_with_interrupt(batches, point)
            seen += [] if batch is None else [batch]
        except KeyboardInterrupt as interrupt:
            interrupts.append(str(interrupt))
        return [as_list(batch) for batch in (*seen, *batches)], points

    interrupts, expected = [], one_pass(0, 0)[0]
    # Each interrupt there costs a new process.
    most = min(MOST_POINTS // 10, 40) if name == "processes" else MOST_POINTS
    for step in (0, 1, len(expected)):
        points = range(1, one_pass(step, 0)[1] + 1)
        if most < len(points):
            points = random.Random(step).sample(points, most)
        for point in points:
            assert one_pass(step, point)[0] == expected, (step, interrupts[-1])
    assert len(interrupts) >= 10
    loader.close()
    gc.collect()
    eventually(lambda: budget.used_bytes == 0)


def wait_for_ever(index):
    if index:
        threading.Event().wait(1.5)
    return index


@pytest.mark.parametrize("closer", ["thread", "signal handler"])
def test_a_close_from_elsewhere_ends_a_waiting_pass_with_an_error(closer):
    loader = forkless.DataLoader(Calls(wait_for_ever, 4), num_workers=1, workers="threads")
    batches = iter(loader)
    next(batches)
    earlier = signal.signal(signal.SIGUSR1, lambda *_: loader.close())
    try:
        action = (
            loader.close if closer == "thread" else lambda: os.kill(os.getpid(), signal.SIGUSR1)
        )
        (timer := threading.Timer(0.1, action)).start()
        with pytest.raises(forkless.Error, match="has been closed"):
            next(batches)
        timer.join()
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert next(iter(loader)).tolist() == [0]


def test_passes_that_start_together_are_of_different_epochs():
    loader, orders = forkless.DataLoader(range(50), 50, shuffle=True, seed=0), []
    together = threading.Barrier(4)

    def passes():
        for _ in range(25):
            together.wait()
            orders.append(tuple(next(iter(loader)).tolist()))

    threads = [threading.Thread(target=passes) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(set(orders)) == 100


@pytest.mark.parametrize("name", ["native", "a Python tail", "threads", "processes"])
def test_a_dropped_loader_goes_without_the_cycle_collector(name, photos):
    (dataset, arguments), budget = LOADERS[name](photos), forkless.Budget("1GiB")
    before = set(threading.enumerate())
    gc.disable()
    try:
        arguments |= {"memory_budget": budget, "persistent_workers": True, "output": "numpy"}
        loader = forkless.DataLoader(dataset, 3, **arguments)
        assert sum(1 for _ in loader) == 3
        alive = weakref.ref(loader)
        del loader
        assert alive() is None
        eventually(lambda: budget.used_bytes == 0 and set(threading.enumerate()) <= before)
    finally:
        gc.enable()


def test_waiting_for_another_process_to_make_an_index_heeds_ctrl_c(photos, tmp_path):
    servers.write_tar(tmp_path / "train.tar", [("0.jpg", (photos / "class0/00.jpg").read_bytes())])
    is_indexing, is_released = threading.Event(), threading.Event()

    def hold_back():
        is_indexing.set()
        is_released.wait(30)

    with servers.serving(tmp_path) as server:
        server.fault = lambda *_: hold_back if server.requests[-1][0] == "GET" else None
        script = (
            "import signal, sys; sys.modules['torch'] = None; import forkless; "
            "signal.signal(signal.SIGINT, signal.default_int_handler); "
            f"forkless.TarShards('{server.url}/train.tar')"
        )
        with subprocess.Popen([sys.executable, "-c", script]):
            try:
                assert is_indexing.wait(60)
                asked = len(server.requests)
                with subprocess.Popen(
                    [sys.executable, "-c", script], stderr=subprocess.PIPE
                ) as one:
                    eventually(lambda: len(server.requests) > asked)
                    threading.Event().wait(0.3)
                    one.send_signal(signal.SIGINT)
                    assert b"KeyboardInterrupt" in one.communicate(timeout=20)[1]
            finally:
                is_released.set()
