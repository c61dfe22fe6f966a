"""One of the functions that are compared. Whatever it is written in, it takes and gives NumPy's arrays here."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradparity.backends.bridges.bridge import Bridge
from gradparity.checking.oracles.differences import FINE, Line, noise
from gradparity.comparing.ports.spread import typical_size
from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.program import Program
from gradparity.shared.errors import InputError
from gradparity.shared.tracing.tape import UntraceableError
from gradparity.shared.tracing.trace import trace
from gradparity.shared.trees import Path
from gradparity.shared.types import Array, Function, Tensor
from gradparity.usercode.calls import Call
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.differentiable import Differentiable, Input, Point
from gradparity.usercode.hosting.expressions import Written
from gradparity.usercode.hosting.host import Host, Understudies
from gradparity.usercode.hosting.recording import Recorder, Recording

MOST_DIFFERENCED = 48  # entries of one array, in a NumPy function that cannot be traced


@dataclass
class Slopes:
    """A gradient. Where it had to be measured, `errors` bounds how well, and is infinite for an entry left out."""

    arrays: list[Array]
    errors: list[Array | float] = field(default_factory=list)


def is_number(leaf: object) -> bool:
    """A tensor, an array of numbers, or a real number. A whole number by itself is a size or a setting."""
    leaf = nests.as_numpy(leaf)
    return isinstance(leaf, float) or (isinstance(leaf, np.ndarray | np.floating) and leaf.dtype.kind in "biuf")


class Side(ABC):
    bridge: Bridge | None = None

    def __init__(self, name: str, host: Host, call: Call, arguments: Mapping[str, object]) -> None:
        self.name, self.host, self.call, self.arguments = name, host, call, arguments
        self.varying: Sequence[str] = ()
        self.recorder = Recorder()
        self.keys: list[Path] = []  # of its results, in the order in which they are compared

    def results_of(self, returned: object) -> list[Any]:
        """The numbers that it returned: in the order of `keys` if it has just those, and else in its own."""
        leaves = {key: leaf for key, leaf in nests.leaves(returned).items() if not isinstance(leaf, str | None)}
        if leaves.keys() != set(self.keys):
            self.keys = list(leaves)
        return [leaves[key] for key in self.keys]

    @abstractmethod
    def outputs(self, point: Point) -> list[Array]: ...

    @abstractmethod
    def gradient(self, point: Point, upstreams: Sequence[Array]) -> Slopes: ...

    @abstractmethod
    def _run_recorded(self, point: Point) -> None: ...

    @abstractmethod
    def adjoints(self, point: Point, upstreams: Sequence[Array]) -> Recording:
        """A recording in which each step has its adjoint, if any arrives."""

    def outputs_without(self, written: Written, point: Point) -> list[Array]:
        """As if this expression only handed on the array that it reads."""
        with self.recorder.recording(bypassed=written) as recording:
            self._run_recorded(point)
        return [step.value for step in recording.outputs]

    def recorded(self, point: Point, swaps: Mapping[int, Array] | None = None) -> Recording:
        """Without `swaps`, it has the values inside library calls too."""
        with self.recorder.recording(swaps=swaps) as recording:
            if swaps:
                self._run_recorded(point)
            else:
                with self.recorder.looking_inside(self.bridge):
                    self._run_recorded(point)
        return recording

    @property
    def understudies(self) -> Understudies:
        return self.host.understudies(self.recorder)


class FrameworkSide(Side):
    bridge: Bridge

    def __init__(self, name: str, host: Host, call: Call, arguments: Mapping[str, object], bridge: Bridge) -> None:
        super().__init__(name, host, call, arguments)
        self.bridge = bridge
        leaves = nests.leaves(dict(arguments))
        self.inputs: dict[str, Input] = {}
        for path, leaf in leaves.items():
            if is_number(leaf):
                self.inputs[nests.name_of(path)] = Input(leaf, path, nests.precision_of(leaf))

    def function(self, understudies: Understudies | None = None) -> Differentiable:
        def tensors(*args: object, **kwargs: object) -> list[Tensor]:
            return [self._as_real(result) for result in self.results_of(self.call.function(*args, **kwargs))]

        tensors.__name__ = self.name
        inputs = dict(self.inputs)
        for name in self.varying:  # a plain number becomes a tensor, to be differentiated by
            inputs[name] = replace(inputs[name], precision=inputs[name].precision or "float32")
        call = replace(self.call, function=tensors)
        return Differentiable(
            self.host, self.bridge, call, self.arguments, inputs, self.varying, (), understudies or {}
        )

    def _as_real(self, result: object) -> Tensor:
        """Whole numbers and plain numbers are compared too. They have no slope."""
        if self.bridge.is_tensor(result) and self.bridge.precision(result).startswith(("float", "bfloat", "complex")):
            return result
        return self.host.tensor(self.bridge, _real(self.name, nests.as_numpy(result)), "float32")

    def outputs(self, point: Point) -> list[Array]:
        return [output.astype(float) for output in self.function().outputs(point)]

    def gradient(self, point: Point, upstreams: Sequence[Array]) -> Slopes:
        return self._slopes(self.function().vjp(point, upstreams), point)

    def _slopes(self, grads: Sequence[Array | None], point: Point) -> Slopes:
        pairs = zip(self.varying, grads, strict=True)
        return Slopes([np.zeros(np.shape(point[name])) if g is None else g.astype(float) for name, g in pairs])

    def _run_recorded(self, point: Point) -> None:
        self.function(self.understudies).outputs(point, seen=self.recorder.finish)

    def adjoints(self, point: Point, upstreams: Sequence[Array]) -> Recording:
        with self.recorder.recording(taps=True) as recording:
            self.function(self.understudies).vjp(point, upstreams, seen=self.recorder.finish)
        return recording

    def gradient_without(self, written: Written, point: Point, upstreams: Sequence[Array]) -> Slopes:
        """As if this expression only handed on the array that it reads."""
        with self.recorder.recording(bypassed=written):
            return self._slopes(self.function(self.understudies).vjp(point, upstreams, self.recorder.finish), point)


class NumpySide(Side):
    """Its gradient comes from a trace, or else from finite differences."""

    def __init__(self, name: str, host: Host, call: Call, arguments: Mapping[str, object]) -> None:
        super().__init__(name, host, call, arguments)
        self.paths = {nests.name_of(path): path for path in nests.leaves(dict(arguments))}
        self.is_confirmed = False
        self.untraceable = ""  # the reason

    def _own(self, value: object) -> object:
        if not isinstance(value, np.ndarray):
            return value
        return value.astype(float if self.host.is_wide and value.dtype.kind == "f" else value.dtype)

    def _values(self, point: Point) -> dict[str, Any]:
        copies = {self.paths[name]: self._own(value) for name, value in point.items()}
        return dict(nests.replaced(dict(self.arguments), copies))

    def outputs(self, point: Point) -> list[Array]:
        with self.host.calling():
            return [
                _real(self.name, nests.as_numpy(result)) for result in self.results_of(self.call(self._values(point)))
            ]

    def _run_recorded(self, point: Point) -> None:
        with self.host.calling(self.understudies):
            self.recorder.finish(self.results_of(self.call(self._values(point))))

    def _total(self, point: Point, upstreams: Sequence[Array]) -> float:
        return float(sum(np.ravel(u) @ np.ravel(y) for u, y in zip(upstreams, self.outputs(point), strict=True)))

    def _program(self, point: Point, upstreams: Sequence[Array]) -> Program:
        values = self._values({**point, **{name: np.array(point[name], float) for name in self.varying}})
        leaves = nests.leaves(values)

        def run(copy: Function) -> Tensor:
            call = replace(self.call, function=copy(self.call.function))
            results = self.results_of(call({name: copy(value, name) for name, value in values.items()}))
            return sum(
                np.sum(np.multiply(result, np.reshape(u, np.shape(result))))
                for result, u in zip(results, upstreams, strict=True)
            )

        return trace(run, {name: leaves[self.paths[name]] for name in self.varying})

    def gradient(self, point: Point, upstreams: Sequence[Array]) -> Slopes:
        try:
            program = self._program(point, upstreams)
        except UntraceableError as error:
            self.untraceable = str(error)
            return self._by_differences(point, upstreams)
        adjoint = reverse.adjoints(program, program.traced_values())
        arrays = [np.asarray(adjoint.get(node, np.zeros(np.shape(node.value))), float) for node in program.params]
        if self.is_confirmed or self._confirms(arrays, point, upstreams):
            self.is_confirmed = True
            return Slopes(arrays)
        return self._by_differences(point, upstreams)

    def _line(self, point: Point, upstreams: Sequence[Array], direction: Mapping[str, Array]) -> Line:
        def along(t: float) -> float:
            with suppress(Exception):
                return self._total({**point, **{name: point[name] + t * v for name, v in direction.items()}}, upstreams)
            return np.nan

        value = along(0.0)
        return Line(along, value, noise(along, value))

    def _confirms(self, arrays: list[Array], point: Point, upstreams: Sequence[Array]) -> bool:
        """The tracer is ours, and could be wrong. One slope in a random direction shows whether it is."""
        rng = np.random.default_rng(0)
        direction = {
            name: typical_size(point[name]) * rng.standard_normal(np.shape(point[name])) for name in self.varying
        }
        terms = np.concatenate([np.ravel(g * v) for g, v in zip(arrays, direction.values(), strict=True)])
        slope = self._line(point, upstreams, direction).slope()
        return bool(abs(terms.sum() - slope.value) <= 8 * slope.error + 1e-7 * np.linalg.norm(terms))

    def _by_differences(self, point: Point, upstreams: Sequence[Array]) -> Slopes:
        rng, found = np.random.default_rng(0), Slopes([])
        for name in self.varying:
            shape, size = np.shape(point[name]), typical_size(point[name])
            slopes, errors = np.zeros(shape), np.full(shape, np.inf)
            for i in rng.permutation(slopes.size)[:MOST_DIFFERENCED]:
                v = np.zeros(shape)
                v.flat[i] = size
                line = self._line(point, upstreams, {name: v})
                slope = line.slope(enough=lambda slope: slope.error < 1e-8 * abs(slope.value))
                bend = abs(line.quotient(FINE, 1).value - line.quotient(FINE, -1).value)  # wide on a kink
                if np.isfinite(slope.value + bend):
                    slopes.flat[i], errors.flat[i] = slope.value / size, (8 * slope.error + bend) / size
            found.arrays.append(slopes)
            found.errors.append(errors)
        return found

    def adjoints(self, point: Point, upstreams: Sequence[Array]) -> Recording:
        recording = self.recorded(point)
        with suppress(UntraceableError):
            program = self._program(point, upstreams)
            adjoint = reverse.adjoints(program, program.traced_values(), keep=True)
            by_value = {np.asarray(node.value, float).tobytes(): np.asarray(g) for node, g in adjoint.items()}
            for step in recording.steps:
                step.adjoint = by_value.get(step.value.tobytes())
        return recording


def _real(name: str, result: object) -> Array:
    array = np.asarray(result)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} returns a {type(result).__name__}, where real numbers are needed.")
    return array.astype(float)
