"""Running the source that `derive` writes."""

import numpy as np


def standalone(source):
    assert "gradparity" not in source
    scope = {}
    exec(getattr(source, "with_data", source), scope)
    return scope["gradient"]


def assert_true_gradient(gradient, loss, w, *rest, **options):
    steps = 1e-6 * np.eye(len(w))
    true = [np.sum(loss(w + e, *rest, **options) - loss(w - e, *rest, **options)) / 2e-6 for e in steps]
    np.testing.assert_allclose(gradient(w, *rest, **options), true, rtol=1e-5, atol=1e-7)


def squares(w, X, y):
    return np.sum((X @ w - y) ** 2)
