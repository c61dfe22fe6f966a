"""Explanations from the graph of the loss: a term dropped or mis-scaled, a broadcast, a repeated index."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.checking.diagnosis import factors, untraced
from gradparity.checking.diagnosis.evidence import SLACK, Evidence, solve
from gradparity.checking.diagnosis.flows import Flow
from gradparity.checking.diagnosis.untraced import GRADIENT, cause
from gradparity.checking.oracles.exact import unflatten
from gradparity.checking.report import Cause
from gradparity.shared.autodiff import kernels, reverse
from gradparity.shared.autodiff.operations import INPUT, Operation
from gradparity.shared.autodiff.operations.moving import INDEX
from gradparity.shared.autodiff.program import Node, Values, ancestors, arguments
from gradparity.shared.types import Array
from gradparity.usercode.layout import Block

MAX_PAIRED = 40  # candidates that are also tried two at a time


def _matches(evidence: Evidence, block: Block, gradients: list[Array]) -> bool:
    """Is the given gradient this one, at every point?"""
    errors = [finding.given.flat - gradient for finding, gradient in zip(evidence.smooth, gradients, strict=True)]
    sizes = [np.abs(gradient) for gradient in gradients]
    allowed = SLACK + 1e-10 * evidence.rows(block, sizes)
    return bool(gradients) and bool((np.abs(evidence.rows(block, errors)) <= allowed).all())


def crossed_shapes(node: Node) -> list[tuple[int, ...]]:
    """The arguments' shapes, if this operation crosses a column with a row of the same length."""
    if not node.op.elementwise or len(node.args) != 2 or np.ndim(node.value) != 2:
        return []
    shapes, n = [np.shape(arg.value if type(arg) is Node else arg) for arg in node.args], len(node.value)
    return shapes if n > 1 and set(shapes) in ({(n, 1), (n,)}, {(n, 1), (1, n)}) else []


def broadcast(evidence: Evidence, block: Block) -> list[Cause]:
    """The loss combines (n, 1) with (n,) into an n-by-n table, and the gradient is that of the intended loss."""
    gradients, culprit = [], None
    for (program, _), finding in zip(evidence.runs, evidence.smooth, strict=False):
        changes: dict[Node, tuple[Operation, tuple[Any, ...]]] = {}
        for node in program.varying:
            shapes = crossed_shapes(node)
            if shapes:
                changes[node] = (node.op.on_columns(), node.args)
                culprit = culprit or (node, shapes)
        if not changes:
            return []
        try:
            mended = program.edited(changes)
            gradients.append(reverse.gradient(mended, mended.run(unflatten(mended, finding.point.x))))
        except (ValueError, IndexError):
            return []  # the rest of the loss needs the table
    if culprit is None or not _matches(evidence, block, gradients):
        return []
    node, (a, b) = culprit
    message = (
        f"The loss is at fault: {node.quote()} combines shapes {a} and {b} into a table of shape {node.value.shape}. "
        f"{GRADIENT} is right for the intended loss; reshape one to match the other."
    )
    return cause("broadcast", block, message, node=node)


def repeated_index(evidence: Evidence, block: Block) -> list[Cause]:
    """g[ids] += v writes once for an id that occurs twice."""
    culprits = []

    def pull(node: Node, g: Any, values: Values) -> reverse.Shares:
        if node.op is not INDEX or node.value.size < 2:
            return reverse.pull(node, g, values)
        x, index = arguments(node, values)
        if len(np.unique(kernels.positions(x)[index])) < node.value.size:
            culprits.append(node)
        return [(node.args[0], kernels.assign(np.zeros(x.shape), index, g))]

    gradients = [reverse.gradient(program, values, pull) for program, values in evidence.runs]
    if not culprits or not _matches(evidence, block, gradients):
        return []
    which = next(iter(untraced.entries(evidence, block)), None)
    message = f"{culprits[0].quote()} picks some entries twice, and `g[ids] += v` keeps only the last; use np.add.at."
    return cause(
        "entries", block, f"{which.message} {message}" if which else f"In {GRADIENT}, {message}", node=culprits[0]
    )


@dataclass
class Candidate:
    """Vectors that the error might be a multiple of. Flows that are proportional cannot be told apart."""

    column: Array
    flows: list[tuple[Flow, float]]  # each with its size relative to the column
    extra: str = ""  # or a penalty that the loss does not have


def _candidates(evidence: Evidence, block: Block) -> list[Candidate]:
    found: list[Candidate] = []

    def add(column: Array, flow: Flow | None, extra: str = "") -> None:
        if not (np.isfinite(column).all() and column.any()):
            return
        for known in found:
            ratio = column[np.abs(known.column).argmax()] / known.column[np.abs(known.column).argmax()]
            if np.abs(column - ratio * known.column).max() <= 1e-9 * np.abs(column).max():
                known.flows += [(flow, float(ratio))] if flow else []
                return
        found.append(Candidate(column, [(flow, 1.0)] if flow else [], extra))

    for flow in evidence.flows:
        add(evidence.rows(block, flow.basis), flow)
    if evidence.subject.is_projected or not evidence.subject.is_flat:
        return found
    points = [finding.point.x for finding in evidence.smooth]
    add(evidence.rows(block, points), None, block.name)
    add(evidence.rows(block, [np.sign(x) for x in points]), None, f"sign({block.name})")
    if block.size > 1:  # the intercept is often the first row, or the last
        for row in (0, -1):
            mask, part = np.zeros(len(points[0])), np.zeros(block.shape)
            part[row] = 1
            mask[block.span] = part.ravel()
            add(evidence.rows(block, [mask * x for x in points]), None, f"{block.name}[{row}], in that place only")
    return found


