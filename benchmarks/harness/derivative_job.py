"""One derivative of a user's loss, inside a worker: by the user's own gradient, or by a framework's best means."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradparity.backends.derivatives import PER_EXAMPLE, means_of
from gradparity.backends.replay.base_replay import Replay, idiomatic_replay
from gradparity.backends.replay.replay_loop import require_no_branch
from gradparity.benchmarks.cases.workloads import Contender, Workload
from gradparity.benchmarks.harness.timing import Task, repeated, seconds
from gradparity.shared.errors import UnsupportedError
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.tracing.batches import Traces, with_all_arrays_as_data
from gradparity.shared.types import Array, Function, Params, Tensor

TRIAL_S = 0.03  # for which each means is timed, to choose among them


def on_its_rows(problem: Problem, workload: Workload) -> Problem:
    return problem if workload.rows in (0, len(problem.X)) else problem.take(np.arange(workload.rows))


class OwnGradientJob:
    metrics = ("loss", "derivative")

    def __init__(self, problem: UsersProblem, workload: Workload, point: Params) -> None:
        self.model = problem.own
        self.args = (problem.as_given(point), *problem.data(*problem.arrays(workload.dtype)))

    def first_call(self) -> None:
        self.task("derivative", 1)()

    def choose(self) -> dict[str, object]:
        return {"means": "by hand"}

    def task(self, metric: str, n: int) -> Task:
        function = self.model.loss if metric == "loss" else self.model.gradient
        assert function is not None
        return repeated(partial(function, *self.args), n)


@dataclass
class _Candidate:
    loss: Callable[[], list[Tensor]]
    derivative: Callable[[], list[Tensor]]
    follows_another: bool  # so it finds the compiler started, and some operations compiled
    first_call_s: float = 0.0


class DerivativeJob:
    """The validator tries each of its `means`, and has it `keep` those that are right."""

    metrics = ("loss", "derivative")

    def __init__(
        self, contender: Contender, workload: Workload, device: str, problem: Problem, point: Params, direction: Params
    ) -> None:
        assert workload.derivative is not None
        self.contender, self.derivative, self.dtype, self.device = (
            contender,
            workload.derivative,
            workload.dtype,
            device,
        )
        self.problem, self.point, self.direction = on_its_rows(problem, workload), point, direction
        self.candidates: dict[str, _Candidate] = {}

    def first_call(self) -> None:
        """It only prepares. Each means has a first call of its own."""
        traces, arrays = Traces(self.problem, self.dtype, self.point), self.problem.arrays(self.dtype)
        found = with_all_arrays_as_data(traces.of(arrays)[0].program)
        require_no_branch(found, self.contender.mode)
        whole = idiomatic_replay(self.contender.backend, found, self.dtype, self.device)
        self.adapter = adapter = whole.adapter
        built, fed = self._each_row(traces, arrays) if self.derivative == PER_EXAMPLE else (whole, None)
        with adapter.scope():
            params, v = whole.tensors(list(self.point.values())), whole.tensors(list(self.direction.values()))
            data = [adapter.tensor(part) for part in whole.fed(found.as_traced())]
            its_data = data if fed is None else [adapter.tensor(part) for part in fed]
        for compiler, compiled in self._compilers().items():
            loss = partial(compiled(lambda params, data: [whole.loss(params, data)]), params, data)
            every_means = means_of(self.contender.backend, self.derivative, self.contender.mode == "eager")
            for number, means in enumerate(every_means):
                derivative = partial(compiled(partial(means.function, built.loss)), params, v, its_data)
                self.candidates[means.name + compiler] = _Candidate(loss, derivative, follows_another=number > 0)

    def _compilers(self) -> dict[str, Function]:
        if self.contender.mode == "eager":
            return {"": lambda function: function}
        return {name: partial(self.adapter.compile, mode=mode) for mode, name in self.adapter.compilers.items()}

    def _each_row(self, traces: Traces, arrays: tuple[Array, Array]) -> tuple[Replay, list[Array]]:
        """The loss of one example, and its data for every example in a stack."""
        X, y = arrays
        found, _ = traces.of([X[:1], y[:1]])
        known = [found.known([X[i : i + 1], y[i : i + 1]]) for i in range(len(X))]
        if found.program.branches or None in known:
            raise UnsupportedError("The loss takes other steps for other rows, so it cannot be mapped over them.")
        built = idiomatic_replay(self.contender.backend, found, self.dtype, self.device)
        fed = [built.fed(values) for values in known if values is not None]
        return built, [np.stack(parts) for parts in zip(*fed, strict=True)]

    def means(self) -> list[str]:
        return list(self.candidates)

    def results(self, name: str) -> tuple[float, list[Array]]:
        """The loss and the derivative, by this means."""
        candidate = self.candidates[name]
        candidate.first_call_s = seconds(self._finished(candidate.derivative, 1))
        with self.adapter.scope():
            (loss,), derivative = candidate.loss(), candidate.derivative()
            return float(self.adapter.array(loss)), [self.adapter.array(part) for part in derivative]

    def keep(self, names: list[str]) -> None:
        self.candidates = {name: self.candidates[name] for name in names}

    def choose(self) -> dict[str, object]:
        """From here on the fastest is timed. This gives what the result file says of it."""
        name = next(iter(self.candidates))
        if len(self.candidates) > 1:
            name = min(self.candidates, key=self._trial)
        self.chosen = self.candidates[name]
        found = {"means": name, "first_call_cold_s": self.chosen.first_call_s, "device": self.adapter.device_name()}
        return found | {"warm_start": True} if self.chosen.follows_another else found

    def _trial(self, name: str) -> float:
        call = self.candidates[name].derivative
        n = 1 + int(TRIAL_S / 3 / seconds(self._finished(call, 1)))
        return min(seconds(self._finished(call, n)) for _ in range(3)) / n

    def _finished(self, call: Callable[[], list[Tensor]], n: int) -> Task:
        def run() -> None:
            with self.adapter.scope():
                for _ in range(n):
                    self.adapter.wait(call())

        return run

    def task(self, metric: str, n: int) -> Task:
        return self._finished(self.chosen.loss if metric == "loss" else self.chosen.derivative, n)
