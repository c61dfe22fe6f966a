"""Train a user's NumPy loss in a framework, by replaying its trace with the data as arguments."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from gradparity.backends.replay.base_replay import Replay, idiomatic_replay
from gradparity.shared.autodiff.program import Values
from gradparity.shared.errors import DivergenceError, InputError, UnsupportedError
from gradparity.shared.models.problem import Problem
from gradparity.shared.tracing.batches import BatchTrace, Traces, with_all_arrays_as_data
from gradparity.shared.training.adapter import Adapter
from gradparity.shared.training.loop import Loop
from gradparity.shared.training.plan import Plan, Stage
from gradparity.shared.training.updates import State
from gradparity.shared.types import Array, Function, Params, Tensor, Tensors

STACK_BYTES = 2**22  # of batches that NumPy prepares before the framework takes over
MOST_STACKED = 256
PROBES = 32  # batches that must fit one trace before it is compiled


class ReplayLoop(Loop):
    """It hands each piece of work to a plain Loop, over the replay and the data that suit the piece."""

    def __init__(self, adapter: Adapter, framework: str, problem: Problem, mode: str | None) -> None:
        super().__init__(adapter, self._loss, self.loss_and_grad, data=())
        self.framework, self.names = framework, list(problem.shapes)
        self.traces, self.arrays = Traces(problem, adapter.dtype), problem.arrays(adapter.dtype)
        self._replays: WeakKeyDictionary[BatchTrace, tuple[Replay, Loop]] = WeakKeyDictionary()
        self._by_rows: dict[int, Loop | None] = {}  # by batch size
        self._alike: set[int] = set()  # batch sizes whose batches fit one trace
        self._whole: Loop | None = None
        found, _ = self.traces.of(self.arrays)
        require_no_branch(found, mode or "eager")

    @contextmanager
    def _trying(self, mode: str) -> Iterator[None]:
        try:
            yield
        except (InputError, DivergenceError, MemoryError):
            raise
        except Exception as error:  # each framework has its own kinds, and none is the user's fault
            first_line, _, _ = str(error).strip().partition("\n")
            cause = f"{type(error).__name__}: {first_line[:200]}"
            raise UnsupportedError(f"It cannot run this loss in {mode} mode ({cause}).") from error

    def advance(self, plan: Plan, mode: str, state: State, stage: Stage) -> tuple[State, Array]:
        with self._trying(mode):
            loop = self._whole if plan.full_batch else self._taking_rows(plan, mode)
            if loop is not None:
                return loop.advance(plan, mode, state, stage)
            losses: list[float] = []
            while len(losses) < len(stage):
                rest = stage.part(len(losses))
                if plan.full_batch:
                    loop = self._on_all_rows(mode, state[0])
                    state, more = loop.advance(plan, mode, state, rest if loop is self._whole else rest.part(0, 1))
                else:
                    state, more = self._on_a_stack(plan, mode, state, rest)
                losses += list(more)
            return state, np.array(losses)

    def _loss(self, mode: str, params: Tensors) -> float:
        with self._trying(mode):
            return self._on_all_rows(mode, params)._loss(mode, params)

    def loss_and_grad(self, mode: str, params: Params) -> tuple[float, Params]:
        with self._trying(mode):
            with self.adapter.scope():
                loop = self._on_all_rows(mode, self.tensors(params))
            return loop.loss_and_grad(mode, params)

    def _trace(self, mode: str, batch: Sequence[Array], params: Callable[[], Params]) -> tuple[BatchTrace, Values]:
        found, known = self.traces.of(batch, params)
        require_no_branch(found, mode)
        return found, known

    def _later(self, params: Tensors) -> Callable[[], Params]:
        """The parameters in NumPy, which only a loss that branches on them needs."""
        return cache(lambda: {name: self.adapter.array(params[name]) for name in self.names})

    def _replay(self, found: BatchTrace) -> tuple[Replay, Loop]:
        """With a loop for stacked batches: each step takes one layer of the stack."""
        if found not in self._replays:
            built = idiomatic_replay(self.framework, found, self.adapter.dtype, self.adapter.device)
            unstacked = _loop(self.adapter, self.names, lambda w, stack: built.loss(w, [part[0] for part in stack]))
            self._replays[found] = built, unstacked
        return self._replays[found]

    def _on_all_rows(self, mode: str, params: Tensors) -> Loop:
        if self._whole is not None:
            return self._whole
        found, known = self._trace(mode, self.arrays, self._later(params))
        built, _ = self._replay(with_all_arrays_as_data(found.program))
        loop = _loop(self.adapter, self.names, built.loss).on(list(map(self.adapter.tensor, built.fed(known))))
        if not found.program.branches:
            self._whole = loop
        return loop

    def _taking_rows(self, plan: Plan, mode: str) -> Loop | None:
        """A loop that picks its batches on the device, if all the data can be prepared beforehand, row by row."""
        if mode != "eager":
            self._require_batches_alike(plan, mode)
        if plan.batch_size not in self._by_rows:
            self._by_rows[plan.batch_size] = self._new_taking_rows(plan.batch_size)
        return self._by_rows[plan.batch_size]

    def _new_taking_rows(self, batch_size: int) -> Loop | None:
        replays: dict[int, Replay] = {}
        data: list[Array] = []
        for size in {batch_size, len(self.arrays[0]) % batch_size} - {0}:
            found, _ = self.traces.of([part[:size] for part in self.arrays])
            if found.program.branches or found.reliances:
                return None
            built, known = self._replay(found)[0], found.row_by_row(self.arrays)
            if any(node not in known for node in found.prepared):
                return None  # its shape may change from batch to batch, and the trace may count on that shape
            if not built.feeds or any(feed.whole not in known for feed in built.feeds):
                return None
            fed = built.fed(known)
            if replays and (len(fed) != len(data) or not all(map(np.array_equal, fed, data))):
                return None  # an epoch's short last batch is prepared in another way
            replays[size], data = built, fed
        loop = _loop(self.adapter, self.names, lambda w, batch: replays[batch[0].shape[0]].loss(w, batch))
        return loop.on(list(map(self.adapter.tensor, data)))

    def _require_batches_alike(self, plan: Plan, mode: str) -> None:
        """Else each batch would be compiled on its own. A rare one that is missed here is, in `_on_a_stack`."""
        if plan.batch_size in self._alike:
            return
        stage = next(Plan(plan.problem, plan.optimizer, PROBES, plan.batch_size).stages(PROBES))
        first: dict[int, BatchTrace] = {}
        for rows in stage.rows():
            found, _ = self._trace(mode, self._batch(rows), lambda: self.traces.start)
            if first.setdefault(len(rows), found) is not found:
                place = found.reliances[0][2] if found.reliances else "the loss"
                raise UnsupportedError(
                    f"It cannot compile this loss for mini-batches, as its steps depend on each batch's values "
                    f"({place}). Use np.where, all rows, or the eager mode."
                )
        self._alike.add(plan.batch_size)

    def _batch(self, rows: Array) -> list[Array]:
        return [part.take(rows, axis=0) for part in self.arrays]

    def _on_a_stack(self, plan: Plan, mode: str, state: State, stage: Stage) -> tuple[State, Array]:
        """As many of the next steps as fit one trace, on batches that NumPy prepares, as a data loader would."""
        batches = map(self._batch, stage.part(0, MOST_STACKED).rows())
        found, known = self._trace(mode, next(batches), self._later(state[0]))
        built, loop = self._replay(found)
        fed = [built.fed(known)]
        per_epoch = math.ceil(len(self.arrays[0]) / plan.batch_size)
        height = max(1, min(MOST_STACKED, STACK_BYTES // (1 + sum(part.nbytes for part in fed[0]))))
        if len(self.arrays[0]) % plan.batch_size:  # an epoch's short last batch ends the stack anyway
            height = min(height, per_epoch)
        for batch in () if found.program.branches else itertools.islice(batches, height - 1):
            more = found.known(batch)
            if more is None:
                break
            fed.append(built.fed(more))
        count = len(fed)
        if mode != "eager":  # compiled code takes one shape only
            fed += [fed[0]] * (height - count)
        stack = [np.stack(parts) for parts in zip(*fed, strict=True)] or [np.zeros(len(fed))]
        layers = Stage(stage.coefficients[:count], np.arange(count, dtype=np.int32)[:, None])
        return loop.on(list(map(self.adapter.tensor, stack))).advance(plan, mode, state, layers)


def _loop(adapter: Adapter, names: list[str], loss: Function) -> Loop:
    """For a replay's loss, which takes a list of parameters and a list of data."""

    def objective(params: Tensors, *data: Tensor) -> Tensor:
        return loss([params[name] for name in names], data)

    def gradient(params: Tensors, *data: Tensor) -> tuple[Tensor, Tensors]:
        value, grads = adapter.value_and_grad(lambda w: loss(w, data), [params[name] for name in names])
        return value, dict(zip(names, grads, strict=True))

    return Loop(adapter, objective, gradient, data=())


def require_no_branch(found: BatchTrace, mode: str) -> None:
    if mode != "eager" and found.program.branches:
        raise UnsupportedError(
            f"It cannot compile this loss, which branches on the parameters ({found.program.branches[0].place}): "
            "a compiled trace would keep one branch for every input. Use np.where, or the eager mode."
        )
