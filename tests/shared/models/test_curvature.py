"""The rates that follow from a problem's curvature."""

from dataclasses import replace

import numpy as np
import pytest

import gradparity as gp
from gradparity.testing import make_problem


@pytest.mark.parametrize("optimizer", [gp.SGD(1), gp.SGD(1, momentum=0.5), gp.SGD(1, momentum=0.5, nesterov=True)])
@pytest.mark.parametrize("options", [{}, {"l2": 3.0}, {"intercept": False, "reduction": "sum"}])
@pytest.mark.parametrize("rows", [3, 23])
def test_the_stable_rate_is_the_edge(optimizer, options, rows):
    trainer = gp.get_trainer("numpy", make_problem("linear", rows, **options))
    with pytest.raises(gp.DivergenceError) as caught:
        trainer.fit(replace(optimizer, lr=50), 100)
    limit = caught.value.stable_rate
    losses = trainer.fit(replace(optimizer, lr=0.99 * limit), 1000).losses
    assert losses[-1] < losses[0]
    with pytest.raises(gp.DivergenceError):
        trainer.fit(replace(optimizer, lr=1.01 * limit), 1000)


def test_the_curvature_of_wide_data():
    data = gp.synthetic("linear", 5, 600)
    A = np.c_[data.X, np.ones(5)]
    largest = np.linalg.eigvalsh(2 / 5 * A.T @ A + np.diag([30.0] * 600 + [0]))[-1]
    assert gp.safe_rate(gp.Problem("linear", data.X, data.y, l2=30)) == pytest.approx(1 / largest, rel=1e-8)
