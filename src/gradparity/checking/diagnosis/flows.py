"""The parts into which a traced gradient splits.

The reverse pass is linear in what flows along each edge of the graph. So if the user dropped or
mis-scaled one edge, their error is a multiple of the gradient that flows along that edge alone.
Finding the mistake is then a linear fit.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.kernels import spread, unbroadcast
from gradparity.shared.autodiff.operations.reductions import MAX, SUM
from gradparity.shared.autodiff.program import Node, Program, Values, ancestors, arguments, find
from gradparity.shared.types import Array

MAX_WORK = 1_500_000  # operations pulled, over all the passes of one diagnosis
MAX_ENTRIES = 60_000_000  # numbers kept
LONGEST_CHAIN = 5


@dataclass
class Flow:
    """One way to go wrong, for all the turns of a loop at once, and what it adds to the gradient at each point.

    edge      what flows from `node` into `arg`
    skip      what would be added if the slope from `node` back to `arg` were taken to be 1
    diagonal  what would be added if the sum `arg` passed each entry's slope back to that entry alone
    """

    kind: str
    node: Node
    arg: Node
    basis: list[Array] = field(default_factory=list)

    @property
    def is_penalty(self) -> bool:
        """A term that is added to the loss, and is made from the parameters with no data."""
        is_term = self.kind == "edge" and bool(self.node.op.signs) and np.size(self.node.value) == 1
        return is_term and not _uses_data(self.arg)


def _uses_data(node: Node) -> bool:
    behind = ancestors([node], lambda n: n.varies)
    return any(not n.varies and np.size(n.value) > 1 for n in behind)


def _seeds(program: Program, values: Values) -> Iterator[tuple[tuple[Any, ...], Flow, reverse.Shares]]:
    adjoint = reverse.adjoints(program, values, keep=True)
    for node in program.varying:
        if node not in adjoint or node.site is None:  # an operation with no site is ours
            continue
        g, shares = adjoint[node], reverse.pull(node, adjoint[node], values)
        for i, (arg, share) in enumerate(shares):
            yield ("edge", i, node.key), Flow("edge", node, arg), [(arg, share)]
            if node.op.elementwise and arg.op is SUM and arg.args[0].value.shape == node.value.shape != arg.value.shape:
                each = node.op.rules[node.args.index(arg)](g, values[node], *arguments(node, values))
                source = arg.args[0]
                yield (
                    ("diagonal", node.key),
                    Flow("diagonal", node, arg),
                    [(source, each - spread(share, values[source], arg.args[1]))],
                )
        # Back along a chain of elementwise operations, such as the four in 1 / (1 + exp(-z))
        start, flowing, bent = node, g, False
        for length in range(0 if node.op.signs else LONGEST_CHAIN):  # their slope is 1
            if not start.op.elementwise or len({id(a) for a in find(start.args, Node) if a.active}) != 1:
                break
            bent |= not start.op.straight
            back = reverse.pull(start, flowing, values)
            start, flowing = back[0][0], sum(share for _, share in back)
            if bent:
                yield (
                    ("skip", length, node.key),
                    Flow("skip", node, start),
                    [(start, unbroadcast(g, values[start]) - flowing)],
                )


def _past_the_shift(node: Node, g: Any, values: Values) -> reverse.Shares:
    """Nobody differentiates the z.max() in a softmax: its true share is 0."""
    return [] if node.op is MAX else reverse.pull(node, g, values)


def flows(runs: list[tuple[Program, Values]]) -> list[Flow]:
    found: dict[tuple[Any, ...], Flow] = {}
    seeds: list[dict[tuple[Any, ...], reverse.Shares]] = []
    for program, values in runs:
        seeds.append(defaultdict(list))
        for key, flow, shares in _seeds(program, values):
            found.setdefault(key, flow)
            seeds[-1][key] += shares
    if not runs:
        return []
    program = runs[0][0]
    size = sum(np.size(p.value) for p in program.params)
    affordable = min(MAX_WORK // sum(len(p.varying) for p, _ in runs) // 10, MAX_ENTRIES // (size * len(runs)))
    # If there are too many, whole terms come first: they are what people most often drop.
    terms_first = sorted(found.items(), key=lambda item: not item[1].node.op.signs)
    chosen = terms_first[: max(affordable, 4)]
    for key, flow in chosen:
        pull = _past_the_shift if flow.kind == "diagonal" else reverse.pull
        flow.basis = [reverse.gradient(*run, pull, at[key]) for run, at in zip(runs, seeds, strict=True)]
    return [flow for _, flow in chosen]
