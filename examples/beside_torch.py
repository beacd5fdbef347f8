"""Times torch's loader and forkless's on the same dataset: ``python beside_torch.py FOLDER``."""

import os
import sys
import time

import torch
from small_net import training_set

import forkless

ROUNDS, SAMPLES = 3, 2000


def main(folder: str) -> None:
    dataset, cores = training_set(folder, size=224), len(os.sched_getaffinity(0))
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=SAMPLES * -(-cores // 4))
    loaders = {
        name: kind(dataset, 32, sampler=sampler, num_workers=cores, persistent_workers=True)
        for name, kind in [
            ("torch", torch.utils.data.DataLoader),
            ("forkless", forkless.DataLoader),
        ]
    }
    rates = dict.fromkeys(loaders, 0.0)
    for _ in range(ROUNDS):
        for name, loader in loaders.items():
            start = time.perf_counter()
            count = sum(len(images) for images, _ in loader)
            rates[name] = max(rates[name], count / (time.perf_counter() - start))
    print(f"Training crops of 224 pixels on {cores} cores, the best of {ROUNDS} passes:")
    for name, rate in rates.items():
        print(f"  {name:8} {rate:7,.0f} images a second, {rate / rates['torch']:.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
