"""What is forgiven (a guard, a tolerance, the domain's edge), what is not, and that our points do no harm."""

import functools
import math
import threading

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize
from scipy.special import erf, expit

import gradparity as gp
from gradparity.shared.autodiff import reverse
from tests.support.opacity import both_oracles, opaque
from tests.support.processes import python

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(20, 3)), RNG.normal(size=20), RNG.normal(size=3)
T = (Y > 0) * 1.0


def batch_norm(denominator):
    def forward(x, eps=1e-5):
        return (x - x.mean(0)) / np.sqrt(x.var(0) + eps), (x, eps)

    def backward(dout, cache):
        x, eps = cache
        s = denominator(x.var(0), eps)
        xh = (x - x.mean(0)) / s
        return (dout - dout.mean(0) - xh * (dout * xh).mean(0)) / s

    return forward, backward


@pytest.mark.parametrize("denominator", [lambda var, eps: np.sqrt(var), lambda var, eps: np.sqrt(var) + eps])
@pytest.mark.parametrize(("scale", "verdict"), [(1, "approximate"), (1e-3, "wrong")])
def test_approximate_is_earned_at_the_users_point(denominator, scale, verdict):
    report = gp.check(*batch_norm(denominator), scale * X)
    assert (report.verdict, report.causes[0].kind) == (verdict, "guard"), report


@both_oracles
def test_a_clip_that_acts_at_the_users_point(wrap):
    report = gp.check(wrap(lambda p: np.sum(np.log(np.maximum(p, 1e-4)))), lambda p: 1 / p, np.array([1e-6, 1e-7]))
    assert (report.verdict, report.causes[0].kind) == ("wrong", "guard"), report


@both_oracles
def test_a_guard_at_the_minimum_is_still_approximate(wrap):
    def loss(w):
        return -np.sum(T * np.log(expit(X @ w) + 1e-7) + (1 - T) * np.log(1 - expit(X @ w) + 1e-7))

    best = scipy.optimize.minimize(loss, W, tol=1e-12).x
    assert gp.check(wrap(loss), lambda w: X.T @ (expit(X @ w) - T), best).verdict == "approximate"


@both_oracles
def test_a_coefficient_is_no_guard_for_being_equal_to_one(wrap):
    def loss(w, lam=1e-4, eps=1e-4):
        p = expit(X @ w)
        return -np.mean(T * np.log(p + eps) + (1 - T) * np.log(1 - p + eps)) + lam * np.sum(w**2)

    assert gp.check(wrap(loss), lambda w: X.T @ (expit(X @ w) - T) / 20, W / 2).verdict == "wrong"
    assert gp.check(wrap(loss), lambda w: X.T @ (expit(X @ w) - T) / 20 + 2e-4 * w, W / 2).verdict == "approximate"


def test_a_time_step_is_no_guard():
    A, dt = 1e4 * np.array([[0, 1.0], [-4, -0.3]]), 1e-4
    loss = opaque(lambda x: np.sum((scipy.linalg.expm(A * dt) @ x) ** 2))
    assert gp.check(loss, lambda x: 2 * x, np.array([1.0, 2])).verdict == "wrong"


@both_oracles
def test_a_small_shift_that_guards_nothing_is_a_mistake(wrap):
    assert gp.check(wrap(lambda w: np.sin(w + 1e-6).sum()), np.cos, W).verdict == "wrong"
    assert gp.check(wrap(lambda w: np.sin(w).sum()), lambda w: np.cos(w) + 1e-6, W).verdict == "wrong"
    assert gp.check(wrap(lambda w: np.sum((w - 1e-6) ** 3)), lambda w: 3 * w**2, W).verdict == "wrong"


@both_oracles
def test_a_guard_in_the_gradient_alone(wrap):
    assert gp.check(wrap(lambda w: np.sqrt(w @ w)), lambda w: w / (np.sqrt(w @ w) + 1e-8), W).verdict == "approximate"
    assert gp.check(wrap(math.log), lambda x: 1 / (x + 1e-8), 0.5).verdict == "approximate"


def newton(a):
    x = 1.0
    for _ in range(200):
        step = (x**3 + x - a) / (3 * x * x + 1)
        x = x - step
        if abs(step) < 1e-6:
            break
    return x


