"""One contender's work on one workload, inside its worker. Every call returns NumPy, so it has really finished."""

import importlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from gradparity.backends import registry
from gradparity.backends.replay.base_replay import replay
from gradparity.benchmarks.cases.workloads import Contender, Workload
from gradparity.checking.oracles.exact import unflatten
from gradparity.checking.reading import reading
from gradparity.checking.second_order import subject_of
from gradparity.shared.errors import InputError
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Run
from gradparity.shared.types import Array, Function, Params
from gradparity.usercode.inference import scripts

# A job has `first_call()`, all that precedes its first result, and `task(metric, n)`: n of what the metric
# measures, or None if the contender has no such thing.
Task = Callable[[], object]


def load(contender: Contender, workload: Workload) -> Any:
    """Import the contender's framework."""
    if contender.peer:
        return importlib.import_module(f"gradparity.benchmarks.peers.{contender.backend}_loop")
    if workload.model == "loss":
        return None if contender.backend == "yours" else registry.load(contender.backend, registry.FRAMEWORKS)
    return registry.trainer_class(contender.backend)


def _repeat(call: Task, n: int) -> Task:
    def run() -> None:
        for _ in range(n):
            call()

    return run


class TrainingJob:
    def __init__(
        self, contender: Contender, workload: Workload, device: str, problem: Problem, optimizer: Optimizer
    ) -> None:
        self.contender, self.workload, self.device = contender, workload, device
        self.problem, self.optimizer = problem, optimizer
        self.trainer: Any = None
        self.params: Params = {}

    def first_call(self) -> None:
        contender, dtype = self.contender, self.workload.dtype
        if contender.peer:
            self.trainer = _Peer(load(contender, self.workload), self.problem, dtype, contender.mode, self.device)
        else:
            self.trainer = registry.get_trainer(contender.backend, self.problem, dtype, contender.mode, self.device)
        self.params = self._train(1).params

    def _train(self, steps: int) -> Any:
        return self.trainer.fit(self.optimizer, steps=steps, batch_size=self.workload.batch_size)

    def whole_fit(self) -> Params:
        return dict(self._train(self.workload.steps).params)

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        return self.trainer.fit(*args, **kwargs)

    def loss_and_grad(self, params: Params) -> Any:
        return self.trainer.loss_and_grad(params)

    def task(self, metric: str, n: int) -> Task | None:
        if metric == "step":
            return lambda: self._train(n)
        if metric == "fit":
            return _repeat(self.whole_fit, n)
        method = getattr(self.trainer, "loss" if metric == "loss" else "loss_and_grad", None)
        return None if method is None else _repeat(lambda: method(self.params), n)


class _Peer:
    """A standalone script, given the same rate and batches as the backends."""

    def __init__(self, script: Any, problem: Problem, dtype: str, mode: str, device: str) -> None:
        if problem.model not in script.LOSSES:
            raise InputError(f"There is no hand-written loop for the {problem.model} model.")
        self.problem = problem
        self.run = script.build(problem.model, *problem.arrays(dtype), problem.shapes["W"][1:], mode, device)

    def fit(
        self, optimizer: Optimizer, steps: int, params: Any = None, batch_size: int | None = None, seed: int = 0
    ) -> Run:
        batches = None
        if batch_size is not None:
            if len(self.problem.X) % batch_size:
                raise InputError("The hand-written loops need a batch size that divides the rows.")
            batches = next(Plan(self.problem, optimizer, steps, batch_size, seed).stages(steps)).batches
        W, b, losses = self.run(optimizer.lr, steps, batches)
        return Run({"W": W, "b": b}, losses)


class LossJob:
    """The user's own loss: their functions as written, or its trace in a framework."""

    def __init__(self, contender: Contender, workload: Workload, device: str, where: scripts.Where) -> None:
        self.contender, self.device = contender, device
        self._held = ExitStack()  # for as long as the worker lives
        script = self._held.enter_context(scripts.load(where))
        self.read = self._held.enter_context(
            reading(script.loss, script.grad, script.args, script.kwargs, script.stated)
        )
        self.program = None if contender.backend == "yours" else self.read.program

    def first_call(self) -> None:
        objective, program = self.read.objective, self.program
        if program is None:
            subject = subject_of(self.read.claim, objective.sandbox, seed=0)
            claim, vectors = subject.claim, subject.vectors()
            subject.runner.install(subject.layout.x, subject.runner.floats)
            self._loss: Task = claim.forward
            self._grad: Callable[..., Any] = lambda: claim.backward(vectors, lambda: None)
        else:
            if self.contender.mode != "eager" and program.branches:
                raise InputError(
                    f"Not compiled: the loss branches on the parameters ({program.branches[0].place}), "
                    "and a compiled trace would keep one branch for every input. Use np.where."
                )
            built = replay(self.contender.backend, program, device=self.device)
            self._held.enter_context(built.adapter.scope())
            loss: Function = built.loss
            both: Function = built.value_and_grad
            if self.contender.mode != "eager":
                best = built.adapter.modes[-1]
                loss, both = built.adapter.compile(loss, best), built.adapter.compile(both, best)
            self._tensors: Callable[[Array], Any] = lambda x: built.tensors(unflatten(program, x))
            own = self._tensors(objective.x)
            self._loss = lambda: float(loss(own))
            self._grad = lambda at=own: [built.adapter.array(g) for g in both(at)[1]]
        self._grad()

    def gradient(self, x: Array) -> Array:
        return np.concatenate([g.ravel() for g in self._grad(self._tensors(x))])

    def task(self, metric: str, n: int) -> Task | None:
        return _repeat(self._loss if metric == "loss" else self._grad, n) if metric in ("loss", "gradient") else None
