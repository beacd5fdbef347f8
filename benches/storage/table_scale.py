"""Tables of 20 GB and LeRobot datasets of 10,000 episodes, in 256 MiB. It needs 5 GB of disk.

A large table is many hard links to one file of the photos given. It fails if the kernel counts more
than the budget and the allowance.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benches.job import MEAN, STD, repeated_files
from benches.storage.scale import figure as kernels_figure
from benches.tables import figure, print_heading, print_row

BUDGET, THREADS = 256 << 20, 2
ALLOWANCE = (16 + THREADS) << 20
TABLE_BYTES, ROWS_IN_A_FILE, EPISODES = 20e9, 2000, 10_000
BATCHES = 100


def measure(source: str) -> None:
    """Runs in a process of its own. Videos are decoded there too, so that its figures have everything."""
    sys.modules["torch"] = None  # type: ignore[assignment]
    import forkless
    from forkless import transforms as t

    start, before = time.perf_counter(), kernels_figure("/proc/self/status", "VmRSS:")
    dataset: Any
    if Path(source).is_dir():
        dataset = forkless.LeRobot(source, {"action": [at / 30 for at in range(16)]})
    else:
        chain = t.Compose([t.RandomResizedCrop(224), t.ToTensor(), t.Normalize(MEAN, STD)])
        dataset = forkless.Table(source, None, chain)
    options: Any = {"num_workers": THREADS, "memory_budget": BUDGET, "isolate": False}
    times = [
        time.perf_counter()
        for _ in itertools.islice(forkless.DataLoader(dataset, 64, True, **options), BATCHES)
    ]
    rate = 64 * (BATCHES - 1) / (times[-1] - times[0])
    added = kernels_figure("/proc/self/status", "VmHWM:") - before
    print(
        json.dumps({"rows": len(dataset), "first": times[0] - start, "rate": rate, "added": added})
    )


def report(name: str, small: Path, large: Path, indexes: Path) -> bool:
    """Whether it has kept to the budget. ``small`` has a tenth of the rows."""

    def run(source: Path) -> Any:
        return json.loads(subprocess.check_output([sys.executable, __file__, source, "--measure"]))

    shutil.rmtree(indexes, ignore_errors=True)
    tenth, first, again = run(small), run(large), run(large)
    added = max(first["added"], again["added"])
    starts = (f"{one['first']:.2f}" for one in (tenth, first, again))
    print_row(name, f"{first['rows']:,}", *starts, figure(again["rate"]), added >> 20)
    return bool(added <= BUDGET + ALLOWANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument(
        "--part", action="append", choices=("tables", "robots"), help="default: all"
    )
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(str(arguments.photos))
    import pyarrow as pa
    import pyarrow.parquet as pq

    from benches.storage.made_tables import PARQUET, photo_dataset, write_robot

    starts = ["first batch with a tenth, s", "with all", "once indexed"]
    print_heading(["data"], ["samples", *starts, "samples/s", "MiB added"])
    kept, parts = [], arguments.part or ["tables", "robots"]
    with tempfile.TemporaryDirectory() as name:
        folder, indexes = Path(name), Path(name, "indexes")
        os.environ["FORKLESS_INDEX_DIR"] = str(indexes)
        layouts = ["Arrow", *list(PARQUET)[:3]] if "tables" in parts else []
        rows = photo_dataset(
            repeated_files(arguments.photos, (".jpg", ".jpeg"), ROWS_IN_A_FILE)
        ).data.table
        for at, layout in enumerate(layouts):
            file = folder / f"{at}-0"
            if layout in PARQUET:
                pq.write_table(rows, file, **PARQUET[layout])
            else:
                with pa.ipc.new_stream(str(file), rows.schema) as writer:
                    writer.write_table(rows, 100)
            count = 10 * round(TABLE_BYTES / file.stat().st_size / 10 + 0.5)
            for link in range(1, count):
                os.link(file, folder / f"{at}-{link}")
            patterns = (folder / f"{at}-{{0..{files - 1}}}" for files in (count // 10, count))
            title = f"20 GB of {'Parquet ' * (layout in PARQUET)}{layout}"
            kept.append(report(title, next(patterns), next(patterns), indexes))
        for version in ("v2.1", "v3.0") if "robots" in parts else ():
            small, large = (
                write_robot(folder / f"{version}-{n}", version, n)
                for n in (EPISODES // 10, EPISODES)
            )
            kept.append(
                report(f"{EPISODES:,} episodes of LeRobot {version}", small, large, indexes)
            )
    if not all(kept):
        raise SystemExit("a loader has gone over its budget")


if __name__ == "__main__":
    main()
