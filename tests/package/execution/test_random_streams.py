"""Each sample draws from streams of its own, in any place, and the trainer's are left alone."""

import random

import numpy as np
import pytest
import torch
from support import assert_same, picture, python
from support.hazards import Calls, itself, let_others_run
from torch import manual_seed
from torch.utils import data
from torch.utils.checkpoint import checkpoint

import forkless

pytestmark = pytest.mark.filterwarnings("error:forkless")


def load(dataset, count=3, **arguments):
    with forkless.DataLoader(
        dataset, None, num_workers=count, collate_fn=itself, **arguments
    ) as it:
        return list(it)


def states():
    return random.getstate(), np.random.get_state()[1:], torch.get_rng_state()


def draw_from_all(_):
    let_others_run()
    others = np.random.rand(), torch.rand(()).item(), forkless.sample_rng().random()
    return random.random(), *others


def test_a_seed_gives_the_same_draws_whatever_the_place_and_the_number_of_workers():
    dataset, before = Calls(draw_from_all), states()
    draws = load(dataset, 1, seed=4)
    assert len(set(np.ravel(draws))) == 4 * 32
    assert load(dataset, 3, seed=4) == draws
    assert load(dataset, 2, seed=4, workers="processes") == draws
    dataset.uncopyable = (one for one in ())
    with pytest.warns(UserWarning, match="calling thread"):
        assert load(dataset, 2, seed=4) == draws
    assert not set(load(Calls(draw_from_all), seed=5)) & set(draws)
    assert_same(states(), before)


def test_the_samples_generator_is_also_the_same_without_workers():
    dataset = data.Subset(Calls(lambda _: forkless.sample_rng().random()), range(32))
    draws = [
        torch.cat(list(forkless.DataLoader(dataset, size, num_workers=n, seed=4)))
        for size, n in [(1, 0), (5, 3)]
    ]
    assert draws[0].equal(draws[1])


def test_copies_of_generators_are_reseeded_reproducibly():
    albumentations = pytest.importorskip("albumentations")
    image = np.array(picture(200, 200))
    generators = random.Random(0), np.random.default_rng(0), torch.Generator()
    crops = [albumentations.Compose([albumentations.RandomCrop(4, 4)], seed=n) for n in (0, None)]

    def draw(_):
        one, two, three = generators
        pixels = [crop(image=image)["image"].tobytes() for crop in crops]
        return *pixels, one.random(), two.random(), torch.rand((), generator=three).item()

    loader = forkless.DataLoader(Calls(draw, 8), None, num_workers=4, seed=1, collate_fn=itself)
    draws = [*loader, *loader]
    assert [len(set(column)) for column in zip(*draws, strict=True)] == [16] * 5
    assert load(Calls(draw, 8), 2, seed=1) == draws[:8]


def after_seeding(seed, draw):
    def pair(index):
        value = random.randrange(2**31)
        for _ in range(2):
            seed(value)
            let_others_run()
            yield draw()

    return lambda index: tuple(pair(index)) if index % 3 else (draw(),) * 2


def after_restoring(index):
    state = torch.get_rng_state()
    first = torch.rand(()).item()
    let_others_run()
    torch.set_rng_state(state)
    return first, torch.rand(()).item()


def native_crop():
    return forkless.transforms.RandomCrop(1)(np.arange(250, dtype=np.uint8).reshape(10, 25)).item()


PAIRS = {
    "torch": after_seeding(manual_seed, lambda: torch.rand(()).item()),
    "random": after_seeding(lambda seed: random.seed(seed), lambda: random.random()),
    "numpy": after_seeding(lambda seed: np.random.seed(seed), lambda: np.random.rand()),
    "forkless": after_seeding(manual_seed, native_crop),
    "state": after_restoring,
}


