"""A followed call has its library's value and slope under every option. Any other is refused, by name and line."""

import importlib
import itertools
import re
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.sparse.linalg
from scipy import stats
from scipy.spatial import distance

import gradparity as gp
from gradparity.shared.autodiff import reverse
from gradparity.shared.tracing import densities
from gradparity.shared.tracing.tape import UntraceableError
from gradparity.shared.tracing.trace import trace
from tests.support.derived import assert_true_gradient
from tests.support.expressions import SPARSE, X, definite, traced

MODES = ("full", "same", "valid")


def assert_followed(function, *shapes):
    """At random arguments of these shapes, along a random direction."""
    rng = np.random.default_rng(0)
    args = [rng.uniform(0.1, 0.9, shape) for shape in shapes]
    steps = [1e-6 * rng.normal(size=shape) for shape in shapes]
    program = trace(lambda copy: copy(function)(*map(copy, args)), {f"x{i}": x for i, x in enumerate(args)})
    np.testing.assert_allclose(program.output.value, function(*args), rtol=1e-12, atol=1e-14, strict=True)
    weights = rng.normal(size=np.shape(program.output.value))
    slopes = reverse.gradient(program, program.traced_values(), seeds=[(program.output, weights)])
    ahead, behind = (function(*(x + side * step for x, step in zip(args, steps, strict=True))) for side in (1, -1))
    change = np.sum(weights * (ahead - behind)) / 2
    assert slopes @ np.concatenate([step.ravel() for step in steps]) == pytest.approx(change, rel=1e-6, abs=1e-14)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "function", [np.convolve, np.correlate, scipy.signal.convolve, scipy.signal.correlate, scipy.signal.fftconvolve]
)
def test_convolutions_of_every_pair_of_lengths(function, mode):
    for m, n in itertools.product(range(1, 6), repeat=2):
        assert_followed(lambda x, y: function(x, y, mode), m, n)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["convolve", "correlate", "convolve2d", "correlate2d"])
def test_convolutions_of_images(name, mode):
    function = getattr(scipy.signal, name)
    shapes = [(1, 2), (2, 2), (3, 2), (3, 3), (4, 5)]
    boundaries = [("fill",), ("wrap",), ("symm",)] if name.endswith("2d") else [()]
    for first, second, boundary in itertools.product(shapes, shapes, boundaries):
        assert_followed(lambda x, y, boundary=boundary: function(x, y, mode, *boundary), first, second)


@pytest.mark.parametrize(("trans", "lower", "unit"), list(itertools.product([0, 1, "T", "C"], *[[False, True]] * 2)))
def test_triangular_systems(trans, lower, unit):
    for shape in [3, (3, 2)]:
        assert_followed(lambda a, b: scipy.linalg.solve_triangular(a, b, trans, lower, unit), (3, 3), shape)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.linalg.eigh(x)[1],
        lambda x: np.linalg.eigh(x, "U").eigenvectors,
        lambda x: scipy.linalg.eigh(x)[1] ** 2,  # its default driver's signs flip at the least change
        lambda x: scipy.linalg.eigh(x, lower=False, driver="evd")[1],
        lambda x: scipy.linalg.eigh(x, subset_by_index=[1, 2])[1] ** 2,
        lambda x: scipy.linalg.eigh(x, eigvals_only=True),
        lambda x: np.triu(scipy.linalg.cho_factor(definite(x))[0]),
        lambda x: distance.cdist(x, x[:2] ** 2, metric="cityblock"),
        lambda x: np.median(distance.cdist(x, x)[:, 1:]),
        lambda x: SPARSE.T @ (SPARSE @ x) if scipy.sparse.issparse(SPARSE) else x,
        lambda x: (len(x) * scipy.sparse.eye(3) + SPARSE[1:]).tocsc() @ x,
        lambda x: SPARSE.toarray() @ x,
        lambda x: stats.norm.ppf(0.9) * stats.norm(1, 2).std() * stats.norm.logpdf(X) * x,
    ],
)
def test_other_options(function):
    assert_followed(function, (3, 3))


@pytest.mark.parametrize("method", densities.METHODS)
def test_every_density(method):
    name, _, kind = method.partition(".")
    if name == "multivariate_normal":
        for x, mean in [(3, 3), ((2, 3), 3), ((1, 3), 3), ((2, 2, 3), 3)]:
            assert_followed(
                lambda x, m, c: getattr(stats.multivariate_normal, kind)(x, m, definite(c)), x, mean, (3, 3)
            )
        for x, mean, cov in [(4, 1, ()), ((), (), ()), ((4, 2), 2, 2), ((4, 2), 2, ()), (4, 1, (1, 1))]:
            assert_followed(lambda x, m, c: getattr(stats.multivariate_normal(m, c), kind)(x), x, mean, cov)
    elif name in densities.DISCRETE:
        counts = np.array([[1], [2]] if "log" in kind else [[0], [1], [1.5], [2], [9]])
        trials = (4,) if name == "binom" else ()
        assert_followed(lambda p: getattr(getattr(stats, name), kind)(counts, *trials, p, loc=1), 3)
    else:
        shift = 0.1 if "log" in kind else 1.5  # the larger one puts some points outside the support
        shapes = [3] * getattr(stats, name).numargs

        def density(x, loc, scale, *rest):
            return getattr(getattr(stats, name)(*rest, loc=shift * loc, scale=1 + scale), kind)(x)

        assert_followed(density, (4, 1), 3, 3, *shapes)


