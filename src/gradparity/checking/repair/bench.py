"""Try edits of one statement: on that statement alone where that can tell, and else by running the whole derivative."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from types import FrameType

import numpy as np

from gradparity.checking.repair.constants_spelled import Constant, Speller
from gradparity.checking.repair.formulas import Formulas, Template
from gradparity.checking.repair.gauge import failing, zero_along
from gradparity.checking.repair.locating import Suspect, Watched
from gradparity.checking.repair.quantities import REST, SAME, SLOPE, Quantity
from gradparity.checking.repair.rules import Rules
from gradparity.checking.repair.scope import FAILED, Scope, Variables, evaluated, numbers, snapshot
from gradparity.checking.repair.small_edits import SmallEdits
from gradparity.checking.repair.source import CLOSE, OPEN, Edit, Spot
from gradparity.shared.types import Array

MAX_TURNS = 5  # of a loop, whose variables are kept
SECANT_STEPS = 7
LOCAL_SECONDS = 0.3


class Bench:
    def __init__(self, watched: Watched, suspect: Suspect, loss: Sequence[Spot], is_careful: bool) -> None:
        """If it `is_careful`, no edit changes a shape, a size or a position."""
        self.watched, self.suspect, self.spot, self.is_careful = watched, suspect, suspect.spot, is_careful
        self.workshop, self.gauge = watched.workshop, watched.gauge
        count, remedy = len(suspect.times), suspect.remedy
        turns = {*np.linspace(0, count - 1, MAX_TURNS - 1).astype(int).tolist(), min(1, count - 1)}
        self.kept: dict[int, Variables] = {}

        def look(turn: int, frame: FrameType) -> None:
            if turn in turns:
                self.kept[turn] = snapshot(frame)

        # With the remedy in place, later turns of a loop get true inputs.
        true = [remedy.factor * array for array in remedy.arrays] if remedy else []
        with self.workshop.watchable([self.spot]):
            watched.with_values(self.spot, true or None, look)
        self.targets = {turn: true[turn] for turn in self.kept if remedy and remedy.quantities[turn] is not None}
        usable = [turn for turn in self.targets if self.targets[turn].any()] or list(self.targets or self.kept)
        self.turn = usable[len(usable) // 2]
        self.scope = Scope(self.workshop, self.spot, self.kept[self.turn], loss, is_careful)
        self.is_whole = len(self.kept) == count
        # A call that changes its object cannot be tried by itself.
        own = self._local(self.spot.source.of(self.spot.value), [0]) if suspect.is_real else None
        self.is_pure = own is not None and np.array_equal(own[0], suspect.seen[0], equal_nan=True)
        self._outcomes: dict[object, Array] = {}

    @property
    def has_target(self) -> bool:
        return self.is_pure and bool(self.targets)

    def forget_targets(self) -> None:
        self.targets, self._outcomes = {}, {}

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.scope)

    @cached_property
    def formulas(self) -> Formulas:
        return Formulas(self.scope)

    def _local(self, text: str, turns: Iterable[int] | None = None) -> list[Array] | None:
        """The expression's value at each kept turn. None if it has none at the first, which every edit reaches."""

        def values() -> list[Array] | None:
            found: list[Array] = []
            for turn in turns or self.kept:
                value = evaluated(text, self.kept[turn])
                if value is FAILED and not found:
                    return None
                array = numbers(value)
                found.append(np.full((), np.nan) if array is None else array)
            return found

        try:
            return self.gauge.subject.sandbox.watchdog.limited(values, LOCAL_SECONDS)
        except TimeoutError:
            return None

    def first_value(self, edit: Edit) -> Array | None:
        values = self._local(edit.value, [0]) if edit.value is not None else None
        return values[0] if values else None

    def local_errors(self, edit: Edit) -> Array:
        """As the gauge's, but against the true value of this statement, at one turn."""
        target = self.targets[self.turn]
        values = self._local(edit.value or "", [self.turn])
        if values is None or values[0].size != target.size:
            return np.full(target.size, np.nan)
        return np.ravel((values[0].reshape(target.shape) - target) / (SAME * np.abs(target).max() + 1e-300))

    def errors(self, edit: Edit) -> Array:
        """The gauge's errors with this edit. Edits that give the same values share one run."""
        key: object = (edit.start, edit.end, edit.text)
        if self.is_pure and edit.value is not None and ".copy()" not in edit.text:
            values = self._local(edit.value)
            if values is None:
                return np.full(len(self.watched.errors), np.nan)
            if self.is_whole or np.ndim(values[0]):
                key = tuple((array.shape, array.dtype, hash(array.tobytes())) for array in values)
        if key not in self._outcomes:
            try:
                with self.workshop.edited([edit]):
                    self._outcomes[key] = self.gauge.errors()
            except (SyntaxError, ValueError):
                self._outcomes[key] = np.full(len(self.watched.errors), np.nan)
        return self._outcomes[key]

    def small(self, in_time: Callable[[], bool], on_target: bool, costs: tuple[float, float]) -> Iterator[Edit]:
        """With `on_target`, only those that give the true value, and those that change more than the value."""
        for edit in self._small_edits:
            if not in_time():
                return
            if costs[0] <= edit.cost < costs[1]:
                if not on_target or edit.value is None or not failing(self.local_errors(edit)).any():
                    yield edit

    @cached_property
    def _small_edits(self) -> list[Edit]:
        distinct: dict[str, Edit] = {}
        for edit in sorted(SmallEdits(self.scope), key=lambda edit: edit.cost):
            if not self.is_careful or self._keeps_shapes(edit):
                distinct.setdefault(edit.within(*self.spot.source.span(self.spot.unit)), edit)
        return list(distinct.values())

    def _keeps_shapes(self, edit: Edit) -> bool:
        """Another real array of the same shape, or the same real operands with other signs and operators."""
        old = self.spot.source.text[edit.start : edit.end]
        held = (
            self.scope.array(old) if edit.value is not None else self.scope.array(self.spot.source.of(self.spot.value))
        )
        if held is None or held.dtype.kind != "f":
            return False
        if edit.text in self.scope.atoms:
            other = self.scope.atoms[edit.text]
            return (other.shape, other.dtype) == (held.shape, held.dtype)
        without_signs = str.maketrans("", "", f"+-*/=() {OPEN}{CLOSE}")
        return "@" not in old and old.translate(without_signs) == edit.text.translate(without_signs)

    def true_rules(self) -> list[Template]:
        """The rule from the trace in place of the whole value, and each of its terms as one more."""
        quantity = self.quantity
        if quantity is None or self.watched.truths is None:
            return []
        rules, spot = self.rules, self.spot
        text, own = rules.of(quantity), spot.source.of(spot.value)
        turned = f"({text}).T" if self.suspect.remedy and self.suspect.remedy.transposed else text
        found = [Template(spot, spot.value, "", turned, 2.9)] if text and turned else []
        for share in self.watched.truths.shares[quantity.node][:6] if quantity.kind in (SLOPE, REST) else ():
            text = rules.share(share, 4)
            found += [Template(spot, spot.value, own, text, 2.25)] if text else []
        return found

    @property
    def quantity(self) -> Quantity | None:
        return self.suspect.remedy.quantities[self.turn] if self.suspect.remedy else None

    @cached_property
    def rules(self) -> Rules:
        assert self.watched.truths is not None
        return Rules(self.scope, self.watched.truths, self.speller)

    def fitted(self, template: Template, rows: Array) -> Iterator[Edit]:
        """The template with each spelling of the constant that mends these rows, if one does."""

        def errors(edit: Edit) -> Array:
            return self.local_errors(edit) if self.has_target else self.errors(edit)[rows]

        def at(c: float) -> Array:
            return errors(template.edit(Constant.of(c) if c != 1 else Constant()))

        first = at(1)
        if not np.isfinite(first).all():
            return
        if template.is_linear:
            without = self._shared(template, errors)
            c = zero_along(without, first)
            left = without + c * (first - without)
        else:
            c, left = _secant(at, first, self._start(template))
        if failing(left).any():
            return
        # One number can be made anything, so there only an exact spelling says something.
        precision = 1e-9 if len(left) < 3 else max(1e-9, SAME * float(np.abs(left).max()) * 10)
        precision = max(precision, 100 * self.gauge.subject.eps)
        constants = self.speller.spellings(c, precision)
        if template.is_linear and not template.kept and Constant() not in constants:
            constants.append(Constant())  # the code may go on to normalise it
        yield from (template.edit(constant) for constant in constants if constant.words or template.term)

    def _shared(self, template: Template, errors: Callable[[Edit], Array]) -> Array:
        edit = template.without_term()
        key = ("without", edit.start, edit.end, edit.text)
        if key not in self._outcomes:
            self._outcomes[key] = errors(edit)
        return self._outcomes[key]

    def _start(self, template: Template) -> float:
        """A second value for the constant: near the one that stands there."""
        held = self.scope.array(self.spot.source.of(template.node))
        return 1.25 if template.term or held is None or held == 1 else float(held) or 0.5


def _secant(errors: Callable[[float], Array], at_one: Array, start: float) -> tuple[float, Array]:
    """The constant that makes the errors least, and the errors there. In a loop or an exponent they are not linear."""
    a, at_a, b, at_b = 1.0, at_one, start, errors(start)
    for step in range(SECANT_STEPS):
        c = a + (b - a) * zero_along(at_a, at_b)
        if not np.isfinite(c) or abs(c - b) <= 1e-12 * abs(c):
            break
        a, at_a, b, at_b = b, at_b, c, errors(c)
        is_stuck = not np.linalg.norm(at_b) < 0.7 * np.linalg.norm(at_a)
        if is_stuck and (step > 0 or not failing(at_b).any()):
            break
    return b, at_b
