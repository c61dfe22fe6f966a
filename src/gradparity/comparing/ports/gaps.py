"""Hold a port's values and gradient against the reference's, at one point."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gradparity.backends.bridges.bridge import EPSILONS
from gradparity.checking.finding import magnitude
from gradparity.checking.points import FAR, OWN, UNIT
from gradparity.comparing.ports import spread
from gradparity.comparing.ports.lineup import Lineup
from gradparity.comparing.ports.sides import Side, Slopes
from gradparity.comparing.ports.spread import OTHER_SIGNS, Sample
from gradparity.shared.failures import shown_to_user
from gradparity.shared.text import entry_name
from gradparity.shared.types import Array
from gradparity.usercode.hosting import nests

MARGIN = 8  # a port may be this many times further off than one rounding of the inputs moves the reference
MOST_NOISE = 1e-2  # a larger gap is never put down to lost digits
MOST_AS_WRITTEN = 1e-4  # nor one above this to the rounding of float32
MASK = 1e4  # a result this large beside ordinary ones may be a mask's, and says nothing of their size


@dataclass(frozen=True)
class Gap:
    """One array against the reference's, at the entry that is worst against its tolerance."""

    quantity: str  # "value" or "gradient"
    array: str
    entry: str
    point: str
    got: float
    expected: float
    error: float  # as a share of the array's largest entry
    tolerance: float  # likewise

    @property
    def fails(self) -> bool:
        return not self.error <= self.tolerance

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.got) and np.isfinite(self.expected))

    @property
    def excess(self) -> float:
        return float(np.nan_to_num(self.error / self.tolerance, nan=np.inf)) if self.error else 0.0

    def sentence(self, port: str, reference: str) -> str:
        # Enough digits to show that the two differ
        digits = next((n for n in range(4, 16) if f"{self.got:.{n}g}" != f"{self.expected:.{n}g}"), 4) + 2
        return (
            f"At {self.point}, {self.entry} is {self.got:.{digits}g} in {port} "
            f"and {self.expected:.{digits}g} in {reference}."
        )


@dataclass
class Evaluation:
    outputs: list[Array]
    slopes: Slopes = field(default_factory=lambda: Slopes([]))

    @property
    def arrays(self) -> list[Array]:
        return [*self.outputs, *self.slopes.arrays]


@dataclass
class Held:
    """All the gaps at one point."""

    sample: Sample
    gaps: list[Gap]
    mismatch: str = ""  # if the results are not even alike in shape
    pair: Sequence[Evaluation] = ()  # the reference's and the port's

    def failures(self, quantity: str | None = None) -> list[Gap]:
        failing = [gap for gap in self.gaps if gap.fails and quantity in (None, gap.quantity)]
        return sorted(failing, key=lambda gap: (gap.quantity != "value", -gap.excess))

    @property
    def fails(self) -> bool:
        return bool(self.mismatch or self.failures())


