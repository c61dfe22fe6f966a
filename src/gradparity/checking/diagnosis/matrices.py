"""Explanations for Jacobians, Hessians and their products with a vector."""

import numpy as np

from gradparity.checking.diagnosis import quoting
from gradparity.checking.diagnosis.evidence import Evidence
from gradparity.checking.diagnosis.untraced import cause
from gradparity.checking.oracles.numerical import MARGIN
from gradparity.checking.report import Cause
from gradparity.shared.types import Array
from gradparity.usercode.claim import JACOBIAN, JVP
from gradparity.usercode.layout import Block


def transposed(evidence: Evidence, block: Block) -> list[Cause]:
    subject = evidence.subject
    rows, columns = len(subject.rows.x), len(subject.layout.x)
    if subject.claim.kind is JACOBIAN:
        if evidence.explained_by(block, [gradient[block.span] for gradient in evidence.once(_read_transposed)]):
            needed = f"It needs a row for each output and a column for each input: ({rows}, {columns})."
            return cause("transposed", block, f"The Jacobian is transposed. {needed}")
    if subject.claim.kind is JVP and rows == columns:
        if all(_is_reversed(evidence, f.point.x) for f in evidence.smooth[:3]):
            return cause("transposed", block, "The product is with the transposed Jacobian, as in a backward pass.")
    return []


def _read_transposed(evidence: Evidence) -> list[Array]:
    return [evidence.subject.gradient(finding.point.x, transposed=True).flat for finding in evidence.smooth]


def _is_reversed(evidence: Evidence, x: Array) -> bool:
    """If d(v) is J.T @ v, then u @ d(v) is the slope along u of v @ f."""
    subject, rng = evidence.subject, np.random.default_rng(0)
    u, v = rng.standard_normal(len(x)) * (np.abs(x) + 0.01), rng.standard_normal(len(subject.rows.x))
    terms = subject.pushed(x, u) * subject.product(subject.placed(x), v)
    slope, size = quoting.true_slope(subject, x, v, u), np.linalg.norm(terms)
    return bool(abs(terms.sum() - slope.value) <= MARGIN * slope.error + 64 * subject.eps * size < 1e-3 * size)


def unsymmetric(evidence: Evidence, block: Block) -> list[Cause]:
    """Compare a wrong column with its row, wherever they differ most."""
    subject = evidence.subject
    if subject.claim.kind.order == 1:
        return []
    finding = evidence.failures(block)[0]
    at, count = subject.placed(finding.point.x), len(subject.rows.x)

    def column(j: int) -> Array:
        return subject.product(at, np.eye(1, count, j)[0])

    # For a symmetric matrix, the product with our weights is the same from either side.
    left, right = finding.given.flat, subject.product(at, np.asarray(subject.weights))
    if subject.claim.kind.is_matrix and subject.is_flat:
        suspects = np.argsort(-np.abs(left - right))[:4]
    else:
        suspects = np.argsort(-np.abs(right))[:16]
    columns = {int(j): column(j) for j in suspects}
    first = columns[int(suspects[0])]
    columns |= {int(i): column(i) for i in np.argsort(-np.abs(first))[:16]}
    gap, i, j = max((abs(columns[j][i] - columns[i][j]), i, j) for i in columns for j in columns)
    if not gap > max(1e-9, 1e3 * subject.eps) * max(np.abs(each).max() for each in columns.values()):
        return []
    i, j = sorted((i, j))
    entries = f"row {i}, column {j} is {columns[j][i] + 0:.6g}, and row {j}, column {i} is {columns[i][j] + 0:.6g}"
    wrong = quoting.worst(subject, finding, block)
    against = f" Against the truth, {wrong}." if wrong else ""
    return cause("entries", block, f"The Hessian is not symmetric: {entries}.{against}")
