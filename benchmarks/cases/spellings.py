"""Four models, each in several spellings, with the gradient that one would write by hand."""

from typing import Any

import numpy as np
from scipy import special

from gradparity.shared.types import Array, Function


def linear_by_mean(w: Array, b: float, X: Array, y: Array) -> Any:
    return np.mean((X @ w + b - y) ** 2)


def linear_by_dot(w: Array, b: float, X: Array, y: Array) -> Any:
    m = X.shape[0]
    errors = y - (np.dot(X, w) + b)
    return errors @ errors / m


def linear_by_sum(w: Array, b: float, X: Array, y: Array) -> Any:
    prediction = X.dot(w) + b
    return 2 * (1 / (2 * len(y))) * np.sum(np.square(prediction - y))


def linear(w: Array, b: float, X: Array, y: Array) -> tuple[Array, ...]:
    dz = 2 * (X @ w + b - y) / len(y)
    dw = X.T @ dz
    db = dz.sum()
    return dw, db


def logistic_by_probabilities(w: Array, b: float, X: Array, y: Array) -> Any:
    p = 1 / (1 + np.exp(-(X @ w + b)))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


def logistic_by_logits(w: Array, b: float, X: Array, y: Array) -> Any:
    z = X @ w + b
    return np.mean(np.logaddexp(0, z) - y * z)


def logistic_by_parts(w: Array, b: float, X: Array, y: Array) -> Any:
    z = X @ w + b
    return np.mean(np.maximum(z, 0) - z * y + np.log1p(np.exp(-np.abs(z))))


def logistic_by_dots(w: Array, b: float, X: Array, y: Array) -> Any:
    h = special.expit(X @ w + b)
    return (-y @ np.log(h) - (1 - y) @ np.log1p(-h)) / len(y)


def logistic(w: Array, b: float, X: Array, y: Array) -> tuple[Array, ...]:
    p = 1 / (1 + np.exp(-(X @ w + b)))
    dz = (p - y) / len(y)
    dw = X.T @ dz
    db = dz.sum()
    return dw, db


def softmax_by_picking(W: Array, b: Array, X: Array, y: Array) -> Any:
    z = X @ W + b
    e = np.exp(z - z.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    return -np.mean(np.log(p[np.arange(len(y)), y]))


def softmax_by_logsumexp(W: Array, b: Array, X: Array, y: Array) -> Any:
    z = X @ W + b
    top = z.max(axis=1)
    return np.mean(top + np.log(np.exp(z - top[:, None]).sum(axis=1))) - np.mean(z[range(len(X)), y])


def softmax_by_one_hot(W: Array, b: Array, X: Array, y: Array) -> Any:
    n = len(X)
    Y = np.zeros((n, W.shape[1]))
    Y[np.arange(n), y] = 1
    scores = X.dot(W) + b
    scores -= np.max(scores)
    probs = np.exp(scores) / np.sum(np.exp(scores), axis=1).reshape(-1, 1)
    return -np.sum(Y * np.log(probs)) / n


def softmax_by_scipy(W: Array, b: Array, X: Array, y: Array) -> Any:
    return -np.mean(np.sum(np.eye(len(b))[y] * special.log_softmax(X @ W + b, axis=1), axis=1))


def softmax(W: Array, b: Array, X: Array, y: Array) -> tuple[Array, ...]:
    z = X @ W + b
    e = np.exp(z - z.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    onehot = np.eye(len(b))[y]
    dz = (p - onehot) / len(y)
    dW = X.T @ dz
    db = dz.sum(axis=0)
    return dW, db


def network_by_names(W1: Array, b1: Array, W2: Array, b2: Array, X: Array, y: Array) -> Any:
    z1 = X @ W1 + b1
    a1 = np.tanh(z1)
    z2 = a1 @ W2 + b2
    p = special.softmax(z2, axis=1)
    return -np.log(p[np.arange(len(y)), y]).mean()


def network_by_a_helper(W1: Array, b1: Array, W2: Array, b2: Array, X: Array, y: Array) -> Any:
    return softmax_by_picking(W2, b2, np.tanh(X @ W1 + b1), y)


def network_by_logsumexp(W1: Array, b1: Array, W2: Array, b2: Array, X: Array, y: Array) -> Any:
    logits = np.dot(np.tanh(np.dot(X, W1) + b1), W2) + b2
    return np.sum(-logits[np.arange(len(y)), y] + special.logsumexp(logits, axis=1)) / y.size


def network(W1: Array, b1: Array, W2: Array, b2: Array, X: Array, y: Array) -> tuple[Array, ...]:
    h = np.tanh(X @ W1 + b1)
    z = h @ W2 + b2
    e = np.exp(z - z.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    dz = (p - np.eye(len(b2))[y]) / len(y)
    dW2 = h.T @ dz
    db2 = dz.sum(axis=0)
    da = dz @ W2.T * (1 - h**2)
    dW1 = X.T @ da
    db1 = da.sum(axis=0)
    return dW1, db1, dW2, db2


def arguments(model: Function, rows: int, features: int, seed: int = 0) -> tuple[Any, ...]:
    """For one of the four hand-written gradients, and for its spellings."""
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(rows, features)), rng.integers(3, size=rows)
    if model in (linear, logistic):
        y = rng.normal(size=rows) if model is linear else labels % 2 * 1.0
        return 0.3 * rng.normal(size=features), 0.3 * rng.normal(), X, y
    shapes = [(features, 3), (3,)] if model is softmax else [(features, 16), (16,), (16, 3), (3,)]
    return *(0.3 * rng.normal(size=shape) for shape in shapes), X, labels


# Each loss, and its gradient by hand
SPELLINGS: dict[Function, Function] = {
    **dict.fromkeys([linear_by_mean, linear_by_dot, linear_by_sum], linear),
    **dict.fromkeys([logistic_by_probabilities, logistic_by_logits, logistic_by_parts, logistic_by_dots], logistic),
    **dict.fromkeys([softmax_by_picking, softmax_by_logsumexp, softmax_by_one_hot, softmax_by_scipy], softmax),
    **dict.fromkeys([network_by_names, network_by_a_helper, network_by_logsumexp], network),
}
