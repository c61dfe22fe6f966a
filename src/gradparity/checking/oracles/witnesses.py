"""Ask the frameworks for the same gradient. They are witnesses, never the judge."""

from collections.abc import Iterable

import numpy as np

from gradparity.backends import registry
from gradparity.backends.frameworks.quirks import conventions
from gradparity.backends.registry import FRAMEWORKS
from gradparity.backends.replay.base_replay import replay
from gradparity.checking.examination import Examination
from gradparity.checking.finding import Finding, outside
from gradparity.checking.oracles.exact import unflatten
from gradparity.checking.report import Report
from gradparity.shared.autodiff.operations.piecewise import WHERE
from gradparity.shared.autodiff.program import Program
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.types import Array
from gradparity.usercode import progress


def requested(backends: str | Iterable[str] | None) -> list[str]:
    if backends == "all":
        return [name for name in FRAMEWORKS if name in registry.installed()]
    names = [backends] if isinstance(backends, str) else list(backends or ())
    chosen = [name for name in dict.fromkeys(names) if one_of("backend", name, ("numpy", *FRAMEWORKS)) != "numpy"]
    for name in chosen:
        registry.load(name, FRAMEWORKS)  # one that was asked for by name must be there
    return chosen


def relative_errors(found: Examination, finding: Finding, truth: Array) -> dict[str, float]:
    """For each block, the largest error over the largest true entry."""
    errors = {}
    for block in found.subject.blocks:
        known = ~np.isnan(finding.truth[block.span])
        given, true = finding.given.flat[block.span][known], truth[block.span][known]
        size = np.maximum(np.abs(true), np.nan_to_num(finding.tolerance[block.span][known], posinf=0)).max(initial=0)
        error = np.abs(given - true).max(initial=0) if known.any() else np.nan
        errors[block.name] = 0.0 if error == 0 else float(error / size)
    return errors


def consult(frameworks: list[str], found: Examination, finding: Finding, report: Report) -> None:
    """Add each framework's gradient at this finding's point to the report."""
    program, dissenters = finding.program, []
    for name in frameworks:
        if program is None or found.traced is None:
            report.silent[name] = "it needs a trace"
            continue
        progress.doing(f"asking {name}")
        try:
            their_loss, theirs = _replayed(name, program, finding.point.x)
        except InputError as error:
            report.silent[name] = str(error).rstrip(".")
            continue
        except Exception as error:  # each framework has its own kinds, and its failure is not the user's
            first_line = "".join(str(error).splitlines()[:1])
            report.silent[name] = f"it cannot run this trace ({type(error).__name__}: {first_line})"
            continue
        if not finding.measured:
            found.traced.measure(finding)
        differs = outside(theirs, finding.truth, finding.tolerance).any() or not np.isfinite(theirs).all()
        # A framework has a convention of its own only at a kink, or where a branch that is not chosen is NaN.
        has_convention = finding.kinks or (np.isnan(theirs).any() and any(n.op is WHERE for n in program.varying))
        if differs and not (has_convention and np.isclose(their_loss, finding.point.loss, rtol=1e-4)):
            reason = "our replay of the loss in it differs from NumPy, which is no fault of the framework's"
            report.silent[name] = reason
            continue
        for block, error_size in relative_errors(found, finding, theirs).items():
            report.errors[block][name] = error_size
        if differs:
            dissenters.append(name)
        else:
            report.oracles.append(name)
    named = " ".join(conventions(node.op.name for node in finding.kinks))
    if dissenters:
        who, why = " and ".join(dissenters), named or " ".join(conventions([WHERE.name]))
        report.notes.append(f"Automatic differentiation in {who} is not the mathematics' answer here. {why}")
    elif finding.kinks:
        spread = max(np.ptp([row[name] for name in frameworks if name in row] or [0]) for row in report.errors.values())
        if spread > 1e-6:
            report.notes.append(f"The frameworks pick different valid slopes here. {named}")


def _replayed(framework: str, program: Program, x: Array) -> tuple[float, Array]:
    """The loss and its gradient, as this framework works them out from the trace."""
    built = replay(framework, program)
    with built.adapter.scope():
        value, grads = built.value_and_grad(built.tensors(unflatten(program, x)))
        gradient = np.concatenate([built.adapter.array(g).ravel() for g in grads], dtype=float)
        return float(built.adapter.array(value)), gradient
