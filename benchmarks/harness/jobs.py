"""One contender's work on one workload, inside its worker. Every call returns NumPy, so it has really finished."""

import importlib
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import numpy as np

from gradparity.backends import registry
from gradparity.backends.replay.base_replay import replay
from gradparity.benchmarks.cases.workloads import YOURS, Contender, Workload
from gradparity.checking.oracles.exact import unflatten
from gradparity.checking.reading import reading
from gradparity.checking.second_order import subject_of
from gradparity.shared.autodiff.program import Program
from gradparity.shared.errors import InputError
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Run, Trainer
from gradparity.shared.types import Array, Function, Params, Tensor
from gradparity.usercode.inference import scripts

# A job has `first_call()`, all that precedes its first result; the `metrics` that it can be timed on; and
# `task(metric, n)`, which is n of what the metric measures.
Task = Callable[[], object]
METHODS = {"loss": "loss", "gradient": "loss_and_grad"}  # by metric; a trainer need not have them


def load(contender: Contender, workload: Workload) -> None:
    """Import the contender's framework."""
    if contender.peer:
        _script(contender)
    elif not workload.is_users_loss:
        registry.trainer_class(contender.backend)
    elif contender != YOURS:
        registry.load(contender.backend, registry.FRAMEWORKS)


def _script(peer: Contender) -> ModuleType:
    return importlib.import_module(f"gradparity.benchmarks.peers.{peer.backend}_loop")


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

    def first_call(self) -> None:
        contender, dtype = self.contender, self.workload.dtype
        self.trainer: Trainer | _Peer
        if contender.peer:
            self.trainer = _Peer(_script(contender), self.problem, dtype, contender.mode, self.device)
        else:
            self.trainer = registry.get_trainer(contender.backend, self.problem, dtype, contender.mode, self.device)
        self.params = self._train(1).params

    def _train(self, steps: int) -> Run:
        return self.trainer.fit(self.optimizer, steps=steps, batch_size=self.workload.batch_size)

    def whole_fit(self) -> Params:
        return dict(self._train(self.workload.steps).params)

    def fit(self, *args: Any, **kwargs: Any) -> Run:
        return self.trainer.fit(*args, **kwargs)

    def loss_and_grad(self, params: Params) -> tuple[float, Params]:
        assert not isinstance(self.trainer, _Peer)
        return self.trainer.loss_and_grad(params)

    @property
    def metrics(self) -> list[str]:
        return ["step", "fit"] + [metric for metric, name in METHODS.items() if getattr(self.trainer, name, None)]

    def task(self, metric: str, n: int) -> Task:
        if metric == "step":
            return lambda: self._train(n)
        if metric == "fit":
            return _repeat(self.whole_fit, n)
        method = getattr(self.trainer, METHODS[metric])
        return _repeat(lambda: method(self.params), n)


class _Peer:
    """A standalone script, given the same rate and batches as the backends."""

    def __init__(self, script: ModuleType, problem: Problem, dtype: str, mode: str, device: str) -> None:
        if problem.model not in script.LOSSES:
            raise InputError(f"There is no hand-written loop for the {problem.model} model.")
        self.problem = problem
        self.run = script.build(problem.model, *problem.arrays(dtype), problem.shapes["W"][1:], mode, device)

    def fit(
        self, optimizer: Optimizer, steps: int, params: object = None, batch_size: int | None = None, seed: int = 0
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

    metrics = ("loss", "gradient")

    def __init__(self, contender: Contender, workload: Workload, device: str, where: scripts.Where) -> None:
        self.contender, self.device = contender, device
        self._held = ExitStack()  # for as long as the worker lives
        script = self._held.enter_context(scripts.load(where))
        opening = reading(script.loss, script.grad, script.args, script.kwargs, script.stated)
        self.read = self._held.enter_context(opening)
        self.program = None if contender == YOURS else self.read.program

    def first_call(self) -> None:
        if self.program is None:
            self._take_as_written()
        else:
            self._replay(self.program)
        self._grad()

    def _take_as_written(self) -> None:
        subject = subject_of(self.read.claim, self.read.objective.sandbox, seed=0)
        claim, vectors = subject.claim, subject.vectors()
        subject.runner.install(subject.layout.x, subject.runner.floats)
        self._loss: Task = claim.forward
        self._grad: Function = lambda: claim.backward(vectors, lambda: None)

    def _replay(self, program: Program) -> None:
        compiled = self.contender.mode != "eager"
        if compiled and program.branches:
            raise InputError(
                f"Not compiled: the loss branches on the parameters ({program.branches[0].place}), "
                "and a compiled trace would keep one branch for every input. Use np.where."
            )
        built = replay(self.contender.backend, program, device=self.device)
        self._held.enter_context(built.adapter.scope())
        loss: Function = built.loss
        both: Function = built.value_and_grad
        if compiled:
            best = built.adapter.modes[-1]
            loss, both = built.adapter.compile(loss, best), built.adapter.compile(both, best)
        self._tensors: Callable[[Array], list[Tensor]] = lambda x: built.tensors(unflatten(program, x))
        own = self._tensors(self.read.objective.x)
        self._loss = lambda: float(loss(own))
        self._grad = lambda at=own: [built.adapter.array(g) for g in both(at)[1]]

    def gradient(self, x: Array) -> Array:
        return np.concatenate([g.ravel() for g in self._grad(self._tensors(x))])

    def task(self, metric: str, n: int) -> Task:
        return _repeat(self._loss if metric == "loss" else self._grad, n)
