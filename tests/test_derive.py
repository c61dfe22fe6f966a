"""Derived source stands alone, is right, and knows where it is not."""

import dataclasses
import enum
import functools
import sys
from collections import defaultdict, namedtuple
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, cli
from scipy import special
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu
from test_operations import EXPRESSIONS, as_loss
from test_operations import X as POINT

import gradparity as gp
from gradparity.benchmarks.cases.gradient_cases import CASES
from gradparity.benchmarks.random_losses import random_case

RNG = np.random.default_rng(0)


def standalone(source):
    assert "gradparity" not in source
    scope = {}
    exec(str(source), scope)
    return scope["gradient"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_cases(case):
    report = gp.check(case["loss"], standalone(gp.derive(case["loss"], case["params"])), case["params"])
    assert report.verdict == "correct", report


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_every_operation(expression):
    loss = as_loss(expression)
    assert gp.check(loss, standalone(gp.derive(loss, POINT)), POINT).verdict == "correct"


@pytest.mark.parametrize("seed", [seed for seed in range(0, 40, 2) if random_case(seed).well_scaled])
def test_random_losses(seed):
    case = random_case(seed)
    assert gp.check(case.loss, standalone(gp.derive(case.loss, case.params)), case.params).ok


def cross_entropy(X, y, W, b, reg):
    n = X.shape[0]
    scores = X.dot(W) + b
    probs = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return -np.log(probs[range(n), y]).sum() / n + reg * np.sum(W * W)


def test_other_rows_and_hyperparameters_with_the_users_names():
    W, b = RNG.normal(size=(4, 3)), np.zeros(3)
    source = gp.derive(cross_entropy, RNG.normal(size=(6, 4)), np.arange(6) % 3, W, b, 0.1)
    assert not source.notes
    assert all(word in source for word in ("dscores", "dprobs", "return dW, db", "# X.dot(W) + b"))
    for rows in (1, 17):
        X, y = RNG.normal(size=(rows, 4)), RNG.integers(3, size=rows)
        assert gp.check(cross_entropy, standalone(source), X, y, W, b, 0.7).verdict == "correct"


def test_globals_can_be_replaced():
    X = RNG.normal(size=(5, 2))
    gradient = standalone(gp.derive(lambda w: np.mean(X @ w), np.ones(2)))
    np.testing.assert_allclose(gradient(np.ones(2)), X.mean(0))
    np.testing.assert_allclose(gradient(np.ones(2), X=np.ones((9, 2))), 1)


def test_a_branch_is_declared_and_enforced():
    source = gp.derive(lambda w: w**2 if w > 0 else -w, 3.0)
    assert "only on the branch" in source.notes[0]
    assert standalone(source)(2.0) == 4
    with pytest.raises(ValueError, match="branch"):
        standalone(source)(-2.0)


@pytest.mark.parametrize("kind", [list, np.array])
def test_a_loop_over_the_data_is_declared_and_enforced(kind):
    source = gp.derive(lambda w, xs: sum((w * x) ** 2 for x in xs), 1.0, kind([1.0, 2.0]))
    assert standalone(source)(1.0, kind([1.0, 2.0])) == 10
    with pytest.raises(ValueError, match="xs that was traced"):
        standalone(source)(1.0, kind([1.0, 3.0]))


def penalised(X, w, lam=0.0, kind="l2", act=np.tanh):
    loss = np.mean(act(X[:8] @ w if len(X) > 8 else X @ w))
    return loss + lam * (w @ w if kind == "l2" else abs(w).sum()) if lam else loss


@pytest.mark.parametrize("change", [{"lam": 0.0}, {"kind": "l1"}, {"act": np.sin}, {"X": np.ones((9, 2))}])
def test_nothing_that_python_decided_is_ignored(change):
    traced = {"X": np.eye(2), "w": np.ones(2), "lam": 0.5, "kind": "l2", "act": np.tanh}
    gradient = standalone(gp.derive(penalised, **traced))
    assert gp.check(penalised, gradient, **traced | {"X": np.ones((5, 2)), "lam": 2.0}, wrt="w").verdict == "correct"
    with pytest.raises(ValueError, match="holds only"):
        gradient(**traced | change)


def test_defaults_and_settings_objects_stay_arguments():
    gradient = standalone(gp.derive(lambda w, cfg, lam=0.1: lam * cfg.k * w**2, 1.0, SimpleNamespace(k=2.0)))
    assert gradient(1.0, SimpleNamespace(k=2.0)) == pytest.approx(0.4)
    assert gradient(1.0, SimpleNamespace(k=5.0), 3.0) == 30


def test_a_broadcast_is_kept_when_traced_on_one_row():
    def centred(X, w):
        return np.sum((X @ w - (X @ w).mean(0, keepdims=True) - 1) ** 2 + X @ w)

    gradient = standalone(gp.derive(centred, np.ones((1, 2)), np.ones(2)))
    assert gp.check(centred, gradient, RNG.normal(size=(5, 2)), np.ones(2)).verdict == "correct"


def test_a_branch_of_where_that_is_not_taken_gives_no_nan():
    source = gp.derive(lambda w: np.where(w > 0, np.sqrt(w), 0).sum(), np.array([4.0, -1.0]))
    with np.errstate(invalid="ignore"):
        assert standalone(source)(np.array([4.0, -1.0])).tolist() == [0.25, 0]


def test_an_untraceable_loss_is_refused():
    with pytest.raises(gp.InputError, match="no rule for i0"):
        gp.derive(lambda w: np.i0(w).sum(), np.ones(2))


def test_the_command():
    done = cli("derive", ROOT / "examples/gradients/line_fit.py")
    assert standalone(done.stdout)(0, 0) == pytest.approx((-22.12, -6.08))
    assert "gradparity derive" in cli("check", ROOT / "examples/gradients/line_fit.py", "--backends=none").stdout


W, TABLE, TARGETS = RNG.normal(size=3), RNG.normal(size=(12, 3)), RNG.normal(size=12)


def assert_true_gradient(gradient, loss, w, *rest, **options):
    steps = 1e-6 * np.eye(len(w))
    true = [np.sum(loss(w + e, *rest, **options) - loss(w - e, *rest, **options)) / 2e-6 for e in steps]
    np.testing.assert_allclose(gradient(w, *rest, **options), true, rtol=1e-5, atol=1e-7)


def squares(w, X, y):
    return np.sum((X @ w - y) ** 2)


def test_another_length_after_a_python_loop():
    source = gp.derive(lambda w, x: np.mean((np.polyval(w, x) - 1) ** 2), W, TARGETS)
    assert "its length" in source.notes[0]
    for length in (2, 6):
        with pytest.raises(ValueError, match="w whose length is 3"):
            standalone(source)(np.ones(length), TARGETS)


def test_a_loop_over_the_parameters_leaves_the_data_free():
    def loss(w, x):
        a, b, c = np.exp(w)
        return np.sum(np.sin(a * x + b) * c)

    assert_true_gradient(standalone(gp.derive(loss, W, TARGETS)), loss, W, TARGETS[:5] + 1)


@pytest.mark.parametrize(("traced", "other"), [(3, 1), (1, 3)])
def test_any_axis_may_become_a_broadcast(traced, other):
    def loss(w, X):
        return np.sum(np.sin(X * w)) + np.sum(np.einsum("ij,j->i", X, w) ** 2)

    gradient = standalone(gp.derive(loss, W[:traced], TABLE))
    assert_true_gradient(gradient, loss, W[:other], TABLE)
    assert_true_gradient(gradient, loss, W, TABLE[:, :1])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (TABLE[0], 1.0, "X as a 2-d array, not a 1-d array"),
        (TABLE, TARGETS[:, None], "y as a 1-d array, not a 2-d array"),
        (pd.DataFrame(TABLE), TARGETS, "not a DataFrame"),
        (TABLE, np.ma.masked_less(TARGETS, 0), "not a MaskedArray"),
        (TABLE, TARGETS * 1j, "not an array of complex128"),
        (TABLE, np.r_[np.nan, TARGETS[1:]], "no NaN"),
    ],
)
def test_another_kind_of_table_is_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        standalone(gp.derive(squares, W, TABLE, TARGETS))(W, X, y)


