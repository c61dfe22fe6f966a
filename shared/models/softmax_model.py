"""Softmax regression: a row's loss is log(sum(exp(z))) - z[y], for y among k classes. W is (d, k)."""

import numpy as np

from gradparity.shared.models.head import THROUGH_Z, Head
from gradparity.shared.types import Array, Tensor


class Softmax(Head):
    name = "softmax"
    example = "iris"
    bend = 0.5
    classifies = True
    indexes_by_y = True
    derivation = (
        ("Softmax turns logits into probabilities.",
         r"p_{ik} = \frac{e^{z_{ik}}}{\sum_m e^{z_{im}}}, \quad z = X W + b"),
        ("With y one-hot, the loss picks each row's true class.", r"L = -\frac{1}{n} \sum_{i,k} y_{ik} \log p_{ik}"),
        ("The logarithm splits the ratio.",
         r"L = \frac{1}{n} \sum_i \left( \log \sum_m e^{z_{im}} - \sum_k y_{ik} z_{ik} \right)"),
        ("The first term's slope is p, and the second's is y.",
         r"\frac{\partial L}{\partial z_{ik}} = \frac{p_{ik} - y_{ik}}{n}"),
        THROUGH_Z,
        ("The chain rule sums over the rows.", r"\nabla_W L = \frac{1}{n} X^\top (p - y)"),
    )  # fmt: skip
    gradient_source = "X.T @ (p - y) / n"

    def outputs(self, y: Array, k: int) -> tuple[int, ...]:
        return (k,)

    def decide(self, z: Array) -> Array:
        return np.asarray(z.argmax(axis=1))

    def probabilities(self, z: Array) -> Array:
        exps = np.exp(z - z.max(axis=1, keepdims=True))
        p: Array = exps / exps.sum(axis=1, keepdims=True)
        return p

    def losses(self, z: Tensor, y: Array) -> Tensor:
        return np.logaddexp.reduce(z, axis=1) - z[np.arange(len(y)), y]

    @staticmethod
    def in_steps(W: Tensor, b: Tensor, X: Array, y: Array) -> Tensor:
        z = X @ W + b
        shifted = z - z.max(axis=1, keepdims=True)
        exps = np.exp(shifted)
        p = exps / exps.sum(axis=1, keepdims=True)
        log_p = np.log(p[np.arange(len(y)), y])
        loss = -np.mean(log_p)
        return loss

    def sizes(self, z: Array, size_z: Array, y: Array, eps: float) -> tuple[float, Array]:
        p, widest = self.probabilities(z), size_z.max(axis=1, keepdims=True)
        size_dz = p * (1 + 2 * (1 - p) * widest) + eps
        size_dz[np.arange(len(y)), y] += 1
        return np.sum(np.log(1 + z.shape[1]) + 2 * widest), size_dz


MODEL = Softmax()
