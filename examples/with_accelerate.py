"""Accelerate rebuilds loaders, so it needs one call: ``accelerate launch with_accelerate.py FOLDER``."""

import sys
from typing import Any

import torch
from accelerate import Accelerator
from small_net import small_net, training_set
from torch.nn.functional import cross_entropy

import forkless


def main(folder: str) -> None:
    forkless.install()
    accelerator = Accelerator()
    dataset = training_set(folder)
    loader: Any = forkless.DataLoader(dataset, 5, shuffle=True, memory_budget="256MiB")
    net = small_net(len(dataset.classes))
    net, optimizer, loader = accelerator.prepare(
        net, torch.optim.Adam(net.parameters(), 3e-3), loader
    )

    seen = []
    for images, labels in loader:
        optimizer.zero_grad()
        accelerator.backward(cross_entropy(net(images), labels))
        optimizer.step()
        seen += accelerator.gather_for_metrics(labels).tolist()
    accelerator.print("samples by class:", torch.tensor(seen).bincount().tolist())

    stats = loader.stats()
    accelerator.print(f"this rank: {stats['samples']} samples within {stats['budget_bytes']} bytes")
    accelerator.end_training()


if __name__ == "__main__":
    main(*sys.argv[1:])
