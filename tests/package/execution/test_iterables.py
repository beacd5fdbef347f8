"""An iterable runs in every worker as in torch, unless all would give the same samples."""

import random

import pytest
import torch
from support import assert_same, python
from support.hazards import let_others_run
from support.servers import write_tar
from torch.utils import data
from torch.utils.data import get_worker_info

import forkless


class Stream(data.IterableDataset):
    def __init__(self, function):
        self.function, self.items, self.rng = function, list(range(500)), random.Random(0)

    def __iter__(self):
        yield from self.function(self)


def share(items):
    info = get_worker_info()
    return items[info.id :: info.num_workers]


def shuffled_by(shuffle):
    def items(dataset):
        shuffle(dataset)
        return share(dataset.items)

    return items


def seed_and_shuffle(dataset):
    random.seed(3)
    let_others_run()
    random.shuffle(dataset.items)


def share_in_init(number):
    dataset = get_worker_info().dataset
    dataset.items = dataset.items[number::3]


STREAMS = {
    "sharded": (lambda d: share(d.items), None),
    "unevenly": (lambda d: d.items[: 100 * get_worker_info().id], None),
    "in worker_init_fn": (lambda d: d.items, share_in_init),
    "own generator": (shuffled_by(lambda d: d.rng.shuffle(d.items)), None),
    "global generator": (shuffled_by(seed_and_shuffle), None),
    "seeded alike": (shuffled_by(lambda d: random.shuffle(d.items)), lambda _: random.seed(0)),
}


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.filterwarnings("ignore:forkless. the dataset runs on the calling thread")
@pytest.mark.filterwarnings("error:.*does not divide")
@pytest.mark.parametrize("place", ["threads", "calling thread"])
@pytest.mark.parametrize("kind", STREAMS)
def test_the_batches_are_those_of_torch_in_its_order(kind, place):
    function, init = STREAMS[kind]
    dataset, arguments = Stream(function), {"num_workers": 3, "worker_init_fn": init}
    if place == "calling thread":
        dataset.uncopyable = (one for one in ())
    expected = list(data.DataLoader(dataset, 32, **arguments))
    loader = forkless.DataLoader(dataset, 32, **arguments)
    for _ in range(2):
        assert_same(list(loader), expected)
    assert loader.stats()["workers"] == place


def test_one_that_does_not_divide_itself_is_read_once():
    with pytest.warns(UserWarning, match="does not divide") as caught:
        batches = list(forkless.DataLoader(Stream(lambda d: d.items), 32, num_workers=4))
    assert torch.cat(batches).tolist() == list(range(500))
    assert len(caught) == 1


def test_one_that_only_draws_runs_in_every_worker():
    dataset = Stream(lambda _: (random.random() for _ in range(10)))
    with pytest.warns(UserWarning, match="each worker runs all of it"):
        assert len(set(forkless.DataLoader(dataset, None, num_workers=3))) == 30


class DrawnShards(data.IterableDataset):
    def __init__(self, paths):
        self.paths = paths

    def __iter__(self):
        generator = random.Random(get_worker_info().seed)
        while True:
            yield {"url": generator.choice(self.paths)}


def test_webdataset_with_shards_drawn_by_the_workers_seed(tmp_path):
    import webdataset as wds

    paths = [str(tmp_path / f"{number}.tar") for number in range(40)]
    for number, path in enumerate(paths):
        write_tar(path, [(f"{key}.cls", b"%02d" % number) for key in "ab"])
    stages = DrawnShards(paths), wds.tarfile_to_samples(), wds.decode(), wds.to_tuple("cls")
    pipeline = wds.DataPipeline(*stages).with_epoch(8)
    labels = [label for (label,) in forkless.DataLoader(pipeline, None, num_workers=2)]
    assert len(labels) == 16
    assert labels[::2] != labels[1::2]


def test_a_data_pipe_is_divided_among_ranks_and_workers(tmp_path):
    script = """
        import os, sys, torch, forkless
        from torch.utils.data.datapipes.iter import IterableWrapper

        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        rank = int((child := os.fork()) == 0)
        torch.distributed.init_process_group("gloo", sys.argv[1], rank=rank, world_size=2)
        pipe = IterableWrapper(range(64)).shuffle().sharding_filter()
        ours = torch.cat(list(forkless.DataLoader(pipe, 4, num_workers=2))).tolist()
        torch.distributed.all_gather_object(shares := [None, None], ours)
        assert sorted(shares[0] + shares[1]) == list(range(64)), shares
        assert ours != sorted(ours)
        os._exit(0 if rank else os.waitpid(child, 0)[1] != 0)
    """
    python(script, (tmp_path / "group").as_uri())
