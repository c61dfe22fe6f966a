"""Explanations from the graph of the loss: a term dropped or mis-scaled, a broadcast, a repeated index."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradparity.checking.diagnosis import factors, untraced
from gradparity.checking.diagnosis.evidence import Basis, Evidence, is_noise, solve
from gradparity.checking.diagnosis.flows import Flow
from gradparity.checking.diagnosis.untraced import GRADIENT, cause
from gradparity.checking.oracles.exact import unflatten
from gradparity.checking.report import LOSS_AT_FAULT, Cause
from gradparity.shared.autodiff import kernels, reverse
from gradparity.shared.autodiff.operations import INPUT
from gradparity.shared.autodiff.operations.moving import INDEX
from gradparity.shared.autodiff.program import Node, Values, ancestors, arguments
from gradparity.shared.types import Array
from gradparity.usercode.layout import Block

MAX_PAIRED = 40  # candidates that are also tried two at a time
# The rank of a way to read the error, from the likeliest. An odd one has a factor that nothing in the loss explains.
PENALTY, TERM, BRANCH, PLAIN, ODD_TERM, ODD_PATH, NO_READING = range(7)
Ranked = tuple[int, list[Cause]]
UNEXPLAINED: Ranked = NO_READING, []
FACTOR_WORDS = {0: "is missing", 0.5: "counts half", 2: "counts twice", -1: "has the wrong sign"}


def _matches(evidence: Evidence, block: Block, gradients: list[Array]) -> bool:
    """Is the given gradient this one, at every point?"""
    for finding, gradient in zip(evidence.smooth, gradients, strict=True):
        values = gradient[block.span]
        if not is_noise(finding, block, finding.given.flat[block.span] - values, 1e-10 * np.abs(values)):
            return False
    return True


def crossed_shapes(node: Node) -> list[tuple[int, ...]]:
    """The arguments' shapes, if this operation crosses a column with a row of the same length."""
    if not node.op.elementwise or len(node.args) != 2 or np.ndim(node.value) != 2:
        return []
    shapes, n = [np.shape(arg.value if type(arg) is Node else arg) for arg in node.args], len(node.value)
    return shapes if n > 1 and set(shapes) in ({(n, 1), (n,)}, {(n, 1), (1, n)}) else []


def _as_columns(evidence: Evidence) -> tuple[Node | None, list[Array]]:
    """The first operation that crosses a column with a row, and the gradient at each point if none did."""
    gradients, culprit = [], None
    for finding in evidence.smooth:
        crossing = [node for node in finding.program.varying if crossed_shapes(node)] if finding.program else []
        if finding.program is None or not crossing:
            return None, []
        culprit = culprit or crossing[0]
        try:
            mended = finding.program.edited({node: (node.op.on_columns(), node.args) for node in crossing})
            gradients.append(reverse.gradient(mended, mended.run(unflatten(mended, finding.point.x))))
        except (ValueError, IndexError):
            return None, []  # the rest of the loss needs the table
    return culprit, gradients


def broadcast(evidence: Evidence, block: Block) -> list[Cause]:
    """The loss combines (n, 1) with (n,) into an n-by-n table, and the gradient is that of the intended loss."""
    node, gradients = evidence.once(_as_columns)
    if node is None or not _matches(evidence, block, gradients):
        return []
    a, b = crossed_shapes(node)
    message = (
        f"The {LOSS_AT_FAULT}: {node.quote()} combines shapes {a} and {b} into a table of shape {node.value.shape}. "
        f"{GRADIENT} is right for the intended loss; reshape one to match the other."
    )
    return cause("broadcast", block, message, node=node)


def _written_once(evidence: Evidence) -> tuple[list[Node], list[Array]]:
    """The indexings that pick an entry twice, and the gradient at each point if only the last pick counted."""
    if not any(node.op is INDEX for f in evidence.smooth if f.program for node in f.program.varying):
        return [], []
    culprits = []

    def pull(node: Node, g: Array, values: Values) -> reverse.Shares:
        if node.op is not INDEX or node.value.size < 2:
            return reverse.pull(node, g, values)
        x, index = arguments(node, values)
        if len(np.unique(kernels.positions(x)[index])) < node.value.size:
            culprits.append(node)
        return [(node.args[0], kernels.assign(np.zeros(x.shape), index, g))]

    gradients = [reverse.gradient(program, values, pull) for program, values in evidence.runs()]
    return (culprits, gradients) if culprits else ([], [])


