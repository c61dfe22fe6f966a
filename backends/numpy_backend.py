"""The reference: every gradient derived by hand (docs/derivations.md).

Each model overwrites z, and gives its summed loss and dz, the loss's slope with respect to z = X @ W + b.
The chain rule is then the same for all three: dW = X.T @ dz and db = the sum of dz over rows.
"""

from contextlib import AbstractContextManager
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gradparity.backends.base import BaseTrainer
from gradparity.shared.types import Array, Params

BLOCK_BYTES = 2**22  # rows are taken a block at a time, so that X is still in the cache on the way back


def linear(z: Array, y: Array) -> tuple[Any, Array]:
    """loss = (z - y)**2, so dz = 2 (z - y)."""
    z -= y
    loss = z.ravel().dot(z.ravel())
    z *= 2
    return loss, z


def logistic(z: Array, y: Array) -> tuple[Any, Array]:
    """loss = log(1 + exp(u)) with u = z or -z for y = 0 or 1, so dz = sigmoid(z) - y."""
    sign = 1 - 2 * y
    u = sign * z
    small = np.exp(-np.abs(u))  # at most 1, so nothing overflows
    return (np.maximum(u, 0) + np.log1p(small)).sum(), sign * np.where(u > 0, 1, small) / (1 + small)


def softmax(z: Array, y: Array) -> tuple[Any, Array]:
    """loss = log(sum(exp(z))) - z[y], so dz = softmax(z) - onehot(y)."""
    true_class = y * len(y) + np.arange(len(y))  # positions in the flattened z
    z = z.T.copy()  # a row for each class: NumPy is quick only along a long last axis
    z -= z.max(axis=0)  # changes neither result, and keeps exp from overflowing
    p = np.exp(z)
    total = p.sum(axis=0)
    p /= total
    p.ravel()[true_class] -= 1
    return (np.log(total) - z.take(true_class)).sum(), p.T


LOSSES = {"linear": linear, "logistic": logistic, "softmax": softmax}


def _added(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(x + y for x, y in zip(a, b, strict=True))


class NumpyTrainer(BaseTrainer):
    name = "numpy"

    def logits(self, params: Params, X: Array) -> Array:
        z: Array = X @ params["W"]
        if "b" in params:
            z += params["b"]
        return z

    def probabilities(self, z: Array) -> Array:
        if self.problem.model == "logistic":
            return np.asarray(np.exp(-np.logaddexp(0, -z)))
        p = np.exp(z - z.max(axis=1, keepdims=True))
        return np.asarray(p / p.sum(axis=1, keepdims=True))

    def objective(self, params: Params, X: Array, y: Array) -> Any:
        return self.value_and_grad(params, X, y, backward=False)[0]

    def value_and_grad(self, params: Params, X: Array, y: Array, backward: bool = True) -> tuple[Any, Params]:
        problem, W = self.problem, params["W"]
        if len(X) <= self.block:
            loss, dW, db = self._sums(params, X, y, backward)
        else:
            blocks = [slice(start, start + self.block) for start in range(0, len(X), self.block)]
            loss, dW, db = reduce(_added, (self._sums(params, X[rows], y[rows], backward) for rows in blocks))
        weight = problem.row_weight(len(X))
        loss, grads = weight * loss, {"W": weight * dW, "b": weight * db}
        if problem.l2:
            loss += problem.l2 / 2 * np.square(W).sum()
            grads["W"] += problem.l2 * W
        return loss, grads

    def _sums(self, params: Params, X: Array, y: Array, backward: bool) -> tuple[Any, Any, Any]:
        loss, dz = LOSSES[self.problem.model](self.logits(params, X), y)
        if not backward:
            return loss, 0.0, 0.0
        # A product with ones sums a table's rows several times quicker than sum(axis=0) does.
        return loss, X.T @ dz, dz.sum() if dz.ndim == 1 else np.ones(len(dz), dz.dtype) @ dz

    @cached_property
    def block(self) -> int:
        return int(max(256, BLOCK_BYTES // (self.X.itemsize * (self.X.shape[1] + 16 * self.problem.n_outputs))))

    def scope(self) -> AbstractContextManager[Any]:
        return np.errstate(all="ignore")  # an overflow is reported as a diverging run
