"""Four models, each in several spellings, with the gradient that one would write by hand."""

import numpy as np
from scipy import special


def linear_by_mean(w, b, X, y):
    return np.mean((X @ w + b - y) ** 2)


def linear_by_dot(w, b, X, y):
    m = X.shape[0]
    errors = y - (np.dot(X, w) + b)
    return errors @ errors / m


def linear_by_sum(w, b, X, y):
    prediction = X.dot(w) + b
    return 2 * (1 / (2 * len(y))) * np.sum(np.square(prediction - y))


def linear(w, b, X, y):
    dz = 2 * (X @ w + b - y) / len(y)
    dw = X.T @ dz
    db = dz.sum()
    return dw, db


def logistic_by_probabilities(w, b, X, y):
    p = 1 / (1 + np.exp(-(X @ w + b)))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


def logistic_by_logits(w, b, X, y):
    z = X @ w + b
    return np.mean(np.logaddexp(0, z) - y * z)


def logistic_by_parts(w, b, X, y):
    z = X @ w + b
    return np.mean(np.maximum(z, 0) - z * y + np.log1p(np.exp(-np.abs(z))))


def logistic_by_dots(w, b, X, y):
    h = special.expit(X @ w + b)
    return (-y @ np.log(h) - (1 - y) @ np.log1p(-h)) / len(y)


def logistic(w, b, X, y):
    p = 1 / (1 + np.exp(-(X @ w + b)))
    dz = (p - y) / len(y)
    dw = X.T @ dz
    db = dz.sum()
    return dw, db


def softmax_by_picking(W, b, X, y):
    z = X @ W + b
    e = np.exp(z - z.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    return -np.mean(np.log(p[np.arange(len(y)), y]))


def softmax_by_logsumexp(W, b, X, y):
    z = X @ W + b
    top = z.max(axis=1)
    return np.mean(top + np.log(np.exp(z - top[:, None]).sum(axis=1))) - np.mean(z[range(len(X)), y])


def softmax_by_one_hot(W, b, X, y):
    n = len(X)
    Y = np.zeros((n, W.shape[1]))
    Y[np.arange(n), y] = 1
    scores = X.dot(W) + b
    scores -= np.max(scores)
    probs = np.exp(scores) / np.sum(np.exp(scores), axis=1).reshape(-1, 1)
    return -np.sum(Y * np.log(probs)) / n


def softmax_by_scipy(W, b, X, y):
    return -np.mean(np.sum(np.eye(len(b))[y] * special.log_softmax(X @ W + b, axis=1), axis=1))


def softmax(W, b, X, y):
    z = X @ W + b
    e = np.exp(z - z.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    onehot = np.eye(len(b))[y]
    dz = (p - onehot) / len(y)
    dW = X.T @ dz
    db = dz.sum(axis=0)
    return dW, db


def network_by_names(W1, b1, W2, b2, X, y):
    z1 = X @ W1 + b1
    a1 = np.tanh(z1)
    z2 = a1 @ W2 + b2
    p = special.softmax(z2, axis=1)
    return -np.log(p[np.arange(len(y)), y]).mean()


def network_by_a_helper(W1, b1, W2, b2, X, y):
    return softmax_by_picking(W2, b2, np.tanh(X @ W1 + b1), y)


def network_by_logsumexp(W1, b1, W2, b2, X, y):
    logits = np.dot(np.tanh(np.dot(X, W1) + b1), W2) + b2
    return np.sum(-logits[np.arange(len(y)), y] + special.logsumexp(logits, axis=1)) / y.size


def network(W1, b1, W2, b2, X, y):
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


def arguments(model, rows, features, seed=0):
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(rows, features)), rng.integers(3, size=rows)
    shapes = {softmax: [(features, 3), 3], network: [(features, 16), 16, (16, 3), 3]}.get(model, [features, None])
    y = {linear: rng.normal(size=rows), logistic: labels % 2 * 1.0}.get(model, labels)
    return *(0.3 * rng.normal(size=shape) for shape in shapes), X, y


SPELLINGS = {
    loss: model
    for model in (linear, logistic, softmax, network)
    for name, loss in list(globals().items())
    if name.startswith(f"{model.__name__}_by_")
}
