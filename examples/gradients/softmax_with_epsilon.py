"""Softmax as tutorials write it. The gradient is the textbook's, and ignores the 1e-7 in the loss."""

import numpy as np

rng = np.random.default_rng(0)
X = np.c_[np.ones(30), rng.normal(size=(30, 2))]
Y = np.eye(3)[rng.integers(3, size=30)]
theta = rng.normal(size=(3, 3))


def softmax(logits):
    exps = np.exp(logits)
    return exps / exps.sum(axis=1, keepdims=True)


def loss(theta):
    p = softmax(X.dot(theta))
    return -np.mean(np.sum(Y * np.log(p + 1e-7), axis=1))


def gradient(theta):
    return X.T.dot(softmax(X.dot(theta)) - Y) / len(X)
