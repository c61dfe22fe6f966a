"""A claim as two functions of one flat vector: `loss(x)`, and `gradient(x)` as the user's derivative implies it."""

import dis
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradparity.checking.objective import Objective, epsilon
from gradparity.shared import trees
from gradparity.shared.autodiff.kernels import unbroadcast
from gradparity.shared.errors import InputError
from gradparity.shared.sites import is_library
from gradparity.shared.types import Array
from gradparity.usercode.calls import DIRECTION, UPSTREAM, Supplied
from gradparity.usercode.claim import ELEMENTWISE, HESSIAN, VJP, Claim, Read
from gradparity.usercode.layout import Block
from gradparity.usercode.running import Dtypes, supplied
from gradparity.usercode.sandbox import Sandbox

MAX_DENSE = 4_000_000  # entries of an operator that is written out


class NotAnAdjointError(Exception):
    """A LinearOperator's matvec and rmatvec are of different matrices."""


@dataclass
class Given:
    """The user's gradient at one point. A block that could not be read is NaN in `flat`."""

    flat: Array
    slack: Any = 0.0  # rounding that comes from how the gradient had to be read
    returned: Array | None = None  # `flat` before a domain took out the slopes across it
    misshapen: dict[str, Any] = field(default_factory=dict)  # what came for these blocks; None if nothing did
    error: BaseException | None = None  # that shows the code to be broken here
    overflowed: bool = False  # or in some other way refused this point


