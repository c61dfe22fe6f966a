"""Derived source follows the functions, settings and objects that it is given, or refuses them."""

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
from scipy import special
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

import gradparity as gp
from tests.support.derived import assert_true_gradient, squares, standalone
from tests.support.tree import ROOT

RNG = np.random.default_rng(0)


def test_defaults_and_settings_objects_stay_arguments():
    gradient = standalone(gp.derive(lambda w, cfg, lam=0.1: lam * cfg.k * w**2, 1.0, SimpleNamespace(k=2.0)))
    assert gradient(1.0, SimpleNamespace(k=2.0)) == pytest.approx(0.4)
    assert gradient(1.0, SimpleNamespace(k=5.0), 3.0) == 30


W, TABLE, TARGETS = RNG.normal(size=3), RNG.normal(size=(12, 3)), RNG.normal(size=12)


A, B = RNG.normal(size=(2, 3, 3))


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
