"""Hold a port's values and gradient against the reference's, at one point."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from gradparity.backends.bridges.bridge import EPSILONS
from gradparity.checking.finding import magnitude
from gradparity.checking.points import OWN
from gradparity.comparing.ports import spread
from gradparity.comparing.ports.lineup import Lineup
from gradparity.comparing.ports.sides import Side, Slopes
from gradparity.comparing.ports.spread import Sample
from gradparity.shared.text import entry_name
from gradparity.shared.types import Array
from gradparity.usercode import calls

MARGIN = 8  # a port may be this many times further off than one rounding of the inputs moves the reference
AT_A_FAR_POINT = 1e-2  # saturated terms lose most of their digits there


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

    def evaluated(self, side: Side, sample: Sample, upstreams: Sequence[Array]) -> Evaluation:
        def slopes() -> Slopes:
            return self.lineup.cleanly(lambda: side.gradient(sample.values, upstreams))

        return Evaluation(self.outputs(side, sample), calls.shown_to_user(f"The backward pass of {side.name}", slopes))

    def held(self, sample: Sample) -> Held | None:
        """None at a point of ours that lies outside the domain of either function."""
        try:
            expected, got = self.outputs(self.reference, sample), self.outputs(self.port, sample)
            if sample.name != OWN and not _have_the_same_holes(expected, got):
                return None
            mismatch = self._mismatch(expected, got)
            if mismatch:
                return Held(sample, [], mismatch)
            upstreams = self.upstreams(expected)
            pair = [self.evaluated(side, sample, upstreams) for side in (self.reference, self.port)]
        except Exception:
            if sample.name == OWN:
                raise
            return None
        held = Held(sample, self.gaps(sample, pair[0], pair[1]))
        if held.fails:
            held = replace(held, gaps=self.gaps(sample, pair[0], pair[1], self._unrest(sample, pair, upstreams)))
        return None if sample.is_far and not all(gap.is_finite for gap in held.gaps) else held

    def _mismatch(self, expected: Sequence[Array], got: Sequence[Array]) -> str:
        """Axes of length 1 do not count."""
        if [y.squeeze().shape for y in expected] == [y.squeeze().shape for y in got]:
            return ""
        ours, theirs = (", ".join(str(y.shape) for y in arrays) for arrays in (got, expected))
        return f"{self.port.name} returns the shapes {ours}, and {self.reference.name} {theirs}."

    def _unrest(self, sample: Sample, pair: list[Evaluation], upstreams: Sequence[Array]) -> list[float]:
        """For each array, how far one rounding of the inputs moves it.

        The lesser of two tries counts, since one may cross a kink. So does the steadier side: a port that is
        unstable where the reference is not has earned nothing by it.
        """
        moves = []
        for side, plain in zip((self.reference, self.port), pair, strict=True):
            for seed in (0, 1):
                with suppress(Exception):
                    again = self.evaluated(
                        side, spread.rounded(sample, self.lineup.real, self.rounding, seed), upstreams
                    )
                    moves.append(
                        [magnitude(a - b).max(initial=0) for a, b in zip(again.arrays, plain.arrays, strict=True)]
                    )
        return list(np.sort(moves, axis=0)[len(moves) // 2]) if moves else []

    def gaps(self, sample: Sample, expected: Evaluation, got: Evaluation, unrest: Sequence[float] = ()) -> list[Gap]:
        count = len(expected.outputs)
        labels = ["the value"] if count == 1 else [f"result {i + 1}" for i in range(count)]
        labels += [f"d{name}" for name in self.lineup.varying]
        least = max(self.least, AT_A_FAR_POINT * sample.is_far)
        # A slope that is truly zero comes out as the rounding of the larger ones.
        largest = max((magnitude(g).max(initial=0) for g in expected.slopes.arrays), default=0.0)
        floor = 1e3 * EPSILONS["float64"] * largest if not self.is_narrow else self.rounding * largest
        found = []
        for i, (label, a, b) in enumerate(zip(labels, expected.arrays, got.arrays, strict=False)):
            size = float(max(magnitude(a).max(initial=0), magnitude(b).max(initial=0)))
            allowed: Array | float = least * size + (MARGIN * unrest[i] if unrest else 0)
            if i >= count:
                allowed += floor + sum(each.slopes.errors[i - count] for each in (expected, got) if each.slopes.errors)
                size = max(size, floor / least)
            if a.size:
                quantity = "value" if i < count else "gradient"
                found.append(_gap(quantity, label, sample.name, a, b.reshape(a.shape), allowed, size or 1.0))
        return found

    def is_on_a_kink(self, held: Held) -> bool:
        """Only the gradients differ, and right beside the point they do not."""
        if held.mismatch or held.failures("value") or not all(gap.is_finite for gap in held.failures()):
            return False
        share = max(1e-5, 64 * self.rounding)
        others = (self.held(spread.beside(held.sample, self.lineup.varying, share, seed)) for seed in range(3))
        return all(other is not None and not other.fails for other in others)


def _gap(quantity: str, label: str, point: str, a: Array, b: Array, allowed: Array | float, size: float) -> Gap:
    error = np.where(a == b, 0.0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))
    limit = np.broadcast_to(allowed, a.shape)
    excess = np.where((error == 0) | np.isinf(limit), 0.0, error / limit)
    # Among equals, an entry that is finite on one side says most.
    excess = np.where(np.isnan(a) & np.isnan(b), np.finfo(float).max, excess)
    at = np.unravel_index(np.argmax(excess), a.shape)
    entry = entry_name(label, tuple(map(int, at))) if a.size > 1 else label
    if label == "the value" and a.size > 1:
        entry = entry.replace(label, "result")
    return Gap(quantity, label, entry, point, float(b[at]), float(a[at]), error[at] / size, limit[at] / size)


def _have_the_same_holes(expected: Sequence[Array], got: Sequence[Array]) -> bool:
    """No NaN, and as many infinities: those may be a mask's."""
    infinities = [sum(int(np.isinf(y).sum()) for y in arrays) for arrays in (expected, got)]
    is_readable = not any(np.isnan(y).any() or np.isinf(y).all() for y in (*expected, *got) if y.size)
    return is_readable and infinities[0] == infinities[1]
