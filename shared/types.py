"""Names for the kinds of value that the project passes around."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Params: TypeAlias = dict[str, Array]
Function: TypeAlias = Callable[..., Any]

# An array of whichever framework is at work, or the tracer's stand-in for one. They share operators, but no base class.
Tensor: TypeAlias = Any
Tensors: TypeAlias = dict[str, Tensor]
