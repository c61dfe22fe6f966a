"""Verdicts and causes, from the trace and from the numerical oracle alone."""

import json

import numpy as np
import pytest
import scipy.optimize
from scipy.special import expit, softmax

import gradparity as gp
from gradparity.benchmarks.cases.gradient_cases import CASES
from gradparity.benchmarks.random_losses import outcome
from gradparity.checking.oracles import witnesses
from tests.support.installed import FRAMEWORKS, require
from tests.support.opacity import both_oracles, opaque

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(11, 4)), RNG.normal(size=11), RNG.normal(size=4)
T = (Y > 0) * 1.0
KINDS = {
    "sum-vs-mean": ("factor", 12),
    "factor-2": ("factor", 0.5),
    "sign-flip": ("factor", -1),
    "tiny-scale-sum-vs-mean": ("factor", 25),
    "regulariser-factor-2": ("penalty", 0.5),
    "hidden-at-zero-init": ("penalty", 0),
    "invalid-subgradient": ("subgradient", None),
    "bias-summed-over-all-axes": ("shape", None),
    "broadcast-n-by-n": ("broadcast", None),
    "transposed": ("transposed", None),
    "duplicate-index-one-of-2000": ("entries", None),
    "integer-gradient-buffer": ("dtype", None),
    "softmax-diagonal-only": ("path", None),
}
ONLY_A_TRACE_SHOWS = {"broadcast", "path"}
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


@every_case
@pytest.mark.parametrize("seed", range(3))
def test_the_cases(case, seed):
    report = gp.check(case["loss"], case["grad"], case["params"], seed=seed)
    assert report.verdict == ("correct" if case["correct"] else "wrong"), report
    assert {(cause.kind, cause.factor) for cause in report.causes} == (
        set() if case["correct"] else {KINDS[case["kind"]]}
    )
    json.dumps(report.to_dict(), allow_nan=False)


@every_case
def test_the_cases_with_no_trace(case):
    report = gp.check(opaque(case["loss"]), case["grad"], case["params"])
    assert "trace" in report.silent
    assert report.verdict == ("correct" if case["correct"] else "wrong"), report
    if case["correct"]:
        assert not report.causes
    else:
        kind, factor = KINDS[case["kind"]]
        expected = ("unknown" if kind in ONLY_A_TRACE_SHOWS else kind, factor if kind == "factor" else None)
        assert {(cause.kind, cause.factor) for cause in report.causes} == {expected}


@every_case
def test_the_cases_on_the_frameworks(case):
    require(*FRAMEWORKS)
    report = gp.check(case["loss"], case["grad"], case["params"], backends="all")
    assert set(report.oracles) >= set(FRAMEWORKS)
    assert report.verdict == ("correct" if case["correct"] else "wrong"), report


@pytest.mark.parametrize("seed", [*range(60), 1804, 2692, 3380, 4609])  # ties, and saturated units
def test_random_losses(seed):
    result, report = outcome(seed)
    assert result in ("right", "caught", "below resolution"), report


def squares(w):
    return np.sum((X @ w - Y) ** 2)


def dsquares(w):
    return 2 * X.T @ (X @ w - Y)


@both_oracles
def test_expected_and_resolution_are_true(wrap):
    report = gp.check(wrap(squares), dsquares, W)
    np.testing.assert_allclose(report.expected, dsquares(W), rtol=1e-10)
    assert report.resolution <= 1e-9
    for entry in np.eye(4):
        assert (
            gp.check(wrap(squares), lambda w, e=entry: dsquares(w) * (1 + report.resolution * e), W).verdict == "wrong"
        )


@both_oracles
@pytest.mark.parametrize("size", [3, 3000])
def test_a_large_block_hides_no_small_one(wrap, size):
    weights = np.r_[np.full(size - 1, 1e6), 1e-2]
    report = gp.check(wrap(lambda w: weights @ w**2), lambda w: np.r_[2e6 * w[:-1], 1e-2 * w[-1]], np.ones(size))
    assert not report.ok, report


@both_oracles
def test_a_bug_on_a_branch_not_taken(wrap):
    def huber(w):
        return np.where(abs(w) < 1, w**2 / 2, abs(w) - 0.5).sum()

    report = gp.check(wrap(huber), lambda w: w, W / 100)
    assert report.verdict == "wrong"
    assert abs(report.point).max() > 1
    assert gp.check(wrap(huber), lambda w: w.clip(-1, 1), W / 100).verdict == "correct"


