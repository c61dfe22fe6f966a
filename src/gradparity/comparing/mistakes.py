"""When a backend's gradient is wrong, ask the checker what the mistake is."""

import re

from gradparity.checking.check import check
from gradparity.shared.errors import InputError
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.trainer import Trainer
from gradparity.shared.types import Params


def diagnosis(problem: Problem, trainer: Trainer, params: Params) -> str:
    """The checker's summary, or "" if it has nothing to add."""
    objective = problem.kind.traceable(problem.X, problem.y, problem.l2, problem.reduction == "mean")
    try:
        report = check(objective, lambda params: trainer.loss_and_grad(params)[1], params)
    except InputError:
        return ""
    if report.verdict != "wrong":
        return ""
    return re.sub(r" \(\w*model\.py:\d+\)", "", report.summary)  # the lines are ours, not the backend's
