"""Expressions that between them use every operation, and all that the tracer follows."""

import math  # noqa: F401  (the expressions use it)

import numpy as np
import scipy.linalg as sl  # noqa: F401  (the expressions use it)
import scipy.signal as sg  # noqa: F401  (the expressions use it)
import scipy.spatial.distance as sd  # noqa: F401  (the expressions use it)
import scipy.special as sp  # noqa: F401  (the expressions use it)
from scipy import sparse, stats

from gradparity.shared.autodiff import reverse
from gradparity.shared.tracing.trace import trace

A = np.arange(12.0).reshape(4, 3) / 7 - 0.6
X = np.random.default_rng(0).uniform(0.1, 0.9, (3, 3))
GAPS = np.where(np.eye(3), np.nan, 0.0)
EDGES = np.where(np.eye(3), np.inf, 0.0)
SPARSE = sparse.csr_array(np.where(A > 0.3, 0, A))
OLD_SPARSE = sparse.coo_matrix(([1.0, 2, 3, 4], ([0, 0, 2, 2], [1, 1, 0, 2])))
COUNTS = np.array([0, 1, 3])
PRIOR = stats.t(4, scale=2)
CLOUD = stats.multivariate_normal(A[0], A.T @ A + np.eye(3))


def definite(x):
    """Positive definite by either triangle, and the two differ."""
    return x @ x.T + 2 * np.eye(3) + np.sin(x) / 3


def written_flat(x):
    y = x**2
    diagonal = y.flat[::4]
    y.flat[:: len(y) + 1] += x[0]
    y.T.flat[[1, 2, 5]] = x[1, :2]
    y.flat[3] = x.flat[-1]
    z = np.zeros((3, 3))
    z.flat = x[2]
    return y * diagonal + z * sum(x.flat)


def written_through_views(x):
    out = np.zeros((3, 3))
    row = out[1]
    row += x[0]
    out[2][0] = x[1, 1] ** 2
    out.T[2] = row * 2
    out.reshape(-1)[[0, 0, 4]] = x[2]
    return out + row


def overwritten(x):
    y = np.asarray(x)
    y -= x.max()
    np.exp(x, out=x)
    x[x < 0.7] *= 3
    np.fill_diagonal(y, 2)
    return y


def written_to_integers(x):
    counts = np.zeros((3, 3), int)
    counts[1:] = 5 * x[1:] - 2
    return counts


def filled_and_copied(x):
    filled, copied = np.empty(3), np.zeros((3, 3))
    filled.fill(x[0, 1])
    np.copyto(copied, x[2] ** 2)
    return filled * copied


def counted_at(x):
    counts = np.zeros(3)
    np.add.at(counts, [0, 0, 2], 1.0)
    return counts * x


