"""Reverse-mode differentiation, whole.

A node's *adjoint* is the slope of the loss with respect to its value. The loss's own adjoint is 1.
Walk the program backwards: each node's rules turn its adjoint into a share for each argument,
and a node that was used several times adds up its shares.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gradparity.shared.autodiff.kernels import unbroadcast
from gradparity.shared.autodiff.program import Node, Program, Values, arguments
from gradparity.shared.types import Array

Shares: TypeAlias = list[tuple[Node, Any]]
Pull: TypeAlias = Callable[[Node, Any, Values], Shares]


def pull(node: Node, g: Any, values: Values) -> Shares:
    """Each active argument of `node`, with its share of the adjoint `g`."""
    args, shares = arguments(node, values), []
    for arg, value, rule in zip(node.args, args, node.op.rules, strict=False):
        if type(arg) is list:  # stack and concatenate have a share for each part
            parts = zip(arg, rule(g, values[node], *args), strict=True)
            shares += [(part, share) for part, share in parts if type(part) is Node and part.active]
        elif type(arg) is Node and arg.active:
            share = rule(g, values[node], *args)
            if node.op.elementwise:
                if np.isnan(share).any():  # a branch that was not chosen passes on 0, even if its own slope is NaN
                    share = np.where(g == 0, 0.0, share)
                if share.shape != value.shape:
                    share = unbroadcast(share, value)
            shares.append((arg, share))
    return shares


def adjoints(
    program: Program, values: Values, pull: Pull = pull, seeds: Shares | None = None, keep: bool = False
) -> Values:
    """The parameters' adjoints, or with `keep` every node's. `seeds` start the flow elsewhere than at the loss."""
    adjoint: Values = {}

    def receive(shares: Shares) -> None:
        for node, share in shares:
            adjoint[node] = adjoint[node] + share if node in adjoint else share

    receive([(program.output, np.ones_like(program.output.value, float))] if seeds is None else seeds)
    for node in reversed(program.varying):
        if node in adjoint:
            receive(pull(node, adjoint[node] if keep else adjoint.pop(node), values))
    return adjoint


def gradient(program: Program, values: Values, pull: Pull = pull, seeds: Shares | None = None) -> Array:
    """The parameters' adjoints, end to end in one vector."""
    adjoint = adjoints(program, values, pull, seeds)
    parts = [np.ravel(adjoint[p]) if p in adjoint else np.zeros(np.size(p.value)) for p in program.params]
    return np.concatenate(parts, dtype=float)
