"""Split a problem into training, validation and test parts, standardise them, and score predictions."""

import copy
from collections.abc import Sequence

import numpy as np

from gradparity.shared.errors import InputError, real_number, whole_number
from gradparity.shared.models.problem import Problem
from gradparity.shared.types import Array


def split(problem: Problem, shares: Sequence[float] = (60, 20, 20), seed: int = 0) -> dict[str, Problem]:
    """Deal the rows at random into train and test, or train, validation and test, in these proportions."""
    if np.ndim(shares) != 1 or len(shares) not in (2, 3):
        raise InputError(f"A split has two or three shares, such as (60, 20, 20); got {shares!r}.")
    names = ("train", "validation", "test") if len(shares) == 3 else ("train", "test")
    totals = np.cumsum([real_number("Each share of a split", share, positive=True) for share in shares])
    n = len(problem.X)
    order = np.random.default_rng(whole_number("seed", seed)).permutation(n)
    pieces = np.split(order, np.round(n * totals[:-1] / totals[-1]).astype(int))
    for name, rows in zip(names, pieces, strict=True):
        if len(rows) == 0:
            raise InputError(f"With {n} rows, the split {tuple(shares)} leaves the {name} part empty.")
    return {name: problem.take(rows) for name, rows in zip(names, pieces, strict=True)}


def standardize(problem: Problem, like: Problem | None = None) -> Problem:
    """Give each feature mean 0 and deviation 1, as measured on `like` (the training part) or on itself."""
    basis = (like or problem).X
    if basis.dtype.kind != "f":
        basis = basis.astype(float)
    mean = basis.mean(axis=0, dtype=float)
    # A constant column's computed deviation can be round-off, not 0: dividing by it would invent a feature.
    spread = np.ptp(basis, axis=0)
    constant = spread == 0
    unit = np.where(constant, 1.0, spread)  # dividing first keeps the squares from overflowing
    deviation = np.where(constant, 1.0, unit * ((basis - mean) / unit).std(axis=0))
    # With no intercept, a constant column is the user's own intercept, so it is not centred away.
    centre = np.where(constant, basis[0] if problem.intercept else 0.0, mean)
    scaled = copy.copy(problem)
    scaled.X = (problem.X - centre) / deviation
    scaled.X.flags.writeable = False
    scaled.means, scaled.scales = centre, deviation
    if problem.means is not None and problem.scales is not None:  # it had been standardised before
        scaled.means, scaled.scales = problem.means + centre * problem.scales, deviation * problem.scales
    return scaled


def score(problem: Problem, predictions: Array) -> float:
    """Accuracy for a classifier. R² for the linear model, averaged over outputs; NaN if `y` is constant."""
    if np.shape(predictions) != problem.y.shape:
        raise InputError(f"Expected predictions of shape {problem.y.shape}; got {np.shape(predictions)}.")
    if problem.classes is not None:
        return float(np.mean(predictions == problem.classes[problem.y]))
    y = problem.y.astype(float)
    if (np.ptp(y, axis=0) == 0).any():
        return np.nan
    return float(np.mean(1 - np.mean((predictions - y) ** 2, axis=0) / y.var(axis=0)))


def baseline(part: Problem, train: Problem) -> float:
    """The score on `part` of ignoring the features: always the commonest class in `train`, or its mean."""
    guess = train.y.mean(axis=0, dtype=float) if train.classes is None else train.classes[np.bincount(train.y).argmax()]
    return score(part, np.broadcast_to(guess, part.y.shape))
