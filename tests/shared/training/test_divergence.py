"""A run is judged by where it ends."""

import numpy as np
import pytest

import gradparity as gp
from tests.support.installed import require


def line(seed):
    rng = np.random.default_rng(seed)
    return gp.Problem("linear", rng.normal(size=(50, 3)), rng.normal(size=50))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("times_safe", "momentum", "schedule", "steps"),
    [
        (3, 0, gp.CosineAnnealingLR(200), 200),
        (2.2, 0, gp.CosineAnnealingLR(2000), 2000),  # it is still far out when its first stage ends
        (4, 0, gp.StepLR(25, 0.25), 150),
        (5, 0.5, gp.ExponentialLR(0.985), 300),
    ],
)
def test_a_run_that_recovers_has_not_diverged(backend, seed, times_safe, momentum, schedule, steps):
    require(backend)
    problem = line(seed)
    optimizer = gp.SGD(times_safe * gp.safe_rate(problem), momentum, schedule=schedule)
    losses = gp.get_trainer(backend, problem).fit(optimizer, steps).losses
    least_squares = np.linalg.lstsq(np.c_[problem.X, np.ones(50)], problem.y)[1][0] / 50
    assert losses.max() > 1e12 * losses[0]
    assert losses[-1] == pytest.approx(least_squares, rel=1e-6)


@pytest.mark.parametrize(
    ("schedule", "steps"),
    [
        (gp.StepLR(30, 0.01), 35),  # the rate ends low, but too late
        (gp.ExponentialLR(0.999), 60),  # it ends too high
        (gp.CosineAnnealingLR(5000), 5000),  # the loss overflows on the way
    ],
)
def test_a_run_that_does_not_recover_has(schedule, steps):
    problem = line(0)
    with pytest.raises(gp.DivergenceError) as caught:
        gp.get_trainer("numpy", problem).fit(gp.SGD(6 * gp.safe_rate(problem), schedule=schedule), steps)
    assert caught.value.step == 10
    assert caught.value.stable_rate == pytest.approx(2 * gp.safe_rate(problem))


def test_backends_agree_on_a_run_that_recovers():
    require("numba")
    problem = line(0)
    optimizer = gp.SGD(3 * gp.safe_rate(problem), schedule=gp.CosineAnnealingLR(200))
    assert gp.compare(problem, optimizer, 200, ["numba"]).verdict == "agree"


def test_a_leap_from_the_optimum_is_not_divergence():
    trainer = gp.get_trainer("numpy", gp.Problem("linear", [1e7, 2e7, 3e7], [1, 2, 3]))
    losses = trainer.fit(gp.AdamW(0.5), 50, {"W": [1e-7], "b": 1e-9}).losses
    assert losses.max() > 1e12 * losses[0]


def test_only_raw_features_are_told_to_be_standardised():
    iris = gp.load_dataset("iris")
    raw = gp.Problem("mlp", iris.X, iris.y, activation="relu")
    by_hand = gp.Problem("mlp", gp.standardize(raw).X, iris.y, activation="relu")
    own = gp.Problem(gp.Model(lambda w, X: np.sum((X @ w) ** 2), np.ones(4)), iris.X)
    for problem in (raw, gp.standardize(raw), by_hand, own):
        with pytest.raises(gp.DivergenceError, match="Lower the rate") as caught:
            gp.get_trainer("numpy", problem).fit(gp.SGD(1e9))
        assert ("standardise" in str(caught.value)) == (problem is raw)
