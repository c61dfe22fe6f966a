"""Gradient descent as a NumPy textbook writes it."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

Fit = Callable[..., tuple[list[ndarray], ndarray]]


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


def build(head: str, X: ndarray, y: ndarray, start: list[ndarray], mode: str, device: str) -> Fit:
    """`start` has each layer's W and b, with tanh between layers.

    `fit(lr, steps, batches)` gives the final ones, and the losses. `batches` holds each step's rows, or is None.
    """

    def forward(params: list[ndarray], X: ndarray, y: ndarray) -> tuple[list[ndarray], float, ndarray]:
        inputs = [X]
        for i in range(0, len(params) - 2, 2):
            inputs.append(np.tanh(inputs[-1] @ params[i] + params[i + 1]))
        loss, dz = LOSSES[head](inputs[-1] @ params[-2] + params[-1], y)
        return inputs, loss, dz

    def fit(lr: float, steps: int, batches: ndarray | None) -> tuple[list[ndarray], ndarray]:
        params, losses = [w.copy() for w in start], []
        for t in range(steps):
            Xb, yb = (X, y) if batches is None else (X[batches[t]], y[batches[t]])
            inputs, loss, dz = forward(params, Xb, yb)
            for layer in reversed(range(len(inputs))):
                h, W, b = inputs[layer], params[2 * layer], params[2 * layer + 1]
                dW, db = h.T @ dz, dz.sum(axis=0)
                if layer:
                    dz = (dz @ W.T if W.ndim == 2 else np.outer(dz, W)) * (1 - h**2)
                W -= lr * dW
                b -= lr * db
            losses.append(loss)
        return params, np.array([*losses, forward(params, X, y)[1]])

    return fit
