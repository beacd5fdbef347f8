"""Interleaved rounds on a noisy machine, and the intervals of the ratios that they give."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

LEAST_ROUNDS = 5
# A ratio is settled when its 95% interval reaches no further than this share to either side.
PRECISION = 0.10


@dataclass(frozen=True)
class Ratio:
    """The geometric mean of the rounds' ratios, and its 95% interval by Student's t."""

    mean: float
    low: float
    high: float

    @staticmethod
    def of(rates: Sequence[float], others: Sequence[float]) -> Ratio:
        logs = [math.log(rate / other) for rate, other in zip(rates, others, strict=True)]
        middle, reach = statistics.fmean(logs), math.inf
        if len(logs) > 1:
            # Not at the top, since the loaders whose memory is measured import this module too.
            from scipy import stats

            reach = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
        return Ratio(math.exp(middle), math.exp(middle - reach), math.exp(middle + reach))

    @property
    def is_settled(self) -> bool:
        return self.high <= (1 + PRECISION) * self.mean

    def __str__(self) -> str:
        return f"{self.mean:.2f}x ({self.low:.2f} to {self.high:.2f})"


def interleaved(
    runs: Mapping[str, Callable[[], float]], pairs: Sequence[tuple[str, str]], most_rounds: int
) -> dict[str, list[float]]:
    """Each run's rates, once the ratio of every pair is settled or the rounds are used up."""
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(1, most_rounds + 1):
        # No run always follows the same one.
        for name in list(runs)[:: 1 if number % 2 else -1]:
            rates[name].append(runs[name]())
        is_settled = all(Ratio.of(rates[a], rates[b]).is_settled for a, b in pairs)
        if is_settled and number >= LEAST_ROUNDS:
            break
    return rates