def repeated_index(evidence: Evidence, block: Block) -> list[Cause]:
    """g[ids] += v writes once for an id that occurs twice."""
    culprits, gradients = evidence.once(_written_once)
    if not culprits or not _matches(evidence, block, gradients):
        return []
    which = untraced.entries(evidence, block)
    start = which[0].message if which else f"In {GRADIENT},"
    message = f"{culprits[0].quote()} picks some entries twice, and `g[ids] += v` keeps only the last; use np.add.at."
    return cause("entries", block, f"{start} {message}", node=culprits[0])


@dataclass
class Candidate:
    """Vectors that the error might be a multiple of. Flows that are proportional cannot be told apart."""

    column: Array  # at the evidence's sample
    basis: Callable[[], Basis]  # at every entry
    flows: list[tuple[Flow, float]]  # each with its size relative to the column
    extra: str = ""  # or a penalty that the loss does not have


def _candidates(evidence: Evidence, block: Block) -> list[Candidate]:
    found: list[Candidate] = []

    def add(column: Array, basis: Callable[[], Basis], flow: Flow | None, extra: str = "") -> None:
        if not (np.isfinite(column).all() and column.any()):
            return
        for known in found:
            largest = np.abs(known.column).argmax()
            ratio = column[largest] / known.column[largest]
            if np.abs(column - ratio * known.column).max() <= 1e-9 * np.abs(column).max():
                if flow:
                    known.flows.append((flow, float(ratio)))
                return
        found.append(Candidate(column, basis, [(flow, 1.0)] if flow else [], extra))

    def add_penalty(name: str, slope: Callable[[Array], Array]) -> None:
        def basis() -> Basis:
            return [slope(block.of(finding.point.x)).ravel() for finding in evidence.smooth]

        add(evidence.rows(block, basis()), basis, None, name)

    for flow in evidence.flows:
        add(evidence.flow_rows(block, flow), partial(evidence.flow_basis, block, flow), flow)
    if evidence.subject.is_projected or not evidence.subject.is_flat:
        return found
    add_penalty(block.name, np.asarray)
    add_penalty(f"sign({block.name})", np.sign)
    if block.size > 1:  # the intercept is often the first row, or the last
        for row in (0, -1):
            add_penalty(f"{block.name}[{row}], in that place only", partial(_only_row, row))
    return found


def _only_row(row: int, values: Array) -> Array:
    kept = np.zeros(values.shape)
    kept[row] = values[row]
    return kept


def terms(evidence: Evidence, block: Block) -> list[Cause]:
    """Fit the error to one flow, or else to two."""
    if not evidence.smooth:
        return []
    error, candidates = evidence.error_rows(block), _candidates(evidence, block)
    for groups in (itertools.combinations(candidates, 1), itertools.combinations(candidates[:MAX_PAIRED], 2)):
        fits = [(group, solve(error, [candidate.column for candidate in group])) for group in groups]
        explained = [(_explanation(evidence, block, group, fit), group, fit) for group, fit in fits if fit is not None]
        for (_, causes), group, fit in sorted(explained, key=lambda each: each[0][0]):
            if causes and evidence.holds_for_all(block, fit, (each.basis() for each in group)):
                return causes
    return []


def _likeliest(readings: list[Ranked]) -> Ranked:
    return min((reading for reading in readings if reading[1]), key=lambda reading: reading[0], default=UNEXPLAINED)


