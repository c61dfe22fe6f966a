"""Gradient descent as a NumPy textbook writes it."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

Fit = Callable[..., tuple[ndarray, ...]]


def softmax(z: ndarray, y: ndarray) -> tuple[float, ndarray]:
    p = np.exp(z - z.max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    loss = -np.log(p[np.arange(len(y)), y]).mean()
    p[np.arange(len(y)), y] -= 1
    return loss, p / len(y)


LOSSES: dict[str, Callable[..., tuple[float, ndarray]]] = {  # each gives the loss and dz
    "linear": lambda z, y: (np.sum((z - y) ** 2) / len(y), 2 * (z - y) / len(y)),
    "logistic": lambda z, y: (np.mean(np.logaddexp(0, z) - y * z), (1 / (1 + np.exp(-z)) - y) / len(y)),
    "softmax": softmax,
}


def build(model: str, X: ndarray, y: ndarray, outputs: tuple[int, ...], mode: str, device: str) -> Fit:
    """`fit(lr, steps, batches)` gives W, b and the losses. `batches` holds each step's rows, or is None."""
    loss_and_dz = LOSSES[model]

    def fit(lr: float, steps: int, batches: ndarray | None) -> tuple[ndarray, ...]:
        W, b, losses = np.zeros((X.shape[1], *outputs), X.dtype), np.zeros(outputs, X.dtype), []
        for t in range(steps):
            Xb, yb = (X, y) if batches is None else (X[batches[t]], y[batches[t]])
            loss, dz = loss_and_dz(Xb @ W + b, yb)
            W -= lr * (Xb.T @ dz)
            b -= lr * dz.sum(axis=0)
            losses.append(loss)
        return W, b, np.array([*losses, loss_and_dz(X @ W + b, y)[0]])

    return fit
