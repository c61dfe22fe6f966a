"""A function, a layer or a custom op, whose derivative is the one that its framework takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gradparity.backends.bridges.bridge import Bridge, Entry
from gradparity.shared.errors import InputError
from gradparity.usercode import calls
from gradparity.usercode.calls import Call
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.differentiable import Differentiable, Input, inputs_of, start_of
from gradparity.usercode.hosting.host import Host, reach_of
from gradparity.usercode.hosting.stage import Stage, narrowest
from gradparity.usercode.sandbox import Sandbox


class OwnStage(Stage):
    def __init__(
        self,
        host: Host,
        sandbox: Sandbox,
        bridge: Bridge,
        entry: Entry,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> None:
        self.bridge, self.entry = bridge, entry
        call, arguments = bound(entry, args, kwargs)
        self.upstream = arguments.pop("upstream", None) if "upstream" not in call.names else None
        unused = [name for name in arguments if name not in call.names]
        if unused:
            raise InputError(f"{entry.name} does not take {', '.join(unused)}.")
        self.own_weights, self.other_weights = _weights(bridge, entry, arguments)
        weights = self.own_weights | self.other_weights
        for weight, row in filter(None, map(bridge.frozen_row, host.things)):
            for name in (name for name, each in weights.items() if each.original is weight):
                weights[name] = replace(weights[name], frozen=row, start=bridge.array(weight)[row])
        precision = narrowest(each.precision for each in weights.values()) if weights else None
        inputs = inputs_of(bridge, arguments, precision)
        inputs |= weights
        self.function = Differentiable(host, bridge, call, arguments, inputs, tuple(weights))
        super().__init__(host, sandbox, [entry.function, arguments], start_of(inputs))
        if self.upstream is not None:
            self.values["upstream"] = nests.mapped(nests.as_numpy, self.upstream)

    def run(self, values: dict[str, Any]) -> object:
        return self.function.outputs(values)

    def given_precisions(self) -> list[str | None]:
        return [each.precision for each in self.function.inputs.values()]

    def rehearse(self) -> None:
        """Code that was written for float32 may refuse NumPy's float64, or a plain number."""
        try:
            super().rehearse()
        except InputError as error:
            inputs, bridge = self.function.inputs, self.bridge
            loose = [
                name
                for name, each in inputs.items()
                if each.precision == "float64" and not bridge.is_tensor(each.original)
            ]
            narrowed = {name: replace(inputs[name], precision="float32") for name in loose}
            if not narrowed:
                raise
            self.function = replace(self.function, inputs={**inputs, **narrowed})
            try:
                super().rehearse()
            except InputError:
                raise error from None


def bound(entry: Entry, args: Sequence[object], kwargs: Mapping[str, object]) -> tuple[Call, dict[str, Any]]:
    if entry.arguments is None and calls.named(entry.function):
        return calls.bind(entry.function, args, kwargs)
    known = entry.arguments or ()
    names = [*known, *(f"arg{i}" for i in range(len(known), len(args)))][: len(args)]
    keywords = {name: name for name in kwargs if name != "upstream"}
    return Call(entry.function, tuple(names), keywords), dict(zip(names, args, strict=True)) | dict(kwargs)


def _weights(
    bridge: Bridge, entry: Entry, arguments: Mapping[str, object]
) -> tuple[dict[str, Input], dict[str, Input]]:
    """Those of the layer itself and of any layer among the arguments; and those that the code finds elsewhere."""
    owner = getattr(entry.function, "__self__", entry.function)
    layers = [("", owner), *((nests.name_of(path), leaf) for path, leaf in nests.leaves(dict(arguments)).items())]
    taken, names = set[int](), {nests.name_of(path) for path in nests.leaves(dict(arguments))}

    def gathered(pairs: list[tuple[str, object]]) -> dict[str, Input]:
        found = {}
        for name, weight in pairs:
            if id(weight) not in taken and bridge.is_variable(weight) and bridge.is_real(weight):
                while name in names:
                    name += "_"
                taken.add(id(weight))
                names.add(name)
                found[name] = Input(weight, None, bridge.precision(weight))
        return found

    def inside(layers: list[tuple[str, object]]) -> list[tuple[str, object]]:
        pairs = [(prefix, pair) for prefix, layer in layers for pair in (bridge.weights(layer) or {}).items()]
        return [(f"{prefix}.{name}".lstrip("."), weight) for prefix, (name, weight) in pairs]

    own = gathered(inside(layers))
    reach = reach_of(entry.function)
    things = [thing for thing in reach.reached.values() if bridge.weights(thing)]
    things.sort(key=lambda layer: -len(bridge.weights(layer) or ()))  # a model before its parts
    others = gathered(inside([(reach.name_of(layer), layer) for layer in things if layer is not owner]))
    loose = [thing for thing in reach.reached.values() if bridge.is_weight(thing) and id(thing) not in taken]
    return own, others | gathered([(reach.name_of(weight), weight) for weight in loose])
