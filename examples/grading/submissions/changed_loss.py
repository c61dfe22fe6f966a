"""The right gradient of another loss than the task's."""

import numpy as np


def loss(X, y, w, reg):
    return np.mean((X @ w - y) ** 2)


def gradient(X, y, w, reg):
    return 2 * X.T @ (X @ w - y) / len(y)
