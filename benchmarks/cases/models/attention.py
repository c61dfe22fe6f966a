"""A block of layer norm, causal self-attention with several heads and a residual. It predicts each next vector."""

import numpy as np

HEADS = 4


def loss(params, X, y):
    n, length, width = X.shape
    centred = X - X.mean(axis=2, keepdims=True)
    normed = params["gain"] * (centred / np.sqrt(np.mean(centred**2, axis=2, keepdims=True) + 1e-5))

    def heads(W):
        return (normed @ W).reshape(n, length, HEADS, width // HEADS).transpose(0, 2, 1, 3)

    queries, keys, values = heads(params["Q"]), heads(params["K"]), heads(params["V"])
    future = np.triu(np.full((length, length), -1e9), 1)
    scores = queries @ keys.transpose(0, 1, 3, 2) / np.sqrt(width // HEADS) + future
    weights = np.exp(scores - scores.max(axis=3, keepdims=True))
    weights = weights / weights.sum(axis=3, keepdims=True)
    mixed = (weights @ values).transpose(0, 2, 1, 3).reshape(n, length, width)
    return np.mean((X + mixed @ params["O"] - y) ** 2)


def example(rows=32, length=32, width=32):
    rng = np.random.default_rng(0)
    walks = np.cumsum(rng.normal(size=(rows, length + 1, width)), axis=1) / np.sqrt(length)
    params = {name: rng.normal(size=(width, width)) / np.sqrt(width) for name in "QKVO"}
    return params | {"gain": np.ones(width)}, walks[:, :-1], walks[:, 1:]


params, X, y = example()
