"""Cholesky factors, triangular systems, symmetric eigenproblems and the matrix exponential.

Each function has its library's signature. NumPy's and SciPy's differ, even in the triangle that they read.
"""

from typing import Any, NamedTuple

import numpy as np

from gradparity.shared.autodiff import kernels
from gradparity.shared.autodiff.operations import CALL
from gradparity.shared.tracing.functions import arrays, as_option, refuse_options
from gradparity.shared.tracing.traced import Traced, apply, call
from gradparity.shared.types import Function, Tensor


class Eigh(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _flipped(a: Tensor) -> Tensor:
    return np.transpose(a, (*range(a.ndim - 2), -1, -2))


def _symmetric(a: Tensor, lower: object) -> Tensor:
    """The matrix that one triangle of `a` stands for. The other triangle is never read, so it has no slope."""
    (a,) = arrays(a)
    return apply("mirror", a if lower else _flipped(a))


def cholesky(a: Tensor, /, *, upper: bool = False) -> Tensor:
    factor = apply("cholesky", _symmetric(a, not upper))
    return _flipped(factor) if upper else factor


def _scipy_cholesky(a: Tensor, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    refuse_options(a, "scipy.linalg.cholesky", overwrite_a=overwrite_a)
    return cholesky(_plain(a), upper=not lower)


def _plain(a: Tensor) -> Tensor:
    """SciPy reads an np.matrix as an array."""
    (a,) = arrays(a)
    return Traced(a.tape, a.node)


def _cho_factor(a: Tensor, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    refuse_options(a, "scipy.linalg.cho_factor", overwrite_a=overwrite_a)
    a = _plain(a)
    untouched = np.triu(a, 1) if lower else np.tril(a, -1)  # SciPy does not clear the other triangle
    return cholesky(a, upper=not lower) + untouched, lower


def _solve_triangular(
    a: Tensor,
    b: Tensor,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    a, b = map(_plain, arrays(a, b))
    refuse_options(a, "scipy.linalg.solve_triangular", overwrite_b=overwrite_b)
    if a.ndim != 2 or b.ndim > 2:
        a.tape.refuse("the tracer has no rule for a stack of triangular systems")
    if unit_diagonal:
        a = apply("where", 1.0, a, call(np.eye, (a.shape[0],), {}, a.tape))
    if as_option(trans) not in (0, "N"):
        a, lower = a.T, not lower
    if b.ndim == 1:
        return apply("solve_triangular", a, b[:, None], bool(lower))[:, 0]
    return apply("solve_triangular", a, b, bool(lower))


def _cho_solve(
    c_and_lower: tuple[Tensor, bool], b: Tensor, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    c, lower = c_and_lower
    c, b = arrays(c, b)
    refuse_options(c, "scipy.linalg.cho_solve", overwrite_b=overwrite_b)
    factor = c if lower else _flipped(c)
    return _solve_triangular(factor, _solve_triangular(factor, b, lower=True), "T", lower=True)


def _eigenvectors(symmetric: Traced, solver: Function, *options: object) -> Tensor:
    """An eigenvector's sign is the solver's choice, so the user's own solver is asked at every point."""
    tape = symmetric.tape
    like = Traced(tape, tape.record(CALL, (solver, (symmetric.node, *options), {})))
    vectors = apply("eigenvectors", symmetric, like)
    if np.isnan(vectors.node.value).any():
        tape.explain_nan("the eigenvectors of a repeated eigenvalue have no slope")
    return vectors


def _eigvalsh(a: Tensor, UPLO: str = "L") -> Tensor:
    return apply("eigenvalues", _symmetric(a, UPLO.upper() == "L"))


def _eigh(a: Tensor, UPLO: str = "L") -> Eigh:
    symmetric = _symmetric(a, UPLO.upper() == "L")
    return Eigh(apply("eigenvalues", symmetric), _eigenvectors(symmetric, kernels.numpy_eigenvectors, UPLO))


def _scipy_eigh(
    a: Tensor,
    b: Tensor = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Tensor:
    """`type` and `overwrite_b` apply only to `b`."""
    unfollowed = {"b": b is not None, "subset_by_value": subset_by_value is not None, "overwrite_a": overwrite_a}
    refuse_options((a, b), "scipy.linalg.eigh", **unfollowed)
    symmetric = _symmetric(_plain(a), lower)
    subset = None if subset_by_index is None else [int(end) for end in subset_by_index]
    kept = slice(None) if subset is None else slice(subset[0], subset[1] + 1)
    values = apply("eigenvalues", symmetric)[..., kept]
    if eigvals_only:
        return values
    return values, _eigenvectors(symmetric, kernels.scipy_eigenvectors, bool(lower), subset, driver)[..., kept]


def _expm(A: Tensor) -> Tensor:
    A = _plain(A)
    if A.ndim != 2:
        A.tape.refuse("the tracer has no rule for scipy.linalg.expm of a stack of matrices")
    return apply("expm", A)


NUMPY_LINALG: dict[str, Function] = {"cholesky": cholesky, "eigh": _eigh, "eigvalsh": _eigvalsh}
SCIPY_LINALG: dict[str, Function] = {
    "cholesky": _scipy_cholesky,
    "cho_factor": _cho_factor,
    "cho_solve": _cho_solve,
    "solve_triangular": _solve_triangular,
    "eigh": _scipy_eigh,
    "eigvalsh": lambda a, b=None, **options: _scipy_eigh(a, b, eigvals_only=True, **options),
    "expm": _expm,
}
