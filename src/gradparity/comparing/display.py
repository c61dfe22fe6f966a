"""A comparison as a table of text, for the terminal and the page alike."""

import math
from collections.abc import Sequence

from gradparity.comparing.figures import figures
from gradparity.comparing.result import QUANTITIES, Check, Comparison
from gradparity.pages import plots
from gradparity.pages.render import render
from gradparity.shared.data.dataset import Dataset

LEGEND = "Each check shows error < tolerance, for the entry nearest its tolerance."


def setting(result: Comparison, standardized: bool) -> str:
    problem = result.problem
    n, d = problem.X.shape
    classes = "" if problem.classes is None else f", {len(problem.classes)} classes"
    batches = f" on batches of {result.batch_size}" if result.batch_size else ""
    return (
        f"{problem.model}, {n:,} rows, {d} {'standardised' if standardized else 'raw'} features{classes}; "
        f"{result.steps} {type(result.optimizer).__name__} steps{batches} "
        f"at rate {result.optimizer.lr:.3g}, {result.dtype}"
    )


def rows(result: Comparison) -> dict[str, list[tuple[str, str]]]:
    """For each row of the table, each backend's text, with the verdict that colours it."""
    backends = list(result.backends.values())
    found = {
        "verdict": [(b.verdict, b.verdict) for b in backends],
        "mode": [(b.run.mode if b.run else "-", "") for b in backends],
        "final loss": [(f"{b.run.losses[-1]:.8g}" if b.run else "-", "") for b in backends],
    }
    measure = "R²" if result.problem.classes is None else "accuracy"
    for part in backends[0].scores:
        scores = [b.scores.get(part, math.nan) for b in backends]
        found[f"{part} {measure}"] = [("-" if math.isnan(s) else f"{s:.4f}", "") for s in scores]
    if len(backends) > 1:
        for quantity in QUANTITIES:
            found[quantity] = [_cell(b.checks.get(quantity)) for b in backends]
    return found


def _cell(check: Check | None) -> tuple[str, str]:
    if check is None:
        return "", ""
    if check.verdict == "inconclusive":
        return "not judged", check.verdict
    if check.error is None:
        return check.verdict, check.verdict
    sign = "<" if check.verdict == "agree" else ">"
    text = f"{check.error:.0e} {sign} {check.tolerance:.0e}" if check.error else "exact"
    return text, check.verdict


def page(found: Sequence[tuple[Dataset, Comparison]], standardized: bool) -> str:
    sections = [_section(data, result, standardized) for data, result in found]
    return render("compare.html", title="Comparison", sections=sections, legend=LEGEND)


def _section(data: Dataset, result: Comparison, standardized: bool) -> dict[str, object]:
    table = []
    for label, cells in rows(result).items():
        texts = {backend: text for backend, (text, _) in zip(result.backends, cells, strict=True)}
        table.append({"": label} | texts)
    drawn = {name: plots.svg(figure) for name, figure in figures(result, data.features).items()}
    summary = setting(result, standardized)
    return {"name": data.name, "result": result, "setting": summary, "rows": table, "plots": drawn}