def test_one_row_is_not_a_batch():
    with pytest.raises(ValueError, match="X as a 1-d array"):
        standalone(gp.derive(squares, W, TABLE[0].copy(), 1.0))(W, TABLE[:3], TARGETS[:3])


def test_a_global_keeps_its_rank():
    with pytest.raises(ValueError, match="TARGETS as a 1-d array"):
        standalone(gp.derive(lambda w: squares(w, TABLE, TARGETS), W))(W, TARGETS=TARGETS[:, None])


def layered(params, x):
    for weights in params.values() if isinstance(params, dict) else params:
        x = np.tanh(weights @ x)
    return x.sum()


A, B = RNG.normal(size=(2, 3, 3))


@pytest.mark.parametrize(
    ("traced", "other"),
    [
        ([A, B], [A, B, A]),
        ({"a": A, "b": B}, {"a": A, "b": B, "c": A}),
        ({"a": A, "b": B}, {"b": B, "a": A}),
        ([A, B], [A[None], B]),
        ([[[1.0, 2.0, 3.0]]], [[[1.0, 2.0, 3.0]], [[1.0]]]),
    ],
)
def test_other_layers_are_refused(traced, other):
    gradient = standalone(gp.derive(lambda params, x: layered(params, x), traced, W))
    assert gp.check(layered, gradient, traced, W, wrt="params").ok
    with pytest.raises(ValueError, match="holds only for params"):
        gradient(other, W)


