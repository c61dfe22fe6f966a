"""Hold one array against the reference's, entry by entry."""

from collections.abc import Iterable, Mapping

import numpy as np

from gradparity.comparing.result import Check, worst
from gradparity.shared.text import entry_name
from gradparity.shared.types import Array, Params, Tensor


def judge(name: str, got: Tensor, expected: Tensor, tolerance: Tensor, where: str = "", curve: bool = False) -> Check:
    """Report the entry that is worst against its own tolerance; on a `curve`, the first that fails."""
    if np.iscomplexobj(got):
        return Check("disagree", entry=name, message=f"{name} is complex{where}.")
    got, expected = np.asarray(got, float), np.asarray(expected, float)
    if got.shape != expected.shape:
        return Check("disagree", entry=name, message=f"{name} has shape {got.shape}, not {expected.shape}.")
    tolerance = np.broadcast_to(tolerance, expected.shape)
    if not (np.isfinite(expected).all() and np.isfinite(tolerance).all()):
        return Check("inconclusive", entry=name, message=f"The reference's {name} overflows{where}.")
    error = np.abs(got - expected)
    excess = _excess(error, tolerance)
    failed = excess > 1
    index = np.unravel_index(np.argmax(failed if curve and failed.any() else excess), error.shape)
    step = int(index[0]) if curve else None
    entry = f"{name} after step {step}" if curve else entry_name(name, tuple(map(int, index)))
    message = ""
    if failed.any():
        message = (
            f"{entry} is {got[index]:.16g}{where}, and the reference has {expected[index]:.16g} "
            f"(error {error[index]:.1e}, tolerance {tolerance[index]:.1e})."
        )
    return Check("disagree" if message else "agree", float(error[index]), float(tolerance[index]), entry, step, message)


def judge_blocks(
    prefix: str, got: object, expected: Params, tolerance: Mapping[str, Array | float], where: str = ""
) -> Check:
    """`judge` for a dict of parameters or of their gradients."""
    if not isinstance(got, Mapping) or got.keys() != expected.keys():
        found = list(got) if isinstance(got, Mapping) else type(got).__name__
        return Check("disagree", message=f"Expected a dict with the keys {list(expected)}; got {found}.")
    return gravest(judge(prefix + name, got[name], expected[name], tolerance[name], where) for name in expected)


def gravest(checks: Iterable[Check]) -> Check:
    """The check to show for several: the worst verdict, and within it the error furthest out."""
    found = list(checks)
    verdict = worst(check.verdict for check in found)
    return max((check for check in found if check.verdict == verdict), key=_severity)


def _severity(check: Check) -> float:
    if check.error is None or check.tolerance is None:
        return np.inf
    return float(_excess(check.error, check.tolerance))


def _excess(error: Array | float, tolerance: Array | float) -> Array:
    """error / tolerance, where no error passes any tolerance and NaN passes none."""
    with np.errstate(all="ignore"):
        return np.where(error == 0, 0.0, np.nan_to_num(np.divide(error, tolerance), nan=np.inf))
