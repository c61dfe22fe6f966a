"""The usual distributions of scipy.stats, as formulas. Each function has the signature of SciPy's method."""

import math
from functools import wraps

import numpy as np

from gradparity.shared.tracing import decompositions
from gradparity.shared.tracing.functions import SPECIAL, arrays, as_double, refuse_options
from gradparity.shared.tracing.traced import Traced, apply, as_it_is, call
from gradparity.shared.types import Function, Tensor

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
gammaln = SPECIAL["gammaln"]


def _doubles(*items: Tensor) -> list[Tensor]:
    """Each as a traced array of floats, plain numbers too."""
    return [
        as_double(x) for x in arrays(*(np.array(x) if type(x) is not Traced and np.isscalar(x) else x for x in items))
    ]


def _standard(x: Tensor, loc: Tensor, scale: Tensor, *shapes: Tensor) -> list[Tensor]:
    """(x - loc) / scale, the log of the scale, and the shape parameters."""
    x, loc, scale, *rest = _doubles(x, loc, scale, *shapes)
    return [(x - loc) / scale, apply("log", scale), *rest]


def _holds(test: np.ufunc, z: Tensor, edge: float) -> Tensor:
    """The edge of a support is no fork in the user's loss, so it is tested as a call and not as an operation."""
    return as_it_is(test, (z, edge), {}, z.tape)


def _within(support: Tensor, z: Tensor, log_density: Function, harmless: float = 0.5) -> Tensor:
    """-inf outside the support. The formula is given a harmless value there, so that no slope is NaN."""
    return apply("where", log_density(apply("where", z, harmless, support)), -np.inf, support)


def xlogy(x: Tensor, y: Tensor) -> Tensor:
    """x * log(y), with 0 * log(0) as 0."""
    return x * apply("log", apply("where", 1.0, y, (x == 0) & (y == 0)))


def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    return x * apply("log1p", apply("where", 0.0, y, (x == 0) & (y == -1)))


def _norm(x: Tensor, loc: Tensor = 0, scale: Tensor = 1) -> Tensor:
    z, log_scale = _standard(x, loc, scale)
    return -(z**2) / 2 - LOG_ROOT_TWO_PI - log_scale


def _norm_tail(name: str, side: int) -> Function:
    def tail(x: Tensor, loc: Tensor = 0, scale: Tensor = 1) -> Tensor:
        z, _ = _standard(x, loc, scale)
        return apply(name, z if side > 0 else -z)

    return tail


def _laplace(x: Tensor, loc: Tensor = 0, scale: Tensor = 1) -> Tensor:
    z, log_scale = _standard(x, loc, scale)
    return -abs(z) - math.log(2) - log_scale


def _t(x: Tensor, df: Tensor, loc: Tensor = 0, scale: Tensor = 1) -> Tensor:
    z, log_scale, df = _standard(x, loc, scale, df)
    normaliser = gammaln((df + 1) / 2) - gammaln(df / 2) - apply("log", df * math.pi) / 2
    return normaliser - (df + 1) / 2 * apply("log1p", z**2 / df) - log_scale


def _expon(x: Tensor, loc: Tensor = 0, scale: Tensor = 1) -> Tensor:
    z, log_scale = _standard(x, loc, scale)
    return _within(_holds(np.greater_equal, z, 0), z, lambda z: -z - log_scale)


def _gamma(x: Tensor, a: Tensor, loc: Tensor = 0, scale: Tensor = 1) -> Tensor:
    z, log_scale, a = _standard(x, loc, scale, a)
    return _within(_holds(np.greater_equal, z, 0), z, lambda z: xlogy(a - 1, z) - z - gammaln(a) - log_scale)


def _beta(x: Tensor, a: Tensor, b: Tensor, loc: Tensor = 0, scale: Tensor = 1) -> Tensor:
    z, log_scale, a, b = _standard(x, loc, scale, a, b)
    normaliser = gammaln(a + b) - gammaln(a) - gammaln(b) - log_scale
    support = _holds(np.greater_equal, z, 0) & _holds(np.less_equal, z, 1)
    return _within(support, z, lambda z: xlogy(a - 1, z) + xlog1py(b - 1, -z) + normaliser)


