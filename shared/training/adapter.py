"""All that our code asks of a framework. These defaults are NumPy's; backends/frameworks/ has the others."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import ClassVar

import numpy as np

from gradparity.shared.training.plan import Plan
from gradparity.shared.training.updates import State
from gradparity.shared.types import Array, Function, Tensor

DTYPES = ("float64", "float32")
MODES = ("eager", "compiled", "fused")


class Adapter:
    modes: ClassVar[tuple[str, ...]] = ("eager",)
    # The modes that compile a single function in a way of their own, and what to add to its name.
    compilers: ClassVar[dict[str, str]] = {"compiled": ""}

    def __init__(self, dtype: str = "float64", device: str = "cpu") -> None:
        self.dtype, self.device = dtype, device

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return ("cpu",)

    def device_name(self) -> str:
        """Such as "cpu", or a GPU's model."""
        return self.device

    def scope(self) -> AbstractContextManager[object]:
        """Settings that hold while we compute, and are put back afterwards."""
        return np.errstate(all="ignore")  # an overflow is reported as a diverging run

    def tensor(self, array: Array) -> Tensor:
        """`array` on the device, in its own dtype."""
        return array

    def array(self, tensor: Tensor) -> Array:
        """A copy that the caller may keep and change."""
        return np.array(tensor)

    def wait(self, tensors: Sequence[Tensor]) -> None:
        """Until they have been computed. A framework may return before then."""

    def numbers(self, tensors: list[Tensor]) -> Array:
        return np.array([float(tensor) for tensor in tensors])

    def unpack(self, vector: Tensor) -> list[Tensor]:
        return list(vector)

    def indices(self, rows: Array) -> Tensor:
        return self.tensor(rows)

    def batches(self, rows: list[Array]) -> Sequence[Tensor]:
        return [self.indices(batch) for batch in rows]

    def take(self, tensor: Tensor, rows: Tensor) -> Tensor:
        return tensor.take(rows, axis=0)

    def value_and_grad(self, function: Function, params: list[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        """`function(params)`, and its gradient by the framework's own autodiff."""
        raise TypeError("NumPy has no automatic differentiation.")

    def vjp(
        self, function: Function, inputs: list[Tensor], seeds: Function, again: bool = False
    ) -> list[Tensor | None]:
        """Reverse mode, for a function from one list of tensors to another. None where no gradient arrives.

        `seeds` gives the upstreams, from the outputs. With `again`, the result is to be differentiated in its turn.
        """
        raise TypeError("NumPy has no automatic differentiation.")

    def jvp(self, function: Function, inputs: list[Tensor], directions: list[Tensor]) -> list[Tensor | None]:
        """Forward mode: how each output moves when the inputs move along these directions."""
        raise TypeError("NumPy has no automatic differentiation.")

    def compile(self, function: Function, mode: str) -> Function:
        return function

    def repeat(
        self, step: Function, state: State, table: Tensor, batches: Tensor, count: Tensor, *data: Tensor
    ) -> tuple[State, Tensor]:
        """For the fused mode: `step` on the first `count` rows of `table` and `batches`, as one program."""
        raise TypeError("This framework has no fused mode.")

    def fastest_mode(self, plan: Plan | None) -> str:
        """The mode that finishes `plan` soonest, compilation included. None stands for one gradient."""
        return self.modes[0]
