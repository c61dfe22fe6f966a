"""From the gaps at all the points, to a verdict on each port."""

import itertools
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from gradparity.backends.bridges.bridge import EPSILONS
from gradparity.checking.points import NEAR, OWN, SMALL
from gradparity.comparing.ports import spread
from gradparity.comparing.ports.account import account_of
from gradparity.comparing.ports.gaps import Gap, Held, Scales
from gradparity.comparing.ports.guarded import excusing_guard
from gradparity.comparing.ports.lineup import Lineup
from gradparity.comparing.ports.outcome import Excerpt, Parity, Port
from gradparity.comparing.ports.runs import Training
from gradparity.comparing.ports.sides import NumpySide, Side
from gradparity.comparing.ports.spread import Sample
from gradparity.shared.errors import InputError
from gradparity.shared.models.tolerances import coarsest
from gradparity.shared.text import listed
from gradparity.shared.training.optimizers import Optimizer

CLEAR = 1e-3  # a gap this large needs no better point to be traced to its line


class Hearing:
    def __init__(self, lineup: Lineup, seed: int, optimizer: Optimizer | None, steps: int) -> None:
        self.lineup, self.seed, self.optimizer, self.steps = lineup, seed, optimizer, steps
        self.samples = list(spread.samples(lineup.values, lineup.real, lineup.varying, seed))
        self.draws = False  # some function draws random numbers
        self.precision = "float64"  # in which the verdicts were reached
        self.as_written: dict[str, list[Held]] = {}  # for each port, in the code's own precision

    def result(self) -> Parity:
        lineup = self.lineup
        reference, *sides = lineup.sides
        with lineup.opened(wide=False):
            lineup.rehearse()
            for side in sides if lineup.precision == "float32" else ():
                scales = Scales(lineup, side, self.seed)
                self.as_written[side.name] = list(filter(None, map(scales.plainly, self.samples)))
        self.draws = lineup.host.draws or lineup.seen.draws
        ports = self._on_the_twins(sides)
        with lineup.opened(wide=False):
            if ports is None:
                ports = {side.name: self._port(side) for side in sides}
            elif lineup.precision != "float64":
                ports = {side.name: self._as_written(side, ports[side.name]) for side in sides}
        return Parity(reference.name, ports, tuple(lineup.varying), self._notes())

    def _on_the_twins(self, sides: list[Side]) -> dict[str, Port] | None:
        """In float64 an epsilon stands far above the rounding. None if the code does not run the same so."""
        with self.lineup.opened(wide=True):
            results = self.lineup.rehearse_twin()
            if results is not None and self.lineup.is_like(results):
                with suppress(InputError):  # a backward pass may refuse float64. Any other error will come again.
                    ports = {side.name: self._port(side) for side in sides}
                    self.precision = self.lineup.working_precision
                    return ports
        self.precision = self.lineup.precision
        return None

    def _notes(self) -> list[str]:
        lineup = self.lineup
        free = spread.movable(lineup.values, lineup.real, lineup.varying)
        fixed = [name for name in lineup.real if name not in free]
        notes = ["No gradient was compared, as there are no real arguments."]
        if lineup.varying:
            notes = [f"Gradients are with respect to {listed(lineup.varying)}."]
        if fixed:
            notes.append(f"As you gave them at every point: {listed(fixed)}.")
        if self.precision != "float64":
            notes.append(f"The code does not all run in float64. In {self.precision}, a small epsilon may go unseen.")
        elif lineup.precision != "float64":
            notes.append(f"Compared on float64 twins. As written, some of the code works in {lineup.precision}.")
        for side in lineup.sides:
            if isinstance(side, NumpySide) and side.untraceable:
                notes.append(f"The gradient of {side.name} is from finite differences, since {side.untraceable}.")
        return notes

    def _port(self, side: Side) -> Port:
        scales, samples = Scales(self.lineup, side, self.seed), self.samples
        if self.lineup.host.is_wide:
            written = self.as_written.get(side.name, ())
            scales.as_written = {held.sample.name: held.pair for held in written if held.pair}
        own = scales.held(samples[0])
        assert own is not None
        if own.fails and not own.mismatch and all(map(_is_lost_in_both, own.failures())):
            return Port("inconclusive", f"At {OWN}, {own.failures()[0].entry} is not finite in either function.")
        found, notes, failing = _sorted_out(scales, itertools.chain([own], map(scales.held, samples[1:])))
        if failing:
            port = self._differing(scales, failing)
        elif len(found) < 2:
            port = Port("inconclusive", f"The two could be compared at no point but {OWN}, and one proves little.")
        elif scales.least > coarsest("float32"):
            words = f"The two match to the few digits of {self.lineup.working_precision}, which proves little."
            port = Port("inconclusive", f"{words} Let them run in float32 or float64.")
        else:
            largest = max(gap.error for held in found for gap in held.gaps)
            what = "Values and gradients" if self.lineup.varying else "Values"
            port = Port("agree", f"{what} match at {len(found)} points, to {max(largest, 1e-16):.0e}.")
        port.gaps = _worst(failing[:1] or found)
        port.notes += notes[:2]
        if self.optimizer is not None and not self.draws and not own.mismatch:
            self._train(scales, port, samples[0])
        return port

    def _differing(self, scales: Scales, failing: list[Held]) -> Port:
        first, port, reference = failing[0], scales.port.name, scales.reference.name
        numbers = first.mismatch or first.failures()[0].sentence(port, reference)
        if self.draws and not first.mismatch:
            advice = "Turn dropout off, or pass the mask or the noise in as an argument."
            return Port("inconclusive", f"The code draws random numbers, and each side its own. {advice} {numbers}")
        account = account_of(scales, _clearest(failing))
        excerpts = Excerpt.round(account.written), Excerpt.round(account.reference_written)
        found = Port("disagree", " ".join([*account.sentences, numbers]), [], *excerpts, account.quirks)
        found.point = first.sample.values
        if first.sample.name != OWN:
            found.notes.append(f"At {OWN} the two agree, but for rounding or a kink.")
        return found

    def _train(self, scales: Scales, port: Port, start: Sample) -> None:
        assert self.optimizer is not None
        passing = [gap.error for gap in port.gaps if not gap.fails and gap.error < scales.least]
        runs = port.runs = Training(scales, start, self.optimizer, self.steps).runs(max(passing, default=0.0))
        if port.verdict == "agree" and runs.evidence is not None:
            differing = self._differing(scales, [runs.evidence])
            vars(port).update(vars(differing), gaps=_worst([runs.evidence]), runs=runs)
        elif port.verdict == "agree":
            port.verdict = runs.verdict
        port.summary += f" {runs.message}"

    def _as_written(self, side: Side, port: Port) -> Port:
        """The twins agree. In the code's own precision, one side may still overflow."""
        if port.verdict != "agree":
            return port
        scales = Scales(self.lineup, side, self.seed)
        held = scales.held(self.samples[0])
        assert held is not None
        if any(np.isfinite(gap.got) != np.isfinite(gap.expected) for gap in held.gaps):
            port = self._differing(scales, [held])
            port.gaps = held.gaps
            port.notes.append(f"This is in {self.lineup.precision}. In float64 they agree.")
        elif held.failures("value") or EPSILONS[self.lineup.precision] > EPSILONS["float32"]:
            gap = max(held.gaps, key=lambda gap: gap.error)
            port.notes.append(f"As written, in {self.lineup.precision}, {gap.array} differs by {gap.error:.0e}.")
        return port


