"""Dividing epochs among ranks, and going on from a saved state."""

import itertools
import json
import pickle
from collections import Counter

import pytest
import torch
from support import ROOT, assert_same
from torch.utils import data

import forkless
from forkless import DataLoader, ImageFolder, Images, Info, Records
from forkless import transforms as t

CROP = t.Compose([t.RandomResizedCrop(8), t.RandomHorizontalFlip()])


@pytest.fixture(scope="module")
def records(photos):
    paths = sorted(photos.glob("*/*"))[:23]
    return Records({"image": Images(paths), "index": Info("index")}, CROP)


class InPython:
    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        return dict(self.dataset[index])


def samples(batches):
    return [
        (int(index), image.numpy().tobytes())
        for batch in batches
        for index, image in zip(batch["index"], batch["image"], strict=True)
    ]


def through_json(state):
    assert len(json.dumps(state)) < 8000
    return json.loads(json.dumps(state, allow_nan=False))


@pytest.mark.parametrize("ranks", [2, 3, 5, 30])
@pytest.mark.parametrize("mode", ["padded", "exact", "drop_last"])
def test_ranks_divide_the_epoch_of_one(records, ranks, mode):
    options = {} if mode == "padded" else {mode: True}
    whole = samples(DataLoader(records, 4, True, seed=1))
    loaders = [
        DataLoader(records, 4, True, seed=1, rank=rank, world_size=ranks, **options)
        for rank in range(ranks)
    ]
    parts = [list(loader) for loader in loaders]
    assert list(map(len, loaders)) == list(map(len, parts))
    steps = itertools.zip_longest(*parts)
    joined = samples(batch for step in steps for batch in step if batch)
    if mode == "exact":
        assert joined == whole
    else:
        assert len({tuple(len(batch["index"]) for batch in part) for part in parts}) == 1
        assert joined[:23] == (whole[: 23 - 23 % (4 * ranks)] if options else whole)
        assert len(joined) < 23 + ranks


def test_a_sampler_that_divides_the_epoch_is_not_divided_again():
    for rank in range(2):
        sampler = data.DistributedSampler(range(11), 2, rank)
        ours = DataLoader(range(11), 2, sampler=sampler, rank=rank, world_size=2)
        assert len(ours) == 3
        assert_same(list(ours), list(data.DataLoader(range(11), 2, sampler=sampler)))


@pytest.mark.parametrize(("exact", "counts"), [(True, [3, 2, 2]), (False, [3, 3, 3])])
def test_any_other_sampler_is_divided_whatever_each_ranks_seed(exact, counts):
    parts = []
    for rank in range(3):
        torch.manual_seed(rank)
        sampler = data.WeightedRandomSampler(range(1, 21), 20, replacement=False)
        loader = DataLoader(range(20), 3, sampler=sampler, rank=rank, world_size=3, exact=exact)
        parts.append([batch.tolist() for batch in loader])
        assert len(loader) == len(parts[-1]) == counts[rank]
    seen = Counter(index for part in parts for batch in part for index in batch)
    assert (sorted(seen), seen.total()) == (list(range(20)), 20 if exact else 26)


