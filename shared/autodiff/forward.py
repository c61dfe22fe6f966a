"""Forward-mode differentiation, whole. Read it beside reverse.py.

Move the parameters along one direction. A node's *tangent* is how fast its value then moves. Walk the program
forwards: each argument's tangent moves the result by a share, and the shares add up.

One pass gives every node's slope along one direction, and need keep nothing. But a gradient has an entry for each
parameter, so it takes a pass for each. Reverse mode gives one node's slope along every direction, so it takes one pass.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradparity.shared.autodiff.program import Node, Program, Values, arguments
from gradparity.shared.types import Array


def push(node: Node, tangent: Values, values: Values) -> Any:
    """The tangent of `node`, from those of its arguments."""
    args, out = arguments(node, values), values[node]
    total = np.zeros(np.shape(out))
    for arg, value, rule in zip(node.args, args, node.op.tangent_rules, strict=False):
        if type(arg) is list:  # stack and concatenate move with each part, and data does not move
            parts = [tangent.get(part) if type(part) is Node else None for part in arg]
            t = [np.zeros(np.shape(x)) if part is None else part for part, x in zip(parts, value, strict=True)]
            total = total + rule(t, out, *args)
        elif type(arg) is Node and arg.active:
            share = rule(tangent[arg], out, *args)
            if node.op.elementwise:  # an entry that does not move passes on 0, even if its slope is infinite
                share = np.where(tangent[arg] == 0, 0.0, share)
            total = total + share
    return total


def tangents(program: Program, values: Values, direction: Sequence[Array]) -> Values:
    """Every active node's tangent, when each parameter moves along its part of `direction`."""
    tangent: Values = dict(zip(program.params, direction, strict=True))
    for node in program.varying:
        if node.active:
            tangent[node] = push(node, tangent, values)
    return tangent
