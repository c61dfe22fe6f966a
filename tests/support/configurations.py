"""Seeded, awkward training problems. `python tests/support/configurations.py 500` compares that many."""

import collections
import sys

import numpy as np

import gradparity as gp
from gradparity.cli import choices

FLAWS = ("none", "scaled", "offset", "collinear", "constant", "wide", "separable", "many classes", "sparse", "one-hot")


def configuration(seed):
    rng = np.random.default_rng(seed)
    flaw, model = FLAWS[seed % len(FLAWS)], str(rng.choice(["linear", "logistic", "softmax"]))
    n, d, k = int(10 ** rng.uniform(0.8, 3.3)), int(rng.integers(1, 12)), int(rng.integers(2, 6))
    if flaw == "wide":
        n, d = n % 30 + 6, 80
    if flaw == "one-hot":
        n *= 50
    if flaw == "many classes":
        model, n, k = "softmax", 1000 + n % 200, 1000
    data = gp.synthetic(model, n, d, k, seed)
    X, y = data.X, data.y
    if flaw == "scaled":
        X = X * 10 ** rng.uniform(-6, 6, d)
    elif flaw == "offset":
        X = X + 10 ** rng.uniform(1, 5, d)
    elif flaw == "collinear":
        X = np.c_[X, X[:, 0], 2 * X[:, 0] + 1e-9 * rng.normal(size=n)]
    elif flaw == "constant":
        X = np.c_[X, np.full(n, 0.1), np.zeros(n)]
    elif flaw == "separable":
        X = np.c_[X, 30 * y]
    elif flaw == "sparse":
        X = X * (rng.random(X.shape) < 0.1)
    elif flaw == "one-hot":
        X = np.eye(d)[X.argmax(axis=1)] * 0.3
    if model == "linear":
        y = 10 ** rng.uniform(-4, 4) * (np.c_[y, y**2] if rng.random() < 0.3 else y)
    problem = gp.Problem(model, X, y, rng.choice([0, 0.1]), str(rng.choice(["mean", "sum"])), rng.random() < 0.8)
    steps = 5 if flaw == "many classes" else int(rng.choice([1, 20, 100]))
    batch_size = int(rng.integers(1, n)) if rng.random() < 0.3 else None
    name, schedule = str(rng.choice(list(choices.OPTIMIZERS))), str(rng.choice(choices.SCHEDULES))
    return {
        "problem": problem,
        "optimizer": choices.optimizer(name, None, schedule, problem, steps, batch_size),
        "steps": steps,
        "batch_size": batch_size,
        "dtype": str(rng.choice(["float64", "float32"])),
        "seed": seed,
    }


if __name__ == "__main__":
    verdicts = collections.Counter()
    for seed in range(*map(int, sys.argv[1:])):
        settings = configuration(seed)
        result = gp.compare(**settings)
        verdicts[result.verdict] += 1
        if result.verdict != "agree":
            print(FLAWS[seed % len(FLAWS)], settings, result, sep="\n  ", flush=True)
    print(dict(verdicts))
    sys.exit(verdicts["disagree"] > 0)
