"""The shortest way to a backend: write the loss and its gradient, and inherit the rest."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradparity.backends.numpy_backend import NumpyTrainer
from gradparity.shared.errors import InputError
from gradparity.shared.types import Array, Params


class SimpleTrainer(NumpyTrainer):
    """Subclass this and write `loss_and_grad`, from `self.X`, `self.y` and `self.problem`.

    In a mini-batch step those hold the batch's rows. For a classifier, `self.y` holds class positions.
    """

    name = "simple"

    @abstractmethod
    def loss_and_grad(self, params: Mapping[str, ArrayLike]) -> tuple[float, Params]:
        """The objective on `self.X` and `self.y`, and its gradient shaped like `params`."""

    def value_and_grad(self, params: Params, X: Array, y: Array, backward: bool = True) -> tuple[Any, Params]:
        if not all(np.isfinite(w).all() for w in params.values()):  # the run has diverged, and `fit` will say so
            return np.nan, {name: np.full_like(w, np.nan) for name, w in params.items()}
        loss, grads = self.loss_and_grad({name: np.array(w) for name, w in params.items()})
        if not isinstance(grads, Mapping) or {k: np.shape(g) for k, g in grads.items()} != self.problem.shapes:
            raise InputError(f"loss_and_grad must return the loss and a dict of arrays shaped {self.problem.shapes}.")
        return loss, {name: np.asarray(g, self.dtype) for name, g in grads.items()}

    def step(self, update: Any, state: Any, c: Any, rows: Any, X: Array, y: Array) -> Any:
        if rows is None:
            return super().step(update, state, c, None, X, y)
        batch = copy.copy(self)
        batch.problem, batch.X, batch.y = self.problem.take(rows), X[rows], y[rows]
        return batch.step(update, state, c, None, batch.X, batch.y)