@both_oracles
@pytest.mark.parametrize(("slope", "verdict"), [(-1, "correct"), (0, "correct"), (0.3, "correct"), (1.2, "wrong")])
@pytest.mark.parametrize("size", [4, 200])
def test_any_valid_subgradient(wrap, slope, verdict, size):
    start = np.r_[0, 0, np.linspace(1, 2, size - 2)]
    report = gp.check(wrap(lambda w: abs(w).sum() + w @ w), lambda w: np.where(w, np.sign(w), slope) + 2 * w, start)
    assert report.verdict == verdict, report


@both_oracles
def test_tied_maxima_must_share(wrap):
    tie = np.array([2.0, 2.0, 1.0])
    assert gp.check(wrap(lambda w: w.max()), lambda w: np.eye(3)[w.argmax()], tie).verdict == "correct"
    assert gp.check(wrap(lambda w: w.max()), lambda w: 1.0 * (w == w.max()), tie).causes[0].kind == "subgradient"


@both_oracles
def test_relu_at_zero_weights_with_either_convention(wrap):
    for on in (np.greater, np.greater_equal):
        report = gp.check(wrap(lambda w: Y @ np.maximum(X @ w, 0)), lambda w, on=on: X.T @ (Y * on(X @ w, 0)), 0 * W)
        assert report.verdict == "correct", report


@pytest.mark.parametrize(
    ("loss", "right", "wrong"),
    [
        (lambda w: np.clip(w, 0, 600).sum(), lambda w: 1.0 * (w > 0) * (w < 600), lambda w: 1.0 * (w > 0)),
        (lambda w: abs(X @ w - 3e5).sum(), lambda w: X.T @ np.sign(X @ w - 3e5), lambda w: -X.sum(0)),
        (lambda w: w[0] if w[0] < -90 else w @ w, lambda w: np.eye(4)[0] if w[0] < -90 else 2 * w, lambda w: 2 * w),
    ],
)
def test_a_branch_far_from_every_usual_point(loss, right, wrong):
    assert gp.check(loss, right, W).verdict == "correct"
    assert gp.check(loss, wrong, W).verdict == "wrong"


def test_with_no_trace_the_points_reach_the_datas_scale():
    assert gp.check(opaque(lambda w: abs(X @ w - 3e5).sum()), lambda w: -X.sum(0), W).verdict == "wrong"


def stable_logistic(w):
    z = X @ w
    return np.sum(np.where(z > 0, z, 0) - T * z + np.log1p(np.exp(-np.abs(z))))


def test_the_mathematics_wins_where_kinks_cancel():
    require(*FRAMEWORKS)
    report = gp.check(stable_logistic, lambda w: X.T @ (expit(X @ w) - T), 0 * W, backends="all")
    assert report.verdict == "correct"
    np.testing.assert_allclose(report.expected, X.T @ (0.5 - T), rtol=1e-9)
    assert "two kinks cancel" in str(report)
    assert not set(report.oracles) & set(FRAMEWORKS)
    as_autodiff = gp.check(stable_logistic, lambda w: X.T @ (expit(X @ w) * w.any() - T), 0 * W, fix=False)
    assert as_autodiff.verdict == "wrong"


@both_oracles
@pytest.mark.parametrize("guard", [lambda p: p + 1e-7, lambda p: np.clip(p, 1e-7, 1 - 1e-7)])
def test_a_guard_is_approximate_but_excuses_no_bug(wrap, guard):
    def loss(w):
        p = expit(X @ w)
        return -np.sum(T * np.log(guard(p)) + (1 - T) * np.log(guard(1 - p)))

    report = gp.check(wrap(loss), lambda w: X.T @ (expit(X @ w) - T), 5 * W)
    assert (report.verdict, report.ok, report.causes[0].kind) == ("approximate", True, "guard"), report
    for k in (2, 1 + 1e-5):
        assert gp.check(wrap(loss), lambda w, k=k: k * X.T @ (expit(X @ w) - T), W).verdict == "wrong"


@both_oracles
def test_a_tiny_penalty_is_no_guard(wrap):
    assert gp.check(wrap(lambda w: squares(w) + 1e-5 * w @ w), dsquares, W).causes[0].kind == "penalty"
    assert gp.check(wrap(squares), lambda w: dsquares(w) / (1 + 1e-6), W).causes[0].kind == "factor"


def test_a_value_that_escapes_yields_no_wrong_truth():
    def loss(w):
        return squares(w) + float(f"{w[0]:.17g}") ** 2

    assert gp.check(loss, dsquares, W).verdict == "wrong"
    assert gp.check(loss, lambda w: dsquares(w) + [2 * w[0], 0, 0, 0], W).verdict == "correct"  # noqa: RUF005


