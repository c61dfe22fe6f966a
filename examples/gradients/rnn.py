"""A small recurrent network whose backward pass has lost a transpose."""

import numpy as np


def loss(xs, y, U, W, V):
    h = np.zeros(len(W))
    for x in xs:
        h = np.tanh(U @ x + W @ h)
    return np.sum((V @ h - y) ** 2)


def gradient(xs, y, U, W, V):
    hs = [np.zeros(len(W))]
    for x in xs:
        hs.append(np.tanh(U @ x + W @ hs[-1]))
    dout = 2 * (V @ hs[-1] - y)
    dU, dW, dV = np.zeros_like(U), np.zeros_like(W), np.outer(dout, hs[-1])
    carry = V.T @ dout
    for t in reversed(range(len(xs))):
        da = carry * (1 - hs[t + 1] ** 2)
        dU += np.outer(da, xs[t])
        dW += np.outer(da, hs[t])
        carry = W @ da
    return dU, dW, dV


rng = np.random.default_rng(0)
xs, y = rng.normal(size=(5, 3)), rng.normal(size=2)
U, W, V = rng.normal(size=(4, 3)) / 2, rng.normal(size=(4, 4)) / 2, rng.normal(size=(2, 4))
