"""A function that is written in a framework, with the derivatives that the framework takes of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradparity.backends import bridges
from gradparity.backends.bridges.bridge import EPSILONS, Bridge
from gradparity.shared.errors import InputError
from gradparity.shared.tracing.copying import Copier
from gradparity.shared.trees import Path
from gradparity.shared.types import Array, Function, Tensor
from gradparity.usercode.calls import Call, title
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.host import Host, Understudies

Point = Mapping[str, Any]  # NumPy's arrays and Python's numbers, by the names of their inputs


@dataclass(frozen=True, eq=False)
class Input:
    """One array or number that the function reads: among its arguments, at `path`, or else a layer's weight."""

    original: Any
    path: Path | None
    precision: str | None  # of the tensor that it is given as; None if it is to stay what it is
    frozen: int | None = None  # a row that is held as it is, such as an embedding's padding
    start: Any = None  # that row's numbers


@dataclass(frozen=True, eq=False)
class Differentiable:
    host: Host
    bridge: Bridge
    call: Call
    arguments: Mapping[str, object]  # as the user gave them
    inputs: Mapping[str, Input]
    varying: Sequence[str]
    upstreams: Sequence[str] = ()  # with these among the varying, it is the function's gradient in its place
    understudies: Understudies = field(default_factory=dict)

    def outputs(self, point: Point, seen: Function = len) -> list[Array]:
        """`seen` is shown them as tensors."""

        def forwards(function: Function, inputs: list[Tensor]) -> list[Tensor]:
            outputs: list[Tensor] = function(inputs)
            seen(outputs)
            return outputs

        return self._run(point, forwards)  # type: ignore[return-value]

    def output_precisions(self, point: Point) -> list[str]:
        precisions: list[str] = []
        self.outputs(point, seen=lambda outputs: precisions.extend(map(self.bridge.precision, outputs)))
        return precisions

    def vjp(self, point: Point, upstreams: Sequence[Array] | None = None, seen: Function = len) -> list[Array | None]:
        """With no upstreams, the gradient of the outputs' sum. `seen` is shown the outputs on the way."""

        def backwards(function: Function, inputs: list[Tensor]) -> Sequence[Tensor | None]:
            def seeds(outputs: list[Tensor]) -> list[Tensor]:
                seen(outputs)
                arrays = upstreams or [np.ones(tuple(y.shape)) for y in outputs]
                pairs = zip(arrays, outputs, strict=True)
                return [self._tensor(np.reshape(u, tuple(y.shape)), self.bridge.precision(y), y) for u, y in pairs]

            return self.bridge.vjp(function, inputs, seeds)

        grads = zip(self.varying, self._run(point, backwards), strict=True)
        return [None if g is None else _with_row(g, self.inputs[name], 0) for name, g in grads]

    def jvp(self, point: Point, directions: Sequence[Array]) -> list[Array | None]:
        def forwards(function: Function, inputs: list[Tensor]) -> Sequence[Tensor | None]:
            kept = [_with_row(v, self.inputs[name], 0) for name, v in zip(self.varying, directions, strict=True)]
            pairs = zip(kept, inputs, strict=True)
            return self.bridge.jvp(function, inputs, [self._tensor(v, self.bridge.precision(x), x) for v, x in pairs])

        return self._run(point, forwards)

    def declined(self, point: Point) -> list[str]:
        """The inputs for which a custom rule returns None, where the framework would make zeros of that."""
        with self.host.calling():
            values = self._arguments(point, {})
            positions = self.bridge.declined(self.call.function, [values[name] for name in self.call.names])
        arguments = [self.call.names[i] for i in positions]
        return [name for name in self.varying if (self.inputs[name].path or [None])[0] in arguments]

    def _tensor(self, value: object, precision: str | None, beside: object) -> Tensor:
        return self.host.tensor(self.bridge, value, precision, beside)

    def _arguments(self, point: Point, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
        new = {}
        for name, each in self.inputs.items():
            if each.path is not None and name in tensors:
                new[each.path] = tensors[name]
            elif each.path is not None:
                stays = each.precision is None
                new[each.path] = point[name] if stays else self._tensor(point[name], each.precision, each.original)
        return dict(nests.replaced(dict(self.arguments), new))

    def _run(
        self, point: Point, act: Callable[[Function, list[Tensor]], Sequence[Tensor | None]]
    ) -> list[Array | None]:
        """`act` on the function as one from a list of tensors to another, and on that first list."""
        own = [name for name in self.varying if name not in self.upstreams]
        weights: dict[str, Tensor] = {}

        def function(tensors: list[Tensor]) -> list[Tensor]:
            return self._real(self.call(self._arguments(point, dict(zip(own, tensors, strict=True)))))

        def gradient(tensors: list[Tensor]) -> list[Tensor]:
            named = dict(zip(self.varying, tensors, strict=True)) | weights
            inputs = [named[name] for name in own]
            grads = self.bridge.vjp(
                function, inputs, lambda outputs: [named[name] for name in self.upstreams], again=True
            )
            return [0 * x if g is None else g for g, x in zip(grads, inputs, strict=True)]

        held = [self.inputs[name].original for name in own if self.inputs[name].path is None]
        with self.host.calling(self.understudies, held):
            tensors = {}
            for name in self.varying:
                each = self.inputs[name]
                tensors[name] = self._tensor(_with_row(point[name], each, each.start), each.precision, each.original)
                if each.path is None and name in own:
                    tensors[name] = weights[name] = self.bridge.assign(each.original, tensors[name])
            results = act(gradient if self.upstreams else function, list(tensors.values()))
            return [None if result is None else self.bridge.array(result) for result in results]

    def _real(self, result: object) -> list[Tensor]:
        """Whole numbers, such as the positions of maxima, have no slope."""
        tensors = [leaf for leaf in nests.leaves(result).values() if self.bridge.is_tensor(leaf)]
        name = title(self.call.function)
        if any("complex" in self.bridge.precision(tensor) for tensor in tensors):
            raise InputError(f"{name} returns complex numbers. Return their real and imaginary parts.")
        real = [tensor for tensor in tensors if self.bridge.precision(tensor) in EPSILONS]
        if not real:
            raise InputError(
                f"{name} returns no tensor of real numbers, so {self.bridge.title} has nothing to differentiate. "
                "Return the tensor itself, without .item(), float() or .numpy(); or pass your own gradient."
            )
        return real

    def copied_by(self, copier: Copier) -> "Differentiable":
        return replace(self, understudies=self.host.understudies(copier))


def _with_row(array: Array, of: Input, numbers: object) -> Array:
    """With these numbers in the frozen row, if there is one."""
    if of.frozen is not None:
        array = array.copy()
        array[of.frozen] = numbers
    return array


def inputs_of(bridge: Bridge, arguments: Mapping[str, object], precision: str | None) -> dict[str, Input]:
    """Every tensor, array and real number among the arguments.

    Another framework's tensors become this one's. So do NumPy's arrays, unless they come beside its own tensors;
    real ones then get `precision`, or keep their own if that is None.
    """
    leaves = nests.leaves(dict(arguments))
    has_own = any(map(bridge.is_tensor, leaves.values()))
    found = {}
    for path, leaf in leaves.items():
        own = nests.precision_of(leaf)
        is_numpy = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biuf"
        if bridges.bridge_of_tensor(leaf) is not None:
            found[nests.name_of(path)] = Input(leaf, path, own)
        elif is_numpy and not has_own:
            found[nests.name_of(path)] = Input(leaf, path, precision or own if own in EPSILONS else own)
        elif is_numpy or isinstance(leaf, float):
            found[nests.name_of(path)] = Input(leaf, path, None)
    return found


def start_of(inputs: Mapping[str, Input]) -> dict[str, Any]:
    return {name: nests.as_numpy(each.original) for name, each in inputs.items()}
