"""The parts into which a traced gradient splits.

The reverse pass is linear in what flows along each edge of the graph. So if the user dropped or
mis-scaled one edge, their error is a multiple of the gradient that flows along that edge alone.
Finding the mistake is then a linear fit.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.kernels import spread, unbroadcast
from gradparity.shared.autodiff.operations.reductions import MAX, SUM
from gradparity.shared.autodiff.program import Node, Program, Values, arguments, find
from gradparity.shared.types import Array

MAX_WORK = 1_500_000  # operations pulled, over all the passes of one diagnosis
MAX_ENTRIES = 60_000_000  # of gradients, over all those passes
LONGEST_CHAIN = 5


@dataclass(eq=False)
class Flow:
    """One way to go wrong, for all the turns of a loop at once, and what it adds to the gradient at each point.

    edge      what flows from `node` into `arg`
    skip      what would be added if the slope from `node` back to `arg` were taken to be 1
    diagonal  what would be added if the sum `arg` passed each entry's slope back to that entry alone
    """

    kind: str
    node: Node
    arg: Node
    step: int = 0  # which of the node's arguments, or how far back along its chain
    sampled: list[Array] = field(default_factory=list)  # what it adds, at some entries only

    @property
    def key(self) -> Hashable:
        """What names it in every run."""
        return self.kind, self.step, self.node.key


Run = tuple[Program, Values]
Seed = tuple[Flow, reverse.Shares]  # a flow, and where it starts in one run


def _seeds(program: Program, values: Values) -> Iterator[Seed]:
    adjoint = reverse.adjoints(program, values, keep=True)
    for node in program.varying:
        if node in adjoint and node.site is not None:  # an operation with no site is ours
            yield from _edges(node, adjoint[node], values)
            if not node.op.signs:  # the slope of a sum or a difference is 1 anyway
                yield from _skips(node, adjoint[node], values)


def _edges(node: Node, g: Array, values: Values) -> Iterator[Seed]:
    for i, (arg, share) in enumerate(reverse.pull(node, g, values)):
        yield Flow("edge", node, arg, i), [(arg, share)]
        if node.op.elementwise and arg.op is SUM and arg.args[0].value.shape == node.value.shape != arg.value.shape:
            each = node.op.rules[node.args.index(arg)](g, values[node], *arguments(node, values))
            source = arg.args[0]
            added = each - spread(share, values[source], arg.args[1])
            yield Flow("diagonal", node, arg), [(source, added)]


def _skips(node: Node, g: Array, values: Values) -> Iterator[Seed]:
    """Back along a chain of elementwise operations, such as the four in 1 / (1 + exp(-z))."""
    start, flowing, bent = node, g, False
    for length in range(LONGEST_CHAIN):
        if not start.op.elementwise or len({id(a) for a in find(start.args, Node) if a.active}) != 1:
            break
        bent |= not start.op.straight
        back = reverse.pull(start, flowing, values)
        start, flowing = back[0][0], np.asarray(sum(share for _, share in back))
        if bent:
            added = unbroadcast(g, values[start]) - flowing
            yield Flow("skip", node, start, length), [(start, added)]


def _past_the_shift(node: Node, g: Array, values: Values) -> reverse.Shares:
    """Nobody differentiates the z.max() in a softmax: its true share is 0."""
    return [] if node.op is MAX else reverse.pull(node, g, values)


def flows(runs: Callable[[], Iterator[Run]], count: int, sample: Array) -> list[Flow]:
    """As many as can be afforded, each with its gradient at these entries in each of the `count` runs."""
    found: dict[Hashable, Flow] = {}
    operations = 0
    for program, values in runs():
        for flow, _ in _seeds(program, values):
            found.setdefault(flow.key, flow)
        operations = max(operations, len(program.varying))
        if not program.branches:  # then every run has the same ones
            break
    size = sum(np.size(p.value) for p in program.params)
    affordable = min(MAX_WORK // (operations * count) // 10, MAX_ENTRIES // (size * count))
    # If there are too many, whole terms come first: they are what people most often drop.
    terms_first = sorted(found.values(), key=lambda flow: not flow.node.op.signs)
    chosen = terms_first[: max(affordable, 4)]
    for run in runs():
        for flow, gradient in zip(chosen, _gradients(chosen, run), strict=True):
            flow.sampled.append(gradient[sample])
    return chosen


def basis_of(flow: Flow, runs: Iterator[Run]) -> list[Array]:
    """What it adds to every entry of the gradient, in each run."""
    return [next(_gradients([flow], run)) for run in runs]


def _gradients(wanted: list[Flow], run: Run) -> Iterator[Array]:
    seeds: dict[Hashable, reverse.Shares] = {flow.key: [] for flow in wanted}
    for flow, shares in _seeds(*run):
        if flow.key in seeds:
            seeds[flow.key] += shares
    for flow in wanted:
        pull = _past_the_shift if flow.kind == "diagonal" else reverse.pull
        yield reverse.gradient(*run, pull, seeds.pop(flow.key))
