"""A comparison as a table of text, for the terminal and the page alike."""

import itertools
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from gradparity.comparing.figures import figures
from gradparity.comparing.result import QUANTITIES, Check, Comparison
from gradparity.pages import plots
from gradparity.pages.render import Marked, render
from gradparity.shared.data.dataset import Dataset
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.text import counted, listed
from gradparity.shared.types import Array

LEGEND = "Each check shows error < tolerance, for the entry nearest its tolerance."


@dataclass(frozen=True)
class Shown:
    """A comparison, and what it was run on."""

    data: Dataset
    result: Comparison
    held_out: dict[str, int]  # how many rows each part has


def setting(shown: Shown) -> str:
    """All that it takes to run the same again."""
    result = shown.result
    rows = f"{len(result.problem.X):,} rows"
    aside = [f"{count:,} for {part}" for part, count in shown.held_out.items()]
    if shown.data.dropped:
        aside.append(f"{shown.data.dropped:,} dropped for missing values")
    if aside:
        rows += f" (besides {listed(aside)})"
    batches = f" on batches of {result.batch_size}" if result.batch_size else ""
    run = [f"{counted(result.steps, 'step')} of {result.optimizer.described()}{batches}", result.dtype]
    if result.plan.seed:
        run.append(f"seed {result.plan.seed}")
    run += sorted({found.device for found in result.backends.values() if found.device} - {"cpu"})
    return f"{_model(result, rows)}; {', '.join(run)}"


def _model(result: Comparison, rows: str) -> str:
    problem = result.problem
    if isinstance(problem, UsersProblem):
        whose = "with no gradient of its own" if problem.own.gradient is None else "with its own gradient"
        about = f"{problem.own.name}, {whose}, {problem.size:,} parameters"
        return f"{about}, {rows}" if len(problem.X) > 1 else about
    name = problem.model
    if problem.hidden:
        name += f" (hidden {', '.join(map(str, problem.hidden))}; {problem.activation}; {problem.output} output)"
    d = problem.X.shape[1]
    parts = [name, rows, f"{d} {'raw' if problem.scales is None else 'standardised'} feature{'s' if d > 1 else ''}"]
    if problem.classes is not None:
        parts.append(f"{len(problem.classes)} classes")
    if problem.l2:
        parts.append(f"L2 {problem.l2:g}")
    if problem.reduction == "sum":
        parts.append("summed over rows")
    if not problem.intercept:
        parts.append("no intercept")
    return ", ".join(parts)


def rows(result: Comparison) -> dict[str, list[Marked]]:
    """For each row of the table, each backend's text, with the verdict that colours it."""
    backends = list(result.backends.values())
    found = {
        "verdict": [Marked(b.verdict, b.verdict) for b in backends],
        "mode": [Marked(b.run.mode if b.run else "-") for b in backends],
        "final loss": [Marked(_final_loss(b.curve, b.run is not None)) for b in backends],
    }
    for part in result.reference.scores:
        scores = [b.scores.get(part, math.nan) for b in backends]
        found[f"{part} {result.measure}"] = [Marked("-" if math.isnan(s) else f"{s:.4f}") for s in scores]
        baseline = result.baselines.get(part, math.nan)
        if not math.isnan(baseline):  # it is no backend's, so it stands once, under the reference's score
            found[f"{part} baseline"] = [Marked(f"{round(baseline, 4) + 0:.4f}")] + [Marked("")] * (len(backends) - 1)
    for quantity in QUANTITIES:
        if any(quantity in b.checks for b in backends):
            found[quantity] = [_cell(b.checks.get(quantity)) for b in backends]
    return found


def _final_loss(curve: Array, has_finished: bool) -> str:
    if not len(curve):
        return "-"
    return f"{curve[-1]:.8g}" if has_finished else "diverged"


def _cell(check: Check | None) -> Marked:
    if check is None:
        return Marked("")
    if check.verdict == "inconclusive":
        return Marked("not judged", check.verdict)
    if check.error is None:
        return Marked(check.verdict, check.verdict)
    sign = "<" if check.verdict == "agree" else ">"
    return Marked(f"{check.error:.0e} {sign} {check.tolerance:.0e}" if check.error else "exact", check.verdict)


def legend(found: Sequence[Shown]) -> str:
    lines = []
    if any(len(shown.result.backends) > 1 for shown in found):
        lines.append(LEGEND)
    if any(shown.result.baselines and shown.result.reference.scores for shown in found):
        lines.append("A baseline always guesses the commonest class, or the mean.")
    return " ".join(lines)


def page(found: Sequence[Shown]) -> str:
    return render("compare.html", title="Comparison", sections=list(map(_section, found)), legend=legend(found))


def _section(shown: Shown) -> dict[str, object]:
    data, result, cells = shown.data, shown.result, rows(shown.result)
    # Side by side, the results and the checks would be wider than a page.
    checks = {label: cells.pop(label) for label in QUANTITIES if label in cells}
    tables = [_by_backend(result, cells), _by_backend(result, checks)]
    drawn = figures(result, data.features, data.target, data.class_names)
    pictures = [(name, plots.svg(figure), figure.get_label()) for name, figure in drawn.items()]
    texts = {"setting": setting(shown), "messages": [part for text in result.messages for part in _parts(text)]}
    return {"data": data, "result": result, "tables": tables, "plots": pictures, **texts}


def _by_backend(result: Comparison, cells: dict[str, list[Marked]]) -> list[dict[str, str]]:
    """A line for each backend that has anything to show."""
    lines = {name: {label: row[i] for label, row in cells.items()} for i, name in enumerate(result.backends)}
    return [{"backend": name, **line} for name, line in lines.items() if any(line.values())]


def _parts(message: str) -> list[Marked]:
    """Its prose, and marked as code, the lines that a suggested fix takes out and puts in."""
    runs = itertools.groupby(message.split("\n"), key=lambda line: line.startswith(("    -", "    +")))
    return [Marked(textwrap.dedent("\n".join(lines)), "code" if is_code else "") for is_code, lines in runs]
