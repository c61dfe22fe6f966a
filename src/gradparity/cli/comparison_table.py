"""Comparisons as one table in the terminal."""

import math
from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

import gradparity as gp
from gradparity.cli import terminal
from gradparity.comparing.result import QUANTITIES, Check, worst
from gradparity.shared.text import printable


def show(found: Sequence[tuple[gp.Dataset, gp.Comparison]], standardized: bool) -> None:
    out = terminal.console()
    table = Table("", *found[0][1].backends, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        column.overflow = "fold"
    for dataset, result in found:
        out.print(printable(_setting(dataset, result, standardized)))
        backends = result.backends.values()
        verdicts = [terminal.coloured(b.verdict, b.verdict) for b in backends]
        table.add_row(Text(printable(dataset.name), style="bold"), *verdicts)
        table.add_row(" mode", *(b.run.mode if b.run else "-" for b in backends))
        table.add_row(" final loss", *(f"{b.run.losses[-1]:.8g}" if b.run else "-" for b in backends))
        metric = "R²" if result.problem.classes is None else "accuracy"
        for part in next(iter(backends)).scores:
            scores = [b.scores.get(part, math.nan) for b in backends]
            table.add_row(f" {part} {metric}", *("-" if math.isnan(s) else f"{s:.4f}" for s in scores))
        for quantity in QUANTITIES if len(backends) > 1 else ():
            table.add_row(f" {quantity}", *(_cell(b.checks.get(quantity)) for b in backends))
        table.add_section()
    out.print(table)
    if len(table.columns) > 2:
        out.print("Each check shows error < tolerance, for the entry nearest its tolerance.")
    for dataset, result in found:
        for message in result.messages:
            out.print(printable(f"{dataset.name}: {message}"), soft_wrap=True)
    verdict = worst(result.verdict for _, result in found)
    out.print(terminal.coloured(verdict.upper(), verdict))


def _setting(dataset: gp.Dataset, result: gp.Comparison, standardized: bool) -> str:
    problem = result.problem
    n, d = problem.X.shape
    classes = "" if problem.classes is None else f", {len(problem.classes)} classes"
    scaling = "standardised" if standardized else "raw"
    batches = f" on batches of {result.batch_size}" if result.batch_size else ""
    return (
        f"{dataset.name}: {problem.model}, {n:,} rows, {d} {scaling} features{classes}; "
        f"{result.steps} {type(result.optimizer).__name__} steps{batches} "
        f"at rate {result.optimizer.lr:.3g}, {result.dtype}"
    )


def _cell(check: Check | None) -> Text:
    if check is None:
        return Text("")
    if check.verdict == "inconclusive":
        return terminal.coloured("not judged", check.verdict)
    if check.error is None:
        return terminal.coloured(check.verdict, check.verdict)
    sign = "<" if check.verdict == "agree" else ">"
    return terminal.coloured(
        f"{check.error:.0e} {sign} {check.tolerance:.0e}" if check.error else "exact", check.verdict
    )
