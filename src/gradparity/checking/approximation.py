"""Is a gradient that fails exact once the numerical guards are gone?"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gradparity.checking import guards
from gradparity.checking.examination import Examination, examine
from gradparity.checking.finding import Finding
from gradparity.checking.intake.subject import Subject
from gradparity.checking.points import OWN
from gradparity.shared.errors import InputError
from gradparity.shared.tracing.copying import Copier
from gradparity.shared.tracing.tape import UntraceableError

Rebuild = Callable[[Copier], Subject]


@dataclass(frozen=True)
class Unguarded:
    examination: Examination
    what: str


def without_guards(found: Examination, rebuild: Rebuild, rng: np.random.Generator) -> list[Unguarded]:
    """The examination again without the guards: those in the trace, then those written in either function."""
    points, attempts = [finding.point for finding in found.findings], []
    try:
        if found.traced and (nodes := guards.in_program(found.traced.program)):
            what = " and ".join(dict.fromkeys(node.quote() for node in nodes))
            attempts.append(Unguarded(examine(found.subject, points, rng, guards.removed), what))
            if not attempts[0].examination.failures:
                return attempts
        if constants := _guard_constants(found, rebuild):
            subject = rebuild(guards.Rescaled(0, set(constants)))
            points = [replace(point, loss=subject.loss(point.x)) for point in points]
            if np.isfinite(points[0].loss):
                again = examine(subject, [point for point in points if np.isfinite(point.loss)], rng)
                attempts.append(Unguarded(again, " and ".join(constants.values())))
    except (UntraceableError, InputError):
        pass  # the code cannot do without its guards, so they excuse nothing
    return attempts


def _guard_constants(found: Examination, rebuild: Rebuild) -> dict[float, str]:
    """Tiny constants that are not mere coefficients. A forgotten 1e-6 * penalty is a mistake, not a guard."""
    if _constant_ratio(found):
        return {}
    search = guards.Rescaled(1)
    search.copy(found.subject.code.functions)
    x, constants = found.failures[0].point.x, {}
    for size, where in list(search.found.items())[:8]:
        subjects = [rebuild(guards.Rescaled(k * 0.1 / size, {size})) for k in (1, 2, 3)]
        a, b, c = (np.r_[subject.loss(x), subject.gradient(x).flat] for subject in subjects)
        changes, bends = np.abs(c - a) > 0, np.abs(a - 2 * b + c) > 1e-6 * np.abs(c - a) + 1e-12 * np.abs(b)
        # In a traced loss the guards are known, and any other constant of the loss is part of the model.
        in_loss_allowed = found.traced is None or guards.in_program(found.traced.program)
        if (bends[0] and in_loss_allowed) if changes[0] else bends.any():
            constants[size] = where
    return constants


def _constant_ratio(found: Examination) -> bool:
    """A guard's effect varies from point to point. One fixed ratio is a wrong factor, however close to 1."""
    ratios = np.concatenate([(f.error / f.truth)[f.wrong & (f.truth != 0)] for f in found.failures])
    ratios = ratios[np.isfinite(ratios)]
    return (
        len(found.failures) > 2
        and len(ratios) > 2
        and bool(np.ptp(np.percentile(ratios, [10, 90])) < 0.05 * abs(np.median(ratios)))
    )


def gap(found: Examination) -> str:
    """How far the given gradient is from that of the loss as written."""

    def relative(finding: Finding) -> float:
        known = np.isfinite(finding.error)
        if known.any():
            return float(np.abs(finding.error[known]).max() / np.abs(finding.given.flat[known]).max())
        return max((abs(probe.gap(finding.given.flat) / probe.slope) for probe in finding.probes), default=0.0)

    own, worst = found.findings[0], max(found.failures, key=relative)
    here = f"{relative(own):.1e} of its size at {OWN}" if own.wrong.any() else f"nothing measurable at {OWN}"
    return here if worst is own else f"{here}, and {relative(worst):.1e} at {worst.point.name}"
