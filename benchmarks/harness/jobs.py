"""One contender's work on one workload, inside its worker. A call is over only when its result is ready.

A job has `first_call()`, all that precedes its first result; `choose()`, which settles how it will run and says so;
the `metrics` that it can be timed on; and `task(metric, n)`, which is n of what the metric measures.
"""

import importlib
from types import ModuleType
from typing import Any

from gradparity.backends import registry
from gradparity.backends.trainers.base_trainer import BaseTrainer
from gradparity.benchmarks.cases.workloads import YOURS, Contender, Workload
from gradparity.benchmarks.harness.timing import Task, repeated
from gradparity.shared.errors import InputError
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Run, Trainer
from gradparity.shared.types import Params

METHODS = {"loss": "loss", "gradient": "loss_and_grad"}  # by metric; a trainer need not have them


def load(contender: Contender) -> None:
    """Import the contender's framework."""
    if contender.peer:
        _script(contender)
    elif contender != YOURS:
        registry.trainer_class(contender.backend)


def _script(peer: Contender) -> ModuleType:
    return importlib.import_module(f"gradparity.benchmarks.peers.{peer.backend}_loop")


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
        elif contender == YOURS:
            self.trainer = registry.get_trainer(registry.REFERENCE, self.problem, dtype)
        elif contender.backend in registry.registered() and not registry.has_model(
            contender.backend, self.problem.model
        ):
            raise InputError(f"It does not list {self.problem.model} among its models.")
        else:
            self.trainer = registry.get_trainer(contender.backend, self.problem, dtype, contender.mode, self.device)
        self.params = self._train(1).params

    def choose(self) -> dict[str, object]:
        return {"device": self.trainer.device_name()} if isinstance(self.trainer, BaseTrainer) else {}

    def _train(self, steps: int) -> Run:
        return self.trainer.fit(self.optimizer, steps=steps, batch_size=self.workload.batch_size)

    def whole_fit(self) -> Params:
        return self._train(self.workload.steps).params

    def fit(self, *args: Any, **kwargs: Any) -> Run:
        return self.trainer.fit(*args, **kwargs)

    def loss_and_grad(self, params: Params) -> tuple[float, Params]:
        assert not isinstance(self.trainer, _Peer)
        return self.trainer.loss_and_grad(params)

    @property
    def metrics(self) -> list[str]:
        if self.workload.is_users_fit:  # its derivatives have workloads of their own
            return ["fit"]
        # A network's rate is known to be stable only as far as the whole fit goes, so its step comes from that.
        runs = ["step", "fit"] if self.problem.is_convex else ["fit"]
        return runs + [metric for metric, name in METHODS.items() if getattr(self.trainer, name, None)]

    def task(self, metric: str, n: int) -> Task:
        if metric == "step":
            return lambda: self._train(n)
        if metric == "fit":
            return repeated(self.whole_fit, n)
        method = getattr(self.trainer, METHODS[metric])
        return repeated(lambda: method(self.params), n)


class _Peer:
    """A standalone script, given the same start, rate and batches as the backends."""

    def __init__(self, script: ModuleType, problem: Problem, dtype: str, mode: str, device: str) -> None:
        head = "softmax" if isinstance(problem, UsersProblem) else problem.output  # of the files, only mlp has peers
        if head not in script.LOSSES:
            raise InputError(f"There is no hand-written loop for the {head} model.")
        self.problem = problem
        start = list(problem.checked_params(None, dtype).values())
        self.run = script.build(head, *problem.arrays(dtype), start, mode, device)

    def fit(
        self, optimizer: Optimizer, steps: int, params: object = None, batch_size: int | None = None, seed: int = 0
    ) -> Run:
        batches = None
        if batch_size is not None:
            if len(self.problem.X) % batch_size:
                raise InputError("The hand-written loops need a batch size that divides the rows.")
            batches = next(Plan(self.problem, optimizer, steps, batch_size, seed).stages(steps)).batches
        final, losses = self.run(optimizer.lr, steps, batches)
        return Run(dict(zip(self.problem.shapes, final, strict=True)), losses)
