"""Seeded tensors of each framework."""

from contextlib import contextmanager, nullcontext

import numpy as np

from gradparity.backends.bridges import bridge_named
from tests.support.installed import require


@contextmanager
def tensors(framework, precision, seed=0):
    """Gives a function from a shape to a tensor of normal numbers."""
    require(framework)
    bridge, rng = bridge_named(framework), np.random.default_rng(seed)
    settings = nullcontext()
    if framework == "jax":
        import jax

        settings = jax.enable_x64(precision == "float64")
    with settings:
        yield lambda *shape: bridge.made(rng.standard_normal(shape), precision)
