"""Hiding a function from the tracer, so that the numerical oracle must judge it."""

import numpy as np
import pytest


def opaque(function):
    """The same function, by way of bytes that no tracer can follow."""

    def hidden(w):
        result = np.float64(function(w))
        return np.frombuffer(result.tobytes()).reshape(np.shape(result))[()]

    return hidden


both_oracles = pytest.mark.parametrize("wrap", [lambda function: function, opaque], ids=["traced", "numerical"])
