"""Large indexes, caches and slow storage, on copies of the photos given. It needs 8 GB of disk."""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benches.intervals import Ratio, interleaved
from benches.job import MEAN, STD, repeated_files
from benches.tables import print_heading, print_row

HERE = Path(__file__).resolve().parent
FILES = 2048


def figure(file: str, name: str) -> int:
    return int(Path(file).read_text().split(name)[1].split()[0]) << 10


def measure(source: str, epochs: int = 1, batches: int | None = None, **options: Any) -> None:
    """Runs in a process of its own, a step for each line of input."""
    sys.modules["torch"] = None  # type: ignore[assignment]
    import forkless
    from forkless import transforms as t

    validates = options.pop("validation", False)
    geometry: list[Any] = (
        [t.Resize(256), t.CenterCrop(224)] if validates else [t.RandomResizedCrop(224)]
    )
    chain = t.Compose([*geometry, t.ToTensor(), t.Normalize(MEAN, STD)])
    if "cache" in options:
        options["cache"] = forkless.Cache(**options["cache"])
    start, before = time.perf_counter(), figure("/proc/self/status", "VmRSS:")
    dataset = (forkless.TarShards if source.endswith("tar") else forkless.ImageList)(
        source, None, chain
    )
    loader: Any = forkless.DataLoader(dataset, 64, True, seed=0, **options)
    for _ in range(epochs):
        earlier, stream = loader.stats(), itertools.islice(loader, batches)
        begun, times = time.perf_counter(), [time.perf_counter() for _ in stream]
        stats = {
            key: loader.stats()[key] - earlier[key]
            for key in ("samples", "cache_hits", "cache_misses")
        }
        stats["rate"], stats["first"] = stats["samples"] / (times[-1] - begun), times[0] - start
        print(
            json.dumps(stats | {"added": figure("/proc/self/status", "VmHWM:") - before}),
            flush=True,
        )
        sys.stdin.readline()


def start(
    source: object, variables: dict[str, str] | None = None, **options: Any
) -> subprocess.Popen[str]:
    command = [
        sys.executable,
        __file__,
        "",
        "--measure",
        json.dumps({"source": str(source), **options}),
    ]
    environment = os.environ | (variables or {})
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    )


def last_epoch(source: object, variables: dict[str, str] | None = None, **options: Any) -> Any:
    return json.loads(start(source, variables, **options).communicate("")[0].splitlines()[-1])


def ratio(ours: Callable[[], Any], base: Callable[[], Any], rounds: int) -> Ratio:
    runs = {"ours": lambda: float(ours()["rate"]), "base": lambda: float(base()["rate"])}
    return Ratio.of(*interleaved(runs, [("ours", "base")], rounds).values())


def write_manifest(folder: Path, millions: int) -> Path:
    rows = "".join(f"files/{at % FILES:07}.jpg {at % 36_723}\n" for at in range(10**6))
    with (folder / f"{millions}.txt").open("w") as file:
        file.writelines([rows] * millions)
    return Path(file.name)


def indexes(folder: Path, rounds: int) -> None:
    manifest, home = write_manifest(folder, 8), Path(os.environ["FORKLESS_INDEX_DIR"])
    run = last_epoch(manifest, batches=8, num_workers=8)
    more = (sum(path.stat().st_size for path in home.iterdir()) - manifest.stat().st_size) / 8e6
    print_row(
        "a manifest of 8,000,000 rows, 8 threads",
        f"first batch in {run['first']:.1f} s; the index is {more:.1f} bytes a row larger than the "
        f"manifest; {run['added'] >> 20} MiB added",
    )
    small, large = write_manifest(folder, 1), write_manifest(folder, 100)

    def load(manifest: Path) -> Any:
        return last_epoch(manifest, batches=40, memory_budget="256MiB")

    building, saved = load(large), load(large)
    print_row(
        "100,000,000 rows in a budget of 256 MiB",
        f"first batch in {building['first']:.0f} s, or {saved['first']:.2f} s once the index is saved; "
        f"{max(building['added'], saved['added']) >> 20} MiB added; "
        f"{ratio(lambda: load(large), lambda: load(small), rounds)} the rate with 1,000,000 rows",
    )


