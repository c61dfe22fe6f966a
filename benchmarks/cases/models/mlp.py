"""A classifier with tanh hidden layers. For another size: gradparity bench mlp --at "*example(rows=20_000)"."""

import itertools

import numpy as np


def loss(params, X, y):
    depth = len(params) // 2
    for layer in range(1, depth):
        X = np.tanh(X @ params[f"W{layer}"] + params[f"b{layer}"])
    z = X @ params[f"W{depth}"] + params[f"b{depth}"]
    exps = np.exp(z - z.max(axis=1, keepdims=True))
    p = exps / exps.sum(axis=1, keepdims=True)
    return -np.mean(np.log(p[np.arange(len(y)), y]))


def example(rows=1000, features=64, hidden=(64, 32), classes=10):
    rng = np.random.default_rng(0)
    params = {}
    for layer, (before, after) in enumerate(itertools.pairwise([features, *hidden, classes]), 1):
        params[f"W{layer}"] = rng.normal(size=(before, after)) / np.sqrt(before)
        params[f"b{layer}"] = np.zeros(after)
    X = rng.normal(size=(rows, features))
    return params, X, np.argmax(X @ rng.normal(size=(features, classes)), axis=1)


params, X, y = example()