def test_a_large_sparse_matrix_stays_sparse():
    n = 200_000
    steps = scipy.sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n - 1, n), format="csr")
    assert_followed(lambda x: steps @ x, n)


def test_derived_source_is_right_or_raises_for_another_sparse_matrix():
    def loss(x, A):
        return np.sum((A @ x) ** 2)

    gradient = gp.derive(loss, X, SPARSE).function
    np.testing.assert_allclose(gradient(2 * X, SPARSE), 4 * SPARSE.T @ (SPARSE @ X))
    with pytest.raises(ValueError, match="holds only for"):
        gradient(X, 2 * SPARSE)


def test_a_derived_convolution_takes_other_data_of_its_shape():
    def loss(w, signal):
        return np.sum(np.convolve(signal, w, "same") ** 2)

    gradient = gp.derive(loss, X[0], X.ravel()).function
    assert_true_gradient(gradient, loss, X[1], np.cos(X.ravel()))
    with pytest.raises(ValueError, match="whose shape is"):
        gradient(X[0], X[1, :2])


def test_a_matrix_function_at_a_repeated_eigenvalue_is_left_to_differences():
    def loss(W):
        values, vectors = np.linalg.eigh(W @ W.T + np.eye(3))
        return np.sum(X * ((vectors * values**2) @ vectors.T))

    def gradient(W):
        S = W @ W.T + np.eye(3)
        return ((X + X.T) @ S + S @ (X + X.T)) @ W

    report = gp.check(loss, gradient, np.eye(3))
    assert report.verdict == "correct"
    assert "repeated eigenvalue" in report.silent["trace"]
    assert gp.check(loss, lambda W: gradient(W).T, np.eye(3)).verdict == "wrong"
    with pytest.raises(ValueError, match="holds only for"):
        gp.derive(loss, X).function(np.eye(3))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: scipy.ndimage.convolve(x, X), "no rule for scipy.ndimage.convolve"),
        (lambda x: scipy.signal.lfilter([1], [1, 0.5], x), "no rule for scipy.signal.lfilter"),
        (lambda x: scipy.linalg.sqrtm(definite(x)), "no rule for scipy.linalg.sqrtm"),
        (lambda x: np.linalg.svd(x)[1], "no rule for numpy.linalg.svd"),
        (lambda x: stats.cauchy.logpdf(x), "no rule for scipy.stats.cauchy.logpdf"),
        (lambda x: stats.gamma(x).cdf(1), "no rule for scipy.stats.gamma.cdf"),
        (lambda x: stats.entropy(x), "no rule for `stats.entropy(x)`"),
        (lambda x: distance.cosine(x[0], x[1]), "no rule for scipy.spatial.distance.cosine"),
        (
            lambda x: scipy.sparse.linalg.spsolve(scipy.sparse.csc_array(X), x),
            "no rule for scipy.sparse.linalg.spsolve",
        ),
        (lambda x: scipy.sparse.csr_array(x) @ X, "no rule for scipy.sparse.csr_array"),
        (lambda x: (x[0, 0] * SPARSE) @ X, "a sparse matrix that depends on the parameters"),
        (lambda x: scipy.linalg.eigh(x, np.eye(3))[0], "scipy.linalg.eigh with b="),
        (lambda x: scipy.linalg.eigvalsh(x, subset_by_value=(0, 9)), "with subset_by_value="),
        (lambda x: scipy.linalg.cholesky(definite(x), overwrite_a=True), "with overwrite_a="),
        (lambda x: scipy.signal.convolve2d(x, X, fillvalue=1), "scipy.signal.convolve2d with fillvalue="),
        (lambda x: scipy.signal.fftconvolve(x, X, axes=0), "with axes="),
        (lambda x: distance.pdist(x, w=X[0]), "scipy.spatial.distance.pdist with w="),
        (lambda x: distance.cdist(x, X, "cosine"), "the metric 'cosine'"),
        (lambda x: stats.multivariate_normal.logpdf(x[0], X[0], allow_singular=True), "with allow_singular="),
        (lambda x: np.median(x * (x > 0.85)), "tie for numpy.median"),
        (lambda x: np.sum(x, where=X > 0.5), "numpy.sum with where="),
        (lambda x: np.einsum(x, [0, 1], [0]), "cannot follow this call of numpy.einsum"),
        (lambda x: np.frombuffer(x.tobytes()), "`x.tobytes` turns a traced value into a plain array"),
        (lambda x: memoryview(x).nbytes * x, "cannot follow `memoryview(x)`"),
    ],
)
def test_a_refusal_names_the_call_and_its_line(function, reason):
    function(X.copy())
    with pytest.raises(UntraceableError, match=re.escape(reason)) as refusal:
        traced(function)
    assert str(refusal.value).endswith(f"(test_library_calls.py:{function.__code__.co_firstlineno})")
    assert len(str(refusal.value)) < 125


@pytest.mark.parametrize("folder", ["project", "site-packages"])
@pytest.mark.parametrize("package", ["numpy_ml", "numpynn"])
def test_a_package_whose_name_starts_with_numpy_is_the_users(package, folder, tmp_path, monkeypatch):
    (tmp_path / folder / package).mkdir(parents=True)
    source = "import numpy as np\ndef square(w): return np.asarray(w) ** 2\ndef loss(w): return square(w).sum()\n"
    (tmp_path / folder / package / "__init__.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path / folder)
    try:
        report = gp.check(importlib.import_module(package).loss, lambda w: 2 * w, X)
    finally:
        del sys.modules[package]
    assert report.ok
    assert "trace" in report.oracles
