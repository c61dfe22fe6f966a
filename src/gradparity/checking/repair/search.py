"""Which statement is at fault, and which edits to try on it, in what order."""

import ast
import heapq
import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from gradparity.checking.repair.bench import Bench
from gradparity.checking.repair.formulas import Template
from gradparity.checking.repair.gauge import Gauge, failing
from gradparity.checking.repair.likelihood import (
    changes_the_meaning,
    credit,
    is_a_rewrite,
    is_the_losss_own,
    lateness,
    oddness,
    only_hands_on,
)
from gradparity.checking.repair.locating import Suspect, Watched
from gradparity.checking.repair.quantities import SLOPE, Series, Truths, ratio
from gradparity.checking.repair.rules import in_the_losss_names
from gradparity.checking.repair.scope import is_whole
from gradparity.checking.repair.source import Edit, Spot
from gradparity.checking.repair.workshop import Workshop
from gradparity.shared.autodiff.operations import INPUT
from gradparity.shared.types import Array

LONG = 3000  # entries along one axis
SPARE = 0.4  # formulas are tried this far past the best, which may yet fail the whole check
AS_LIKELY = 0.5  # a line whose edit costs no more than this above the best is named too
ONE_TOKEN, MORE, ANY = (0.0, 1.3), (1.3, np.inf), (0.0, np.inf)  # ranges of a small edit's cost
PLAIN = 1.45  # an edit that costs no more puts one thing for another, and no other line need be tried


