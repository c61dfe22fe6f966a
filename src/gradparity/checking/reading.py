"""A loss with a confirmed trace, for the tools that show or time it. The gradient is optional here."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradparity.checking import points
from gradparity.checking.intake import places
from gradparity.checking.intake.layout import is_numeric
from gradparity.checking.intake.passes import Code
from gradparity.checking.intake.state import borrowed
from gradparity.checking.intake.subject import Objective, Subject
from gradparity.checking.traced import TracedOracle
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.text import listed
from gradparity.shared.tracing.program import Program
from gradparity.shared.tracing.tape import UntraceableError

USUAL_PARAMETERS = re.compile(
    r"(?i)(w|b|theta|beta|params?|parameters|weights?|bias|coefs?|slope|intercept)(_?\d+|_\w+)?"
)


@dataclass
class Reading:
    objective: Objective

    @property
    def has_gradient(self) -> bool:
        return isinstance(self.objective, Subject)

    @cached_property
    def oracle(self) -> TracedOracle:
        rng = np.random.default_rng(0)
        if not np.isfinite(self.objective.value):
            raise InputError(f"The loss is {self.objective.value} at your point. Start inside its domain.")
        if not np.isclose(self.objective.loss(self.objective.x), self.objective.value, rtol=1e-4, atol=0):
            raise InputError("The loss is random. Seed it inside the function, or pass the mask in as an argument.")
        try:
            oracle = TracedOracle(self.objective, rng)
            for point in points.choose(self.objective, rng):
                truth = oracle.truth(point)[2]
                if point.name != points.OWN and not oracle.confirmed:
                    oracle.confirm(point, truth)
            if not oracle.confirmed:
                raise UntraceableError("no numerical derivative was precise enough to confirm its trace")
        except UntraceableError as error:
            raise InputError(f"The loss cannot be traced: {error}. `gradparity check` still works on it.") from None
        return oracle

    @property
    def program(self) -> Program:
        return self.oracle.program


@contextmanager
def reading(
    loss: Any, grad: Any, args: Sequence[Any], kwargs: Mapping[str, Any], wrt: Sequence[str]
) -> Iterator[Reading]:
    with borrowed(loss, grad, args, kwargs) as snapshot:
        code = Code(loss, grad, args, kwargs, wrt, snapshot, seed=0)
        yield Reading(
            Subject(code, wrt) if code.gradients or code.key is not None else Objective(code, _parameters(code, wrt))
        )


def _parameters(code: Code, wrt: Sequence[str]) -> list[places.Place]:
    """With no gradient to go by: the only numeric argument, or those named as parameters usually are."""
    arguments = {name: places.Place(name, code.values, (name,), True) for name in code.loss.sources}
    known = {place.name: place for place in places.around(code.owner, [code.loss.function])} | arguments
    if wrt:
        return [known[one_of("parameter in wrt:", name, known)] for name in wrt]
    numeric = [name for name in arguments if is_numeric(code.values[name])]
    usual = [name for name in numeric if USUAL_PARAMETERS.fullmatch(name)]
    if len(numeric) != 1 and not usual:
        raise InputError(f"Say what to differentiate by, with wrt. The loss has {listed(list(known)) or 'no numbers'}.")
    return [arguments[name] for name in usual or numeric]
