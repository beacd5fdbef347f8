"""Random sequences of passes, early exits, seeding, epochs and restarts, on our loader and on torch's.

Two passes must have the same order here exactly when they do there, and likewise the same
augmentation. A restarted program must get the rest of its pass.
"""

import itertools
import json
import random

import lightning
import numpy as np
import pytest
import torch
from accelerate import data_loader as accelerate
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils import data
from torch.utils.data.dataloader import _BaseDataLoaderIter

import forkless

pytestmark = pytest.mark.filterwarnings("ignore")
LENGTH, BATCH = 40, 8


class Augmented(data.Dataset):
    """Each sample is its index and a number that stands for its augmentation."""

    worker_seed = None

    def __len__(self):
        return LENGTH

    def __getitem__(self, index):
        if self.worker_seed is None:
            return index, int(forkless.sample_rng().integers(2**62))
        return index, self.worker_seed


@pytest.fixture(autouse=True)
def _torchs_loader_shows_its_workers_seed(monkeypatch):
    """That seed decides the augmentation in torch's workers, which would be slow to start here."""
    original = _BaseDataLoaderIter.__init__

    def init(self, loader):
        original(self, loader)
        loader.dataset.worker_seed = self._base_seed

    monkeypatch.setattr(_BaseDataLoaderIter, "__init__", init)
    monkeypatch.setattr(accelerate, "DataLoader", accelerate.DataLoader)


class ByNumpy(data.Sampler):
    def __len__(self):
        return LENGTH

    def __iter__(self):
        return iter(np.random.permutation(LENGTH).tolist())


ORDERS = {
    "shuffled": lambda: {"shuffle": True},
    "sequential": dict,
    "generator": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(5)},
    "random sampler": lambda: {"sampler": data.RandomSampler(range(LENGTH))},
    "distributed sampler": lambda: {"sampler": data.DistributedSampler(range(LENGTH), 1, 0)},
    "numpy sampler": lambda: {"sampler": ByNumpy()},
}


def seed_everything(seed, generator=None):
    torch.manual_seed(seed)
    np.random.seed(seed)
    if generator is not None:
        generator.manual_seed(seed)


def listed(batches):
    return [[part.tolist() for part in batch] for batch in batches]


def equal_pairs(passes, part):
    """``passes`` holds the number of restarts before each, and its first batch."""
    pairs = itertools.combinations(enumerate(passes), 2)
    return {(a, b) for (a, one), (b, other) in pairs if one[1][part] == other[1][part]}


def assert_the_same_passes_are_equal(ours, theirs, is_seeded_again, script):
    assert len(ours) == len(theirs)
    for part in (0, 1):
        differences = equal_pairs(ours, part) ^ equal_pairs(theirs, part)
        if is_seeded_again:
            # A state does not hold the passes before it, which seeding again could repeat.
            differences = {(a, b) for a, b in differences if ours[a][0] == ours[b][0]}
        assert not differences, f"{['order', 'augmentation'][part]} in {script}"


class Program:
    """A loader, as a training loop under a framework has it."""

    def __init__(self, kind, order, framework):
        self.inner = self.loader = self.saver = kind(Augmented(), BATCH, **ORDERS[order]())
        if framework == "fabric":
            self.loader = lightning.Fabric(accelerator="cpu").setup_dataloaders(self.inner)
        elif framework == "accelerate":
            # As `install` does, but without changing torch for later tests.
            accelerate.DataLoader = kind
            self.loader = self.saver = accelerate.prepare_data_loader(self.inner)
        self._told = self.loader if framework == "accelerate" else self.inner.sampler

    def state_epoch(self, epoch):
        if hasattr(self._told, "set_epoch"):
            self._told.set_epoch(epoch)


def random_script(rng, is_seeded_again):
    actions = ["pass"] * 3 + ["leave early"] * 3 + ["train", "state epoch", "restart"]
    actions += ["seed"] * 3 * is_seeded_again
    return [(rng.choice(actions), rng.randrange(4)) for _ in range(30)]