@pytest.mark.parametrize(
    ("loss", "grad", "advice"),
    [
        (lambda w: squares(w * (RNG.random(4) < 0.5)), dsquares, "random"),
        (squares, lambda w: dsquares(w) + RNG.normal(size=4), "random"),
        (lambda w: 1.0, np.zeros_like, "same at every point"),
        (lambda w: np.log(-(w @ w)), np.ones_like, "domain"),
        (opaque(lambda w: np.float32(1e7 + np.sin(w).sum())), np.cos, "too noisy"),
    ],
)
def test_inconclusive(loss, grad, advice):
    report = gp.check(loss, grad, W)
    assert (report.verdict, report.ok, bool(report)) == ("inconclusive", False, False), report
    assert advice in report.summary


@both_oracles
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_is_wrong(wrap, value):
    assert gp.check(wrap(squares), lambda w: dsquares(w) * [1, value, 1, 1], W).verdict == "wrong"


@pytest.mark.parametrize("size", [2, 500])
def test_a_librarys_gradient(size):
    start = np.linspace(-1, 2, size)
    assert gp.check(scipy.optimize.rosen, scipy.optimize.rosen_der, start).verdict == "correct"
    assert gp.check(scipy.optimize.rosen, lambda x: scipy.optimize.rosen_der(x)[::-1], start).verdict == "wrong"


@pytest.mark.parametrize(
    ("loss", "grad", "kind", "words"),
    [
        (lambda w: 1 / 2 * len(Y) * squares(w), lambda w: dsquares(w) / 22, "factor", "the loss is at fault"),
        (lambda w: np.var(X @ w, ddof=1), lambda w: 2 * np.cov(X.T, bias=True) @ w, "factor", "n - 1"),
        (squares, lambda w: dsquares(w) + 0.3 * w, "penalty", "the loss lacks"),
        (lambda w: squares(w) + w[1:] @ w[1:], lambda w: dsquares(w) + 2 * w, "penalty", "w[0]"),
        (lambda w: squares(w) + abs(w).sum(), lambda w: dsquares(w) - np.sign(w), "penalty", "wrong sign"),
        (lambda w: np.sum(Y * np.tanh(X @ w)), lambda w: X.T @ Y, "path", "np.tanh(X @ w)"),
        (lambda w: np.sum(Y / (1 + np.exp(-X @ w))) + squares(w), dsquares, "path", "is missing"),
        (lambda w: np.sum(X @ w * np.sin(X @ w)), lambda w: X.T @ np.sin(X @ w), "path", "np.sin(X @ w)"),
        (squares, lambda w: dsquares(w) * [1, 1, 1, 0], "entries", "dw[3]"),
        (squares, lambda w: 2 * X * (X @ w - Y)[:, None], "shape", "Summed over axis 0"),
        (expit, lambda s: s * (1 - s), "path", "in terms of the function's output"),
        (lambda w: softmax(w), lambda w: softmax(w) * (1 - softmax(w)), "path", "off-diagonal"),
        (lambda w: np.sum(w**2), lambda w: 2 * w + 1, "unknown", "worst entries"),
        (lambda w: np.pad(w, [(1, 1)]) ** 2 @ Y[:6], lambda w: 2 * w * Y[:4], "unknown", "worst entries"),
        (squares, lambda w: dsquares(np.sin(w)), "unknown", "worst entries"),
        (squares, lambda w: w - 0.01 * dsquares(w), "unknown", "lr=0.01"),
    ],
)
def test_causes(loss, grad, kind, words):
    report = gp.check(loss, grad, W, fix=False)
    assert [cause.kind for cause in report.causes] == [kind], report
    assert words in report.summary


def test_assert_gradient_and_the_notebook_view():
    assert gp.assert_gradient(squares, dsquares, W).ok
    with pytest.raises(AssertionError, match=r"WRONG  dw first goes wrong at \S+ dw is -1.0 x the true gradient"):
        gp.assert_gradient(squares, lambda w: -dsquares(w), W)
    name = "<script>\x1b"
    report = gp.check(lambda p: p[name] ** 2, lambda p: p, {name: 1.0})
    assert "<script>" not in report._repr_html_()
    assert "\x1b" not in str(report)


def test_a_framework_that_fails_without_a_message_is_only_silent(monkeypatch):
    def fail(name, program):
        raise NotImplementedError

    monkeypatch.setattr(witnesses, "replay", fail)
    monkeypatch.setattr(witnesses, "requested", lambda backends: ["torch"])
    report = gp.check(lambda w: np.sum(w**2), lambda w: 2 * w, np.ones(3), backends="torch")
    assert report.verdict == "correct"
    assert "NotImplementedError" in report.silent["torch"]
