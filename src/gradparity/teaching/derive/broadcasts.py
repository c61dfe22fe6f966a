"""Where derived source must undo a broadcast. Any axis may have length 1 when it is called, whatever it had here."""

import numpy as np

from gradparity.shared.autodiff.program import Node, Program, find
from gradparity.teaching.derive.spelling import keeps_axes

MAX_ROOTS = 16  # past this a node counts as its own root, so that a long sum stays cheap


class Broadcasts:
    def __init__(self, program: Program) -> None:
        # For each node, the nodes whose shapes, broadcast together, give its own
        self.roots: dict[Node, frozenset[Node]] = {}
        for node in program.nodes:
            if node.op.elementwise:
                roots = frozenset().union(*(self.roots[arg] for arg in find(node.args, Node)))
                self.roots[node] = roots if len(roots) <= MAX_ROOTS else frozenset([node])
            elif np.isscalar(node.value) or getattr(node.value, "ndim", None) == 0:
                self.roots[node] = frozenset()
            else:
                self.roots[node] = frozenset([node])

    def may_stretch(self, part: Node, node: Node) -> bool:
        """Whether the elementwise `node` can be larger than its argument `part`, at any lengths."""
        return not all(self._fits(root, part) for root in self.roots[node])

    def _fits(self, root: Node, part: Node) -> bool:
        if root in self.roots[part]:
            return True
        return keeps_axes(root) and self.roots[root.args[0]] <= self.roots[part]