def power(k):
    return lambda z: z**k


def raised(z, k=2):
    return z**k


class Scaled:
    shift = 0.0

    def __init__(self, k):
        self.k = k

    def __call__(self, z):
        return np.sin(self.k * z + self.shift)

    def twice(self, z):
        return 2 * self(z)


class Shifted(Scaled):
    shift = 1.0


@pytest.mark.parametrize(
    ("make", "other"),
    [
        (lambda: lambda z: z**2, lambda z: z**4),
        (lambda: lambda z: np.sin(z), lambda z: np.cos(z)),
        (lambda: power(2), power(4)),
        (lambda: functools.partial(raised, k=2), functools.partial(raised, k=3)),
        (lambda: functools.partial(np.multiply, 2.0), functools.partial(np.multiply, 3.0)),
        (lambda: Scaled(2.0).twice, Scaled(3.0).twice),
        (lambda: Scaled(2.0), Shifted(2.0)),
        (lambda: special.expit, special.erf),
        (lambda: special.log_softmax, special.softmax),
    ],
)
def test_another_function_is_refused_and_an_equal_one_is_not(make, other):
    def loss(w, f):
        return np.sum(f(w))

    gradient = standalone(gp.derive(loss, W, make()))
    assert_true_gradient(gradient, loss, W + 1, make())
    with pytest.raises(ValueError, match="holds only for"):
        gradient(W, other)


def test_a_function_changes_with_the_globals_that_it_reads():
    scope = {"k": 2}
    f = eval("lambda z: z**k", scope)
    gradient = standalone(gp.derive(lambda w, f: np.sum(f(w)), W, f))
    scope["k"] = 3
    with pytest.raises(ValueError, match="f that was traced"):
        gradient(W, f)


@dataclass
class Config:
    l2: float
    kind: str = "plain"


@dataclass(slots=True)
class Slotted:
    l2: float


class Strength(enum.Enum):
    WEAK = 0.1
    STRONG = 9.0


Pair = namedtuple("Pair", "l2 l1")


def configured(w, config):
    if isinstance(config, enum.Enum):
        return config.value * np.sum(w**2)
    if isinstance(config, dict):
        return config["l2"] * np.sum(w**2) + config.get("l1", 0) * np.sum(np.abs(w))
    return config.l2 * np.sum(w**2) + getattr(config, "l1", 0) * np.sum(np.abs(w))


def with_l1(config):
    config.l1 = 3.0
    return config


@pytest.mark.parametrize(
    ("traced", "alike", "other"),
    [
        ({"l2": 2.0}, {"l2": 5}, {"l2": 2.0, "l1": 3.0}),
        ({"l2": 2.0, "l1": 1.0}, {"l2": 0.0, "l1": 4.0}, {"l2": 2.0}),
        (SimpleNamespace(l2=2.0), SimpleNamespace(l2=1.0), SimpleNamespace(l2=2.0, l1=3.0)),
        (Config(2.0), Config(7.0), with_l1(Config(2.0))),
        (Config(2.0), Config(7.0), Config(2.0, "other")),
        (Slotted(2.0), Slotted(7.0), with_l1(Config(2.0))),
        (Pair(2.0, 1.0), Pair(0.5, 3.0), namedtuple("Pair", "l1 l2")(2.0, 1.0)),
        (Strength.WEAK, Strength.WEAK, Strength.STRONG),
        (defaultdict(float, l2=2.0), defaultdict(float, l2=2.0), defaultdict(float, l2=2.0, l1=1.0)),
    ],
)
def test_a_config_keeps_its_keys(traced, alike, other):
    gradient = standalone(gp.derive(configured, W, traced))
    assert_true_gradient(gradient, configured, W, alike)
    with pytest.raises(ValueError, match="holds only for"):
        gradient(W, other)


