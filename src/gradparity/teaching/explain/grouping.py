"""A trace's operations as the steps that a reader would count: a softmax is one, and so is a call such as np.sort."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from gradparity.shared.autodiff import idioms
from gradparity.shared.autodiff.operations import CALL, fused
from gradparity.shared.autodiff.operations.arithmetic import NEGATIVE
from gradparity.shared.autodiff.operations.moving import INDEX, RESHAPE
from gradparity.shared.autodiff.operations.reductions import LOGSUMEXP
from gradparity.shared.autodiff.operations.smooth import EXPIT
from gradparity.shared.autodiff.program import Node, Program, ancestors, find
from gradparity.shared.autodiff.rewriting import Rewriter
from gradparity.shared.errors import InputError

MOST_STEPS = 300  # on the way forward
FEW_TURNS = 3  # of each loop, besides its last, when not all fit
KNOWN = {
    EXPIT: "sigmoid",
    fused.SOFTPLUS: "softplus",
    fused.SOFTMAX: "softmax",
    fused.LOG_SOFTMAX: "log-softmax",
    LOGSUMEXP: "log-sum-exp",
    fused.CROSS_ENTROPY: "cross-entropy",
}
PLAIN, IDIOM, ONE_CALL, OURS, SKIPPED = "plain", "idiom", "one call", "ours", "skipped"


@dataclass(eq=False)
class Group:
    kind: str
    nodes: list[Node]
    known: Node | None = None  # an idiom as one operation, on the trace's own nodes
    is_negated: bool = False
    turn: int = 1  # of those that its place in the source has
    turns: int = 1
    outputs: list[Node] = field(default_factory=list)  # what later steps use

    @property
    def last(self) -> Node:
        return self.nodes[-1]

    @property
    def inputs(self) -> list[Node]:
        inside = set(self.nodes)
        parents = (parent for node in self.nodes for parent in find(node.args, Node))
        return list(dict.fromkeys(parent for parent in parents if parent not in inside))

    @property
    def opens(self) -> bool:
        """Not if it is the tracer's own way of moving entries about, which nobody wrote."""
        is_mathematics = not any(node.op in (CALL, INDEX, RESHAPE) for node in self.nodes)
        return self.kind == IDIOM or (self.kind == ONE_CALL and is_mathematics)


def tests(program: Program) -> dict[Node, str]:
    """The values by which Python chose its path, and where it looked at each."""
    return {each.args[0]: each.place for each in program.branches if each.op is CALL and each.value is None}


def what_matters(program: Program) -> Program:
    """Without what Python went on to do beside the loss, such as the student's own backward pass."""
    needed = ancestors([program.output, *program.params, *tests(program)])
    return replace(program, nodes=[node for node in program.nodes if node in needed])


def grouped(program: Program) -> list[Group]:
    users: dict[Node, list[Node | None]] = defaultdict(list)  # None stands for Python, and for the result
    for node in program.varying:
        for parent in find(node.args, Node):
            users[parent].append(node)
    for node in (program.output, *tests(program)):
        users[node].append(None)
    groups = _idioms(program, users)
    taken = {node for group in groups for node in group.nodes}
    for site, run in itertools.groupby(program.varying, lambda node: node if node in taken else node.site):
        if type(site) is not Node:
            nodes = list(run)
            groups += [Group(OURS, [node]) for node in nodes] if site is None else _calls(nodes)
    position = {node: i for i, node in enumerate(program.varying)}
    groups.sort(key=lambda group: position[group.last])
    counts: Counter[object] = Counter()
    for group in groups:
        counts[group.last.key] += 1
        group.turn = counts[group.last.key]
    for group in groups:
        group.turns = counts[group.last.key]
    if len(groups) > MOST_STEPS:
        groups = _shortened(groups)
    for group in groups:
        inside = set(group.nodes)
        group.outputs = [node for node in group.nodes if not inside.issuperset(users[node])] or [group.last]
    return groups


def _idioms(program: Program, users: dict[Node, list[Node | None]]) -> list[Group]:
    """The largest first. Nothing outside may use a value from an idiom's inside."""
    rewriter = Rewriter(program, idioms.MATHEMATICS)
    with np.errstate(all="ignore"):
        rewriter.rewritten()
    position = {node: i for i, node in enumerate(program.varying)}
    olds: dict[Node, set[Node]] = defaultdict(set)
    for old, new in rewriter.new.items():
        olds[new].add(old)
    groups: list[Group] = []
    taken: set[Node] = set()
    for node in reversed(program.varying):
        new = rewriter.new[node]
        known = new.args[0] if new.op is NEGATIVE and new.active else new
        if node in taken or known.op not in KNOWN or known.op is node.op:
            continue
        if not np.isfinite(node.value).all():  # the user's spelling may overflow where the known one would not
            continue
        # The rewriter makes one node of equal ones, so several may stand for the idiom's argument.
        alike = olds[known.args[0]] | {known.args[0]}
        behind = ancestors([node], lambda each, alike=alike: each.varies and each not in alike)  # type: ignore[misc]
        if len(alike.intersection(behind)) != 1:
            continue
        (x,) = alike.intersection(behind)
        inside = {each for each in behind if each.varies and each is not x}
        is_closed = all(inside.issuperset(users[each]) for each in inside - {node})
        if is_closed and inside.isdisjoint([*program.params, *taken]):
            whole = Node(known.op, (x, *known.args[1:]), known.value, True, True, node.site)
            groups.append(Group(IDIOM, sorted(inside, key=position.__getitem__), whole, known is not new))
            taken |= inside
    return groups


def _calls(run: list[Node]) -> list[Group]:
    """Operations from one place in the source. If they repeat, they are the turns of a loop."""
    ops = [node.op for node in run]
    period = next(n for n in range(1, len(run) + 1) if ops == ops[:n] * (len(run) // n))
    return [Group(PLAIN if period == 1 else ONE_CALL, run[i : i + period]) for i in range(0, len(run), period)]


def _shortened(groups: list[Group]) -> list[Group]:
    """The middle turns of long loops become one step."""
    for few in range(FEW_TURNS, 0, -1):
        kept: list[Group] = []
        for is_hidden, run in itertools.groupby(groups, lambda group, few=few: few < group.turn < group.turns):  # type: ignore[misc]
            part = list(run)
            kept += [Group(SKIPPED, [node for group in part for node in group.nodes])] if is_hidden else part
        if len(kept) <= MOST_STEPS:
            return kept
    raise InputError(f"The loss has {len(kept):,} distinct steps, and a page shows at most {MOST_STEPS}.")
