"""Derived source, called with other inputs than it was traced with, gives the true gradient or raises ValueError."""

import re

import numpy as np
import pytest
import scipy.special as sp  # noqa: F401  (the losses use it)

import gradparity as gp

# The losses are fed gaps and zeros on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def filled_in(z, y):
    out = np.zeros_like(y)
    out[1:] = z[1:]
    return out


def through_a_view(z):
    out = np.zeros(len(z))
    tail = out[1:]
    tail += z[:-1]
    return out + z


def with_a_diagonal(z):
    table = np.outer(z, z)
    np.fill_diagonal(table, 0)
    return table.sum(1)


def with_a_fallback(z, X):
    try:
        return z * np.linalg.inv(X.T @ X).sum() / 100
    except np.linalg.LinAlgError:
        return z


# A loss is a start, some steps and an end. z has an entry for each row of X.
STARTS = [
    "X @ w",
    "(X * w).sum(-1)",
    "np.einsum('ij,j->i', X, w)",
    "np.asarray(X, float).dot(w)",
    "np.polyval(w, y)",
    "sum(a * X[:, i] for i, a in enumerate(w))",
    "np.array([row @ w for row in X])",
    "np.prod(X + w, axis=1)",
    "(X[None] @ w[None, :, None])[0, :, 0]",
    "np.squeeze(X @ w[:, None])",
    "X @ w[::-1] + w[-1]",
    "sp.logsumexp(X * w, axis=-1)",
    "np.nansum(X * w, axis=1)",
    "X @ sp.softmax(w)",
    "((X + X) @ w) / X.shape[1]",
]
STEPS = [
    "z - y",
    "z * y + lam",
    "np.tanh(z) * np.asarray(lam)",
    "z - z.mean()",
    "z * (y + y)",
    "z * np.asarray(y, dtype=float) * (np.array(y, float) + np.array(y, float))",
    "z + z * np.ones(len(y), dtype=y.dtype) / 2",
    "np.where(y > 0, z * np.log(y), z)",
    "np.where(np.isnan(y), 0, (z - y) ** 2)",
    "np.nan_to_num(z * y) + z",
    "np.fmax(z, y)",
    "np.fmin(y * z, 0.3)",
    "np.divide(z, y, out=np.ones(len(z)), where=y != 0)",
    "z * np.divide(1.0, y, out=np.full(len(y), 7.0), where=y != 0)",
    "sp.xlogy(y, 1 + z**2)",
    "np.hypot(z, y)",
    "(1 + z**2) ** (y / 9)",
    "z + filled_in(z, y)",
    "through_a_view(z)",
    "with_a_diagonal(z)",
    "with_a_fallback(z, X)",
    "z * y[0]",
    "z * np.linspace(0, lam, 3)[1]",
    "z * (2 if isinstance(lam, int) else 3)",
    "z * (2 if np.allclose(y, 0) else 3)",
    "z * np.linalg.eigh(np.nan_to_num(X.T @ X + 0.0)).eigenvalues.sum() / 9",
    "z * np.abs(np.fft.fft(y))",
    "z * len(f'{lam}')",
    "z * np.full(len(z), w[0])",
    "np.roll(z, 1) * np.cumsum(z)",
    "np.concatenate([z[1:], z[:1]]) * y",
    "z * np.var(z + y, ddof=0)",
    "sp.ndtr(z) + z * (lam > 0.4)",
]
ENDS = [
    "np.sum(z**2)",
    "np.mean(np.sin(z)) + lam * w @ w",
    "np.nanmean(z**2)",
    "np.nansum(np.cos(z))",
    "np.sum(np.sin(z)[y > 0]) + np.sum(w)",
    "np.prod(np.tanh(z))",
    "sum(z**2) / len(z)",
    "np.sum(np.sin(z[:, None] * w))",
    "np.linalg.det(np.outer(w, w) + lam * np.eye(len(w))) + np.sin(z).sum()",
    "np.sin(z)",
]


def random_loss(rng):
    steps = [rng.choice(STARTS), *rng.choice(STEPS, rng.integers(1, 3))]
    source = "def loss(w, X, y, lam):\n" + "".join(f"    z = {step}\n" for step in steps)
    source += f"    return {rng.choice(ENDS)}\n"
    scope = dict(globals())
    exec(source, scope)
    return scope["loss"], source


def table(rng, shape, oddness):
    x = rng.normal(size=shape)
    if rng.random() > oddness:
        return x
    some = rng.random(shape) < 0.4
    kinds = [np.where(some, np.nan, x), np.where(some, 0.0, x), 0 * x, x > 0, (2 * x).astype(int), np.uint8(9 * x**2)]
    return kinds[rng.integers(len(kinds))]


def inputs(rng, rows, columns, oddness):
    """With probability `oddness`, each array has gaps, zeros or another dtype, and less often another shape."""
    shapes = [(columns,), (rows, columns), (rows,)]
    if rng.random() < oddness / 2:
        which = rng.integers(3)
        shape = shapes[which]
        shapes[which] = [shape[1:], (*shape, 1), (1, *shape[1:]), (*shape[:-1], 1)][rng.integers(4)]
    lam = [0.3, 0.75, 1, 0, 2][rng.integers(5)]
    return rng.normal(size=shapes[0]), table(rng, shapes[1], oddness / 2), table(rng, shapes[2], oddness), lam


def true_gradient(loss, w, *rest):
    """By differences, or None where the loss fails or is not smooth."""

    def slopes(ahead, behind):
        steps = np.eye(w.size).reshape(w.size, *w.shape)
        rises = [np.sum(loss(w + ahead * e, *rest)) - np.sum(loss(w - behind * e, *rest)) for e in steps]
        return np.reshape(rises, w.shape) / (ahead + behind)

    try:
        central, others = slopes(1e-6, 1e-6), [slopes(1e-7, 0), slopes(0, 1e-7)]
    except (ValueError, TypeError, IndexError, AttributeError):
        return None
    smooth = np.isfinite(central).all() and np.allclose(central, others, rtol=1e-4, atol=1e-5)
    return central if smooth else None


def trial(seed):
    """How many calls gave the true gradient, and how many raised."""
    rng = np.random.default_rng(seed)
    loss, source = random_loss(rng)
    rows, columns = rng.choice([1, 2, 3, 5]), rng.choice([1, 2, 3])
    try:
        gradient = gp.derive(loss, *inputs(rng, rows, columns, oddness=0.3), wrt="w").function
    except gp.InputError as error:
        # The pieces may not fit these inputs, or may make a constant loss. Nothing else excuses a refusal.
        if not re.search(
            "raised (Value|Index|Type|Axis)Error|at your point|numerical derivative|same at every", str(error)
        ):
            raise
        return 0, 0
    right = raised = 0
    for _ in range(16):
        other = inputs(rng, rng.choice([rows, rows, 1, 4]), rng.choice([columns, columns, 1, 4]), oddness=0.5)
        true = true_gradient(loss, *other)
        if true is None:
            continue
        try:
            got = gradient(*other)
        except ValueError as error:
            if "holds only for" not in str(error) and type(error) is not np.linalg.LinAlgError:
                raise
            raised += 1
            continue
        assert np.shape(got) == true.shape, (seed, source, other)
        assert np.allclose(got, true, rtol=1e-4, atol=1e-5), (seed, source, other, got, true)
        right += 1
    return right, raised


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_right_or_raises(first):
    right, raised = np.sum([trial(seed) for seed in range(first, first + 30)], axis=0)
    assert right > 100  # refusing everything would not do
    assert raised > 0
