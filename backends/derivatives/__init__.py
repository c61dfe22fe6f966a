"""The ways in which each framework can take a derivative of `loss(params, data)`.

Each way is a function of (loss, params, v, data) that gives a list of tensors. `params`, the direction `v` and `data`
are lists too. For per-example gradients, each tensor of `data` has an extra first axis, with a layer for each example.
"""

import importlib
from typing import NamedTuple

from gradparity.shared.types import Function

GRADIENT, JVP, HVP, PER_EXAMPLE = DERIVATIVES = ("gradient", "jvp", "hvp", "per-example")


class Means(NamedTuple):
    derivative: str
    name: str
    function: Function
    eager: bool = True  # whether it is worth trying so
    compiled: bool = True


def means_of(framework: str, derivative: str, is_eager: bool) -> list[Means]:
    everything: list[Means] = importlib.import_module(f"{__name__}.{framework}_means").MEANS
    return [m for m in everything if m.derivative == derivative and (m.eager if is_eager else m.compiled)]
