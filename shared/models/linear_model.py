"""Linear regression: a row's loss is (z - y)**2, summed over its outputs. W is (d,), or (d, k) for k outputs."""

import numpy as np

from gradparity.shared.models.head import THROUGH_Z, Head
from gradparity.shared.types import Array, Tensor


class Linear(Head):
    name = "linear"
    example = "diabetes"
    bend = 2.0
    is_quadratic = True
    derivation = (
        ("The loss is the mean squared residual.", r"L = \frac{1}{n} \sum_i (z_i - y_i)^2, \quad z = X W + b"),
        ("The square brings down a 2.", r"\frac{\partial L}{\partial z_i} = \frac{2}{n} (z_i - y_i)"),
        THROUGH_Z,
        ("The chain rule sums over the rows.", r"\nabla_W L = \frac{2}{n} X^\top (z - y)"),
    )
    gradient_source = "2 * X.T @ (z - y) / n"

    def losses(self, z: Tensor, y: Array) -> Tensor:
        return np.sum(((z - y) ** 2).reshape(len(y), -1), axis=1)

    @staticmethod
    def in_steps(W: Tensor, b: Tensor, X: Array, y: Array) -> Tensor:
        z = X @ W + b
        residual = z - y
        squares = residual**2
        loss = np.sum(squares) / len(X)
        return loss

    def sizes(self, z: Array, size_z: Array, y: Array, eps: float) -> tuple[float, Array]:
        size_dz = 2 * (size_z + np.abs(y))
        return np.sum(size_dz * (np.abs(z - y) + eps * size_dz)), size_dz


MODEL = Linear()
