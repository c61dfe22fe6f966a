"""JAX: the objective is a pure function, and `value_and_grad` turns it into another function.

Each model gives a loss for every row, or for every output of every row.
"""

import jax
import jax.numpy as jnp
from jax import Array

from gradparity.shared.models.problem import Problem


class JaxLesson:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.loss = getattr(self, problem.output)  # the method below that has this name

    def logits(self, params: dict[str, Array], X: Array) -> Array:
        z = X @ params["W"]
        return z + params["b"] if "b" in params else z

    def linear(self, z: Array, y: Array) -> Array:
        return jnp.square(z - y)

    def logistic(self, z: Array, y: Array) -> Array:
        # Not max(z, 0) + log1p(exp(-abs(z))): that has the right value, but the wrong slope at z = 0.
        return -jax.nn.log_sigmoid((2 * y - 1) * z)

    def softmax(self, z: Array, y: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], axis=1)

    def objective(self, params: dict[str, Array], X: Array, y: Array) -> Array:
        losses: Array = self.loss(self.logits(params, X), y)
        if self.problem.reduction == "sum":
            loss = losses.sum()
        elif losses.size == len(X):
            loss = losses.mean()
        else:  # the mean is over the rows, not over the outputs
            loss = losses.sum() / len(X)
        if self.problem.l2:
            for name in self.problem.weights:
                loss = loss + self.problem.l2 / 2 * jnp.square(params[name]).sum()
        return loss

    def gradient(self, params: dict[str, Array], X: Array, y: Array) -> tuple[Array, dict[str, Array]]:
        """The objective and its gradient, which is with respect to the first argument, and shaped like it."""
        loss, grads = jax.value_and_grad(self.objective)(params, X, y)
        return loss, grads
