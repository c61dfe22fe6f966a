"""A head gives each row a loss from its z. On z = X @ W + b it is the model of its name; a network ends in one.

The backends take no formula from here: each lesson states the loss afresh, in a method called by the head's name.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

from gradparity.shared.errors import InputError
from gradparity.shared.types import Array, Tensor

# The step that every model's derivation shares
THROUGH_Z = (
    "Each z is a row of X times W, plus b, so its slope in W is that row.",
    r"\frac{\partial z_{ik}}{\partial W_{jk}} = X_{ij}, \quad \frac{\partial z_{ik}}{\partial b_k} = 1",
)


class Head(ABC):
    """The defaults suit a regression."""

    name: ClassVar[str]
    example: ClassVar[str]  # a built-in data set that suits it
    bend: ClassVar[float]  # the largest second derivative of one row's loss with respect to z
    is_quadratic: ClassVar[bool] = False  # so that the bend is the same everywhere
    classifies: ClassVar[bool] = False
    class_count: ClassVar[int | None] = None  # if it takes only one number of classes
    indexes_by_y: ClassVar[bool] = False  # so y stays in integers
    derivation: ClassVar[tuple[tuple[str, str], ...]]  # for `explain`: each step in words and in mathematics
    gradient_source: ClassVar[str]  # and where those steps end, as code

    def outputs(self, y: Array, k: int) -> tuple[int, ...]:
        """The shape of one row's z, for these targets of k classes."""
        return y.shape[1:]

    def decide(self, z: Array) -> Array:
        """Each row's predicted value, or the position of its likeliest class."""
        return z

    def probabilities(self, z: Array) -> Array:
        """For a classifier, an (n, classes) array."""
        raise InputError(f"The {self.name} model has no probabilities. Use predict.")

    @abstractmethod
    def losses(self, z: Tensor, y: Array) -> Tensor:
        """Each row's loss, in NumPy that the checker can trace and that does not overflow."""

    @staticmethod
    @abstractmethod
    def in_steps(W: Tensor, b: Tensor, X: Array, y: Array) -> Tensor:
        """The mean loss as a student would write it, with a name for each value that `explain` shows."""

    @abstractmethod
    def sizes(self, z: Array, size_z: Array, y: Array, eps: float) -> tuple[float, Array]:
        """For tolerances.py: the summed loss and dz, with every term made positive."""
