"""Kinks that cancel, so that the loss is smooth where the chain rule is not.

A stable sigmoid written with `abs(z)` has the slope 1/4 at 0, but the rule for `abs` makes that 0. Derived source must
raise there. Such points matter because parameters so often start at zero, so that is where we look.
"""

import numpy as np

from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.program import Node, Program
from gradparity.shared.types import Array

STEP = 1e-9


def at_zero(program: Program) -> set[Node]:
    """The nodes on a kink when all parameters are 0, if the slope there is not the one on both sides."""
    rng = np.random.default_rng(0)
    direction = [rng.normal(size=np.shape(param.value)) for param in program.params]

    def slopes(step: float) -> Array:
        return reverse.gradient(program, program.run([step * part for part in direction]))

    try:
        with np.errstate(all="ignore"):
            kinks = set(program.kinks(program.run([0 * part for part in direction])))
            if not kinks:
                return set()
            behind, here, ahead = slopes(-STEP), slopes(0), slopes(STEP)
            size = np.abs(ahead).max()
            is_smooth = np.abs(ahead - behind).max() <= 1e-5 * size
            is_missed = np.abs(ahead - here).max() > 1e-4 * size
    except (ValueError, IndexError, ArithmeticError):  # zero is outside the loss's domain
        return set()
    return kinks if is_smooth and is_missed else set()
