"""Variables that a file works out from its data, such as `n = len(X)`. With fresh data they must follow."""

import ast
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import numpy as np

from gradparity.shared import trees
from gradparity.teaching.grading.outline import Outline, Statement
from gradparity.usercode.inference.scripts import Scope


def followers(outline: Outline, statements: Iterable[Statement], scope: Scope, data: Iterable[str]) -> list[Statement]:
    """The assignments that read the data and nothing random: run again, they give what the variable holds."""
    changing, found = set(data), []
    for statement in statements:
        is_assignment = isinstance(statement.node, ast.Assign | ast.AnnAssign) and not statement.is_function
        reads = outline.reached(statement.reads)
        builds_on_itself = statement.alters or reads & statement.assigns  # as `X[:, 0] = 1` and `X = X / 255` do
        if is_assignment and reads & changing and not builds_on_itself and _repeats(statement, scope):
            found.append(statement)
            changing |= statement.assigns
    return found


def install(scope: Scope, values: Mapping[str, object], following: list[Statement], fixed: Collection[str]) -> None:
    """Put in the values, and work out again what follows from them, unless it is `fixed`."""
    scope.update(values)
    for statement in following:
        if statement.assigns.isdisjoint(fixed):
            statement.run(scope)


def is_same(first: object, second: object) -> bool:
    if not (trees.is_numeric(first) and trees.is_numeric(second)):
        return False
    ours, theirs = trees.leaves(first), trees.leaves(second)
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[path], theirs[path]) for path in ours)


def _repeats(statement: Statement, scope: Scope) -> bool:
    again = dict(scope)
    with suppress(Exception):
        statement.run(again)
        return all(is_same(again[name], scope[name]) for name in statement.assigns)
    return False
