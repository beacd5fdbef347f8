"""Draws each loader's speed against its memory, with a panel for each pipeline."""

from __future__ import annotations

import itertools
import math
from pathlib import Path

from benches.job import Result, is_ours


def draw(results: list[Result], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    panels = [(name, list(rows)) for name, rows in itertools.groupby(results, lambda r: r.pipeline)]
    across = min(len(panels), 2)
    down = math.ceil(len(panels) / across)
    figure = Figure(figsize=(6 * across, 2.8 * down), layout="constrained")
    for number, (name, rows) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, number)
        shapes = itertools.cycle("os^vDPX")
        for row in sorted(rows, key=lambda row: -row.rate):
            colour = "#d1495b" if is_ours(row.loader) else "#30638e"
            axes.plot(row.added / 2**20, row.rate, next(shapes), color=colour, label=row.loader)
        axes.margins(0.15)
        axes.set(title=name, xlabel="memory added, MiB", ylabel="samples/s", xlim=0, ylim=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    # Text stays text, which keeps the file small.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "forkless"}):
        figure.savefig(path, metadata={"Date": None})
