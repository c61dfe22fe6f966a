"""Logistic regression: a row's loss is log(1 + exp(z)) - y z, for y in {0, 1}. W is (d,)."""

import numpy as np

from gradparity.shared.errors import InputError
from gradparity.shared.models.head import THROUGH_Z, Head
from gradparity.shared.types import Array, Tensor


def sigmoid(z: Array) -> Array:
    return np.exp(-np.logaddexp(0, -z))


class Logistic(Head):
    name = "logistic"
    example = "breast_cancer"
    bend = 0.25
    classifies = True
    class_count = 2
    derivation = (
        ("The cross-entropy, from the logit.", r"L = \frac{1}{n} \sum_i \log(1 + e^{z_i}) - y_i z_i"),
        ("The slope of the first term is the sigmoid.", r"p_i = \frac{1}{1 + e^{-z_i}}"),
        ("So the slope in z is prediction minus label.", r"\frac{\partial L}{\partial z_i} = \frac{p_i - y_i}{n}"),
        THROUGH_Z,
        ("The chain rule sums over the rows.", r"\nabla_W L = \frac{1}{n} X^\top (p - y)"),
    )
    gradient_source = "X.T @ (p - y) / n"

    def outputs(self, y: Array, k: int) -> tuple[int, ...]:
        if k != self.class_count:
            raise InputError(f"The logistic model needs two classes, and y has {k}. Use softmax.")
        return ()

    def decide(self, z: Array) -> Array:
        return (z > 0).astype(int)

    def probabilities(self, z: Array) -> Array:
        return np.stack([sigmoid(-z), sigmoid(z)], axis=1)

    def losses(self, z: Tensor, y: Array) -> Tensor:
        return np.logaddexp(0, z) - y * z

    @staticmethod
    def in_steps(W: Tensor, b: Tensor, X: Array, y: Array) -> Tensor:
        z = X @ W + b
        softplus = np.logaddexp(0, z)
        losses = softplus - y * z
        loss = np.mean(losses)
        return loss

    def sizes(self, z: Array, size_z: Array, y: Array, eps: float) -> tuple[float, Array]:
        p = sigmoid(z)
        # Some frameworks reach a small p by way of 1 - (1 - p), so its terms have size 1.
        return np.sum(1 + size_z), 1 + p * (1 - p) * size_z


MODEL = Logistic()
