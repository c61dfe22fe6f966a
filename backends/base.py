"""Everything about training that is the same in every framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gradparity.shared.divergence import Watch
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.optimizers import Optimizer
from gradparity.shared.plan import Plan, Stage
from gradparity.shared.problem import Problem
from gradparity.shared.trainer import Run
from gradparity.shared.types import Array, Params, Tensor, Tensors
from gradparity.shared.updates import Memory, Update

DTYPES = ("float64", "float32")
MODES = ("eager", "compiled", "fused")

State: TypeAlias = tuple[Tensors, dict[str, Memory]]  # the parameters, and the optimiser's memory of each
Function: TypeAlias = Callable[..., Any]


def dtype_name(dtype: Any) -> str:
    """ "float64" or "float32", from the name or from NumPy's own type."""
    return one_of("dtype", np.dtype(dtype).name if isinstance(dtype, np.dtype | type) else dtype, DTYPES)


class BaseTrainer(ABC):
    """A `Trainer`, given a framework's statement of the model and its way to differentiate it."""

    name: ClassVar[str]
    modes: ClassVar[tuple[str, ...]] = ("eager",)

    def __init__(self, problem: Problem, dtype: str = "float64", mode: str | None = None, device: str = "cpu") -> None:
        if not isinstance(problem, Problem):
            raise InputError(f"problem must be a gp.Problem; got a {type(problem).__name__}.")
        if mode is not None and one_of("mode", mode, MODES) not in self.modes:
            raise InputError(f"The {self.name} backend has no {mode} mode. It has: {', '.join(self.modes)}.")
        if one_of("device", device, ("cpu", "cuda")) != "cpu" and device not in self.devices():
            raise InputError(f"device='cuda' needs a GPU, and the {self.name} backend finds none it can use.")
        self.problem, self.dtype, self.mode, self.device = problem, dtype_name(dtype), mode, device
        self._built: dict[Hashable, Function] = {}
        with self.scope():
            self.X, self.y = map(self.tensor, problem.arrays(self.dtype))

    # The model: each backend states it afresh, in its own idiom.

    @abstractmethod
    def logits(self, params: Tensors, X: Tensor) -> Tensor:
        """z = X @ W + b."""

    @abstractmethod
    def probabilities(self, z: Tensor) -> Tensor:
        """The sigmoid or the softmax of z."""

    @abstractmethod
    def objective(self, params: Tensors, X: Tensor, y: Tensor) -> Tensor:
        """The loss on these rows, with the penalty."""

    @abstractmethod
    def value_and_grad(self, params: Tensors, X: Tensor, y: Tensor) -> tuple[Tensor, Tensors]:
        """The objective and its gradient."""

    # The framework's machinery. These defaults suit NumPy.

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return ("cpu",)

    def scope(self) -> AbstractContextManager[Any]:
        """Settings that hold while we compute, and are put back afterwards."""
        return nullcontext()

    def tensor(self, array: Array) -> Tensor:
        return array

    def array(self, tensor: Tensor) -> Array:
        return np.array(tensor)

    def numbers(self, tensors: list[Tensor]) -> Array:
        return np.array(list(map(float, tensors)))

    def indices(self, rows: Array) -> Tensor:
        return self.tensor(rows)

    def batches(self, rows: list[Array]) -> Sequence[Tensor]:
        return list(map(self.indices, rows))

    def take(self, tensor: Tensor, rows: Tensor) -> Tensor:
        return tensor.take(rows, axis=0)

    def unpack(self, coefficients: Tensor) -> Sequence[Tensor]:
        return list(coefficients)

    def compile(self, function: Function, mode: str) -> Function:
        return function

    def loop(
        self,
        update: Update,
        state: State,
        table: Tensor,
        batches: Tensor,
        count: Tensor,
        X: Tensor,
        y: Tensor,
    ) -> tuple[State, Tensor]:
        """The first `count` steps of a stage as one program, for a backend with a fused mode."""
        raise InputError(f"The {self.name} backend has no fused mode.")

    def fastest_mode(self, plan: Plan | None) -> str:
        """The mode that finishes `plan` soonest, compilation included. None stands for one gradient."""
        return self.modes[0]

    # Training, written once.

    def step(self, update: Update, state: State, c: Tensor, rows: Tensor, X: Tensor, y: Tensor) -> tuple[State, Tensor]:
        """One step on these rows (None: all). The loss returned is the one before the step."""
        params, memory = state
        if rows is not None:
            X, y = self.take(X, rows), self.take(y, rows)
        loss, grads = self.value_and_grad(params, X, y)
        c = c if isinstance(c, list) else self.unpack(c)
        moved, remembered = {}, {}
        for name, w in params.items():
            moved[name], remembered[name] = update(w, grads[name], memory[name], c)
        return (moved, remembered), loss

    def advance(self, plan: Plan, mode: str, state: State, stage: Stage) -> tuple[State, Array]:
        """Run one stage: as a single program if fused, else a step at a time from Python."""
        update, _ = plan.optimizer.formula()
        if mode == "fused":
            padded = stage.padded(plan.stage_length)
            table, count = (
                self.tensor(padded.coefficients.astype(self.dtype)),
                self.indices(np.array(len(stage), np.int32)),
            )
            batches = None if padded.batches is None else self.indices(padded.batches)
            state, fused = self._in(mode, self.loop, update)(state, table, batches, count, self.X, self.y)
            return state, self.array(fused)[: len(stage)]
        step, losses = self._in(mode, self.step, update), []
        previous, c = None, None
        batches = [None] * len(stage) if stage.batches is None else self.batches(stage.rows())
        for numbers, rows in zip(stage.coefficients.tolist(), batches, strict=True):
            if numbers != previous:  # as tensors: a compiler would take Python's numbers for constants
                previous, c = numbers, self.tensor(np.array(numbers, self.dtype))
                c = list(self.unpack(c)) if mode == "eager" else c
            state, loss = step(state, c, rows, self.X, self.y)
            losses.append(loss)
        return state, self.numbers(losses)

    def _in(self, mode: str, method: Function, *fixed: Update) -> Function:
        """`method` as this mode runs it, built once so that a second fit does not compile again."""
        key = (mode, method.__name__, *fixed)
        if key not in self._built:
            function = partial(method, *fixed)
            self._built[key] = function if mode == "eager" else self.compile(function, mode)
        return self._built[key]

    def _tensors(self, params: Mapping[str, ArrayLike] | None) -> Tensors:
        return {name: self.tensor(w) for name, w in self.problem.checked_params(params, self.dtype).items()}

    def _start(self, plan: Plan, start: Params) -> State:
        _, fills = plan.optimizer.formula()
        memory = {name: tuple(self.tensor(np.full_like(w, fill)) for fill in fills) for name, w in start.items()}
        return {name: self.tensor(w) for name, w in start.items()}, memory

    def _loss(self, mode: str, params: Tensors) -> float:
        return float(self._in(mode, self.objective)(params, self.X, self.y))

    def _stepwise(self, plan: Plan, mode: str, start: Params, look: Callable[[Tensors], Any]) -> list[Any]:
        """The run again, pausing to `look` at the parameters at the start and after each step."""
        with self.scope():
            state = self._start(plan, start)
            seen = [look(state[0])]
            for stage in plan.stages(length=1):
                state, _ = self.advance(plan, mode, state, stage)
                seen.append(look(state[0]))
        return seen

    def path(self, plan: Plan, start: Params, look: Callable[[Params], Any]) -> list[Any]:
        """`look(params)` at the start and after each step."""
        mode, start = self.mode or self.fastest_mode(plan), self.problem.checked_params(start, self.dtype)
        return self._stepwise(plan, mode, start, lambda params: look({n: self.array(params[n]) for n in start}))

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
        start = self.problem.checked_params(params, self.dtype)
        mode, watch = self.mode or self.fastest_mode(plan), Watch(plan)
        with self.scope():
            state = self._start(plan, start)
            for stage in plan.stages(None if mode == "fused" else min(plan.stage_length, 256)):
                state, losses = self.advance(plan, mode, state, stage)
                watch.add(losses)
            watch.add(np.array([self._loss(mode, state[0])]))
            final = {name: self.array(state[0][name]) for name in start}

        def replayed() -> Array:
            return np.array(self._stepwise(plan, mode, start, partial(self._loss, mode)))

        return Run(final, watch.losses if plan.full_batch else replayed, watch.losses[:-1], mode)

    def loss(self, params: Mapping[str, ArrayLike]) -> float:
        """The objective on all rows."""
        with self.scope():
            return self._loss(self.mode or self.fastest_mode(None), self._tensors(params))

    def loss_and_grad(self, params: Mapping[str, ArrayLike]) -> tuple[float, Params]:
        """The objective on all rows, and its gradient shaped like `params`."""
        with self.scope():
            value_and_grad = self._in(self.mode or self.fastest_mode(None), self.value_and_grad)
            loss, grads = value_and_grad(self._tensors(params), self.X, self.y)
            return float(loss), {name: self.array(grads[name]) for name in self.problem.shapes}

    def _z(self, params: Mapping[str, ArrayLike], X: ArrayLike) -> Tensor:
        return self.logits(self._tensors(params), self.tensor(self.problem.checked_features(X, self.dtype)))

    def predict(self, params: Mapping[str, ArrayLike], X: ArrayLike) -> Array:
        """Values for the linear model; for a classifier, labels as `y` spelled them."""
        with self.scope():
            return self.problem.decide(self.array(self._z(params, X)))

    def predict_proba(self, params: Mapping[str, ArrayLike], X: ArrayLike) -> Array:
        """Each row's probability of each of `problem.classes`, shaped (n, classes)."""
        if self.problem.classes is None:
            raise InputError("The linear model has no probabilities. Use predict.")
        with self.scope():
            z = self._z(params, X)
            if self.problem.model == "softmax":
                return self.array(self.probabilities(z))
            return np.stack([self.array(self.probabilities(-z)), self.array(self.probabilities(z))], axis=1)
