"""The warning about memory that grows outside the loader, against the kernel's own figures."""

import json
import re

import pytest
from support import python

# Each loop runs in a child of its own, so that none reuses what another has freed.
LOOPS = """
import json, mmap, os, sys, warnings
import numpy, torch, forkless
from forkless import DataLoader, ImageFolder, transforms as t

torch.set_num_threads(1)
crop = t.Compose([t.RandomResizedCrop(48), t.ToTensor()])
photos, kept = ImageFolder(sys.argv[1], crop), []

def loader(batches, dataset=photos, **options):
    return DataLoader(dataset, 4, sampler=[at % 24 for at in range(4 * batches)], **options)

def net():
    layers = [torch.nn.Conv2d(3, 16, 3, 2), torch.nn.BatchNorm2d(16), torch.nn.ReLU(), torch.nn.Flatten()]
    return torch.nn.Sequential(*layers, torch.nn.Linear(16 * 23 * 23, 512), torch.nn.Linear(512, 3))

def scores():
    for images, _ in loader(400, watch_memory="tensors"):
        kept.append(torch.rand(len(images), 36_723).softmax(1))
        yield

def arrays():
    for _ in loader(400, watch_memory="tensors"):
        kept.append({"scores": (numpy.ones(40_000 + len(kept)),)})
        yield

def graphs():
    model = net()
    for images, _ in loader(400, watch_memory="tensors"):
        kept.append(model(images).square().mean())
        yield

def epochs():
    train, validation = loader(50), loader(5)
    for _ in range(4):
        for _ in zip(range(10), train):
            yield
        list(validation)
        kept.append((torch.ones(3 << 20, requires_grad=True) * 2).square().exp().mean())

def switched_off():
    for _ in loader(400, watch_memory=False):
        kept.append(torch.ones(1 << 17))
        yield

def training():
    model = net()
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    batches = loader(70, num_workers=2, collate_fn=lambda samples: torch.utils.data.default_collate(samples))
    for _ in range(4):
        for images, labels in batches:
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimiser.step()
            optimiser.zero_grad()
            yield

def filling_a_cache():
    folder = sys.argv[2] + "/links"
    os.mkdir(folder)
    for at in range(1200):
        os.symlink(sys.argv[1] + "/class0/00.jpg", f"{folder}/{at}.jpg")
    cached = DataLoader(ImageFolder(folder, t.Resize((200, 200))), 4, cache="1GiB")
    yield from cached
    assert cached.stats()["used_bytes"] > 100 << 20

def mapped_files():
    with open(sys.argv[2] + "/large", "w+b") as file:
        file.write(bytes(100 << 20))
        pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    for at, _ in enumerate(loader(400)):
        sum(pages[at << 18 : (at + 1) << 18 : 4096])
        yield

def anonymous():
    return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) << 10

import torch._dynamo
for loop in [scores, arrays, graphs, epochs, switched_off, training, filling_a_cache, mapped_files]:
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        continue
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", forkless.MemoryGrowthWarning)
        steps = [(anonymous(), len(given)) for _ in loop()]
    rate = (steps[-1][0] - steps[9][0]) / (len(steps) - 10)
    quiet = sum(not count for _, count in steps)
    print(json.dumps([loop.__name__, [[str(one.message) for one in given], quiet, rate]]), flush=True)
    os._exit(0)
"""


def stated(message, unit):
    number, prefix = re.search(rf"([\d.]+) ([KMG])iB {unit}", message).groups()
    return float(number) * 1024 ** (1 + "KMG".index(prefix))


def test_leaks_are_reported_once_and_healthy_loops_never(photos, tmp_path):
    results = dict(map(json.loads, python(LOOPS, photos, tmp_path).stdout.splitlines()))
    for name, what in [
        ("scores", r"more float32 tensors of shape \[4, 36723\], [\d.]+ MiB(\n|$)"),
        ("arrays", r"\d{3} more float64 arrays of various shapes"),
        ("graphs", r"\d+ more float32 tensors of shape \[\].* holds a graph"),
    ]:
        (message,), quiet, rate = results.pop(name)
        assert quiet <= 300
        assert stated(message, "a batch") == pytest.approx(rate, rel=0.25)
        assert re.search(r"loaders hold .* it reaches the .* in about \d+ batches", message)
        assert re.search(what, message), message

    (message,), quiet, rate = results.pop("epochs")
    assert quiet <= 30
    assert stated(message, "an epoch") == pytest.approx(10 * rate, rel=0.25)
    assert {name: result[0] for name, result in results.items() if result[0]} == {}
    assert len(results) == 4
