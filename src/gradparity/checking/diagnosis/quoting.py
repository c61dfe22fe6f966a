"""Quote wrong entries as the user's code returned them, and never mixed with our random weights."""

import copy

import numpy as np

from gradparity.checking.finding import Finding
from gradparity.checking.oracles.differences import Line, Slope, noise
from gradparity.checking.oracles.numerical import MARGIN
from gradparity.checking.subject import Subject
from gradparity.shared.text import entry_name
from gradparity.shared.types import Array
from gradparity.usercode.claim import ELEMENTWISE
from gradparity.usercode.layout import Block

COUNT = 3


def worst(subject: Subject, finding: Finding, block: Block) -> str:
    wrong = np.flatnonzero(finding.wrong[block.span] & ~np.isnan(finding.truth[block.span])) + block.span.start
    sizes = np.abs(finding.given.flat[wrong] - finding.truth[wrong])
    wrong = wrong[np.argsort(-np.nan_to_num(sizes, nan=np.inf), kind="stable")][:COUNT]
    if subject.is_projected:
        return _from_columns(subject, finding, block, wrong)
    given = finding.given.flat if finding.given.returned is None else finding.given.returned
    truth = finding.truth if finding.given.returned is None else given - finding.error
    return "; ".join(_pair(f"d{block.entry(i)}", given[i], truth[i]) for i in wrong)


def abridged(values: Array) -> str:
    return np.array2string(values, precision=3, threshold=6, edgeitems=2)


def _pair(name: str, given: float, true: float) -> str:
    digits = next((d for d in range(4, 17) if f"{given:.{d - 1}g}" != f"{true:.{d - 1}g}"), 17)
    return f"{name} is {given + 0:.{digits}g} and should be {true + 0:.{digits}g}"


def _from_columns(subject: Subject, finding: Finding, block: Block, wrong: Array) -> str:
    """A step in one parameter entry picks out one column. The row that is wrong in it is then searched for."""
    x, kind, found = finding.point.x, subject.claim.kind, []
    if subject.is_flat:  # else no coordinate of ours is a single entry
        for j in wrong:
            row = _wrong_row(subject, finding, np.eye(1, len(x), j)[0], finding.point.scale[j])
            if row is not None:
                found.append(_pair(_entry(subject, block, row[0], j), *row[1:]))
    if found or kind is ELEMENTWISE:
        return "; ".join(found)
    v = finding.point.scale * np.random.default_rng(0).uniform(0.5, 1, len(x))
    row = _wrong_row(subject, finding, v, 1.0)
    direction = abridged(subject.pushed(x, v))
    return "" if row is None else _pair(f"for v = {direction}, entry {row[0]} of the product", *row[1:])


def _entry(subject: Subject, block: Block, i: int, j: int) -> str:
    kind = subject.claim.kind
    if kind.is_product:
        return f"for v = 1 at {block.entry(j)} and 0 elsewhere, entry {i} of the product"
    if kind.is_matrix:
        pairs = zip(subject.all_blocks, subject.claim.reads, strict=True)
        columns = next(read.columns for each, read in pairs if each is block)
        column = j - block.span.start + (columns[0] if columns else 0)
        return f"row {i}, column {column} (by {block.entry(j)})"
    output = entry_name("output", tuple(map(int, np.unravel_index(i, subject.rows.shape))))
    is_own = block.size == len(subject.rows.x) and i == j - block.span.start
    return f"d{block.entry(j)}" if is_own else f"the slope of {output} by {block.entry(j)}"


def true_slope(subject: Subject, x: Array, weights: Array, v: Array) -> Slope:
    """The slope along v of the rows under other weights."""
    other = copy.copy(subject)
    other.weights = weights
    value = other.loss(x)

    def along(t: float) -> float:
        return other.loss(x + t * v)

    return Line(along, value, noise(along, value)).slope()


def _wrong_row(subject: Subject, finding: Finding, v: Array, step: float) -> tuple[int, float, float] | None:
    """A row whose slope along v is wrong, with the given and the true one, by bisection."""
    x, weights = finding.point.x, np.asarray(subject.weights)
    given = subject.product(subject.placed(x), subject.pushed(x, v))

    def measure(rows: Array) -> tuple[float, float]:
        """By how much the gap exceeds the noise, and the true slope."""
        part = np.zeros(len(weights))
        part[rows] = weights[rows]
        slope, claimed = true_slope(subject, x, part, step * v), step * weights[rows] @ given[rows]
        allowed = MARGIN * slope.error + (subject.blur + 8 * subject.eps) * abs(slope.value)
        return abs(claimed - slope.value) - allowed, slope.value if abs(slope.value) > allowed else 0.0

    rows = np.flatnonzero(~np.isfinite(given))[:1]
    rows = rows if len(rows) else np.arange(len(given))
    while len(rows) > 1:
        rows = max(np.array_split(rows, 2), key=lambda half: measure(half)[0])
    excess, slope = measure(rows)
    return None if excess <= 0 else (int(rows[0]), given[rows[0]], slope / step / weights[rows[0]])
