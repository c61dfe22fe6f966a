"""Which of a submission's functions is its gradient. Names decide, and never whether a function passes."""

import re
from dataclasses import dataclass

from gradparity.teaching.grading.outline import Outline
from gradparity.teaching.grading.task import Task
from gradparity.usercode.inference import names, scripts

Candidate = tuple[str, ...]  # the name of a function, or of one for each parameter
ACTIONS = re.compile(r"(?i)(^|_)(main|run|fit|save|load|show|print|demo|optimi[sz]e)($|_)")  # never called to find out


@dataclass(frozen=True)
class Candidates:
    likely: list[Candidate]  # a verdict must hold for all of these
    rivals: list[Candidate]  # what may be other attempts at the same gradient
    is_named: bool = True  # else no name says "gradient", and these are simply the file's functions
    is_prescribed: bool = False  # the task names the function, so a wrong rival does not count against it
    spare: tuple[str, ...] = ()  # formulas that stand by themselves and are no loss, so may be part of the answer

    @property
    def names(self) -> list[str]:
        return [name for candidate in self.likely for name in candidate]


def candidates(outline: Outline, task: Task) -> Candidates:
    formulas = [name for name in outline.functions if not (scripts.NOT_A_GRADIENT.search(name) or ACTIONS.search(name))]
    likely = _named(outline, task, formulas)
    if not likely:
        return Candidates([(name,) for name in formulas], [], is_named=False)
    chosen = {name for candidate in likely for name in candidate}
    counts = {len(outline.functions[name].arguments) for name in chosen}
    # Another attempt stands by itself: it is no helper of the gradient, and does not call it.
    apart = [name for name in formulas if name not in outline.reached(chosen) and not outline.reached([name]) & chosen]
    rivals: list[Candidate] = [(name,) for name in apart if _may_be_an_attempt(name, outline, counts)]
    spare = tuple(name for name in apart if is_named_as_a_gradient((name,)) or not scripts.LOSS_WORDS.search(name))
    return Candidates(likely, rivals, is_prescribed=likely == [task.answers], spare=spare)


def is_named_as_a_gradient(candidate: Candidate) -> bool:
    return all(scripts.is_named(name, scripts.GRADIENT_WORDS) for name in candidate)


def _may_be_an_attempt(name: str, outline: Outline, counts: set[int]) -> bool:
    count = len(outline.functions[name].arguments)
    return count in counts or (is_named_as_a_gradient((name,)) and count > 1)


def _named(outline: Outline, task: Task, formulas: list[str]) -> list[Candidate]:
    if task.answers and all(name in outline.functions for name in task.answers):
        return [task.answers]
    named = [name for name in formulas if is_named_as_a_gradient((name,))]
    usual = [name for name in named if scripts.is_usual_gradient(name, task.loss)]
    each = [name for name in formulas if names.meant_by(name, list(task.wrt))]
    if len(each) == len(task.wrt) > 1 and set(usual) <= set(each):
        return [tuple(each)]
    # A function of one argument that another formula calls is such as sigmoid_derivative.
    helpers = _called_by(outline, formulas)
    whole = [name for name in named if name not in helpers or len(outline.functions[name].arguments) != 1]
    options = usual or whole
    return [(name,) for name in options if name not in _called_by(outline, options)]


def _called_by(outline: Outline, functions: list[str]) -> set[str]:
    return {name for caller in functions for name in outline.reached([caller]) - {caller}}