def bisection(a, tol=1e-6):
    low, high = -30.0, 30.0
    while high - low > tol:
        middle = (low + high) / 2
        low, high = (middle, high) if middle**3 + middle < a else (low, middle)
    return (low + high) / 2


def brent(a):
    return scipy.optimize.brentq(lambda x: x**3 + x - a, -30, 30, xtol=1e-5)


@pytest.mark.parametrize("root", [newton, bisection, brent])
def test_a_solvers_tolerance_is_no_mistake_and_hides_none(root):
    def slope(a):
        return 2 * root(a) / (3 * root(a) ** 2 + 1)

    assert gp.check(lambda a: root(a) ** 2, slope, 3.0).ok
    assert gp.check(lambda a: root(a) ** 2 + 1e-3 * a, slope, 3.0, fix=False).verdict == "wrong"


def test_an_integrators_tolerance_is_no_mistake():
    def solved(k):
        return scipy.integrate.solve_ivp(lambda t, s: [-k * s[0], -s[0] - k * s[1]], (0, 1), [1, 0], rtol=1e-6).y[:, -1]

    assert gp.check(lambda k: solved(k)[0], lambda k: solved(k)[1], 0.7).ok
    assert gp.check(lambda k: solved(k)[0], lambda k: 1.001 * solved(k)[1], 0.7, fix=False).verdict == "wrong"


def test_a_constant_written_to_ten_digits_is_no_mistake_and_hides_none():
    def gelu(x):
        return 0.5 * x * (1 + erf(x / np.sqrt(2)))

    def slope(x):
        return 0.5 * (1 + erf(x / np.sqrt(2))) + x * 0.3989422804 * np.exp(-x * x / 2)

    assert gp.check(gelu, slope, Y).verdict == "correct"
    assert gp.check(lambda x: gelu(x) + 1e-7 * x**2, slope, Y).verdict == "wrong"
    assert gp.check(np.sin, lambda x: 1.00000001 * np.cos(x), Y).verdict == "wrong"


@pytest.mark.parametrize("tiny", [1e-3, 1e-15, np.finfo(float).eps])
@both_oracles
def test_a_clip_that_keeps_a_log_defined_marks_the_edge(wrap, tiny):
    t, q = np.array([1.0, 0, 1, 0.3]), np.array([0.2, 0.3, 0.5, 0.9])

    def loss(p):
        p = np.clip(p, tiny, 1 - tiny)
        return -np.sum(t * np.log(p) + (1 - t) * np.log(1 - p))

    assert gp.check(wrap(loss), lambda p: (1 - t) / (1 - p) - t / p, q).verdict == "correct"
    assert gp.check(wrap(loss), lambda p: (1 - t) / (1 - p) + t / p, q).verdict == "wrong"


@both_oracles
def test_a_sentinel_marks_the_edge_and_a_plateau_does_not(wrap):
    s = np.array([0.5, 2, 3])
    sentinel = wrap(lambda s: 1e10 if (s <= 0).any() else np.sum(np.log(s) + 1 / s))
    assert gp.check(sentinel, lambda s: 1 / s - 1 / s**2, s).verdict == "correct"
    assert gp.check(sentinel, lambda s: 1 / s, s).verdict == "wrong"
    assert gp.check(wrap(lambda s: min(s @ s, 20.0)), lambda s: 2 * s, s).verdict == "wrong"


def test_a_slip_on_a_branch_marks_no_edge_and_a_refusal_does():
    def elu(z):
        return np.where(z > 0, z, np.exp(z) - 1).sum()

    def refusing(z):
        if (z < 0).any():
            raise ValueError("only for positive z")
        return np.ones_like(z)

    z = np.array([1.0, 2])
    report = gp.check(elu, lambda z: np.array([1.0 if v > 0 else np.epx(v) for v in z]), z)
    assert (report.verdict, report.causes[0].kind) == ("wrong", "raises")
    assert "AttributeError" in report.summary
    assert gp.check(elu, lambda z: np.ones(2) if min(z) > 0 else z + np.ones(3), z).verdict == "wrong"
    assert gp.check(elu, refusing, z).verdict == "correct"
    report = gp.check(lambda z: z.sum() if min(z) > 0 else np.epx(z), np.ones_like, z)
    assert (report.verdict, "AttributeError" in report.summary) == ("inconclusive", True)


