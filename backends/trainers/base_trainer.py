"""The `Trainer` that every built-in backend is: it checks the user's input, and hands it to the loop."""

from collections.abc import Callable, Mapping
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradparity.shared.errors import InputError, one_of
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.adapter import DTYPES, MODES, Adapter
from gradparity.shared.training.loop import Loop
from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Run
from gradparity.shared.types import Array, Params, Tensor, Tensors


class Lesson(Protocol):
    """The model, in one framework's own idiom."""

    def __init__(self, problem: Problem) -> None: ...

    def logits(self, params: Tensors, X: Tensor) -> Tensor: ...

    def objective(self, params: Tensors, X: Tensor, y: Tensor) -> Tensor: ...

    def gradient(self, params: Tensors, X: Tensor, y: Tensor) -> tuple[Tensor, Tensors]: ...


def dtype_name(dtype: DTypeLike) -> str:
    """One of DTYPES, from the name or from NumPy's own type."""
    return one_of("dtype", np.dtype(dtype).name if isinstance(dtype, np.dtype | type) else dtype, DTYPES)


class BaseTrainer:
    name: ClassVar[str]
    lesson_type: ClassVar[type[Lesson]]
    adapter_type: ClassVar[type[Adapter]] = Adapter
    modes: ClassVar[tuple[str, ...]] = Adapter.modes

    def __init__(self, problem: Problem, dtype: str = "float64", mode: str | None = None, device: str = "cpu") -> None:
        if not isinstance(problem, Problem):
            raise InputError(f"problem must be a gp.Problem; got a {type(problem).__name__}.")
        if mode is not None and one_of("mode", mode, MODES) not in self.modes:
            raise InputError(f"The {self.name} backend has no {mode} mode. It has: {', '.join(self.modes)}.")
        if one_of("device", device, ("cpu", "cuda")) != "cpu" and device not in self.devices():
            raise InputError(f"device='cuda' needs a GPU, and the {self.name} backend finds none it can use.")
        self.problem, self.dtype, self.mode, self.device = problem, dtype_name(dtype), mode, device
        self._adapter = self.adapter_type(self.dtype, device)
        self._lesson = self.lesson_type(problem)
        with self._adapter.scope():
            self.X, self.y = map(self._adapter.tensor, problem.arrays(self.dtype))
        self._loop = self._new_loop()

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return cls.adapter_type.devices()

    def _new_loop(self) -> Loop:
        return Loop(self._adapter, self._lesson.objective, self._lesson.gradient, (self.X, self.y))

    def _mode_for(self, plan: Plan | None) -> str:
        return self.mode or self._adapter.fastest_mode(plan)

    def fit(
        self,
        optimizer: Optimizer,
        steps: int = 100,
        params: Mapping[str, ArrayLike] | None = None,
        batch_size: int | None = None,
        seed: int = 0,
    ) -> Run:
        """Take `steps` steps from `params` (None: zeros). `seed` orders the mini-batches."""
        plan = Plan(self.problem, optimizer, steps, batch_size, seed)
        return self._loop.fit(plan, self._mode_for(plan), self.problem.checked_params(params, self.dtype))

    def path(self, plan: Plan, start: Params, look: Callable[[Params], Array]) -> Array:
        """A row for `look(params)` at the start and after each step."""
        start = self.problem.checked_params(start, self.dtype)
        return np.array(self._loop.path(plan, self._mode_for(plan), start, look))

    def loss(self, params: Mapping[str, ArrayLike]) -> float:
        """The objective on all rows."""
        return self._loop.loss(self._mode_for(None), self.problem.checked_params(params, self.dtype))

    def loss_and_grad(self, params: Mapping[str, ArrayLike]) -> tuple[float, Params]:
        """The objective on all rows, and its gradient shaped like `params`."""
        return self._loop.loss_and_grad(self._mode_for(None), self.problem.checked_params(params, self.dtype))

    def logits(self, params: Mapping[str, ArrayLike], X: ArrayLike) -> Array:
        """z = X @ W + b."""
        weights = self.problem.checked_params(params, self.dtype)
        rows = self.problem.checked_features(X, self.dtype)
        with self._adapter.scope():
            return self._adapter.array(self._lesson.logits(self._loop.tensors(weights), self._adapter.tensor(rows)))

    def predict(self, params: Mapping[str, ArrayLike], X: ArrayLike) -> Array:
        """Values for the linear model; for a classifier, labels as `y` spelled them."""
        return self.problem.decide(self.logits(params, X))

    def predict_proba(self, params: Mapping[str, ArrayLike], X: ArrayLike) -> Array:
        """Each row's probability of each of `problem.classes`, shaped (n, classes)."""
        with np.errstate(all="ignore"):  # a probability may underflow to 0
            return self.problem.kind.probabilities(self.logits(params, X))
