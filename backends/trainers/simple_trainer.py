"""The shortest way to a backend: write the loss and its gradient, and inherit the rest."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.shared.errors import InputError
from gradparity.shared.training.loop import Loop
from gradparity.shared.types import Array, Params

_ONE_BATCH_AT_A_TIME = threading.RLock()


class SimpleTrainer(NumpyTrainer, ABC):
    """Subclass this and write `loss_and_grad`, from `self.X`, `self.y` and `self.problem`.

    In a mini-batch step those hold the batch's rows. For a classifier, `self.y` holds class positions.
    """

    name = "simple"

    @abstractmethod
    def loss_and_grad(self, params: Mapping[str, ArrayLike]) -> tuple[float, Params]:
        """The objective on `self.X` and `self.y`, and its gradient shaped like `params`."""

    def _loop_on_its_arrays(self) -> Loop:
        # The loop's data are the rows' numbers, so each step tells us which rows it wants.
        return Loop(self._adapter, self._loss_on, self._gradient_on, [np.arange(len(self.X))])

    def _loss_on(self, params: Params, rows: Array) -> float:
        loss, _ = self._gradient_on(params, rows)
        return loss

    def _gradient_on(self, params: Params, rows: Array) -> tuple[float, Params]:
        if not all(np.isfinite(w).all() for w in params.values()):  # the run has diverged, and `fit` will say so
            return np.nan, {name: np.full_like(w, np.nan) for name, w in params.items()}
        with _ONE_BATCH_AT_A_TIME:
            problem, X, y = self.problem, self.X, self.y
            try:
                if len(rows) < len(problem.X):
                    self.problem, self.X, self.y = problem.take(rows), X[rows], y[rows]
                loss, grads = self.loss_and_grad(problem.as_given({name: np.array(w) for name, w in params.items()}))
            finally:
                self.problem, self.X, self.y = problem, X, y
        grads = problem.by_name(grads)
        if not isinstance(grads, Mapping) or {name: np.shape(g) for name, g in grads.items()} != problem.shapes:
            raise InputError(f"loss_and_grad must return the loss and a dict of arrays shaped {problem.shapes}.")
        return loss, {name: np.asarray(g, self.dtype) for name, g in grads.items()}
