"""Trains under torchrun. Each rank logs what it gets, and the job can kill itself at a step."""

import functools
import json
import os
import signal
import sys
from pathlib import Path

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from forkless import DataLoader, Images, Info, Records
from forkless import transforms as t


def train(folder, last_step):
    distributed.init_process_group("gloo")
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    torch.manual_seed(10 * ranks + rank)
    model = DistributedDataParallel(torch.nn.Linear(3 * 8 * 8, 2))
    crop = t.Compose([t.RandomResizedCrop(8), t.ToTensor()])
    dataset = Records({"image": Images(folder / "files"), "index": Info("index")}, crop)
    make = functools.partial(DataLoader, dataset, 2, True, world_size="auto", on_error="skip")
    if rank == 0:
        next(iter(make()))
    distributed.barrier()
    loader = make()
    if (folder / "state.json").exists():
        loader.load_state_dict(json.loads((folder / "state.json").read_text()))

    for step, batch in enumerate(loader, 1):
        model(batch["image"].flatten(1)).sum().backward()
        with (folder / f"{ranks}-{rank}.log").open("a") as log:
            print(json.dumps([batch["index"].tolist(), batch["image"].tolist()]), file=log)
        if rank == 0:
            (folder / "state.json").write_text(json.dumps(loader.state_dict()))
        if step == last_step:
            distributed.barrier()
            os.kill(os.getpid(), signal.SIGKILL)
    distributed.destroy_process_group()


if __name__ == "__main__":
    train(Path(sys.argv[1]), int(sys.argv[2]))
