"""What every submission is held to. It is settled once, before any of them runs."""

import pickle
from dataclasses import dataclass, replace

from gradparity.shared.errors import InputError
from gradparity.shared.text import listed
from gradparity.teaching.grading.outline import Outline
from gradparity.teaching.grading.task import Task, Teacher, read_task
from gradparity.teaching.grading.trial_data import Case, CaseMaker
from gradparity.usercode.inference import scripts


@dataclass(frozen=True)
class Exam:
    task: Task
    cases: list[Case]  # the task's own data comes first
    warnings: list[str]  # on what these cases cannot catch
    search_seconds: float  # for an edit, which is what shows the line of some mistakes
    pickled: bytes = b""  # all the above. It may hold the task's own classes, so load it once the task has run

    @property
    def sentence(self) -> str:
        task, tried = self.task, "; ".join(case.title for case in self.cases)
        return f"Marking the {task.derivative} of `{task.loss}` with respect to {listed(task.wrt)}, on: {tried}."


def set_exam(where: scripts.Where, seed: int, search_seconds: float) -> Exam:
    with scripts.executed(where.path) as scope:
        outline = Outline(where.path)
        task, model = read_task(where, scope, outline)
        maker = CaseMaker(Teacher(task, scope), model, outline, seed)
        exam = Exam(task, maker.cases(), maker.warnings, search_seconds)
        try:
            return replace(exam, pickled=pickle.dumps(exam))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(f"The loss's arguments cannot be sent to another process: {error}.") from None
