"""The data that every submission is tried on: the task's own, and then fresh data of other sizes and settings."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gradparity.shared import trees
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.failures import shown_to_user
from gradparity.shared.text import listed
from gradparity.teaching.grading import resampling
from gradparity.teaching.grading.followers import followers, install
from gradparity.teaching.grading.outline import Outline
from gradparity.teaching.grading.resampling import Rows
from gradparity.teaching.grading.task import Teacher, Values

GENERATOR = "fresh_data"  # the teacher's own function of (rng, n), if the task has one
GENERATED_SIZES = (7, 13, 31)
MANY_ROWS = 200  # fresh data is no longer than about this, to keep marking quick
SMALLEST_SETTING = 1e-5  # a smaller number is a guard against log(0), which a student may write out or leave out
FIXED_SIZE = "The loss seems to have its {} rows written in, so no other size is tried. Count them with len()."
NO_ROWS = (
    "The task has no rows that can be resampled with its own code still right, so a size or data written into a "
    f"gradient will pass. To catch that, define {GENERATOR}(rng, n) in it."
)


@dataclass(frozen=True)
class Case:
    title: str  # such as "7 fresh rows"
    values: Values
    rows: int | None = None
    settings: tuple[str, ...] = ()  # those that differ from the task's


class CaseMaker:
    def __init__(self, teacher: Teacher, model: object, outline: Outline, seed: int) -> None:
        self.teacher, self.model, self.rng = teacher, model, np.random.default_rng(seed)
        self.warnings: list[str] = []
        self.task = task = teacher.task
        self.data = {name: value for name, value in task.values.items() if name not in task.parameters}
        self.lengths = resampling.lengths_in(task.values.values())
        teacher.scope.update(task.values)
        self.followers = followers(outline, outline.needed_for(self.data), teacher.scope, self.data)
        functions = [outline.functions[name] for name in outline.reached([task.loss]) if name in outline.functions]
        self.literals = {number for function in functions for number in function.numbers}

    def cases(self) -> list[Case]:
        own = Case("the task's own data", self.task.values)
        self._require_sound(own)
        if GENERATOR in self.teacher.scope:
            return [own, *map(self._generated, GENERATED_SIZES)]
        cases = self._resized(own)
        varied = self._with_other_settings(cases[-1])
        return cases if varied is None else [*cases, varied]

    def _generated(self, size: int) -> Case:
        given = shown_to_user(GENERATOR, lambda: self.teacher.scope[GENERATOR](self.rng, size))
        if not isinstance(given, Mapping):
            raise InputError(f'{GENERATOR}(rng, n) must return a dict, such as {{"X": X, "y": y}}.')
        for name in given:
            one_of(f"name from {GENERATOR}:", name, self.task.values)
        values = shown_to_user("The task", lambda: self._completed(self.task.values | dict(given), list(given)))
        # Rows that the loss does not read were not made again, and no longer belong to these.
        case = Case(f"{GENERATOR}(rng, {size})", {name: values[name] for name in (*self.task.used, *given)}, size)
        self._require_sound(case)
        return case

    def _resized(self, own: Case) -> list[Case]:
        """With the first choice of rows that the teacher's own code accepts."""
        for rows in self._choices_of_rows():
            cases = [replace(own, rows=rows.length)]
            with suppress(Exception):
                is_fixed = self._has_its_size_written_in(rows)
                for size in [rows.length] if is_fixed else self._sizes(rows):
                    fresh = resampling.resampled(self.data, rows, size, self.rng)
                    cases.append(Case(f"{size} fresh rows", self._completed(self.task.values | fresh), size))
                    self._require_sound(cases[-1])
                if is_fixed:
                    self.warnings.append(FIXED_SIZE.format(rows.length))
                return cases
        self.warnings.append(NO_ROWS)
        return [own]

    def _choices_of_rows(self) -> Iterator[Rows]:
        """Longest first, and lengths that no parameter has before those that one has."""
        taken = resampling.lengths_in(self.task.values[name] for name in self.task.parameters)
        lengths = resampling.lengths_in(self.data[name] for name in self.task.used if name in self.data) - {0, 1}
        for length in sorted(lengths, key=lambda length: (length in taken, -length)):
            yield Rows(length, first_only=length in taken)

    def _has_its_size_written_in(self, rows: Rows) -> bool:
        """If the loss itself says `/ 20`, a student's `/ len(y)` is right for 20 rows and for no other number."""
        n = rows.length
        if n <= 2 or self.literals.isdisjoint([n, 2 * n, 1 / n, 1 / (2 * n)]):
            return False
        twice = self._completed(self.task.values | resampling.doubled(self.data, rows))
        losses = [next(iter(trees.leaves(self.teacher.loss_at(each)).values())) for each in (self.task.values, twice)]
        return not np.isclose(np.sum(losses[0]), np.sum(losses[1]))  # if it is a mean, that number is something else

    def _sizes(self, rows: Rows) -> list[int]:
        """Fewer rows and more. None equals another length, since that would hide a missing transpose."""
        usual = min(rows.length, MANY_ROWS)
        least = max(3, len(resampling.one_of_each_class(self.data.values(), rows)))
        sizes: list[int] = []
        for size in (max(least, usual // 2 + 1), max(least, usual + 7)):
            while size in self.lengths or size in sizes:
                size += 1
            sizes.append(size)
        return sizes

    def _with_other_settings(self, base: Case) -> Case | None:
        """Each number that the loss uses is changed, if the teacher's code accepts that."""
        case = None
        derived = set().union(*(statement.assigns for statement in self.followers))
        for name in self.task.used:
            other = self._other_setting(self.data.get(name))
            if other is None or name in derived:
                continue
            with suppress(Exception):
                last = case or base
                values, settings = self._completed(last.values | {name: other}), (*last.settings, name)
                changes = listed([f"{each} = {values[each]:g}" for each in settings])
                varied = Case(f"{base.title} with {changes}", values, base.rows, settings)
                self._require_sound(varied)
                case = varied
        return case

    def _other_setting(self, value: object) -> float | None:
        if type(value) is int:  # one that equals a length is a count of rows, features or classes
            return None if value in self.lengths - {1} else value + 1
        if not isinstance(value, float) or 0 < abs(value) < SMALLEST_SETTING or value in self.lengths - {1}:
            return None
        # It shrinks, so that a probability stays one. A zero would hide a whole term.
        return float(f"{(value or 0.5) * self.rng.uniform(0.55, 0.85):.3g}")

    def _completed(self, values: Values, fixed: list[str] | None = None) -> Values:
        scope = self.teacher.scope
        install(scope, values, self.followers, [*self.task.parameters, *(fixed or ())])
        return {name: scope[name] for name in values}

    def _require_sound(self, case: Case) -> None:
        """Students are tried only where the teacher's loss is finite, and the model answer is right."""
        with np.errstate(all="ignore"):
            loss = shown_to_user(f"On {case.title}, the loss", lambda: self.teacher.loss_at(case.values))
        if not all(np.isfinite(leaf).all() for leaf in trees.leaves(loss).values() if trees.is_array(leaf)):
            raise InputError(f"The loss is not finite on {case.title}.")
        if self.model is not None:
            report = self.teacher.judge(self.model, case.values)
            if not report.ok:
                raise InputError(f"The model answer is {report.verdict} on {case.title}: {report.summary}")
