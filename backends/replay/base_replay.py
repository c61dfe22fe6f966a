"""What the replay is in every framework."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Set
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gradparity.backends import registry
from gradparity.shared.autodiff import kernels
from gradparity.shared.autodiff.idioms import idiomatic
from gradparity.shared.autodiff.operations import CALL, INPUT
from gradparity.shared.autodiff.operations.arithmetic import POWER
from gradparity.shared.autodiff.operations.moving import ASSIGN, INDEX
from gradparity.shared.autodiff.operations.piecewise import WHERE
from gradparity.shared.autodiff.program import Node, Program, Values, find, substitute
from gradparity.shared.tracing.batches import BatchTrace
from gradparity.shared.training.adapter import Adapter
from gradparity.shared.types import Array, Function, Tensor


class Feed(NamedTuple):
    """An argument that comes from the data. `make` takes the values of the nodes that do."""

    make: Callable[[Values], Array]
    whole: Node | None = None  # the node, if the argument is just that, entry for entry


class Recorded(NamedTuple):
    """One line of what a framework recorded, and the step of the program that it belongs to."""

    node: Node | None
    is_backward: bool
    text: str
    is_ours: bool = False  # it would not be there if the loss were written in the framework


class Replay(ABC):
    """Every array is real in here, truth values and integers too.

    What is `from_data` comes in as arguments, the `feeds`. All else that does not vary keeps its traced value.
    """

    name: ClassVar[str]
    modules: ClassVar[dict[str, Any]]  # what the operation table's source calls np, special and nn
    adapter_type: ClassVar[type[Adapter]]

    def __init__(
        self, program: Program, dtype: str = "float64", device: str = "cpu", from_data: Set[Node] = frozenset()
    ) -> None:
        self.program, self.adapter, self.from_data = program, self.adapter_type(dtype, device), from_data
        namespace = {**self.modules, "pick": self._pick, "write": self._write, "axes": _axes}
        namespace |= {"turned": self._turned, "log_ndtr": self._log_ndtr}
        replayed = [node for node in program.varying if _is_replayed(node)]
        self._functions = {op: op.value_in(self.name, namespace) for op in {node.op for node in replayed}}
        self.feeds: list[Feed] = []
        self._operands: Values = {}
        # A compiler follows `forward`, so all that it needs of the nodes is looked up here, as plain Python.
        self.steps = []
        with self.adapter.scope():
            for node in replayed:
                holder = None if node.active else _Holder.of(node.value.dtype)
                self.steps.append((node, id(node), self._functions[node.op], self._arguments(node), holder))
        self._inputs, self._output = [id(node) for node in program.params], id(program.output)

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
    def recording(self, params: Sequence[Tensor], label: Callable[[Node], str]) -> list[Recorded]:
        """What the framework itself records, in the order in which it runs, with `label` for the values' names."""

    def is_own_way(self, node: Node | None) -> bool:
        """Whether we build this step from several of the framework's operations, to match what NumPy does."""
        if node is None or node.op is INPUT:
            return False
        if node.op is INDEX:
            return not _is_a_slice(_valued(node.args[1], {}))
        function = self._functions[node.op]
        called = [function.__globals__.get(name) for name in function.__code__.co_names]
        uses_a_helper = any(
            getattr(each, "__module__", "").startswith("gradparity.") for each in called if each is not _axes
        )
        return uses_a_helper or node.op is WHERE or not node.active or node.site is None

    def tangents(self, params: list[Tensor], direction: list[Tensor]) -> Values:
        """Every active node's tangent, by the framework's forward mode."""
        keys = [id(node) for node in self.program.nodes if node.active]

        def values(w: list[Tensor]) -> list[Tensor]:
            return list(map(self.forward(w).get, keys))

        return self.by_node(dict(zip(keys, self._jvp(values, params, direction), strict=True)))

    def _jvp(self, function: Function, params: list[Tensor], direction: list[Tensor]) -> list[Tensor]:
        return self.adapter.jvp(function, params, direction)

    def scoped(
        self, params: Sequence[Tensor], scope: Callable[[str], AbstractContextManager[object]]
    ) -> dict[int, Tensor]:
        """`forward`, with each step inside a `scope` whose name `step_in` can find again."""
        values = dict(zip(self._inputs, params, strict=True))
        for number, (_, key, function, args, holder) in enumerate(self.steps):
            with scope(f"step{number}"):
                values[key] = self._result(function, args, holder, values)
        return values

    def step_in(self, name: str) -> Node | None:
        found = re.search(r"step(\d+)", name)
        return self.steps[int(found[1])][0] if found else None

    def constants(self) -> Values:
        """The tensor that stands for each array of the data."""
        return self._operands

    def value_and_grad(self, params: list[Tensor], data: Sequence[Tensor] = ()) -> tuple[Tensor, Sequence[Tensor]]:
        return self.adapter.value_and_grad(lambda w: self.loss(w, data), params)

    def fed(self, known: Values) -> list[Array]:
        """The `data` for `loss`, in NumPy."""
        return [feed.make(known) for feed in self.feeds]

    def tensors(self, arrays: Sequence[ArrayLike]) -> list[Tensor]:
        return [self.adapter.tensor(np.array(array, self.adapter.dtype)) for array in arrays]

    def forward(
        self,
        params: Sequence[Tensor],
        visit: Callable[[Node, Tensor], Tensor] | None = None,
        data: Sequence[Tensor] = (),
    ) -> dict[int, Tensor]:
        """Each varying node's value, by the node's id. `visit` may change a value before it is used."""
        values = dict(zip(self._inputs, params, strict=True))
        values.update(enumerate(data))
        for node, key, function, args, holder in self.steps:
            value = self._result(function, args, holder, values)
            values[key] = value if visit is None else visit(node, value)
        return values

    def _result(
        self, function: Function, args: list[Any], holder: "_Holder | None", values: dict[int, Tensor]
    ) -> Tensor:
        value = function(*[_look_up(arg, values) for arg in args])
        return value if holder is None else self._as_numpy_holds(value, holder)

    def loss(self, params: Sequence[Tensor], data: Sequence[Tensor] = ()) -> Tensor:
        output = self.forward(params, None, data)[self._output]
        return self.modules["total"](output) if len(output.shape) else output

    def by_node(self, values: dict[int, Tensor]) -> Values:
        found = [node for node in self.program.nodes if values.get(id(node)) is not None]
        return {node: self.adapter.array(values[id(node)]) for node in found}

    def _as_numpy_holds(self, value: Tensor, holder: "_Holder") -> Tensor:
        """What is left of a result in NumPy's dtype: True + True is True, and integers truncate and wrap."""
        value = self.real(value)
        if holder.kind == "b":
            return self.real(value != 0)
        if holder.kind == "f":
            return value
        library = self.modules["np"]
        whole = library.sign(value) * library.floor(library.abs(value))
        return whole - holder.values * library.floor((whole - holder.lowest) / holder.values)

    def _arguments(self, node: Node) -> list[Any]:
        """Arrays that do not vary become tensors once, here, or else feeds. Options stay plain Python."""
        count = node.op.array_count
        args = [self._array(arg) for arg in node.args[:count]]
        if node.op in (INDEX, ASSIGN):
            return [*args, self._positions(node, node.args[count])]
        if node.op.indexes is not None:
            return [*args, self._along_an_axis(node.args[count], node.args[0].value.shape[node.op.indexes])]
        if node.op is POWER and type(node.args[1]) in (int, float):
            args[1] = node.args[1]  # as anyone would write it
        return [*args, *_valued(node.args[count:], {})]

    def _operand(self, source: object, feed: Feed) -> Any:
        if self.from_data.isdisjoint(find(source, Node)):
            return self.adapter.tensor(feed.make({}))
        self.feeds.append(feed)
        return _Result(len(self.feeds) - 1)

    def _array(self, arg: Any) -> Any:
        if type(arg) is list:
            return [self._array(part) for part in arg]
        if type(arg) is not Node:
            return self.tensors([arg])[0]
        if _is_replayed(arg):
            return _Result(id(arg))
        if arg not in self._operands:
            feed = Feed(lambda known: np.asarray(known.get(arg, arg.value), self.adapter.dtype, order="C"), arg)
            self._operands[arg] = self._operand(arg, feed)
        return self._operands[arg]

    def _along_an_axis(self, positions: Node, length: int) -> Any:
        def make(known: Values) -> Array:
            return np.asarray(known.get(positions, positions.value), np.int64) % length

        return self._operand(positions, Feed(make, positions))

    def _positions(self, node: Node, index: Any) -> Any:
        """The frameworks' rules for indexing differ, so NumPy works out which entries are meant."""
        x, y = (arg.value if type(arg) is Node else arg for arg in node.args[:2])
        if node.op is ASSIGN:

            def source(known: Values) -> Array:
                return np.asarray(kernels.assign(np.full(np.shape(x), -1), _valued(index, known), kernels.positions(y)))

            written = self._operand(index, Feed(lambda known: np.asarray(source(known) >= 0)))
            return [written, self._operand(index, Feed(lambda known: np.asarray(np.maximum(source(known), 0))))]
        parts = _valued(index if type(index) is tuple else (index,), {})
        if _is_a_slice(parts):
            return parts
        return self._operand(index, Feed(lambda known: np.array(kernels.positions(x)[_valued(index, known)])))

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
    """Stands for an earlier step's result, by its id, or for a feed, by its number."""

    key: int


class _Holder(NamedTuple):
    """A NumPy dtype."""

    kind: str
    lowest: float
    values: float  # how many it can hold

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> "_Holder":
        lowest = float(np.iinfo(dtype).min) if dtype.kind in "iu" else 0.0
        return cls(dtype.kind, lowest, 2.0 ** (8 * dtype.itemsize))


def _is_a_slice(index: Any) -> bool:
    """Whether every framework reads it as NumPy does."""
    parts = index if type(index) is tuple else (index,)
    return all(type(p) is int or p is None or p is ... or (type(p) is slice and (p.step or 1) > 0) for p in parts)


def _valued(option: Any, known: Values) -> Any:
    return substitute(substitute(option, Node, lambda node: known.get(node, node.value)), np.integer, int)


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


def idiomatic_replay(framework: str, found: BatchTrace, dtype: str, device: str) -> Replay:
    """For speed: in the framework's own fused operations, and with the data as arguments."""
    program = idiomatic(found.program, found.from_data)
    built: Replay = registry.load(framework, registry.FRAMEWORKS)(program, dtype, device, found.from_data)
    return built