def test_a_setting_that_makes_a_key():
    gradient = standalone(gp.derive(lambda w, t, i: w @ t[f"row{i}"], W, {"row0": A[0], "row1": A[1]}, 0))
    with pytest.raises(ValueError, match="branch"):
        gradient(W, {"row0": A[0], "row1": A[1]}, 1)


FRAME = pd.DataFrame({"a": RNG.normal(size=200), "b": RNG.normal(size=200), "name": "text"})
FRAME.loc[7, "b"] = np.nan


@pytest.mark.parametrize(
    "other",
    [
        FRAME.rename(columns={"a": "b", "b": "a"}),
        FRAME[["b", "a", "name"]],
        FRAME.assign(a=FRAME["a"].where(FRAME.index != 100, 5.0)),
        FRAME[:50],
    ],
)
def test_another_data_frame_is_refused(other):
    def loss(w, frame):
        return np.sum(np.sin(w * frame["a"].to_numpy()[:, None])) + np.mean(frame["b"]) * w.sum()

    gradient = standalone(gp.derive(loss, W, FRAME, wrt="w"))
    assert_true_gradient(gradient, loss, W, FRAME.copy())
    with pytest.raises(ValueError, match="frame that was traced"):
        gradient(W, other)


def test_defaults_keep_their_places():
    def loss(w, act=np.tanh, scales=np.array([1.0, 2, 3]), pair=(1, 2), lam=0.1):  # noqa: B008
        return np.sum(act(w * scales)) * pair[1] + lam * w @ w

    gradient = standalone(gp.derive(loss, W))
    assert_true_gradient(gradient, loss, W)
    assert_true_gradient(gradient, loss, W, np.tanh, W**2, (1, 2), 3.0)
    for change in ({"act": np.sin}, {"pair": (1, 3)}):
        with pytest.raises(ValueError, match="that was traced"):
            gradient(W, **change)


def test_arguments_gathered_by_a_star():
    def loss(w, *data, lam=0.1):
        return squares(w, *data) + lam * w @ w

    gradient = standalone(gp.derive(loss, W, TABLE, TARGETS))
    assert_true_gradient(gradient, loss, W, TABLE[:4], TARGETS[:4], lam=2.0)
    with pytest.raises(ValueError, match="arguments that were traced"):
        gradient(W, TABLE, TARGETS, 2.0)


def test_options_gathered_by_two_stars():
    def loss(w, **config):
        return configured(w, config)

    gradient = standalone(gp.derive(loss, W, l2=1.0))
    assert_true_gradient(gradient, loss, W, l2=2.0)
    with pytest.raises(ValueError, match="arguments that were traced"):
        gradient(W, l2=2.0, l1=1.0)


def test_an_argument_that_cannot_be_recognised_again_is_refused():
    solver = splu(csc_array(np.eye(3)))
    with pytest.raises(gp.InputError, match="another solver from this one"):
        gp.derive(lambda w, solver: np.sin(w).sum() * solver.nnz, W, solver)


@pytest.mark.parametrize("start", [W, np.zeros(3)])
def test_kinks_that_cancel_raise(start):
    def loss(w, X):
        z = X @ w
        e = np.exp(-np.abs(z))
        return np.sum(np.where(z >= 0, 1, e) / (1 + e))

    source = gp.derive(loss, start, TABLE)
    assert "raises there" in source.notes[0]
    assert_true_gradient(standalone(source), loss, W, TABLE)
    with pytest.raises(ValueError, match="off the kink"):
        standalone(source)(np.zeros(3), TABLE)


def test_an_ordinary_kink_gets_the_middle_slope():
    source = gp.derive(lambda w: np.abs(w).sum() + np.maximum(w, 0).sum(), W)
    assert standalone(source)(np.zeros(3)).tolist() == [0.5, 0.5, 0.5]


def test_an_argument_that_is_also_a_global():
    def loss(w, X):
        return np.sum(np.sin((X - TABLE.mean(0)) @ w))

    source = gp.derive(loss, W, TABLE)
    assert "with a copy" in source.notes[0]
    with pytest.raises(ValueError, match="another way"):
        standalone(source)(W, TABLE[:4])
    assert_true_gradient(standalone(gp.derive(loss, W, TABLE.copy())), loss, W, TABLE[:4])


