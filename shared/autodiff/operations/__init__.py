"""The operation table, one file for each family. A row written in one of them is in the table."""

from gradparity.shared.autodiff.operations import (
    arithmetic,
    factorisations,
    linear_algebra,
    moving,
    piecewise,
    reductions,
    smooth,
)
from gradparity.shared.autodiff.operations.operation import CALL, INPUT, Operation

OPERATIONS = {
    row.name: row
    for family in (arithmetic, smooth, piecewise, reductions, linear_algebra, factorisations, moving)
    for row in vars(family).values()
    if isinstance(row, Operation)
}

__all__ = ["CALL", "INPUT", "OPERATIONS", "Operation"]