def root(a):
    x = 1.0
    while abs(x * x - a) > 1e-12:
        x = (x + a / x) / 2
    return x


def test_a_call_that_never_ends_is_abandoned_in_any_thread():
    results = []

    def run():
        results.append(gp.check(root, lambda a: 0.5 / root(a), 2.0).ok)
        results.append(gp.check(lambda a: a * a, lambda a: 2 * root(a) ** 2, 2.0).ok)
        results.append(gp.derive(root, 2.0).function(2.0) == pytest.approx(0.5 / math.sqrt(2)))
        results.append(bool(gp.explain(root, 2.0, backends=[]).walk.steps))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(300)
    assert results == [True] * 4


SPD = X.T @ X / 20
P = np.array([0.2, 0.3, 0.5])
UNIT = W / np.linalg.norm(W)
DOMAINS = {
    "symmetric": (lambda w: np.linalg.slogdet(w)[1], np.linalg.inv, SPD, lambda w: np.allclose(w, w.T)),
    "simplex": (lambda w: w @ np.log(w), np.log, P, lambda w: np.isclose(w.sum(), 1) and (w >= 0).all()),
    "sphere": (lambda w: w @ SPD @ w / (w @ w), lambda w: 2 * SPD @ w, UNIT, lambda w: np.isclose(w @ w, 1)),
    "positive": (lambda w: np.sum(abs(w) ** 3), lambda w: 3 * w**2, P, lambda w: (w >= 0).all()),
    "probability": (lambda w: np.sum(abs(w - w**2)), lambda w: 1 - 2 * w, P, lambda w: (w >= w**2).all()),
    (0.1, 0.6): (lambda w: np.clip(w, 0.1, 0.6) @ w, lambda w: 2 * w, P, lambda w: (abs(w - 0.35) <= 0.25).all()),
}


@both_oracles
@pytest.mark.parametrize("domain", DOMAINS, ids=str)
def test_a_domain(wrap, domain):
    loss, gradient, start, contains = DOMAINS[domain]
    outside = threading.Event()

    def watched(function):
        def run(w):
            if type(w) is np.ndarray and w.dtype == float and not contains(w):
                outside.set()
            return function(w)

        return run

    report = gp.check(wrap(watched(loss)), watched(gradient), start, domain={"w": domain})
    assert (report.verdict, outside.is_set()) == ("correct", False), report
    assert gp.check(wrap(loss), lambda w: 1.01 * gradient(w), start, domain={"w": domain}).verdict == "wrong"
    unstated = gp.check(wrap(loss), gradient, start)
    assert unstated.verdict == "wrong"
    assert (f"pass domain={{'w': {domain!r}}}" in unstated.summary) == (domain in ("symmetric", "simplex", "sphere"))


def test_a_mistake_that_the_trace_showed_survives_its_loss():
    rng = np.random.default_rng(0)
    feed, goal = rng.normal(size=(25, 100)) * 0.1, rng.normal(size=100) * 0.1

    def both(R, c):
        states = [np.zeros(100)]
        for u in feed:
            states.append(np.tanh(R @ states[-1] + u))
        dc = back = gap = states[-1] + c - goal  # Huber's linear branch is forgotten
        dR = np.zeros_like(R)
        for k in range(len(feed), 0, -1):
            inner = back * (1 - states[k] ** 2)
            dR, back = dR + np.outer(inner, states[k - 1]), R.T @ inner
        return np.sum(np.where(np.abs(gap) < 2, 0.5 * gap**2, 2 * np.abs(gap) - 2)), dR, dc

    assert gp.check(both, None, 0.01 * rng.normal(size=(100, 100)), np.zeros(100)).verdict == "wrong"


def test_one_entry_with_a_far_threshold_of_its_own():
    cap = np.array([0, 0, 500.0])

    def verdict(counted):
        loss = lambda w: np.sum(np.maximum(w - cap, 0) ** 2) + np.sum(w**2)  # noqa: E731
        return gp.check(loss, lambda w: 2 * np.maximum(w - cap, 0) * counted + 2 * w, np.ones(3)).verdict

    assert (verdict([1, 1, 1]), verdict([1, 1, 0])) == ("correct", "wrong")


