"""Trains a small net on a table of images and labels: python table.py "data/train-*.parquet"

The table may also be a folder of `save_to_disk`, or an address such as hf://datasets/OWNER/NAME/data/train-*.
"""

import sys
from typing import Any

import torch
from small_net import small_net

import forkless
from forkless import transforms as t

chain = t.Compose([t.RandomResizedCrop(32, scale=(0.5, 1)), t.RandomHorizontalFlip(), t.ToTensor()])
table = forkless.Table(sys.argv[1], ["image", "label"], chain)
loader: forkless.DataLoader[Any] = forkless.DataLoader(
    table, 32, shuffle=True, num_workers=2, memory_budget="256MiB"
)
model = small_net(len(table.classes))
optimizer = torch.optim.AdamW(model.parameters())

for epoch in range(3):
    losses = []
    for batch in loader:
        loss = torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")
