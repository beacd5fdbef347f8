"""An ordinary PyTorch script with one import changed: ``python plain_loop.py FOLDER [EPOCHS]``."""

import sys

import torch
from small_net import small_net, training_set
from torch.nn.functional import cross_entropy

from forkless import DataLoader  # was: from torch.utils.data import DataLoader


def main(folder: str, epochs: str = "3") -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dataset = training_set(folder)
    loader: DataLoader[torch.Tensor] = DataLoader(
        dataset, batch_size=32, shuffle=True, num_workers=2
    )

    net = small_net(len(dataset.classes)).to(device)
    optimizer = torch.optim.Adam(net.parameters(), 3e-3)
    for epoch in range(int(epochs)):
        total = 0.0
        for images, labels in loader:
            loss = cross_entropy(net(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / len(loader):.3f}")
    print(loader.explain())


if __name__ == "__main__":
    main(*sys.argv[1:])
