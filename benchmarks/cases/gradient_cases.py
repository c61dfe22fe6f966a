"""Hand-derived gradients of the kinds that people get wrong, and right ones that checkers reject.

Each entry of CASES has name, loss, grad, params, correct, kind and note (what a user should be told).
correct=True means grad is the derivative of loss, or a valid subgradient at a kink.
The labels are model-labelled, and each was confirmed against a separate float64 JAX rewrite.
"""

import math
import zlib

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

CASES = []


def case(correct, kind):
    def register(build):
        name = build.__name__
        scope = build(np.random.default_rng(zlib.crc32(name.encode())))
        code = {key: scope[key] for key in ("loss", "grad", "params")}
        note = " ".join(build.__doc__.split())
        CASES.append({"name": name, **code, "correct": correct, "kind": kind, "note": note})
        return build

    return register


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def regression(rng, n, d):
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) + 0.5 * rng.normal(size=n)


def binary(rng, n, d):
    X, t = regression(rng, n, d)
    return X, (t > 0).astype(float)


def multiclass(rng, n, d, k):
    return rng.normal(size=(n, d)), rng.permutation(np.arange(n) % k)


@case(False, "sum-vs-mean")
def mean_of_a_dot_product(rng):
    """Gradient is n=12 times the true one: the loss is a mean, the gradient a sum."""
    hours = rng.uniform(0, 4, 12)
    score = 1.5 * hours + 0.3 + 0.1 * rng.normal(size=12)

    def loss(p):
        slope, offset = p
        return np.mean((slope * hours + offset - score) ** 2)

    def grad(p):
        slope, offset = p
        miss = slope * hours + offset - score
        return np.mean(2 * miss.dot(hours)), np.mean(2 * miss.sum())

    params = (0.4, -0.2)
    return locals()


@case(False, "factor-2")
def square_without_the_two(rng):
    """Gradient is half the true one: the 2 from differentiating the square is missing."""
    X, y = regression(rng, 30, 4)
    loss = lambda w: np.square(X @ w - y).mean()
    grad = lambda w: X.T @ (X @ w - y) / len(y)
    params = rng.normal(size=4)
    return locals()


@case(False, "sign-flip")
def residual_the_other_way(rng):
    """Gradient is the negative of the true one."""
    points = [(float(a), float(2 * a - 1 + e)) for a, e in rng.normal(size=(9, 2))]

    def loss(p):
        return sum((p[0] + p[1] * a - t) ** 2 for a, t in points)

    def grad(p):
        out = [0.0, 0.0]
        for a, t in points:
            gap = t - (p[0] + p[1] * a)
            out[0] += 2 * gap
            out[1] += 2 * gap * a
        return out

    params = [0.5, 0.25]
    return locals()


@case(False, "tiny-scale-sum-vs-mean")
def micro_units(rng):
    """Gradient is n=25 times the true one, but all entries are below 1e-7."""
    X, y = (1e-5 * a for a in regression(rng, 25, 3))
    loss = lambda w: 0.5 * np.mean((X @ w - y) ** 2)
    grad = lambda w: (X @ w - y) @ X
    params = rng.normal(size=3)
    return locals()


@case(False, "regulariser-factor-2")
def svm_half_penalty(rng):
    """The error is -reg*W: the L2 term needs a factor 2 (reg=0.05)."""
    X, y = multiclass(rng, 15, 4, 3)

    def hinge_and_slope(W, X, y, reg):
        total, dW = 0.0, np.zeros_like(W)
        for row, label in zip(X, y):
            s = row.dot(W)
            for c in range(W.shape[1]):
                if c != label and 1 + s[c] > s[label]:
                    total += 1 + s[c] - s[label]
                    dW[:, c] += row
                    dW[:, label] -= row
        return total / len(y) + reg * (W**2).sum(), dW / len(y) + reg * W

    loss = lambda W: hinge_and_slope(W, X, y, 0.05)[0]
    grad = lambda W: hinge_and_slope(W, X, y, 0.05)[1]
    params = 0.3 * rng.normal(size=(4, 3))
    return locals()


@case(False, "hidden-at-zero-init")
def bias_penalty_hidden_by_zero_bias(rng):
    """Right at b=0, wrong for any other b: the loss penalises b, the gradient does not."""
    X, y = multiclass(rng, 24, 4, 3)
    T = np.eye(3)[y]

    def loss(p):
        z = X @ p["W"] + p["b"]
        return np.mean(logsumexp(z, axis=1) - (z * T).sum(1)) + 0.1 * sum((v**2).sum() for v in p.values())

    def grad(p):
        dz = (softmax(X @ p["W"] + p["b"], axis=1) - T) / 24
        return {"W": X.T @ dz + 0.2 * p["W"], "b": dz.sum(0)}

    params = {"W": 0.5 * rng.normal(size=(4, 3)), "b": np.zeros(3)}
    witness = {"W": params["W"].copy(), "b": np.array([0.3, -0.2, 0.1])}
    return locals()


