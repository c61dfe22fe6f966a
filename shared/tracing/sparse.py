"""The stand-in for a constant sparse matrix. Its products with traced arrays are recorded, and SciPy does the rest."""

import operator
import sys
from functools import partial, partialmethod
from typing import Any

import numpy as np

from gradparity.shared.autodiff.program import substitute
from gradparity.shared.tracing.functions import ndim
from gradparity.shared.tracing.tape import Tape
from gradparity.shared.tracing.traced import Traced, apply, operand, unfollowed
from gradparity.shared.types import Function, Tensor


def is_sparse_type(kind: type) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and issubclass(kind, (sparse.sparray, sparse.spmatrix))


def by_scipy(tape: Tape, name: str, function: Function, /, *args: Tensor, **kwargs: object) -> Tensor:
    """Call SciPy on the real matrices, and give any that it returns a stand-in."""
    args, kwargs = substitute((args, kwargs), Sparse, lambda stand_in: stand_in._real)
    result = unfollowed(tape, name, function, *args, **kwargs)
    return Sparse(tape, result) if is_sparse_type(type(result)) else result


def _product(matrix: Any, x: Traced) -> Tensor:
    """matrix @ x. Each stored entry multiplies one row of x, and adds that to one row of the result."""
    if matrix.ndim != 2 or x.ndim > 2 or x.matrix:
        x.tape.refuse("the tracer has no rule for this product with a sparse matrix")
    stored = matrix.tocoo()
    rows, columns, entries = (operand(part, x.tape) for part in (stored.row, stored.col, stored.data))
    x.tape.afford(stored.nnz * x.node.value[:1].nbytes)
    terms = x[columns] * (entries if x.ndim == 1 else entries[:, None])
    return apply("row_totals", terms, rows, matrix.shape[0])


class Sparse:
    __array_ufunc__ = None  # so that an array on the left hands its operators over
    _tape: Tape
    _real: Any

    def __init__(self, tape: Tape, real: Any) -> None:
        vars(self).update(_tape=tape, _real=real)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that issparse is answered as it would be
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        if callable(found):
            return partial(by_scipy, self._tape, f"a sparse matrix's {name}", found)
        return Sparse(self._tape, found) if is_sparse_type(type(found)) else found

    def __setattr__(self, name: str, value: Tensor) -> None:
        by_scipy(self._tape, f"a sparse matrix's {name}", setattr, self, name, value)

    def _operate(self, function: Function, *args: Tensor) -> Tensor:
        return by_scipy(self._tape, "a sparse matrix that depends on the parameters", function, *args)

    def _multiplies(self, function: Function, x: Tensor) -> bool:
        """For the older sparse types, as for np.matrix, * is the matrix product too."""
        if type(x) is not Traced or not ndim(x):
            return False
        is_older = isinstance(self._real, sys.modules["scipy.sparse"].spmatrix)
        return function is operator.matmul or (function is operator.mul and is_older)

    def _on_the_left(self, function: Function, *others: Tensor) -> Tensor:
        if len(others) == 1 and self._multiplies(function, others[0]):
            return _product(self._real, others[0])
        return self._operate(function, self, *others)

    def _on_the_right(self, function: Function, x: Tensor) -> Tensor:
        if self._multiplies(function, x):
            return np.transpose(_product(self._real.T, x.T))
        return self._operate(function, x, self)

    def dot(self, other: Tensor) -> Tensor:
        return self._on_the_left(operator.mul if np.isscalar(other) else operator.matmul, other)


BINARY = ("add", "sub", "mul", "truediv", "matmul")
OTHERS = ("pow", "neg", "abs", "getitem", "setitem", "lt", "le", "gt", "ge", "eq", "ne")
for _symbol in (*BINARY, *OTHERS):
    setattr(Sparse, f"__{_symbol}__", partialmethod(Sparse._on_the_left, getattr(operator, _symbol)))
for _symbol in BINARY:
    setattr(Sparse, f"__r{_symbol}__", partialmethod(Sparse._on_the_right, getattr(operator, _symbol)))
