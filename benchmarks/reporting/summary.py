"""What the samples say: ranks, ratios, and changes between two runs."""

import csv
import io
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.backends.derivatives import GRADIENT
from gradparity.benchmarks.reporting.results import METRICS, Cell, Results, identity, label, samples, start_alike
from gradparity.benchmarks.reporting.statistics import Estimate, coverage, estimate, is_slower, ranks
from gradparity.shared.models import MODELS
from gradparity.shared.spreadsheets import spreadsheet_cell


def counts(cell: Cell) -> bool:
    """Only a validated result is ever ranked or compared."""
    return cell["validated"] is True and cell["status"] == "ok"


def estimates(cell: Cell) -> dict[str, Estimate]:
    return {metric: estimate(times) for metric, times in samples(cell).items()} if counts(cell) else {}


@dataclass
class Row:
    cell: Cell
    times: dict[str, Estimate]
    rank: int | None = None
    tied: bool = False
    break_even: float | None = None  # steps or calls after which compiling has paid; infinite if it never does
    compute_share: float | None = None
    memory_share: float | None = None

    @property
    def label(self) -> str:
        return label(self.cell)

    @property
    def headline(self) -> Estimate | None:
        return self.times.get("step") or self.times.get("derivative")

    @property
    def coverage(self) -> float | None:
        return (
            min((coverage(len(times)) for times in samples(self.cell).values()), default=None) if self.times else None
        )

    @property
    def ratio(self) -> float | None:
        """What the derivative costs, in losses."""
        derivative = self.times.get("derivative") or self.times.get("gradient")
        if "loss" not in self.times or derivative is None:
            return None
        return derivative.median / self.times["loss"].median

    def figures(self) -> dict[str, object]:
        """The cell's single numbers, and what follows from its samples."""
        times = {}
        for metric in METRICS:
            for part in ("median", "low", "high"):
                times[f"{metric}_{part}_s"] = getattr(self.times.get(metric), part, None)
        return {
            **{key: value for key, value in self.cell.items() if not isinstance(value, list | dict)},
            "rank": self.rank,
            **times,
            "interval_coverage": self.coverage,
            "gradient_over_loss": self.ratio if self.cell.get("derivative") in (None, GRADIENT) else None,
            "derivative_over_loss": self.ratio,
            "break_even_steps": self.break_even,
            "share_of_peak_compute": self.compute_share,
            "share_of_memory_bandwidth": self.memory_share,
        }


def tables(results: Results) -> dict[str, list[Row]]:
    """For each workload, its rows from the fastest to those with no rank."""
    grouped: dict[str, dict[str, Row]] = defaultdict(dict)
    for cell in results.cells:
        grouped[cell["workload"]][label(cell)] = Row(cell, estimates(cell))
    for rows in grouped.values():
        timed = [(row, row.headline) for row in rows.values() if row.headline]
        places = ranks([time for _, time in timed])
        for (row, time), rank in zip(timed, places, strict=True):
            row.rank, row.tied = rank, places.count(rank) > 1
            eager = rows.get(label({**row.cell, "mode": "eager"}))
            if eager is not None and eager is not row and eager.headline:
                saved = eager.headline.median - time.median
                extra = max(0.0, row.cell["first_call_cold_s"] - eager.cell["first_call_cold_s"])
                is_faster = saved > 0 and not time.overlaps(eager.headline)
                if not is_faster:
                    row.break_even = math.inf
                elif start_alike(row.cell, eager.cell):
                    row.break_even = math.ceil(extra / saved)
            _against_limits(row, time.median, results.machine.get("limits"))
    return {name: sorted(rows.values(), key=_seconds) for name, rows in grouped.items()}


def _seconds(row: Row) -> float:
    return row.headline.median if row.headline else math.inf


def _against_limits(row: Row, seconds: float, limits: dict[str, Any] | None) -> None:
    """A step of z = X @ W + b needs at least two matrix products, and one read of its rows."""
    cell = row.cell
    if limits and "step" in row.times and cell["model"] in MODELS:
        entries = (cell["batch_size"] or cell["rows"]) * cell["features"]
        row.compute_share = 4 * entries * cell["classes"] / seconds / limits["flops"][cell["dtype"]]
        row.memory_share = entries * np.dtype(cell["dtype"]).itemsize / seconds / limits["bytes_per_s"]


def against_peers(results: Results) -> dict[str, list[float]]:
    """Each backend's speed over its hand-written loop's, and numba's over the fastest framework loop's."""
    speeds: dict[str, list[float]] = defaultdict(list)
    for rows in tables(results).values():
        times = {row.label: row.headline.median for row in rows if row.headline}
        frameworks = [t for name, t in times.items() if name.startswith("hand-written") and "numpy" not in name]
        for name, time in times.items():
            if name.startswith("numba") and frameworks:
                speeds[f"{name} / fastest hand-written framework loop"].append(min(frameworks) / time)
            elif f"hand-written {name}" in times:
                speeds[f"{name} / its hand-written loop"].append(times[f"hand-written {name}"] / time)
    return dict(sorted(speeds.items()))


def speeds(results: Results) -> list[str]:
    lines = []
    for name, ratios in against_peers(results).items():
        mean = math.exp(np.mean(np.log(ratios)))
        spread = f" (geometric mean of {len(ratios)}), lowest {min(ratios):.2f}x" if len(ratios) > 1 else ""
        lines.append(f"Speed of {name}: {mean:.2f}x{spread}.")
    return lines


@dataclass(frozen=True)
class Change:
    workload: str
    contender: str
    verdict: str  # regression, faster, same, or not compared
    detail: str


def changes(before: Results, after: Results) -> list[Change]:
    earlier = filter(counts, before.cells)
    later = {identity(cell): cell for cell in after.cells}
    return [Change(old["workload"], label(old), *_change(old, later.get(identity(old)))) for old in earlier]


def _change(old: Cell, new: Cell | None) -> tuple[str, str]:
    """The verdict, and its detail."""
    if new is None:
        return "not compared", "missing from the later run"
    if not counts(new):
        return "regression", f"now {new['status']}: {new.get('message', '')}"
    was, now = estimates(old), estimates(new)
    # The short metrics of a training run are mostly call overhead, which is too jumpy to fail a build on.
    judged = ["derivative"] if old.get("derivative") else ["step", "fit"]
    metrics = [m for m in judged if m in was and m in now]
    detail = ", ".join(f"{m} takes {now[m].median / was[m].median:.2f}x as long" for m in metrics)
    if any(is_slower(now[m], was[m]) for m in metrics):
        return "regression", detail
    if any(is_slower(was[m], now[m]) for m in metrics):
        return "faster", detail
    return "same" if metrics else "not compared", detail


def _all_rows(results: Results) -> list[Row]:
    return [row for rows in tables(results).values() for row in rows]


def as_document(results: Results) -> dict[str, object]:
    """The result file, with each cell's figures beside its samples."""
    figures = {id(row.cell): row.figures() for row in _all_rows(results)}
    cells = [cell | figures.get(id(cell), {}) for cell in results.cells]
    return results.to_dict() | {"cells": cells}


def as_csv(results: Results) -> str:
    rows = [{key: spreadsheet_cell(value) for key, value in row.figures().items()} for row in _all_rows(results)]
    headings = dict.fromkeys(key for row in rows for key in row)
    out = io.StringIO()
    writer = csv.DictWriter(out, list(headings), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()
