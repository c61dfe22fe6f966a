"""A loss with a confirmed trace, for the tools that show or time it. The gradient is optional here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradparity.checking.objective import Objective
from gradparity.checking.oracles.exact import TracedOracle, confirmed_oracle
from gradparity.checking.points import choose
from gradparity.checking.settling import settle
from gradparity.shared.autodiff.program import Program
from gradparity.shared.errors import InputError
from gradparity.shared.tracing.tape import UntraceableError
from gradparity.usercode.claim import GRADIENT, VJP, Claim
from gradparity.usercode.inference.readings import Readings, staged
from gradparity.usercode.inference.stated import Stated


@dataclass
class Reading:
    claim: Claim
    objective: Objective

    @property
    def has_gradient(self) -> bool:
        return bool(self.claim.reads)

    @cached_property
    def oracle(self) -> TracedOracle:
        if not np.isfinite(self.objective.value):
            raise InputError(f"The loss is {self.objective.value} at your point. Start inside its domain.")
        if not np.isclose(self.objective.loss(self.objective.x), self.objective.value, rtol=1e-4, atol=0):
            raise InputError("The loss is random. Seed it inside the function, or pass the mask in as an argument.")
        if all(point.loss == self.objective.value for point in choose(self.objective, np.random.default_rng(0))):
            raise InputError("The loss is the same at every point tried, so it shows no slope. Is wrt right?")
        try:
            return confirmed_oracle(self.objective)
        except UntraceableError as error:
            raise InputError(f"The loss cannot be traced: {error}. `gradparity check` still works on it.") from None

    @property
    def program(self) -> Program:
        return self.oracle.program


@contextmanager
def reading(
    loss: object,
    grad: object,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    stated: Stated,
    may_weigh: bool = False,
) -> Iterator[Reading]:
    """With `may_weigh`, outputs with a constant sum, as those of a softmax, are weighted like a layer's."""
    with staged(loss, grad, args, kwargs) as scene:
        readings = Readings(scene, stated)
        claim, *others = readings.likely_or_bare()
        if others:
            claim = settle(readings, seed=0).claim
        # An array of outputs is summed. For a layer it is weighted first, by the upstream of its backward pass.
        objective = Objective(replace(claim, kind=GRADIENT, domain={}, replays=False), scene.sandbox)
        is_one_array = len(objective.outputs.blocks) == 1 and len(objective.outputs.x) > 1
        if is_one_array and (claim.kind is VJP or (may_weigh and _has_a_flat_sum(objective))):
            objective = Objective(replace(objective.claim, kind=VJP), scene.sandbox)
        yield Reading(claim, objective)


def _has_a_flat_sum(objective: Objective) -> bool:
    rounding = np.sqrt(objective.eps) * np.abs(objective.outputs.x).sum()
    return all(abs(point.loss - objective.value) <= rounding for point in choose(objective, np.random.default_rng(0)))
