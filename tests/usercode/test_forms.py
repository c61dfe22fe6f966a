"""Code as people write it. Each form is checked once right, and once with its gradient scaled by `k`."""

import copy
import random
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import gradparity as gp
from tests.support.installed import require

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(7, 3)), RNG.normal(size=7), RNG.normal(size=3)
FORMS = {}


def form(build):
    FORMS[build.__name__] = build
    return build


def cost(X, y, w, b):
    return np.mean((X.dot(w) + b - y) ** 2)


def slopes(X, y, w, b, k=1):
    r = 2 * k * (X @ w + b - y) / len(y)
    return X.T @ r, r.sum()


@form
def data_first(k):
    return gp.check(cost, lambda X, y, w, b: slopes(X, y, w, b, k), X, Y, W, 0.5)


@form
def returned_in_another_order(k):
    def gradient(x, y, w, b):
        dj_dw, dj_db = (k * np.mean((w * x + b - y) * factor) for factor in (x, 1))
        return dj_db, dj_dw

    return gp.check(lambda x, y, w, b: np.mean((w * x + b - y) ** 2) / 2, gradient, X[:, 0], Y, 0, 0)


@form
def another_signature(k):
    return gp.check(cost, lambda b, w, y, X: slopes(X, y, w, b, k), X, Y, W, 0.5, wrt=("w", "b"))


@form
def other_names(k):
    return gp.check(cost, lambda A, t, theta, c: slopes(A, t, theta, c, k), X, Y, W, b=0.5)


@form
def fewer_arguments(k):
    return gp.check(cost, lambda theta: slopes(X, Y, theta, 0.5, k)[0], X, Y, W, 0.5, wrt="w")


@form
def one_of_several_returned(k):
    return gp.check(cost, lambda X, y, w, b: slopes(X, y, w, b, k), X, Y, W, 0.5, wrt="b")


@form
def one_flat_vector(k):
    return gp.check(cost, lambda X, y, w, b: np.r_[slopes(X, y, w, b, k)], X, Y, W, 0.5, wrt=("w", "b"))


@form
def a_dict_of_gradients(k):
    return gp.check(cost, lambda X, y, w, b: dict(zip(("dw", "db"), slopes(X, y, w, b, k), strict=True)), X, Y, W, 0.5)


@form
def loss_first(k):
    return gp.check(lambda w, X, y: (cost(X, y, w, 0), slopes(X, y, w, 0, k)[0]), None, W, X, Y)


@form
def gradient_first(k):
    def propagate(w, b, X, Y):
        dw, db = slopes(X, Y, w, b, k)
        return {"dw": dw, "db": db}, cost(X, Y, w, b)

    return gp.check(propagate, None, W, 0.5, X, Y)


@form
def loss_with_a_tuple(k):
    return gp.check(lambda w, b: (cost(X, Y, w, b), slopes(X, Y, w, b, k)), None, W, 0.5)


@form
def gradient_returns_the_loss_too(k):
    return gp.check(cost, lambda X, y, w, b: (cost(X, y, w, b), *slopes(X, y, w, b, k)), X, Y, W, 0.5)


@form
def two_plain_numbers(k):
    return gp.check(lambda x: (x**3, 3 * k * x**2), None, 2)


@form
def a_function_each(k):
    return gp.check(lambda a, b: a * a * b, [lambda a, b: 2 * k * a * b, lambda a, b: k * a * a], 1, 2)


@form
def nested(k):
    Pair = namedtuple("Pair", "w b")

    def gradient(p):
        return {"layers": [Pair(*slopes(X, Y, *p["layers"][0], k))], "unused": 0.0}

    return gp.check(lambda p: cost(X, Y, *p["layers"][0]), gradient, {"unused": 1.0, "layers": [Pair(W, 0.5)]})


@form
def a_tuple_for_a_dict(k):
    return gp.check(lambda p: cost(X, Y, **p), lambda p: slopes(X, Y, **p, k=k), {"w": W, "b": 0.5})


@form
def a_reused_buffer(k):
    buffer = np.zeros(3)

    def gradient(w):
        print("computing")
        buffer[:] = slopes(X, Y, w, 0, k)[0]
        return buffer

    return gp.check(lambda w: cost(X, Y, w, 0), gradient, W)


