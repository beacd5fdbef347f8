"""A saved state gives the rest of its pass exactly, or is refused with the reason."""

import itertools
import json
import random

import lightning
import numpy as np
import pytest
import torch
from accelerate import data_loader as accelerate
from lightning.pytorch.callbacks import ModelCheckpoint
from support import assert_same, picture
from support.servers import write_tar
from torch.utils import data

import forkless
from forkless import DataLoader
from forkless import transforms as t

pytestmark = pytest.mark.filterwarnings("ignore:forkless.*to resume")


def interrupted(loader, steps):
    """The state after so many batches of a pass, and the batches that then follow."""
    batches = iter(loader)
    list(itertools.islice(batches, steps))
    return json.loads(json.dumps(loader.state_dict())), list(batches)


def resumed(loader, state):
    loader.load_state_dict(state)
    return list(loader)


class Shuffling:
    """A sampler that draws each index when it is asked for."""

    def __init__(self, make_generator):
        self.rng = make_generator()

    def __iter__(self):
        left = list(range(30))
        while left:
            yield left.pop(int(self.draw() * len(left)))

    def draw(self):
        if self.rng is torch or isinstance(self.rng, torch.Generator):
            return torch.rand((), generator=None if self.rng is torch else self.rng)
        return self.rng.random()


GENERATORS = {
    "Python's": lambda: random,
    "NumPy's": lambda: np.random,
    "torch's": lambda: torch,
    "Random": random.Random,
    "RandomState": np.random.RandomState,
    "Generator": np.random.default_rng,
    "Philox": lambda: np.random.Generator(np.random.Philox()),
    "torch.Generator": lambda: torch.Generator().manual_seed(random.getrandbits(30)),
}


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_sampler_on_any_generator_resumes_twice_over(generator):
    def make():
        return DataLoader(range(30), 4, sampler=Shuffling(GENERATORS[generator]))

    first, second = make(), make()
    list(first)
    state, rest = interrupted(first, 2)
    before = np.random.get_state()[1:3]
    second.load_state_dict(state)
    state, later = interrupted(second, 3)
    assert_same(later, rest[3:])
    assert_same(resumed(make(), state), later)
    assert_same(list(np.random.get_state()[1:3]), list(before))


def test_a_sampler_that_cannot_be_replayed_is_refused_until_the_next_epoch_is_asked_for():
    def make():
        return DataLoader(range(30), 4, sampler=Shuffling(random.SystemRandom))

    second = make()
    second.load_state_dict(interrupted(make(), 3)[0])
    for _ in range(2):
        with pytest.raises(
            ValueError, match=r"sampler Shuffling .* first 3 batches.*set_epoch\(1\)"
        ):
            list(second)
    second.set_epoch(1)
    assert sorted(torch.cat(list(second)).tolist()) == list(range(30))


@pytest.mark.parametrize("steps", [2, None])
def test_drawing_from_the_generator_after_loading_changes_nothing(steps):
    first, second = (DataLoader(range(30), 4, True, generator=torch.Generator()) for _ in range(2))
    state, rest = interrupted(first, steps)
    second.load_state_dict(state)
    torch.rand(1, generator=second.generator)
    assert_same(list(second), rest or list(first))


def test_rank_0s_state_serves_a_distributed_sampler_but_not_a_ranks_own_draws(monkeypatch):
    def divided(rank):
        return DataLoader(range(30), 4, sampler=data.DistributedSampler(range(30), 2, rank))

    def alone():
        return DataLoader(range(30), 4, sampler=data.RandomSampler(range(30)))

    assert_same(resumed(divided(1), interrupted(divided(0), 2)[0]), list(divided(1))[2:])
    state, _ = interrupted(alone(), 2)
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(ValueError, match="it is rank 0's"):
        resumed(alone(), state)


class Stream(data.IterableDataset):
    """It keeps its own place, and counts what it has read."""

    def __init__(self):
        self.place = self.read = 0

    def __iter__(self):
        info = data.get_worker_info()
        while self.place < 11:
            self.place, self.read = self.place + 1, self.read + 1
            if info is None or self.place % info.num_workers == info.id:
                yield self.place
        self.place = 0

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = state["place"]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("steps", [2, 6])
def test_an_iterable_with_a_state_of_its_own(workers, steps):
    first, second = (DataLoader(Stream(), 2, num_workers=workers) for _ in range(2))
    state, rest = interrupted(first, steps)
    assert_same(resumed(second, state), rest)
    assert workers or second.dataset.read == sum(map(len, rest))
    assert sorted(torch.cat(list(second)).tolist()) == list(range(1, 12))


class ShuffledStream(data.IterableDataset):
    def __init__(self, rng):
        self.rng = rng

    def __iter__(self):
        return iter(Shuffling(lambda: self.rng))


def test_an_iterable_that_shuffles_is_replayed_or_refused():
    state, rest = interrupted(DataLoader(ShuffledStream(random), 4), 3)
    assert_same(resumed(DataLoader(ShuffledStream(random), 4), state), rest)
    with pytest.raises(ValueError, match="dataset ShuffledStream does not give the same first 3"):
        resumed(DataLoader(ShuffledStream(random.SystemRandom()), 4), state)


