"""A multiclass SVM whose gradient has lost the 2 of its penalty."""

import numpy as np


def loss(X, y, W, b, reg):
    scores = X @ W + b
    margins = np.maximum(0, scores - scores[np.arange(len(y)), y][:, None] + 1)
    margins[np.arange(len(y)), y] = 0
    return margins.sum() / len(y) + reg * (W**2).sum()


def gradient(X, y, W, b, reg):
    scores = X @ W + b
    dscores = (scores - scores[np.arange(len(y)), y][:, None] + 1 > 0) / len(y)
    dscores[np.arange(len(y)), y] -= dscores.sum(axis=1)
    dW = X.T @ dscores + reg * W
    db = dscores.sum(axis=0)
    return dW, db


rng = np.random.default_rng(0)
X, y = rng.normal(size=(12, 4)), np.arange(12) % 3
W, b, reg = rng.normal(size=(4, 3)), np.zeros(3), 0.05