def test_a_zero_that_noise_hides_is_not_said_to_match():
    report = gp.check(lambda w, b: opaque(np.sum)(1e12 * w**2) + 1e-6 * b, lambda w, b: (2e12 * w, 0.0), W, 1.0)
    assert report.summary.startswith("dw matches")
    assert any(note.startswith("Not confirmed: db is zero") for note in report.notes)


@both_oracles
@pytest.mark.parametrize(("divisor", "verdict"), [(10_000, "correct"), (9_999, "wrong")])
def test_float32_is_judged_in_float64_too(wrap, divisor, verdict):
    A, y = RNG.normal(size=(10_000, 3)).astype("f"), RNG.normal(size=10_000).astype("f")
    gram, moments = A.T @ A, A.T @ y  # rounded before the check begins
    report = gp.check(
        wrap(lambda w: np.mean((A @ w - y) ** 2)), lambda w: 2 * (gram @ w - moments) / divisor, W.astype("f")
    )
    assert report.verdict == verdict, report
    assert A.dtype == np.float32


@pytest.mark.parametrize("view", [lambda w: w, np.asarray, lambda w: w[:3]])
@pytest.mark.parametrize("derivative", ["gradient", "step"])
def test_a_mapped_file_is_never_written_to(tmp_path, view, derivative):
    class Model:
        def __init__(self, w):
            self.w, self.tail, self.lr = view(w), w[1:], 0.1

        def loss(self):
            assert np.load(path).tolist() == [1, 2, 3]
            return self.w[0] ** 2 + np.sum(self.tail**2)

        def gradient(self):
            return 2 * self.w

        def step(self):
            self.w -= self.lr * 2 * self.w

    np.save(path := tmp_path / "w.npy", [1.0, 2, 3])
    model = Model(np.load(path, mmap_mode="r+"))
    held = model.w
    assert gp.check(model.loss, getattr(model, derivative), wrt="w").verdict == "correct"
    assert model.w is held
    assert np.load(path).tolist() == held.tolist() == [1, 2, 3]


def test_a_broadcast_is_noted_even_if_the_gradient_is_true_to_it():
    report = gp.check(lambda w: np.sum((X @ w - Y) ** 2), lambda w: 2 * X.T @ (X @ w - Y).sum(1)[:, None], W[:, None])
    assert report.ok
    assert "(20, 1) and (20,) into a table of shape (20, 20)" in str(report)
    assert "table" not in str(gp.check(lambda y: np.sum((y[:, None] - y) ** 2), lambda y: 80 * (y - y.mean()), Y))


@pytest.mark.parametrize(
    ("loss", "gradient", "summary"),
    [
        (lambda w: np.sum(w**4 * Y[:3]), lambda w: w**3 * Y[:3] / 5, "dw is 0.05 x the true gradient."),
        (lambda w: np.sum(np.sin(X @ w)), lambda w: 3 * X.T @ np.cos(X @ w), "dw is 3.0 x the true gradient."),
        # A mean for a sum, or the 2 of the square?
        (lambda w: np.sum((X[:2] @ w) ** 2), lambda w: X[:2].T @ X[:2] @ w, "dw is 0.5 x the true gradient."),
        (lambda w: w @ w + np.mean(X @ w), lambda w: 40 * w + X.sum(0), "dw is 20.0 x the true gradient."),
    ],
)
def test_a_factor_is_not_tied_to_what_merely_equals_it(loss, gradient, summary):
    assert gp.check(loss, gradient, W, fix=False).causes[0].message == summary


def test_an_operation_whose_slope_is_one_is_not_blamed():
    def loss(w):
        h = np.tanh(X @ w)
        residual = h - Y
        return np.sum(residual**2)

    assert "the slope of `np.tanh(X @ w)`" in gp.check(loss, lambda w: X.T @ (2 * (np.tanh(X @ w) - Y)), W).summary


def test_a_fault_in_the_tracer_falls_back_to_differences(monkeypatch):
    monkeypatch.setattr(reverse, "adjoints", lambda *args, **kwargs: [][0])
    report = gp.check(lambda w: w @ w, lambda w: 2 * w, W)
    assert (report.verdict, report.oracles) == ("correct", ["finite differences"])
    assert "the tracer failed (IndexError" in report.silent["trace"]
    assert gp.check(lambda w: w @ w, lambda w: w, W).verdict == "wrong"