@case(False, "invalid-subgradient")
def lasso_freezes_zero_weights(rng):
    """w[1] sits on a kink, but 0 is outside its subgradient interval: the data term was masked too."""
    X = rng.normal(size=(30, 3))
    y = X @ np.array([1.0, 2.0, -1.0])
    loss = lambda w: 0.5 * np.mean((X @ w - y) ** 2) + 0.1 * np.abs(w).sum()
    grad = lambda w: (w != 0) * (X.T @ (X @ w - y) / 30 + 0.1 * np.sign(w))
    params = np.array([0.5, 0.0, -0.3])
    return locals()


@case(False, "bias-summed-over-all-axes")
def softmax_bias_is_one_number(rng):
    """db is one number (about 0) where 3 are needed: the sum has no axis=0. dW is right."""
    X, y = multiclass(rng, 21, 2, 3)
    T = np.eye(3)[y]

    def loss(p):
        W, b = p
        return -np.sum(T * np.log(softmax(X @ W.T + b, axis=1)))

    def grad(p):
        W, b = p
        gap = softmax(X @ W.T + b, axis=1) - T
        return gap.T @ X, gap.sum()

    params = (rng.normal(size=(3, 2)), rng.normal(size=3))
    return locals()


@case(False, "broadcast-n-by-n")
def column_minus_flat_targets(rng):
    """The LOSS subtracts (n,) from (n,1) and averages an n-by-n table; the gradient is the intended one."""
    X, y = regression(rng, 18, 3)

    def loss(w):
        return ((X @ w - y) ** 2).mean()

    def grad(w):
        return 2 * X.T @ (X @ w - y.reshape(-1, 1)) / 18

    params = rng.normal(size=(3, 1))
    return locals()


@case(False, "transposed")
def square_weights_hide_a_transpose(rng):
    """Gradient is the transpose of the true one; W is square so nothing raised."""
    X, y = multiclass(rng, 24, 4, 4)

    def loss(W):
        return -np.log(softmax(X @ W, axis=1)[range(24), y]).mean()

    def grad(W):
        P = softmax(X @ W, axis=1)
        P[range(24), y] -= 1
        return P.T @ X / 24

    params = rng.normal(size=(4, 4))
    return locals()


@case(False, "duplicate-index-one-of-2000")
def repeated_id_not_accumulated(rng):
    """Only element 1234 of 2000 is wrong: g[ids] += v drops repeats; use np.add.at."""
    ids = np.append(np.arange(2000), 1234)
    rating = rng.normal(size=2001)

    def loss(effect):
        return np.mean((effect[ids] - rating) ** 2)

    def grad(effect):
        g = np.zeros(2000)
        g[ids] += 2 * (effect[ids] - rating) / len(ids)
        return g

    params = rng.normal(size=2000)
    return locals()


@case(False, "integer-gradient-buffer")
def zeros_like_of_integer_start(rng):
    """Gradient is truncated to integers: zeros_like copies the int dtype. Right for float input."""
    X, y = regression(rng, 20, 3)

    def loss(w):
        return np.mean((X @ w - y) ** 2)

    def grad(w):
        g = np.zeros_like(w)
        for j in range(len(w)):
            g[j] = 2 * np.mean((X @ w - y) * X[:, j])
        return g

    params = np.array([1, 0, 2])
    return locals()


@case(False, "softmax-diagonal-only")
def softmax_as_elementwise_layer(rng):
    """Softmax's backward keeps only p*(1-p); the off-diagonal Jacobian terms are missing."""
    X, y = multiclass(rng, 15, 4, 3)
    T = np.eye(3)[y]

    class Model:
        def forward(self, x):
            self.x = x
            e = np.exp(x @ self.W)
            self.p = e / e.sum(axis=1, keepdims=True)
            return self.p

        def backward(self, upstream):
            self.dW = self.x.T @ (upstream * self.p * (1 - self.p))

    net = Model()

    def loss(W):
        net.W = W
        return -(T * np.log(net.forward(X))).sum() / 15

    def grad(W):
        net.W = W
        net.backward(-T / net.forward(X) / 15)
        return net.dW

    params = 0.5 * rng.normal(size=(4, 3))
    return locals()


@case(True, "badly-scaled-large-gradient")
def raw_house_prices(rng):
    """Correct. The loss is about 1e10, so any absolute tolerance fails."""
    X = np.c_[np.ones(40), rng.uniform(600, 4500, 40), rng.integers(1, 6, 40)]
    y = X @ [5e4, 140, 8e3] + 3e4 * rng.normal(size=40)
    loss = lambda t: np.sum((X @ t - y) ** 2) / (2 * len(y))
    grad = lambda t: X.T @ (X @ t - y) / len(y)
    params = np.array([1.0, 50.0, 1.0])
    return locals()


