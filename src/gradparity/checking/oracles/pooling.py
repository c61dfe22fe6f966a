"""Finite differences for a loss of many arrays, where measuring each by itself would take too many calls.

Entries of all arrays that have a like effect on the loss form a *pool*, and move together along random directions.
A pool can only acquit. If it does not, it is halved until one array is left, and that is measured by itself.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gradparity.checking.finding import Finding, Probe
from gradparity.checking.objective import Objective
from gradparity.checking.oracles.numerical import DIRECTIONS, SMALL, Measurements, NumericalOracle, is_each_entry_wanted
from gradparity.checking.points import Point
from gradparity.checking.subject import Given
from gradparity.shared.types import Array
from gradparity.usercode.layout import Block

FEW_SLOPES = 48  # at one point: so few need no pools
MOST_WRONG = 16  # arrays that are named at one point. Each costs calls, and the first has settled the verdict
# A pool acquits if it would show this relative error in its faintest entry...
FINE, FINE_IF_REMOTE = 1e-6, 1e-4  # far out, a deep network is so rough that single entries are no finer
# ... or if its tolerance is at most this many times what rounding would leave to one entry by itself.
COARSER = 30
REFINEMENTS_IF_EXTREME = 12  # pools that pass but are halved for a finer look. Furthest out, a loss may be chaotic
NOISE_IN_A_SLOPE = 1e3  # the tolerance of a slope on a smooth loss, in units of the loss's noise
# Where one pool ends and the next begins, in decades below the largest effect. Far down, noise hides all alike.
DEPTHS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 24, 32)


def has_many_arrays(blocks: Sequence[Block]) -> bool:
    """A small array needs a slope for each entry, and a large one for about two groups."""
    return sum(block.size if block.size <= SMALL else 2 * DIRECTIONS for block in blocks) > FEW_SLOPES


class PoolingOracle(NumericalOracle):
    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        super().__init__(objective, rng)
        sizes = [block.size for block in objective.blocks]
        self.owners = np.repeat(np.arange(len(sizes)), sizes)  # for each entry, the number of its block
        self.set_apart = np.zeros(len(self.owners), bool)  # the entries of arrays that join no pool

    def keep_apart(self, entries: Array) -> None:
        """From now on, measure by itself each array that has an entry in this mask."""
        self.set_apart |= np.isin(self.owners, self.owners[entries])

    def examine(self, point: Point, given: Given, slack: Array, roughness: Callable[[], Array]) -> Finding:
        if is_each_entry_wanted(point):
            return super().examine(point, given, slack, roughness)
        finding = Finding.blank(point, given)
        measure = _Pools(self, finding, slack, roughness)
        for number in np.unique(self.owners[self.set_apart | ~np.isfinite(given.flat)]):
            measure.by_itself(self.objective.blocks[number])
        entries = np.flatnonzero(measure.waiting)
        for pool in _pools(entries, measure.effects[entries]):
            measure.settle(pool)
        return finding


class EntryOracle(NumericalOracle):
    """Measures these entries one by one, and no others."""

    def __init__(self, objective: Objective, rng: np.random.Generator, entries: Array) -> None:
        super().__init__(objective, rng)
        self.entries = entries

    def examine(self, point: Point, given: Given, slack: Array, roughness: Callable[[], Array]) -> Finding:
        finding = Finding.blank(point, given)
        measure = Measurements(self, finding, slack, roughness)
        for entry in self.entries:
            measure.entry(entry)
        return finding


def _pools(entries: Array, effects: Array) -> Iterator[Array]:
    """Entries with no effect at all come last, in a pool of their own."""
    limits = effects.max(initial=0) / 10.0 ** np.array(DEPTHS)
    levels = np.digitize(effects, limits) + (effects == 0)
    return (entries[levels == level] for level in np.unique(levels))


class _Pools(Measurements):
    def __init__(self, oracle: PoolingOracle, finding: Finding, slack: Array, roughness: Callable[[], Array]) -> None:
        super().__init__(oracle, finding, slack, roughness)
        self.owners = oracle.owners
        self.effects = np.abs(self.g * finding.point.scale)
        self.waiting = np.ones(len(self.g), bool)  # the entries of arrays that have not been measured by themselves
        self.wrong_arrays = 0
        self.refinements_left = REFINEMENTS_IF_EXTREME if finding.point.extreme else np.inf

    def settle(self, pool: Array) -> None:
        pool = pool[self.waiting[pool]]
        if not len(pool):
            return
        if self.wrong_arrays >= MOST_WRONG:
            self.finding.is_brief = True
            self.finding.skipped.append(pool)
            return
        if self._is_done_with(pool):
            return
        numbers = np.unique(self.owners[pool])
        if len(numbers) == 1:
            self.by_itself(self.oracle.objective.blocks[numbers[0]])
            return
        is_early = self.owners[pool] < numbers[len(numbers) // 2]
        self.settle(pool[is_early])
        self.settle(pool[~is_early])

    def by_itself(self, block: Block) -> None:
        """Once an array is wrong, a few slopes are enough to tell what is wrong with each of the others."""
        self.finding.is_brief |= self.wrong_arrays > 0
        self.block(block, one_by_one=block.size <= (DIRECTIONS if self.wrong_arrays else SMALL))
        self.waiting[block.span] = False
        self.wrong_arrays += bool(self.finding.wrong[block.span].any())

    def _is_done_with(self, pool: Array) -> bool:
        """It passes, and then its tolerances are filled in; or measuring its arrays would show no more."""
        faintest, probes = float(self.effects[pool].min()), []
        for _ in range(DIRECTIONS):
            probe = self.probe(pool, self.around.direction(pool), quick=True, faintest=faintest)[0]
            if not (np.isfinite(probe.tolerance) and probe.passes(self.g)):
                return not self.around.can_accuse
            if not self._is_fine(probe, faintest) and self.refinements_left > 0:
                self.refinements_left -= 1
                return False
            probes.append(probe)
        self.finding.pools += probes
        self.finding.tolerance[pool] = np.min([probe.tolerance / np.abs(probe.weights) for probe in probes], axis=0)
        return True

    def _is_fine(self, probe: Probe, faintest: float) -> bool:
        """Many entries together cross more kinks, and gather more rounding, than each would alone."""
        own_rounding = float(np.median(self.slack[probe.entries] * np.abs(probe.weights)))
        alone = NOISE_IN_A_SLOPE * self.around.noise + own_rounding
        share = FINE_IF_REMOTE if self.finding.point.remote else FINE
        return probe.tolerance <= max(share * faintest, COARSER * alone)
