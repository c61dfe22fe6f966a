"""The built-in models as a student would write them in NumPy, to be traced and stepped through."""

from typing import Any

import numpy as np


def linear(W: Any, b: Any, X: Any, y: Any) -> Any:
    z = X @ W + b
    residual = z - y
    squares = residual**2
    loss = np.sum(squares) / len(X)
    return loss


def logistic(W: Any, b: Any, X: Any, y: Any) -> Any:
    z = X @ W + b
    softplus = np.logaddexp(0, z)
    losses = softplus - y * z
    loss = np.mean(losses)
    return loss


def softmax(W: Any, b: Any, X: Any, y: Any) -> Any:
    z = X @ W + b
    shifted = z - z.max(axis=1, keepdims=True)
    exps = np.exp(shifted)
    p = exps / exps.sum(axis=1, keepdims=True)
    log_p = np.log(p[np.arange(len(y)), y])
    loss = -np.mean(log_p)
    return loss


_CHAIN = (
    ("Each z is a row of X times W, plus b, so its slope in W is that row.",
     r"\frac{\partial z_{ik}}{\partial W_{jk}} = X_{ij}, \quad \frac{\partial z_{ik}}{\partial b_k} = 1"),
)  # fmt: skip

# Each step in words and in mathematics, and last the result as code
DERIVATIONS = {
    "linear": (
        (
            ("The loss is the mean squared residual.", r"L = \frac{1}{n} \sum_i (z_i - y_i)^2, \quad z = X W + b"),
            ("The square brings down a 2.", r"\frac{\partial L}{\partial z_i} = \frac{2}{n} (z_i - y_i)"),
            *_CHAIN,
            ("The chain rule sums over the rows.", r"\nabla_W L = \frac{2}{n} X^\top (z - y)"),
        ),
        "2 * X.T @ (z - y) / n",
    ),
    "logistic": (
        (
            ("The cross-entropy, from the logit.", r"L = \frac{1}{n} \sum_i \log(1 + e^{z_i}) - y_i z_i"),
            ("The slope of the first term is the sigmoid.", r"p_i = \frac{1}{1 + e^{-z_i}}"),
            ("So the slope in z is prediction minus label.", r"\frac{\partial L}{\partial z_i} = \frac{p_i - y_i}{n}"),
            *_CHAIN,
            ("The chain rule sums over the rows.", r"\nabla_W L = \frac{1}{n} X^\top (p - y)"),
        ),
        "X.T @ (p - y) / n",
    ),
    "softmax": (
        (
            (
                "Softmax turns logits into probabilities.",
                r"p_{ik} = \frac{e^{z_{ik}}}{\sum_m e^{z_{im}}}, \quad z = X W + b",
            ),
            (
                "With y one-hot, the loss picks each row's true class.",
                r"L = -\frac{1}{n} \sum_{i,k} y_{ik} \log p_{ik}",
            ),
            (
                "The logarithm splits the ratio.",
                r"L = \frac{1}{n} \sum_i \left( \log \sum_m e^{z_{im}} - \sum_k y_{ik} z_{ik} \right)",
            ),
            (
                "The first term's slope is p, and the second's is y.",
                r"\frac{\partial L}{\partial z_{ik}} = \frac{p_{ik} - y_{ik}}{n}",
            ),
            *_CHAIN,
            ("The chain rule sums over the rows.", r"\nabla_W L = \frac{1}{n} X^\top (p - y)"),
        ),
        "X.T @ (p - y) / n",
    ),
}
LOSSES = {"linear": linear, "logistic": logistic, "softmax": softmax}
