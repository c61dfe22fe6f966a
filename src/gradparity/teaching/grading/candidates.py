"""Which of a submission's functions is its gradient. Names decide, and never whether a function passes."""

from dataclasses import dataclass

from gradparity.teaching.grading.outline import Outline
from gradparity.teaching.grading.task import Task
from gradparity.usercode.inference import names, scripts

Candidate = tuple[str, ...]  # the name of a function, or of one for each parameter


@dataclass(frozen=True)
class Candidates:
    likely: list[Candidate]  # a verdict must hold for all of these
    rivals: list[Candidate]  # while one of these is right, the submission cannot be called wrong
    is_named: bool = True  # else no name says "gradient", and these are simply the file's functions


def candidates(outline: Outline, task: Task) -> Candidates:
    defined = list(outline.functions)
    named = [name for name in defined if scripts.is_named(name, scripts.GRADIENT_WORDS)]
    each = [name for name in defined if names.meant_by(name, list(task.wrt))]
    usual = [name for name in named if scripts.is_usual_gradient(name, task.loss)]
    likely: list[Candidate]
    if task.answers and set(task.answers) <= set(defined):
        likely = [task.answers]
    elif len(each) == len(task.wrt) > 1 and set(usual) <= set(each):
        likely = [tuple(each)]
    else:
        likely = [(name,) for name in _outermost(outline, usual or named)]
    chosen = {name for candidate in likely for name in candidate}
    others = [name for name in defined if not scripts.NOT_A_GRADIENT.search(name) and name not in chosen]
    if not likely:
        return Candidates([(name,) for name in others], [], is_named=False)
    helpers = outline.reached(chosen)
    return Candidates(likely, [(name,) for name in others if name not in helpers])


def _outermost(outline: Outline, functions: list[str]) -> list[str]:
    """Without helpers, such as the sigmoid_derivative that another of them calls."""
    called = {name for caller in functions for name in outline.reached([caller]) - {caller}}
    return [name for name in functions if name not in called]
