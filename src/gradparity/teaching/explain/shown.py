"""A value as a small table of text, by NumPy and by each framework."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gradparity.shared.types import Tensor

CORNER = 4  # rows and columns of an array that are shown
NUMPY = "NumPy"


@dataclass(frozen=True)
class Numbers:
    """A corner of the value, and how all of it compares with NumPy's."""

    rows: list[list[str]]
    comparison: str


@dataclass(frozen=True)
class Shown:
    name: str  # as the formulas have it
    remark: str
    shape: tuple[int, ...]
    by: dict[str, Numbers]

    @property
    def caption(self) -> str:
        shape = f" ({shape_text(self.shape)})" if self.shape else ""
        return f"{self.name}{shape}, {self.remark}" if self.remark else f"{self.name}{shape}"


def shape_text(shape: tuple[int, ...]) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, shape)) or "number"


def shown(name: str, value: Tensor, remark: str = "", others: Mapping[str, Tensor] | None = None) -> Shown:
    by = {NUMPY: Numbers(_rows(value), "")}
    for who, other in (others or {}).items():
        like = np.asarray(other).astype(bool) if np.asarray(value).dtype == bool else other
        by[who] = Numbers(_rows(like), _comparison(np.asarray(other, float), np.asarray(value, float)))
    return Shown(name, remark, np.shape(value), by)


def _rows(value: Tensor) -> list[list[str]]:
    array = np.asarray(value)
    table = array.reshape(-1, array.shape[-1]) if array.ndim > 1 and array.size else array.reshape(-1, 1)
    rows = [[_text(entry) for entry in row[:CORNER].tolist()] for row in table[:CORNER]]
    if table.shape[1] > CORNER:
        rows = [[*row, "\N{MIDLINE HORIZONTAL ELLIPSIS}"] for row in rows]
    if len(table) > CORNER:
        rows.append(["\N{VERTICAL ELLIPSIS}"] * len(rows[0]))
    return rows


def _text(entry: object) -> str:
    return f"{entry + 0:.4g}" if isinstance(entry, float) else str(entry)


def _comparison(other: Tensor, reference: Tensor) -> str:
    """A mask's -inf is no gap where both have it."""
    differs = (other != reference) & ~(np.isnan(other) & np.isnan(reference))
    if not differs.any():
        return "identical to NumPy"
    gaps = np.abs(other[differs] - reference[differs])
    return f"largest gap {gaps.max():.0e}" if np.isfinite(gaps).all() else "differs where one is not finite"
