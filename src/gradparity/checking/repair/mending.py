"""Add to a wrong report the faulty lines, and a fix that has passed the whole check."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from gradparity.checking import verdict
from gradparity.checking.examination import Examination
from gradparity.checking.finding import Finding
from gradparity.checking.points import NEAR
from gradparity.checking.repair import variations, wording
from gradparity.checking.repair.gauge import Gauge, failing
from gradparity.checking.repair.quantities import Truths
from gradparity.checking.repair.search import Budget, Search, Slip
from gradparity.checking.repair.source import Edit
from gradparity.checking.repair.steps_at_fault import steps_at_fault
from gradparity.checking.repair.workshop import Workshop
from gradparity.checking.second_order import subject_of
from gradparity.checking.subject import Subject
from gradparity.checking.verdict import Judgement
from gradparity.shared.types import Array
from gradparity.usercode import progress
from gradparity.usercode.claim import Claim
from gradparity.usercode.hosting.own_claims import Reverse
from gradparity.usercode.sandbox import Sandbox

MAX_SLIPS = 3
MAX_COMPARED, MAX_FRAIL = 24, 4  # of the edits that pass the gauge in one round
MOST_VERIFICATIONS, VERIFYING_SECONDS = 8, 0.3
LIBRARY_PATIENCE = 4
AFTER_A_GUESS = 2.0  # the most that a second edit may cost: with more freedom, two edits can make anything
MANY_ROWS, FEW_ROWS = 300, 37  # with more rows than the first, the search runs on as many as the second


class NoSourceError(Exception):
    """The derivative's source cannot be read, or does not give what the code that ran gave."""


def mend(judgement: Judgement, sandbox: Sandbox, seconds: float, edits: bool, whole: Claim | None = None) -> None:
    """Without `edits`, only the lines are sought. For a part of a `whole`, a fix must mend that too."""
    report, found = judgement.report, judgement.examination
    if report.verdict != "wrong" or found is None or judgement.is_right_on_a_domain:
        return
    if any(cause.blames_the_loss or (cause.kind == "unknown" and not cause.detail) for cause in report.causes):
        return  # the second is an update step taken for a gradient, or an error too small to place
    slips: list[Slip] = []
    progress.doing("looking for the faulty line")
    try:
        with ExitStack() as held:
            mender = _Mender(found, sandbox, held, Budget(seconds))
            slips = mender.search.lines()
            report.steps = steps_at_fault(mender.search.located, mender.search.suspects)
            mended = mender.fixes() if edits else None
            if mended is not None:
                slips, passed = mended[0], mended[1] if whole is None else mender.judged(whole, mended[0])
                report.fix = wording.fix_of(slips, passed) if passed.report.ok else None
    except NoSourceError:
        return
    except Exception as error:  # the verdict stands without it
        report.silent["fix"] = f"the search for one failed ({type(error).__name__}: {error})"
    wording.with_lines(report, found.subject, slips)


