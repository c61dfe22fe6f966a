"""A user's own model in NumPy: their loss, and their gradient or else our reverse pass over its trace."""

import copy

import numpy as np

from gradparity.shared.autodiff import reverse
from gradparity.shared.errors import UnsupportedError
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.tracing.batches import Traces
from gradparity.shared.types import Array, Params


class UsersNumpy:
    """It holds the trace against the loss itself at calls 1, 2, 4, 8 and so on, or if `is_wary` at every call."""

    def __init__(self, problem: UsersProblem, dtype: str, is_wary: bool = False) -> None:
        self.problem, self.traces, self.is_wary = problem, Traces(problem, dtype), is_wary
        self._calls = 0

    def objective(self, params: Params, X: Array, y: Array) -> float:
        return self.problem.loss(params, X, y) if _are_finite(params) else np.nan

    def gradient(self, params: Params, X: Array, y: Array) -> tuple[float, Params]:
        if not _are_finite(params):  # the run has diverged, and `fit` will say so
            return np.nan, {name: np.full_like(w, np.nan) for name, w in params.items()}
        if self.problem.own.gradient is not None:
            return self.problem.loss(params, X, y), self.problem.hand_gradient(params, X, y)
        program = self.traces.program(params, (X, y))
        try:
            values = program.run(list(params.values()))
            adjoints = reverse.adjoints(program, values)
        except np.linalg.LinAlgError:  # outside the loss's domain, where a framework gives NaN
            return np.nan, {name: np.full_like(w, np.nan) for name, w in params.items()}
        self._calls += 1
        if self.is_wary or self._calls.bit_count() == 1:
            self.traces.require_current(program, values, params, (X, y))
        grads = {}
        for node, (name, w) in zip(program.params, params.items(), strict=True):
            grads[name] = np.array(adjoints[node], w.dtype) if node in adjoints else np.zeros_like(w)
        return float(np.sum(values[program.output])), grads


def by_its_trace(problem: Problem) -> Problem:
    """The same problem, less any gradient that the user gave."""
    if not isinstance(problem, UsersProblem):
        return problem
    bare = copy.copy(problem)
    bare.own = copy.copy(problem.own)
    bare.own.gradient = None
    return bare


def traced_if_possible(problem: Problem) -> Problem:
    if isinstance(problem, UsersProblem) and problem.own.gradient is not None:
        try:
            Traces(problem, "float64").of(problem.arrays("float64"))
        except UnsupportedError:
            return problem
    return by_its_trace(problem)


def _are_finite(params: Params) -> bool:
    return all(np.isfinite(w).all() for w in params.values())