@form
def float32(k):
    A, y = X.astype("f4"), Y.astype("f4")
    return gp.check(lambda w: cost(A, y, w, 0), lambda w: slopes(A, y, w, 0, k)[0], W.astype("f4"))


@form
def data_frames(k):
    return gp.check(cost, lambda X, y, w, b: slopes(X, y, w, b, k), pd.DataFrame(X), pd.Series(Y), W, 0.5)


class Dense:
    def __init__(self, k):
        self.W, self.b, self.k = np.outer(W, [1, 2]), np.zeros(2), k
        self.dW = np.ones((3, 2))  # left over from an earlier call

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dout):
        self.dW += self.k * self.x.T @ dout
        self.db = dout.sum(0)
        return dout @ self.W.T


@form
def a_layer(k):
    report = gp.check(Dense(k), None, X)
    assert set(report.errors) == {"W", "b", "x"}
    return report


@form
def a_layers_methods(k):
    layer = Dense(k)
    return gp.check(layer.forward, layer.backward, X, wrt="W", upstream=np.ones((7, 2)))


@form
def a_layer_that_updates_itself(k):
    class Learning(Dense):
        def backward(self, output_error, learning_rate):
            dx = output_error @ self.W.T
            self.W -= learning_rate * k * self.x.T @ output_error
            return dx

    return gp.check(Learning(k), None, X)


@form
def a_layer_that_stores_everything(k):
    class Tanh:
        def forward(self, inputs):
            self.output = np.tanh(inputs)

        def backward(self, dvalues):
            self.dinputs = k * dvalues * (1 - self.output**2)

    return gp.check(Tanh(), None, X)


@form
def forward_with_a_cache(k):
    def backward(dout, cache):
        x, w = cache
        return np.outer(dout, w), k * x.T @ dout

    return gp.check(lambda x, w: (x @ w, (x, w)), backward, X, W)


@form
def two_outputs(k):
    def backward(dnext_h, dnext_c, cache):
        return k * (dnext_h * np.cos(cache) + dnext_c.sum(0))

    return gp.check(lambda x: (np.sin(x), np.stack([x, x]), x), backward, W)


@form
def lists_of_parameters_and_gradients(k):
    class Masked:
        def __init__(self):
            self.params, self.grads = [np.outer(W, [1, 2]), np.zeros(2)], [np.zeros((3, 2)), np.zeros(2)]

        def forward(self, x):
            self.x, out = x, x @ self.params[0] + self.params[1]
            self.off = out <= 0
            out[self.off] = 0
            return out

        def backward(self, dout):
            dout[self.off] = 0
            self.grads[0][...], self.grads[1][...] = k * self.x.T @ dout, dout.sum(0)
            return dout @ self.params[0].T

    return gp.check(Masked(), None, X)


@form
def a_gradient_part_that_cannot_be_traced(k):
    def both(E, ids):
        g = np.zeros_like(E)
        np.add.at(g, ids, 2 * k * E[ids])
        return np.sum(E[ids] ** 2), g

    return gp.check(both, None, X, np.array([0, 1, 1]))


@form
def an_activation(k):
    return gp.check(np.tanh, lambda x: k / np.cosh(x) ** 2, W)


@form
def a_jacobian(k):
    def softmax(z):
        return np.exp(z) / np.exp(z).sum()

    return gp.check(softmax, lambda z: k * (np.diag(softmax(z)) - np.outer(softmax(z), softmax(z))), W)


class Model:
    def __init__(self, k):
        self.params, self.k, self.lr = {"w": W.copy(), "b": 0}, k, 0.01

    def loss(self, X, y):
        return cost(X, y, **self.params)

    def gradient(self, X, y):
        return dict(zip("wb", slopes(X, y, **self.params, k=self.k), strict=True))

    def step(self, X, y):
        for name, g in self.gradient(X, y).items():
            self.params[name] -= self.lr * g


@form
def a_model(k):
    return gp.check(Model(k), None, X, Y)


@form
def a_models_step(k):
    model = Model(k)
    return gp.check(model.loss, model.step, X, Y)


@form
def an_ignored_argument(k):
    model = Model(k)
    return gp.check(lambda w: model.loss(X, Y), lambda w: model.gradient(X, Y)["w"], model.params["w"])