class Subject(Objective):
    def __init__(self, claim: Claim, sandbox: Sandbox, seed: int = 0) -> None:
        super().__init__(claim, sandbox, seed)
        self.has_integers = any(block.dtype.kind != "f" for block in self.blocks) and self.is_flat
        self.blur = claim.blur  # a relative error that is no mistake, beyond rounding
        # What the rows of a matrix, or the entries of a product, belong to
        self.rows = self.layout if claim.kind.order == 2 else self.outputs

    @property
    def is_projected(self) -> bool:
        """Then `gradient` is the user's numbers times our weights, and must not be quoted."""
        return self.claim.kind.has_rows or self.claim.kind is ELEMENTWISE

    @property
    def is_narrow(self) -> bool:
        """It is code in a framework, and some of its arithmetic stays in float32 or less."""
        return self.claim.precision != "float64"

    @property
    def terms(self) -> Array:
        """What the loss adds up, at the user's point."""
        return np.asarray(self.outputs.x * (1 if self.weights is None else self.weights))

    def label(self, block: Block) -> str:
        """What to call the derivative with respect to this block."""
        if not self.claim.kind.has_rows:
            return self.claim.label.format(block.name)
        whole = self.claim.kind.phrase.removesuffix(" of")
        return whole if len(self.blocks) == 1 else f"{whole} by {block.name}"

    def gradient(self, x: Array, as_given: bool = False, strict: bool = False, transposed: bool = False) -> Given:
        """In the user's own float type, or `as_given` with their integers too. NaN if it raises, unless `strict`."""
        dtypes = [block.dtype for block in self.layout.blocks] if as_given else self.runner.floats
        given = Given(np.full(len(x), np.nan))

        def overflow(kind: str, flag: int) -> None:
            given.overflowed = True

        try:
            with np.errstate(over="call", under="call", call=overflow):
                if self.claim.kind.is_product:
                    self._from_products(x, dtypes, given)
                else:
                    at = self.placed(x)
                    self.runner.derivative(at, dtypes, self.vectors(), lambda v: self._read(v, at, given, transposed))
                    self._along_domain(x, given)
        except Exception as error:
            if strict and not isinstance(error, NotAnAdjointError):
                raise
            given.flat = np.full(len(x), np.nan)
            if _marks_an_edge(error, given.overflowed):
                given.overflowed = True
            else:
                given.error = error
        return given

    def vectors(self) -> dict[Supplied, object]:
        """The upstreams of a backward pass, or some direction for a product."""
        if self.claim.kind.is_product:
            return supplied(DIRECTION, self.layout, np.ones(len(self.layout.x)))
        return supplied(UPSTREAM, self.outputs, np.asarray(self.weights)) if self.claim.kind is VJP else {}

    def _array(self, value: Any, read: Read, block: Block, transposed: bool = False) -> Any:
        """What was given for this block, in the shape that it should have; None if it cannot have that."""
        kind, shape = self.claim.kind, (read.columns[2],) if read.columns else block.shape
        wanted = (len(self.rows.x), int(np.prod(shape))) if kind.is_matrix else shape
        wanted = self.rows.shape if kind is ELEMENTWISE else wanted
        if trees.is_plain_zero(value):
            return np.broadcast_to(0.0, wanted)
        if kind.is_matrix and hasattr(value, "matmat") and value.shape == wanted and not transposed:
            return value
        stays_sparse = kind.is_matrix and hasattr(value, "tocsr")
        array = value.tocsr() if stays_sparse else trees.as_array(value)
        if array is None:
            return None
        array = array.T if transposed else array
        self.eps = max(self.eps, epsilon(array.dtype))
        if not kind.fits(array.shape, shape, self.rows.shape):
            return None
        return np.broadcast_to(array, wanted) if array.ndim == 0 else array.reshape(wanted)

    def _read(self, values: list[object], at: Array, given: Given, transposed: bool) -> None:
        kind, weights, slack = self.claim.kind, np.asarray(self.weights), np.zeros(len(at))
        for block, read, value in zip(self.layout.blocks, self.claim.reads, values, strict=True):
            array = self._array(value, read, block, transposed)
            if array is None:
                given.misshapen[block.name] = _kept(value)
                continue
            if kind.is_matrix:
                array, size = _weighted_rows(array, weights, kind is HESSIAN)
                slack[block.span] = size[read.span]  # of the terms that were added up, which bounds their rounding
            elif kind is ELEMENTWISE:
                array = array * np.reshape(weights, array.shape)
                array = array if array.size == block.size else unbroadcast(array, np.empty(block.shape))
            given.flat[block.span] = np.ravel(array)[read.span]
            if read.stepped:
                given.flat[block.span] = (at[block.span] - given.flat[block.span]) / self.claim.rate
                slack[block.span] = np.abs(at[block.span] / self.claim.rate)
        given.slack = 4 * self.eps * np.nan_to_num(slack, posinf=0)

    def _along_domain(self, x: Array, given: Given) -> None:
        if self.is_flat:
            return
        given.returned = given.flat.copy()
        for chart, block in zip(self.charts, self.all_blocks, strict=True):
            g = block.of(given.returned)
            given.flat[block.span] = np.ravel(chart.pull(block.of(x), g))
            if not chart.is_flat:
                given.slack[block.span] += 32 * self.eps * np.nan_to_num(np.abs(g)).max()

    def product(self, at: Array, v: Array, dtypes: Dtypes = (), misshapen: dict[str, Any] | None = None) -> Array:
        """The user's derivative times the direction v, in the user's own coordinates."""
        kind, dtypes = self.claim.kind, dtypes or self.runner.floats

        def as_returned(values: list[object]) -> Array:
            parts = []
            for block, read, value in zip(self.rows.blocks, self.claim.reads, values, strict=True):
                array = self._array(value, read, block)
                if array is None and misshapen is not None:
                    shown = _kept(value)
                    misshapen.update({each.name: shown for each in self.blocks})
                parts.append(np.full(block.size, np.nan) if array is None else np.ravel(array)[read.span])
            return np.concatenate(parts, dtype=float)

        def multiplied(values: list[object]) -> Array:
            total = np.zeros(len(self.rows.x))
            for block, read, value in zip(self.layout.blocks, self.claim.reads, values, strict=True):
                array, part = self._array(value, read, block), v[block.span]
                moving = np.flatnonzero(part)  # a NaN in another column must not spread
                if not len(moving):
                    continue
                columns = moving + (read.columns[0] if read.columns else 0)
                if hasattr(array, "matmat"):
                    total += array.matvec(np.bincount(columns, part[moving], array.shape[1]))
                elif kind.is_matrix:
                    total += array[:, columns] @ part[moving]
                else:
                    part = part.reshape(array.shape if array.size == block.size else block.shape)
                    total += np.where(part == 0, 0, array * part).ravel()
            return total

        if kind.is_product:
            return self.runner.derivative(at, dtypes, supplied(DIRECTION, self.layout, v), as_returned)
        return self.runner.derivative(at, dtypes, {}, multiplied)

    def _from_products(self, x: Array, dtypes: Dtypes, given: Given) -> None:
        """Products with an orthogonal basis give the gradient. Its vectors are dense, so a nonlinear product shows."""
        basis = np.linalg.qr(np.random.default_rng([self.seed, 3]).standard_normal((len(x) + 1, len(x))))[0]
        scale = np.ones(len(x))
        for block in self.blocks:
            sizes = np.abs(x[block.span])
            scale[block.span] = np.maximum(sizes, 0.1 * np.median(sizes) or 1.0)
        at, directions = self.placed(x), (self.pushed(x, scale * row) for row in basis)
        terms = (self.weights * self.product(at, v, dtypes, given.misshapen) for v in directions)
        slopes, sizes = np.array([(each.sum(), np.abs(each).sum()) for each in terms]).T
        given.flat = slopes @ basis / scale
        given.slack = 8 * self.eps * np.nan_to_num(sizes, posinf=0).max() / scale