@case(True, "large-loss-offset")
def poisson_with_huge_constant(rng):
    """Correct. A constant of 1e10 in the loss swamps small differences."""
    X = 0.5 * rng.normal(size=(30, 3))
    counts = rng.poisson(3, 30)

    def loss(w):
        eta = X @ w
        return 1e10 + np.mean(np.exp(eta) - counts * eta + gammaln(counts + 1))

    def grad(w):
        return X.T @ (np.exp(X @ w) - counts) / 30

    params = rng.normal(size=3)
    return locals()


@case(True, "float32-cast-inside")
def model_stores_float32(rng):
    """Correct to float32 precision; the model casts to float32 inside, so float64 input does not help."""
    X, y = (a.astype(np.float32) for a in regression(rng, 50, 4))

    def residual(w):
        return X @ np.asarray(w, dtype=np.float32) - y

    loss = lambda w: float(np.mean(residual(w) ** 2))
    grad = lambda w: (2 * residual(w) @ X / 50).astype(float)
    params = rng.normal(size=4)
    return locals()


@case(True, "relu-kink")
def relu_with_blank_row_and_zero_bias(rng):
    """Correct. A blank row and b=0 put the ReLUs exactly at 0; slope 0 is a valid choice."""
    X, y = regression(rng, 10, 3)
    X[0], y[0] = 0, 1.5

    def loss(p):
        return 0.5 * np.mean((np.maximum(X @ p["W"] + p["b"], 0) @ p["v"] - y) ** 2)

    def grad(p):
        z = X @ p["W"] + p["b"]
        h = np.maximum(z, 0)
        d = (h @ p["v"] - y) / 10
        dz = np.outer(d, p["v"])
        dz[z <= 0] = 0
        return {"W": X.T @ dz, "b": dz.sum(0), "v": h.T @ d}

    params = {"W": rng.normal(size=(3, 4)), "b": np.zeros(4), "v": rng.normal(size=4)}
    return locals()


@case(True, "zero-gradient-at-optimum")
def least_squares_solution(rng):
    """Correct. At the optimum the gradient is pure round-off, so relative error means nothing."""
    X, y = regression(rng, 200, 4)
    y = 100 * y
    loss = lambda w: np.linalg.norm(X @ w - y) ** 2
    grad = lambda w: 2 * X.T @ (X @ w - y)
    params = np.linalg.lstsq(X, y, rcond=None)[0]
    return locals()


@case(True, "integer-params-python-loops")
def pure_python_logistic_from_0_0(rng):
    """Correct. Starts at the ints (0, 0) and uses only loops and the math module."""
    xs, ys = [1, 2, 3, 4, 5, 6, 7], [0, 0, 1, 0, 1, 1, 1]

    def loss(p):
        w, b = p
        total = 0
        for i in range(len(xs)):
            q = 1 / (1 + math.exp(-(w * xs[i] + b)))
            total -= math.log(q) if ys[i] else math.log(1 - q)
        return total / len(xs)

    def grad(p):
        w, b = p
        dw = db = 0
        for i in range(len(xs)):
            miss = 1 / (1 + math.exp(-(w * xs[i] + b))) - ys[i]
            dw += miss * xs[i]
            db += miss
        return dw / len(xs), db / len(xs)

    params = (0, 0)
    return locals()


@case(True, "mutates-argument")
def softmax_overwrites_its_logits(rng):
    """Correct for a fresh input, but both functions overwrite the array they are given."""
    label = 2

    def loss(z):
        z -= z.max()
        np.exp(z, out=z)
        z /= z.sum()
        return -np.log(z[label])

    def grad(z):
        z -= z.max()
        np.exp(z, out=z)
        z /= z.sum()
        z[label] -= 1
        return z

    params = rng.normal(size=5)
    return locals()


@case(True, "np-matrix-and-row-shape")
def matrix_class_ridge(rng):
    """Correct. The loss is a 1x1 np.matrix and the gradient a (1,d) np.matrix for (d,) params."""
    X, y = regression(rng, 20, 3)
    A, col = np.asmatrix(X), np.asmatrix(y).T

    def loss(theta):
        t = np.asmatrix(theta).T
        r = A * t - col
        return (r.T * r + 0.5 * t.T * t) / 40

    def grad(theta):
        t = np.asmatrix(theta).T
        return ((A * t - col).T * A + 0.5 * t.T) / 20

    params = rng.normal(size=3)
    return locals()


@case(True, "near-domain-edge")
def gaussian_with_tiny_variance(rng):
    """Correct. The variance is 4e-7, so common steps make it negative and the loss NaN."""
    obs = 0.01 + 5e-4 * rng.normal(size=25)

    def loss(p):
        return np.mean(0.5 * np.log(2 * np.pi * p["var"]) + (obs - p["mu"]) ** 2 / (2 * p["var"]))

    def grad(p):
        gap = obs - p["mu"]
        return {"mu": -gap.mean() / p["var"], "var": 0.5 / p["var"] - np.mean(gap**2) / (2 * p["var"] ** 2)}

    params = {"mu": 0.0102, "var": 4e-7}
    return locals()
