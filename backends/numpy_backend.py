"""The reference: every gradient derived by hand (docs/derivations.md).

Each model gives its summed loss and dz, the loss's slope with respect to z = X @ W + b.
The chain rule is then the same for all three: dW = X.T @ dz and db = the sum of dz over rows.

Here z is held transposed, one *column* per row of data. NumPy is quick along the last axis,
and that should be the long one.
"""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gradparity.backends.base import BaseTrainer
from gradparity.shared.types import Array, Params

BLOCK_BYTES = 2**20  # rows are taken a block at a time, so that X is still in the cache on the way back


def linear(z: Array, y: Array) -> tuple[Any, Array]:
    """loss = (z - y)**2, so dz = 2 (z - y)."""
    residual = z - y.T
    return np.square(residual).sum(), 2 * residual


def logistic(z: Array, y: Array) -> tuple[Any, Array]:
    """loss = log(1 + exp(u)) with u = z or -z for y = 0 or 1, so dz = sigmoid(z) - y."""
    sign = 1 - 2 * y
    u = sign * z
    small = np.exp(-np.abs(u))  # at most 1, so nothing overflows
    return (np.maximum(u, 0) + np.log1p(small)).sum(), sign * np.where(u > 0, 1, small) / (1 + small)


def softmax(z: Array, y: Array) -> tuple[Any, Array]:
    """loss = log(sum(exp(z))) - z[y], so dz = softmax(z) - onehot(y)."""
    true_class = y * len(y) + np.arange(len(y))  # positions in the flattened z
    z = z - z.max(axis=0)  # changes neither result, and keeps exp from overflowing
    p = np.exp(z)
    total = p.sum(axis=0)
    p /= total
    p.ravel()[true_class] -= 1
    return (np.log(total) - z.take(true_class)).sum(), p


LOSSES = {"linear": linear, "logistic": logistic, "softmax": softmax}


class NumpyTrainer(BaseTrainer):
    name = "numpy"

    def logits(self, params: Params, X: Array) -> Array:
        z = params["W"].T @ X.T
        if "b" in params:
            z += params["b"][..., None]
        return np.asarray(z.T)

    def probabilities(self, z: Array) -> Array:
        if self.problem.model == "logistic":
            return np.asarray(np.exp(-np.logaddexp(0, -z)))
        p = np.exp(z - z.max(axis=1, keepdims=True))
        return np.asarray(p / p.sum(axis=1, keepdims=True))

    def objective(self, params: Params, X: Array, y: Array) -> Any:
        return self.value_and_grad(params, X, y, backward=False)[0]

    def value_and_grad(self, params: Params, X: Array, y: Array, backward: bool = True) -> tuple[Any, Params]:
        problem, W = self.problem, params["W"]
        loss, dW, db = 0.0, 0.0 * W.T, 0.0 * W[0]
        block = max(256, BLOCK_BYTES // (X.itemsize * (X.shape[1] + 3 * problem.n_outputs)))
        for start in range(0, len(X), block):
            rows = slice(start, start + block)
            part, dz = LOSSES[problem.model](self.logits(params, X[rows]).T, y[rows])
            loss += part
            if backward:
                dW += dz @ X[rows]
                db += dz.sum(axis=-1)

        weight = problem.row_weight(len(X))
        loss, grads = weight * loss, {"W": weight * dW.T, "b": weight * db}
        if problem.l2:
            loss += problem.l2 / 2 * np.square(W).sum()
            grads["W"] += problem.l2 * W
        return loss, grads

    def scope(self) -> AbstractContextManager[Any]:
        return np.errstate(all="ignore")  # an overflow is reported as a diverging run
