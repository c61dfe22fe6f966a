"""The exact oracle: trace the loss, and differentiate the trace."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from gradparity.checking.finding import Finding, outside
from gradparity.checking.objective import Objective, epsilon
from gradparity.checking.oracles.differences import EPS, Slope
from gradparity.checking.oracles.kinks import Kink
from gradparity.checking.oracles.numerical import MARGIN, Surroundings
from gradparity.checking.oracles.rounding import Rounding
from gradparity.checking.points import NEAR, OWN, SMALL, Point, choose
from gradparity.checking.subject import Given
from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.program import Program, Values
from gradparity.shared.errors import InputError
from gradparity.shared.tracing.tape import UntraceableError
from gradparity.shared.types import Array
from gradparity.usercode.layout import Block

FLOOR = 1e-11  # relative; below this, constants written out to a dozen digits would count as mistakes
UNCONFIRMED = "no numerical derivative was precise enough to confirm its trace"


def unflatten(program: Program, x: Array) -> list[Array]:
    parts = np.split(x, np.cumsum([np.size(p.value) for p in program.params])[:-1])
    pairs = zip(parts, program.params, strict=True)
    return [part.reshape(p.value.shape).astype(p.value.dtype)[()] for part, p in pairs]


class TracedOracle:
    """Raises UntraceableError if the loss cannot be traced, or if the trace cannot be trusted."""

    def __init__(
        self,
        objective: Objective,
        rng: np.random.Generator,
        edit: Callable[[Program], Program] | None = None,
        watch: Callable[[Program, Values], None] = lambda program, values: None,
    ) -> None:
        """With an `edit`, the oracle speaks for a changed copy of a trace that has already been confirmed."""
        self.objective, self.rng, self.edit, self.watch = objective, rng, edit, watch
        self.rounding = Rounding(rng)
        self.program = self._trace(objective.x)
        dtypes = {node.value.dtype for node in self.program.nodes if isinstance(node.value, np.ndarray | np.generic)}
        self.own_eps = max(map(epsilon, dtypes), default=EPS)
        self.confirmed = False

    def _trace(self, x: Array) -> Program:
        program = self.objective.trace(x)
        return self.edit(program) if self.edit else program

    def evaluate(self, x: Array) -> tuple[Program, Values]:
        """One trace serves every point, unless Python itself chose a path by the parameters."""
        is_the_first = x is self.objective.x and not self.edit
        program = self._trace(x) if self.program.branches and not is_the_first else self.program
        return program, self.values(program, x)

    def values(self, program: Program, x: Array) -> Values:
        """For the program that `evaluate` gave at this point."""
        if not self.edit and (program.branches or x is self.objective.x):
            return program.traced_values()
        try:
            return program.run(unflatten(program, x))
        except (ValueError, ArithmeticError) as error:
            raise UntraceableError("its trace fails at another point") from error

    def truth(self, point: Point) -> tuple[Program, Values, Array]:
        program, values = self.evaluate(point.x)
        traced = float(np.sum(values[program.output]))
        if not self.edit and not abs(traced - point.loss) <= 1e3 * self.own_eps * abs(point.loss):
            # The same sum in another order can differ by more than that, if its terms cancel.
            terms = max(float(np.abs(values[node]).max(initial=0)) for node in program.varying if node.active)
            if not abs(traced - point.loss) <= 1e3 * self.own_eps * terms < np.inf:
                raise UntraceableError(f"its trace gives {traced:.12g} where the loss is {point.loss:.12g}")
        return program, values, reverse.gradient(program, values)

    def confirm(self, point: Point, truth: Array, blocks: Sequence[Block] = ()) -> bool:
        """Hold the trace's slope against differences of the real function, block by block. True if they could tell."""
        if self.edit or not np.isfinite(truth).all():
            return False
        around, informative = Surroundings(self.objective, point, self.rng), False
        spans = [block.span for block in blocks or self.objective.blocks]
        if len(spans) > 8:
            spans = [slice(None)]
        for span in spans:
            entries = around.everything[span]
            weights = around.direction(entries)
            claimed, size = float(truth[entries] @ weights), float(np.linalg.norm(truth[entries] * weights))
            if abs(around.rough_slope(entries, weights) - claimed) < 1e-7 * size:
                informative = True
                continue
            line = around.line(entries, weights)

            def close(slope: Slope, claimed: float = claimed, size: float = size) -> bool:
                return abs(slope.value - claimed) + slope.error <= 1e-7 * size

            slope = line.slope(enough=close)
            allowed = MARGIN * slope.error + max(1e-7, 1e3 * self.own_eps) * size
            if abs(slope.value - claimed) > allowed and abs(slope.value - claimed) > allowed + 2 * line.unrest():
                if around.saturated:
                    return False
                raise UntraceableError("its trace and its numerical derivative disagree")
            informative |= allowed < 0.1 * size or abs(around.complex_slope(entries, weights) - claimed) < 1e-6 * size
        self.confirmed |= informative
        return informative

    def examine(self, point: Point, given: Given, slack: Array, roughness: Callable[[], Array]) -> Finding:
        program, values, truth = self.truth(point)
        # The user's gradient comes by another route, so its rounding is allowed to be far above ours.
        tolerance = slack + FLOOR * np.abs(truth)
        finding = Finding(point, given, truth, tolerance, outside(given.flat, truth, tolerance), False, program=program)
        finding.kinks = list(program.kinks(values))
        if finding.wrong.any() or point.name in (NEAR, SMALL):  # these two also give the resolution
            self.measure(finding, values)
        if finding.wrong.any():
            self.measure(finding, values, samples=6, more=MARGIN * roughness())
        if finding.kinks or not np.isfinite(truth).all():
            kink = Kink(finding, program, values, self.evaluate, self.rng, self.own_eps)
            if finding.wrong.any() or not kink.agrees_with_convention():
                kink.judge()
                finding.measured = True
        # Without its guards a loss can overflow, and a branch taken there has not been tested.
        if not self.edit or (finding.tolerance < 1e-3 * np.abs(finding.truth).max()).all():
            self.watch(program, values)
        return finding

    def bounded_truth(self, point: Point) -> tuple[Array, Array, Array]:
        """The point, the true gradient there, and how far another right one may be from it."""
        truth = self.truth(point)[2]
        finding = self.examine(point, Given(truth), np.zeros(len(truth)), lambda: np.zeros(len(truth)))
        self.measure(finding, samples=6)
        if finding.kinks:
            Kink(finding, *self.evaluate(point.x), self.evaluate, self.rng, self.own_eps).judge()
        return point.x, np.nan_to_num(finding.truth), np.nan_to_num(finding.tolerance)

    def measure(
        self, finding: Finding, values: Values | None = None, samples: int = 2, more: Array | float = 0.0
    ) -> None:
        """Widen the tolerance by the rounding that each entry is seen to have."""
        program = finding.program or self.program
        if values is None:
            program, values = self.evaluate(finding.point.x)
        eps = max(self.own_eps, self.objective.eps)
        spread = self.rounding.spread(program, values, finding.truth, eps, samples)
        # In float32 there are too few digits for as wide a margin.
        margin = 512 if eps == EPS else 32
        own = margin * (spread + eps * np.abs(finding.truth))
        finding.tolerance = (np.maximum(finding.tolerance, own) if finding.measured else finding.tolerance + own) + more
        finding.wrong, finding.measured = outside(finding.given.flat, finding.truth, finding.tolerance), True


def confirmed_oracle(objective: Objective) -> TracedOracle:
    """A trace that reproduces the loss at every point, and whose slope differences have confirmed."""
    rng = np.random.default_rng(0)
    with our_faults_as_untraceable():
        oracle = TracedOracle(objective, rng)
        for point in choose(objective, rng):
            truth = oracle.truth(point)[2]
            if point.name != OWN and not oracle.confirmed:
                oracle.confirm(point, truth)
    if not oracle.confirmed:
        raise UntraceableError(UNCONFIRMED)
    return oracle


@contextmanager
def our_faults_as_untraceable() -> Iterator[None]:
    """The user's code has already run, so whatever goes wrong with its trace is ours, and differences remain."""
    try:
        yield
    except (UntraceableError, InputError):
        raise
    except Exception as error:
        raise UntraceableError(f"the tracer failed ({type(error).__name__})") from error
