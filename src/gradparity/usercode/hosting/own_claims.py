"""The claim that a framework's own derivative of a function is right."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradparity.shared import trees
from gradparity.shared.errors import one_of
from gradparity.shared.tracing.copying import Copier
from gradparity.shared.types import Array, Tensor
from gradparity.usercode.calls import DIRECTION, UPSTREAM, Call, Supplied
from gradparity.usercode.claim import GRADIENT, JVP, VJP, Claim, Kind, Read
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.choosing import Choice, within
from gradparity.usercode.hosting.differentiable import Differentiable, Input, Point
from gradparity.usercode.hosting.own_stage import OwnStage
from gradparity.usercode.places import Place


@dataclass(frozen=True, eq=False)
class Forward:
    """The function as a claim calls it: with every input by name."""

    function: Differentiable
    __wrapped__: object  # the user's code, for a sandbox to find
    missing: Sequence[str] = ()

    @property
    def host(self) -> object:
        return self.function.host

    def __call__(self, /, **point: Any) -> object:
        outputs = self.function.outputs(point)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def copied_by(self, copier: Copier) -> "Forward":
        return replace(self, function=self.function.copied_by(copier))


class Reverse(Forward):
    def __call__(self, upstream: object = None, /, **point: Any) -> object:
        upstreams = None if upstream is None else list(map(np.asarray, trees.leaves(upstream).values()))
        grads = self.function.vjp(point, upstreams)
        found: list[Array | None] = []
        for name, grad in zip(self.function.varying, grads, strict=True):
            if name in self.missing and (grad is None or not grad.any()):
                found.append(None)
            else:
                found.append(np.zeros(np.shape(point[name])) if grad is None else grad)
        return tuple(found)

    def is_sound(self, point: Point) -> bool:
        """Reverse mode alone would pass a rule that changes the outputs, or adds a constant to a tangent."""
        function, outputs = self.function, list[Tensor]()
        function.vjp(point, seen=outputs.extend)
        for tensor, plain in zip(outputs, function.outputs(point), strict=True):
            if np.linalg.norm(function.bridge.array(tensor) - plain) > 1e-4 * np.linalg.norm(plain):
                return False
        with suppress(Exception):  # it may have no forward mode
            tangents = function.jvp(point, [np.zeros(np.shape(point[name])) for name in function.varying])
            return not any(tangent is not None and (np.abs(tangent) > 0).any() for tangent in tangents)
        return True


class ForwardMode(Forward):
    def __call__(self, direction: Any = None, /, **point: Any) -> object:
        shapes = [np.shape(point[name]) for name in self.function.varying]
        parts = np.split(direction, np.cumsum([int(np.prod(shape)) for shape in shapes])[:-1])
        tangents = self.function.jvp(point, [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)])
        return tuple(0 if tangent is None else tangent for tangent in tangents)


def first_order(
    stage: OwnStage, choice: Choice, kind: Kind, domain: Mapping[str, object], blur: float, precision: str
) -> Claim:
    function, values = choice.function, stage.values
    count = len(function.outputs(values))
    keywords = {name: name for name in function.inputs}
    if kind is JVP:
        derivative = Call(ForwardMode(function, stage.code), (Supplied(DIRECTION),), keywords)
    else:
        upstream = () if kind is GRADIENT else (Supplied(UPSTREAM),)
        derivative = Call(Reverse(function, stage.code, choice.missing), upstream, keywords)
    mode = "forward" if kind is JVP else "reverse"
    return Claim(
        kind,
        values,
        Call(Forward(function, stage.code), (), keywords),
        None,
        derivatives=(derivative,),
        parameters=tuple(Place(name, values, (name,), is_argument=True) for name in function.varying),
        reads=tuple(Read((i,)) for i in range(count if kind is JVP else len(function.varying))),
        domain=_by_array(domain, function.varying),
        leaves_state=stage.leaves_state,
        replays=stage.host.draws,
        notes=tuple(choice.notes),
        blur=blur,
        precision=precision,
        said=f"{stage.bridge.title}'s own {mode} mode gives {kind.phrase} `{stage.entry.name}`",
    )


def random_upstreams(stage: OwnStage, function: Differentiable, seed: int) -> dict[str, Array]:
    rng, outputs = np.random.default_rng([seed, 4]), function.outputs(stage.values)
    names = ["the upstream"] if len(outputs) == 1 else [f"upstream {i + 1}" for i in range(len(outputs))]
    arrays = [(rng.uniform(0.5, 1.5, y.shape) * rng.choice([-1, 1], y.shape)).astype(y.dtype) for y in outputs]
    return dict(zip(names, map(np.asarray, arrays), strict=True))


def second_order(
    stage: OwnStage, choice: Choice, names: Sequence[str], domain: Mapping[str, object], blur: float, precision: str
) -> Claim:
    """The backward pass is itself a function, of the inputs and the upstreams. Its own backward pass is the claim.

    `names` are those of the upstreams among the stage's values.
    """
    function = choice.function
    beside = function.inputs[function.varying[0]].original
    inputs = dict(function.inputs)
    for name, its_own in zip(names, function.output_precisions(stage.values), strict=True):
        inputs[name] = Input(beside, None, its_own)
    gradient = replace(function, inputs=inputs, varying=[*function.varying, *names], upstreams=names)
    claim = first_order(stage, replace(choice, function=gradient, missing=[]), VJP, domain, blur, precision)
    said = f"{stage.bridge.title}'s own double backward is the derivative of the backward pass of `{stage.entry.name}`"
    return replace(claim, said=said, label="the second derivative by {}")


def _by_array(domain: Mapping[str, object], varying: Sequence[str]) -> dict[str, object]:
    found: dict[str, object] = {}
    for group, where in domain.items():
        named = [name for name in varying if within(name, group)] or [one_of("parameter in domain:", group, varying)]
        found |= dict.fromkeys(named, where)
    return found


def nested(function: Differentiable, arrays: object) -> object:
    """One array for each varying input, put into containers like the user's. A layer's weights come as a dict."""
    if arrays is None:
        return None
    flat = dict(zip(function.varying, arrays if isinstance(arrays, tuple) else [arrays], strict=True))
    paths = {name: function.inputs[name].path for name in flat}
    new = {path: flat[name] for name, path in paths.items() if path is not None}
    rebuilt = nests.replaced(dict(function.arguments), new)
    found = [rebuilt[argument] for argument in dict.fromkeys(path[0] for path in new)]
    weights = {name: flat[name] for name, path in paths.items() if path is None}
    found += [weights] if weights else []
    return found[0] if len(found) == 1 else tuple(found)
