"""Learns a robot's next actions from its first camera: python robot.py path/to/a/lerobot/dataset"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from small_net import small_net

import forkless
from forkless import transforms as t

STEPS = 8

info = json.loads(Path(sys.argv[1], "meta/info.json").read_text())
deltas = {"action": [step / info["fps"] for step in range(STEPS)]}
dataset = forkless.LeRobot(sys.argv[1], deltas, transform=t.Resize((32, 32)))
loader: forkless.DataLoader[Any] = forkless.DataLoader(
    dataset, 32, shuffle=True, num_workers=2, memory_budget="512MiB"
)
model = small_net(dataset[0]["action"].numel())
optimizer = torch.optim.AdamW(model.parameters())

for epoch in range(3):
    losses = []
    for batch in loader:
        actions = batch["action"]
        errors = (model(batch[dataset.cameras[0]]).view_as(actions) - actions).abs()
        # Steps past the episode's end repeat its last action.
        loss = errors[~batch["action_is_pad"]].mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")