class Scales:
    """It weighs one port against the reference, in the precision that the lineup is open in."""

    def __init__(self, lineup: Lineup, port: Side, seed: int) -> None:
        self.lineup, self.reference, self.port, self.seed = lineup, lineup.sides[0], port, seed
        self.as_written: dict[str, Sequence[Evaluation]] = {}  # by the sample's name: both sides in their own precision
        self.is_narrow = lineup.working_precision != "float64"
        # Frameworks pass constants through float32 without a word, even in float64.
        self.rounding = EPSILONS[lineup.working_precision] if self.is_narrow else EPSILONS["float32"] / 4
        self.least = (32 if self.is_narrow else 16) * self.rounding

    def upstreams(self, outputs: Sequence[Array]) -> list[Array]:
        """A single number is differentiated as it is. More are weighted at random, and added up."""
        if len(outputs) == 1 and outputs[0].size == 1:
            return [np.ones(outputs[0].shape)]
        rng = np.random.default_rng([self.seed, 1])
        return [rng.uniform(0.5, 1.5, y.shape) * rng.choice([-1, 1], y.shape) * ~np.isinf(y) for y in outputs]

    def outputs(self, side: Side, sample: Sample) -> list[Array]:
        return self.lineup.cleanly(lambda: side.outputs(sample.values))

    def slopes(self, side: Side, sample: Sample, upstreams: Sequence[Array]) -> Slopes:
        if not self.lineup.varying:
            return Slopes([])
        run = partial(self.lineup.cleanly, lambda: side.gradient(sample.values, upstreams))
        return shown_to_user(f"The backward pass of {side.name}", run)

    def evaluated(self, side: Side, sample: Sample, upstreams: Sequence[Array]) -> Evaluation:
        return Evaluation(self.outputs(side, sample), self.slopes(side, sample, upstreams))

    def plainly(self, sample: Sample) -> Held | None:
        """With the least tolerance. None at a point of ours that lies outside the domain of either function."""
        try:
            expected, got = self.outputs(self.reference, sample), self.outputs(self.port, sample)
            if sample.name != OWN and not _have_the_same_holes(expected, got):
                return None
            mismatch = self._mismatch(expected, got)
            if mismatch:
                return Held(sample, [], mismatch)
            upstreams, sides = self.upstreams(expected), [(self.reference, expected), (self.port, got)]
            pair = [Evaluation(outputs, self.slopes(side, sample, upstreams)) for side, outputs in sides]
        except Exception:
            if sample.name == OWN:
                raise
            return None
        return Held(sample, self.gaps(sample, *pair), pair=pair)

    def held(self, sample: Sample) -> Held | None:
        """Where the two seem to differ, all the rounding that there is gets measured."""
        held = self.plainly(sample)
        if held is None or held.mismatch:
            return held
        pair, upstreams = held.pair, self.upstreams(held.pair[0].outputs)
        allowances = np.zeros(len(pair[0].arrays))
        for allowance in (self._unrest, self._made_by_the_twins, self._lost_digits):
            if held.fails:
                with suppress(Exception):  # one of the points that it needs may be outside the domain
                    allowances += allowance(held, upstreams)
                held = replace(held, gaps=self.gaps(sample, *pair, allowances=list(allowances)))
        # At a point of ours, an overflow is no mistake.
        return None if sample.name in (FAR, UNIT, OTHER_SIGNS) and not all(gap.is_finite for gap in held.gaps) else held

    def _mismatch(self, expected: Sequence[Array], got: Sequence[Array]) -> str:
        """Axes of length 1 do not count."""
        if [y.squeeze().shape for y in expected] == [y.squeeze().shape for y in got]:
            return ""
        ours, theirs = (", ".join(str(y.shape) for y in arrays) for arrays in (got, expected))
        return f"{self.port.name} returns the shapes {ours}, and {self.reference.name} {theirs}."

    def _again(self, held: Held, upstreams: Sequence[Array], share: float, seed: int) -> list[Evaluation]:
        sample = spread.rounded(held.sample, self.lineup.real, share, seed)
        return [self.evaluated(side, sample, upstreams) for side in (self.reference, self.port)]

    def _unrest(self, held: Held, upstreams: Sequence[Array]) -> Array:
        """What one rounding of the inputs does. The lesser of two tries counts, since one may cross a kink."""
        tries = [self._again(held, upstreams, self.rounding, seed) for seed in (0, 1)]
        return np.asarray(MARGIN * np.minimum(*(self._moved(held, pair) for pair in tries)))

    def _made_by_the_twins(self, held: Held, upstreams: Sequence[Array]) -> Array:
        """A table that was made in float32 keeps its rounding in a twin, and one that the code makes does not.

        So a gap is allowed if the code as written does not have it, or if its own rounding is as large.
        """
        written, gap = self.as_written.get(held.sample.name), self._shares(held, _differences(held.pair))
        if written is None:
            return 0 * gap
        is_only_the_twins = (self._shares(held, _differences(written)) <= gap / 4) & (gap <= MOST_NOISE)
        return np.where(is_only_the_twins, gap, np.minimum(2 * self._moved(held, written), MOST_AS_WRITTEN))

    def _lost_digits(self, held: Held, upstreams: Sequence[Array]) -> Array:
        """Far out, log(1 - sigmoid(z)) is down to its last bits. Such a gap is quite another a little way off."""
        here, changes = _differences(held.pair), []
        if held.sample.name == OWN or not held.failures()[0].error < MOST_NOISE:
            return np.zeros(len(here))
        for seed in range(3):
            there = _differences(self._again(held, upstreams, 1e-2, seed))
            changes.append(self._shares(held, [a - b for a, b in zip(here, there, strict=True)]))
        return np.asarray(3 * np.median(changes, axis=0))

    def _moved(self, held: Held, pair: Sequence[Evaluation]) -> Array:
        """How far these are from the held point's, on the side where that is further."""
        moves = [self._shares(held, _differences(both)) for both in zip(held.pair, pair, strict=True)]
        return np.asarray(np.max(moves, axis=0))

    def _shares(self, held: Held, differences: Sequence[Array]) -> Array:
        """For each array, the largest of its finite differences, as a share of the entry's size."""
        pairs = zip(differences, self._sizes(*held.pair), strict=True)
        return np.array([(magnitude(difference) / sizes.ravel()).max(initial=0) for difference, sizes in pairs])

    def _sizes(self, expected: Evaluation, got: Evaluation) -> list[Array]:
        """What each entry's gap is measured by: the largest entry of its array."""
        # A slope that is truly zero comes out as the rounding of the larger ones.
        largest = max((magnitude(g).max(initial=0) for g in expected.slopes.arrays), default=0.0)
        floor = largest * (self.rounding if self.is_narrow else 1e3 * EPSILONS["float64"]) / self.least
        found = []
        for i, (a, b) in enumerate(zip(expected.arrays, got.arrays, strict=True)):
            sizes = np.maximum(magnitude(a), magnitude(b).reshape(a.shape))
            common = max(sizes.max(initial=0), floor)
            if i < len(expected.outputs):
                common = min(sizes.max(initial=0), sizes[sizes < MASK].max(initial=1))
            found.append(np.asarray(np.maximum(sizes, common or 1.0)))
        return found

    def _labels(self, count: int) -> list[str]:
        keys = self.reference.keys
        results = ["the value"] if count == 1 else [nests.name_of(("result", *key)) for key in keys]
        return results + [f"d{name}" for name in self.lineup.varying]

    def gaps(self, sample: Sample, *pair: Evaluation, allowances: Sequence[float] = ()) -> list[Gap]:
        """`allowances` are shares, one for each array, beyond the least."""
        expected, got = pair
        count, found = len(expected.outputs), []
        arrays = zip(self._labels(count), expected.arrays, got.arrays, self._sizes(expected, got), strict=False)
        for i, (label, a, b, sizes) in enumerate(arrays):
            limit = (self.least + (allowances[i] if allowances else 0)) * sizes
            if i >= count:
                limit += sum(each.slopes.errors[i - count] for each in pair if each.slopes.errors)
            if a.size:
                names = ("value" if i < count else "gradient", label, sample.name)
                found.append(_gap(names, a, b.reshape(a.shape), limit, sizes))
        return found

    def is_on_a_kink(self, held: Held) -> bool:
        """Only the gradients differ, and right beside the point they do not."""
        if held.mismatch or held.failures("value") or not all(gap.is_finite for gap in held.failures()):
            return False
        share = max(1e-5, 64 * self.rounding)
        others = (self.held(spread.beside(held.sample, self.lineup.varying, share, seed)) for seed in range(3))
        return all(other is not None and not other.fails for other in others)


