"""The NumPy lesson, tuned for speed. The tests hold it to the lesson, which serves any model that is not tuned here."""

import numpy as np

from gradparity.backends.networks.numpy_network import NumpyNetwork
from gradparity.backends.numpy_backend import NumpyLesson
from gradparity.backends.trainers.base_trainer import BaseTrainer
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.training.loop import Loop
from gradparity.shared.types import Array, Params

BLOCK_BYTES = 2**22  # rows are taken a block at a time, so that X is still in the cache on the way back


class TunedNumpy(NumpyLesson):
    """Each loss may overwrite its z."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.row_width = problem.X.shape[1] + 16 * problem.n_outputs

    def logits(self, params: Params, X: Array) -> Array:
        z = X @ params["W"]
        if "b" in params:
            z += params["b"]
        return z

    def linear(self, Z: Array, Y: Array) -> tuple[float, Array]:
        Z -= Y
        loss = Z.ravel().dot(Z.ravel())
        Z *= 2
        return loss, Z

    def logistic(self, z: Array, y: Array) -> tuple[float, Array]:
        sign = 1 - 2 * y
        u = sign * z  # the loss is log(1 + exp(u)), whichever y is
        small = np.exp(-np.abs(u))
        losses = np.maximum(u, 0) + np.log1p(small)
        return losses.sum(), sign * np.where(u > 0, 1, small) / (1 + small)

    def softmax(self, Z: Array, y: Array) -> tuple[float, Array]:
        Z = Z.T.copy()  # a row for each class: NumPy is quick only along a long last axis
        true_class = y * len(y) + np.arange(len(y))  # positions in the flattened Z
        Z -= Z.max(axis=0)
        G = np.exp(Z)
        total = G.sum(axis=0)
        G /= total
        G.ravel()[true_class] -= 1
        return (np.log(total) - Z.take(true_class)).sum(), G.T

    def objective(self, params: Params, X: Array, y: Array) -> float:
        total = sum(self.loss(self.logits(params, rows), targets)[0] for rows, targets in self._blocks(X, y))
        return self._penalised(self.problem.row_weight(len(X)) * total, params["W"])

    def gradient(self, params: Params, X: Array, y: Array) -> tuple[float, Params]:
        first, *others = self._blocks(X, y)
        total, dW, db = self._sums(params, *first)
        for block in others:
            more, more_dW, more_db = self._sums(params, *block)
            total, dW, db = total + more, dW + more_dW, db + more_db
        c = self.problem.row_weight(len(X))
        dW *= c
        if self.problem.l2:
            dW += self.problem.l2 * params["W"]
        return self._penalised(c * total, params["W"]), {"W": dW, "b": c * db}

    def _blocks(self, X: Array, y: Array) -> list[tuple[Array, Array]]:
        size = max(256, BLOCK_BYTES // (X.itemsize * self.row_width))
        if len(X) <= size:
            return [(X, y)]
        return [(X[start : start + size], y[start : start + size]) for start in range(0, len(X), size)]

    def _sums(self, params: Params, X: Array, y: Array) -> tuple[float, Array, Array]:
        total, G = self.loss(self.logits(params, X), y)
        # A product with ones sums a table's rows several times quicker than sum(axis=0) does.
        db = G.sum() if G.ndim == 1 else np.ones(len(G), G.dtype) @ G
        return total, X.T @ G, db

    def _penalised(self, loss: float, W: Array) -> float:
        return loss + self.problem.l2 / 2 * np.square(W).sum() if self.problem.l2 else loss


class TunedNumpyNetwork(NumpyNetwork, TunedNumpy):
    """The network's own passes, on the tuned layer and losses."""


class NumpyTrainer(BaseTrainer):
    name = "numpy"
    lesson_type = TunedNumpy
    network_type = TunedNumpyNetwork
    is_wary = False

    def _new_loop(self) -> Loop:
        self.X, self.y = self.problem.arrays(self.dtype)
        return self._loop_on_its_arrays()

    def _loop_on_its_arrays(self) -> Loop:
        if isinstance(self.problem, UsersProblem):
            from gradparity.backends.trainers.users_numpy import UsersNumpy  # the tracer takes a while to import

            own = UsersNumpy(self.problem, self.dtype, self.is_wary)
            return Loop(self._adapter, own.objective, own.gradient, (self.X, self.y))
        return Loop(self._adapter, self._lesson.objective, self._lesson.gradient, (self.X, self.y))


class WaryTrainer(NumpyTrainer):
    """For a reference. Every backend follows the trace of a user's loss, so only the loss itself can show it wrong."""

    is_wary = True
