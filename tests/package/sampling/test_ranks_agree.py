"""Ranks share one order or stop, and know their places under any launcher."""

import json
import subprocess
import sys
import textwrap

import lightning
import pytest
from lightning.pytorch.callbacks import BasePredictionWriter
from support import LOCAL

from forkless import DataLoader

JOB = """
    import json, random, sys
    import numpy as np, torch
    from torch import distributed
    import forkless

    rank = int(sys.argv[1])
    distributed.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)
    torch.manual_seed(rank), np.random.seed(rank), random.seed(rank)

    def make(length=40, **options):
        options.setdefault("shuffle", "sampler" not in options)
        return forkless.DataLoader(range(length), 4, world_size="auto", **options)

    def run(loader, in_step=False):
        seen = []
        try:
            for batch in loader:
                seen += batch.tolist()
        except forkless.Error as error:
            seen = str(error)
        if in_step:
            distributed.barrier()
        return seen

    class DrawsAsItGoes:
        def __len__(self):
            return 40

        def __iter__(self):
            left = np.random.permutation(40).tolist()
            while left:
                yield left.pop(random.randrange(len(left)))

    def training(loader):
        for batch in loader:
            [random.random() for _ in range(rank + 1)]
            yield batch

    found = {"made anew": [run(make()) for _ in range(3)]}
    if rank == 0:
        next(iter(make()))
    distributed.barrier()
    found["after a look on rank 0"] = [run(make())]
    loader = make(seed=1)
    found["out of step"] = [run(loader) for _ in range(20)]
    found["other generators"] = [run(training(make(sampler=DrawsAsItGoes())), True)]
    if rank == 0:
        run(make(seed=7))
    found["after a pass on rank 0"] = [run(make(seed=8), True)]

    errors = {"seeds": run(make(seed=rank), True), "short": run(make(8, seed=rank), True)}
    if rank == 0:
        run(loader)
    distributed.barrier()
    errors["epochs"] = run(loader, True)
    print(json.dumps([found, errors]))
"""


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What each of two ranks has found, and its errors."""
    group = (tmp_path_factory.mktemp("ranks") / "group").as_uri()
    command = [sys.executable, "-c", textwrap.dedent(JOB)]
    jobs = [
        subprocess.Popen([*command, rank, group], stdout=subprocess.PIPE, env=LOCAL)
        for rank in "01"
    ]
    try:
        return [json.loads(job.communicate(timeout=200)[0].splitlines()[-1]) for job in jobs]
    finally:
        for job in jobs:
            job.kill()


def test_ranks_divide_each_pass_and_each_has_a_new_order(ranks):
    (first, _), (second, _) = ranks
    for name in first:
        for one, other in zip(first[name], second[name], strict=True):
            assert not isinstance(other, str), (name, other)
            assert sorted(one + other) == list(range(40)), name
        assert len(set(map(tuple, first[name]))) == len(first[name]), name


@pytest.mark.parametrize("name", ["seeds", "short", "epochs"])
def test_a_rank_with_another_order_stops(ranks, name):
    assert "order differs from rank 0's" in ranks[1][1][name]


def share_under(monkeypatch, variables, **options):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return [int(batch) for batch in DataLoader(range(6), **{"world_size": "auto"} | options)]


@pytest.mark.parametrize(
    "variables",
    [
        {"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 3},
        {"PMI_RANK": 1, "PMI_SIZE": 3},
        {"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 3, "SLURM_NTASKS": 12},
        {"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 3, "WORLD_SIZE": 3},
        {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 2, "RANK": 1, "WORLD_SIZE": 3},
    ],
)
def test_the_innermost_launcher_gives_the_rank(monkeypatch, variables):
    assert share_under(monkeypatch, variables) == [1, 4]


@pytest.mark.parametrize(
    "variables", [{"WORLD_SIZE": 3}, {"SLURM_PROCID": 0, "SLURM_NTASKS": 3}, {"PMIX_RANK": 1}]
)
def test_a_job_that_does_not_give_both_numbers_is_an_error(monkeypatch, variables):
    with pytest.raises(ValueError, match="Give rank and world_size"):
        share_under(monkeypatch, variables)
    assert share_under(monkeypatch, variables, rank=1, world_size=3) == [1, 4]
    assert share_under(monkeypatch, variables, world_size=None) == list(range(6))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("order", [{}, {"exact": True}, {"sampler": range(10, -1, -1)}])
def test_lightnings_prediction_writer_gets_this_ranks_indices(order):
    class Writer(BasePredictionWriter):
        def write_on_batch_end(self, trainer, module, prediction, indices, *rest):
            assert indices == prediction.tolist()
            written.extend(indices)

    class Identity(lightning.LightningModule):
        def forward(self, batch):
            return batch

    written = []
    for rank in range(2):
        quiet = {"logger": False, "enable_progress_bar": False}
        trainer = lightning.Trainer(accelerator="cpu", callbacks=Writer(), **quiet)
        trainer.predict(Identity(), DataLoader(range(11), 2, rank=rank, world_size=2, **order))
    assert set(written) == set(range(11))
