"""The ceiling: the hand-derived gradient, compiled, threaded and vectorised. It uses no autodiff."""

import math
import threading
from itertools import accumulate

import numba
import numpy as np

from gradparity.backends.numba import blocks, handover, products, simd, training
from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.shared.errors import UnsupportedError
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.adapter import Adapter
from gradparity.shared.training.loop import Loop
from gradparity.shared.training.plan import Plan, Stage
from gradparity.shared.training.updates import State
from gradparity.shared.types import Array, Function, Params

BLOCK_BYTES = 2**13  # of X and z, unless the fewest rows are more: a block stays in the cache between the two products
FEW_CLASSES_BYTES = 20_000  # of X: with few classes the cache sets the pace, so long rows go in smaller blocks
WORK_PER_THREAD = 20_000  # below this, sharing a step costs more than it saves
WORK_PER_START = 1_000_000  # the same for starting one, over a whole call
GAP = 1024  # numbers between two threads' scratch, since a processor also fetches what lies just past its reads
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
        self.X, self.y = X, y.reshape(len(X), -1).astype(self.dtype, order="C", copy=False)
        d, k, width = X.shape[1], problem.n_outputs, simd.REGISTER_BYTES // X.itemsize
        self.lanes = simd.BYTES // X.itemsize
        # Transposing costs a little for each column. It saves part-filled registers, and a total for each class.
        self.transposed = d <= width + k
        fewest = max(32, products.TILE * width) if self.transposed else 32
        self.tall = min(256, max(fewest, BLOCK_BYTES // (d + k) // X.itemsize // fewest * fewest))
        fitting = FEW_CLASSES_BYTES // X[0].nbytes // products.TILE * products.TILE
        self.block_rows = min(self.tall, max(8 * k, fitting))
        self.wide = _round_up(d, max(width, products.TILE))
        self.tables = blocks.table(self.X, self.tall), blocks.table(self.y, self.tall)
        self.roles = np.full(_round_up(k * self.wide + k, self.lanes), training.PADDING, self.dtype)
        for name, role in self._unpacked(self.roles).items():
            role[...] = training.WEIGHT if name == "W" else training.INTERCEPT

    def _run(self, kind: int, arrays: list[Params], table: Array, batches: Array) -> tuple[Array, Array, Array]:
        """The state afterwards, the last gradient, and the losses."""
        problem, (n, d), k = self.problem, self.X.shape, self.problem.n_outputs
        state = self._zeros(3, len(self.roles))
        for packed, params in zip(state, arrays, strict=False):
            for name, place in self._unpacked(packed).items():
                place[...] = params[name]
        rows = batches.shape[1] or n
        work = rows * (d + 8) * k
        parts = max(1, min(_thread_limit(), work // WORK_PER_THREAD, rows // 16))
        threads = max(1, min(parts, work * len(table) // WORK_PER_START))
        places = self._places(gathers=batches.shape[1] > 0)
        scratch, sums, losses = self._zeros(parts, places[-1] + GAP), np.empty(parts), np.empty(len(table))
        layout = training.KERNELS[problem.model], k, self.wide, self.tall, self.block_rows, self.transposed, places
        settings = layout, problem.reduction == "mean", problem.l2, self.roles, kind
        arguments = *self.tables, *settings, state, table.astype(self.dtype), batches, scratch, sums, losses
        _in_threads(training.train, arguments, parts, threads)
        return state, scratch[0], losses

    def _places(self, gathers: bool) -> tuple[int, ...]:
        """Where each piece of a thread's scratch ends: the gradient, z, and a block's rows and columns of X and y."""
        x_block = self.wide * self.tall + self.lanes
        y_block = _round_up(self.y.shape[1], products.TILE) * self.tall + self.lanes
        x_rows, x_columns = x_block if gathers else 0, x_block if self.transposed else 0
        z = self.problem.n_outputs * self.tall
        return tuple(accumulate((len(self.roles), z, x_rows, x_columns, y_block, y_block)))

    def _zeros(self, rows: int, size: int) -> Array:
        """Each row starts on a cache line, so that no register's load is split between two."""
        raw = np.zeros(rows * size + self.lanes, self.dtype)
        return raw[-raw.ctypes.data % simd.BYTES // raw.itemsize :][: rows * size].reshape(rows, size)

    def _unpacked(self, packed: Array) -> Params:
        """Views of the parameters: a row of weights for each class, padded to `wide`, and then the intercepts."""
        k, end = self.problem.n_outputs, self.problem.n_outputs * self.wide
        parts = {"W": packed[:end].reshape(k, -1)[:, : self.X.shape[1]].T, "b": packed[end : end + k]}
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


def _round_up(n: int, step: int) -> int:
    return math.ceil(n / step) * step
