"""What a call is taken to mean: stated, inferred, asked for, and always reported."""

import dataclasses
import json

import numpy as np
import pytest

import gradparity as gp
from tests.support.processes import cli

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(12, 3)), RNG.normal(size=12), RNG.normal(size=3)
UNIT = W / np.linalg.norm(W)


def half_squared(a, y):
    return 0.5 * np.sum((a - y) ** 2)


def test_a_reading_is_not_chosen_because_it_passes():
    def flipped(a, y):
        return y - a

    with pytest.raises(gp.InputError, match="Pass wrt='a' or wrt='y'"):
        gp.check(half_squared, flipped, W, W + 1)
    report = gp.check(half_squared, flipped, W, W + 1, wrt="a")
    assert (report.verdict, report.causes[0].factor) == ("wrong", -1)
    assert "It would be right under another reading, with wrt='y'." in report.notes


def test_readings_that_agree_give_their_verdict():
    report = gp.check(half_squared, lambda a, y: 2 * (a - y), W, W + 1)
    assert report.verdict == "wrong"
    assert any(note.startswith("The verdict is the same with wrt=") for note in report.notes)


def test_the_report_states_the_reading_and_what_was_held_fixed():
    def loss(w, b, X, y):
        return np.mean((X @ w + b - y) ** 2)

    def gradient(w, b, X, y):
        return 2 * X.T @ (X @ w + b - y) / len(y)

    report = gp.check(loss, gradient, W, 0.5, X, Y)
    assert (report.derivative, report.wrt) == ("gradient", ("w",))
    assert "Read as: `gradient` is the gradient of `loss` with respect to w." in str(report)
    assert "Not checked, and held fixed: b, X and y." in report.notes
    assert json.loads(json.dumps(report.to_dict()))["reading"] == report.reading


@pytest.mark.parametrize("stated", [{}, {"wrt": ("x", "y")}])
def test_gradients_come_in_order_and_an_expression_has_no_name(stated):
    def product_rule(x, y):
        return y, x

    def swapped(x, y):
        return y**2 * 3, x * 2

    assert gp.check(lambda x, y: x * y, product_rule, 3.0, -4.0, **stated).verdict == "correct"
    report = gp.check(lambda x, y: x**2 + y**3, swapped, 3.0, -4.0, **stated)
    assert report.verdict == "wrong"
    assert "It would be right under another reading, with wrt=('y', 'x')." in report.notes


def test_names_that_go_against_the_order_do_not_accuse():
    def misnamed(x, y):
        dy, dx = 2 * x, 3 * y**2
        return dy, dx

    with pytest.raises(gp.InputError, match="more than one way"):
        gp.check(lambda x, y: x**2 + y**3, misnamed, 3.0, -4.0)
    assert gp.check(lambda x, y: x**2 + y**3, misnamed, 3.0, -4.0, wrt=("x", "y"), derivative="gradient").ok


def test_the_left_operand_of_a_product_is_no_name():
    def gradient(x, A):
        return A @ x

    assert gp.check(lambda x, A: 0.5 * x @ A @ x, gradient, np.ones(2), np.array([[2.0, 1], [1, 3]])).ok


def test_the_prediction_varies():
    def loss(y, y_pred):
        return np.sum((y - y_pred) ** 2)

    assert gp.check(loss, lambda y, y_pred: 2 * (y_pred - y), W, W + 1).verdict == "correct"
    assert gp.check(loss, lambda y, y_pred: 2 * (y - y_pred), W, W + 1).verdict == "wrong"


def test_a_name_does_not_make_a_step():
    alpha = eta = 0.3

    def gradient(w, X, t):
        return X.T @ (X @ w - t) / len(t) + alpha * eta * w

    assert gp.check(lambda w, X, t: np.mean((X @ w - t) ** 2) / 2 + 0.045 * w @ w, gradient, W, X, Y).ok


def test_as_many_outputs_as_parameters():
    arguments = lambda w: (X[:3] @ w - Y[:3]) ** 2, lambda w: 2 * X[:3].T @ (X[:3] @ w - Y[:3]), W
    with pytest.raises(gp.InputError, match="derivative='elementwise' or derivative='gradient'"):
        gp.check(*arguments)
    assert gp.check(*arguments, derivative="gradient").verdict == "correct"