def _explanation(evidence: Evidence, block: Block, group: tuple[Candidate, ...], fit: Array) -> Ranked:
    parts = [_describe(evidence, block, each, float(c)) for each, c in zip(group, fit, strict=True)]
    ranks = [rank for rank, _ in parts]
    # Two free numbers can stand in for many mistakes, so both must scale real terms, for a reason.
    are_real = all(any(flow.kind == "edge" for flow, _ in each.flows) for each in group)
    is_credible = len(group) == 1 or (are_real and min(ranks) <= TERM and max(ranks) <= PLAIN)
    if not is_credible or NO_READING in ranks:
        return UNEXPLAINED
    return sum(ranks), [each for _, causes in parts for each in causes]


def _describe(evidence: Evidence, block: Block, candidate: Candidate, c: float) -> Ranked:
    """The most natural reading of error = c * candidate."""
    if candidate.extra:
        verb = "has a penalty that the loss lacks" if c > 0 else "lacks some or all of a penalty that the loss has"
        return PLAIN, cause("penalty", block, f"d{block.name} {verb}: it is off by {c:+.4g} * {candidate.extra}.")
    readings = []
    for flow, size in candidate.flows:
        factor = factors.tidy(1 + c / size) if abs(1 + c / size) > 1e-6 else 0.0
        if flow.kind == "edge":
            readings.append(_scaled_edge(evidence, block, flow, factor))
        elif factors.equal(factor, 2):  # the error is exactly once this flow, or it is not this mistake
            readings.append((BRANCH, cause("path", block, _shortcut(flow), node=flow.node)))
    return _likeliest(readings)


def _shortcut(flow: Flow) -> str:
    if flow.kind == "skip":
        return f"In {GRADIENT}, the slope of {flow.node.quote()} is left out of the chain rule."
    return (
        f"In {GRADIENT}, {flow.node.quote()} is treated as elementwise. "
        f"Every entry also enters the sum {flow.arg.quote()}, so the Jacobian's off-diagonal terms are missing."
    )


def _scaled_edge(evidence: Evidence, block: Block, flow: Flow, factor: float) -> Ranked:
    node, arg = flow.node, flow.arg
    is_term = bool(node.op.signs) and arg.op is not INPUT
    why, blamed = ("", None) if factor == 0 else factors.reason(evidence, block, factor, arg if is_term else node)
    how = FACTOR_WORDS.get(factor, f"counts {factors.number(factor)} times")
    if why and factor != -1:
        how += f": {why}"
    is_natural = factor in (0, -1) or bool(why)
    if evidence.subject.is_projected and not is_natural:  # it may be the ratio of two of our own weights
        return UNEXPLAINED
    of_a_term = f"In {GRADIENT}, the term {arg.quote()} {how}."
    if evidence.once(_is_penalty, flow):
        return PENALTY, cause("penalty", block, of_a_term, factor, arg, blamed)
    if arg.op is INPUT and node.op is INDEX and untraced.entries(evidence, block):
        return PLAIN, untraced.entries(evidence, block)
    if is_term:
        return (TERM if is_natural else ODD_TERM), cause("path", block, of_a_term, factor, arg, blamed)
    source = f"`{arg.name}`" if arg.op is INPUT else arg.quote()
    causes = cause("path", block, f"In {GRADIENT}, the path from {source} through {node.quote()} {how}.", factor, node)
    if not is_natural:
        return ODD_PATH, causes
    forks = sum(type(a) is Node and a.active for a in node.args) > 1
    return (BRANCH if forks or blamed is node else PLAIN), causes


def _is_penalty(evidence: Evidence, flow: Flow) -> bool:
    """A term made from the parameters alone, added to one that depends on data."""
    if not flow.node.op.signs or np.size(flow.node.value) != 1 or len(evidence.subject.outputs.x) > 1:
        return False
    program = evidence.program
    assert program is not None
    behind = ancestors([flow.arg], lambda n: n.varies)
    if any(map(_is_data, behind)) or not (program.fixed or any(map(_is_data, program.nodes))):
        return False
    whole_arrays = any(n.op.totals for n in behind)
    # In a loop over the data, every term is made of plain numbers. A penalty is added once.
    added_once = sum(n.site == flow.node.site for n in program.varying) == 1
    return (whole_arrays or added_once) and len(behind) <= 12 + 4 * len(program.params)


def _is_data(node: Node) -> bool:
    return not node.varies and np.size(node.value) > 1
