"""`parity`: one function, written in several frameworks, on the same arguments."""

import itertools
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.backends.bridges.bridge import EPSILONS
from gradparity.checking.points import OWN
from gradparity.comparing.ports import spread
from gradparity.comparing.ports.account import account_of
from gradparity.comparing.ports.gaps import Gap, Held, Scales
from gradparity.comparing.ports.lineup import Lineup, lined_up
from gradparity.comparing.ports.outcome import Excerpt, Parity, Port
from gradparity.comparing.ports.runs import Training
from gradparity.comparing.ports.sides import NumpySide, Side
from gradparity.comparing.ports.spread import Sample
from gradparity.shared.errors import InputError, whole_number
from gradparity.shared.text import listed
from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.types import Function
from gradparity.usercode.inference.stated import Stated

DEFAULT_STEPS = 100
CLEAR = 1e-3  # a gap this large needs no better point to be traced to its line


def parity(
    functions: Mapping[str, Function],
    /,
    *args: object,
    wrt: str | Iterable[str] | None = None,
    optimizer: Optimizer | None = None,
    steps: int = 0,
    seed: int = 0,
    **kwargs: object,
) -> Parity:
    """Hold each function against the first, in value and gradient, and name the lines where they part.

    `functions` is a dict such as {"torch": f, "jax": g}. Each gets the arguments as its own framework's tensors.
    `wrt` names what to differentiate by, as the first function names it. With an `optimizer`, each is also trained
    for `steps` steps, or 100. Bad input raises InputError.
    """
    _require_functions(functions)
    whole_number("steps", steps)
    whole_number("seed", seed)
    if not isinstance(optimizer, Optimizer | None):
        raise InputError(f"optimizer must be one of ours, such as gp.Adam(1e-3); got a {type(optimizer).__name__}.")
    if steps and optimizer is None:
        raise InputError("steps needs an optimizer, such as optimizer=gp.SGD(0.1).")
    try:
        with lined_up(functions, args, kwargs, Stated.of(wrt).wrt, trains=optimizer is not None) as lineup:
            return _Hearing(lineup, seed, optimizer, steps or DEFAULT_STEPS).result()
    except InputError as error:
        raise error.with_traceback(None) from None  # our own frames would bury the user's line


def assert_parity(functions: Mapping[str, Function], /, *args: object, **kwargs: Any) -> Parity:
    """As `parity`, but AssertionError with the whole account unless the functions agree."""
    __tracebackhide__ = True
    result = parity(functions, *args, **kwargs)
    if not result.ok:
        raise AssertionError(repr(result))
    return result


def _require_functions(functions: object) -> None:
    example = '{"torch": f, "jax": g}'
    if not isinstance(functions, Mapping) or not all(isinstance(name, str) for name in functions):
        raise InputError(f"The first argument must be a dict such as {example}; got a {type(functions).__name__}.")
    if len(functions) < 2:
        raise InputError(f"It takes two functions to compare, as in {example}.")
    for name, function in functions.items():
        if not callable(function):
            raise InputError(f"{name!r} must be a function; got a {type(function).__name__}.")


@dataclass
class _Hearing:
    lineup: Lineup
    seed: int
    optimizer: Optimizer | None
    steps: int
    draws: bool = False  # some function draws random numbers
    precision: str = "float64"  # in which the verdicts were reached

    def result(self) -> Parity:
        lineup = self.lineup
        reference, *sides = lineup.sides
        with lineup.opened(wide=False):
            lineup.rehearse()
        self.draws = lineup.host.draws or lineup.seen.draws
        ports = self._on_the_twins(sides)
        if ports is None:
            with lineup.opened(wide=False):
                ports = {side.name: self._port(side) for side in sides}
        elif lineup.precision != "float64":
            with lineup.opened(wide=False):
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
        fixed = [name for name in lineup.real if name not in lineup.varying]
        notes = [f"Gradients are with respect to {listed(lineup.varying)}{f', and not {listed(fixed)}' * bool(fixed)}."]
        if self.precision != "float64":
            notes.append(f"The code does not all run in float64. In {self.precision}, a small epsilon may go unseen.")
        elif lineup.precision != "float64":
            notes.append(f"Compared on float64 twins of your {lineup.precision} code.")
        for side in lineup.sides:
            if isinstance(side, NumpySide) and side.untraceable:
                notes.append(f"The gradient of {side.name} is from finite differences, since {side.untraceable}.")
        return notes

    def _port(self, side: Side) -> Port:
        lineup, scales = self.lineup, Scales(self.lineup, side, self.seed)
        samples = list(spread.samples(lineup.values, lineup.real, lineup.varying, self.seed))
        own = scales.held(samples[0])
        assert own is not None
        if own.fails and not own.mismatch and all(map(_is_lost_in_both, own.failures())):
            return Port("inconclusive", f"At {OWN}, {own.failures()[0].entry} is not finite in either function.")
        found, kinks, failing = _sorted_out(scales, itertools.chain([own], map(scales.held, samples[1:])))
        if failing:
            port = self._differing(scales, failing)
        elif len(found) < 2:
            port = Port("inconclusive", f"The two could be compared at no point but {OWN}, and one proves little.")
        else:
            largest = max(gap.error for held in found if not held.sample.is_far for gap in held.gaps)
            port = Port("agree", f"Values and gradients match at {len(found)} points, to {max(largest, 1e-16):.0e}.")
        port.gaps = _worst(failing[:1] or [held for held in found if not held.sample.is_far])
        for kink in kinks[:1]:
            numbers = kink.failures()[0].sentence(side.name, scales.reference.name)
            port.notes.append(
                f"{numbers} Right beside it they agree: it is a kink or a tie, where slopes are a choice."
            )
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
            found.notes.append(f"At {OWN} the two agree, to their tolerance.")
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
        held = scales.held(Sample(OWN, dict(self.lineup.values)))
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


def _sorted_out(scales: Scales, tried: Iterable[Held | None]) -> tuple[list[Held], list[Held], list[Held]]:
    """The points where the two agree, where they sit on a kink, and where they differ. A clear one ends the search."""
    agreeing, kinks, failing = list[Held](), list[Held](), list[Held]()
    for held in filter(None, tried):
        if not held.fails:
            agreeing.append(held)
        elif held.sample.name != OWN and any(map(_is_lost_in_both, held.failures())):
            continue
        elif not failing and scales.is_on_a_kink(held):
            kinks.append(held)
        else:
            failing.append(held)
            if _is_clear(held):
                break
    return agreeing, kinks, failing


def _is_clear(held: Held) -> bool:
    return bool(held.mismatch) or any(not gap.error < CLEAR for gap in held.failures("value"))


def _clearest(failing: list[Held]) -> Held:
    """The first point where the values differ clearly; or else where they differ most; or else the first."""
    by_value = [held for held in failing if held.failures("value")]
    if _is_clear(failing[-1]):
        return failing[-1]
    return max(by_value, key=lambda held: held.failures()[0].error, default=failing[0])


def _worst(found: list[Held]) -> list[Gap]:
    by_array: dict[str, list[Gap]] = {}
    for gap in (gap for held in found for gap in held.gaps):
        by_array.setdefault(gap.array, []).append(gap)
    return [max(gaps, key=lambda gap: gap.excess) for gaps in by_array.values()]
