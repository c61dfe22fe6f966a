"""Hold the given gradient against the best oracle available, at every point."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from itertools import pairwise

import numpy as np

from gradparity.checking.finding import Finding, magnitude
from gradparity.checking.oracles import branches
from gradparity.checking.oracles.exact import UNCONFIRMED, TracedOracle, our_faults_as_untraceable
from gradparity.checking.oracles.numerical import NumericalOracle
from gradparity.checking.oracles.pooling import FEW_SLOPES, EntryOracle, PoolingOracle, has_many_arrays
from gradparity.checking.oracles.screening import ScreeningOracle
from gradparity.checking.points import OWN, Point
from gradparity.checking.subject import Given, Subject
from gradparity.shared.autodiff.program import Program
from gradparity.shared.failures import shown_to_user
from gradparity.shared.tracing.tape import UntraceableError
from gradparity.shared.types import Array
from gradparity.usercode import progress

FINE_ENOUGH = 8e-10  # a resolution that more measuring need not improve
COARSEST = 0.05  # an entry that could be further off than this unnoticed has not been checked
Find = Callable[[NumericalOracle, Point, Given], Finding]


@dataclass
class Examination:
    subject: Subject
    findings: list[Finding]
    oracles: list[str]
    silent: dict[str, str] = field(default_factory=dict)  # why an oracle could not speak
    traced: TracedOracle | None = None
    untaken: list[str] = field(default_factory=list)  # forks that every point passed on the same side
    doubt: str = ""  # why a pass cannot be trusted
    # The same point again, with every array measured by itself and none passed over
    in_full: Callable[[Finding], Finding] = field(default=lambda finding: finding)

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.wrong.any()]

    @property
    def coarsest(self) -> float:
        """Code that runs only in bfloat16 has two digits, and no check can be finer."""
        return max(COARSEST, 16 * self.subject.claim.blur)

    def resolutions(self) -> Array:
        """For each entry, the smallest relative error that some point would have shown."""
        best = np.full(len(self.subject.x), np.inf)
        for finding in self.findings:
            if finding.measured:
                best = np.fmin(best, finding.resolutions)
        return best


def roughness(subject: Subject, point: Point) -> Array:
    """The rounding noise of the given gradient: second differences between points a few float32 ulps apart."""
    # All to one side, and in proportion, so that ties stay ties and no kink is crossed.
    step = max(3e-7, 4 * subject.eps) * np.where(point.x == 0, point.scale, point.x)
    samples = (subject.gradient(point.x + k * step).flat for k in range(1, 7))
    changes = (after - before for before, after in pairwise(samples))
    bends = (np.abs(after - before) for before, after in pairwise(changes))
    return magnitude(reduce(np.maximum, bends)) / 2


def examine(
    subject: Subject, points: list[Point], rng: np.random.Generator, edit: Callable[[Program], Program] | None = None
) -> Examination:
    cases = _cases(subject, points)
    # A saturated 1 - sigmoid(z) is exactly 0 where the truth is tiny, so ordinary sizes set a floor.
    ordinary = [np.abs(given.flat) for point, given in cases if point.name != OWN and not point.remote]
    floor = magnitude(np.max(ordinary, axis=0)) if ordinary else 0.0
    finding = partial(_finding, subject, floor)
    coverage = branches.Coverage()
    result = Examination(subject, [], ["trace", "finite differences"])
    try:
        with our_faults_as_untraceable():
            traced = result.traced = TracedOracle(subject, rng, edit, coverage.note)
            for case in cases:
                result.findings.append(finding(traced, *case))
            for point in coverage.points_across(traced, points[1]):
                result.findings += [finding(traced, *case) for case in _cases(subject, [point])]
            result.untaken = coverage.untaken()
            _confirm(result, traced)
            return result
    except UntraceableError as error:
        if edit:
            raise
        reason = str(error)
    known = {id(point) for point, _ in cases}
    cases += [(f.point, f.given) for f in result.failures if id(f.point) not in known]
    numerical = _numerical_oracle(subject, rng)
    fallback = Examination(subject, [], ["finite differences"], {"trace": reason} if reason else {})
    if isinstance(numerical, PoolingOracle):
        fallback.in_full = lambda found: finding(NumericalOracle(subject, rng), found.point, found.given)
        _in_pools(fallback, numerical, cases, finding)
    else:
        fallback.findings = [finding(numerical, *case) for case in cases]
    if numerical.used_complex_step:
        fallback.oracles.append("complex step")
    return fallback if fallback.failures or not result.failures else _what_the_trace_showed(result, fallback)


def _numerical_oracle(subject: Subject, rng: np.random.Generator) -> NumericalOracle:
    if subject.claim.is_hosted:
        return ScreeningOracle(subject, rng)
    return PoolingOracle(subject, rng) if has_many_arrays(subject.blocks) else NumericalOracle(subject, rng)


def _in_pools(result: Examination, oracle: PoolingOracle, cases: list[tuple[Point, Given]], finding: Find) -> None:
    """Fill in the findings. An array that fails at one point is measured by itself at all, for the diagnosis."""

    def look(point: Point, given: Given) -> Finding:
        found = finding(oracle, point, given)
        if found.is_brief and not found.wrong.any():  # the failure that cut the work short was only rounding
            found = result.in_full(found)
        oracle.keep_apart(found.wrong)
        return found

    result.findings = [look(*case) for case in cases]
    if not result.failures:
        _sharpen(result, oracle, finding)
    for i, first in enumerate(result.findings):
        if (oracle.set_apart & first.pooled).any():
            second = look(first.point, first.given)
            if second.wrong.any() or not first.wrong.any():
                result.findings[i] = second


def _sharpen(result: Examination, oracle: PoolingOracle, finding: Find) -> None:
    """The faintest entries set the resolution, so each is measured alone, at the point where it shows best."""
    each = np.array([found.resolutions for found in result.findings])
    has_a_slope = np.any([found.given.flat != 0 for found in result.findings], axis=0)
    coarsest_first = np.argsort(-np.where(has_a_slope, each.min(axis=0), 0))
    faintest = coarsest_first[:FEW_SLOPES]
    for i, found in enumerate(result.findings):
        entries = faintest[(each[:, faintest].argmin(axis=0) == i) & found.pooled[faintest]]
        if len(entries):
            alone = finding(EntryOracle(result.subject, oracle.rng, entries), found.point, found.given)
            found.tolerance = np.where(alone.wrong, found.tolerance, np.minimum(found.tolerance, alone.tolerance))
            oracle.keep_apart(alone.wrong)
    # Any others that no pool resolves might be resolved by themselves.
    unresolved = has_a_slope & (result.resolutions() > result.coarsest)
    unresolved[faintest] = False
    oracle.keep_apart(unresolved)


def _finding(
    subject: Subject, floor: Array | float, oracle: TracedOracle | NumericalOracle, point: Point, given: Given
) -> Finding:
    """What the oracle finds at this point, once the given gradient's own rounding is allowed for."""
    progress.doing(f"checking the slopes at {point.name}")
    relative = 32 * max(subject.eps, oracle.own_eps) + subject.blur
    size = _largest_term(given.flat, point) if point.remote else 0
    slack = given.slack + relative * (floor + size + magnitude(given.flat))
    found = oracle.examine(point, given, slack, cache(partial(roughness, subject, point)))
    if found.wrong.any():
        # The largest terms may be those that the gradient lacks. And a unit may be saturated near the user's point
        # too, but there its error must also be slight beside the entry's own size.
        rounding = 32 * subject.eps * _largest_term(np.where(found.pooled, given.flat, found.truth), point)
        rounding = rounding if point.remote else np.minimum(rounding, 1e-3 * floor)
        forgiven = found.wrong & (np.abs(found.error) <= rounding)
        found.wrong &= ~forgiven
        found.tolerance = np.where(forgiven, rounding, found.tolerance)
    for block in subject.blocks:
        found.wrong[block.span] |= block.name in given.misshapen or given.error is not None
    return found


