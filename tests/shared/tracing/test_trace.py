"""What a trace records besides the operations, and what it refuses."""

import math

import numpy as np
import pytest

from gradparity.shared.tracing import tape
from tests.support.expressions import (
    traced,
)


def test_operations_know_their_source():
    def loss(x):
        total = np.tanh(x).sum()
        return total * math.pi

    tanh, total, _ = traced(loss).varying
    assert (tanh.site.text, tanh.site.line) == ("np.tanh(x)", loss.__code__.co_firstlineno + 1)
    assert (tanh.site.variable, total.site.variable) == (None, "total")


def swallowing(x):
    try:
        return x.sum() + x[0, 0].__float__()
    except Exception:
        return x.sum()


@pytest.mark.parametrize(
    ("loss", "reason"),
    [
        (swallowing, "plain float"),
        (lambda x: np.i0(x).sum(), "no rule for numpy.i0"),
        (lambda x: sum(x[0, 0] * i for i in range(tape.MAX_OPERATIONS)), "more than 20,000 operations"),
    ],
)
def test_what_cannot_be_followed_is_refused(loss, reason):
    with pytest.raises(tape.UntraceableError, match=reason):
        traced(loss)


def test_python_branches_are_noted():
    assert traced(lambda x: x.sum() if x[0, 0] > 0 else x.mean()).branches
    assert not traced(lambda x: np.where(x > 0, x, 0).sum() if len(x) > 2 else 0).branches