def _is_lost_in_both(gap: Gap) -> bool:
    return not (np.isfinite(gap.got) or np.isfinite(gap.expected))


def _sorted_out(scales: Scales, tried: Iterable[Held | None]) -> tuple[list[Held], list[str], list[Held]]:
    """The points where the two agree, notes on those that are excused, and those where they differ."""
    agreeing, notes, failing = list[Held](), list[str](), list[Held]()
    for held in filter(None, tried):
        if not held.fails:
            agreeing.append(held)
        elif held.sample.name != OWN and any(map(_is_lost_in_both, held.failures())):
            continue
        elif not failing and (excuse := _excuse(scales, held)):
            notes.append(f"{held.failures()[0].sentence(scales.port.name, scales.reference.name)} {excuse}")
        else:
            failing.append(held)
            if _is_clear(held):
                break
    return agreeing, notes, failing


def _excuse(scales: Scales, held: Held) -> str:
    if scales.is_on_a_kink(held):
        return "Right beside it they agree: it is a kink or a tie, where slopes are a choice."
    guard = excusing_guard(scales, held) if held.sample.name != OWN and not held.mismatch else None
    return "" if guard is None else f"That comes from the guard {guard.quote()}, which does nothing at your point."


def _is_clear(held: Held) -> bool:
    return bool(held.mismatch) or any(not gap.error < CLEAR for gap in held.failures("value"))


def _clearest(failing: list[Held]) -> Held:
    """Where the values differ clearly; or else near zero, where an epsilon does; or else where they differ most."""
    by_value = [held for held in failing if held.failures("value")]
    if _is_clear(failing[-1]) and failing[-1].sample.name in (OWN, NEAR):
        return failing[-1]
    return max(by_value, key=lambda held: (held.sample.name == SMALL, held.failures()[0].error), default=failing[0])


def _worst(found: list[Held]) -> list[Gap]:
    by_array: dict[str, list[Gap]] = {}
    for gap in (gap for held in found for gap in held.gaps):
        by_array.setdefault(gap.array, []).append(gap)
    return [max(gaps, key=lambda gap: gap.excess) for gaps in by_array.values()]
