"""An LSTM that reads a sequence and predicts one number. Its loop over time is unrolled in the trace."""

import numpy as np
from scipy.special import expit


def loss(params, X, y):
    h = c = np.zeros((len(X), len(params["U"])))
    for t in range(X.shape[1]):
        gates = X[:, t] @ params["W"] + params["b"] + h @ params["U"]
        write, keep, show, candidate = np.split(gates, 4, axis=1)
        c = expit(keep) * c + expit(write) * np.tanh(candidate)
        h = expit(show) * np.tanh(c)
    return np.mean((h @ params["readout"] - y) ** 2)


def example(rows=128, length=12, features=8, hidden=32):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, length, features))
    params = {
        "W": rng.normal(size=(features, 4 * hidden)) / np.sqrt(features),
        "U": rng.normal(size=(hidden, 4 * hidden)) / np.sqrt(hidden),
        "b": np.zeros(4 * hidden),
        "readout": rng.normal(size=hidden) / np.sqrt(hidden),
    }
    return params, X, X[:, -3:, 0].sum(axis=1)


params, X, y = example()
