"""Judge a gradient at a point where the traced loss may have no single slope.

The gradients just beside the point tell which entries really are kinked. Elsewhere there is one
right answer, whatever a convention for abs(0) or maximum(0, 0) would give. On the kinked entries,
a valid subgradient is any average of the slopes that the kinks allow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradparity.checking.finding import Finding, outside
from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.operations.piecewise import WHERE
from gradparity.shared.autodiff.program import Node, Program, Values, arguments
from gradparity.shared.types import Array

BESIDE = 1e-10  # of each entry's scale
ROUNDS, MAX_AXES = 12, 4
Evaluate = Callable[[Array], tuple[Program, Values]]


@dataclass
class Kink:
    finding: Finding
    program: Program
    values: Values
    evaluate: Evaluate
    rng: np.random.Generator
    eps: float

    def _beside(self, v: Array, times: float = 1) -> tuple[Program, Values]:
        point, step = self.finding.point, max(BESIDE, 64 * self.eps)
        return self.evaluate(point.x + times * step * v / np.abs(v / point.scale).max())

    def _limit(self, v: Array) -> Array:
        """The gradient on arriving from direction v, with its steady change on the way taken out."""
        near, further = (reverse.gradient(*self._beside(v, times)) for times in (1, 2))
        return np.asarray(2 * near - further)

    def _limits(self, directions: list[Array]) -> Array:
        """A row for each side of each direction, unless it leaves the domain."""
        limits = [self._limit(side * v) for v in directions for side in (1, -1)]
        return np.reshape([limit for limit in limits if np.isfinite(limit).all()], (-1, len(self.finding.truth)))

    def _steepest(self, v: Array) -> list[Array]:
        """Valid gradients that reach far along v: the two limits, and each kink on whichever side helps."""
        found = [self._limit(v), self._limit(-v)]
        if not self.program.branches:
            ahead, behind = self._beside(v)[1], self._beside(-v)[1]

            def pull(node: Node, g: Array, values: Values) -> reverse.Shares:
                if not node.op.kink and node.op is not WHERE:
                    return reverse.pull(node, g, values)
                return reverse.pull(node, np.maximum(g, 0), ahead) + reverse.pull(node, np.minimum(g, 0), behind)

            found.append(reverse.gradient(self.program, self.values, pull))
        return found

    def _conventions(self) -> list[Array]:
        """The gradients with every tie in a maximum or minimum going to the first argument, or to the second."""

        def ties_to(winner: int, node: Node, g: Array, values: Values) -> reverse.Shares:
            if not node.op.bound:
                return reverse.pull(node, g, values)
            x, y = arguments(node, values)
            shares = []
            for i, arg in enumerate(node.args):
                weight = 2 if i == winner else 0  # the rule gives each side half of a tie
                pulled = reverse.pull(node, np.where(x == y, weight * g, g), values)
                shares += [(receiver, share) for receiver, share in pulled if receiver is arg]
            return shares

        pulls: list[reverse.Pull] = [reverse.pull, partial(ties_to, 0), partial(ties_to, 1)]
        return [reverse.gradient(self.program, self.values, pull) for pull in pulls]

    def agrees_with_convention(self) -> bool:
        """A quick test that the middle slopes, which the reverse pass took, are the mathematics' own."""
        finding = self.finding
        v = finding.point.scale * self.rng.standard_normal(len(finding.truth))
        ahead, behind = (reverse.gradient(*self._beside(side * v)) for side in (1, -1))
        size = np.abs(ahead) + np.abs(behind)
        return bool((np.abs((ahead + behind) / 2 - finding.truth) <= 1e-6 * (size + np.median(size))).all())

    def judge(self) -> None:
        finding, scale = self.finding, self.finding.point.scale
        given, n = finding.given.flat, len(scale)
        directions = [scale, *(scale * self.rng.standard_normal(n) for _ in range(3))]
        limits = self._limits(directions)
        if len(limits) < 2:  # the edge of the domain
            finding.truth, finding.tolerance, finding.wrong = np.full(n, np.nan), np.full(n, np.inf), np.zeros(n, bool)
            return
        # What moving this little does to a smooth entry, and so the least that counts as a jump
        further, near = (reverse.gradient(*self._beside(directions[1], times)) for times in (3, 1))
        drift, size = np.nan_to_num(np.abs(further - near)), np.abs(limits).max(axis=0)
        tolerance = np.where(np.isfinite(finding.tolerance), finding.tolerance, 0) + 1e-9 * size + 16 * drift
        # With few distinct values, an entry's slopes can be equal by chance. Its own axis shows if it is kinked.
        accused = outside(given, limits.mean(axis=0), tolerance) & (np.ptp(limits, axis=0) <= tolerance)
        axes = [scale * (np.arange(n) == j) + 1e-3 * directions[1] for j in np.flatnonzero(accused)[:MAX_AXES]]
        limits = np.vstack([limits, self._limits(axes)])
        middle, width = limits.mean(axis=0), np.ptp(limits, axis=0)
        kinked = width > tolerance
        is_valid = np.abs(middle - finding.truth) <= np.where(kinked, width, tolerance)
        finding.truth = np.where(is_valid, finding.truth, middle)
        finding.wrong = outside(given, finding.truth, tolerance) & (~kinked | ~np.isfinite(given))
        finding.tolerance = np.where(kinked, np.inf, tolerance)
        if not kinked.any():
            return
        valid = [g for g in (*limits, *self._conventions()) if np.isfinite(g).all()]
        if np.isfinite(given[kinked]).all():
            finding.wrong |= self._separated(valid, kinked, tolerance)
        finding.bounds = kinked, np.min(valid, axis=0), np.max(valid, axis=0)

    def _separated(self, valid: list[Array], kinked: Array, tolerance: Array) -> Array:
        """The entries that put the given gradient beyond every valid one. `valid` grows as the search goes."""
        from scipy.optimize import nnls  # slow to import, so only when needed

        scale, given = self.finding.point.scale, self.finding.given.flat
        unit = np.ptp(valid, axis=0)[kinked]
        for _ in range(ROUNDS):
            corners = (np.array(valid)[:, kinked] - given[kinked]) / unit
            # The average of the corners that is nearest to the given gradient, which is now the origin
            weights = nnls(np.vstack([corners.T, np.ones(len(valid))]), np.r_[np.zeros(len(unit)), 1])[0]
            gap = -(weights / weights.sum()) @ corners
            if (np.abs(gap) <= 1e-6 + tolerance[kinked] / unit).all():
                break
            beyond = np.maximum(-corners.max(axis=0), 0) + np.minimum(-corners.min(axis=0), 0)
            if np.abs(beyond).max() > 1e-6:  # one entry alone is out of range: the plainest proof
                gap = beyond * (np.abs(beyond) == np.abs(beyond).max())
            v = np.zeros(len(scale))
            v[kinked] = gap / unit
            jitter = 1e-3 * np.abs(v / scale).max() * scale * self.rng.standard_normal(len(v))  # to land off every kink
            valid += [g for g in self._steepest(v + jitter) if np.isfinite(g).all()]
            reach = ((np.array(valid)[:, kinked] - given[kinked]) / unit @ gap).max()
            if reach < -0.5 * (gap @ gap):
                return np.asarray(np.abs(v) * np.ptp(valid, axis=0) > 0.1 * np.abs(gap).max())
        return np.zeros(len(scale), bool)
