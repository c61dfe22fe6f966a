"""Realistic losses are judged by their trace: no false alarm, and no miss."""

import numpy as np
import pytest

import gradparity as gp
from tests.support.applications import APPLICATIONS
from tests.support.derived import standalone


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("make", APPLICATIONS)
@pytest.mark.parametrize(("slip", "verdict"), [(False, "correct"), (True, "wrong")])
def test_the_verdict(make, seed, slip, verdict):
    loss, gradient, start = make(np.random.default_rng(seed))
    report = gp.check(loss, lambda w: gradient(w, slip), start, fix=False, seed=seed)
    assert report.verdict == verdict, report
    assert "trace" in report.oracles, report


@pytest.mark.parametrize("make", APPLICATIONS)
def test_the_derived_source_at_another_point(make):
    loss, gradient, start = make(np.random.default_rng(0))
    derived = standalone(gp.derive(loss, start))
    elsewhere = start + np.random.default_rng(1).uniform(0, 0.01, start.shape)
    np.testing.assert_allclose(derived(elsewhere), gradient(elsewhere, False), rtol=1e-9, atol=1e-11)
