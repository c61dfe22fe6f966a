"""How far rounding can move each entry of a traced gradient, measured and not assumed.

Run both passes again with every result nudged in its last bits, and see what changes.
"""

from typing import Any

import numpy as np

from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.program import Node, Program, Values, compute
from gradparity.shared.types import Array

NUDGE = 8  # in roundings: enough that the nudge is not itself rounded away


class Rounding:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.pool, self.used = rng, np.empty(0), 0

    def _normal(self, shape: tuple[int, ...], size: int) -> Array:
        """Random numbers are reused at a moving offset, which costs far less than drawing new ones."""
        if len(self.pool) < size + 1009:
            self.pool = self.rng.standard_normal(size + 1009)
        self.used = (self.used + 211 + size) % 1009 if size == 1 else int(self.rng.integers(1009))
        return self.pool[self.used : self.used + size].reshape(shape)

    def _nudged(self, value: Array, eps: float, terms: float = 1) -> Any:
        """A result summed from many terms has gathered more roundings."""
        return value * (1 + NUDGE * eps * max(1.0, terms) ** 0.5 * self._normal(value.shape, value.size))

    def spread(self, program: Program, values: Values, truth: Array, eps: float, samples: int) -> Array:
        """For each entry, the largest change that one rounding everywhere caused."""

        def forward(node: Node, args: list[Array]) -> Any:
            if not node.active:
                return values[node]  # the same branches
            value = compute(node, args)
            if node.op.exact:
                return value
            terms = 1 if node.op.elementwise else np.size(args[0]) / max(value.size, 1)
            return self._nudged(value, eps, terms)

        def backward(node: Node, g: Array, moved: Values) -> reverse.Shares:
            if node.op.exact:
                return reverse.pull(node, g, values)  # the same side of every kink
            shares = reverse.pull(node, g, moved)
            return [(arg, self._nudged(share, eps, np.size(g) / max(share.size, 1))) for arg, share in shares]

        widest = np.zeros(len(truth))
        for _ in range(samples):
            moved = program.run([self._nudged(values[p], eps) for p in program.params], forward)
            widest = np.maximum(widest, np.abs(reverse.gradient(program, moved, backward) - truth))
        return np.asarray(np.nan_to_num(widest, nan=np.inf, posinf=np.inf) / NUDGE)
