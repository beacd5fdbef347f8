"""Lightning needs only the import: ``python with_lightning.py FOLDER [PROCESSES]``."""

import sys
from typing import Any

import lightning
import torch
from small_net import small_net, training_set
from torch.nn.functional import cross_entropy

from forkless import DataLoader


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.net = small_net(classes)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        images, labels = batch
        return cross_entropy(self.net(images), labels)

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), 3e-3)


def main(folder: str, processes: str = "1") -> None:
    lightning.seed_everything(0, workers=True)
    dataset = training_set(folder)
    loader: DataLoader[Any] = DataLoader(
        dataset, 8, shuffle=True, num_workers=2, memory_budget="256MiB"
    )
    trainer = lightning.Trainer(max_epochs=2, devices=int(processes), barebones=True)
    trainer.fit(Classifier(len(dataset.classes)), loader)

    # With several processes, this is the loader that Lightning built around its own sampler.
    stats = trainer.train_dataloader.stats()
    print(
        f"rank {trainer.global_rank}: {stats['samples']} samples within {stats['budget_bytes']} bytes"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