def test_stored_gradients_outrank_the_returned_one_of_the_input():
    class Mix:
        def __init__(self, M):
            self.params, self.grads = [M], [np.zeros_like(M)]

        def forward(self, x):
            self.seen = x
            return x @ self.params[0]

        def backward(self, dout):
            self.grads[0][...] = self.seen.T @ dout
            return dout @ self.params[0].T

    assert gp.check(Mix(X[:3, :2]), None, X, wrt="params").verdict == "correct"


def test_a_grid_spacing_is_no_gradient():
    class Difference:
        dx = None

        def forward(self, x):
            return np.diff(x) / self.dx

        def backward(self, dout):
            return -np.diff(np.r_[0, dout, 0]) / self.dx

    layer = Difference()
    layer.dx = 0.1
    assert gp.check(layer, None, Y).verdict == "correct"


def test_a_jacobian_as_a_method():
    class Decay:
        def __init__(self):
            self.t, self.seen = np.linspace(0, 1, 7), np.linspace(1, 0.3, 7)

        def residuals(self, p):
            return p[0] * np.exp(-p[1] * self.t) - self.seen

        def jacobian(self, p):
            return np.c_[np.exp(-p[1] * self.t), -p[0] * self.t * np.exp(-p[1] * self.t)]

    fit = Decay()
    assert gp.check(fit.residuals, fit.jacobian, np.array([1.0, 0.5])).verdict == "correct"


@dataclasses.dataclass(frozen=True)
class Params:
    w: np.ndarray
    b: float
    name: str = "line"
    epochs: int = 3


class Cube:
    def __init__(self, k):
        self.k = k

    def forward_pass(self, x):
        self.x = x
        return x**3

    def backward_pass(self, dout):
        return 3 * self.k * self.x**2 * dout


class Late:
    def __init__(self, k, draw):
        self.k, self.draw, self.W, self.ready = k, draw, None, False

    def forward(self, x):
        if not self.ready:
            self.W, self.ready = self.draw((x.shape[1], 2)), True
        self.x = x
        return x @ self.W

    def backward(self, dout):
        self.dW = self.k * self.x.T @ dout
        return dout @ self.W.T


class Dropout:
    def __init__(self, k):
        self.k = k

    def forward(self, x):
        self.keep = np.random.random(x.shape) < 0.7  # noqa: NPY002
        return x * self.keep

    def backward(self, dout):
        return self.k * dout * self.keep


def line(p):
    return np.sum((X @ p.w + p.b - Y) ** 2)


def slopes(p, k):
    return 2 * k * X.T @ (X @ p.w + p.b - Y), 2 * k * np.sum(X @ p.w + p.b - Y)


def mask():
    return np.random.random(12) < 0.5  # noqa: NPY002


def spring(r, k):
    return -4 * k * (2 - r @ r) * r if r @ r < 2 else 0


FORMS = {
    "a dataclass": lambda k: (line, lambda p: Params(*slopes(p, k)), Params(W, 0.5)),
    "a tuple for a dataclass": lambda k: (line, lambda p: slopes(p, k), Params(W, 0.5)),
    "forward_pass": lambda k: (Cube(k), None, X),
    "weights drawn on first use": lambda k: (Late(k, np.random.standard_normal), None, X),
    "from a fresh generator": lambda k: (Late(k, lambda shape: np.random.default_rng().normal(size=shape)), None, X),
    "from a seeded one": lambda k: (Late(k, lambda shape: np.random.default_rng(1).normal(size=shape)), None, X),
    "dropout": lambda k: (Dropout(k), None, X),
    "one mask drawn twice": lambda k: (lambda w: mask() @ X @ w, lambda w: k * mask() @ X, W),
    "a plain 0": lambda k: (lambda r: (2 - r @ r) ** 2 if r @ r < 2 else 0.0, lambda r: spring(r, k), W / 4),
    "a plain 0 at the start": lambda k: (lambda r: max(2 - r @ r, 0) ** 2, lambda r: spring(r, k), UNIT * 1.5),
}


@pytest.mark.parametrize("name", FORMS)
def test_ordinary_forms(name):
    assert gp.check(*FORMS[name](1)).verdict == "correct"
    assert {(cause.kind, cause.factor) for cause in gp.check(*FORMS[name](7)).causes} == {("factor", 7)}


