"""One submission's mark. It is correct only if it passes every case, and wrong only if its meaning is in no doubt."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gradparity.shared.errors import InputError
from gradparity.shared.text import listed
from gradparity.shared.types import Function
from gradparity.teaching.grading import argument_names, redefinitions
from gradparity.teaching.grading.argument_names import Naming
from gradparity.teaching.grading.candidates import Candidate, candidates, is_named_as_a_gradient
from gradparity.teaching.grading.marks import Mark, doubt, raised
from gradparity.teaching.grading.outline import Outline
from gradparity.teaching.grading.reports import from_report, left_out
from gradparity.teaching.grading.submission import CHANGES, Globals, Submission
from gradparity.teaching.grading.task import Teacher
from gradparity.teaching.grading.trial_data import Case
from gradparity.usercode import calls


@dataclass(frozen=True)
class Marker:
    teacher: Teacher
    cases: list[Case]
    search_seconds: float

    def mark(self, path: Path) -> Mark:
        try:
            outline = Outline(path)
        except (InputError, ValueError) as error:  # the second is for null bytes
            return Mark("error", "unreadable", str(error))
        task, quick = self.teacher.task, replace(self, search_seconds=0)
        found = candidates(outline, task)
        used = outline.sources(found.names, task.values) - task.values.keys()
        for broken in outline.unparsed:  # it matters if it may hold the last version of the gradient, or of a part
            if not found.is_named or any(redefinitions.is_lost(outline, broken, name) for name in used):
                return raised(broken.error)
        mark = self._as_outlined(path, outline)
        if mark.verdict == "inconclusive":
            return mark
        # The mark must not depend on which of two definitions the student meant.
        superseded = redefinitions.run_earlier(outline, used)
        if superseded:
            other = quick._as_outlined(path, outline.without(superseded))
            if other.verdict != mark.verdict:
                return doubt(
                    f"Its mark is {mark.verdict} from top to bottom, but {other.verdict} as its cells were run."
                )
        later = redefinitions.made_later(outline, used - set(found.names), found.names)
        if later and not mark.ok and quick._as_outlined(path, outline.without(later)).ok:
            redefined = listed(sorted(used & set().union(*(statement.assigns for statement in later))))
            return doubt(f"It is right until the file defines {redefined} again, perhaps for a later question.")
        return mark

    def _as_outlined(self, path: Path, outline: Outline) -> Mark:
        found = candidates(outline, self.teacher.task)
        chosen = found.names
        marks = {listed(candidate): self._of(path, outline, candidate) for candidate in found.likely}
        if not found.is_named:
            return _among_unnamed(marks, is_empty=not outline.statements)
        mark = _agreed(marks)
        if mark.kind == "missing" and (found.spare or len(found.likely) > 1):
            return doubt(f"{mark.message} The rest may be in {listed(found.spare or chosen[1:])}.", mark.line)
        if mark.verdict == "inconclusive" or (mark.ok and found.is_prescribed):
            return mark
        for rival in found.rivals:
            other = replace(self, search_seconds=0)._of(path, outline, rival)
            if other.ok and not mark.ok:
                return doubt(f"{listed(chosen)} is wrong, but {listed(rival)} is right. {mark.message}", mark.line)
            if mark.ok and _is_a_failed_attempt(rival, other, outline, chosen):
                return doubt(f"{listed(chosen)} is right, but {listed(rival)} is wrong. {other.message}", other.line)
        return mark

    def _of(self, path: Path, outline: Outline, candidate: Candidate) -> Mark:
        submission = Submission(path, outline, candidate, self.teacher.task)
        if submission.outdated:
            name, failure = next(iter(submission.outdated.items()))
            return doubt(f"The last statement that sets {name} could not be run. {failure.message}", failure.line)
        first_failure = next(iter(submission.failures.values()), None)
        functions: list[Function] = [function for function in submission.functions if callable(function)]
        if len(functions) < len(candidate):
            return first_failure or doubt(f"{listed(candidate)} is no longer a function when the file has run.")
        readings = self._readings(submission, functions)
        mark = next(readings, None)
        if mark is None:
            takes = ", ".join(p.name for p in calls.named(functions[0]))
            return doubt(f"{candidate[0]} takes ({takes}), and the task has only {listed(self.teacher.task.used, 12)}.")
        if not mark.ok and any(other.ok for other in readings):
            return doubt("Its arguments have other names than the task's, and it is right in another order of them.")
        if mark.verdict == "error" and "NameError" in mark.message and first_failure is not None:
            return first_failure
        return mark

    def _readings(self, submission: Submission, functions: list[Function]) -> Iterator[Mark]:
        """The mark for each way to name the arguments, likeliest first."""
        task, marker = self.teacher.task, self
        Globals(submission, set(), self.cases[0].rows).put(self.cases[0])
        for namings in itertools.product(*(argument_names.namings(function, task) for function in functions)):
            passed = {name for naming in namings for name in naming.values()}
            variables = Globals(submission, passed, self.cases[0].rows)
            yield _Reading(marker, list(zip(functions, namings, strict=True)), variables).mark()
            marker = replace(self, search_seconds=0)


@dataclass(frozen=True)
class _Reading:
    marker: Marker
    functions: list[tuple[Function, Naming]]
    variables: Globals

    def mark(self) -> Mark:
        if self.variables.discarded:
            return doubt(CHANGES.format(listed(self.variables.discarded)))
        passed = Mark("correct")
        for case in self.marker.cases:
            mark = self._on(case)
            if not mark.ok:
                return self._explained(mark, case)
            if passed.verdict == "correct":
                passed = mark
        return passed

    def _on(self, case: Case) -> Mark:
        try:
            self.variables.put(case)
            results = [argument_names.called(function, naming, case.values) for function, naming in self.functions]
        except (Exception, SystemExit) as error:
            return raised(error)
        if any(result is None for result in results):
            return Mark("error", "no gradient", "Its gradient function returns nothing.")
        shown = [argument_names.renamed(function, naming) for function, naming in self.functions]
        teacher, fix = self.marker.teacher, self.marker.search_seconds or False
        try:
            report = teacher.judge(shown if len(shown) > 1 else shown[0], case.values, fix)
        except InputError as error:
            return left_out(results, teacher.task, case) or doubt(str(error))
        if report.derivative != teacher.task.derivative:
            return doubt(f"The task asks for the {teacher.task.derivative}, but as it reads, {report.reading}.")
        mark = from_report(report)
        if mark.kind == "shape" and isinstance(results[0], tuple) and len(results[0]) > len(report.wrt) > 1:
            return doubt(f"It returns {len(results[0])} values, and which are the gradients is unclear. {mark.message}")
        return mark

    def _explained(self, mark: Mark, case: Case) -> Mark:
        """A failure on fresh data is a mistake of its own kind, since the task's own data was passed."""
        is_fresh = case is not self.marker.cases[0]
        if mark.verdict != "wrong" and not (is_fresh and mark.kind == "raises"):
            return mark
        reason = self.variables.doubt()
        if reason:
            return doubt(reason)
        if not is_fresh:
            return mark
        message = f"It is right on the task's own data, but not on {case.title}."
        if mark.kind == "raises" or case.settings:
            message += f" {mark.message}"
        task = self.marker.teacher.task
        required = set(task.arguments) - set(task.optional)
        constants = [name for name in case.settings if name not in self.variables.received | required]
        if constants:  # the task does not say whether these may be written out as numbers
            return doubt(f"It does not read {listed(constants)}. {message}", mark.line)
        return Mark("wrong", "setting" if case.settings else "hard-coded", message, mark.line)


