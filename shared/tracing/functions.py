"""NumPy's and SciPy's mathematical functions, each spelled in the operations of the table.

Only what depends on the parameters comes here. An option that is not listed raises TypeError,
and the loss then goes to the numerical oracle.
"""

import math
import string
from functools import partial, reduce
from typing import Any

import numpy as np

from gradparity.shared.tracing.operations import OPERATIONS
from gradparity.shared.tracing.program import find, substitute
from gradparity.shared.tracing.traced import FOLLOW, Traced, apply, call, operand


def plain(x: Any) -> Any:
    """An option such as an axis, as an ordinary value."""
    return substitute(x, Traced, lambda t: t.tape.reveal(t.node))


def arrays(*items: Any) -> list[Any]:
    tape = find(items, Traced)[0].tape
    return [operand(item, tape) for item in items]


def ndim(x: Any) -> int:
    return np.ndim(x.node.value if type(x) is Traced else x)


def _reduce(name: str, x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    (x,) = arrays(x)
    if dtype is not None:
        x = x.astype(dtype)
    return apply(name, x, plain(axis), bool(keepdims) or (x.matrix and axis is not None))


def _power(x: Any, y: Any) -> Any:
    return apply("square", x) if type(y) is int and y == 2 else apply("power", x, y)


def _logic(name: str, logical: str, *args: Any) -> Any:
    """&, | and ~ are logic on truth values, and bit twiddling on anything else."""
    args = tuple(arrays(*args))
    if all(np.asarray(x.node.value if type(x) is Traced else x).dtype == bool for x in args):
        return apply(logical, *args)
    tape = find(args, Traced)[0].tape
    return tape.refuse(f"it takes {name} of integers")


def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for name, bounds in (("maximum", (a_min, min)), ("minimum", (a_max, max))):
        for bound in bounds:
            x = x if bound is None else apply(name, x, bound)
    return x


def _where(condition: Any, *choices: Any) -> Any:
    return apply("where", *choices, condition) if choices else np.nonzero(condition)


def _var(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    (x,) = arrays(x)
    squares = apply("square", x - _reduce("mean", x, axis, keepdims=True))
    variance = _reduce("mean", squares, axis, keepdims=keepdims)
    return variance * (x.size / (x.size - ddof * variance.size)) if ddof else variance


def _average(x: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return _reduce("mean", x, axis)
    x, weights = arrays(x, weights)
    if weights.ndim < x.ndim:
        x, axis = np.moveaxis(x, axis, -1), -1
    return np.sum(x * weights, axis) / np.sum(weights, axis)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    (x,), ord = arrays(x), plain(ord)
    of_vectors = isinstance(axis, int) or x.ndim == 1
    if ord in (None, "fro") or (ord == 2 and of_vectors):
        return apply("sqrt", _reduce("sum", apply("square", x), axis, keepdims=keepdims))
    if not of_vectors or ord <= 0:
        x.tape.refuse(f"the tracer has no rule for this norm (ord={ord})")
    if ord in (1, np.inf):
        return _reduce("sum" if ord == 1 else "max", abs(x), axis, keepdims=keepdims)
    return _reduce("sum", abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def _softmax(x: Any, axis: Any = None) -> Any:
    e = apply("exp", x - _reduce("max", x, axis, keepdims=True))
    return e / _reduce("sum", e, axis, keepdims=True)


def _contract(x: Any, y: Any, a: str, b: str, out: str) -> Any:
    return apply("einsum", x, y, f"{a},{b}->{out}", f"{out},{b}->{a}", f"{out},{a}->{b}")


def _einsum(spec: str, *operands: Any, optimize: Any = False) -> Any:
    terms, arrow, out = spec.replace(" ", "").partition("->")
    labels, xs = terms.split(","), arrays(*operands)
    if "." in spec or any(len(set(label)) < len(label) for label in labels):
        find(xs, Traced)[0].tape.refuse("the tracer has no rule for einsum with an ellipsis or a repeated index")
    out = out if arrow else "".join(sorted(c for c in set(terms) - {","} if terms.count(c) == 1))
    for i, label in enumerate(labels):  # an index that nothing else uses is a plain sum
        lone = tuple(k for k, c in enumerate(label) if (terms + out).count(c) == 1)
        if lone:
            xs[i], labels[i] = np.sum(xs[i], lone), "".join(c for k, c in enumerate(label) if k not in lone)
    x, a = xs[0], labels[0]
    for i in range(1, len(xs)):
        kept = "".join(c for c in dict.fromkeys(a + labels[i]) if c in out + "".join(labels[i + 1 :]))
        x, a = _contract(x, xs[i], a, labels[i], kept), kept
    return x if a == out else np.transpose(x, [a.index(c) for c in out])


def _tensordot(x: Any, y: Any, axes: Any = 2) -> Any:
    x, y = arrays(x, y)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    a, b = string.ascii_lowercase[: ndim(x)], list(string.ascii_uppercase[: ndim(y)])
    for i, j in zip(left, right, strict=True):
        b[j] = a[i]
    return _contract(x, y, a, "".join(b), "".join(c for c in a + "".join(b) if (c in a) != (c in b)))


def _matmul(x: Any, y: Any) -> Any:
    x, y = arrays(x, y)
    name = {(1, 1): "inner", (2, 1): "matvec", (1, 2): "vecmat", (2, 2): "matmul"}.get((x.ndim, y.ndim))
    if name is None:
        batch = string.ascii_uppercase[: max(x.ndim, y.ndim) - 2]
        i, k = "i" * (x.ndim > 1), "k" * (y.ndim > 1)
        a, b = (batch[len(batch) - max(z.ndim - 2, 0) :] for z in (x, y))
        return _contract(x, y, f"{a}{i}j", f"{b}j{k}", batch + i + k)
    product = apply(name, x, y)
    return FOLLOW["asmatrix"](product) if x.matrix or y.matrix else product


def _dot(x: Any, y: Any) -> Any:
    x, y = arrays(x, y)
    if not (ndim(x) and ndim(y)):
        return apply("multiply", x, y)
    return _matmul(x, y) if y.ndim <= 2 else _tensordot(x, y, (-1, -2))


def _slogdet(x: Any) -> Any:
    return call(_determinant_sign, (x,), {}, x.tape), apply("logdet", x)


def _determinant_sign(x: Any) -> Any:
    return np.linalg.slogdet(x)[0].astype(int)


def _diff(x: Any, n: int = 1, axis: int = -1) -> Any:
    before = (slice(None),) * (axis % x.ndim)
    for _ in range(n):
        x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
    return x


def _xlog(log: str, x: Any, y: Any) -> Any:
    x, y = arrays(x, y)
    return x * apply(log, apply("where", 1.0, y, x == 0))


def _same(x: Any, *_: Any, **__: Any) -> Any:
    """For clean-ups that leave finite real numbers alone. If one does not, the trace fails to reproduce the loss."""
    return arrays(x)[0].copy()


FOLLOW.update({name: partial(apply, name) for name, op in OPERATIONS.items() if op.elementwise})
FOLLOW.update({name: partial(_reduce, name) for name in ("sum", "mean", "prod", "max", "min")})
FOLLOW.update(
    {
        "logsumexp": lambda x, axis=None, *, keepdims=False: _reduce("logsumexp", x, axis, keepdims=keepdims),
        "add.reduce": lambda x, axis=0, **options: _reduce("sum", x, axis, **options),
        "logaddexp.reduce": lambda x, axis=0, **options: _reduce("logsumexp", x, axis, **options),
        "cumsum": lambda x, axis=None: apply("cumsum", *((np.ravel(x), 0) if axis is None else (x, plain(axis)))),
        "power": _power,
        "clip": _clip,
        "where": _where,
        "var": _var,
        "std": lambda *args, **options: apply("sqrt", _var(*args, **options)),
        "average": _average,
        "norm": _norm,
        "diff": _diff,
        "reciprocal": lambda x: 1 / x,
        "remainder": lambda x, y: (
            x - y * apply("floor", x / y) if find((x, y), Traced)[0].node.varies else plain(x) % plain(y)
        ),
        "exp2": lambda x: 2.0**x,
        "log2": lambda x: apply("log", x) / math.log(2),
        "log10": lambda x: apply("log", x) / math.log(10),
        "hypot": lambda x, y: apply("sqrt", x**2 + y**2),
        "arctanh": lambda x: (apply("log1p", x) - apply("log1p", -x)) / 2,
        "polyval": lambda p, x: reduce(lambda total, c: total * x + c, p),
        "softmax": _softmax,
        "log_softmax": lambda x, axis=None: x - _reduce("logsumexp", x, axis, keepdims=True),
        "log_expit": lambda x: -apply("logaddexp", 0.0, -x),
        "huber": lambda d, r: apply("where", r**2 / 2, d * (abs(r) - d / 2), abs(r) <= d),
        "logit": lambda p: apply("log", p / (1 - p)),
        "ndtr": lambda x: (1 + apply("erf", x / math.sqrt(2))) / 2,
        "xlogy": partial(_xlog, "log"),
        "xlog1py": partial(_xlog, "log1p"),
        "matmul": _matmul,
        "dot": _dot,
        "vdot": lambda x, y: _matmul(np.ravel(x), np.ravel(y)),
        "inner": lambda x, y: _tensordot(x, y, (-1, -1)),
        "outer": lambda x, y: np.ravel(x)[:, None] * np.ravel(y),
        "tensordot": _tensordot,
        "einsum": _einsum,
        "trace": lambda x: np.sum(np.diagonal(x), -1),
        "inv": partial(apply, "inv"),
        "solve": lambda a, b, **hints: _matmul(np.linalg.inv(a), b),
        "slogdet": _slogdet,
        "det": lambda x: _slogdet(x)[0] * apply("exp", apply("logdet", x)),
        "bitwise_and": partial(_logic, "&", "logical_and"),
        "bitwise_or": partial(_logic, "|", "logical_or"),
        "invert": partial(_logic, "~", "logical_not"),
    }
)
FOLLOW.update(dict.fromkeys(("positive", "real", "conjugate", "nan_to_num"), _same))
# Where the two would differ (on NaN), the trace fails to reproduce the loss, and is not used.
ALIASES = {
    "absolute": "abs", "fabs": "abs", "amax": "max", "amin": "min", "float_power": "power",
    "fmax": "maximum", "fmin": "minimum", "nansum": "sum", "nanmean": "mean",
}  # fmt: skip
FOLLOW.update({alias: FOLLOW[name] for alias, name in ALIASES.items()})
