"""When a backend's gradient is wrong, ask the checker what the mistake is."""

import re
from typing import Any

import numpy as np

from gradparity.checking.check import check
from gradparity.shared.errors import InputError
from gradparity.shared.problem import Problem
from gradparity.shared.trainer import Trainer
from gradparity.shared.types import Params


def objective_of(problem: Problem) -> Any:
    """The objective as plain NumPy, which the checker can trace and quote."""
    from scipy.special import logsumexp

    X, y, l2, model, mean = problem.X, problem.y, problem.l2, problem.model, problem.reduction == "mean"

    def objective(params: Params) -> Any:
        z = X @ params["W"] + params.get("b", 0)
        if model == "linear":
            losses = np.sum(((z - y) ** 2).reshape(len(X), -1), axis=1)
        elif model == "logistic":
            losses = np.logaddexp(0, z) - y * z
        else:
            losses = logsumexp(z, axis=1) - z[np.arange(len(X)), y]
        return (np.mean(losses) if mean else np.sum(losses)) + l2 / 2 * np.sum(params["W"] ** 2)

    return objective


def diagnosis(problem: Problem, trainer: Trainer, params: Params) -> str:
    """The checker's summary, or "" if it has nothing to add."""
    try:
        report = check(objective_of(problem), lambda params: trainer.loss_and_grad(params)[1], params)
    except InputError:
        return ""
    return re.sub(r" \(mistakes.py:\d+\)", "", report.summary) if report.verdict == "wrong" else ""
