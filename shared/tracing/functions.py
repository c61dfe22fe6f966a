"""NumPy's and SciPy's mathematical functions, each spelled in the operations of the table.

Only what depends on the parameters comes here. An option that is not listed raises TypeError,
and the loss then goes to the numerical oracle.
"""

import math
import string
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradparity.shared.autodiff import kernels
from gradparity.shared.autodiff.operations import OPERATIONS
from gradparity.shared.autodiff.program import find, substitute
from gradparity.shared.tracing import facts
from gradparity.shared.tracing.traced import Dtype, Traced, apply, as_it_is, call, operand, value_of
from gradparity.shared.types import Function, Tensor

Axis: TypeAlias = int | tuple[int, ...] | Traced | None


def as_option(x: object) -> Any:
    """An option such as an axis, as an ordinary value."""
    return substitute(x, Traced, lambda t: t.tape.reveal(t.node))


def arrays(*items: Tensor) -> list[Tensor]:
    tape = find(items, Traced)[0].tape
    return [operand(item, tape) for item in items]


def ndim(x: Tensor) -> int:
    return np.ndim(x.node.value if type(x) is Traced else x)


def _reduce(name: str, x: Tensor, axis: Axis = None, dtype: Dtype = None, *, keepdims: bool = False) -> Tensor:
    (x,) = arrays(x)
    if dtype is not None:
        x = x.astype(dtype)
    axis = as_option(axis)
    if isinstance(axis, tuple) and not axis:  # NumPy then reduces nothing, and PyTorch everything
        return x.copy()
    result = apply(name, x, axis, bool(keepdims) or (x.matrix and axis is not None))
    if dtype is not None and result.node.value.dtype != dtype:  # a plain sum widens booleans and small integers
        return result.astype(dtype)
    return result


def _varies(*items: Tensor) -> bool:
    return any(x.node.varies for x in find(items, Traced))


def _real(x: Tensor) -> Tensor:
    """Data as floats, so that small integers do not overflow in a step that NumPy itself would not take."""
    return x.astype(float) if type(x) is Traced and not x.node.active else x


def as_double(x: Tensor) -> Tensor:
    """As a plain array of float64, which much of SciPy makes of its arguments."""
    is_double = x.node.active and x.node.value.dtype == np.float64
    return Traced(x.tape, x.node if is_double else x.astype(float).node)


def refuse_options(among: Tensor, function: str, **is_given: object) -> None:
    """Refuse any of these options that is given. `among` holds a traced value."""
    for option, given in is_given.items():
        if given:
            find(among, Traced)[0].tape.refuse(f"the tracer has no rule for {function} with {option}=")


