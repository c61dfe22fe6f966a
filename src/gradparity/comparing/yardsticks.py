"""Where to test a backend's gradient, and how far rounding alone may take it from the reference's.

For z = X @ W + b a formula gives that. For any other model it is measured, on the loss's trace.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gradparity.checking.objective import epsilon
from gradparity.checking.oracles.rounding import Rounding
from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.program import Node, Program, Values
from gradparity.shared.models import tolerances
from gradparity.shared.models.problem import Problem
from gradparity.shared.tracing.batches import Traces
from gradparity.shared.types import Array, Params

SAMPLES = 6  # of the rounding at one point
MARGINS = {"float64": 512, "float32": 32}  # times the rounding that was seen; float32 has too few digits for more


@dataclass(frozen=True)
class Allowance:
    loss: float
    grads: Params


class Yardstick(ABC):
    has_kinks = False

    def __init__(self, problem: Problem, dtype: str) -> None:
        self.problem, self.dtype = problem, dtype
        self.X, self.y = problem.arrays(dtype)
        self.eps = float(np.finfo(dtype).eps)
        self.floor = float(np.finfo(dtype).tiny) * len(self.X)  # frameworks may round less than this to 0

    @abstractmethod
    def points(self, start: Params, end: Params, rng: np.random.Generator) -> dict[str, Params]:
        """Random parameters, by their description. Zero hides many faults, such as a penalised intercept."""

    @abstractmethod
    def relative(self, name: str) -> float:
        """The relative error of a sum over the rows, for the loss or one parameter."""

    @abstractmethod
    def allowance(self, params: Params) -> Allowance:
        """For the objective on all rows, and each entry of its gradient."""

    @abstractmethod
    def one_rounding(self, params: Params, X: Array, y: Array) -> Params:
        """What it does to each entry of the gradient on this batch."""

    def kink_at(self, params: Params) -> Node | None:
        """A step of the loss that sits exactly on a kink there."""
        return None


def yardstick_for(problem: Problem, dtype: str) -> Yardstick:
    return Derived(problem, dtype) if problem.is_convex else Measured(problem, dtype)


def random_params(problem: Problem, size: float, rng: np.random.Generator) -> Params:
    """Parameters for which z is about `size` (times y's size, if linear), whatever the features' units."""

    def magnitude(values: Array) -> Array:
        mean = np.abs(values).mean(axis=0, dtype=float)
        return np.where(mean > 0, mean, 1.0)

    unit = size * (magnitude(problem.y) if problem.classes is None else np.ones(problem.shapes["W"][1:]))
    units = {"W": np.multiply.outer(1 / magnitude(problem.X), unit) / np.sqrt(problem.X.shape[1]), "b": unit}
    return {name: units[name] * rng.standard_normal(shape) for name, shape in problem.shapes.items()}


class Derived(Yardstick):
    def __init__(self, problem: Problem, dtype: str) -> None:
        super().__init__(problem, dtype)
        self.roundings = tolerances.roundings(problem, dtype)

    def points(self, start: Params, end: Params, rng: np.random.Generator) -> dict[str, Params]:
        return {f"a random point of size {size:g}": random_params(self.problem, size, rng) for size in (0.1, 1, 10)}

    def relative(self, name: str) -> float:
        return self.roundings[name]

    def allowance(self, params: Params) -> Allowance:
        scales = tolerances.scales(self.problem, params, self.X, self.y)
        grads = {name: self.roundings[name] * scale + self.floor for name, scale in scales.grads.items()}
        return Allowance(self.roundings["loss"] * scales.loss + self.floor, grads)

    def one_rounding(self, params: Params, X: Array, y: Array) -> Params:
        return {name: self.eps * scale for name, scale in tolerances.scales(self.problem, params, X, y).grads.items()}


class Measured(Yardstick):
    def __init__(self, problem: Problem, dtype: str) -> None:
        super().__init__(problem, dtype)
        self.traces, self.rounding = Traces(problem, dtype), Rounding(np.random.default_rng(0))
        program = self.traces.program(self.traces.start, (self.X, self.y))
        self.has_kinks = bool(program.branches) or any(node.op.kink for node in program.varying)
        # The user's code may pass through a narrower float, where a framework's replay of it does not.
        self.eps = max(self.eps, *(epsilon(node.value.dtype) for node in program.varying if node.active))

    def _forward(self, params: Params, X: Array, y: Array) -> tuple[Program, Values]:
        program = self.traces.program(params, (X, y))
        return program, program.run(list(params.values()))

    def points(self, start: Params, end: Params, rng: np.random.Generator) -> dict[str, Params]:
        units = {name: _typical(start[name]) + _typical(end[name] - start[name]) or 0.1 for name in start}
        found = {}
        for size in (0.1, 0.5, 1):
            moves = {name: size * units[name] * rng.standard_normal(w.shape) for name, w in start.items()}
            for shrink in 4.0 ** -np.arange(10):
                point = {name: np.array(w + shrink * moves[name], w.dtype) for name, w in start.items()}
                if self._is_ordinary(point):
                    found[f"a random point {size * shrink:.2g} of the parameters' size from the start"] = point
                    break
        return found

    def _is_ordinary(self, params: Params) -> bool:
        """Inside the loss's domain, and so far from overflow that any right formula for the gradient is finite."""
        try:
            program, values = self._forward(params, self.X, self.y)
            gradient = reverse.gradient(program, values)
        except (ValueError, ArithmeticError):  # which include the user's own errors, and a matrix with no factor
            return False
        sizes = [np.abs(values[node]) for node in program.varying if node.active]
        largest = max(size[np.isfinite(size)].max(initial=0) for size in sizes)  # a mask may be -inf
        is_finite = np.isfinite(values[program.output]).all() and np.isfinite(gradient).all()
        return bool(is_finite and largest < np.cbrt(np.finfo(self.dtype).max))

    def relative(self, name: str) -> float:
        return tolerances.rounding(self.dtype, len(self.X), repeats=len(self.X))

    def allowance(self, params: Params) -> Allowance:
        program, values = self._forward(params, self.X, self.y)
        # A value that is off by eps moves the loss by eps times the value times its adjoint.
        adjoints = reverse.adjoints(program, values, keep=True)
        effects = [np.nansum(np.abs(g * values[node])) for node, g in adjoints.items()]
        units = self.eps / np.finfo(self.dtype).eps
        loss = units * self.relative("loss") * float(np.linalg.norm(effects)) + self.floor
        gradient = self.problem.from_vector(reverse.gradient(program, values))
        grads = {}
        for name, spread in self._spread(program, values, SAMPLES).items():
            size = np.abs(gradient[name])
            own = MARGINS[self.dtype] * (spread + self.eps * size)
            # Another formula for a saturated unit's slope rounds like the larger entries beside it.
            grads[name] = own + 16 * self.eps * size.max() + self.floor
        return Allowance(loss, grads)

    def one_rounding(self, params: Params, X: Array, y: Array) -> Params:
        return self._spread(*self._forward(params, X, y), samples=1)

    def _spread(self, program: Program, values: Values, samples: int) -> Params:
        gradient = reverse.gradient(program, values)
        return self.problem.from_vector(self.rounding.spread(program, values, gradient, self.eps, samples))

    def kink_at(self, params: Params) -> Node | None:
        program, values = self._forward(params, self.X, self.y)
        return next(program.kinks(values), None)


def _typical(w: Array) -> float:
    return float(np.sqrt(np.mean(np.square(w, dtype=float))))
