"""The distances between rows, as in scipy.spatial.distance."""

import numpy as np

from gradparity.shared.autodiff import kernels
from gradparity.shared.tracing.functions import arrays, as_double
from gradparity.shared.tracing.traced import apply, call, value_of
from gradparity.shared.types import Function, Tensor


def _squared(gaps: Tensor) -> Tensor:
    return np.sum(gaps**2, -1)


def _euclidean(gaps: Tensor) -> Tensor:
    """A point's distance from itself is 0 wherever it moves. The root's slope there would make that 0 * inf."""
    squared = _squared(gaps)
    is_zero = squared == 0
    return apply("where", 0.0, apply("sqrt", apply("where", 1.0, squared, is_zero)), is_zero)


METRICS: dict[str, Function] = {
    "euclidean": _euclidean,
    "sqeuclidean": _squared,
    "cityblock": lambda gaps: np.sum(abs(gaps), -1),
}


def _metric(x: Tensor, metric: str) -> Function:
    if metric not in METRICS:
        x.tape.refuse(f"the tracer has no rule for the metric {getattr(metric, '__name__', metric)!r}")
    return METRICS[metric]


def _pairs(x: Tensor) -> Tensor:
    """The two rows of each pair, in SciPy's order."""
    return call(np.triu_indices, (x.shape[0], 1), {}, x.tape)


def _cdist(XA: Tensor, XB: Tensor, metric: str = "euclidean") -> Tensor:
    a, b = map(as_double, arrays(XA, XB))
    a.tape.afford(len(value_of(a)) * value_of(b).nbytes)
    return _metric(a, metric)(a[:, None] - b)


def _pdist(X: Tensor, metric: str = "euclidean") -> Tensor:
    (x,) = map(as_double, arrays(X))
    x.tape.afford(len(value_of(x)) * value_of(x).nbytes)
    first, second = _pairs(x)
    return _metric(x, metric)(x[first] - x[second])


def _squareform(X: Tensor, force: str = "no", checks: bool = True) -> Tensor:
    """`force` and `checks` only make SciPy raise, and the user's code has already run."""
    (x,) = arrays(X)
    if x.ndim == 2:
        return x[_pairs(x)]
    zero_first = apply("concatenate", [np.zeros(1, x.node.value.dtype), x], 0)
    return zero_first[call(kernels.pair_numbers, (x.size,), {}, x.tape)]


DISTANCE: dict[str, Function] = {"cdist": _cdist, "pdist": _pdist, "squareform": _squareform}
