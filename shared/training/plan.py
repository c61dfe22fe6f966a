"""What each step of a run uses: its coefficients and its rows. Every backend follows the same plan."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gradparity.shared.arrays import require_memory
from gradparity.shared.errors import InputError, whole_number
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.types import Array


@dataclass(frozen=True)
class Stage:
    """Consecutive steps, a row for each. A batch's row ends in -1s if it is an epoch's short last one."""

    coefficients: Array
    batches: Array | None

    def __len__(self) -> int:
        return len(self.coefficients)

    def rows(self) -> list[Array]:
        """The rows of the data in each mini-batch."""
        if self.batches is None:
            return []
        return [row if row[-1] >= 0 else row[row >= 0] for row in self.batches]

    def part(self, start: int, stop: int | None = None) -> "Stage":
        return Stage(self.coefficients[start:stop], None if self.batches is None else self.batches[start:stop])

    def padded(self, length: int) -> "Stage":
        """Grown to `length` unused steps, because a compiled loop takes arrays of one shape only."""

        def grow(table: Array) -> Array:
            return np.concatenate([table, np.zeros((length - len(table), table.shape[1]), table.dtype)])

        return Stage(grow(self.coefficients), None if self.batches is None else grow(self.batches))


class Plan:
    """A run cut into stages, between which it can be stopped if it diverges."""

    def __init__(
        self, problem: Problem, optimizer: Optimizer, steps: int, batch_size: int | None = None, seed: int = 0
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise InputError(f"optimizer must be one such as gp.SGD(lr=0.1); got {optimizer!r}.")
        self.problem, self.optimizer = problem, optimizer
        self.steps, self.seed = whole_number("steps", steps), whole_number("seed", seed)
        require_memory(f"The loss curve of {steps:,} steps", 24 * self.steps, "Take fewer steps.")
        n = len(problem.X)
        self.batch_size = n if batch_size is None else min(n, whole_number("batch_size", batch_size, 1))
        self.full_batch = self.batch_size == n
        self.work = self.batch_size * (problem.size + 10 * problem.n_outputs)  # about the operations in one step
        longest = 8192 if self.full_batch else min(8192, 2**18 // self.batch_size)  # its table of rows stays small
        self.stage_length = max(16, min(longest, 10**9 // self.work))

    def of(self, problem: Problem) -> "Plan":
        """The same steps, for another problem on as many rows."""
        return Plan(problem, self.optimizer, self.steps, self.batch_size, self.seed)

    def cut(self, steps: int) -> "Plan":
        """Only the first steps."""
        return Plan(self.problem, self.optimizer, steps, self.batch_size, self.seed)

    def stages(self, length: int | None = None) -> Iterator[Stage]:
        length = length or self.stage_length
        rng = np.random.default_rng(self.seed)
        waiting = np.empty((0, self.batch_size), np.int32)
        for start in range(0, self.steps, length):
            t = np.arange(start, min(start + length, self.steps))
            batches = None
            if not self.full_batch:
                if len(waiting) < len(t):
                    waiting = np.concatenate([waiting, self._epochs(rng, len(t) - len(waiting))])
                batches, waiting = waiting[: len(t)], waiting[len(t) :]
            yield Stage(self.optimizer.coefficients(t), batches)

    def _epochs(self, rng: np.random.Generator, batches: int) -> Array:
        """At least this many batches, from whole epochs that each shuffle the rows afresh."""
        n = len(self.problem.X)
        per_epoch = math.ceil(n / self.batch_size)
        table = np.full((math.ceil(batches / per_epoch), per_epoch * self.batch_size), -1, np.int32)
        table[:, :n] = rng.permuted(np.broadcast_to(np.arange(n), (len(table), n)), axis=1)
        return table.reshape(-1, self.batch_size)