def _lognorm(x: Tensor, s: Tensor, loc: Tensor = 0, scale: Tensor = 1) -> Tensor:
    z, log_scale, s = _standard(x, loc, scale, s)

    def log_density(z: Tensor) -> Tensor:
        log_z = apply("log", z)
        return _norm(log_z, 0, s) - log_z - log_scale

    return _within(_holds(np.greater, z, 0), z, log_density)


def _is_count(k: Tensor) -> Tensor:
    if k.node.active:
        k.tape.refuse("the tracer has no rule for a count that depends on the parameters")
    return (k >= 0) & (k == apply("floor", k))


def _poisson(k: Tensor, mu: Tensor, loc: Tensor = 0) -> Tensor:
    k, mu, loc = _doubles(k, mu, loc)
    k = k - loc
    return _within(_is_count(k), k, lambda k: xlogy(k, mu) - mu - gammaln(k + 1), harmless=0.0)


def _binom(k: Tensor, n: Tensor, p: Tensor, loc: Tensor = 0) -> Tensor:
    k, n, p, loc = _doubles(k, n, p, loc)
    k = k - loc

    def log_mass(k: Tensor) -> Tensor:
        ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
        return ways + xlogy(k, p) + xlog1py(n - k, -p)

    return _within(_is_count(k) & _is_count(n - k), k, log_mass, harmless=0.0)


def _bernoulli(k: Tensor, p: Tensor, loc: Tensor = 0) -> Tensor:
    return _binom(k, 1, p, loc)


def _multivariate_normal(x: Tensor, mean: Tensor = None, cov: Tensor = 1, allow_singular: bool = False) -> Tensor:
    refuse_options((x, mean, cov), "scipy.stats.multivariate_normal", allow_singular=allow_singular)
    x, centre, cov = _doubles(x, 0 if mean is None else mean, 1 if cov is None else cov)
    # With no mean, only a whole matrix gives the dimension.
    dim = cov.shape[0] if mean is None and cov.ndim == 2 else centre.size
    if cov.ndim < 2:  # one variance for all, or one for each
        cov = cov * call(np.eye, (dim,), {}, x.tape)
    if x.ndim == 0 or (x.ndim == 1 and dim == 1):
        x = x[..., None]
    gaps = x - centre
    factor = decompositions.cholesky(cov)
    whitened = apply("solve_triangular", factor, gaps.reshape(-1, dim).T, True)
    log_density = -np.sum(whitened**2, 0) / 2 - np.sum(apply("log", np.diagonal(factor))) - dim * LOG_ROOT_TWO_PI
    return np.squeeze(log_density.reshape(gaps.shape[:-1]))[()]


def _exponential_of(log_density: Function) -> Function:
    @wraps(log_density)
    def density(*args: Tensor, **options: Tensor) -> Tensor:
        return apply("exp", log_density(*args, **options))

    return density


CONTINUOUS: dict[str, Function] = {
    "norm": _norm,
    "multivariate_normal": _multivariate_normal,
    "t": _t,
    "gamma": _gamma,
    "beta": _beta,
    "expon": _expon,
    "laplace": _laplace,
    "lognorm": _lognorm,
}
DISCRETE: dict[str, Function] = {"poisson": _poisson, "bernoulli": _bernoulli, "binom": _binom}
METHODS: dict[str, Function] = {
    **{f"{name}.logpdf": rule for name, rule in CONTINUOUS.items()},
    **{f"{name}.pdf": _exponential_of(rule) for name, rule in CONTINUOUS.items()},
    **{f"{name}.logpmf": rule for name, rule in DISCRETE.items()},
    **{f"{name}.pmf": _exponential_of(rule) for name, rule in DISCRETE.items()},
    "norm.cdf": _norm_tail("ndtr", 1),
    "norm.sf": _norm_tail("ndtr", -1),
    "norm.logcdf": _norm_tail("log_ndtr", 1),
    "norm.logsf": _norm_tail("log_ndtr", -1),
}