def _agreed(marks: dict[str, Mark]) -> Mark:
    if len({mark.verdict for mark in marks.values()}) == 1:
        return next(iter(marks.values()))
    verdicts = listed([f"{name} ({mark.verdict})" for name, mark in marks.items()])
    return doubt(f"It has several gradients: {verdicts}.")


def _is_a_failed_attempt(rival: Candidate, mark: Mark, outline: Outline, chosen: list[str]) -> bool:
    """A loss or a `sigmoid_derivative(z)` is no right gradient either, but was not meant as one."""
    takes = set(outline.functions[rival[0]].arguments)
    if is_named_as_a_gradient(rival):
        if any(takes == set(outline.functions[name].arguments) for name in chosen):
            return mark.verdict == "wrong" or mark.kind == "raises"
        return mark.verdict == "wrong" and len(takes) > 1
    return mark.verdict == "wrong" and mark.kind not in ("shape", "missing", "unknown")


def _among_unnamed(marks: dict[str, Mark], is_empty: bool) -> Mark:
    """Only a result of the right shape shows a function to be a gradient, and only a known slip shows it wrong."""
    shaped = {name: mark for name, mark in marks.items() if mark.ok or mark.verdict == "wrong"}
    shaped = {name: mark for name, mark in shaped.items() if mark.kind not in ("shape", "missing")}
    if not shaped:
        tried = f" These give none for the task's values: {listed(list(marks))}." if marks else ""
        return Mark(
            "error", "no gradient", "It has no code." if is_empty else f"No gradient function was found.{tried}"
        )
    mark = _agreed(shaped)
    if mark.kind == "unknown":
        return doubt(f"No function is named as a gradient. If {listed(list(shaped))} is meant, it is wrong.")
    return mark