def test_a_backward_pass_that_draws_a_new_mask_is_wrong():
    class Forgetful(Dropout):
        def backward(self, dout):
            return dout * (np.random.random(dout.shape) < 0.7)  # noqa: NPY002

    assert gp.check(Forgetful(1), None, X).verdict == "wrong"


def test_a_cache_made_on_first_use_is_no_weight():
    class Model:
        def __init__(self):
            self.w, self.z = W.copy(), None

        def loss(self):
            self.z = X @ self.w if self.z is None else self.z
            return np.sum(self.z**2)

        def gradient(self):
            return 2 * X.T @ self.z

    assert gp.check(Model(), None).verdict == "correct"


class Regression:
    def __init__(self):
        self.w, self.lr = np.zeros(3), 0.01

    def cost(self, X, y):
        return np.sum((X @ self.w - y) ** 2)

    def fit(self, X, y):
        for _ in range(20):
            self.w -= self.lr * 2 * X.T @ (X @ self.w - y)


def descend(X, y, w, alpha):
    for _ in range(20):
        w = w - alpha * 2 * X.T @ (X @ w - y)
    return w


@pytest.mark.parametrize(
    "arguments",
    [
        lambda model: (model, None, X, Y),
        lambda model: (model.fit, None, X, Y),
        lambda model: (model.cost, model.fit, X, Y),
        lambda model: (lambda X, y, w: np.sum((X @ w - y) ** 2), descend, X, Y, W, 0.01),
    ],
)
def test_a_training_loop_is_told_what_to_pass(arguments):
    with pytest.raises(gp.InputError, match=r"A whole training loop cannot be checked.*gp.check\(loss, gradient"):
        gp.check(*arguments(Regression()))


def test_updating_in_turn_is_a_mistake_and_no_loop():
    def update(a, b, lr):
        a = a - lr * 2 * a * b**2
        return a, b - lr * 2 * a**2 * b

    assert [cause.param for cause in gp.check(lambda a, b: (a * b) ** 2, update, 1.0, 2.0).causes] == ["b"]


def test_a_missing_argument_is_asked_for_and_not_taken_for_an_upstream():
    with pytest.raises(gp.InputError, match=r"by name \(penalty=...\)"):
        gp.check(lambda w: np.sum(w**3), lambda w, penalty: 3 * w**2 + penalty * w, W)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derivative": "jacobain"}, "Did you mean 'jacobian'"),
        ({"derivative": "step"}, "Pass the rate"),
        ({"domain": "positive"}, "domain maps parameters"),
        ({"domain": {"q": "positive"}}, "Unknown parameter in domain"),
        ({"domain": {"w": "postive"}}, "Did you mean 'positive'"),
        ({"domain": {"w": (3, 1)}}, r"a pair \(low, high\)"),
        ({"domain": {"w": "symmetric"}}, "not in the domain"),
        ({"domain": {"w": (5, 6)}}, "not in the domain"),
    ],
)
def test_bad_keywords(options, message):
    with pytest.raises(gp.InputError, match=message):
        gp.check(lambda w: w @ w, lambda w: 2 * w, W, **options)


def test_the_keywords_on_the_command_line(tmp_path):
    source = "w = np.ones(2)\ndef loss(w): return np.sum(abs(w) ** 3)\ndef hess(w): return np.diag(6 * w)"
    (path := tmp_path / "mine.py").write_text(f"import numpy as np\n{source}")
    assert cli("check", path, "--backends=none").returncode == 1
    done = cli("check", path, "--backends=none", "--derivative=hessian", "--domain=w=0,9", "--json")
    assert (done.returncode, json.loads(done.stdout)["derivative"]) == (0, "hessian")
    assert cli("check", path, "--domain=w").returncode == 2


@pytest.mark.parametrize("stated", [{}, {"wrt": ("x", "h"), "derivative": "vjp"}])
def test_two_outputs_of_one_shape_and_one_upstream(stated):
    def forward(x, h):
        a = np.tanh(x * h)
        return a, a**2, (a, x, h)

    def backward(da, cache):
        a, x, h = cache
        dx, dh = da * (1 - a**2) * h, da * (1 - a**2) * x
        return dx, dh

    report = gp.check(forward, backward, X, X + 1, **stated)
    assert report.verdict == "correct"
    assert "Not checked, as no derivative of it is given: result 2 of the function." in report.notes