def test_an_iterable_is_refused_on_workers_that_divide_it_differently():
    state, _ = interrupted(DataLoader(Stream(), 2), 2)
    with pytest.raises(ValueError, match="Keep num_workers"):
        resumed(DataLoader(Stream(), 2, num_workers=2), state)


@pytest.mark.filterwarnings("ignore")
def test_lightning_starts_an_iterable_again_after_an_epoch_that_it_has_ended(tmp_path):
    class Recorder(lightning.LightningModule):
        def training_step(self, batch):
            seen.append(batch.tolist())

        def configure_optimizers(self):
            return torch.optim.SGD([torch.zeros(1, requires_grad=True)])

    class Counting(data.IterableDataset):
        def __iter__(self):
            return iter(range(20))

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    for epochs, checkpoint in [(1, None), (2, tmp_path / "saved.ckpt")]:
        seen, saver = [], ModelCheckpoint(tmp_path, "saved")
        trainer = lightning.Trainer(
            max_epochs=epochs, limit_train_batches=2, accelerator="cpu", callbacks=saver, **quiet
        )
        trainer.fit(Recorder(), DataLoader(Counting(), 2), ckpt_path=checkpoint)
        assert seen == [[0, 1], [2, 3]]


@pytest.mark.filterwarnings("ignore:forkless.*Loading goes on")
def test_failed_samples_count_towards_max_errors_across_a_restart():
    class Failing:
        def __len__(self):
            return 12

        def __getitem__(self, index):
            return 1 // (index % 4)

    first, second = (DataLoader(Failing(), 2, on_error="skip", max_errors=2) for _ in range(2))
    list(itertools.islice(first, 4))
    with pytest.raises(forkless.SampleError, match="have reached 3"):
        resumed(second, first.state_dict())


@pytest.fixture
def _accelerate_builds_ours(monkeypatch):
    monkeypatch.setattr(accelerate, "DataLoader", DataLoader)


@pytest.mark.usefixtures("_accelerate_builds_ours")
@pytest.mark.parametrize("processes", [1, 2])
def test_skip_first_batches_gives_the_rest_of_shards_bit_for_bit(tmp_path, processes):
    picture(20, 20).save(tmp_path / "one.png")
    pixels = (tmp_path / "one.png").read_bytes()
    members = [[(f"{at}.png", pixels), (f"{at}.cls", b"%d" % at)] for at in range(60)]
    write_tar(tmp_path / "all.tar", list(itertools.chain(*members)))
    shards = forkless.TarShards(tmp_path / "all.tar", {"png": "x", "cls": "y"}, t.RandomCrop(8))

    def prepared():
        torch.manual_seed(0)
        loader = DataLoader(shards, 4, True, seed=1)
        loader = accelerate.prepare_data_loader(loader, num_processes=processes, process_index=0)
        loader.set_epoch(3)
        return loader

    whole = list(prepared())
    assert_same(list(accelerate.skip_first_batches(prepared(), 5)), whole[5:])
    loader = prepared()
    list(itertools.islice(loader, 5))
    assert_same(list(accelerate.skip_first_batches(loader, 5)), whole[5:])
    assert next(iter(loader))["y"].tolist() != whole[0]["y"].tolist()


@pytest.mark.usefixtures("_accelerate_builds_ours")
def test_a_state_that_is_loaded_before_accelerate_rebuilds_the_loader_is_kept():
    first, second = DataLoader(range(30), 4, True), DataLoader(range(30), 4, True)
    list(first)
    state, rest = interrupted(first, 2)
    second.load_state_dict(state)
    assert_same(list(accelerate.prepare_data_loader(second)), rest)


@pytest.mark.parametrize("options", [{"num_processes": 2}, {"num_processes": 1}])
def test_accelerate_tells_the_dataset_its_epoch_as_with_torchs_loader(monkeypatch, options):
    class Told(data.Dataset):
        def __init__(self):
            self.told = []

        def set_epoch(self, epoch):
            self.told.append(epoch)

        def __len__(self):
            return 4

        def __getitem__(self, index):
            return len(self.told)

    def seen(kind):
        monkeypatch.setattr(accelerate, "DataLoader", kind)
        loader = accelerate.prepare_data_loader(kind(Told(), 2), process_index=0, **options)
        return [batch.tolist() for _ in range(3) for batch in loader], loader.dataset.told

    assert seen(DataLoader) == seen(data.DataLoader)


def test_the_loaders_own_set_epoch_replays_a_pass_even_under_fabric():
    inner = DataLoader(range(30), 30, True)
    loader = lightning.Fabric(accelerator="cpu").setup_dataloaders(inner)
    passes = [list(loader) for _ in range(3)]
    torch.manual_seed(1)
    passes.append(list(loader))
    for epoch in (1, 3, 0):
        inner.set_epoch(epoch)
        assert_same(list(loader), passes[epoch])
