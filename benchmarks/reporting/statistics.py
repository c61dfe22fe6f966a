"""Medians with intervals, ties, and what counts as a slowdown."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
# Two processes differ by more than their own samples show (memory placement, the machine's mood).
SLOWER = 1.2


class Estimate(NamedTuple):
    median: float
    low: float
    high: float

    def overlaps(self, other: "Estimate") -> bool:
        return self.low <= other.high and other.low <= self.high


def _coverage(n: int, outside: int) -> float:
    """The chance that the true median lies within n samples, less the `outside` lowest and highest."""
    return float(1 - 2 * sum(math.comb(n, i) for i in range(outside + 1)) / 2**n)


def _outside(n: int) -> int:
    outside = 0
    while _coverage(n, outside + 1) >= CONFIDENCE:
        outside += 1
    return outside


def coverage(n: int) -> float:
    """Of the interval from n samples of any distribution. Under six, even their whole range is short of 95%."""
    return _coverage(n, _outside(n))


def estimate(samples: Sequence[float]) -> Estimate:
    """The median, between the nearest two order statistics that hold it with 95% confidence, or else the extremes."""
    ordered, outside = sorted(samples), _outside(len(samples))
    return Estimate(float(np.median(ordered)), ordered[outside], ordered[-1 - outside])


def ranks(estimates: Sequence[Estimate]) -> list[int]:
    """1 for the fastest. One whose interval overlaps that of a rank's leader shares the rank."""
    found, leader, rank = [0] * len(estimates), None, 0
    fastest_first = sorted(range(len(estimates)), key=lambda i: estimates[i].median)
    for place, i in enumerate(fastest_first, 1):
        if leader is None or not estimates[i].overlaps(leader):
            leader, rank = estimates[i], place
        found[i] = rank
    return found


def is_slower(after: Estimate, before: Estimate) -> bool:
    return after.median > SLOWER * before.median and not after.overlaps(before)