class Budget:
    """In processor time, so that a busy machine finds the same fixes. Waiting may take as long again."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.start = seconds, (time.process_time(), time.perf_counter())

    def lasts(self, share: float = 1.0) -> bool:
        spent = max(time.process_time() - self.start[0], (time.perf_counter() - self.start[1]) / 2)
        return spent < share * self.seconds


@dataclass
class Slip:
    spot: Spot
    params: list[str]  # whose gradients it spoils
    should_be: str = ""
    rule: str = ""
    others: list[Spot] = field(default_factory=list)  # that could hold the mistake instead
    adds_a_setting: bool = False  # so a reason that rests on a number's value alone was a coincidence
    edit: Edit | None = None

    @property
    def place(self) -> str:
        return self.edit.place if self.edit else self.spot.place


class Search:
    """For one slip, in the code as the workshop now has it."""

    def __init__(
        self, workshop: Workshop, spots: Sequence[Spot], gauge: Gauge, truths: Truths | None, budget: Budget
    ) -> None:
        self.workshop, self.gauge, self.budget = workshop, gauge, budget
        with workshop.watchable(spots):
            self.watched = watched = Watched(workshop, gauge, truths)
            of_the_loss = watched.of_the_loss()
            ran = [suspect for suspect in watched.suspects.values() if suspect.spot not in of_the_loss]
            calls_out = any(suspect.spot in workshop.foreign for suspect in watched.suspects.values())
            ran = [suspect for suspect in ran if suspect.spot not in workshop.foreign]
            for suspect in reversed(ran):
                if budget.lasts():
                    watched.trace_reach(suspect)
            self.wrong = watched.wrong
            self.suspects = [each for each in ran if len(each.reach) and (each.reach & self.wrong).any()]
            self.suspects.sort(key=lambda suspect: (-suspect.reach[self.wrong].sum(), -suspect.times[-1]))
            self.located = self._locate()
        loss = [spot for spot in spots if spot in watched.forward]
        # A stray transpose could ask for all the memory there is, or lead compiled code out of its arrays.
        lengths = [n for suspect in ran for array in suspect.seen[:1] for n in array.shape]
        is_careful = calls_out or max(lengths, default=0) > LONG
        self.bench: Callable[[Suspect], Bench] = cache(lambda suspect: Bench(watched, suspect, loss, is_careful))
        self.feeders = [suspect for suspect in self.suspects if self._may_hide_it(suspect, self.located)]
        self.cheapest: dict[Spot, float] = {}  # of the edits of each spot that have passed the gauge
        self.may_be_partial = self.located is None or not self._covers(self.located)

    def _covers(self, suspect: Suspect) -> bool:
        return bool(suspect.goal[self.wrong].all())

    def _locate(self) -> Suspect | None:
        """The earliest statement where the truth mends all; or else, where it mends a part."""
        for suspect in self.suspects:
            if suspect.reach[self.wrong].all() or not any(each.remedy and self._covers(each) for each in self.suspects):
                self.watched.seek_remedy(suspect, lambda: self.budget.lasts(0.6))
        found = [suspect for suspect in self.suspects if suspect.remedy]
        found = [suspect for suspect in found if self._covers(suspect)] or found
        return min(found, key=lateness, default=None)

    def _may_hide_it(self, suspect: Suspect, located: Suspect | None) -> bool:
        """It comes before the faulty statement, feeds it, and is not known to be right."""
        if located is None or suspect is located or suspect.times[0] > located.wrong_since:
            return False
        if not suspect.is_real:
            return True
        if suspect.remedy and self._covers(suspect):
            return not is_the_losss_own(suspect)
        spoils_no_more = set(self.gauge.labels(suspect.reach)) <= set(self.gauge.labels(self.wrong))
        # A true value can still be put in the wrong entries.
        is_placed = isinstance(getattr(suspect.spot.unit, "target", None), ast.Subscript)
        is_in_doubt = is_placed or not suspect.is_true_until(located.wrong_since)
        return located.spot in suspect.feeds and spoils_no_more and is_in_doubt

    def _feeding(self, suspect: Suspect) -> list[Spot]:
        earlier = sorted(self.suspects, key=lambda each: each.times[0])
        return [each.spot for each in earlier if each.is_real and self._may_hide_it(each, suspect)]

    def lines(self) -> list[Slip]:
        """What is known with no edit. After the earliest slip comes the earliest of those that it leaves."""
        if self.located is None:
            wrong = set(self.gauge.labels(self.wrong))
            alone = [each for each in self.suspects if set(self.gauge.labels(each.reach)) <= wrong or not each.is_real]
            is_the_only_one = len(alone) == 1 and self._covers(alone[0]) and self.budget.lasts()
            return [Slip(alone[0].spot, self.gauge.labels(self.wrong))] if is_the_only_one else []
        slips, left = [], self.wrong.copy()
        for suspect in [self.located, *sorted((each for each in self.suspects if each.remedy), key=lateness)]:
            if (suspect.goal & left).any() and not (suspect.goal & self.wrong & ~left).any():
                slips.append(self._line(suspect))
                left &= ~suspect.goal
        return slips

    def _line(self, suspect: Suspect) -> Slip:
        assert suspect.remedy is not None
        assert self.watched.truths is not None
        bench, rule = self.bench(suspect), ""
        if bench.quantity is not None:
            text = bench.rules.of(bench.quantity)
            exact = text and not suspect.remedy.transposed and bench.rules.exactly(text, bench.targets[bench.turn])
            rule = f"That is `{exact}`." if exact else in_the_losss_names(bench.quantity, self.watched.truths)
        spoiled = self.gauge.labels(suspect.goal & self.wrong)
        others = self._feeding(suspect) + [each.spot for each in self._callers(suspect)[:1]]
        return Slip(suspect.spot, spoiled, _worth_saying(suspect.remedy), rule, others)

    def rounds(self, two_on_a_path: bool) -> Iterator[list[Edit]]:
        """Edits that pass the gauge, the likeliest first. A later round is run only if it is asked for."""
        located = [self.located] if self.located else []
        rivals, near, rest = self._circles()
        found = self._small(located + rivals, ANY, on_target=True) + self._constants(located + rivals)
        if not any(each.is_only_scaled for each in located):
            yield self._taken(found, PLAIN)
        for suspect in located:
            for template in self.bench(suspect).true_rules():
                found += self._passing(suspect, self.bench(suspect).fitted(template, self._rows(suspect)))
        found += self._small(near + located, ONE_TOKEN, share=0.6) + self._constants(near, 0.65)
        if not any(edit.mends_all for edit in found):
            found += self._small(rest, ONE_TOKEN, share=0.4) + self._constants(rest, 0.45)
        yield self._taken(found, PLAIN + 0.3)
        aimed = [each for each in located + rivals if self.bench(each).has_target]
        if any(each.is_real for each in near):  # then the slip is hardly in a statement that only hands a value on
            aimed = [each for each in aimed if not only_hands_on(each.spot)]
        found += self._larger(aimed[:1], 0.65, below=found)
        share = (
            0.5 if any(edit.mends_all for edit in found) else 0.8
        )  # with a fix in hand, little more time is worth it
        found += self._small(near + located, MORE, share=share) + self._larger(aimed[1:], share, below=found)
        found += self._larger([each for each in near if each.is_real], share + 0.1, below=found)
        yield self._ranked(found)
        truths = self.watched.truths
        if truths is not None and any(truths.program.kinks(truths.values)):
            for suspect in aimed:  # tied entries may share a slope in another way than the trace's
                self.bench(suspect).forget_targets()
            yield self._larger(aimed[:2])
        yield self._first_steps() if two_on_a_path else []
        yield self._ranked(self._small(rest, ANY) + self._constants(rest))
        everyone = [each for each in located + rivals + near + rest if each.is_real]
        yield self._larger([each for each in everyone if not (each.holds and each.holds.is_exact)])

    def _taken(self, found: list[Edit], most: float) -> list[Edit]:
        """Take out of `found` those that mend all, if one of them is this plain."""
        whole = self._ranked([edit for edit in found if edit.mends_all])
        if not whole or whole[0].cost > most:
            return []
        found[:] = [edit for edit in found if not edit.mends_all]
        return whole

    def _circles(self) -> tuple[list[Suspect], list[Suspect], list[Suspect]]:
        """The other suspects: those where the truth mends it too, those close to the slip, and the rest."""
        others = [each for each in self.suspects if each is not self.located]
        wrong = set(self.gauge.labels(self.wrong))
        reached = {each: set(self.gauge.labels(each.reach)) for each in others}
        rivals = [each for each in others if each.remedy and self._covers(each)]
        near = [each for each in self.feeders if each not in rivals]
        if self.located and self.located.is_only_scaled:  # a test or a range may have skipped the factor
            near += [each for each in others if not each.is_real and each not in near]
        if self.located and only_hands_on(self.located.spot):  # the truth always mends the result, and says little
            near.sort(key=lambda each: reached[each] != wrong)
        if self.located is None:  # a slip seldom leaves right what depends on it
            near = [each for each in others if reached[each] == wrong]
        rest = [each for each in others if self.may_be_partial or wrong <= reached[each]]
        return rivals, near, [each for each in rest if each not in rivals + near]

    def _mends(self, suspect: Suspect, edit: Edit) -> Edit | None:
        """The edit, priced by where it is, if it passes."""
        left = failing(self.bench(suspect).errors(edit))
        if left.any() and not (self.may_be_partial and not left[suspect.goal | ~self.wrong].any()):
            return None
        if is_a_rewrite(edit):
            return None
        cost = edit.cost + 2 * left.any()
        if self._callers(suspect) and changes_the_meaning(edit):  # other code may rely on the helper as it is
            cost += 0.45
        is_untrue = suspect in self.feeders and suspect.is_real and not suspect.remedy
        if suspect is not self.located and not is_untrue:
            cost += 0.3 + credit(suspect)
        cost += oddness(edit, self.bench(suspect).scope)
        if not left.any():
            self.cheapest[edit.spot] = min(cost, self.cheapest.get(edit.spot, np.inf))
        return replace(edit, cost=cost, mends_all=not left.any())

    def _callers(self, suspect: Suspect) -> list[Suspect]:
        """The statements of other functions that take its value, in the order in which they do."""
        others = [each for each in self.suspects if each.spot.function is not suspect.spot.function]
        return sorted((each for each in others if each.spot in suspect.feeds), key=lambda each: each.times[0])

    def _passing(self, suspect: Suspect, edits: Iterable[Edit]) -> list[Edit]:
        priced = (self._mends(suspect, edit) for edit in edits)
        return [edit for edit in priced if edit is not None]

    def _ranked(self, edits: list[Edit]) -> list[Edit]:
        """Of two that are as plain, the later one changes less of what the code works out."""
        suspects = self.watched.suspects
        return sorted(edits, key=lambda edit: (round(edit.cost, 6), -suspects[edit.spot].times[0], len(edit.written)))

    def _small(
        self, suspects: Sequence[Suspect], costs: tuple[float, float], share: float = 1.0, on_target: bool = False
    ) -> list[Edit]:
        in_time = partial(self.budget.lasts, share)
        found: list[Edit] = []
        for suspect in itertools.takewhile(lambda _: in_time(), suspects):
            bench = self.bench(suspect)
            aims = bench.has_target and (on_target or suspect is not self.located)
            found += self._passing(suspect, bench.small(in_time, aims, costs))
        return found

    def _constants(self, suspects: Sequence[Suspect], share: float = 1.0) -> list[Edit]:
        found: list[Edit] = []
        for suspect in suspects:
            for template in self.bench(suspect).formulas.constants() if suspect.is_real else ():
                if not self.budget.lasts(share):
                    return found
                found += self._passing(suspect, self.bench(suspect).fitted(template, self._rows(suspect)))
        return found

    def _rows(self, suspect: Suspect) -> Array:
        return suspect.goal | ~self.wrong if self.may_be_partial else np.ones(len(self.wrong), bool)

    def _larger(self, suspects: Sequence[Suspect], share: float = 1.0, below: Sequence[Edit] = ()) -> list[Edit]:
        """The plainest formulas first, on whichever statement, as long as they are plainer than those `below`."""

        def templates(suspect: Suspect) -> list[tuple[Template, Suspect]]:
            bench = self.bench(suspect)
            found = sorted(bench.formulas.larger() + bench.true_rules(), key=lambda template: template.cost)
            return [(template, suspect) for template in found]

        found: list[Edit] = []
        best = min((edit.cost for edit in below), default=np.inf)
        each = [templates(suspect) for suspect in suspects if self.budget.lasts(share)]
        for template, suspect in heapq.merge(*each, key=lambda pair: pair[0].cost):
            if not self.budget.lasts(share) or template.cost >= min([best, *(edit.cost for edit in found)]) + SPARE:
                break
            found += self._passing(suspect, self.bench(suspect).fitted(template, self._rows(suspect)))
        return self._ranked(found)

    def _first_steps(self) -> list[Edit]:
        """For two slips on one path: small edits that make an untrue statement before the faulty one true."""
        truths, found = self.watched.truths, []
        for suspect in [each for each in self.feeders if each.is_real and each.holds is None]:
            bench = self.bench(suspect)
            assert truths is not None
            true = [series.arrays[0] for series in truths.distinct(suspect.seen)]
            for edit in bench.small(self.budget.lasts, False, ANY) if bench.is_pure else ():
                value = bench.first_value(edit)
                if value is None or value.size < 3 or not np.ptp(value.astype(float)) > 0:
                    continue
                is_new = not any(ratio(value, atom) for atom in bench.scope.atoms.values())
                if is_new and any(ratio(value, array) for array in true):
                    found.append(replace(edit, cost=edit.cost + oddness(edit, bench.scope), is_a_guess=True))
        return self._ranked(found)

    def slip_of(self, edit: Edit) -> Slip:
        """Call it with the edit in place."""
        suspect = self.watched.suspects[edit.spot]
        mended = self.wrong & ~failing(self.gauge.errors())
        slip = Slip(edit.spot, self.gauge.labels(mended if mended.any() else self.wrong & suspect.reach), edit=edit)
        slip.others = [spot for spot, cost in self.cheapest.items() if cost < edit.cost + AS_LIKELY]
        if edit.cost > 2 and suspect.remedy is not None and not suspect.is_only_scaled:
            # Something added here could have been left out there.
            slip.others += [each.spot for each in self.feeders if each.is_real and not each.remedy]
        if _words(edit.written) != _words(
            edit.spot.source.of(edit.spot.unit)
        ):  # it may have been given the wrong thing
            slip.others += [each.spot for each in self._callers(suspect)[:1]]
        slip.adds_a_setting = self._adds_a_setting(edit)
        if suspect.remedy is not None and edit.value is not None and self.bench(suspect).has_target:
            if not failing(self.bench(suspect).local_errors(edit)).any():
                slip.should_be = _worth_saying(suspect.remedy)
        return slip

    def _adds_a_setting(self, edit: Edit) -> bool:
        """Does it bring in a variable, other than for its size?"""
        scope, sizes = self.bench(self.watched.suspects[edit.spot]).scope, r"len\([\w.]+\)|[\w.]+\.(shape|size)"
        before, after = edit.spot.source.of(edit.spot.unit), re.sub(sizes, "", edit.written)
        new = _words(after) - _words(before)
        return any(name in scope.atoms and not is_whole(scope.value(name)) for name in new)


def _words(source: str) -> set[str]:
    return {word.removesuffix(".T") for word in re.findall(r"[^\W\d][\w.]*", source)}


def _worth_saying(remedy: Series) -> str:
    """Nobody needs telling that dW should be the slope with respect to W."""
    is_the_gradient = remedy.first.kind == SLOPE and remedy.first.node.op is INPUT
    return "" if is_the_gradient and remedy.is_exact and not remedy.transposed else remedy.words