@pytest.mark.parametrize("kind", PAIRS)
def test_pairs_stay_aligned_on_threads_while_the_trainer_draws(kind):
    loader = forkless.DataLoader(Calls(PAIRS[kind], 64), None, num_workers=3, seed=0)
    pairs, trainers = [], []
    manual_seed(5)
    for pair in loader:
        pairs.append(pair)
        trainers.append(torch.rand(()))
    assert loader.stats()["workers"] == "threads"
    assert all(first == second for first, second in pairs)
    assert len({first for first, _ in pairs}) > 20
    assert_same(torch.stack(trainers), torch.rand(64, generator=torch.Generator().manual_seed(5)))
    assert all(first == second for first, second in load(Calls(PAIRS[kind]), 0))


def test_a_function_that_is_bound_to_the_shared_generator_gets_processes():
    seed, draw = random.seed, random.random
    loader = forkless.DataLoader(Calls(lambda n: seed(n) or draw(), 8), None, num_workers=2)
    assert list(loader) == [random.Random(n).random() for n in range(8)]
    assert loader.stats()["workers"] == "processes"


def test_a_draw_that_takes_no_generator_moves_the_pass_and_leaves_the_trainers():
    dataset = Calls(lambda _: torch.nn.functional.dropout(torch.ones(64)).tolist(), 4)
    before, loader = states(), forkless.DataLoader(dataset, None, num_workers=1, seed=0)
    assert len(set(map(tuple, loader))) == 4
    assert loader.stats()["workers"] == "processes"
    assert_same(states(), before)


def test_checkpointed_dropout_replays_beside_random_transforms():
    def block(inputs):
        let_others_run()
        return torch.nn.functional.dropout(inputs)

    dataset = Calls(lambda _: [let_others_run() or torch.rand(64) for _ in range(4)][-1], 64)
    for batch in forkless.DataLoader(dataset, 2, num_workers=2):
        outputs = checkpoint(block, inputs := (batch + 1).requires_grad_(), use_reentrant=False)
        outputs.sum().backward()
        assert torch.equal(inputs.grad != 0, outputs != 0)


def seed_by_worker(worker):
    random.seed(worker), np.random.seed(worker), manual_seed(worker)


def test_generators_that_worker_init_fn_seeds_run_on_as_in_torch():
    dataset = Calls(lambda _: (random.random(), np.random.rand(), torch.rand(()).item()), 8)
    arguments = {"num_workers": 2, "collate_fn": itself, "worker_init_fn": seed_by_worker}
    expected = list(data.DataLoader(dataset, None, **arguments))
    assert list(forkless.DataLoader(dataset, None, **arguments)) == expected


def test_the_frameworks_seeding_of_workers_leaves_the_trainers_states(monkeypatch):
    pytest.importorskip("lightning")
    from lightning.fabric.utilities.seed import pl_worker_init_function
    from transformers.trainer_utils import seed_worker

    cuda_calls = []
    monkeypatch.setattr(torch.cuda.random, "_lazy_call", lambda *a, **_: cuda_calls.append(a))
    for init in (lambda n: pl_worker_init_function(n, rank=0), lambda n: seed_worker(n, 4, 0)):
        before = states()
        loader = forkless.DataLoader(Calls(draw_from_all), None, num_workers=3, seed=0)
        loader.worker_init_fn = init
        assert len(set(np.ravel(list(loader)))) == 4 * 32
        assert loader.stats()["workers"] == "threads", loader.explain()
        assert_same(states(), before)
    assert not cuda_calls
    manual_seed(0)
    assert cuda_calls


def test_outside_workers_the_hooked_functions_are_as_before():
    script = """
        import inspect, pickle, random, numpy as np, torch, forkless

        def draws():
            random.seed(a=1), np.random.seed(seed=1), torch.manual_seed(seed=1)
            torch.set_rng_state(torch.get_rng_state()), random.setstate(random.getstate())
            own = pickle.loads(pickle.dumps((random.Random(2), np.random.seed, torch.manual_seed)))
            numbers = random.random(), own[0].random(), np.random.rand(), torch.rand(()).item()
            info = torch.utils.data.get_worker_info()
            return numbers, torch.initial_seed(), info, str(inspect.signature(random.seed))

        before = draws()
        list(forkless.DataLoader(range(4), num_workers=2))
        assert draws() == before
        assert torch.compile(lambda x: x + random.random(), backend="eager")(torch.ones(1)) > 1
    """
    python(script)
