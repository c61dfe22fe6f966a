"""What the replay is in every framework."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gradparity.backends import registry
from gradparity.shared.autodiff import kernels
from gradparity.shared.autodiff.operations import CALL
from gradparity.shared.autodiff.operations.arithmetic import POWER
from gradparity.shared.autodiff.operations.moving import ASSIGN, INDEX
from gradparity.shared.autodiff.program import Node, Program, Values, substitute
from gradparity.shared.training.adapter import Adapter
from gradparity.shared.types import Tensor


class Replay(ABC):
    """Every array is real in here, truth values and integers too. Indices keep the values they were traced with."""

    name: ClassVar[str]
    modules: ClassVar[dict[str, Any]]  # what the operation table's source calls np and special
    adapter_type: ClassVar[type[Adapter]]

    def __init__(self, program: Program, dtype: str = "float64", device: str = "cpu") -> None:
        self.program, self.adapter = program, self.adapter_type(dtype, device)
        namespace = {**self.modules, "pick": self._pick, "write": self._write, "axes": _axes}
        namespace |= {"turned": self._turned, "log_ndtr": self._log_ndtr}
        replayed = [node for node in program.varying if _is_replayed(node)]
        self.functions = {op: op.value_in(self.name, namespace) for op in {node.op for node in replayed}}
        self.constants: Values = {}
        with self.adapter.scope():
            self.steps = [(node, self._arguments(node)) for node in replayed]

    @abstractmethod
    def real(self, tensor: Tensor) -> Tensor:
        """Truth values as 0.0 and 1.0."""

    @abstractmethod
    def gather(self, tensor: Tensor, positions: Tensor) -> Tensor:
        """The entries at these positions of the flattened `tensor`."""

    @abstractmethod
    def adjoints(self, params: Sequence[Tensor]) -> tuple[Values, Values]:
        """Every varying node's value, and every active node's adjoint."""

    @abstractmethod
    def recording(self, params: Sequence[Tensor]) -> tuple[list[str], list[str]]:
        """What the framework itself records for the forward pass and for the backward pass, a line each."""

    def value_and_grad(self, params: list[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        return self.adapter.value_and_grad(self.loss, params)

    def tensors(self, arrays: Sequence[ArrayLike]) -> list[Tensor]:
        return [self.adapter.tensor(np.array(array, self.adapter.dtype)) for array in arrays]

    def forward(
        self, params: Sequence[Tensor], visit: Callable[[Node, Tensor], Tensor] | None = None
    ) -> dict[int, Tensor]:
        """Each varying node's value, by the node's id. `visit` may change a value before it is used."""
        values = {id(node): w for node, w in zip(self.program.params, params, strict=True)}
        for node, args in self.steps:
            value = self.functions[node.op](*[_look_up(arg, values) for arg in args])
            if not node.active:
                value = self._as_numpy_holds(self.real(value), node.value.dtype)
            values[id(node)] = value if visit is None else visit(node, value)
        return values

    def loss(self, params: Sequence[Tensor]) -> Tensor:
        return self.modules["total"](self.forward(params)[id(self.program.output)])

    def by_node(self, values: dict[int, Tensor]) -> Values:
        found = [node for node in self.program.nodes if values.get(id(node)) is not None]
        return {node: self.adapter.array(values[id(node)]) for node in found}

    def _as_numpy_holds(self, value: Tensor, dtype: np.dtype[Any]) -> Tensor:
        """What is left of a real result in NumPy's dtype: True + True is True, and integers truncate and wrap."""
        if dtype.kind == "b":
            return self.real(value != 0)
        if dtype.kind == "f":
            return value
        library = self.modules["np"]
        whole = library.sign(value) * library.floor(library.abs(value))
        lowest, count = float(np.iinfo(dtype).min), 2.0 ** (8 * dtype.itemsize)
        return whole - count * library.floor((whole - lowest) / count)

    def _arguments(self, node: Node) -> list[Any]:
        """Arrays that do not vary become tensors once, here. Options stay plain Python."""
        count = node.op.array_count
        args = [self._array(arg) for arg in node.args[:count]]
        options = substitute(substitute(node.args[count:], Node, lambda n: n.value), np.integer, int)
        if node.op in (INDEX, ASSIGN):
            options = (self._positions(node, options[0]),)
        elif node.op is POWER and type(node.args[1]) in (int, float):
            args[1] = node.args[1]  # as anyone would write it
        return [*args, *options]

    def _array(self, arg: Any) -> Any:
        if type(arg) is list:
            return [self._array(part) for part in arg]
        if type(arg) is not Node:
            return self.tensors([arg])[0]
        if _is_replayed(arg):
            return _Result(id(arg))
        if arg not in self.constants:
            self.constants[arg] = self.tensors([arg.value])[0]
        return self.constants[arg]

    def _positions(self, node: Node, index: Any) -> Any:
        """The frameworks' rules for indexing differ, so NumPy works out which entries are meant."""
        x, y = (arg.value if type(arg) is Node else arg for arg in node.args[:2])
        if node.op is ASSIGN:
            source = kernels.assign(np.full(np.shape(x), -1), index, kernels.positions(y))
            return self.adapter.tensor(source >= 0), self.adapter.tensor(np.asarray(np.maximum(source, 0)))
        parts = index if type(index) is tuple else (index,)
        if all(type(p) is int or p is None or p is ... or (type(p) is slice and (p.step or 1) > 0) for p in parts):
            return parts
        return self.adapter.tensor(np.array(kernels.positions(x)[index]))

    def _pick(self, x: Tensor, index: Any) -> Tensor:
        return x[index] if type(index) is tuple else self.gather(x, index)

    def _write(self, x: Tensor, index: Any, y: Tensor) -> Tensor:
        written, source = index
        return self.modules["where"](written, self.gather(y, source), x)

    def _turned(self, vectors: Tensor, like: ArrayLike) -> Tensor:
        """Each framework's solver has signs of its own. These are the ones that the user's code saw."""
        overlap = self.modules["total"](vectors * self.tensors([like])[0], -2)
        return self.modules["where"](overlap[..., None, :] < 0, -vectors, vectors)

    def _log_ndtr(self, x: Tensor) -> Tensor:
        """In three pieces, to full precision. Each is kept to its own range, so that no slope is NaN."""
        library, erfc, where = self.modules["np"], self.modules["special"].erfc, self.modules["where"]
        one = 0 * x + 1
        is_far, is_right = x < -10, x > 0
        far, left, right = where(is_far, x, -10 * one), where(is_far | is_right, -one, x), where(is_right, x, one)
        series = one
        for k in range(20, 0, -1):  # 1 - 1/x**2 + 3/x**4 - 15/x**6 + ...
            series = 1 - (2 * k - 1) * series / far**2
        tail = library.log(series / -far) - far**2 / 2 - math.log(2 * math.pi) / 2
        near = where(is_right, library.log1p(-erfc(right / 2**0.5) / 2), library.log(erfc(-left / 2**0.5) / 2))
        return where(is_far, tail, near)


class _Result(NamedTuple):
    """Stands for an earlier step's result."""

    key: int


def _is_replayed(node: Node) -> bool:
    """A call with no rule keeps the result that it was traced with, and so does each part of that result."""
    if not node.varies or node.op is CALL:
        return False
    first = node.args[0] if node.args else None
    return not (type(first) is Node and isinstance(first.value, tuple | list))


def _look_up(arg: Any, values: dict[int, Tensor]) -> Any:
    if type(arg) is list:
        return [_look_up(part, values) for part in arg]
    return values[arg.key] if type(arg) is _Result else arg


def _axes(x: Tensor, axis: Any) -> Any:
    return tuple(range(x.ndim)) if axis is None else axis


def replay(framework: str, program: Program, dtype: str = "float64", device: str = "cpu") -> Replay:
    built: Replay = registry.load(framework, registry.FRAMEWORKS)(program, dtype, device)
    return built