def _kept(value: object) -> Any:
    """A result of the wrong shape, safe from the next call."""
    if value is None or hasattr(value, "toarray") or hasattr(value, "matmat"):
        return value
    array = trees.as_array(value)
    if array is None:
        raise TypeError(f"it gives a {type(value).__name__} where real numbers are needed")
    return array.astype(float)


def _weighted_rows(matrix: Any, weights: Array, is_symmetric: bool) -> tuple[Array, Array]:
    """weights @ matrix, and the size of the terms in it. An operator must agree with itself from both sides."""
    if not hasattr(matrix, "matmat"):
        return matrix.T @ weights, abs(matrix).T @ np.abs(weights)
    is_small = matrix.shape[0] * matrix.shape[1] <= MAX_DENSE
    try:
        rows = matrix.rmatvec(weights)
    except NotImplementedError:
        if is_small:
            return _weighted_rows(np.asarray(trees.as_array(matrix)), weights, is_symmetric)
        if not is_symmetric:
            advice = "Or check its matvec with derivative='jvp'."
            raise InputError(f"So large an operator needs an rmatvec. {advice}") from None
        rows = matrix.matvec(weights)
    v = np.random.default_rng(0).standard_normal(len(rows))
    forwards, backwards = weights * matrix.matvec(v), rows * v
    if abs(forwards.sum() - backwards.sum()) > 1e4 * epsilon(rows.dtype) * np.linalg.norm(np.r_[forwards, backwards]):
        raise NotAnAdjointError(
            "The operator's product from the left is not the transpose of its product from the right."
        )
    return rows, np.full(len(rows), np.nan_to_num(np.abs(rows)).mean())


def _marks_an_edge(error: BaseException, overflowed: bool) -> bool:
    """Arithmetic that gives out does, and so does the code's own `raise` or `assert`. A slip of the pen does not."""
    if isinstance(error, ArithmeticError | TimeoutError | np.linalg.LinAlgError):
        return True
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is not None:
        code = last.tb_frame.f_code
        if not is_library(code.co_filename) and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS":
            return not isinstance(error, NotImplementedError)
    return isinstance(error, ValueError) and (overflowed or "math domain" in str(error))
