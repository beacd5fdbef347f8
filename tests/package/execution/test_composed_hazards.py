"""Datasets put together at random from what forked workers allow. Torch's loader is the reference."""

import importlib
import os
import random
import sys
import textwrap
import types

import pytest
import torch

import forkless

pytestmark = pytest.mark.filterwarnings("error:forkless")
CASES = 150 if os.environ.get("FORKLESS_ALL_CASES") else 20

# How a thing is made, what the script may do to it afterwards, and how a sample uses it.
THINGS = {
    "position": (
        "io.BytesIO(bytes(range(64)))",
        "thing.seek(0); thing.write(bytes(range(100, 164)))",
        "thing.seek(index); time.sleep(0.001); return thing.read(1)[0]",
    ),
    "settings": ("{'offset': 1}", "thing['offset'] += 10", "return index + thing['offset']"),
    "counter": ("[0]", "thing[0] += 100", "thing[0] += 1; return thing[0]"),
    "small array": ("np.arange(64)", "thing += 5", "thing[index // 2] -= 1; return thing.sum()"),
    "large array": (
        "np.ones((64, 4096))",
        "thing[:, 0] += 3",
        "row = thing[index // 2]; row *= 2; return row.sum()",
    ),
    "large array that is read": ("np.ones((64, 4096))", "thing += 3", "return thing[index].sum()"),
    "records": (
        "[{'name': f'{n}.jpg', 'box': [n, 2, 3]} for n in range(6000)]",
        "thing[3]['box'][0] += 7",
        "box = thing[index // 2]['box']; box[2] += box[0]; return box[2]",
    ),
    "object": (
        "types.SimpleNamespace(scale=2, last=None)",
        "thing.scale += 1",
        "thing.last = index; time.sleep(0.001); return thing.last * thing.scale",
    ),
    "generator": (
        "random.Random(0)",
        "thing.random()",
        "thing.seed(index); time.sleep(0.001); return thing.random()",
    ),
    "global generator": (
        "[3]",
        "thing[0] += 1",
        "np.random.seed(index + thing[0]); time.sleep(0.001); return np.random.rand()",
    ),
}

# Each gives `Holder.get`, and makes the thing at once or at first use.
HOLDERS = {
    "attribute": """
        class Holder:
            def __init__(self): self.thing = {first}
            def get(self):
                if self.thing is None: self.thing = make()
                return self.thing
    """,
    "global": """
        THING = {first}
        class Holder:
            def get(self):
                global THING
                if THING is None: THING = make()
                return THING
    """,
    "registry": """
        THINGS = {{"main": {first}}}
        class Holder:
            def get(self):
                if THINGS["main"] is None: THINGS["main"] = make()
                return THINGS["main"]
    """,
    "class attribute": """
        class Holder:
            thing = {first}
            def get(self):
                if Holder.thing is None: Holder.thing = make()
                return Holder.thing
    """,
    "cached function": """
        @functools.cache
        def cached(): return make()
        class Holder:
            def get(self): return cached()
    """,
    "closure": """
        def getter():
            thing = {first}
            def get():
                nonlocal thing
                if thing is None: thing = make()
                return thing
            return get
        class Holder:
            def __init__(self): self.get = getter()
    """,
    "default argument": """
        class Holder:
            def get(self, kept=[{first}]):
                if kept[0] is None: kept[0] = make()
                return kept[0]
    """,
}

# Each gives `wrap`, which makes a function of an index from a holder.
WRAPPERS = {
    "partial": "def wrap(holder): return functools.partial(use, holder)",
    "lambda": "def wrap(holder): return lambda index: use(holder, index)",
    "nested": """
        class Step:
            def __init__(self, holder): self.parts = {"inner": [(holder,)]}
            def __call__(self, index): return use(self.parts["inner"][0][0], index)
        wrap = Step
    """,
}

MODULE = """
import functools, io, random, time, types
import numpy as np

def make(): return {make}

def change(thing): {change}

def use(holder, index):
    thing = holder.get()
    {use}

{holder}
{wrapper}

class Map:
    def __init__(self, function): self.function = function
    def __len__(self): return 24
    def __getitem__(self, index): return float(self.function(index))

class Stream:
    def __init__(self, function): self.function, self.start = function, 0
    def take_share(self, worker): self.start = worker
    def __iter__(self):
        return (float(self.function(index)) for index in range(self.start, 24, 2))
"""


def load_module(name, source, folder, is_a_script):
    """A script's code is in no module that a new interpreter could import."""
    if not is_a_script:
        (folder / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        return importlib.import_module(name)
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
    return module


def epochs(loader_class, module, is_iterable, changes_before):
    holder = module.Holder()
    dataset = (module.Stream if is_iterable else module.Map)(module.wrap(holder))
    torch.utils.data.IterableDataset.register(module.Stream)
    init = dataset.take_share if is_iterable else None
    loader = loader_class(dataset, 3, num_workers=2, worker_init_fn=init)
    for epoch in range(2):
        if epoch in changes_before:
            module.change(holder.get())
        yield torch.cat(list(loader)).tolist()
    # The workers have left the trainer's own as it was.
    yield [float(module.use(holder, index)) for index in range(24)]


@pytest.mark.parametrize("seed", range(CASES))
def test_the_samples_are_those_of_torchs_loader(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    thing, holder = list(THINGS)[seed % len(THINGS)], list(HOLDERS)[seed % len(HOLDERS)]
    make, change, use = THINGS[thing]
    source = MODULE.format(
        make=make,
        change=change,
        use=use,
        holder=textwrap.dedent(HOLDERS[holder]).format(first=rng.choice(["None", "make()"])),
        wrapper=textwrap.dedent(rng.choice(list(WRAPPERS.values()))),
    )
    is_a_script, is_iterable = rng.random() < 0.4, rng.random() < 0.3
    changes_before = rng.choice([(), (0,), (1,), (0, 1)])
    monkeypatch.syspath_prepend(tmp_path)
    results = []
    for number, loader_class in enumerate([torch.utils.data.DataLoader, forkless.DataLoader]):
        module = load_module(f"composed_{seed}_{number}", source, tmp_path, is_a_script)
        try:
            results.append(list(epochs(loader_class, module, is_iterable, changes_before)))
        finally:
            del sys.modules[module.__name__]
    assert results[1] == results[0], (source, is_a_script, is_iterable, changes_before)
