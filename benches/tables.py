"""Prints Markdown tables a row at a time, as the figures come."""

from __future__ import annotations

from collections.abc import Sequence


def print_heading(texts: Sequence[str], figures: Sequence[str]) -> None:
    """Columns of text come first, and those of figures are aligned to the right."""
    print_row(*texts, *figures)
    print("|" + "---|" * len(texts) + "--:|" * len(figures))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def figure(value: float) -> str:
    """With about three digits."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