@form
def a_step_that_returns(k):
    def update(X, y, w, b, learning_rate):
        dw, db = slopes(X, y, w, b, k)
        return w - learning_rate * dw, b - learning_rate * db

    return gp.check(cost, update, X, Y, W, 0.5)


@form
def a_step_in_place(k):
    def update(w):
        w -= 0.05 * slopes(X, Y, w, 0, k)[0]

    return gp.check(lambda w: cost(X, Y, w, 0), update, W, lr=0.05)


@form
def a_script_on_globals(k):
    scope = {"np": np, "X": X, "y": Y, "theta": W.copy(), "k": k}
    exec("loss = lambda: np.sum((X.dot(theta) - y) ** 2)\ngrad = lambda: 2 * k * X.T.dot(X.dot(theta) - y)", scope)
    return gp.check(scope["loss"], scope["grad"])


@pytest.mark.parametrize("name", FORMS)
def test_right_passes_and_scaled_fails(name, capsys):
    before = copy.deepcopy((X, Y, W))
    right, wrong = FORMS[name](1), FORMS[name](3)
    assert right.verdict == "correct", right
    assert "trace" in right.oracles or name == "data_frames", right
    assert wrong.verdict == "wrong", wrong
    assert {(cause.kind, round(cause.factor, 3)) for cause in wrong.causes} == {("factor", 3)}, wrong
    assert capsys.readouterr().out == ""
    assert all((a == b).all() for a, b in zip(before, (X, Y, W), strict=True))


def test_of_two_plain_numbers_the_value_comes_first_unless_a_name_says_otherwise():
    def named(x):
        dx, loss = 3 * x**2, x**3
        return dx, loss

    assert gp.check(named, None, 2.0).verdict == "correct"
    integrated = gp.check(lambda x: (x**2, x**3 / 3), None, 0.7)
    assert integrated.verdict == "wrong"
    assert "would be right under another reading, with result 2 of the function as the value" in str(integrated)
    assert "another reading" not in str(gp.check(lambda x: (np.sin(x), 2 * np.cos(x)), None, 2.0).notes)


def test_objects_and_random_state_end_as_they_began():
    layer, history, rng = Dense(1), [], np.random.default_rng(1)
    held = layer.W

    def forward(x):
        history.append(rng.random() + random.random() + np.random.rand())  # noqa: NPY002
        return layer.forward(x)

    def state():
        return copy.deepcopy((vars(layer), history, rng.bit_generator.state, random.getstate(), np.random.get_state()))  # noqa: NPY002

    before = state()
    assert gp.check(forward, layer.backward, X).ok
    np.testing.assert_equal(state(), before)
    assert layer.W is held


