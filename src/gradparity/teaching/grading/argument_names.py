"""Which of the task's values each argument of a student's function stands for."""

import copy
import inspect
import itertools
from types import FunctionType

import numpy as np

from gradparity.shared import trees
from gradparity.shared.tracing.copying import global_names
from gradparity.shared.types import Function
from gradparity.teaching.grading.task import Task, Values
from gradparity.teaching.grading.trial_data import SMALLEST_SETTING
from gradparity.usercode import calls

MOST_TRIED, MOST_KEPT = 800, 6
Naming = dict[str, str]  # from the student's name to the task's


def namings(function: Function, task: Task) -> list[Naming]:
    """Names decide first. For the rest, the shapes that let the function run, and then the loss's order."""
    takes = calls.named(function)
    by_name = {p.name: p.name for p in takes if p.name in task.values}
    for p in takes:
        alike = [name for name in task.used if name.lower() == p.name.lower() and name not in by_name.values()]
        if p.name not in by_name and len(alike) == 1:
            by_name[p.name] = alike[0]
    spare = [name for name in task.used if name not in by_name.values()]
    required = [p.name for p in takes if p.name not in by_name and p.default is p.empty]
    ways = itertools.islice(itertools.permutations(spare, len(required)), MOST_TRIED)
    found = [by_name | dict(zip(required, way, strict=True)) for way in ways]
    found = [way for naming in found for way in (*_with_a_default(naming, function, task), naming)]
    if len(found) < 2:
        return found
    found.sort(key=lambda naming: _disorder([naming[name] for name in required], task.used))
    faults = [_faults(function, naming, task) for naming in found]
    return [naming for naming, count in zip(found, faults, strict=True) if count == min(faults)][:MOST_KEPT]


def called(function: Function, naming: Naming, values: Values) -> object:
    return function(**{own: copy.deepcopy(values[name]) for own, name in naming.items()})


def renamed(function: Function, naming: Naming) -> Function:
    """A copy that shows the task's names for its arguments. It has the same code, so a faulty line can be found."""
    if not isinstance(function, FunctionType) or all(own == name for own, name in naming.items()):
        return function
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    shown = [p.replace(name=naming.get(p.name, p.name)) for p in calls.parameters(function)]
    twin.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    return twin


def _with_a_default(naming: Naming, function: Function, task: Task) -> list[Naming]:
    """A `lam=0.1` that comes next is the task's `reg`, if that is the only number left for it."""
    reads = global_names(function.__code__) if isinstance(function, FunctionType) else ()
    spare = [name for name in task.used if name not in (*naming.values(), *reads)]
    numbers = [name for name in spare if type(task.values[name]) in (int, float)]
    following = next((p for p in calls.named(function) if p.name not in naming), None)
    if following is None or len(numbers) != 1 or type(following.default) not in (int, float):
        return []
    is_same_setting = numbers[0] in task.arguments or following.default == task.values[numbers[0]]
    is_a_guard = 0 < following.default < SMALLEST_SETTING
    return [naming | {following.name: numbers[0]}] if is_same_setting and not is_a_guard else []


def _disorder(chosen: list[str], order: list[str]) -> int:
    return sum(order.index(first) > order.index(second) for first, second in itertools.combinations(chosen, 2))


def _faults(function: Function, naming: Naming, task: Task) -> tuple[bool, bool, int]:
    """Whether it leaves out a parameter; whether it raises; and how many parameters get no result of their size."""
    lacks_a_parameter = any(name not in naming.values() for name in task.parameters if name in task.arguments)
    try:
        sizes = [np.size(leaf) for leaf in trees.leaves(called(function, naming, task.values)).values()]
    except (Exception, SystemExit):
        return lacks_a_parameter, True, 0
    wanted = [np.size(leaf) for name in task.parameters for leaf in trees.leaves(task.values[name]).values()]
    return lacks_a_parameter, False, sum(size not in sizes for size in wanted)
