"""What a check asks of a framework beyond its adapter: about tensors, layers and custom ops that a user made."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import FrameType
from typing import Any, ClassVar

from gradparity.shared.training.adapter import Adapter
from gradparity.shared.types import Array, Function, Tensor

# The gap between 1 and the next number of each type
EPSILONS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
UNBUILT = "makes weights when it is first called. Call it once, and then check it."
NARROW = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Entry:
    """Something that a user may hand us to call: a function, a layer or a custom op."""

    function: Function
    name: str
    arguments: Sequence[str] | None = None  # their names, if the function's signature does not have them
    is_custom: bool = False  # it brings its own rule for the derivative


@dataclass(frozen=True)
class CustomCall:
    op: Entry
    key: object  # the same for every call of this op
    args: Sequence[Any]
    kwargs: dict[str, Any]


class Bridge(Adapter, ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    widens_by_itself: ClassVar[bool] = False  # in `running(wide=True)`, with no help from the code's variables

    # Tensors

    @abstractmethod
    def is_tensor(self, thing: object) -> bool: ...

    @abstractmethod
    def precision(self, tensor: Tensor) -> str:
        """The name of its type, such as bfloat16 or int64."""

    @abstractmethod
    def made(self, array: Array, precision: str | None = None, beside: Tensor = None) -> Tensor:
        """A new tensor, on the device of the one `beside`."""

    def in_place_of(self, tensor: Tensor, array: Array) -> Tensor:
        """One like it, with these numbers, laid out as `array` gives them."""
        return self.made(array, self.precision(tensor), tensor)

    def is_real(self, tensor: Tensor) -> bool:
        return self.precision(tensor) in EPSILONS

    def wants_gradient(self, tensor: Tensor) -> bool:
        """Is it marked as something to differentiate by?"""
        return False

    def marked(self, tensor: Tensor) -> Tensor:
        """The same numbers, marked so."""
        return tensor

    @abstractmethod
    def tapped(self, tensor: Tensor, note: Callable[[Array], None]) -> Tensor:
        """The same numbers. In reverse mode, `note` gets the adjoint that flows back through them."""

    def decomposed(self, note: Callable[[object], None]) -> AbstractContextManager[object] | None:
        """For this long, `note` gets the values inside each operation. None where a profiler can see them."""
        return None

    def watched(self, note: Callable[[object], None]) -> AbstractContextManager[object]:
        """For this long, `note` gets each result that compiled code hands back, which no profiler is shown."""
        return nullcontext()

    # Precision, settings and state

    @abstractmethod
    def running(self, wide: bool) -> AbstractContextManager[object]:
        """Settings for the user's code: eager, so that no compiler keeps what we lend it, and float64 if `wide`."""

    def widened(self, thing: Any) -> Any:
        """float64 for a narrow float type, and a float64 copy for a constant tensor of one."""
        return thing

    def is_variable(self, thing: object) -> bool:
        """Can its numbers change?"""
        return False

    def is_weight(self, thing: object) -> bool:
        """Is it a variable that training would change?"""
        return self.is_variable(thing) and self.wants_gradient(thing)

    def borrowed(self, thing: Any, wide: bool) -> AbstractContextManager[object]:
        """For this long, a variable has memory of our own, and a layer works in float64 if `wide`."""
        return nullcontext()

    def assign(self, variable: Any, tensor: Tensor) -> Tensor:
        """Give a borrowed variable these numbers, and return what to differentiate by."""
        raise TypeError(f"{self.title} has no variables.")

    def hidden_variables(self) -> list[Any]:
        """Those that the framework keeps for the whole process."""
        return []

    def random_state(self) -> object:
        """Equal before and after a call that draws nothing."""
        return None

    def replayed(self, things: Sequence[object], draws: bool) -> AbstractContextManager[object]:
        """Each such block gets the same random numbers, and leaves the generators as it found them."""
        return nullcontext()

    # Layers, containers and custom ops

    def parts(self, thing: Any) -> list[object]:
        """What one of the framework's objects refers to."""
        return [getattr(thing, "__wrapped__", None)]

    def is_a_holder(self, thing: object) -> bool:
        """Can its attributes be put back after a call, like those of any plain object?"""
        return False

    def weights(self, thing: object) -> dict[str, Any] | None:
        """A layer's parameters by name, the frozen ones too. None for anything else."""
        return None

    def frozen_row(self, layer: object) -> tuple[Any, int] | None:
        """A weight of this layer, and the row of it that training is meant to leave alone."""
        return None

    def opened(self, thing: object) -> tuple[dict[str, Any], Function] | None:
        """For a container that only this framework knows: its leaves by name, and what builds it from a list."""
        return None

    def entry(self, thing: Any) -> Entry | None:
        """How to call a layer or a custom op."""
        return None

    def prepared(self, thing: object, args: Sequence[object], kwargs: dict[str, object]) -> object:
        """For a layer that its first call would give weights, a twin that has had that call."""
        return thing

    def require_weights(self, things: Sequence[object]) -> None:
        """Raise InputError for a layer that a call would give weights for good."""
        return None

    @abstractmethod
    def custom_call(self, frame: FrameType) -> CustomCall | None:
        """If this frame has just begun a call of a custom op."""

    def declined(self, function: Function, args: Sequence[object]) -> list[int]:
        """The positions for which a custom op's rule returns None, where `vjp` cannot tell that from zeros."""
        return []