def test_threads_get_the_same_reports():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: str(a_layer(3)), range(8)))) == 1


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((lambda y, p: ((y - p) ** 2).sum(), lambda y, p: 2 * (p - y), W, W), {}, "Pass wrt='p' or wrt='y'"),
        ((cost, slopes, X, Y, W, 0), {"wrt": "ww"}, "Did you mean 'w'"),
        ((cost, slopes, X, Y), {}, "also needs w, b"),
        ((cost, slopes, X, Y, W, 0), {"reg": 1}, "takes reg"),
        ((lambda p: cost(X, Y, **p), lambda p: {"w": W}, {"w": W, "b": 0.5}), {}, "expected real values for b, w"),
        ((np.sum, W, W), {}, "must be the gradient function"),
        ((lambda w: w.sum(), None, W), {}, "returns only a loss"),
        ((lambda w: "small", np.sign, W), {}, "real number"),
        ((lambda w: w.sum(), lambda w: None, W), {}, "returns None"),
        ((lambda w: w.sum(), np.ones_like, np.array([1, np.nan])), {}, r"w\[1\] is NaN"),
        ((lambda w: w.sum(), np.ones_like, np.empty(0)), {}, "empty"),
        ((lambda w: 1.0, np.ones_like, "abc"), {}, "must be a real number"),
        ((np.sum, np.ones_like, W), {"backends": "jaxx"}, "Did you mean 'jax'"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(gp.InputError, match=message):
        gp.check(*arguments, **options)


def test_an_exception_shows_the_users_line():
    def gradient(w):
        return X @ X @ w

    with pytest.raises(gp.InputError, match=r"(?s)ValueError.*test_forms.py:\d+, in gradient\s+return X @ X @ w"):
        gp.check(lambda w: w.sum(), gradient, W)


@pytest.mark.parametrize("stored", ["dW", "grad_w", "weights_error", "gradWeight", "grad"])
def test_a_stored_gradient_is_found_by_its_shape(stored):
    class Layer:
        weights = None

        def forward(self, x):
            self.x = x
            return x @ self.weights

        def backward(self, dout):
            setattr(self, stored, -self.x.T @ dout)
            return dout @ self.weights.T

    layer = Layer()
    layer.weights = np.ones((3, 2))
    assert [(c.param, c.factor) for c in gp.check(layer, None, X).causes] == [("weights", -1)]


def test_a_parameter_with_no_gradient_is_named():
    class Forgetful(Dense):
        def backward(self, dout):
            self.dW = self.x.T @ dout
            return dout @ self.W.T

    assert "no gradient was found: b." in str(gp.check(Forgetful(1), None, X))


def test_a_global_is_not_mistaken_for_an_attribute():
    B = 7

    class Batched(Dense):
        def forward(self, x):
            return super().forward(x.reshape(B, -1))

    report = gp.check(Batched(1), None, X)
    assert (report.verdict, set(report.errors)) == ("correct", {"W", "b", "x"})


def test_a_step_is_checked_for_an_integer_start_and_a_layer_that_moves_late():
    class Net:
        def __init__(self):
            self.u, self.v, self.b, self.t, self.lr = W.copy(), 0.0, 0, 0, 0.01

        def loss(self):
            return cost(X, Y, self.u * self.v, self.b)

        def update(self):
            dw, db = slopes(X, Y, self.u * self.v, self.b)
            self.u, self.v = self.u + self.lr * dw * self.v, self.v - self.lr * dw @ self.u
            self.b, self.t = self.b + self.lr * db, self.t + 1

    net = Net()
    assert {(c.param, c.factor) for c in gp.check(net.loss, net.update).causes} == {("u", -1), ("b", -1)}


def test_a_named_gradient_does_not_hide_its_unnamed_neighbours():
    def backward(dout, cache):
        dw = cache[0].T @ dout
        return -np.outer(dout, cache[1]), dw

    assert [cause.param for cause in gp.check(lambda x, w: (x @ w, (x, w)), backward, X, W).causes] == ["x"]


def test_an_extra_result_is_named_as_not_checked():
    def both(X, y, w):
        loss, dw, state = cost(X, y, w, 0), slopes(X, y, w, 0)[0], np.ones(2)
        return loss, dw, state

    report = gp.check(both, None, X, Y, W)
    assert report.ok
    assert "no parameter was found for it: state" in str(report)


def test_compiled_code_keeps_working():
    require("numba")
    import numba

    loss = numba.njit(lambda w: np.sum(w**3))
    assert gp.check(loss, numba.njit(lambda w: 3 * w**2), W).verdict == "correct"
    assert gp.check(lambda w: loss(w), lambda w: w**2, W).causes[0].factor == pytest.approx(1 / 3)
    assert loss(np.ones(2)) == 2


@pytest.mark.parametrize("placeholder", [None, ..., "TODO"])
def test_an_unanswered_gradient_is_wrong(placeholder):
    def gradient(w, b):
        dw, db = placeholder, 2 * b
        return dw, db

    report = gp.check(lambda w, b: w**3 + b**2, gradient, 1.0, 2.0, fix=False)
    assert [(cause.kind, cause.param) for cause in report.causes] == [("missing", "w")]


@pytest.mark.parametrize(("factor", "verdict"), [(-2, "correct"), (-1, "wrong")])
@pytest.mark.parametrize("writer", ["loss", "gradient"])
def test_a_write_into_the_data_that_changes_nothing_at_the_given_point(writer, factor, verdict):
    def residual(X, y, w, writes):
        return np.subtract(y, X @ w, out=y) if writes else y - X @ w

    def loss(X, y, w):
        return np.sum(residual(X, y, w, writer == "loss") ** 2)

    def gradient(X, y, w):
        return factor * X.T @ residual(X, y, w, writer == "gradient")

    X = np.random.default_rng(0).normal(size=(9, 3))
    assert gp.check(loss, gradient, X, np.arange(9.0), np.zeros(3), fix=False).verdict == verdict
