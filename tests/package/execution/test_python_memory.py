"""The budget binds the user's Python in every place, by the kernel's count."""

import json
import re

import numpy as np
import pytest
from support import MIB, python

import forkless

# Prints the most that the summed PSS of the process and its workers has grown by in two passes.
MEASURING = """
        import json, os, sys, threading, time
        sys.modules["torch"] = None
        import numpy as np, psutil
        from forkless import DataLoader

        def pss():
            total = 0
            for process in [psutil.Process(), *psutil.Process().children()]:
                try:
                    lines = open(f"/proc/{process.pid}/smaps_rollup").read().splitlines()
                except OSError:
                    continue
                owned = (line for line in lines if line.startswith(("Pss_Anon", "Pss_Shmem")))
                total += sum(int(line.split()[1]) << 10 for line in owned)
            return total

        class Uses:
            def __init__(self, held, use, length):
                self.held, self.use, self.length = held, use, length
            def __len__(self):
                return self.length
            def __getitem__(self, index):
                return self.use(self.held, index)

        def measure(dataset, batch_size, **arguments):
            before, sizes, is_over = pss(), [], threading.Event()
            def watch():
                while not is_over.wait(0.02):
                    sizes.append(pss())
            loader = DataLoader(dataset, batch_size, output="numpy", **arguments)
            (watcher := threading.Thread(target=watch, daemon=True)).start()
            with loader:
                totals = [int(sum(batch.sum() for batch in loader)) for _ in range(2)]
                sizes.append(pss())
                is_over.set(), watcher.join()
                assert totals[0] == totals[1]
                return max(sizes) - before, totals[0], loader.stats()["workers"]
"""
LARGE_DATA = {
    "paths": (
        "[f'/data/train/n{n % 1000:08}/{n:012}.JPEG' for n in range(1_000_000)]",
        "int(held[index * 250][-17:-5])",
        250,
    ),
    "annotations": (
        "{n: {'name': f'{n}.jpg', 'boxes': [[n, 1.0, 2.0, 3.0] for _ in range(4)]} for n in range(60_000)}",
        "held[index * 15]['boxes'][3][0]",
        15,
    ),
    "array": ("np.arange(4000).repeat(4000).reshape(4000, -1)", "held[index].min()", 1),
}


@pytest.mark.parametrize("place", ["threads", "processes"])
@pytest.mark.parametrize("kind", LARGE_DATA)
def test_large_data_is_held_once_whatever_the_number_of_workers(kind, place):
    """Each is over 50 MiB. A bare interpreter with NumPy takes about 20."""
    make, use, step = LARGE_DATA[kind]
    script = f"""
        dataset = Uses({make}, lambda held, index: {use}, 4000)
        print(json.dumps([measure(dataset, 100, num_workers=n, workers={place!r}) for n in (1, 5)]))
    """
    (one, total, _), (five, same_total, _) = json.loads(python(MEASURING + script).stdout)
    assert total == same_total == step * sum(range(4000))
    assert five - one < 4 * (30 if place == "processes" else 3) * MIB
    if place == "threads":
        assert five < 24 * MIB


@pytest.mark.parametrize("place", ["threads", "processes"])
def test_workers_with_large_temporaries_stay_within_the_budget(place):
    """Twelve at once would take three times the budget."""
    script = f"""
        def use(_, index):
            pieces = [np.ones(4 << 20, np.uint8) for _ in range(12)]
            time.sleep(0.03)
            return pieces[-1][:1000].copy()

        arguments = dict(num_workers=12, memory_budget="192MiB", workers={place!r})
        print(json.dumps(measure(Uses(None, use, 48), 2, **arguments)))
    """
    growth, total, _ = json.loads(python(MEASURING + script).stdout)
    assert total == 48_000
    assert 48 * MIB < growth <= (192 + 16 + 12) * MIB


def test_a_dataset_that_caches_its_samples_stays_within_the_budget():
    script = """
        def use(cache, index):
            return cache.setdefault(index, np.ones(1 << 20, np.uint8))[:10].copy()

        print(json.dumps(measure(Uses({}, use, 400), 2, num_workers=2, memory_budget="96MiB")))
    """
    growth, total, place = json.loads(python(MEASURING + script).stdout)
    assert (total, place) == (4000, "threads")
    assert growth <= (96 + 16 + 2) * MIB


class Sized:
    def __init__(self, sizes):
        self.sizes = sizes

    def __len__(self):
        return len(self.sizes)

    def __getitem__(self, index):
        return np.zeros(self.sizes[index], np.uint8)


@pytest.mark.filterwarnings("ignore:forkless. one batch takes")
@pytest.mark.parametrize("workers", ["threads", "processes"])
def test_a_paused_pass_gives_way_to_another_loader_and_then_goes_on(workers):
    """The budget has room for the workers of one of them."""
    budget = forkless.Budget("72MiB" if workers == "threads" else "200MiB")
    sizes = [20 * MIB + at for at in range(5)]
    options = {"num_workers": 2, "memory_budget": budget, "output": "numpy", "workers": workers}
    training, validation = (
        forkless.DataLoader(Sized(sizes), persistent_workers=True, **options) for _ in range(2)
    )
    with training, validation:
        for _ in range(2):
            seen = []
            for size in map(np.size, training):
                seen.append(size)
                if len(seen) == 2:
                    assert list(map(np.size, validation)) == sizes
            assert seen == sizes
    assert budget.peak_bytes <= budget.limit_bytes


@pytest.mark.filterwarnings("ignore:forkless. one batch takes")
def test_one_large_batch_is_not_held_against_later_passes():
    dataset = Sized([16, 16, 40 * MIB, 16])
    loader = forkless.DataLoader(dataset, num_workers=2, memory_budget="64MiB", output="numpy")
    with pytest.raises(forkless.BudgetError) as raised:
        list(loader)
    dataset.sizes = [16] * 8
    assert len(list(loader)) == 8

    dataset.sizes = [16, 16, 40 * MIB, 16]
    enough = raised.value.required_bytes
    assert re.search(str(enough), str(raised.value))
    assert len(list(forkless.DataLoader(dataset, num_workers=2, memory_budget=enough))) == 4
