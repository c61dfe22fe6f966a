"""NumPy: every gradient is derived by hand, line for line with docs/derivations.md.

Each model gives its loss summed over the rows, and G, that sum's slope with respect to Z.
"""

import numpy as np

from gradparity.shared.models.problem import Problem
from gradparity.shared.types import Array, Params


class NumpyLesson:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.loss = getattr(self, problem.output)  # the method below that has this name

    def logits(self, params: Params, X: Array) -> Array:
        Z: Array = X @ params["W"] + params.get("b", 0)
        return Z

    def linear(self, Z: Array, Y: Array) -> tuple[float, Array]:
        losses = (Z - Y) ** 2
        G = 2 * (Z - Y)
        return losses.sum(), G

    def logistic(self, z: Array, y: Array) -> tuple[float, Array]:
        # softplus(z) = log(1 + exp(z)), by a function that cannot overflow
        softplus, softplus_of_minus = np.logaddexp(0, z), np.logaddexp(0, -z)
        losses = y * softplus_of_minus + (1 - y) * softplus
        p = np.exp(-softplus_of_minus)  # the sigmoid
        G = p - y
        return losses.sum(), G

    def softmax(self, Z: Array, y: Array) -> tuple[float, Array]:
        Y = y[:, None] == np.arange(Z.shape[1])  # one-hot rows
        Z = Z - Z.max(axis=1, keepdims=True)  # changes neither result, and keeps exp from overflowing
        exps = np.exp(Z)
        total = exps.sum(axis=1)
        losses = np.log(total) - Z[Y]
        P = exps / total[:, None]
        G = P - Y
        return losses.sum(), G

    def objective(self, params: Params, X: Array, y: Array) -> float:
        loss, _ = self.gradient(params, X, y)
        return loss

    def gradient(self, params: Params, X: Array, y: Array) -> tuple[float, Params]:
        """The objective, and its gradient by the chain rule through Z = X @ W + b."""
        W, l2 = params["W"], self.problem.l2
        c = self.problem.row_weight(len(X))  # 1 / n for the mean, and 1 for the sum
        total, G = self.loss(self.logits(params, X), y)
        loss = c * total + l2 / 2 * np.sum(W**2)
        dW = c * (X.T @ G) + l2 * W
        db = c * G.sum(axis=0)
        return loss, {"W": dW, "b": db} if "b" in params else {"W": dW}
