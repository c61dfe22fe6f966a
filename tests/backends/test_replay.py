"""Each framework's replay of a trace has our value and our gradient."""

import numpy as np
import pytest

import gradparity as gp
from tests.support.expressions import (
    X,
)
from tests.support.installed import FRAMEWORKS, require


@pytest.mark.parametrize("backend", FRAMEWORKS)
@pytest.mark.parametrize(
    ("loss", "gradient", "at"),
    [
        (lambda s: np.linalg.slogdet(s * 0.01 * np.eye(200))[1], lambda s: 200 / s, 1.0),
        (lambda w: np.sum(w**2 * ((w > -9) + (w < 9))), lambda w: 2 * w, X[0]),
    ],
    ids=["a determinant that underflows", "masks added together"],
)
def test_a_framework_is_not_blamed_for_our_replay(loss, gradient, at, backend):
    require(backend)
    report = gp.check(loss, gradient, at, backends=[backend])
    assert report.ok
    assert backend in report.oracles