def _largest_term(gradient: Array, point: Point) -> Array:
    """In each entry's units. Deep in saturation, a rounded 0 is multiplied by the largest terms there are."""
    return np.asarray((magnitude(gradient) * point.scale).max() / point.scale)


def _what_the_trace_showed(shown: Examination, fallback: Examination) -> Examination:
    """The trace was lost after it showed a mistake that differences miss. That stands unless they refute it."""
    assert shown.traced is not None
    for failure in shown.failures:
        for block in shown.subject.blocks:
            with suppress(UntraceableError):
                if failure.wrong[block.span].any() and shown.traced.confirm(failure.point, failure.truth, [block]):
                    return shown
        second_look = next(finding for finding in fallback.findings if finding.point is failure.point)
        if not (np.abs(failure.error) > 2 * second_look.tolerance)[failure.wrong].all():
            fallback.doubt = (
                f"The trace showed a mismatch at {failure.point.name}, where finite differences are too coarse to "
                "confirm or refute it. Check a smaller or shorter case."
            )
    return fallback


def _cases(subject: Subject, points: list[Point]) -> list[tuple[Point, Given]]:
    """Each point with the gradient given there. An overflow at a point of our choosing is no mistake."""
    cases = []
    # So far out, one rounding of a narrow float is a long way, and its differences say nothing.
    for point in (point for point in points if not (subject.is_narrow and point.extreme)):
        given = shown_to_user("The gradient", partial(subject.gradient, point.x, strict=point.name == OWN))
        overflowed = given.overflowed or (subject.claim.is_hosted and point.extreme)  # a framework does not say
        if point.name == OWN or given.error or not overflowed or _readable(subject, given):
            cases.append((point, given))
    return cases


def _readable(subject: Subject, given: Given) -> bool:
    return all(np.isfinite(given.flat[b.span]).all() for b in subject.blocks if b.name not in given.misshapen)


def _confirm(result: Examination, traced: TracedOracle) -> None:
    """Have every trace that the verdict rests on confirmed, and measure enough points to state a resolution."""
    others_first = result.findings[1:] + result.findings[:1]
    witness = result.failures[:1]
    for finding in others_first:
        on_edge = finding.bounds is not None or (finding.kinks and finding.point.name == OWN)
        needed = not traced.confirmed or traced.program.branches or any(finding is failure for failure in witness)
        if needed and not on_edge:
            traced.confirm(finding.point, finding.truth)
    if not traced.confirmed and not traced.edit:
        raise UntraceableError(UNCONFIRMED)
    for finding in others_first:
        if not finding.measured:
            finer = result.resolutions()
            if witness or not (finer[finding.truth != 0] <= FINE_ENOUGH).all():
                wrong = finding.wrong
                traced.measure(finding)
                finding.wrong = wrong
