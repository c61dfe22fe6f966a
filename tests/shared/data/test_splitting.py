"""Splitting, standardising and scoring."""

import numpy as np
import pytest

import gradparity as gp


def test_a_split_shares_out_every_row_and_scales_by_the_training_part():
    problem = gp.Problem("linear", np.c_[np.arange(50), np.full(50, 0.1)], np.arange(50))
    parts = gp.split(problem, seed=1)
    assert [len(part.y) for part in parts.values()] == [30, 10, 10]
    assert sorted(np.concatenate([part.y for part in parts.values()])) == list(range(50))
    train, test = parts["train"], gp.standardize(parts["test"], like=parts["train"])
    np.testing.assert_allclose(test.X[:, 0], (test.y - train.y.mean()) / train.y.std())
    assert (test.X[:, 1] == 0).all()
    assert gp.score(test, test.y) == 1
    assert gp.score(test, np.full(10, test.y.mean())) == pytest.approx(0)
