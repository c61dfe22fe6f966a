"""What a comparison found."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.text import plain, printable
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Run
from gradparity.shared.types import Array, Params

QUANTITIES = ("loss", "gradients", "loss curve", "parameters", "predictions")


def worst(verdicts: Iterable[str]) -> str:
    """The gravest of the verdicts. Having none proves nothing, so that is inconclusive."""
    return min(verdicts, key=("disagree", "inconclusive", "agree").index, default="inconclusive")


@dataclass(frozen=True)
class Check:
    """One quantity against the reference, at the entry whose absolute error is nearest its tolerance."""

    verdict: str
    error: float | None = None
    tolerance: float | None = None
    entry: str | None = None
    step: int | None = None
    message: str = ""


@dataclass
class BackendResult:
    """One backend's checks (by name, see QUANTITIES), its run, and its accuracy or R² on each part."""

    checks: dict[str, Check] = field(default_factory=dict)
    run: Run | None = None
    scores: dict[str, float] = field(default_factory=dict)
    is_reference: bool = False
    diagnosis: str = ""  # the checker's, if the gradients disagree
    curve: Array = field(default_factory=lambda: np.empty(0))  # the loss at each step, as far as the run got
    device: str | None = "cpu"  # or a GPU's model; None if the backend does not say

    @property
    def has_failed(self) -> bool:
        return any(check.verdict == "disagree" for check in self.checks.values())

    @property
    def verdict(self) -> str:
        return "reference" if self.is_reference else worst(check.verdict for check in self.checks.values())

    def to_dict(self, problem: Problem) -> dict[str, Any]:
        params = problem.by_name(self.run.params) if self.run else None
        fits = isinstance(params, dict) and {name: np.shape(w) for name, w in params.items()} == problem.shapes
        return {
            "verdict": self.verdict,
            "mode": self.run.mode if self.run else None,
            "final_loss": self.run.losses[-1] if self.run else None,
            "device": self.device,
            "params": params,
            "params_in_data_units": problem.in_data_units(params) if params and fits else None,
            "scores": self.scores,
            "diagnosis": self.diagnosis,
            "checks": {name: asdict(check) for name, check in self.checks.items()},
        }


@dataclass(repr=False)
class Comparison:
    """`verdict` is "agree" only if at least one backend was held against the reference and all checks passed."""

    plan: Plan
    start: Params
    dtype: str
    backends: dict[str, BackendResult]
    notes: list[str]
    curve_tolerance: Array  # for each step up to any onset of chaos
    baselines: dict[str, float] = field(default_factory=dict)  # each part's score for a guess that ignores X

    def __post_init__(self) -> None:
        plan = self.plan
        self.problem, self.optimizer, self.steps = plan.problem, plan.optimizer, plan.steps
        self.batch_size = None if plan.full_batch else plan.batch_size

    @property
    def verdict(self) -> str:
        return worst(result.verdict for result in self.backends.values() if not result.is_reference)

    @property
    def reference(self) -> BackendResult:
        return next(iter(self.backends.values()))

    @property
    def measure(self) -> str:
        """What the scores are."""
        if isinstance(self.problem, UsersProblem):
            return "loss"
        return "R²" if self.problem.classes is None else "accuracy"

    @cached_property
    def remarks(self) -> list[str]:
        """On the fit, which the verdict says nothing about."""
        from gradparity.comparing.progress_made import remarks  # which imports this file

        return remarks(self)

    @property
    def messages(self) -> list[str]:
        """Each mismatch, then the reasons for anything left unjudged."""
        lines = [f"{name}, the mistake: {b.diagnosis}" for name, b in self.backends.items() if b.diagnosis]
        for name, b in self.backends.items():
            lines += [f"{name}, {quantity}: {check.message}" for quantity, check in b.checks.items() if check.message]
        return lines + self.notes

    def to_dict(self) -> dict[str, Any]:
        """The comparison in strict JSON's types."""
        problem = self.problem
        document = {
            "model": problem.model,
            "rows": problem.X.shape[0],
            "features": problem.X[0].size,
            "means": problem.means,
            "scales": problem.scales,
            "hidden": problem.hidden,
            "activation": problem.activation if problem.hidden else None,
            "classes": problem.classes,
            "l2": problem.l2,
            "reduction": problem.reduction,
            "dtype": self.dtype,
            "optimizer": repr(self.optimizer),
            "lr": self.optimizer.lr,
            "steps": self.steps,
            "batch_size": self.batch_size,
            "verdict": self.verdict,
            "messages": self.messages,
            "remarks": self.remarks,
            "baselines": self.baselines,
            "backends": {name: result.to_dict(problem) for name, result in self.backends.items()},
        }
        return dict(plain(document))

    def __repr__(self) -> str:
        each = ", ".join(f"{name}: {result.verdict}" for name, result in self.backends.items())
        return printable("\n  ".join([f"{self.verdict.upper()}  {each}", *self.messages, *self.remarks]))