@pytest.mark.parametrize(("factor", "verdict"), [(1, "correct"), (2, "wrong")])
def test_a_cell_that_uses_some_of_the_networks_weights(factor, verdict):
    def forward(x, weights):
        return x @ weights["U"], (x, weights)

    def backward(dout, cache):
        x, weights = cache
        return {"dU": factor * x.T @ dout, "dx": dout @ weights["U"].T}

    report = gp.check(forward, backward, X[:3], {"V": X[3:6], "U": X[6:9]})
    assert (report.verdict, set(report.wrt)) == (verdict, {"x", "weights.U"})
    assert "Not checked, and held fixed: weights.V." in report.notes


def test_a_returned_state_is_not_taken_for_a_gradient():
    U = X[:3].copy()

    def unrolled(h):
        states = [np.tanh(U @ h)]
        dU = np.outer(1 - states[0] ** 2, h)
        loss = states[0].sum()
        return loss, dU, states[-1]

    with pytest.raises(gp.InputError, match="wrt='U'"):
        gp.check(unrolled, None, W)
    assert gp.check(unrolled, None, W, wrt="U").verdict == "correct"


def test_a_loss_layer_whose_backward_takes_the_prediction():
    class Stores:
        def forward(self, y_pred, y_true):
            return np.mean((y_true - y_pred) ** 2)

        def backward(self, dvalues, y_true):
            self.dinputs = 2 * (dvalues - y_true) / dvalues.size

    class Returns(Stores):
        def backward(self, dvalues, y_true):
            return 2 * (dvalues - y_true) / dvalues.size

    assert gp.check(Stores(), None, X, X**2, wrt="y_pred", derivative="gradient").verdict == "correct"
    with pytest.raises(gp.InputError, match="derivative='gradient'"):
        gp.check(Returns(), None, X, X**2)


def test_a_saved_value_is_not_taken_for_a_rate():
    def forward(x, U):
        z = x @ U
        return np.tanh(z), z

    def backward(dout, x, U, z):
        dz = dout / np.cosh(z) ** 2
        return dz @ U.T, x.T @ dz

    assert gp.check(forward, backward, X[:2], X[:4].T).verdict == "correct"


class Square:
    """Its input has the shape of its weights, which it makes on first use."""

    U = None

    def forward(self, x):
        if self.U is None:
            self.U = np.eye(3) + 0.5
        self.x = x
        return x @ self.U


def test_weights_made_on_first_use_are_put_back_between_calls():
    class Storing(Square):
        def backward(self, dout):
            self.dU = self.x.T @ dout
            return dout @ self.U.T

    report = gp.check(Storing(), None, X[:3])
    assert (report.verdict, report.wrt) == ("correct", ("U", "x"))


def test_what_an_updating_layer_returns_belongs_to_its_input():
    class Updating(Square):
        def backward(self, dout, lr):
            passed_on = dout @ self.U.T
            self.U -= lr * self.x.T @ dout
            return passed_on

    assert gp.check(Updating(), None, X[:3], lr=0.1).wrt == ("U", "x")


def test_a_forgotten_return_is_wrong_if_it_was_asked_for():
    class Forgetful(Square):
        def backward(self, dout):
            self.dU = self.x.T @ dout

    report = gp.check(Forgetful(), None, X, wrt=("x", "U"))
    assert [(cause.kind, cause.param) for cause in report.causes] == [("missing", "x")]


@pytest.mark.parametrize("stated", [{}, {"wrt": "w"}, {"wrt": "w", "derivative": "gradient"}])
@pytest.mark.parametrize("in_a_loop", [False, True])
@pytest.mark.parametrize(("factor", "verdict"), [(2, "correct"), (1, "wrong")])
def test_a_stored_gradient_has_one_verdict_whatever_is_stated(stated, in_a_loop, factor, verdict):
    class Model:
        w = np.array([0.5, -1.0])

        def loss(self, X, y):
            return np.sum((X @ self.w - y) ** 2)

        def backward(self, X, y):
            self.dw = np.zeros(2)
            for rows in [[i] for i in range(len(X))] if in_a_loop else [slice(None)]:
                self.dw += factor * X[rows].T @ (X[rows] @ self.w - y[rows])

    rng, model = np.random.default_rng(0), Model()
    model.w = model.w.copy()
    report = gp.check(model.loss, model.backward, rng.normal(size=(5, 2)), rng.normal(size=5), **stated)
    assert (report.verdict, report.derivative) == (verdict, "gradient")
