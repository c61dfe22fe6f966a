"""A student's file, run as far as one gradient needs, with the teacher's data in the place of its own."""

import copy
import sys
from pathlib import Path

from gradparity.shared.text import listed
from gradparity.teaching.grading.candidates import Candidate
from gradparity.teaching.grading.followers import followers, install, is_same
from gradparity.teaching.grading.marks import Mark, raised
from gradparity.teaching.grading.outline import Outline, Statement
from gradparity.teaching.grading.own_values import OwnValues
from gradparity.teaching.grading.resampling import lengths_in
from gradparity.teaching.grading.task import Task, is_data
from gradparity.teaching.grading.trial_data import Case
from gradparity.usercode import code_files
from gradparity.usercode.inference import names

MODULE = "gradparity_submission"
CHANGES = "Its file changes {}, which may then mean something else than in the task."


class Submission:
    def __init__(self, path: Path, outline: Outline, candidate: Candidate, task: Task) -> None:
        self.outline, self.task = outline, task
        module = sys.modules[MODULE] = code_files.empty_module(MODULE, path)
        self.scope = vars(module)
        # The file may expect the handout's data to be there, or load it from a path that only the student has.
        self.scope.update(copy.deepcopy(task.values))
        self.statements = outline.needed_for(candidate)
        self.failures: dict[Statement, Mark] = {}
        self.sources = outline.sources(candidate, task.values)
        self.outdated: dict[str, Mark] = {}  # what keeps an earlier value, since the line that replaces it failed
        own_values = OwnValues(outline, task)
        for statement in self.statements:
            self._run(statement)
            own_values.follow(statement, self.scope, has_run=statement not in self.failures)
        self.changed = own_values.changed(self.sources, self.scope)
        self.functions = [self.scope.get(name) for name in candidate]
        self.reads = sorted(name for name in outline.reached(candidate) if is_data(self.scope.get(name)))
        self.own = dict(self.scope)

    def _run(self, statement: Statement) -> None:
        earlier = (statement.sets & self.sources & self.scope.keys()) - self.task.values.keys()
        try:
            statement.run(self.scope)
        except (Exception, SystemExit) as error:  # as in a notebook, the rest may work without it
            self.failures[statement] = raised(error)
            self.outdated |= dict.fromkeys(sorted(earlier), self.failures[statement])
        else:
            for name in statement.assigns - statement.reads_at_once:
                self.outdated.pop(name, None)


class Globals:
    """The variables that a gradient reads, and what each stands for in the task."""

    def __init__(self, submission: Submission, passed: set[str], rows: int | None) -> None:
        """What is `passed` as an argument is not put in here too: a gradient must use the data that it is given."""
        self.submission, self.scope, self.passed = submission, submission.scope, passed
        self.scope.update(submission.own)
        read = set(submission.reads).union(*(statement.reads for statement in submission.statements))
        meanings = {name: self._meaning(name, rows) for name in sorted(read) if is_data(self.scope.get(name))}
        self.meanings = {name: meant for name, meant in meanings.items() if meant is not None and meant not in passed}
        self.counts = [name for name in sorted(read) if name not in self.meanings and self._counts_rows(name, rows)]
        changing = [*self.meanings, *self.counts]
        self.followers = followers(submission.outline, submission.statements, self.scope, changing)

    def put(self, case: Case) -> None:
        values = {name: case.values[meant] for name, meant in self.meanings.items() if meant in case.values}
        values |= dict.fromkeys(self.counts, case.rows)
        # A count is the file's own to work out: after `m, n = X.shape`, n is not the task's number of rows.
        fixed = [name for name, value in values.items() if type(value) is not int]
        install(self.scope, values, self.followers, fixed)

    @property
    def received(self) -> set[str]:
        """The task's values that reach the gradient."""
        return self.passed | set(self.meanings.values())

    @property
    def discarded(self) -> list[str]:
        """The variables whose change by the student `put` would undo, so that other code than theirs is judged."""
        return [name for name in self.submission.changed if name in self.meanings]

    def doubt(self) -> str:
        """Why a failure might be no mistake of the student's, if it might."""
        submission, task = self.submission, self.submission.task
        derived = set().union(*(statement.assigns for statement in self.followers))
        unknown = [name for name in submission.reads if name not in (*self.meanings, *derived, *self.passed)]
        arrays = [name for name in unknown if lengths_in([self.scope[name]]) - {1}]
        if arrays and not self.received.issuperset(name for name in task.used if lengths_in([task.values[name]])):
            return f"It reads its own {listed(arrays)}, and not the task's data."
        for name in task.parameters:
            if name in task.arguments and name not in self.passed:
                return f"It does not take {name} as an argument."
        reasons = (self._doubt_from(statement, set(unknown)) for statement in submission.statements)
        return next(filter(None, reasons), "")

    def _doubt_from(self, statement: Statement, unknown: set[str]) -> str:
        """`unknown` has the gradient's variables that neither are the task's values nor follow them."""
        submission = self.submission
        changed = submission.outline.changes(statement)
        stale, data = sorted(changed & unknown), sorted(statement.reads_at_once & self.meanings.keys())
        losses = [name for name in statement.calls if name == submission.task.loss or names.VALUE.fullmatch(name)]
        if statement.is_function and len(losses) > len(set(losses)):
            return f"It calls {losses[0]} more than once, as finite differences do, and is not exact."
        if stale and statement in submission.failures:
            return f"The line that sets {listed(stale)} could not be run."
        if data and (stale or statement.is_function):
            return f"It makes {listed(stale or sorted(changed))} from {listed(data)}, which fresh data does not reach."
        for name in changed.intersection(data):
            if not is_same(submission.own[name], submission.task.values[self.meanings[name]]):
                return CHANGES.format(name)
        return ""

    def _meaning(self, name: str, rows: int | None) -> str | None:
        """The task's value of the same name, or else the only one that it equals."""
        task, value = self.submission.task, self.scope[name]
        if name in task.values:
            return name
        if type(value) is int and value == rows:  # it may be a size that is written in
            return None
        equal = [each for each in task.used if each not in task.parameters and is_same(value, task.values[each])]
        return equal[0] if len(equal) == 1 else None

    def _counts_rows(self, name: str, rows: int | None) -> bool:
        """Is it the `n` of `X = rng.normal(size=(n, 3))`? Then it is the size of the data, whatever that is."""
        if type(self.scope.get(name)) is not int or rows is None:
            return False
        for statement in self.submission.statements:
            for made in statement.assigns & self.meanings.keys() if name in statement.reads else ():
                task_shape = getattr(self.submission.task.values[self.meanings[made]], "shape", ())
                own_shape = getattr(self.scope[made], "shape", ())
                if (self.scope[name], rows) in zip(own_shape, task_shape, strict=False):
                    return True
        return False
