"""The ceiling: the hand-derived gradient, compiled, threaded and vectorised. It uses no autodiff."""

import math
import threading

import numba
import numpy as np

from gradparity.backends.numba import handover, simd, training
from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.shared.errors import UnsupportedError
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.adapter import Adapter
from gradparity.shared.training.loop import Loop
from gradparity.shared.training.plan import Plan, Stage
from gradparity.shared.training.updates import State
from gradparity.shared.types import Array, Function, Params

BLOCK_BYTES = 2**14  # of X, unless 32 rows are more: the block stays in the cache between the two products
WORK_PER_THREAD = 20_000  # below this, sharing a step costs more than it saves
WORK_PER_START = 1_000_000  # the same for starting one, over a whole call
ALL_ROWS = np.empty((1, 0), np.int32)


class NumbaAdapter(Adapter):
    modes = ("fused",)


class NumbaTrainer(NumpyTrainer):
    """Predictions are the reference's. The loss, the gradient and the loop are the kernels'."""

    name = "numba"
    adapter_type = NumbaAdapter
    modes = NumbaAdapter.modes

    def _loop_on_its_arrays(self) -> Loop:
        return KernelLoop(self._adapter, self.problem, self.X, self.y)


class KernelLoop(Loop):
    def __init__(self, adapter: Adapter, problem: Problem, X: Array, y: Array) -> None:
        if problem.model not in training.KERNELS:
            raise UnsupportedError(f"The numba backend has no kernel for the {problem.model} model.")
        super().__init__(adapter, self._objective, self._gradient, data=())
        self.problem, self.dtype = problem, adapter.dtype
        self.X = X.view()
        self.X.flags.writeable = False  # always, or Numba would compile once for each case
        self.y = y.reshape(len(X), -1).astype(self.dtype)
        d, quarter = X.shape[1], simd.BYTES // 4 // X.itemsize
        self.wide = math.ceil(d / quarter) * quarter + quarter
        self.tall = min(256, max(32, BLOCK_BYTES // (d + problem.n_outputs) // X.itemsize // 32 * 32))

    def _run(self, kind: int, arrays: list[Params], table: Array, batches: Array) -> tuple[Array, Array, Array]:
        """The state afterwards, the last gradient, and the losses."""
        problem, (n, d), k = self.problem, self.X.shape, self.problem.n_outputs
        state = _aligned((3, k, self.wide), self.dtype)
        for packed, params in zip(state, arrays, strict=False):
            packed[:, :d], packed[:, -1] = params["W"].T, params.get("b", 0)
        rows = batches.shape[1] or n
        work = rows * (d + 8) * k
        parts = max(1, min(_thread_limit(), work // WORK_PER_THREAD, rows // 16))
        threads = max(1, min(parts, work * len(table) // WORK_PER_START))
        space = (
            _aligned((parts, k, self.wide), self.dtype),
            _aligned((parts, k, self.tall), self.dtype),
            _aligned((parts, self.y.shape[1], self.tall), self.dtype),
            np.empty((parts, self.tall), np.intp),
            np.empty(parts),
        )
        losses = np.empty(len(table))
        settings = training.KERNELS[problem.model], problem.reduction == "mean", problem.l2, problem.intercept
        arguments = self.X, self.y, *settings, kind, state, table.astype(self.dtype), batches, space, losses
        _in_threads(training.train, arguments, parts, threads)
        return state, space[0][0], losses

    def _unpacked(self, packed: Array) -> Params:
        parts = {"W": packed[:, : self.X.shape[1]].T, "b": packed[:, -1]}
        return {name: parts[name].reshape(shape) for name, shape in self.problem.shapes.items()}

    def _objective(self, params: Params) -> float:
        _, _, losses = self._run(training.LOSS_ONLY, [params], np.empty((1, 0)), ALL_ROWS)
        return float(losses[0])

    def _gradient(self, params: Params) -> tuple[float, Params]:
        _, gradient, losses = self._run(training.GRADIENT_ONLY, [params], np.empty((1, 0)), ALL_ROWS)
        return losses[0], self._unpacked(gradient)

    def advance(self, plan: Plan, mode: str, state: State, stage: Stage) -> tuple[State, Array]:
        params, memory = state
        update, slots = plan.optimizer.formula()
        if update not in training.UPDATES:
            name = type(plan.optimizer).__name__
            raise UnsupportedError(f"The numba backend has no kernel for the optimiser {name}.")
        arrays = [params, *({name: memory[name][slot] for name in params} for slot in range(len(slots)))]
        batches = ALL_ROWS if stage.batches is None else stage.batches
        packed, _, losses = self._run(training.UPDATES.index(update), arrays, stage.coefficients, batches)
        params, *rest = map(self._unpacked, packed[: len(arrays)])
        return (params, {name: tuple(slot[name] for slot in rest) for name in params}), losses


def _thread_limit() -> int:
    """What Numba would use. Asking it outright would start its pool."""
    try:
        numba.threading_layer()
    except ValueError:  # not started, so nobody has called set_num_threads
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(numba.get_num_threads())


def _in_threads(kernel: Function, arguments: tuple[object, ...], parts: int, threads: int) -> None:
    """Run `kernel` with helpers that end with the call.

    Numba's own pool is OpenMP's, which does not survive a fork, and whose thread count torch shares.
    """
    board = handover.new_board(parts)
    helpers = []
    try:
        for thread in range(1, threads):
            helper = threading.Thread(target=kernel, args=(thread, board, *arguments), daemon=True)
            helper.start()
            helpers.append(helper)
        kernel(0, board, *arguments)
    finally:
        handover.close(board)
        for helper in helpers:
            helper.join()


def _aligned(shape: tuple[int, int, int], dtype: str) -> Array:
    """Zeros that start on a cache line, so that no vector is split between two."""
    size = shape[0] * shape[1] * shape[2]
    raw = np.zeros(size + 16, dtype)
    return raw[-raw.ctypes.data % 64 // raw.itemsize :][:size].reshape(shape)
