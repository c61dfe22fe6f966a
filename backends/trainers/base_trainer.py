"""The `Trainer` that every built-in backend is: it checks the user's input, and hands it to the loop."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradparity.shared.errors import DivergenceError, InputError, UnsupportedError, one_of
from gradparity.shared.failures import Result
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.text import listed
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
    network_type: ClassVar[type[Lesson]]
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
        self.loop = self._new_loop()

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return cls.adapter_type.devices()

    def device_name(self) -> str:
        return self._adapter.device_name()

    @cached_property
    def _lesson(self) -> Lesson:
        return (self.network_type if self.problem.hidden else self.lesson_type)(self.problem)

    def _new_loop(self) -> Loop:
        if isinstance(self.problem, UsersProblem):
            from gradparity.backends.replay.replay_loop import ReplayLoop  # the tracer takes a while to import

            return ReplayLoop(self._adapter, self.name, self.problem, self.mode)
        with self._adapter.scope():
            data = [self._adapter.tensor(part) for part in self.problem.arrays(self.dtype)]
        return Loop(self._adapter, self._lesson.objective, self._lesson.gradient, data)

    def _in_its_mode(self, plan: Plan | None, work: Callable[[str], Result]) -> Result:
        """With no mode asked for, it is the fastest that can run the model."""
        mode = self.mode or self._adapter.fastest_mode(plan)
        try:
            return work(mode)
        except UnsupportedError:
            if self.mode or mode == self.modes[0]:
                raise
        return work(self.modes[0])

    def fit(
        self,
        optimizer: Optimizer,
        steps: int = 100,
        params: Any = None,
        batch_size: int | None = None,
        seed: int = 0,
    ) -> Run:
        """Take `steps` steps from `params` (None: the start). `seed` orders the mini-batches, and seeds a network."""
        plan = Plan(self.problem, optimizer, steps, batch_size, seed)
        start = self.problem.checked_params(params, self.dtype, seed)
        try:
            run = self._in_its_mode(plan, lambda mode: self.loop.fit(plan, mode, start))
        except DivergenceError as error:
            if error.step == 1:
                self.require_a_slope(start)
            raise
        run.params = self.problem.as_given(run.params)
        return run

    def require_a_slope(self, start: Params) -> None:
        """Without one, no rate would help."""
        loss, grads = self._in_its_mode(None, lambda mode: self.loop.loss_and_grad(mode, start))
        lacking = [name for name, g in grads.items() if np.isnan(g).any()]
        if lacking and np.isfinite(loss):
            raise InputError(
                f"The gradient for {listed(lacking)} is NaN at the start, as that of a norm is at 0. Start elsewhere."
            )

    def path(self, plan: Plan, start: Params, look: Callable[[Params], Array]) -> Array:
        """A row for `look(params)` at the start and after each step."""
        start = self.problem.checked_params(start, self.dtype)
        return np.array(self._in_its_mode(plan, lambda mode: self.loop.path(plan, mode, start, look)))

    def loss(self, params: Any) -> float:
        """The objective on all rows."""
        point = self.problem.checked_params(params, self.dtype)
        return self._in_its_mode(None, lambda mode: self.loop.loss(mode, point))

    def loss_and_grad(self, params: Any) -> tuple[float, Params]:
        """The objective on all rows, and its gradient shaped like `params`."""
        point = self.problem.checked_params(params, self.dtype)
        loss, grads = self._in_its_mode(None, lambda mode: self.loop.loss_and_grad(mode, point))
        return loss, self.problem.as_given(grads)

    def logits(self, params: Mapping[str, ArrayLike], X: ArrayLike) -> Array:
        """Each row's z."""
        weights = self.problem.checked_params(params, self.dtype)
        rows = self.problem.checked_features(X, self.dtype)
        with self._adapter.scope():
            return self._adapter.array(self._lesson.logits(self.loop.tensors(weights), self._adapter.tensor(rows)))

    def predict(self, params: Mapping[str, ArrayLike], X: ArrayLike) -> Array:
        """Values for the linear model; for a classifier, labels as `y` spelled them."""
        return self.problem.decide(self.logits(params, X))

    def predict_proba(self, params: Mapping[str, ArrayLike], X: ArrayLike) -> Array:
        """Each row's probability of each of `problem.classes`, shaped (n, classes)."""
        with np.errstate(all="ignore"):  # a probability may underflow to 0
            z = self.logits(params, X)
            return self.problem.kind.probabilities(z)
