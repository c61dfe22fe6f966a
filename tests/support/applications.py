"""Losses as people write them with SciPy. Each maker gives a loss, its gradient and a start.

A gradient takes `slip`, and with it makes one everyday mistake.
"""

import numpy as np
import scipy.linalg
import scipy.signal
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import digamma, polygamma, softmax


def gaussian_process(rng):
    X, y = rng.normal(size=(12, 2)), rng.normal(size=12)
    X[3] = X[0]

    def loss(theta):
        scaled = X / np.exp(theta[0])
        r = np.sqrt(3) * cdist(scaled, scaled)
        K = (1 + r) * np.exp(-r)
        K.flat[:: len(y) + 1] += np.exp(theta[1])
        factor = scipy.linalg.cho_factor(K, lower=True)
        return y @ scipy.linalg.cho_solve(factor, y) / 2 + np.log(np.diag(factor[0])).sum()

    def gradient(theta, slip):
        r = np.sqrt(3) * cdist(X, X) / np.exp(theta[0])
        inverse = np.linalg.inv((1 + r) * np.exp(-r) + np.exp(theta[1]) * np.eye(len(y)))
        dK = (inverse - np.outer(inverse @ y, inverse @ y)) / 2
        return np.array([np.sum(dK * r ** (1 if slip else 2) * np.exp(-r)), np.trace(dK) * np.exp(theta[1])])

    return loss, gradient, rng.normal(size=2)


def whitened_gaussian(rng):
    X = rng.normal(size=(8, 3))

    def loss(W):
        L = np.linalg.cholesky(W @ W.T + np.eye(3))
        return np.sum(scipy.linalg.solve_triangular(L, X.T, lower=True) ** 2) / 2 + 8 * np.log(np.diag(L)).sum()

    def gradient(W, slip):
        inverse = np.linalg.inv(W @ W.T + np.eye(3))
        return (8 * inverse - inverse @ X.T @ X @ inverse) @ (W.T if slip else W)

    return loss, gradient, rng.normal(size=(3, 3))


def factor_analysis(rng):
    X = rng.normal(size=(9, 4))

    def loss(W):
        return -stats.multivariate_normal(X.mean(0), W @ W.T + np.eye(4)).logpdf(X).sum()

    def gradient(W, slip):
        inverse, centred = np.linalg.inv(W @ W.T + np.eye(4)), X if slip else X - X.mean(0)
        return (9 * inverse - inverse @ centred.T @ centred @ inverse) @ W

    return loss, gradient, rng.normal(size=(4, 2))


def principal_direction(rng):
    """Three rows in six dimensions, so 0 is a repeated eigenvalue. The loss does not use its eigenvectors."""
    target = rng.normal(size=6)

    def loss(X):
        values, vectors = np.linalg.eigh(X.T @ X)
        return (vectors[:, np.argsort(values)[::-1]][:, 0] @ target) ** 2

    def gradient(X, slip):
        values, vectors = np.linalg.eigh(X.T @ X)
        top, rest = vectors[:, -1], vectors[:, :-1]
        dC = 2 * (top @ target) * np.outer(rest @ (rest.T @ target / (values[-1] - values[:-1])), top)
        return X @ (2 * dC if slip else dC + dC.T)

    return loss, gradient, rng.normal(size=(3, 6))


def entropy_from_the_identity(rng):
    def loss(W):
        values = scipy.linalg.eigvalsh(W @ W.T + np.eye(3))
        return np.sum(values * np.log(values))

    def gradient(W, slip):
        values, vectors = np.linalg.eigh(W @ W.T + np.eye(3))
        return 2 * (vectors * (np.log(values) + (0 if slip else 1))) @ vectors.T @ W

    return loss, gradient, np.eye(3)


def linear_dynamics(rng):
    start, end = rng.normal(size=(2, 3))

    def loss(A):
        return np.sum((scipy.linalg.expm(A / 2) @ start - end) ** 2) / 2

    def gradient(A, slip):
        dE = np.outer(scipy.linalg.expm(A / 2) @ start - end, start)
        return scipy.linalg.expm_frechet((A if slip else A.T) / 2, dE)[1] / 2

    return loss, gradient, rng.normal(size=(3, 3))


def convolution_layer(rng):
    images, targets = rng.normal(size=(2, 6, 5)), rng.normal(size=(2, 4, 4))

    def loss(kernel):
        maps = np.array([scipy.signal.correlate2d(image, kernel, "valid") for image in images])
        return np.sum((np.maximum(maps, 0) - targets) ** 2) / 2

    def gradient(kernel, slip):
        maps = np.array([scipy.signal.correlate2d(image, kernel, "valid") for image in images])
        back = scipy.signal.convolve2d if slip else scipy.signal.correlate2d
        return sum(back(*pair, "valid") for pair in zip(images, (maps - targets) * (maps > 0), strict=True))

    return loss, gradient, rng.normal(size=(3, 2))


