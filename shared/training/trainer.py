"""The one interface that every backend implements."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike

from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.types import Array, Params


class Run:
    """What `fit` returns: the final `params`, the loss curve, and the `mode` that ran.

    `losses[t]` is the objective on all rows after t steps. `batch_losses[t]` is the objective on the
    batch that step t + 1 used; with a full batch the two are the same numbers.
    """

    def __init__(
        self,
        params: Params,
        losses: Array | Callable[[], Array],
        batch_losses: Array | None = None,
        mode: str = "eager",
    ) -> None:
        self.params, self.mode = params, mode
        self._curve = losses
        self.has_batch_losses = batch_losses is not None
        self.batch_losses = self.losses[:-1] if batch_losses is None else batch_losses

    @cached_property
    def losses(self) -> Array:
        # A pass over all rows after each mini-batch costs far more than the training, so it waits to be asked.
        return self._curve() if callable(self._curve) else self._curve

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_curve": self.losses}

    def __repr__(self) -> str:
        return f"<Run of {len(self.batch_losses)} steps, {self.mode}>"


@runtime_checkable
class Trainer(Protocol):
    """One `Problem` in one framework. NumPy arrays go in and come out, and the arguments are left alone."""

    def loss_and_grad(self, params: Mapping[str, ArrayLike]) -> tuple[float, Params]:
        """The objective on all rows, and its gradient shaped like `params`."""

    def fit(
        self,
        optimizer: Optimizer,
        steps: int = 100,
        params: Mapping[str, ArrayLike] | None = None,
        batch_size: int | None = None,
        seed: int = 0,
    ) -> Run:
        """Take `steps` steps from `params` (None: the start). `seed` orders the mini-batches, and seeds a network."""

    def predict(self, params: Mapping[str, ArrayLike], X: ArrayLike) -> Array:
        """Values for the linear model; for a classifier, labels as `y` spelled them."""
