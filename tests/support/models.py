"""Losses as users write them, each with its start and data. `python -m tests.support.models 0 50` compares them."""

import collections
import sys

import numpy as np
from scipy import special, stats

import gradparity as gp
from gradparity.cli import choices

MAKERS = {}


def model(make):
    MAKERS[make.__name__] = make
    return make


def problem(name, seed=0, rows=45):
    rng = np.random.default_rng(seed)
    loss, params, *data = MAKERS[name](rng, rng.normal(size=(rows, 4)), rng.permutation(np.arange(rows) % 3))
    return gp.Problem(gp.Model(loss, params), *data)


@model
def poisson(rng, X, labels):
    def loss(params, X, y):
        z = X @ params["w"] + params["b"]
        return np.mean(np.exp(z) - y * z + special.gammaln(y + 1))

    return loss, {"w": np.zeros(4), "b": 0.0}, X, rng.poisson(np.exp(1 + X @ [0.5, -0.3, 0.2, 0]))


@model
def lasso(rng, X, labels):
    return lambda w, X, y: np.mean((X @ w - y) ** 2) + 0.1 * np.abs(w).sum(), np.zeros(4), X, X @ [2, -1, 1, 3]


@model
def stable_logistic(rng, X, labels):
    def loss(w, X, y):
        z = X @ w
        return np.mean(np.maximum(z, 0) - z * y + np.log1p(np.exp(-np.abs(z))))

    return loss, np.zeros(4), X, labels > 0


@model
def plain_logistic(rng, X, labels):
    def loss(params, X, y):
        w, b = params
        p = 1 / (1 + np.exp(-(X @ w + b)))
        return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))

    return loss, (np.zeros(4), 0.0), X, labels % 2


@model
def relu_layers(rng, X, labels):
    def loss(layers, X, y):
        for layer in layers[:-1]:
            X = np.maximum(0, X @ layer["W"] + layer["b"])
        z = X @ layers[-1]["W"] + layers[-1]["b"]
        p = np.exp(z - z.max(axis=1)[:, None])
        p /= p.sum(axis=1)[:, None]
        return -np.log(p[range(len(y)), y]).mean()

    return loss, [{"W": rng.normal(size=(a, b)) / 2, "b": np.zeros(b)} for a, b in ((4, 5), (5, 5), (5, 3))], X, labels


@model
def one_hot(rng, X, labels):
    def loss(W, X, y):
        targets = np.zeros((len(y), 3))
        targets[np.arange(len(y)), y] = 1
        return -np.sum(targets * special.log_softmax(np.c_[X, np.ones(len(X))] @ W, axis=1)) / X.shape[0]

    return loss, np.zeros((5, 3)), X, labels


@model
def along_an_axis(rng, X, labels):
    def loss(W, X, y):
        z = ((X - X.mean(axis=0)) @ W).reshape(len(X), 3)
        return np.mean(special.logsumexp(z, axis=1) - np.take_along_axis(z, y[:, None], 1)[:, 0])

    return loss, np.zeros((4, 3)), X, labels


@model
def embeddings(rng, X, labels):
    def loss(params, pairs, ratings):
        users, items = params["U"][pairs[:, 0]], params["V"][pairs[:, 1]]
        return np.mean((np.sum(users * items, axis=1) - ratings) ** 2)

    start = {"U": rng.normal(size=(6, 2)), "V": rng.normal(size=(5, 2))}
    return loss, start, rng.integers(-2, 5, size=(len(X), 2)), X[:, 0]


@model
def masked(rng, X, labels):
    def loss(w, X, y):
        z = X @ w
        return (np.sum(np.logaddexp(0, -z[y == 1])) + 2 * np.sum(np.logaddexp(0, z[y != 1]))) / len(y)

    return loss, np.zeros(4), X, labels


@model
def row_by_row(rng, X, labels):
    def loss(w, X, y):
        total = 0.0
        for i in range(len(X)):
            if y[i] > 0:
                total += (X[i] @ w - y[i]) ** 2
        return total / len(X) + w @ w

    return loss, np.ones(4), X[:9], labels[:9]


@model
def branching(rng, X, labels):
    def loss(w, X, y):
        squares = np.mean((X @ w - y) ** 2)
        return squares + (w @ w - 1) ** 2 if w @ w > 1 else squares

    return loss, np.full(4, 0.1), X, X @ [2, -1, 1, 3]


@model
def gaussian(rng, X, labels):
    def loss(params, X):
        return -np.mean(stats.norm.logpdf(X, params["mean"], params["sigma"])) - 30

    return loss, {"mean": np.zeros(4), "sigma": 2.0}, X + 1


@model
def gated(rng, X, labels):
    def loss(params, X, y):
        h = np.zeros((len(X), 2))
        for t in range(X.shape[1]):
            gate, new = np.split(np.concatenate([X[:, t], h], axis=1) @ params["W"], 2, axis=1)
            h = h + special.expit(gate) * (np.tanh(new) - h)
        scores = np.swapaxes(X, 1, 2) @ (X @ params["A"])
        return np.mean((h[:, 0] - y) ** 2) + np.mean(np.moveaxis(scores * params["A"], 0, 2)[0] ** 2)

    return loss, {"W": rng.normal(size=(4, 4)), "A": rng.normal(size=(2, 2)) / 3}, X.reshape(-1, 2, 2), X[:, 0]


@model
def hinge(rng, X, labels):
    return lambda w, X, y: np.mean(np.maximum(0, 1 - y * (X @ w))), np.zeros(4), X, np.sign(X[:, 0] + X[:, 1] / 2)


def configuration(seed):
    rng = np.random.default_rng(seed)
    names = [*MAKERS, *["mlp"] * 6]
    name, rows = names[seed % len(names)], int(10 ** rng.uniform(1.2, 3))
    if name == "mlp":
        data = gp.synthetic(str(rng.choice(["linear", "logistic", "softmax"])), rows, int(rng.integers(1, 12)), 4, seed)
        options = (rng.choice([0, 0.1]), str(rng.choice(["mean", "sum"])), rng.random() < 0.8)
        hidden, activation = rng.integers(1, 30, rng.integers(1, 4)), str(rng.choice(["tanh", "relu"]))
        made = gp.Problem(
            "mlp", data.X * 10 ** rng.uniform(-1, 1), data.y, *options, hidden=hidden, activation=activation
        )
    else:
        made = problem(name, seed, rows)
    steps, batch_size = int(rng.choice([1, 15, 60])), int(rng.integers(2, len(made.X))) if rng.random() < 0.5 else None
    kind, schedule = str(rng.choice(list(choices.OPTIMIZERS))), str(rng.choice(choices.SCHEDULES))
    optimizer = choices.optimizer(kind, None, schedule, made, steps, batch_size)
    dtype = str(rng.choice(["float64", "float32"]))
    return name, {"problem": made, "optimizer": optimizer, "steps": steps, "batch_size": batch_size, "dtype": dtype}


if __name__ == "__main__":
    verdicts = collections.Counter()
    for seed in range(*map(int, sys.argv[1:])):
        name, settings = configuration(seed)
        result = gp.compare(**settings, backends=["torch", "jax", "tensorflow"])
        verdicts[result.verdict] += 1
        if result.verdict != "agree" or result.messages:
            print(seed, name, settings, result.verdict, *result.messages, sep="\n  ", flush=True)
    print(dict(verdicts))
    sys.exit(verdicts["disagree"] > 0)
