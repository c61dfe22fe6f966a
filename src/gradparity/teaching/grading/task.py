"""The teacher's file: its loss, the values that the loss uses, and the model answer if it has one."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradparity.checking.check import check
from gradparity.checking.reading import reading
from gradparity.checking.report import Report
from gradparity.shared import trees
from gradparity.shared.errors import InputError
from gradparity.shared.types import Function
from gradparity.teaching.grading.outline import Outline
from gradparity.teaching.grading.resampling import lengths_in
from gradparity.usercode import calls
from gradparity.usercode.inference import scripts
from gradparity.usercode.inference.scripts import Scope, Script, Where
from gradparity.usercode.inference.stated import Stated

Values = dict[str, Any]  # by the names that the task has for them


@dataclass(frozen=True)
class Task:
    """What the file was found to ask. It names the functions, since each process runs the file for itself."""

    where: Where
    loss: str
    answers: tuple[str, ...]  # the names that the gradient's functions are expected to have
    arguments: tuple[str, ...]  # of the loss, in order
    optional: tuple[str, ...]  # those that have a default
    variables: tuple[str, ...]  # what the loss reads from the file
    values: Values  # of all those, and of the rows that they were made from
    wrt: tuple[str, ...]
    derivative: str

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(name.partition(".")[0] for name in self.wrt))

    @property
    def used(self) -> list[str]:
        return [*self.arguments, *self.variables]


@dataclass(frozen=True)
class Teacher:
    """The task's code, once it has run in this process."""

    task: Task
    scope: Scope

    def loss_at(self, values: Values) -> object:
        self.scope.update(copy.deepcopy(values))
        args, kwargs = self._arguments(self.scope)
        return self.scope[self.task.loss](*args, **kwargs)

    def judge(self, gradient: object, values: Values, fix: bool | float = False) -> Report:
        """Check a gradient against the teacher's loss. It is given each of the values that it takes by name."""
        task = self.task
        self.scope.update(values)
        args, kwargs = self._arguments(values)
        takes = [p.name for function in functions_in(gradient) for p in calls.named(function)]
        kwargs |= {name: values[name] for name in takes if name in values and name not in task.arguments}
        # Left open, an update step or a Hessian is recognised as such, and is not taken for a wrong gradient.
        derivative = None if task.derivative == "gradient" else task.derivative

        def checked(derivative: str | None) -> Report:
            stated = vars(Stated(task.wrt, derivative, task.where.stated.domain))
            return check(self.scope[task.loss], gradient, *args, fix=fix, **stated, **kwargs)

        report = checked(derivative)
        if report.derivative == "hessian" != task.derivative and not report.ok:  # it only has a Hessian's shape
            return checked(task.derivative)
        return report

    def _arguments(self, values: Mapping[str, object]) -> tuple[list[object], Values]:
        takes = calls.named(self.scope[self.task.loss])
        args = [values[p.name] for p in takes if p.kind is not p.KEYWORD_ONLY]
        return args, {p.name: values[p.name] for p in takes if p.kind is p.KEYWORD_ONLY}


def functions_in(gradient: object) -> list[Function]:
    """A gradient is one function, or one for each parameter."""
    return [each for each in trees.items(gradient).values() or [gradient] if callable(each)]


def read_task(where: Where, scope: Scope, outline: Outline) -> tuple[Task, object]:
    """The task, and its model answer or None."""
    expected = tuple(name.strip() for name in where.grad.split(",")) if where.grad else ()
    is_defined = all(name in scope for name in expected)  # else --grad only names the students' function
    script = scripts.found_in(scope, where if is_defined else replace(where, grad=None))
    loss = next((name for name, thing in scope.items() if thing is script.loss), None)
    if loss is None or not inspect.isfunction(script.loss):
        raise InputError(f"To grade against it, the loss in {where.path.name} must be a plain function.")
    answers = expected or tuple(name for name, thing in scope.items() if _is_among(thing, script.grad))
    given = _given(script)
    model = None if _is_a_stub(script.grad, scope | given) else script.grad
    kwargs = {name: value for name, value in script.kwargs.items() if model is not None or name in given}
    with reading(script.loss, model, script.args, kwargs, script.stated) as read:
        claim = read.claim
    if claim.kind.name == "step" or claim.hands_on or claim.kind.is_product:
        raise InputError(f"grade takes a derivative of the loss's own arguments, but {claim.sentence}.")

    variables = {name: scope[name] for name in sorted(outline.reached([loss])) if is_data(scope.get(name))}
    variables = {name: value for name, value in variables.items() if name not in given}
    values = _sources(outline, scope, given | variables) | variables | given
    optional = tuple(p.name for p in calls.named(script.loss) if p.default is not p.empty)
    task = Task(where, loss, answers, tuple(given), optional, tuple(variables), values, claim.wrt, claim.kind.name)
    for name in task.parameters:
        if name not in given and not isinstance(values.get(name), np.ndarray):
            raise InputError(f"Make {name} an argument of `{loss}`, so that it can be handed to a student's function.")
    return task, model


def is_data(thing: object) -> bool:
    return isinstance(thing, np.ndarray) or (not callable(thing) and trees.is_numeric(thing))


def _is_among(thing: object, gradient: object) -> bool:
    return any(thing is function for function in functions_in(gradient))


def _given(script: Script) -> Values:
    """The loss's arguments by name, with the defaults of those that the file leaves out."""
    _, values = calls.bind(script.loss, script.args, script.kwargs)
    return {p.name: values.get(p.name, p.default) for p in calls.named(script.loss)}


def _is_a_stub(gradient: object, values: Values) -> bool:
    """The task may be the handout itself, where the gradient is left for the student to write."""
    for function in functions_in(gradient):
        try:
            taken = {p.name: values[p.name] for p in calls.named(function) if p.name in values}
            result = function(**copy.deepcopy(taken))
            return result is None or result is Ellipsis
        except NotImplementedError:
            return True
        except Exception:  # a fault that its check will show
            return False
    return False


def _sources(outline: Outline, scope: Scope, used: Values) -> Values:
    """Arrays that the data was made from. The loss may read one-hot `Y`, and a student the labels `y`."""
    lengths = lengths_in(used.values())
    assigned = sorted(set().union(*(statement.assigns for statement in outline.needed_for(used))))
    arrays = {name: scope[name] for name in assigned if isinstance(scope.get(name), np.ndarray)}
    return {name: array for name, array in arrays.items() if array.ndim and len(array) in lengths}