class _Mender:
    def __init__(self, found: Examination, outer: Sandbox, held: ExitStack, budget: Budget) -> None:
        self.found, self.held, self.budget, self.seed = found, held, budget, found.subject.seed
        outer.reset()
        # By now the libraries have imported and compiled all that the code needs.
        held.callback(setattr, outer.watchdog, "patience", outer.watchdog.patience)
        outer.watchdog.patience = LIBRARY_PATIENCE
        self.workshop = Workshop(found.subject.claim)
        self.claim = claim = self.workshop.claim
        code = [call.function for call in (claim.function, *claim.derivatives)]
        self.sandbox = held.enter_context(outer.inner([code, claim.values], found.subject.sandbox.widens))
        self.subject = self._twin(found.subject, self.sandbox)
        self.all_gauges = _gauges(self.subject, found)
        self.all_gauges[0].given()  # this copies the modules that it uses, and sets the time limit
        self.gauges = self._on_few_rows() or self.all_gauges
        self.gauge = self.gauges[0]
        self.outputs = [self.subject.output(gauge.finding.point.x) for gauge in self._on(self.all_gauges)]
        self._on(self.gauges)
        self.truths = self._truths() if found.traced is not None else None
        self.workshop.read()
        if not self.workshop.spots:
            raise NoSourceError
        held.enter_context(self.workshop.hushed(self._is_unchanged))
        self.search = self._search([])
        if not self._is_as_given(self.search.watched.errors):
            raise NoSourceError

    def _is_as_given(self, errors: Array) -> bool:
        return np.allclose(errors, self.gauge.errors(self.gauge.finding.given), rtol=1e-6, atol=1, equal_nan=True)

    def _is_unchanged(self) -> bool:
        given, before = self.gauge.given(), self.gauge.finding.given
        has_broken = given.error is not None and before.error is None
        is_same = self._is_as_given(self.gauge.errors(given)) and not has_broken
        return is_same and bool(np.isfinite(self.gauge.subject.loss(self.gauge.finding.point.x)))

    def _twin(self, subject: Subject, sandbox: Sandbox) -> Subject:
        twin = subject_of(self.claim, sandbox, self.seed)
        twin.weights, twin.runner.in_place = subject.weights, subject.runner.in_place
        return twin

    def _on(self, gauges: list[Gauge]) -> list[Gauge]:
        """Put these gauges' data in place."""
        gauges[0].subject.sandbox.reset()
        return gauges

    def _on_few_rows(self) -> list[Gauge]:
        rows = variations.rows(self.claim)
        if rows <= MANY_ROWS:
            return []
        with suppress(Exception):
            sandbox = variations.varied(self.sandbox, partial(variations.cut, self.claim, rows, FEW_ROWS), self.held)
            judgement = verdict.judge(self.claim, sandbox, self.seed, diagnosed=False)
            if judgement.report.verdict == "wrong" and judgement.examination is not None:
                gauges = _gauges(self._twin(judgement.examination.subject, sandbox), judgement.examination)
                if _spoiled(gauges[0]) == _spoiled(self.all_gauges[0]):
                    return gauges
        return []

    def _truths(self) -> Truths | None:
        with suppress(Exception):
            return Truths(self.gauge.subject.trace(self.gauge.finding.point.x))
        return None

    def _search(self, edits: Sequence[Edit]) -> Search:
        """Call it with these edits in place."""
        spots = [spot for spot in self.workshop.spots if all(spot.unit is not edit.spot.unit for edit in edits)]
        return Search(self.workshop, spots, self.gauge, self.truths, self.budget)

    def fixes(self) -> tuple[list[Slip], Judgement] | None:
        return self._complete(self.search, [])

    def judged(self, whole: Claim, slips: list[Slip]) -> Judgement:
        """Another claim on the same code, with these edits in place."""
        claim = whole.copied(self.workshop.copier)
        code = [call.function for call in (claim.function, *claim.derivatives)]
        edits = [slip.edit for slip in slips if slip.edit]
        with self.workshop.edited(edits), self.workshop.unhushed(), self.sandbox.inner([code, claim.values]) as sandbox:
            return verdict.judge(claim, sandbox, self.seed + 1, diagnosed=False)

    def _complete(self, search: Search, before: list[Slip]) -> tuple[list[Slip], Judgement] | None:
        """The slips that remain after those `before`, whose edits are in place."""
        progress.doing("looking for a fix")
        frail: list[Edit] = []
        for edits in search.rounds(two_on_a_path=not before):
            if any(slip.edit and slip.edit.is_a_guess for slip in before):
                edits = [edit for edit in edits if edit.cost <= AFTER_A_GUESS]
            for edit in chain(self._sturdy(edits, frail), [edit for edit in edits if not edit.mends_all][:2]):
                mended = self._with(edit, search, before)
                if mended is not None:
                    return mended
            if frail and not self.budget.lasts(0.4):
                break
        # The user's own code may have a size written into it, and then no edit survives a change of size.
        frail.sort(key=lambda edit: edit.failures)
        return next(filter(None, (self._with(edit, search, before) for edit in frail[:MAX_FRAIL])), None)

    def _with(self, edit: Edit, search: Search, before: list[Slip]) -> tuple[list[Slip], Judgement] | None:
        if not self.budget.lasts(1.5):
            return None
        with self.workshop.edited([edit]):
            slips = [*before, search.slip_of(edit)]
            if edit.mends_all:
                judgement = self._verified()
                return None if judgement is None else (slips, judgement)
            if len(slips) == MAX_SLIPS or not self.budget.lasts():
                return None
            return self._complete(self._search([slip.edit for slip in slips if slip.edit]), slips)

    @cached_property
    def variations(self) -> list[variations.Variation]:
        sandbox, found = self._on(self.gauges)[0].subject.sandbox, []
        for change in list(variations.changes(self.claim)):
            with suppress(Exception):
                found += [variations.Variation(self.claim, variations.varied(sandbox, change, self.held), self.seed)]
            if not self.budget.lasts(1.2):
                break
        usable = [variation for variation in found if np.isfinite(variation.slopes).all()]
        # A number that only the derivative reads is no setting of the loss.
        subject = self._on(self.gauges)[0].subject
        return [each for each in usable if len(each.x) != len(subject.x) or each.loss != subject.loss(each.x)]

    def _sturdy(self, edits: list[Edit], frail: list[Edit]) -> Iterator[Edit]:
        """The sturdy ones among those that mend all, a few at a time. The others are added to `frail`."""
        waiting = [edit for edit in edits if edit.mends_all][:MAX_COMPARED]
        while waiting and self.budget.lasts(1.3):
            sturdy, doubtful = self._by_sturdiness(waiting)
            frail += doubtful
            yield from sturdy

    def _by_sturdiness(self, waiting: list[Edit]) -> tuple[list[Edit], list[Edit]]:
        """Take from `waiting` those that hold at other points: some that no variation tells against, and others."""
        before = [variation.gaps() for variation in self.variations]
        sturdy: dict[Edit, int] = {}
        frail = []
        while waiting:
            edit = waiting.pop(0)
            with self.workshop.edited([edit]):
                if any(failing(gauge.errors()).any() for gauge in self._on(self.gauges)[1:3]):
                    continue
                after = [variation.gaps() for variation in self.variations]
            trials = list(zip(self.variations, before, after, strict=True))
            # Code that raises there has a size written into it, and shows nothing either way.
            failures = sum(bool(np.isfinite(new).all()) and not each.passes(new) for each, _, new in trials)
            miscounts = any(each.is_miscounted(old, new) for each, old, new in trials)
            if not failures:
                sturdy[edit] = sum(each.passes(new) for each, _, new in trials)
            elif not (miscounts and edit.is_far_fetched):
                frail.append(replace(edit, failures=failures))
            if list(sturdy.values()).count(len(trials)) == 2 or not self.budget.lasts(1.3):
                break
        self._on(self.gauges)
        return sorted(sturdy, key=lambda edit: -sturdy[edit]), frail

    def _verified(self) -> Judgement | None:
        """The whole check, at fresh points, on the code as the user would have it. The loss must not have moved."""
        try:
            with self.workshop.unhushed():
                for gauge, output in zip(self._on(self.all_gauges), self.outputs, strict=True):
                    is_same = np.allclose(self.subject.output(gauge.finding.point.x), output, 1e3 * self.subject.eps, 0)
                    if not is_same or failing(gauge.errors()).any():
                        return None
                self.subject.sandbox.reset()
                rules = [call.function for call in self.claim.derivatives if isinstance(call.function, Reverse)]
                if not all(rule.is_sound(self.claim.values) for rule in rules):
                    return None
                # Among thousands of edits, some pass a few points by luck: a stale mask may be 1 at all of them.
                while_cheap, passed = Budget(VERIFYING_SECONDS), []
                for seed in range(self.seed + 1, self.seed + 1 + MOST_VERIFICATIONS):
                    judgement = verdict.judge(self.claim, self.sandbox, seed, diagnosed=False)
                    if not judgement.report.ok:
                        return None
                    passed.append(judgement)
                    if not while_cheap.lasts():
                        break
            return passed[0]
        except Exception:  # an edit may break the code at other points
            return None
        finally:
            self._on(self.gauges)


def _gauges(subject: Subject, found: Examination) -> list[Gauge]:
    """One for each point that showed the mistake. First comes an ordinary point that shows it in most places."""

    def worth(finding: Finding) -> tuple[bool, int, bool, bool, int]:
        spoiled = sum(bool(finding.wrong[block.span].any()) for block in subject.blocks)
        point = finding.point
        return finding.bounds is None, spoiled, not point.remote, point.name == NEAR, int(finding.wrong.sum())

    return [Gauge(subject, finding) for finding in sorted(found.failures, key=worth, reverse=True)]


def _spoiled(gauge: Gauge) -> list[str]:
    return gauge.labels(failing(gauge.errors(gauge.finding.given)))