def _differences(pair: Sequence[Evaluation]) -> list[Array]:
    return [np.ravel(a) - np.ravel(b) for a, b in zip(pair[0].arrays, pair[1].arrays, strict=True)]


def _gap(names: tuple[str, str, str], a: Array, b: Array, limit: Array, sizes: Array) -> Gap:
    quantity, label, point = names
    error = np.where(a == b, 0.0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))
    excess = np.where((error == 0) | np.isinf(limit), 0.0, error / limit)
    # Among equals, an entry that is finite on one side says most.
    excess = np.where(np.isnan(a) & np.isnan(b), np.finfo(float).max, excess)
    at = np.unravel_index(np.argmax(excess), a.shape)
    entry = entry_name(label, tuple(map(int, at))) if a.size > 1 else label
    if label == "the value" and a.size > 1:
        entry = entry.replace(label, "result")
    return Gap(quantity, label, entry, point, float(b[at]), float(a[at]), error[at] / sizes[at], limit[at] / sizes[at])


def _have_the_same_holes(expected: Sequence[Array], got: Sequence[Array]) -> bool:
    """No NaN, and as many infinities: those may be a mask's."""
    infinities = [sum(int(np.isinf(y).sum()) for y in arrays) for arrays in (expected, got)]
    is_readable = not any(np.isnan(y).any() or np.isinf(y).all() for y in (*expected, *got) if y.size)
    return is_readable and infinities[0] == infinities[1]