def test_ranks_come_from_the_launcher(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(DataLoader(range(8))) == 8
    for options in [{"world_size": "auto"}, {"world_size": 2}, {"rank": 1}, {"exact": True}]:
        assert [int(batch) for batch in DataLoader(range(8), **options)] == [1, 3, 5, 7]
    for options, message in [
        ({"world_size": 4}, "Give rank too"),
        ({"rank": 2, "world_size": 2}, "below the world_size"),
        ({"rank": -1}, "a number from 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            len(DataLoader(range(8), **options))


def generator():
    return torch.Generator().manual_seed(int(torch.randint(99, ())))


ORDERS = {
    "shuffled": lambda: {"shuffle": True, "seed": 2**63 + 1},
    "unseeded": lambda: {"shuffle": True},
    "sequential": lambda: {"drop_last": True},
    "generator": lambda: {"shuffle": True, "generator": generator()},
    "distributed": lambda: {"sampler": data.DistributedSampler(range(23), 2, 1)},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler([1] * 23, 19)},
    "weighted, by a generator": lambda: {
        "sampler": data.WeightedRandomSampler([1] * 23, 19, generator=generator())
    },
    "weighted, on a rank": lambda: {
        "sampler": data.WeightedRandomSampler([1] * 23, 19),
        "rank": 1,
        "world_size": 2,
    },
}


@pytest.mark.parametrize(("in_python", "workers"), [(False, 0), (True, 0), (True, 2)])
@pytest.mark.parametrize("order", ORDERS)
def test_resuming_continues_bit_for_bit(records, order, in_python, workers):
    def make(seed):
        torch.manual_seed(seed)
        dataset = InPython(records) if in_python else records
        return DataLoader(dataset, 3, num_workers=workers, **ORDERS[order]())

    def next_epoch(loader):
        torch.manual_seed(7)
        return list(loader)

    first = make(0)
    list(first)
    batches, states = zip(*((batch, first.state_dict()) for batch in first), strict=True)
    between, following = first.state_dict(), next_epoch(first)
    for steps in (1, len(batches) - 1, len(batches)):
        second = make(steps)
        second.load_state_dict(through_json(states[steps - 1]))
        assert second.state_dict() == states[steps - 1]
        assert_same(list(second), list(batches[steps:]))
        assert_same(next_epoch(second), following)
    third = make(9)
    third.load_state_dict(through_json(between))
    assert_same(next_epoch(third), following)


def test_other_ranks_and_batch_sizes_get_the_same_samples(records):
    whole, state, seen = samples(DataLoader(records, 5, True, seed=3)), None, []
    for ranks, size, steps in [(2, 3, 1), (3, 2, 2), (4, 1, 99)]:
        loaders = [
            DataLoader(records, size, True, seed=3, rank=rank, world_size=ranks)
            for rank in range(ranks)
        ]
        for loader in loaders * bool(state):
            loader.load_state_dict(state)
        for step in itertools.islice(zip(*loaders, strict=True), steps):
            seen += samples(step)
        state = loaders[0].state_dict()
    assert seen[:23] == whole
    assert [index for index, _ in seen[23:]] == [index for index, _ in whole[:3]]


def test_resuming_takes_no_longer_far_into_a_vast_epoch():
    loader = DataLoader(range(5 * 10**12), 4, True, seed=0)
    loader.load_state_dict(loader.state_dict() | {"position": 5 * 10**12 - 6})
    assert [len(batch) for batch in loader] == [4, 2]


def test_setting_the_epoch_keeps_or_drops_a_loaded_state():
    first = DataLoader(range(10), 2, True, seed=0)
    first.set_epoch(4)
    next(iter(first))
    for epoch, batches in [(4, 4), (5, 5)]:
        for target in (lambda loader: loader, lambda loader: loader.sampler):
            second = DataLoader(range(10), 2, True, seed=0)
            second.load_state_dict(first.state_dict())
            target(second).set_epoch(epoch)
            assert len(list(second)) == batches


def test_a_state_from_elsewhere_is_refused_with_the_reason(photos):
    dataset = ImageFolder(photos, CROP)
    first = DataLoader(data.Subset(dataset, range(20)), 2, True, seed=1)
    next(iter(first))
    state = first.state_dict()
    for loader, message in [
        (DataLoader(dataset, 2, True, seed=1), "20 samples, but this one has 24"),
        (DataLoader(data.Subset(dataset, range(4, 24)), 2, True, seed=1), "other data"),
        (DataLoader(first.dataset, 2, True, seed=2), "its seed is 1, but this loader's is 2"),
        (DataLoader(first.dataset, 2, seed=1), "its order is shuffled"),
    ]:
        with pytest.raises(ValueError, match=message):
            loader.load_state_dict(state)
    for change, message in [
        ({"version": 3}, "Upgrade forkless"),
        ({"position": -1}, "-1"),
        ({"epoch": "x"}, '"x"'),
    ]:
        with pytest.raises(ValueError, match=message):
            first.load_state_dict(state | change)
    with pytest.raises(ValueError, match="did not give it"):
        first.load_state_dict({"_num_yielded": 3})


def test_a_distributed_sampler_changes_its_ranks_only_between_epochs():
    def make(ranks):
        return DataLoader(range(12), 2, sampler=data.DistributedSampler(range(12), ranks, 0))

    first, second = make(2), make(3)
    states = [first.state_dict() for _ in first]
    with pytest.raises(ValueError, match=r"on 2 ranks, but .* on 3 ranks"):
        second.load_state_dict(states[0])
    reseeded = make(2)
    reseeded.sampler.seed = 1
    with pytest.raises(ValueError, match=r"seed=0.*seed=1"):
        reseeded.load_state_dict(states[0])
    second.load_state_dict(states[-1])
    assert (len(list(second)), len(list(second))) == (0, 2)


def test_an_iterable_dataset_is_read_up_to_its_place():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(range(7))

    first, second = DataLoader(Stream(), 2), DataLoader(Stream(), 2)
    list(itertools.islice(first, 2))
    second.load_state_dict(first.state_dict())
    with pytest.warns(UserWarning, match="reads 2 batches again"):
        assert [batch.tolist() for batch in second] == [[4, 5], [6]]
    with pytest.raises(ValueError, match="among the ranks itself"):
        list(DataLoader(Stream(), rank=0, world_size=2))


def test_asking_for_the_state_draws_nothing():
    before = torch.get_rng_state()
    loader = DataLoader(range(5), shuffle=True)
    loader.load_state_dict(loader.state_dict())
    assert torch.get_rng_state().equal(before)
    assert len(list(pickle.loads(pickle.dumps(loader)))) == 5


@pytest.mark.parametrize("name", ["own order", "sampler"])
def test_version_1_opens_whole(name):
    saved = json.loads((ROOT / "tests/package/sampling/state-v1.json").read_text())[name]
    dataset = Records({"index": list(range(30))})
    order = {"shuffle": True} if name == "own order" else {"sampler": data.RandomSampler(dataset)}
    loader = DataLoader(dataset, 4, **order)
    loader.load_state_dict(saved["state"])
    assert [batch["index"].tolist() for batch in loader] == saved["rest"]


def test_lightnings_checkpoints_resume_within_an_epoch(tmp_path):
    lightning = pytest.importorskip("lightning", "2.2", "it saves no loader's state before 2.2")
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Recorder(lightning.LightningModule):
        def training_step(self, batch):
            seen.append(batch.tolist())

        def configure_optimizers(self):
            return torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1)

    def fit(checkpoint=None):
        saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1)
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", callbacks=saver, **quiet)
        trainer.fit(Recorder(), forkless.DataLoader(range(20), 4, True), ckpt_path=checkpoint)

    whole = seen = []
    fit()
    for step in (7, 10):
        seen = []
        fit(tmp_path / f"step={step}.ckpt")
        assert seen == whole[step:]
