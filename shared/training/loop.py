"""Gradient descent, written once: for any objective, in any framework, in any mode."""

import copy
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Self, TypeVar

import numpy as np

from gradparity.shared.training.adapter import Adapter
from gradparity.shared.training.divergence import Watch
from gradparity.shared.training.plan import Plan, Stage
from gradparity.shared.training.trainer import Run
from gradparity.shared.training.updates import State, Update
from gradparity.shared.types import Array, Function, Params, Tensor, Tensors

Seen = TypeVar("Seen")
STEPS_BETWEEN_CHECKS = 256  # for divergence, when Python takes each step


class Loop:
    """`objective(params, *data)` gives the loss, and `gradient(params, *data)` the loss and its gradient.

    `data` holds tensors with a row for each example. NumPy arrays go in and come out of the public methods.
    """

    def __init__(self, adapter: Adapter, objective: Function, gradient: Function, data: Sequence[Tensor]) -> None:
        self.adapter, self.objective, self.gradient, self.data = adapter, objective, gradient, data
        self._built: dict[Hashable, Function] = {}

    def on(self, data: Sequence[Tensor]) -> Self:
        """The same loop on other data, with all that it has compiled."""
        other = copy.copy(self)
        other.data = data
        return other

    def step(self, update: Update, state: State, c: Tensor, rows: Tensor, *data: Tensor) -> tuple[State, Tensor]:
        """One step with the coefficients `c`, on these rows (None: all). The loss is the one before the step."""
        params, memory = state
        batch = data if rows is None else [self.adapter.take(part, rows) for part in data]
        loss, grads = self.gradient(params, *batch)
        if not isinstance(c, list):
            c = self.adapter.unpack(c)
        moved, remembered = {}, {}
        for name, w in params.items():
            moved[name], remembered[name] = update(w, grads[name], memory[name], c)
        return (moved, remembered), loss

    def advance(self, plan: Plan, mode: str, state: State, stage: Stage) -> tuple[State, Array]:
        """Run one stage: as a single program if fused, else a step at a time from Python."""
        adapter = self.adapter
        update, _ = plan.optimizer.formula()
        if mode == "fused":
            padded = stage.padded(plan.stage_length)
            table = adapter.tensor(padded.coefficients.astype(adapter.dtype))
            batches = None if padded.batches is None else adapter.indices(padded.batches)
            count = adapter.indices(np.array(len(stage), np.int32))
            repeat = self._in(mode, partial(self._repeat, update), "repeat", update, plan.batch_size)
            state, curve = repeat(state, table, batches, count, *self.data)
            return state, adapter.array(curve)[: len(stage)]
        step = self._in(mode, partial(self.step, update), "step", update, plan.batch_size)
        batches = [None] * len(stage) if stage.batches is None else adapter.batches(stage.rows())
        losses, previous, c = [], None, None
        for numbers, rows in zip(stage.coefficients.tolist(), batches, strict=True):
            if numbers != previous:  # as tensors: a compiler would take Python's numbers for constants
                previous, c = numbers, adapter.tensor(np.array(numbers, adapter.dtype))
                if mode == "eager":
                    c = adapter.unpack(c)
            state, loss = step(state, c, rows, *self.data)
            losses.append(loss)
        return state, adapter.numbers(losses)

    def fit(self, plan: Plan, mode: str, start: Params) -> Run:
        watch = Watch(plan)
        length = None if mode == "fused" else min(plan.stage_length, STEPS_BETWEEN_CHECKS)
        with self.adapter.scope():
            state = self.begin(plan, start)
            for stage in plan.stages(length):
                state, losses = self.advance(plan, mode, state, stage)
                watch.add(losses)
            params, _ = state
            watch.add(np.array([self._loss(mode, params)]))
            final = self._arrays(params, start)

        def replayed() -> Array:
            return np.array(self._stepwise(plan, mode, start, partial(self._loss, mode)))

        return Run(final, watch.losses if plan.full_batch else replayed, watch.losses[:-1], mode)

    def path(self, plan: Plan, mode: str, start: Params, look: Callable[[Params], Seen]) -> list[Seen]:
        """`look(params)` at the start and after each step."""
        return self._stepwise(plan, mode, start, lambda params: look(self._arrays(params, start)))

    def loss(self, mode: str, params: Params) -> float:
        with self.adapter.scope():
            return self._loss(mode, self.tensors(params))

    def loss_and_grad(self, mode: str, params: Params) -> tuple[float, Params]:
        with self.adapter.scope():
            loss, grads = self._in(mode, self.gradient, "gradient")(self.tensors(params), *self.data)
            return float(loss), self._arrays(grads, params)

    def begin(self, plan: Plan, start: Params) -> State:
        _, fills = plan.optimizer.formula()
        memory = {}
        for name, w in start.items():
            memory[name] = tuple(self.adapter.tensor(np.full_like(w, fill)) for fill in fills)
        return self.tensors(start), memory

    def tensors(self, params: Params) -> Tensors:
        return {name: self.adapter.tensor(w) for name, w in params.items()}

    def _arrays(self, tensors: Tensors, order: Params) -> Params:
        """In the order of the user's own dict, since a framework may sort the keys."""
        return {name: self.adapter.array(tensors[name]) for name in order}

    def _repeat(self, update: Update, *args: Tensor) -> tuple[State, Tensor]:
        return self.adapter.repeat(partial(self.step, update), *args)

    def _in(self, mode: str, function: Function, *key: Hashable) -> Function:
        """`function` as this mode runs it, built once for each key so that a second fit does not compile again.

        Each batch size has a key of its own, as torch compiles one function for only a few shapes.
        """
        if mode == "eager":
            return function
        if (mode, key) not in self._built:
            self._built[mode, key] = self.adapter.compile(function, mode)
        return self._built[mode, key]

    def _loss(self, mode: str, params: Tensors) -> float:
        return float(self._in(mode, self.objective, "objective")(params, *self.data))

    def _stepwise(self, plan: Plan, mode: str, start: Params, look: Callable[[Tensors], Seen]) -> list[Seen]:
        with self.adapter.scope():
            state = self.begin(plan, start)
            seen = [look(state[0])]
            for stage in plan.stages(length=1):
                state, _ = self.advance(plan, mode, state, stage)
                seen.append(look(state[0]))
        return seen