def _nan_to_num(x: Tensor, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    (x,) = arrays(x)
    if _varies(nan, posinf, neginf):
        x.tape.refuse("it fills gaps with a value that depends on the parameters")
    cleaned = apply("nan_to_num", x, nan, posinf, neginf)
    return cleaned if copy or not x.ndim else x.update(cleaned)


def _fill_gaps(x: Tensor, filling: float) -> Tensor:
    """x with `filling` in the place of NaN."""
    return apply("nan_to_num", x, filling, np.inf, -np.inf)


def _nansum(x: Tensor, *args: Tensor, **options: Any) -> Tensor:
    return _reduce("sum", _fill_gaps(x, 0.0), *args, **options)


def _nanmean(x: Tensor, *args: Tensor, **options: Any) -> Tensor:
    present = apply("logical_not", apply("isnan", x))
    return _nansum(x, *args, **options) / _reduce("sum", present, *args, **options)


def _skipping_gaps(name: str, loser: float, x: Tensor, y: Tensor) -> Tensor:
    """fmax and fmin: where one argument is NaN, the other wins."""
    x, y = arrays(x, y)
    if type(x) is not Traced:
        x, y = y, x
    winner = apply(name, _fill_gaps(x, loser), y)
    if type(y) is Traced or np.isnan(y):
        return apply("where", x, winner, apply("isnan", y))
    return winner


def _cumsum(x: Tensor, axis: Axis = None) -> Tensor:
    if axis is None:
        return apply("cumsum", np.ravel(x), 0)
    return apply("cumsum", x, as_option(axis))


def _power(x: Tensor, y: Tensor) -> Tensor:
    return apply("square", x) if type(y) is int and y == 2 else apply("power", x, y)


def _logic(symbol: str, bitwise: Function, logical: str, *args: Tensor) -> Tensor:
    """&, | and ~ are logic on truth values, and bit twiddling on anything else."""
    args = tuple(arrays(*args))
    traced = find(args, Traced)
    tape = traced[0].tape
    if not _varies(args):
        return as_it_is(bitwise, args, {}, tape)
    if any(np.asarray(value_of(x)).dtype != bool for x in args):
        tape.refuse(f"it takes {symbol} of integers")
    for x in traced:
        is_comparison = x.node.op.elementwise and not x.node.op.backward
        if not is_comparison:
            tape.assume(facts.KIND, x.node)
    return apply(logical, *args)


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    if _varies(x, y):
        return x - y * apply("floor", x / y)
    return as_option(x) % as_option(y)


def _polyval(p: Tensor, x: Tensor) -> Tensor:
    total, *rest = p
    if not rest:  # a constant still has a value for each x
        return total + 0 * x
    for coefficient in rest:
        total = total * x + coefficient
    return total


def _clip(x: Tensor, a_min: Tensor = None, a_max: Tensor = None, *, min: Tensor = None, max: Tensor = None) -> Tensor:
    for name, bounds in (("maximum", (a_min, min)), ("minimum", (a_max, max))):
        for bound in bounds:
            if bound is not None:
                x = apply(name, x, bound)
    return x


def _where(condition: Tensor, *choices: Tensor) -> Tensor:
    return apply("where", *choices, condition) if choices else np.nonzero(condition)


def _var(x: Tensor, axis: Axis = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
    (x,) = arrays(x)
    squares = apply("square", x - _reduce("mean", x, axis, keepdims=True))
    variance = _reduce("mean", squares, axis, keepdims=keepdims)
    return variance * (x.size / (x.size - ddof * variance.size)) if ddof else variance


def _average(x: Tensor, axis: Any = None, weights: Tensor = None) -> Tensor:
    if weights is None:
        return _reduce("mean", x, axis)
    x, weights = arrays(x, weights)
    if weights.ndim < x.ndim:
        x, axis = np.moveaxis(x, axis, -1), -1
    return np.sum(x * weights, axis) / np.sum(weights, axis)


def _lower_middle(x: Tensor) -> Tensor:
    middle = apply("middle", x)
    # Code may pick any of the tied entries. Of three, some can never be the median, and we would call that wrong.
    tied = np.sum(x.node.value == np.expand_dims(middle.node.value, -1), -1)
    if x.node.active and np.any(tied > 2):
        x.tape.refuse("three or more entries tie for numpy.median")
    return middle


def _median(a: Tensor, axis: Axis = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Tensor:
    """Halfway between the middle entry from below and the one from above, which are the same for an odd count."""
    (a,) = arrays(a)
    refuse_options(a, "numpy.median", overwrite_input=overwrite_input)
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else as_option(axis), a.ndim)
    others = [i for i in range(a.ndim) if i not in axes]
    rows = np.transpose(_real(a), (*others, *axes)).reshape(*(a.shape[i] for i in others), -1)
    median = (_lower_middle(rows) - _lower_middle(-rows)) / 2
    return np.expand_dims(median, axes) if keepdims else median


def _norm(x: Tensor, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Tensor:
    (x,) = arrays(x)
    ord = as_option(ord)
    of_vectors = isinstance(axis, int) or x.ndim == 1
    if ord in (None, "fro") or (ord == 2 and of_vectors):
        return apply("sqrt", _reduce("sum", apply("square", x), axis, keepdims=keepdims))
    if not of_vectors or ord <= 0:
        x.tape.refuse(f"the tracer has no rule for this norm (ord={ord})")
    if ord in (1, np.inf):
        return _reduce("sum" if ord == 1 else "max", abs(x), axis, keepdims=keepdims)
    return _reduce("sum", abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def _softmax(x: Tensor, axis: Axis = None) -> Tensor:
    e = apply("exp", x - _reduce("max", x, axis, keepdims=True))
    return e / _reduce("sum", e, axis, keepdims=True)


def _contract(x: Tensor, y: Tensor, a: str, b: str, out: str) -> Tensor:
    return apply("einsum", x, y, f"{a},{b}->{out}", f"{out},{b}->{a}", f"{out},{a}->{b}")


def _written_out(spec: str, ranks: list[int]) -> tuple[list[str], str]:
    """The indices of each operand and of the result, with letters in the place of `...`."""
    terms, arrow, out = spec.replace(" ", "").partition("->")
    if not arrow:
        out = "..." + "".join(sorted(c for c in set(terms) if c.isalpha() and terms.count(c) == 1))
    labels = terms.split(",")
    hidden = [rank - len(label.replace("...", "")) for label, rank in zip(labels, ranks, strict=True)]
    spare = "".join(c for c in string.ascii_letters if c not in spec)[: max(hidden)]
    # Broadcasting lines axes up from the right.
    labels = [label.replace("...", spare[len(spare) - count :]) for label, count in zip(labels, hidden, strict=True)]
    return labels, out.replace("...", spare)


def _einsum(spec: str, *operands: Tensor, optimize: object = False) -> Tensor:
    xs = arrays(*operands)
    labels, out = _written_out(spec, [ndim(x) for x in xs])
    terms = "".join(labels)
    if any(len(set(label)) < len(label) for label in labels):
        find(xs, Traced)[0].tape.refuse("the tracer has no rule for numpy.einsum with a repeated index")
    for i, label in enumerate(labels):  # an index that nothing else uses is a plain sum
        lone = tuple(k for k, c in enumerate(label) if (terms + out).count(c) == 1)
        if lone:
            xs[i] = np.sum(xs[i], lone)
            labels[i] = "".join(c for k, c in enumerate(label) if k not in lone)
    x, a = xs[0], labels[0]
    for i in range(1, len(xs)):
        kept = "".join(c for c in dict.fromkeys(a + labels[i]) if c in out + "".join(labels[i + 1 :]))
        x, a = _contract(x, xs[i], a, labels[i], kept), kept
    return x if a == out else np.transpose(x, [a.index(c) for c in out])


def _tensordot(x: Tensor, y: Tensor, axes: Any = 2) -> Tensor:
    x, y = arrays(x, y)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    a, b = string.ascii_lowercase[: ndim(x)], list(string.ascii_uppercase[: ndim(y)])
    for i, j in zip(left, right, strict=True):
        b[j] = a[i]
    return _contract(x, y, a, "".join(b), "".join(c for c in a + "".join(b) if (c in a) != (c in b)))


def _matmul(x: Tensor, y: Tensor) -> Tensor:
    x, y = arrays(x, y)
    name = {(1, 1): "inner", (2, 1): "matvec", (1, 2): "vecmat", (2, 2): "matmul"}.get((x.ndim, y.ndim))
    if name is None:
        batch = string.ascii_uppercase[: max(x.ndim, y.ndim) - 2]
        i = "i" if x.ndim > 1 else ""
        k = "k" if y.ndim > 1 else ""
        a, b = (batch[len(batch) - max(z.ndim - 2, 0) :] for z in (x, y))
        return _contract(x, y, f"{a}{i}j", f"{b}j{k}", batch + i + k)
    product = apply(name, x, y)
    return product.tape.follow[np.asmatrix](product) if x.matrix or y.matrix else product


def _dot(x: Tensor, y: Tensor) -> Tensor:
    x, y = arrays(x, y)
    if not (ndim(x) and ndim(y)):
        return apply("multiply", x, y)
    return _matmul(x, y) if y.ndim <= 2 else _tensordot(x, y, (-1, -2))


def _slogdet(x: Tensor) -> Tensor:
    return call(kernels.determinant_sign, (x,), {}, x.tape), apply("logdet", x)


def _solve(a: Tensor, b: Tensor, *, assume_a: str | None = None, transposed: bool = False, **hints: object) -> Tensor:
    a, b = arrays(a, b)
    if assume_a in ("sym", "symmetric", "her", "hermitian", "pos", "positive definite"):
        a.tape.assume(facts.SYMMETRY, a.node)  # SciPy then reads only one triangle
    elif assume_a not in (None, "gen", "general"):
        a.tape.refuse(f"the tracer has no rule for solve with assume_a={assume_a!r}")
    return _matmul(np.linalg.inv(np.swapaxes(a, -1, -2) if transposed else a), b)


def _diff(x: Tensor, n: int = 1, axis: int = -1) -> Tensor:
    before = (slice(None),) * (axis % x.ndim)
    for _ in range(n):
        x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
    return x


def _xlog(log: str, edge: float, x: Tensor, y: Tensor) -> Tensor:
    """x * log(y), but 0 where x is 0, even if y is at or past the `edge` of the log's domain."""
    x, y = arrays(x, y)
    skipped = x == 0
    if _varies(x):  # its slope at 0 is still log(y), wherever there is one
        skipped = apply("logical_and", skipped, y <= edge)
    return x * apply(log, apply("where", 1.0, y, skipped))


def _same(x: Tensor) -> Tensor:
    """For functions that leave real numbers alone."""
    return arrays(x)[0].copy()


ELEMENTWISE: dict[str, Function] = {name: partial(apply, name) for name, op in OPERATIONS.items() if op.elementwise}

# Each table holds one module's functions, under their names there.
PRODUCTS: dict[str, Function] = {
    "matmul": _matmul,
    "outer": lambda x, y: np.ravel(x)[:, None] * np.ravel(y),
    "tensordot": _tensordot,
}
NUMPY: dict[str, Function] = {
    **ELEMENTWISE,
    **PRODUCTS,
    **{name: partial(_reduce, name) for name in ("sum", "mean", "prod", "max", "min")},
    **dict.fromkeys(("positive", "real", "conjugate"), _same),
    "amax": partial(_reduce, "max"),
    "amin": partial(_reduce, "min"),
    "add.reduce": lambda x, axis=0, **options: _reduce("sum", x, axis, **options),
    "logaddexp.reduce": lambda x, axis=0, **options: _reduce("logsumexp", x, axis, **options),
    "cumsum": _cumsum,
    "fabs": partial(apply, "abs"),
    "power": _power,
    "float_power": _power,
    "clip": _clip,
    "where": _where,
    "var": _var,
    "std": lambda *args, **options: apply("sqrt", _var(*args, **options)),
    "average": _average,
    "median": _median,
    "diff": _diff,
    "reciprocal": lambda x: 1 / x,
    "remainder": _remainder,
    "exp2": lambda x: 2.0**x,
    "log2": lambda x: apply("log", x) / math.log(2),
    "log10": lambda x: apply("log", x) / math.log(10),
    "hypot": lambda x, y: apply("sqrt", _real(x) ** 2 + _real(y) ** 2),
    "arctanh": lambda x: (apply("log1p", x) - apply("log1p", -x)) / 2,
    "polyval": _polyval,
    "dot": _dot,
    "vdot": lambda x, y: _matmul(np.ravel(x), np.ravel(y)),
    "inner": lambda x, y: _tensordot(x, y, (-1, -1)),
    "einsum": _einsum,
    "trace": lambda x: np.sum(np.diagonal(x), -1),
    "bitwise_and": partial(_logic, "&", np.bitwise_and, "logical_and"),
    "bitwise_or": partial(_logic, "|", np.bitwise_or, "logical_or"),
    "invert": partial(_logic, "~", np.invert, "logical_not"),
    "nan_to_num": _nan_to_num,
    "nansum": _nansum,
    "nanmean": _nanmean,
    "fmax": partial(_skipping_gaps, "maximum", -np.inf),
    "fmin": partial(_skipping_gaps, "minimum", np.inf),
}
LINALG: dict[str, Function] = {
    **PRODUCTS,
    "norm": _norm,
    "trace": lambda x: np.sum(np.diagonal(x, 0, -2, -1), -1),
    "inv": partial(apply, "inv"),
    "solve": _solve,
    "slogdet": _slogdet,
    "det": partial(apply, "det"),
}
SPECIAL: dict[str, Function] = {
    **ELEMENTWISE,
    "exp2": NUMPY["exp2"],
    "logsumexp": lambda x, axis=None, *, keepdims=False: _reduce("logsumexp", x, axis, keepdims=keepdims),
    "softmax": _softmax,
    "log_softmax": lambda x, axis=None: x - _reduce("logsumexp", x, axis, keepdims=True),
    "log_expit": lambda x: -apply("logaddexp", 0.0, -x),
    "huber": lambda d, r: apply("where", r**2 / 2, d * (abs(r) - d / 2), abs(r) <= d),
    "logit": lambda p: apply("log", p / (1 - p)),
    "xlogy": partial(_xlog, "log", 0.0),
    "xlog1py": partial(_xlog, "log1p", -1.0),
}
