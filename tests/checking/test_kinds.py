"""Every kind of derivative: it passes when right, and a wrong one is quoted as the code returned it."""

import re

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import gradparity as gp
from tests.support.opacity import both_oracles

RNG = np.random.default_rng(0)
A, SQUARE, W = RNG.normal(size=(5, 3)), RNG.normal(size=(3, 3)), RNG.normal(size=3)


def waves(w):
    return np.sin(A @ w)


def jacobian(w):
    return np.cos(A @ w)[:, None] * A


def spoiled(matrix, row, column):
    matrix = np.array(matrix)
    matrix[row, column] += 0.5
    return matrix


def quoted(report, what):
    given, true = re.search(rf"{what} is (\S+) and should be (\S+?)[;.]?(?: |$)", report.summary).groups()
    return float(given), float(true)


@both_oracles
@pytest.mark.parametrize(
    "form", [np.array, np.ndarray.tolist, scipy.sparse.csr_array, scipy.sparse.coo_matrix, aslinearoperator]
)
def test_a_jacobian_in_any_form(wrap, form):
    right = gp.check(wrap(waves), lambda w: form(jacobian(w)), W)
    assert (right.verdict, right.derivative, right.wrt) == ("correct", "jacobian", ("w",))
    wrong = gp.check(wrap(waves), lambda w: form(spoiled(jacobian(w), 3, 1)), W)
    true = jacobian(W)[3, 1]
    assert quoted(wrong, r"row 3, column 1 \(by w\[1\]\)") == pytest.approx((true + 0.5, true), rel=1e-3)


def test_the_expected_jacobian_is_the_matrix():
    np.testing.assert_allclose(gp.check(waves, lambda w: 2 * jacobian(w), W).expected, jacobian(W), rtol=1e-12)


@pytest.mark.parametrize("matrix", [A, SQUARE], ids=["tall", "square"])
def test_a_transposed_jacobian_is_named(matrix):
    report = gp.check(lambda w: matrix @ np.sin(w), lambda w: (matrix * np.cos(w)).T, W)
    assert [cause.kind for cause in report.causes] == ["transposed"], report


def test_a_row_of_tiny_outputs_is_not_drowned():
    units = np.array([1, 1, 1e-13, 1, 1])
    assert gp.check(lambda w: units * waves(w), lambda w: units[:, None] * jacobian(w), W).verdict == "correct"
    assert not gp.check(lambda w: units * waves(w), lambda w: units[:, None] * spoiled(jacobian(w), 2, 0), W).ok


def test_one_jacobian_for_several_numbers_as_curve_fit_takes():
    def columns(t, a, k):
        return np.c_[np.exp(-k * t), -a * t * np.exp(-k * t)]

    arguments = np.linspace(0, 2, 7), 1.5, 0.4
    report = gp.check(lambda t, a, k: a * np.exp(-k * t), columns, *arguments)
    assert (report.verdict, report.wrt) == ("correct", ("a", "k"))
    report = gp.check(lambda t, a, k: a * np.exp(-k * t), lambda t, a, k: spoiled(columns(t, a, k), 4, 1), *arguments)
    assert "row 4, column 1 (by k)" in report.summary


def test_a_large_sparse_jacobian_stays_sparse():
    def bands(x):
        return scipy.sparse.diags_array([x[1:], x[:-1]], offsets=[0, 1], shape=(len(x) - 1, len(x)))

    x = RNG.normal(size=200_000)
    assert gp.check(lambda x: x[:-1] * x[1:], bands, x).verdict == "correct"


def test_an_operator_must_agree_with_itself():
    def operator(w, left=1):
        return LinearOperator((5, 3), lambda v: jacobian(w) @ v, lambda u: left * jacobian(w).T @ u)

    assert gp.check(waves, lambda w: LinearOperator((5, 3), lambda v: jacobian(w) @ v), W).verdict == "correct"
    assert gp.check(waves, lambda w: operator(w, left=2), W).verdict == "wrong"


@both_oracles
def test_a_hessian(wrap):
    right = gp.check(wrap(rosen), rosen_hess, W)
    assert (right.verdict, right.derivative) == ("correct", "hessian")
    wrong = gp.check(wrap(rosen), lambda x: spoiled(rosen_hess(x), 0, 1), W)
    assert "The Hessian is not symmetric" in wrong.summary
    true = rosen_hess(W)[0, 1]
    assert quoted(wrong, r"row 0, column 1 \(by \w\[1\]\)") == pytest.approx((true + 0.5, true), rel=1e-3)
    assert gp.check(wrap(rosen), lambda x: rosen_hess(x) / 2, W).causes[0].factor == pytest.approx(0.5, rel=1e-4)


