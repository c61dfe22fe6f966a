"""Whether a student's file gives one of the task's names another meaning, or merely another sample value."""

from collections.abc import Collection

import numpy as np

from gradparity.teaching.grading.followers import is_same
from gradparity.teaching.grading.outline import Outline, Statement
from gradparity.teaching.grading.task import Task
from gradparity.usercode.inference.scripts import Scope


class OwnValues:
    """It follows the file as it runs. `y = -y` changes the task's y, but `y = rng.normal(size=50)` is other data."""

    def __init__(self, outline: Outline, task: Task) -> None:
        self.outline, self.task = outline, task
        self.origins = {name: {name} for name in task.values}  # the task's values that each variable is made from
        self.reworked: set[str] = set()  # those that are made from the task's value of the same name

    def follow(self, statement: Statement, scope: Scope, has_run: bool) -> None:
        """Call it after each statement."""
        reads = self.outline.reached(statement.reads_at_once)
        origins = set().union(*(self.origins.get(name, ()) for name in reads))
        for name in self.outline.changes(statement):
            if has_run and is_same(scope.get(name), self.task.values.get(name)):
                self.origins[name] = {name}
                self.reworked.discard(name)
                continue
            self.origins[name] = origins
            if name in origins and name not in self.task.parameters:  # training only moves a parameter
                self.reworked.add(name)
            else:
                self.reworked.discard(name)

    def changed(self, names: Collection[str], scope: Scope) -> list[str]:
        """Those of these names that the task's values cannot stand in for."""
        shared = sorted(name for name in names if name in self.task.values and name in scope)
        return [
            name for name in shared if name in self.reworked or _differ_in_form(scope[name], self.task.values[name])
        ]


def _differ_in_form(own: object, given: object) -> bool:
    """A column for a vector, rows for columns, or labels of -1 and 1 for those of 0 and 1."""
    if not (isinstance(own, np.ndarray) and isinstance(given, np.ndarray)):
        return False
    if own.ndim != given.ndim:
        return True
    if own.ndim == 2 and own.shape[0] == given.shape[1] != own.shape[1]:
        return True
    labels = set(given.flat)
    return len(labels) == 2 < given.size and len(set(own.flat)) == 2 and set(own.flat) != labels