def caches(folder: Path, rounds: int) -> None:
    files, size = (
        folder / "list.txt",
        sum(path.stat().st_size for path in (folder / "files").iterdir()),
    )
    for policy in ("keep", "lru"):
        run = last_epoch(files, epochs=2, cache={"size": 0.35 * size, "policy": policy})
        print_row(
            f"shuffled files, and a `{policy}` cache that fits 35% of them",
            f"{run['cache_hits'] / FILES:.1%} hits in the second epoch",
        )
    both: Any = {"epochs": 2, "validation": True}
    cached = ratio(
        lambda: last_epoch(files, cache={"size": "1GiB"}, **both),
        lambda: last_epoch(files, **both),
        rounds,
    )
    print_row("validation, with every sample cached", f"{cached} the uncached rate")
    for shared in (False, True):
        before, cache = figure("/proc/meminfo", "Shmem:"), {"size": "1GiB", "shared": shared}
        options: Any = {"epochs": 3, "validation": True, "world_size": 4, "cache": cache}
        ranks: Any = [start(files, rank=rank, **options) for rank in range(4)]
        misses = 0
        for epoch in range(3):
            for rank in ranks * bool(epoch):
                print(file=rank.stdin, flush=True)
            misses += sum(json.loads(rank.stdout.readline())["cache_misses"] for rank in ranks)
        own = sum(figure(f"/proc/{rank.pid}/smaps_rollup", "Pss:") for rank in ranks)
        print_row(
            f"4 ranks for 3 epochs, with {'one shared cache' if shared else 'private caches'}",
            f"{misses / FILES:.2f} decodes a file; {own >> 20:,} MiB of PSS, with "
            f"{max(figure('/proc/meminfo', 'Shmem:') - before, 0) >> 20} MiB shared",
        )
        for rank in ranks:
            rank.communicate("")


def storage(folder: Path, rounds: int) -> None:
    library, rows = folder / "slow.so", (folder / "list.txt").read_text()
    subprocess.check_call(["cc", "-shared", "-fPIC", HERE / "slow_files.c", "-o", library])
    (folder / "long.txt").write_text(rows * 2)
    with tarfile.open(folder / "0.tar", "w") as archive:
        (folder / "label").write_text("0")
        for path in sorted((folder / "files").iterdir()):
            archive.add(path, path.name)
            archive.add(folder / "label", f"{path.stem}.cls")
    os.link(folder / "0.tar", folder / "1.tar")
    slow = {"LD_PRELOAD": str(library), "SLOW_FOLDER": str(folder / "files")}
    command = [sys.executable, str(HERE / "slow_server.py"), str(folder)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout
        url = server.stdout.readline().strip()
        for name, base, source, variables in [
            ("files with 50 ms of latency", folder, "long.txt", slow),
            ("single files over HTTP, with that latency", url, "long.txt", None),
            ("tar shards over HTTP, with that latency", url, "{0..1}.tar", None),
        ]:
            late = functools.partial(last_epoch, f"{base}/{source}", variables, epochs=2)
            local = functools.partial(last_epoch, folder / source, epochs=2)
            print_row(name, f"{ratio(late, local, rounds)} the rate of local files")


PARTS = {"indexes": indexes, "caches": caches, "storage": storage}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--rounds", type=int, default=12, help="at most")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(**arguments.measure)
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["FORKLESS_INDEX_DIR"] = Path(name), f"{name}/indexes"
        (folder / "files").mkdir()
        for at, path in enumerate(repeated_files(arguments.photos, (".jpg", ".jpeg"), FILES)):
            shutil.copy(path, folder / f"files/{at:07}.jpg")
        (folder / "list.txt").write_text("".join(f"files/{at:07}.jpg 0\n" for at in range(FILES)))
        print_heading(["work", "result"], [])
        for part in arguments.part or PARTS:
            PARTS[part](folder, arguments.rounds)


if __name__ == "__main__":
    main()