EXPRESSIONS = [
    "(x + 1 - x[0]) * x[:, :1] / (2 + x) + (-x) ** 2 + x**2.5 + 2**x + x**x + x % 0.3",
    "np.sqrt(x) + np.exp(x) + np.expm1(x) + np.log(x) + np.log1p(x) + np.log2(x) + np.log10(x) + np.exp2(x)",
    "np.sin(x) + np.cos(x) + np.tan(x) + np.sinh(x) + np.cosh(x) + np.tanh(x) + np.hypot(x, 2)",
    "np.arcsin(x) + 2 * np.arccos(x) + np.arctan(x) + np.arctanh(x) + np.reciprocal(x)",
    "sp.expit(x) + sp.erf(x) + sp.gammaln(x) + np.logaddexp(x, x[0]) + sp.logit(x) + sp.huber(0.5, x)"
    "+ sp.ndtr(x) + sp.log_expit(x)",
    "sp.softmax(x, axis=1) + sp.log_softmax(x, axis=0) + sp.logsumexp(x) + sp.xlogy(np.eye(3), x) + sp.xlog1py(x, x)",
    "abs(x - 0.5) + np.maximum(x, 0.5) + np.minimum(0.4, x) + np.clip(x, 0.3, 0.7) + x.clip(max=0.6)",
    "np.where((x > 0.3) & (x <= 0.7) | ~(x >= 0.2), x**3, np.sin(x)) + x * (x < 0.5) * (x != 2) + (x == 2)",
    "np.sign(x - 0.5) * x + np.floor(3 * x) * x + (x > 0.5).astype(float) * x + x[x.argmax(1)]",
    "x.sum(0) + x.mean(axis=1, keepdims=True) + x.prod() + x.prod(1) + x.max(1) + np.amin(x) + np.sum(x, (0, 1))",
    "x.cumsum(1) + x.var(0, ddof=1) + x.std() + np.average(x, 0, weights=[1, 2, 3]) + np.diff(x).sum()",
    "np.linalg.norm(x) + np.linalg.norm(x, 1, axis=0) + np.linalg.norm(x[0], 3) + np.linalg.norm(x[1], np.inf)",
    "A.dot(x) @ x[0] + x[1] @ x @ x[2] + np.outer(x[0], x[1]).trace() + np.vdot(x, x) + np.inner(x[0], A)",
    "np.einsum('ij,kj,k->i', x, A, A[:, 0]) + np.einsum('ij->j', x) + np.tensordot(x, x) + np.einsum('ij,jk', x, x)",
    "np.stack([x, x**2]) @ x + np.dot(np.stack([x, x]), x[0])[..., None]",
    "np.linalg.inv(x) + np.linalg.solve(x, A[0]) + np.linalg.slogdet(x)[1] + np.linalg.det(x)",
    "x.reshape(1, 9)[0, ::-1] * x.T.ravel() + x.flatten('F') + np.squeeze(x[None]).reshape(-1, order='F')",
    "np.transpose(np.stack([x, 2 * x], 1), (2, 0, 1)).ravel() * np.arange(18)",
    "np.concatenate([x, A])[2:5] + np.vstack([x[0], x[1:] ** 2]) + np.c_[x[:, 0], np.ones(3), x[:, 1]]",
    "np.r_[1.0, x[0]] * np.append(x[1], 2) + np.hstack([x[2], x[0, 0]]) + np.pad(x[0], (1, 0))",
    "np.roll(x, 1, 0) * np.flip(x) + np.triu(x) + np.diag(np.diag(x)) + np.sort(x) + np.tile(x[0], (3, 1))",
    "x[[0, 0, 2], [1, 1, 0]] + np.repeat(x[0], 1) + np.split(x, 3)[1][0] + np.delete(x, 0, 0).sum(0)",
    "np.array([[x[0, 0], 1], [math.exp(x[0, 1]), math.log(x[1, 1], 3)]]) + max(x[0, 0], 0.5) + min(x[1])",
    "float(x[0, 0]) * x.item(4) + sum(v**2 for v in x[1].tolist()) + math.fsum(x[0]) + np.polyval(x[0], 2.0)",
    "np.asarray(np.matrix(A) * np.matrix(x) * np.matrix(x)[:, 0]) + np.multiply(np.asmatrix(x), 2).sum(0).A1",
    "np.nansum(x + GAPS, 0) + np.nanmean(x + GAPS, axis=1) + np.nan_to_num(x + GAPS, nan=2.0) * x",
    "np.fmax(x + GAPS, 0.5) + np.fmin(GAPS + 0.5, x) + np.fmax(x + GAPS, x.T / 2) + np.nan_to_num(x + EDGES, posinf=3)",
    "np.divide(x, A[1:] > 0, out=x**2, where=A[1:] > 0) + np.log(x - 0.5, out=np.zeros((3, 3)), where=x > 0.5)",
    "np.stack([x, x**2]).prod((0, 2)) + np.prod(x * (A[:3] > -0.5), 0, keepdims=True) + np.sum(x, axis=())",
    "np.stack([x, x**2]) @ x[None] + np.einsum('ij,ij->i', x, x[:, :1]) + np.einsum('ij,jk', x[:, :1], x)",
    "np.log(sp.ndtr(x - 9)) + sp.xlogy(x - X, 2.0) + np.logaddexp(x, -EDGES) + np.polyval(x[0, :1], A[0])",
    "x * ((x > 0.2) + (x < 0.8)) + x * ((x > 0.2) @ (x < 0.8)) + x * (x > 0.5).sum(0) + x * (x > 0.3).cumsum(1)",
    "x * (5 * x - 2).astype(int) + x * (7 * x // 2) + x * np.floor(5 * x).astype(bool)",
    "x * ((x > 0.5).astype(np.uint8) - np.uint8(1)) / 255 + x * written_to_integers(x) + 7.0 % (x + 1)",
    "x[np.nonzero(x > 0.3)].sum() + np.unique(x > 0.3, return_counts=True)[1][1] * x",
    "sl.solve(x + 2 * np.eye(3), A[0], transposed=True) + sl.solve(x @ x.T + np.eye(3), A[0], assume_a='pos')",
    "np.full((2, 3), x[0]) * np.full(len(x), x[1, 1]) + np.full(3, 5 * x[0, 0], int) * x[2]",
    "x * np.sum(x > 0.3, dtype=bool) + x.sum(0, dtype=float)",
    "x * A.compress([True, False, True, True], axis=0) + x.imag",
    "np.square(x) + np.positive(x) * np.real(x) + np.conjugate(x) * x.real + np.fabs(x - 0.5) + np.float_power(x, 1.5)",
    "x * np.logical_and(x > 0.2, x < 0.7) + x**2 * np.logical_or(x < 0.2, x > 0.7) + x**3 * np.logical_not(x > 0.5)",
    "np.min(x, 0) + np.amax(x, 1) ** 2 + np.add.reduce(x) + np.logaddexp.reduce(x, 1) + x * np.isnan(x + GAPS)",
    "np.fliplr(x) * np.flipud(x) + np.rot90(x) ** 2 + np.tril(x, -1) + x.transpose() * x.transpose(0, 1)",
    "np.expand_dims(x[0], 1) * np.broadcast_to(x[1], (3, 3)) + np.take(x, [2, 2, 0], axis=1) + np.take(x, 5)",
    "np.array_split(x, 2)[0].sum(0) * np.hsplit(x, 3)[2] + np.vsplit(x, [1])[1][1] ** 2",
    "np.asanyarray(x) * np.ascontiguousarray(x.T) + np.copy(x) ** 3",
    "np.linalg.matmul(x, x) + np.linalg.outer(x[0], x[1]) + np.linalg.tensordot(x, x**2, axes=1)",
    "np.linalg.trace(np.stack([x, x**2, x**3])) * np.linalg.diagonal(np.stack([x, x**2]))",
    "sl.norm(x) + sl.norm(x, 1, axis=0) + sl.inv(x + np.eye(3)) + sl.det(x)",
    "sp.expm1(x) * sp.log1p(x) + sp.exp2(x)",
    "np.asmatrix(x + np.eye(3)).I.A * np.asmatrix(x).A",
    "np.linalg.cholesky(definite(x)) + np.linalg.cholesky(np.stack([definite(x), definite(x.T)]), upper=True) ** 2",
    "sl.cholesky(definite(x)) + sl.cholesky(definite(x), lower=True) ** 2 + np.diag(sl.cho_factor(definite(x))[0])",
    "sl.cho_solve(sl.cho_factor(definite(x)), x[0]) + sl.cho_solve(sl.cho_factor(definite(x), True), A[1:])",
    "sl.solve_triangular(definite(x), x[0]) + sl.solve_triangular(definite(x), x, 'T', lower=True)"
    "+ sl.solve_triangular(x, A[0], lower=True, unit_diagonal=True) + sl.cho_solve((definite(A[1:]), True), x)",
    "np.linalg.eigvalsh(x) + np.linalg.eigvalsh(x, 'U') ** 2 + sl.eigvalsh(x, lower=False, subset_by_index=[1, 1])",
    "np.linalg.eigh(x).eigenvectors ** 2 * np.linalg.eigh(np.stack([x, x**2]), 'U')[0][1] + sl.eigh(x.T)[1] ** 2",
    "sl.expm(x / 4) + sl.expm(x - x.T)",
    "np.convolve(x[0], x[1]) + np.correlate(x[0, :2], x.ravel()[:5], 'same') + np.correlate(x.ravel()[2:], A[0])",
    "sg.convolve(x, A, 'same') + sg.correlate(x[0], x[1, :2], 'same') + sg.fftconvolve(x[:2, :2], x[1:, 1:])",
    "sg.convolve2d(x, x[1:, 1:], 'same', 'wrap') + sg.correlate2d(A, x[1:, :1], 'valid')"
    "+ sg.correlate2d(x[1:, 1:], x[:2, :2], boundary='symm')",
    "np.lib.stride_tricks.sliding_window_view(x, (2, 2)) * np.lib.stride_tricks.sliding_window_view(x[1:], 2, 1)",
    "sd.cdist(x, x) + sd.cdist(x, A[1:], 'sqeuclidean') + sd.squareform(sd.pdist(x)) ** 3",
    "sd.pdist(x, 'cityblock') * sd.squareform(x, checks=False)",
    "np.median(x) + np.median(x, 1, keepdims=True) * np.median(x[1:], axis=0) + np.median(x[1:], (0, 1))",
    "sp.digamma(x**2 + 0.1) + sp.log_ndtr(x) + sp.log_ndtr(-x) + sp.log_ndtr(x - 25) / 300",
    "np.multiply(*np.atleast_2d(x[0], x[1, 1])) + np.atleast_1d(2.0, x[0, 0])[1]",
    "np.einsum('...j,...jk->...k', x, np.stack([x, x**2])[:, None]) + np.einsum('i...,i', x, x[0])"
    "+ np.einsum('...ab->...b', x)",
    "(SPARSE @ x)[1:] + x @ SPARSE.T[:, 1:] + SPARSE.dot(x[0])[:3] + x[1] * OLD_SPARSE + (2 * OLD_SPARSE) * x",
    "(sparse.eye_array(3) - sparse.csr_array(np.tri(3)).T) @ x",
    "stats.norm.logpdf(A[0], x[0], 1 + x**2) + stats.norm.pdf(x) + stats.norm(x[1], scale=2).cdf(A[1:])"
    "+ stats.norm.logcdf(x, 1) + stats.norm.sf(x) * stats.norm.logsf(x)",
    "stats.t.logpdf(x, 2 + x[0] ** 2, scale=2) + PRIOR.logpdf(x) + stats.laplace.logpdf(A[0], x, 1 + x[1] ** 2)",
    "stats.gamma.logpdf(1 + x**2, np.exp(x[0]), scale=3) + stats.expon(scale=np.exp(x)).logpdf(COUNTS)"
    "+ stats.lognorm.logpdf(np.exp(x), 1 + x[0] ** 2, -1) + stats.gamma.pdf(A[1], 1 + x**2)",
    "stats.beta.logpdf(sp.expit(x / 3), 2 + x[0] ** 2, b=3) + stats.beta.pdf(A[3] + 0.2, 2, 1 + x**2)",
    "stats.poisson.logpmf(COUNTS, 1 + x**2) + stats.binom.logpmf(COUNTS, 3, sp.expit(x / 3))"
    "+ stats.bernoulli(sp.expit(x / 3)).pmf(COUNTS)",
    "stats.multivariate_normal.logpdf(A, x[0], definite(x))[1:] + CLOUD.logpdf(x)"
    "+ stats.multivariate_normal(x[1], 1 + x[2] ** 2).pdf(A[0]) + stats.multivariate_normal.logpdf(x[0], cov=2)",
    "written_flat(x)",
    "filled_and_copied(x)",
    "counted_at(x)",
    "written_through_views(x)",
    "overwritten(x)",
]


def as_loss(expression):
    function = eval(f"lambda x: {expression}", globals())
    weights = np.cos(np.arange(np.size(function(X.copy())))).reshape(np.shape(function(X.copy())))
    return lambda x: np.sum(function(x) * weights)


def traced(loss):
    x = X.copy()
    return trace(lambda copy: copy(loss)(copy(x)), {"x": x})


def slopes(loss, x):
    program = trace(lambda copy: copy(loss)(copy(x)), {"x": x})
    return reverse.gradient(program, program.traced_values()).reshape(x.shape)