def test_a_second_derivative_of_one_number_must_be_stated():
    assert gp.check(np.sin, lambda x: -np.sin(x), 0.3, derivative="hessian").verdict == "correct"
    assert not gp.check(np.sin, lambda x: -np.sin(x), 0.3, derivative="gradient").ok


@both_oracles
@pytest.mark.parametrize("size", [3, 300])
def test_products_with_a_vector(wrap, size):
    x, M = np.linspace(-1, 1.3, size), np.random.default_rng(size).normal(size=(size, size))

    def verdict(f, d, derivative):
        return gp.check(wrap(f), d, x, derivative=derivative).verdict

    assert verdict(lambda x: M @ np.sin(x), lambda x, v: M @ (np.cos(x) * v), "jvp") == "correct"
    assert verdict(lambda x: M @ np.sin(x), lambda x, v: np.cos(x) * (M.T @ v), "vjp") == "correct"
    assert verdict(lambda x: M @ np.sin(x), lambda x, v: M @ (np.cos(x) * v * (x < x.max())), "jvp") == "wrong"
    assert verdict(lambda x: M @ np.sin(x), lambda x, v: M @ (np.cos(x) * np.abs(v)), "jvp") == "wrong"
    assert verdict(rosen, lambda x, v: rosen_der(x) @ v, "jvp") == "correct"
    if size < 100:
        assert verdict(rosen, rosen_hess_prod, "hvp") == "correct"
        assert verdict(rosen, lambda x, v: rosen_hess_prod(x, v) + v, "hvp") == "wrong"


def test_forward_and_reverse_mode_are_told_apart():
    def f(x):
        return SQUARE @ np.sin(x)

    def transposed(x, v):
        return np.cos(x) * (SQUARE.T @ v)

    with pytest.raises(gp.InputError, match="Pass derivative='jvp' or derivative='vjp'"):
        gp.check(f, transposed, W)
    report = gp.check(f, transposed, W, derivative="jvp")
    assert report.causes[0].kind == "transposed"
    assert "would be right under another reading, with derivative='vjp'" in str(report)


def test_a_wrong_product_is_quoted_for_a_direction_that_can_be_typed():
    report = gp.check(waves, lambda w, v: spoiled(jacobian(w), 4, 2) @ v, W)
    true = jacobian(W)[4, 2]
    what = r"for v = 1 at w\[2\] and 0 elsewhere, entry 4 of the product"
    assert quoted(report, what) == pytest.approx((true + 0.5, true), rel=1e-3)


def test_a_direction_passed_by_name():
    assert gp.check(rosen_der, rosen_hess_prod, W, p=W[::-1]).verdict == "correct"


def test_a_direction_for_each_parameter():
    def tangent(x, M, dx, dM):
        return M @ dx + dM @ x

    assert gp.check(lambda x, M: M @ x, tangent, W, A).wrt == ("x", "M")
    assert gp.check(lambda x, M: M @ x, lambda x, M, dx, dM: M @ dx, W, A).verdict == "wrong"


@both_oracles
def test_an_activation_is_quoted_without_our_weights(wrap):
    z = np.linspace(-2, 2, 12)
    report = gp.check(wrap(np.tanh), lambda z: 1 / (1 + z**2), z)
    for i, given, true in re.findall(r"\[(\d+)\] is (\S+) and should be (\S+\d)", report.summary) or [None]:
        assert (float(given), float(true)) == pytest.approx((1 / (1 + z[int(i)] ** 2), np.cosh(z[int(i)]) ** -2), 1e-3)


def test_a_mask_or_a_constant_is_an_elementwise_slope():
    assert gp.check(lambda z: np.maximum(z, 0), lambda z: z > 0, A).verdict == "correct"
    assert gp.check(lambda z: 3 * z, lambda z: 3, A).verdict == "correct"


class Cell:
    def __init__(self, weight_of_second=1):
        self.k = weight_of_second

    def forward(self, x, memory):
        kept = 0.5 * memory + x
        self.shown = np.tanh(kept)
        return self.shown, kept

    def backward(self, d_shown, d_kept):
        total = d_shown * (1 - self.shown**2) + (d_kept if self.k else 0)
        return total, 0.5 * total


def test_a_layer_with_two_outputs():
    assert gp.check(Cell(), None, A, A[::-1]).verdict == "correct"
    assert gp.check(Cell(0), None, A, A[::-1]).verdict == "wrong"


