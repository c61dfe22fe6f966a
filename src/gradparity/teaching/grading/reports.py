"""From what one check found to a mark."""

import re
from collections import Counter

import numpy as np

from gradparity.checking.report import Report
from gradparity.shared import trees
from gradparity.shared.text import listed
from gradparity.teaching.grading.marks import Mark, doubt
from gradparity.teaching.grading.task import Task
from gradparity.teaching.grading.trial_data import Case

# How a wrong report says that the code may have been meant otherwise. A Hessian of zeros is no likely meaning.
OTHER_MEANING = re.compile(r"It would be right under another reading(?!.*derivative='(?!step))|It is right as long as")
FRAIL_FIX = "With other sizes or settings it was not"  # how a report says that its fix may hold only by chance
UNTRIED_FORMULA = re.compile(r" That is `[^`]*`\.")  # fitted to one case, where 2 / n may happen to equal reg
DIFFERENCES_ERROR = 1e-5  # finite differences are this close, and a slip in a formula seldom is


def left_out(results: list[object], task: Task, case: Case) -> Mark | None:
    """The mark for results that are shaped like some of the parameters, and are too few for them all."""
    wanted = [np.shape(leaf) for name in task.parameters for leaf in trees.leaves(case.values[name]).values()]
    given = [np.shape(leaf) for leaf in trees.leaves(tuple(results)).values()]
    is_whole = task.derivative == "gradient" and list(task.wrt) == task.parameters
    if not (is_whole and given and Counter(given) < Counter(wanted)):
        return None
    return Mark(
        "wrong", "missing", f"It returns only {len(given)} of the {len(wanted)} gradients for {listed(task.wrt)}."
    )


def from_report(report: Report) -> Mark:
    if report.verdict == "correct":
        return Mark("correct")
    if report.verdict == "inconclusive" or any(cause.blames_the_loss for cause in report.causes):
        return doubt(report.summary)
    line = next((cause.line for cause in report.causes if cause.line), "")
    for text in (report.summary, *report.notes):
        if OTHER_MEANING.search(text):
            return doubt(text, line)
    kind = report.causes[0].kind if report.causes else "unknown"
    errors = [error for by_oracle in report.errors.values() for error in by_oracle.values()]
    if kind in ("unknown", "entries", "statement") and all(error < DIFFERENCES_ERROR for error in errors) and errors:
        return doubt(f"It is off by only {max(errors):.0e}, as finite differences or rounded numbers would be.", line)
    message = UNTRIED_FORMULA.sub("", report.summary)
    changed = report.fix.changed if report.fix and FRAIL_FIX not in report.fix.outcome else ()
    new_lines = [f"`{each[1:].strip()}`" for each in changed if each.startswith("+")]
    if new_lines:
        message += f" Fix: {listed(new_lines)}"
    return Mark(report.verdict, kind, message, line)
