"""Fresh rows are new, and keep what a loss may rely on."""

import numpy as np

from gradparity.teaching.grading.resampling import Rows, resampled


def test_fresh_rows_stay_valid():
    rng = np.random.default_rng(0)
    labels = np.array([0] * 17 + [1, 2, 3])
    directions = rng.normal(size=(20, 3))
    data = {
        "X": np.c_[np.ones(20), rng.uniform(0.1, 1, 20), labels],
        "labels": labels,
        "one_hot_columns": np.eye(4)[labels].T,
        "signs": rng.choice([-1.0, 1.0], 20),
        "simplex": rng.dirichlet(np.ones(3), 20),
        "directions": directions / np.linalg.norm(directions, axis=1, keepdims=True),
        "weights": np.full(20, 1 / 20),
        "points": [(i + 0.5, 1) for i in range(20)],
        "n": 20,
    }
    fresh = resampled(data, Rows(20), 7, rng)
    assert (fresh["n"], len(fresh["points"]), type(fresh["points"][0])) == (7, 7, tuple)
    assert set(fresh["labels"]) == {0, 1, 2, 3}
    assert np.array_equal(fresh["one_hot_columns"], np.eye(4)[fresh["labels"]].T)
    assert np.array_equal(fresh["X"][:, [0, 2]], np.c_[np.ones(7), fresh["labels"]])
    assert fresh["X"][:, 1].min() > 0
    assert not np.isin(fresh["X"][:, 1], data["X"]).all()
    assert set(fresh["signs"]) <= {-1, 1}
    ones = [*fresh["simplex"].sum(axis=1), *np.linalg.norm(fresh["directions"], axis=1), fresh["weights"].sum()]
    assert np.allclose(ones, 1)