@pytest.mark.parametrize(("k", "verdict"), [(1, "correct"), (0, "wrong")])
@pytest.mark.parametrize(
    ("forward", "backward"),
    [
        (lambda x: (np.sin(x), x.sum(0), (x,)), lambda k: lambda dh, dc, c: dh * np.cos(c[0]) + k * dc),
        (lambda x: (np.sin(x), x.sum(0), (x,)), lambda k: lambda d, c: d[0] * np.cos(c[0]) + k * d[1]),
        (lambda x: ((np.sin(x), x.sum(0)), x), lambda k: lambda d, c: d[0] * np.cos(c) + k * d[1]),
        (lambda x: ({"h": np.sin(x), "c": x.sum(0)}, x), lambda k: lambda d, c: d["h"] * np.cos(c) + k * d["c"]),
        (lambda x: {"h": np.sin(x), "c": x.sum(0)}, lambda k: lambda x, d: d["h"] * np.cos(x) + k * d["c"]),
    ],
)
def test_outputs_however_they_are_packed(forward, backward, k, verdict):
    assert gp.check(forward, backward(k), A).verdict == verdict


def test_an_output_that_goes_unchecked_is_named():
    report = gp.check(lambda x: (np.sin(x), x.sum(0)), lambda dout, x: dout * np.cos(x), A)
    assert report.ok
    assert "Not checked, as no derivative of it is given: result 2 of the function." in report.notes


@pytest.mark.parametrize(("uses_upstream", "verdict"), [(True, "correct"), (False, "wrong")])
def test_a_single_output_gets_a_random_upstream_too(uses_upstream, verdict):
    class Multiply:
        def forward(self, x, y):
            self.x, self.y = x, y
            return x * y

        def backward(self, dout=1):
            g = dout if uses_upstream else 1
            return g * self.y, g * self.x

    assert gp.check(Multiply(), None, 3.0, -4.0).verdict == verdict


def affine(x, w, b):
    return x @ w + b, (x, w)


def test_an_upstream_has_the_outputs_own_shape():
    def backward(dout, cache):
        assert dout.shape == (1, 1)
        return dout @ cache[1].T, cache[0].T @ dout, dout.sum(0)

    assert gp.check(affine, backward, W[None], W[:, None], np.zeros(1)).verdict == "correct"


def test_a_gradient_left_as_none_is_wrong():
    class Dense:
        def __init__(self):
            self.W, self.b, self.dW, self.db = SQUARE, np.ones(3), None, None

        def forward(self, x):
            self.x = x
            return x @ self.W + self.b

        def backward(self, dout):
            self.dW = self.x.T @ dout
            return dout @ self.W.T

    returned = gp.check(affine, lambda dout, cache: (dout @ cache[1].T, cache[0].T @ dout, None), A, SQUARE, W)
    for report in (returned, gp.check(Dense(), None, A)):
        assert [(cause.kind, cause.param) for cause in report.causes] == [("missing", "b")], report
    assert gp.check(Dense(), None, A, wrt=("W", "x")).ok


def test_a_cause_in_a_jacobian_owes_nothing_to_our_weights():
    def rates(y):
        return np.array([-0.04 * y[0] + 1e4 * y[1] * y[2], 0.04 * y[0] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2])

    def jacobian(y):
        return np.array([[-0.04, 1e4 * y[2], 1e4 * y[1]], [0, -6e7 * y[1], 0], [0, 6e7 * y[1], 0]])

    (cause,) = gp.check(rates, jacobian, np.array([1.0, 0, 0])).causes
    assert cause.message.startswith("In the Jacobian, the term `0.04 * y[0]`")


def test_a_dropped_direction_is_no_flipped_sign():
    report = gp.check(lambda x, y: np.sin(x) * y, lambda x, y, dx, dy: np.cos(x) * y * dx, np.ones(4), np.ones(4))
    assert [(cause.param, cause.factor) for cause in report.causes] == [("y", 0)]


@pytest.mark.parametrize("seed", range(4))
def test_a_missing_large_term_does_not_make_the_other_gradients_look_wrong(seed):
    def cell(x, h, U):
        z = 1 / (1 + np.exp(-x @ U))
        return (z * h + (1 - z) * np.tanh(h)) ** 2

    def backward(dout, x, h, U):
        z = 1 / (1 + np.exp(-x @ U))
        t = 2 * dout * (z * h + (1 - z) * np.tanh(h))
        a = t * (h - np.tanh(h)) * z * (1 - z)
        return a @ U.T, t * (1 - z) * (1 - np.tanh(h) ** 2), x.T @ a

    report = gp.check(cell, backward, *np.random.default_rng(seed).normal(size=(3, 3, 3)))
    assert [cause.param for cause in report.causes] == ["h"]