def follow(script, kind, order, framework):
    seed_everything(100)
    program, passes, restarts = Program(kind, order, framework), [], 0
    for at, (action, number) in enumerate(script):
        if action == "seed":
            seed_everything(number % 2, program.inner.generator)
            torch.rand(1000 * (number // 2))
        elif action == "train":
            torch.rand(5000 + 997 * at**2)
        elif action == "state epoch":
            program.state_epoch(10 + number)
        else:
            batches = iter(program.loader)
            seen = listed(itertools.islice(batches, None if action == "pass" else 1 + number))
            passes.append((restarts, seen[0]))
            if action == "restart":
                state = program.saver.state_dict() if kind is forkless.DataLoader else None
                rest = listed(batches)
                restarts += 1
                seed_everything(200 + at)
                if state:
                    program = Program(kind, order, framework)
                    program.saver.load_state_dict(json.loads(json.dumps(state)))
                    assert listed(program.loader) == rest
                assert sorted(i for batch in seen + rest for i in batch[0]) == list(range(LENGTH))
    return passes


@pytest.mark.parametrize("framework", ["plain", "fabric", "accelerate"])
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.sampled(2)
def test_a_loop(order, framework):
    for seed in range(12):
        script = random_script(random.Random(f"{order} {framework} {seed}"), seed % 2)
        ours, theirs = (
            follow(script, kind, order, framework)
            for kind in (forkless.DataLoader, data.DataLoader)
        )
        assert_the_same_passes_are_equal(ours, theirs, seed % 2, script)


class Scripted(lightning.LightningModule):
    """For each epoch, the script has its number of steps and the seed to set after it, if any."""

    def __init__(self, script):
        super().__init__()
        self.script, self.steps = script, []

    def on_train_batch_start(self, batch, number):
        return -1 if number == self.script[self.current_epoch][0] else None

    def training_step(self, batch, number):
        self.steps.append((number, {name: listed([one])[0] for name, one in batch.items()}))
        torch.rand(1000)

    def on_train_epoch_end(self):
        torch.rand(5000 + 997 * self.current_epoch**2)
        if (seed := self.script[self.current_epoch][1]) is not None:
            seed_everything(seed)

    def configure_optimizers(self):
        return torch.optim.SGD([torch.zeros(1, requires_grad=True)])


def fit(script, loaders, callbacks=(), checkpoint=None):
    model = Scripted(script)
    lightning.Trainer(
        max_epochs=len(script),
        accelerator="cpu",
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(model, loaders, ckpt_path=checkpoint)
    return model.steps


@pytest.mark.parametrize("order", ORDERS)
def test_lightning_with_a_short_loader_that_it_cycles(order):
    def passes(script, kind):
        seed_everything(100)
        sizes = {"long": BATCH, "short": LENGTH // 2}
        loaders = {name: kind(Augmented(), size, **ORDERS[order]()) for name, size in sizes.items()}
        # The second fit states the same epochs again.
        steps = fit(script, loaders) + fit(script[:2], loaders)
        return [
            [(0, batch[name]) for number, batch in steps if number % len(loader) == 0]
            for name, loader in loaders.items()
        ]

    for seed in range(2):
        rng = random.Random(f"{order} {seed}")
        script = [(rng.randint(1, 6), rng.choice([None, None, 0, 1])) for _ in range(8)]
        both = (passes(script, kind) for kind in (forkless.DataLoader, data.DataLoader))
        for ours, theirs in zip(*both, strict=True):
            assert_the_same_passes_are_equal(ours, theirs, False, script)


@pytest.mark.parametrize("order", ORDERS)
def test_lightning_resumes_from_any_step(order, tmp_path):
    def loaders():
        return {"only": forkless.DataLoader(Augmented(), BATCH, **ORDERS[order]())}

    script, first = [(None, None)] * 3, loaders()
    # A look at the data puts the loader's count of passes ahead of Lightning's epochs.
    next(iter(first["only"]))
    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1)
    whole = [batch for _, batch in fit(script, first, [saver])]
    for step in (random.Random(order).randint(6, 9), 10):
        rest = [batch for _, batch in fit(script, loaders(), (), tmp_path / f"step={step}.ckpt")]
        assert len(rest) == 15 - step
        # In later epochs these draw from global generators, which Lightning does not restore.
        compared = 10 - step if order in ("random sampler", "numpy sampler") else len(rest)
        assert rest[:compared] == whole[step : step + compared]
