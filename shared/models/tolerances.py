"""How far rounding alone can move a loss, a gradient or a prediction.

A floating-point sum is wrong by about eps times the sum of its terms' sizes, however small the result.
So each quantity's *scale* is its own formula with every term made positive.
"""

from dataclasses import dataclass

import numpy as np

from gradparity.shared.models.problem import ACTIVATIONS, Problem
from gradparity.shared.types import Array, Params


@dataclass(frozen=True)
class Scales:
    loss: float
    grads: Params


def scales(problem: Problem, params: Params, X: Array, y: Array) -> Scales:
    """The size of the terms behind the objective and its gradient on the rows `X`, `y`, where z = X @ W + b."""
    W, b = params["W"].astype(float), params.get("b", 0.0)
    size_X = np.abs(X)
    z, size_z = X @ W + b, size_X @ np.abs(W) + np.abs(b)
    loss, size_dz = problem.kind.sizes(z, size_z, y, float(np.finfo(X.dtype).eps))
    weight = problem.row_weight(len(X))
    grads = {"W": weight * (size_X.T @ size_dz) + problem.l2 * np.abs(W), "b": weight * size_dz.sum(axis=0)}
    loss = weight * loss + problem.l2 / 2 * np.sum(W**2)
    return Scales(float(loss), {name: grads[name] for name in params})


def size_of_z(problem: Problem, params: Params, X: Array) -> Array:
    """The size of the terms behind z. The errors of a layer's inputs add like a random walk, and no slope is over 1."""
    H, size = X.astype(float), np.zeros(X.shape)
    for layer in problem.layers(params):
        W, b = layer["W"].astype(float), layer.get("b", 0.0)
        size = np.abs(H) @ np.abs(W) + np.abs(b) + np.sqrt(size**2 @ W**2)
        H = ACTIVATIONS[problem.activation].apply(H @ W + b)
    return size


def rounding(dtype: str, *lengths: int, repeats: int = 0) -> float:
    """The error allowed per unit of scale, after sums of these lengths.

    Errors mostly add like a random walk. But equal terms round the same way every time, so `repeats` of
    one term pile up in a straight line.
    """
    roundings = 16 + sum(float(np.sqrt(n)) for n in lengths) + repeats / 4
    return min(float(np.finfo(dtype).eps) * roundings, coarsest(dtype))


def roundings(problem: Problem, dtype: str) -> dict[str, float]:
    """`rounding` for the sums over rows behind the loss, dW and db.

    At zero weights the terms of the loss and of db are equal. Those of dW are if a feature repeats a value.
    """
    X = problem.X
    sample = np.sort(X[:: 1 + len(X) // 1000], axis=0)
    recurring = ((sample[1:] == sample[:-1]) & (sample[1:] != 0)).sum(axis=0).max()
    repeats = {"W": len(X) * recurring // len(sample), "b": len(X), "loss": len(X)}
    return {name: rounding(dtype, *X.shape, problem.n_outputs, repeats=count) for name, count in repeats.items()}


def coarsest(dtype: str) -> float:
    """The widest relative tolerance under which "agree" still means something: a third of the digits."""
    return float(np.cbrt(np.finfo(dtype).eps))