def test_a_setting_that_is_also_in_a_module(monkeypatch):
    settings = ModuleType("settings")
    settings.__file__, settings.lam = str(ROOT / "tests/settings.py"), 0.25
    monkeypatch.setitem(sys.modules, "settings", settings)
    gradient = standalone(gp.derive(lambda w, lam: lam * w @ w + settings.lam * w.sum(), W, settings.lam))
    with pytest.raises(ValueError, match="another way"):
        gradient(W, 3.0)


@pytest.mark.parametrize("number", [0.5, np.float64(0.5)])
def test_one_number_under_two_names(number):
    def loss(w, a, b):
        return a * w @ w + b * w.sum()

    gradient = standalone(gp.derive(loss, W, number, number, wrt="w"))
    if type(number) is float:
        assert_true_gradient(gradient, loss, W, 1.0, 2.0)
    else:
        with pytest.raises(ValueError, match="b equal to a"):
            gradient(W, 1.0, 2.0)


def test_a_seed_is_built_in():
    def loss(w, seed):
        return np.sum(np.sin(w + np.random.default_rng(seed).normal(size=3)))

    gradient = standalone(gp.derive(loss, W, 4))
    assert_true_gradient(gradient, loss, W, 4)
    with pytest.raises(ValueError, match="seed that was traced"):
        gradient(W, 5)


def test_an_argument_may_have_a_helpers_name():
    def loss(positions, require):
        return require * np.sum((positions - np.roll(positions, 1)) ** 2)

    assert_true_gradient(standalone(gp.derive(loss, W, 2.0, wrt="positions")), loss, TARGETS, 3.0)


def masked_ratio(w, X, c):
    return np.sum((X @ w) ** 2 * np.divide(1.0, c, out=np.full_like(c, 7.0), where=c != 0))


GAP = np.r_[np.nan, TARGETS[1:]]


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (masked_ratio, np.arange(12.0)),
        (lambda w, X, y: np.nanmean((X @ w - y) ** 2), GAP),
        (lambda w, X, y: np.nansum(np.exp(X @ w * y)), GAP),
        (lambda w, X, y: np.sum(np.nan_to_num(X @ w - y) ** 2), GAP),
        (lambda w, X, y: np.sum(np.fmax(X @ w, y) ** 2), GAP),
        (lambda w, X, y: np.mean(((X @ w - y) ** 2)[~np.isnan(y)]), GAP),
        (lambda w, X, y: np.sum(np.where(np.isfinite(y), (X @ w - y) ** 2, 0)), GAP),
        (lambda w, X, y: np.sum(np.sin(X @ w) * (np.asarray(y, float) + y)), TARGETS > 0),
        (lambda w, X, y: np.sum(np.log(special.ndtr(y * (X @ w)))), 4 * np.arange(12)),
    ],
)
def test_gaps_zeros_and_other_dtypes(loss, y):
    assert_true_gradient(standalone(gp.derive(loss, W, TABLE, TARGETS)), loss, W, TABLE, y)


def test_a_product_at_a_zero():
    assert standalone(gp.derive(lambda w: np.prod(w), W))(np.array([0.0, 2, 3])).tolist() == [6, 0, 0]


def test_a_determinant_whether_singular_or_not():
    gradient = standalone(gp.derive(lambda M: np.linalg.det(M), np.eye(2)))
    np.testing.assert_allclose(gradient(np.eye(2)), np.eye(2))
    np.testing.assert_allclose(gradient(np.ones((2, 2))), [[1, -1], [-1, 1]])


def test_an_array_is_summed_and_the_source_says_so():
    def residuals(w, X):
        return np.sin(X @ w)

    source = gp.derive(residuals, W, TABLE)
    assert "sum of its entries" in source.notes[0]
    assert_true_gradient(standalone(source), residuals, W, TABLE[:1])
    with pytest.raises(ValueError, match=r"shape is \(1,\)"):
        standalone(gp.derive(residuals, W, TABLE[:1]))(W, TABLE)


def test_a_dataclass_of_parameters():
    @dataclasses.dataclass
    class Params:
        w: np.ndarray
        b: float
        degree: int = 2

    gradient = gp.derive(lambda p: np.sum((p.w + p.b) ** p.degree), Params(np.ones(2), 0.5)).function
    np.testing.assert_equal(gradient(Params(np.arange(2.0), 1.0)), {"w": [2, 4], "b": 6})
    with pytest.raises(ValueError, match=r"p\.degree"):
        gradient(Params(np.ones(2), 0.5, 3))