def terms(evidence: Evidence, block: Block) -> list[Cause]:
    """Fit the error to one flow, or else to two."""
    if not evidence.smooth:
        return []
    error, candidates = evidence.rows(block), _candidates(evidence, block)
    for count in (1, 2):
        explanations = []
        for group in itertools.combinations(candidates[: None if count == 1 else MAX_PAIRED], count):
            if (fit := solve(error, [candidate.column for candidate in group])) is not None:
                parts = [_describe(evidence, block, each, float(c)) for each, c in zip(group, fit, strict=True)]
                # Two free numbers can stand in for many mistakes, so both must scale real terms, for a reason.
                ranks = sorted(rank for rank, _ in parts)
                real = all(any(flow.kind == "edge" for flow, _ in each.flows) for each in group)
                if all(causes for _, causes in parts) and (count == 1 or (real and ranks[0] <= 1 and ranks[1] <= 3)):
                    explanations.append((sum(rank for rank, _ in parts), [c for _, causes in parts for c in causes]))
        if explanations:
            return min(explanations, key=lambda explanation: explanation[0])[1]
    return []


def _describe(evidence: Evidence, block: Block, candidate: Candidate, c: float) -> tuple[int, list[Cause]]:
    """The most natural reading of error = c * candidate, with a rank: lower is likelier."""
    readings = [
        _reading(evidence, block, flow, factors.tidy(1 + c / size) if abs(1 + c / size) > 1e-6 else 0.0)
        for flow, size in candidate.flows
    ]
    readings = [reading for reading in readings if reading[1]]
    if candidate.extra:
        amount = f"{c:+.4g} * {candidate.extra}"
        verb = "has a penalty that the loss lacks" if c > 0 else "lacks some or all of a penalty that the loss has"
        return 3, cause("penalty", block, f"d{block.name} {verb}: it is off by {amount}.")
    return min(readings, key=lambda reading: reading[0], default=(9, []))


def _reading(evidence: Evidence, block: Block, flow: Flow, factor: float) -> tuple[int, list[Cause]]:
    node, arg = flow.node, flow.arg
    if flow.kind != "edge":
        if not factors.equal(factor, 2):  # the error is exactly once this flow, or it is not this mistake
            return 9, []
        if flow.kind == "skip":
            return 2, cause(
                "path", block, f"In {GRADIENT}, the slope of {node.quote()} is left out of the chain rule.", node=node
            )
        message = (
            f"In {GRADIENT}, {node.quote()} is treated as elementwise. Every entry also enters the sum {arg.quote()}, "
            "so the Jacobian's off-diagonal terms are missing."
        )
        return 2, cause("path", block, message, node=node)

    is_term = bool(node.op.signs) and arg.op is not INPUT
    why, blamed = ("", None) if factor == 0 else factors.reason(evidence, block, factor, arg if is_term else node)
    how = {0: "is missing", 0.5: "counts half", 2: "counts twice", -1: "has the wrong sign"}.get(
        factor, f"counts {factors.number(factor)} times"
    )
    why = f": {why}" if why and factor != -1 else ""
    natural = factor in (0, -1) or bool(why)
    if evidence.subject.is_projected and not natural:  # it may be the ratio of two of our own weights
        return 9, []
    if _is_penalty(flow, evidence):
        return 0, cause("penalty", block, f"In {GRADIENT}, the term {arg.quote()} {how}{why}.", factor, arg)
    if arg.op is INPUT and node.op is INDEX and untraced.entries(evidence, block):
        return 3, untraced.entries(evidence, block)
    if is_term:
        return 1 if natural else 4, cause(
            "path", block, f"In {GRADIENT}, the term {arg.quote()} {how}{why}.", factor, arg
        )
    forks = sum(type(a) is Node and a.active for a in node.args) > 1
    source = f"`{arg.name}`" if arg.op is INPUT else arg.quote()
    message = f"In {GRADIENT}, the path from {source} through {node.quote()} {how}{why}."
    return (2 if forks or blamed is node else 3) if natural else 5, cause("path", block, message, factor, node)


def _is_penalty(flow: Flow, evidence: Evidence) -> bool:
    """A term made from the parameters alone, added to one that depends on data."""
    if not flow.is_penalty or len(evidence.subject.outputs.x) > 1:
        return False
    program = evidence.runs[0][0]
    behind = ancestors([flow.arg], lambda n: n.varies)
    whole_arrays = any(n.op.totals for n in behind)
    has_data = program.fixed or any(not n.varies and np.size(n.value) > 1 for n in program.nodes)
    # In a loop over the data, every term is made of plain numbers. A penalty is added once.
    added_once = (
        sum(n.site is not None and flow.node.site is not None and n.site == flow.node.site for n in program.varying)
        == 1
    )
    return bool(has_data) and (whole_arrays or added_once) and len(behind) <= 12 + 4 * len(program.params)