def deconvolution(rng):
    blur, seen = rng.normal(size=3), rng.normal(size=10)

    def loss(x):
        windows = sliding_window_view(x, 2)
        return np.sum((np.convolve(x, blur, "same") - seen) ** 2) + np.einsum("...i,...i", windows, windows).sum()

    def gradient(x, slip):
        back = np.convolve if slip else np.correlate
        return 2 * back(np.convolve(x, blur, "same") - seen, blur, "same") + 2 * x * np.r_[1, [2] * 8, 1]

    return loss, gradient, rng.normal(size=10)


def t_sne(rng):
    P = softmax(rng.normal(size=21)) / 2

    def loss(Y):
        closeness = 1 / (1 + pdist(Y, "sqeuclidean"))
        return 2 * P @ np.log(P / (closeness / (2 * closeness.sum())))

    def gradient(Y, slip):
        closeness = 1 / (1 + pdist(Y, "sqeuclidean"))
        pull = squareform((P - closeness / (2 * closeness.sum())) * (1 if slip else closeness))
        return 4 * (pull.sum(1)[:, None] * Y - pull @ Y)

    return loss, gradient, rng.normal(size=(7, 2))


def stress(rng):
    wanted = squareform(rng.uniform(1, 2, 15))

    def loss(Y):
        return np.sum((cdist(Y, Y) - wanted) ** 2) / 4

    def gradient(Y, slip):
        D = cdist(Y, Y)
        pull = (D - wanted) / (D ** (2 if slip else 1) + np.eye(6))
        return pull.sum(1)[:, None] * Y - pull @ Y

    return loss, gradient, rng.normal(size=(6, 2))


def graph_smoothing(rng):
    edges = scipy.sparse.random_array((15, 15), density=0.2, rng=rng, format="csr")

    def loss(F):
        laplacian = scipy.sparse.diags_array(edges.sum(axis=1)) - edges
        return np.sum(F * (laplacian @ F)) + np.sum(np.tanh(F.T @ edges))

    def gradient(F, slip):
        laplacian = scipy.sparse.diags_array(edges.sum(axis=1)) - edges
        return (laplacian + (laplacian if slip else laplacian.T)) @ F + edges @ (1 - np.tanh(edges.T @ F) ** 2)

    return loss, gradient, rng.normal(size=(15, 2))


def probit(rng):
    X, y = rng.normal(size=(20, 3)), rng.choice([-1, 1], 20)

    def loss(w):
        return -stats.norm.logcdf(y * (X @ w)).sum() - stats.norm.logpdf(w, scale=2).sum()

    def gradient(w, slip):
        z = y * (X @ w)
        return -X.T @ (y * np.exp(stats.norm.logpdf(z) - stats.norm.logcdf(z))) + w / (2 if slip else 4)

    return loss, gradient, np.zeros(3)


def gamma_fit(rng):
    x = rng.gamma(2, size=15)

    def loss(p):
        return stats.gamma.logpdf(x, p[0], scale=p[1]).sum() + digamma(p[0])

    def gradient(p, slip):
        by_shape = np.sum(np.log(x if slip else x / p[1]) - digamma(p[0])) + polygamma(1, p[0])
        return np.array([by_shape, np.sum(x / p[1] - p[0]) / p[1]])

    return loss, gradient, rng.uniform(1, 3, 2)


def counts_with_priors(rng):
    X, y = rng.normal(size=(12, 3)) / 3, rng.poisson(2, 12)
    prior = stats.t(df=3)

    def loss(w):
        return stats.poisson.logpmf(y, np.exp(X @ w)).sum() + np.sum(prior.logpdf(w) + stats.laplace.logpdf(w))

    def gradient(w, slip):
        return X.T @ (y - np.exp(X @ w)) - (3 if slip else 4) * w / (3 + w**2) - np.sign(w)

    return loss, gradient, np.zeros(3)


def least_median_of_squares(rng):
    """At the start, the residuals tie in pairs."""
    X, y = rng.normal(size=(10, 3)), np.r_[1, 2, 2, 3, 3, 4, 4, 5, 5, 6]

    def loss(w):
        return np.median((X @ w - y) ** 2)

    def gradient(w, slip):
        r = X @ w - y
        order = np.argsort(r**2)
        middle = order[5:7] if slip else order[4:6]
        return r[middle] @ X[middle]

    return loss, gradient, np.zeros(3)


APPLICATIONS = [
    gaussian_process,
    whitened_gaussian,
    factor_analysis,
    principal_direction,
    entropy_from_the_identity,
    linear_dynamics,
    convolution_layer,
    deconvolution,
    t_sne,
    stress,
    graph_smoothing,
    probit,
    gamma_fit,
    counts_with_priors,
    least_median_of_squares,
]
