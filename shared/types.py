"""Names for the kinds of array that the project passes around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Params: TypeAlias = dict[str, Array]

# An array of whichever framework is at work. The frameworks share operators, but no base class.
Tensor: TypeAlias = Any
Tensors: TypeAlias = dict[str, Tensor]