def test_a_fault_of_ours_never_exits_with_status_one(tmp_path):
    (path := tmp_path / "mine.py").write_text("w = 1.0\ndef loss(w): return w * w\ndef grad(w): return w")
    broken = "import gradparity.cli as cli, gradparity.checking.verdict as v; v.judge = None; cli.main()"
    done = python("-c", broken, "check", path)
    assert (done.returncode, "a fault in gradparity" in done.stderr) == (4, True)


@pytest.mark.parametrize("units", [(1, 1, 1), (15, 1, 1), (15, 15, 1), (1, 30, 15)])
def test_a_clip_does_not_hide_a_term_that_shows_inside_it(units):
    data = X * units

    def loss(w):
        p = np.clip(expit(data @ w), 1e-7, 1 - 1e-7)
        return -np.mean(T * np.log(p) + (1 - T) * np.log(1 - p)) + np.sum(np.maximum(np.abs(w) - 3, 0) ** 2)

    def without_the_bound(w):
        return data.T @ (expit(data @ w) - T) / len(T)

    def whole(w):
        return without_the_bound(w) + 2 * np.sign(w) * np.maximum(np.abs(w) - 3, 0)

    assert gp.check(loss, without_the_bound, np.zeros(3)).verdict == "wrong"
    assert gp.check(loss, whole, np.zeros(3)).ok


@pytest.mark.parametrize(("slip", "verdict"), [(0, "approximate"), (1e-3, "wrong")])
def test_an_iteration_that_stops_on_its_objective(slip, verdict):
    S = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])

    def solve(w):
        z, old = np.zeros(3), np.inf
        while old - (new := z @ S @ z / 2 - w @ z) > 1e-10:
            old, z = new, z - 0.2 * (S @ z - w)
        return new, z

    assert gp.check(lambda w: solve(w)[0], lambda w: slip * w - solve(w)[1], W, fix=False).verdict == verdict


@pytest.mark.parametrize(
    ("function", "slope", "verdict"),
    [
        (lambda K: np.linalg.slogdet(K)[1], lambda K: np.diag(np.linalg.inv(K)), "approximate"),
        (
            lambda K: 2 * np.log(np.diag(np.linalg.cholesky(K))).sum(),
            lambda K: np.diag(np.linalg.inv(K)),
            "approximate",
        ),
        (lambda K: np.sum(K**2), lambda K: 2 * np.diag(K), "wrong"),  # here it guards nothing
    ],
)
def test_jitter_on_a_diagonal(function, slope, verdict):
    def loss(w):
        return function(X.T @ X + np.diag(w**2) + 1e-5 * np.eye(3))

    assert gp.check(loss, lambda w: 2 * w * slope(X.T @ X + np.diag(w**2)), W).verdict == verdict


def test_a_file_behind_a_cache_or_a_flush_is_not_written(tmp_path):
    W.tofile(tmp_path / "w")

    @functools.cache
    def weights():
        return np.memmap(tmp_path / "w", float, "r+")

    def loss(w):
        weights()[:] = w
        return np.sum(weights() ** 2)

    def step(w, lr=0.1):
        w -= lr * 2 * w
        w.flush()

    assert gp.check(loss, lambda w: 2 * w, W + 1).verdict == "correct"
    assert gp.check(lambda w: np.sum(w**2), step, weights()).verdict == "correct"
    assert np.array_equal(np.fromfile(tmp_path / "w"), W)


def test_code_that_casts_back_is_not_said_to_pass_in_float64():
    report = gp.check(lambda w: np.sum(w.astype(np.float32) ** 2), lambda w: 2 * w, W.astype(np.float32))
    assert "The code could not be judged in float64, where smaller mistakes would show." in report.notes


def test_a_factor_with_two_possible_reasons_is_given_none():
    report = gp.check(lambda w: np.mean(np.sin(X @ w / 20)), lambda w: X.T @ np.cos(X @ w / 20) / 20, W)
    assert report.causes[0].message == "dw is 20.0 x the true gradient."
