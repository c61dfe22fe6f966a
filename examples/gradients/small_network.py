"""A network with one hidden layer and a right gradient: something to check, derive, explain and benchmark."""

import numpy as np

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 20))
y = rng.integers(4, size=500)
params = {
    "W1": 0.2 * rng.normal(size=(20, 32)),
    "b1": np.zeros(32),
    "W2": 0.2 * rng.normal(size=(32, 4)),
    "b2": np.zeros(4),
}


def forward(params, X):
    hidden = np.tanh(X @ params["W1"] + params["b1"])
    logits = hidden @ params["W2"] + params["b2"]
    exps = np.exp(logits - logits.max(axis=1, keepdims=True))
    return hidden, exps / exps.sum(axis=1, keepdims=True)


def loss(params, X, y):
    _, p = forward(params, X)
    return -np.log(p[np.arange(len(y)), y]).mean()


def gradient(params, X, y):
    hidden, dlogits = forward(params, X)
    dlogits[np.arange(len(y)), y] -= 1
    dlogits /= len(y)
    dhidden = dlogits @ params["W2"].T * (1 - hidden**2)
    return {"W1": X.T @ dhidden, "b1": dhidden.sum(0), "W2": hidden.T @ dlogits, "b2": dlogits.sum(0)}
