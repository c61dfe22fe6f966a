"""A claim: this code is the derivative, of this kind, of that function's outputs, with respect to these values."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gradparity.shared import trees
from gradparity.shared.text import listed
from gradparity.shared.tracing.copying import Copier
from gradparity.shared.trees import Shape
from gradparity.shared.types import Function
from gradparity.usercode.calls import RESULT, UPSTREAM, Call, Supplied, title
from gradparity.usercode.places import Place


@dataclass(frozen=True)
class Kind:
    name: str
    phrase: str  # as in "d is ... f"
    order: int = 1  # of the derivative
    is_matrix: bool = False  # a row for each output, or for each entry of the gradient
    is_product: bool = False  # such a matrix times a direction

    @property
    def has_rows(self) -> bool:
        return self.is_matrix or self.is_product

    def fits(self, shape: Shape, parameter: Shape, output: Shape) -> bool:
        """Could an array of this shape be the derivative? For a Hessian, `output` is the gradient's shape."""
        if self.is_matrix:
            rows, columns = (math.prod(output),), (math.prod(parameter),)
            return any(trees.same_shape(shape, (*r, *c)) for r in (output, rows) for c in (parameter, columns))
        if self is ELEMENTWISE:
            lengths = zip(parameter[::-1], output[::-1], strict=False)
            broadcasts = len(parameter) <= len(output) and all(n in (1, m) for n, m in lengths)
            is_like_output = not shape or trees.same_shape(shape, output)
            return is_like_output and (broadcasts or trees.same_shape(parameter, output))
        return trees.same_shape(shape, parameter)


GRADIENT = Kind("gradient", "the gradient of")
ELEMENTWISE = Kind("elementwise", "the elementwise derivative of")
JACOBIAN = Kind("jacobian", "the Jacobian of", is_matrix=True)
VJP = Kind("vjp", "the backward pass of")
JVP = Kind("jvp", "the Jacobian-vector product of", is_product=True)
HESSIAN = Kind("hessian", "the Hessian of", 2, is_matrix=True)
HVP = Kind("hvp", "the Hessian-vector product of", 2, is_product=True)
STEP = Kind("step", "a step of gradient descent on")
KINDS = {kind.name: kind for kind in (GRADIENT, ELEMENTWISE, JACOBIAN, VJP, JVP, HESSIAN, HVP, STEP)}


@dataclass(frozen=True)
class Read:
    """Where the derivative for one array turns up: in what is returned, or else in a `place`."""

    path: trees.Path
    place: Place | None = None
    columns: tuple[int, int, int] | None = None  # start, stop and count, if one array serves several
    stepped: bool = False  # it is the parameter after a step

    @property
    def span(self) -> slice:
        """The columns that are this array's."""
        return slice(*self.columns[:2]) if self.columns else slice(None)

    def value(self, returned: object) -> Any:
        found = returned if self.place is None else self.place.get()
        for key in self.path:
            if found is None or found is ... or isinstance(found, str) or trees.is_plain_zero(found):
                break
            found = trees.at(found, (key,))
        return None if found is ... or isinstance(found, str) else found  # as in dw = "TODO"


@dataclass(frozen=True, eq=False)
class Claim:
    kind: Kind
    values: dict[str, Any]  # all that the user passed, by name
    function: Call
    owner: object  # the object whose methods these are, if any
    outputs: tuple[Any, ...] = (None,)  # keys into the function's result; None is all of it
    stored_output: str | None = None  # the attribute that holds the result, if the function returns none
    derivatives: tuple[Call, ...] = ()  # none if the function gives its own
    parameters: tuple[Place, ...] = ()
    reads: tuple[Read, ...] = ()  # one for each array of the parameters; for a jvp, of the outputs
    rate: float | None = None  # of a step
    domain: Mapping[str, Any] = field(default_factory=dict)
    follows_forward: bool = False  # the derivative uses what the function returns or leaves behind
    leaves_state: bool = False
    replays: bool = False  # every call gets the same random draws
    part_names: Mapping[str, list[str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # on what is left unchecked
    blur: float = 0.0  # for code that runs in a framework: the relative error that its narrow floats may cause
    precision: str = "float64"  # the narrowest type that such code works in
    said: str = ""  # the sentence, if the derivative is no function of the user's
    label: str = "d{}"  # what to call the derivative for one array

    @property
    def is_hosted(self) -> bool:
        return self.blur > 0

    @property
    def wrt(self) -> tuple[str, ...]:
        return tuple(place.name for place in self.parameters)

    @property
    def hands_on(self) -> bool:
        """The derivative is given an upstream, or something that the function returned."""
        return any(call.keys(UPSTREAM) or call.keys(RESULT) for call in self.derivatives)

    @property
    def subject_matter(self) -> str:
        which = [f"result {key + 1}" if isinstance(key, int) else repr(key) for key in self.outputs if key is not None]
        f = _spoken(self.function.function, "the function")
        return f"{listed(which)} of {f}" if which else f

    @property
    def sentence(self) -> str:
        inside = "".join(f", with {name} in the domain {domain!r}" for name, domain in self.domain.items())
        if self.said:
            return f"{self.said} with respect to {listed(self.wrt)}{inside}"
        d = listed([_spoken(call.function, "the derivative") for call in self.derivatives])
        verb = "are" if len(self.derivatives) > 1 else "is"
        subject = f"{d} {verb}" if d else f"{_spoken(self.function.function, 'the function')} also gives"
        return f"{subject} {self.kind.phrase} {self.subject_matter} with respect to {listed(self.wrt)}{inside}"

    def forward(self) -> Any:
        result = self.function(self.values)
        return result if self.stored_output is None else getattr(self.owner, self.stored_output)

    def outputs_of(self, result: object) -> dict[Any, Any]:
        return {key: result if key is None else trees.at(result, (key,)) for key in self.outputs}

    def backward(self, supplied: Mapping[Supplied, Any], renew: Callable[[], object]) -> Any:
        """What the derivative returns. `renew` comes between calls, as each may overwrite its arguments."""
        if not self.derivatives:
            return self.forward()
        supplied = dict(supplied)
        if self.follows_forward:
            result = self.forward()
            supplied |= {Supplied(RESULT, key): part for key, part in [(None, result), *trees.items(result).items()]}
            renew()
        returned = [self.derivatives[0](self.values | supplied)]
        for call in self.derivatives[1:]:
            returned[-1] = copy.deepcopy(returned[-1])  # the next function may reuse its buffer
            renew()
            returned.append(call(self.values | supplied))
        return tuple(returned) if len(returned) > 1 else returned[0]

    def copied(self, copier: Copier) -> "Claim":
        """The same claim about a copy of the code."""

        def copied(call: Call) -> Call:
            return replace(call, function=copier.copy(call.function))

        def moved(place: Place) -> Place:
            return replace(place, root=copier.copy(place.root))

        function, derivatives = copied(self.function), tuple(map(copied, self.derivatives))
        claim = replace(self, function=function, values=copier.copy(self.values), owner=copier.copy(self.owner))
        reads = tuple(read if read.place is None else replace(read, place=moved(read.place)) for read in self.reads)
        return replace(claim, derivatives=derivatives, reads=reads, parameters=tuple(map(moved, self.parameters)))


def _spoken(function: Function, otherwise: str) -> str:
    name = title(function)
    return otherwise if name in ("<lambda>", "partial") else f"`{name}`"
