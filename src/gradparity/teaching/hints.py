"""`gp.hint`: the verdict of `gp.check`, told a little at a time so that an exercise stays an exercise."""

import linecache
import os
import re
from typing import Any

from gradparity.checking.check import check
from gradparity.checking.report import Cause, Report
from gradparity.shared.errors import InputError, whole_number
from gradparity.shared.text import listed

LINE, FIX = 1, 3  # the first level and the last

# The checker's own messages give numbers and formulas away, so each kind of mistake has a sentence here with neither.
MISTAKES = {
    "factor": "It is off by a constant factor.",
    "penalty": "The slope of a penalty is missing, extra or wrongly scaled.",
    "path": "One term, or one step of the chain rule, is missing or wrongly scaled.",
    "transposed": "The numbers are right, but they are in the wrong places.",
    "shape": "It has the wrong shape. Write down the shape of each array on the way.",
    "entries": "Some entries are right and others are wrong. What sets those apart?",
    "missing": "It is None, or a placeholder.",
    "raises": "Your code raises an error at some points.",
    "broadcast": "The loss combines arrays whose shapes do not match, and NumPy stretches them.",
    "dtype": "It loses digits to its number type.",
    "subgradient": "At a kink, its slope is not between the slopes on the two sides.",
    "not finite": "A NaN or an infinity arises on the way.",
    "value": "The forward part does not compute the function.",
    "guard": "The loss has a small constant or a clip that matters too much to be ignored.",
}
ALL_ZERO = "It is zero, where the true one is not."
WRONG_SIGN = "It has the wrong sign."
NO_PATTERN = "No constant factor or single missing term explains the error. Work the chain rule through again."
# The one part of the checker's summary that is passed on. It says what a variable is for, and has no formula.
PURPOSE = re.compile(r"(`\w+` should be the slope of the loss with respect to `\w+`\.)")


def hint(loss: object, grad: object = None, /, *args: object, level: int = LINE, **kwargs: Any) -> Report:
    """`check`, for an exercise. The arguments and the verdict are the same, but a wrong report says less.

    Level 1 gives the faulty line, level 2 adds the kind of mistake, and level 3 is the whole report, with the fix.
    """
    __tracebackhide__ = True
    whole_number("level", level, least=LINE)
    if level > FIX:
        raise InputError(f"level must be 1 (the line), 2 (the cause) or 3 (the fix); got {level!r}.")
    report = check(loss, grad, *args, **kwargs)
    if report.ok or level == FIX:
        return report
    # A new report, so that the true gradient and the fix are in none of its fields.
    told = Report(report.verdict, reading=report.reading, derivative=report.derivative, wrt=report.wrt)
    if report.verdict == "inconclusive":
        told.summary = report.summary
        return told
    told.summary = _where(report.causes)
    if level == LINE:
        told.notes = ["Still stuck? Pass level=2 for the kind of mistake."]
    else:
        told.notes = _mistakes(report.causes) + PURPOSE.findall(report.summary)
        told.notes.append("Still stuck? Pass level=3 for the whole report, which may give the answer away.")
    return told


def _where(causes: list[Cause]) -> str:
    lines = dict.fromkeys(cause.line for cause in causes if cause.line)
    if lines:
        return f"Look first at {listed([_quoted(line) for line in lines])}."
    params = dict.fromkeys(cause.param for cause in causes if cause.param)
    if params:
        return f"No one line was found to blame. The mismatch is in the derivative for {listed(list(params))}."
    return "No one line was found to blame."


def _mistakes(causes: list[Cause]) -> list[str]:
    """One note for each mistake, however many parameters it spoils."""
    spoiled: dict[str, list[str]] = {}
    for cause in causes:
        params = spoiled.setdefault(_mistake(cause), [])
        if cause.param and cause.param not in params:
            params.append(cause.param)
    notes = []
    for mistake, params in spoiled.items():
        notes.append(f"The derivative for {listed(params)}: {mistake}" if params else mistake)
    return notes


def _mistake(cause: Cause) -> str:
    if cause.kind == "factor" and cause.factor == 0:
        mistake = ALL_ZERO
    elif cause.kind == "factor" and cause.factor == -1:
        mistake = WRONG_SIGN
    else:
        mistake = MISTAKES.get(cause.kind, NO_PATTERN)
    if cause.place:
        mistake += f" It has to do with {_quoted(cause.place)}."
    return mistake


def _quoted(place: str) -> str:
    """The code at file:line. A notebook's cell has a made-up file name, which alone would not lead anyone to it."""
    name, _, number = place.rpartition(":")
    # A place has no folder, but the checker has just read the file, so it is among those that Python remembers.
    paths = [path for path in list(linecache.cache) if os.path.basename(path) == name]
    texts = {linecache.getline(path, int(number)).strip() for path in paths}
    if len(texts) != 1 or "" in texts:
        return place
    return f"`{texts.pop()}` (line {number})"
