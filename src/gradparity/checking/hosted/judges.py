"""Judge framework code on its float64 twin where it has one, and then hold its own precision to that."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from gradparity.backends.bridges.bridge import EPSILONS
from gradparity.checking import verdict
from gradparity.checking.hosted import culprits, narrow, not_finite
from gradparity.checking.report import Cause, Report
from gradparity.checking.request import Request
from gradparity.checking.settling import name_a_domain, settle
from gradparity.checking.verdict import Judgement
from gradparity.shared.errors import InputError
from gradparity.shared.failures import shown_to_user
from gradparity.shared.text import listed
from gradparity.usercode.claim import GRADIENT, JVP, VJP, Claim
from gradparity.usercode.hosting import choosing, own_claims
from gradparity.usercode.hosting.choosing import Choice
from gradparity.usercode.hosting.hand_stage import HandStage
from gradparity.usercode.hosting.own_stage import OwnStage
from gradparity.usercode.hosting.stage import Stage
from gradparity.usercode.inference.readings import Readings
from gradparity.usercode.sandbox import Sandbox

AnyStage = TypeVar("AnyStage", bound=Stage)
# Frameworks pass constants through float32 without a word, so even their float64 code may be this far off.
CONSTANTS_BLUR = 4 * EPSILONS["float32"]
DATA_BLUR = 16 * EPSILONS["float32"]  # numbers that were worked out in float32 before the check carry several roundings


class Judge(ABC, Generic[AnyStage]):
    def __init__(self, stage: AnyStage, request: Request) -> None:
        self.stage, self.request = stage, request

    @abstractmethod
    def judged(self) -> Judgement:
        """In the precision that the stage is open in, with the line and the fix."""

    @abstractmethod
    def same_claim(self, claim: Claim) -> AbstractContextManager[tuple[Claim, Sandbox]]:
        """A claim that was judged in another precision, in this one."""

    def report(self) -> Report:
        stage = self.stage
        judgement, is_alike = self._on_the_twin()
        if judgement is None:
            with stage.opened(wide=False):
                report = self.judged().report
            if stage.precision != "float64":
                report.notes.append(
                    f"The code does not run the same in float64, so it was judged in {stage.precision}."
                )
            return report
        report = judgement.report
        if report.ok:
            with stage.opened(wide=False), self.same_claim(judgement.claim) as (claim, sandbox):
                narrow.hold_to_the_twin(judgement, claim, sandbox, stage, is_alike)
                self.explain_what_is_not_finite(report)
        elif stage.precision != "float64":
            report.notes.append(f"This is the verdict on a float64 twin of your {stage.precision} code.")
        return report

    def _on_the_twin(self) -> tuple[Judgement | None, bool]:
        """The verdict, and whether the twin's results are the code's own. Random draws differ with the precision."""
        stage = self.stage
        with stage.opened(wide=True):
            results = stage.rehearse_twin()
            if results is None:
                return None, False
            is_alike = stage.is_like(results)
            draws = stage.host.draws or stage.seen.draws
            if is_alike or (draws and np.isfinite(stage.results).all()):
                with suppress(InputError):  # the backward pass may refuse float64. Any other error will come again.
                    return self.judged(), is_alike
        return None, False

    @property
    def blur(self) -> tuple[float, str]:
        stage = self.stage
        of_the_data = CONSTANTS_BLUR if stage.precision == "float64" else DATA_BLUR
        return max(of_the_data, 4 * EPSILONS[stage.working_precision]), stage.working_precision

    def explain_what_is_not_finite(self, report: Report) -> None:
        return None


class HandJudge(Judge[HandStage]):
    def judged(self) -> Judgement:
        host = self.stage.host
        with self.stage.staged(*self.blur) as scene:
            readings = Readings(scene, self.request.stated)
            with host.observed():
                readings.likely()  # this runs the derivative, and so shows which functions it is made of
            judgement = settle(readings, self.request.seed)
            self.request.finish(judgement, scene.sandbox)
        return judgement

    @contextmanager
    def same_claim(self, claim: Claim) -> Iterator[tuple[Claim, Sandbox]]:
        with self.stage.staged(*self.blur) as scene:
            likely = Readings(scene, self.request.stated).likely()
            alike = [each for each in likely if (each.kind, each.wrt) == (claim.kind, claim.wrt)]
            yield (alike or likely)[0], scene.sandbox


class OwnJudge(Judge[OwnStage]):
    def __init__(self, stage: OwnStage, request: Request, whole: Claim | None = None) -> None:
        """With a `whole`, this is one custom op of that larger model."""
        super().__init__(stage, request)
        asked = request.stated.derivative
        self.whole, self.is_second = whole, asked in ("hvp", "hessian")
        with stage.opened(wide=False):
            stage.rehearse()
            with stage.host.observed() as self.seen:
                self.choice = choosing.with_gradients(stage, *choosing.chosen(stage, request.stated.wrt))
            self.upstreams = (
                own_claims.random_upstreams(stage, self.choice.function, request.seed) if self.is_second else {}
            )
        if self.is_second and stage.upstream is not None:
            raise InputError("The double backward is checked with random upstreams. Leave upstream out.")
        stage.values |= self.upstreams
        # Only a custom rule can forget its upstream. Without one, a number's gradient is the plainer claim.
        is_a_loss = len(stage.results) == 1 and not self.seen.custom and stage.upstream is None
        self.kind = GRADIENT if asked == "gradient" or (asked is None and is_a_loss) else VJP
        self.kind = JVP if asked == "jvp" else self.kind

    def _claim(self, choice: Choice, second: bool = False) -> Claim:
        domain = self.request.stated.domain
        if second:
            return own_claims.second_order(self.stage, choice, list(self.upstreams), domain, *self.blur)
        return own_claims.first_order(self.stage, choice, self.kind, domain, *self.blur)

    @contextmanager
    def same_claim(self, claim: Claim) -> Iterator[tuple[Claim, Sandbox]]:
        yield self._claim(self.choice, self.is_second), self.stage.sandbox

    def judged(self) -> Judgement:
        judgement = self._judge(self._claim(self.choice))
        report = judgement.report
        if report.verdict == "wrong" and self.choice.doubtful:
            self._ask_if_they_are_data()
        if report.verdict != "inconclusive":
            self._compare_outputs(report)
        if self.is_second and report.ok:
            claim = shown_to_user("The double backward", lambda: self._claim(self.choice, second=True))
            judgement = self._judge(claim)
            judgement.report.derivative = "hvp"
            judgement.report.expected = judgement.report.point = None
        elif self.is_second:
            report.notes.append("The double backward was not reached, since the first backward pass did not pass.")
        self._explain(judgement)
        report = judgement.report
        if self.kind is not JVP:
            report.expected = own_claims.nested(self.choice.function, report.expected)
        report.point = own_claims.nested(self.choice.function, report.point)
        return judgement

    def _judge(self, claim: Claim) -> Judgement:
        return verdict.judge(claim, self.stage.sandbox, self.request.seed)

    def _ask_if_they_are_data(self) -> None:
        doubtful = self.choice.doubtful
        rest = self.choice.without(doubtful, "as data")
        if rest.function.varying and self._judge(self._claim(rest)).report.ok:
            if self.whole is not None:
                raise InputError("It is right in all that it gives a gradient for.")
            fewer, everything = tuple(rest.function.varying), tuple(self.choice.function.varying)
            raise InputError(
                f"The gradient of {listed(doubtful)} is None, and the rest is right. If that is data, pass "
                f"wrt={fewer[0] if len(fewer) == 1 else fewer!r}. If it needs a gradient, pass wrt={everything!r}."
            )

    def _compare_outputs(self, report: Report) -> None:
        """A custom rule works the outputs out again, and what comes after it is differentiated at those."""
        function, values, found = self.choice.function, self.stage.values, list[np.ndarray]()
        if not self.seen.custom:
            return
        self.stage.sandbox.rewind()
        function.vjp(values, seen=lambda outputs: found.extend(map(function.bridge.array, outputs)))
        plain = self.stage.numbers()
        again = np.concatenate(found, None)
        if np.linalg.norm(again - plain) > max(1e-4, 16 * self.blur[0]) * np.linalg.norm(plain):
            i = int(np.argmax(np.abs(again - plain)))
            message = (
                f"While it is differentiated, `{self.stage.entry.name}` returns {again[i]:.6g} where it otherwise "
                f"returns {plain[i]:.6g}: a custom rule's forward part is not the function."
            )
            report.verdict, report.summary, report.causes = "wrong", message, [Cause("value", None, None, message)]

    def _explain(self, judgement: Judgement) -> None:
        report, stage = judgement.report, self.stage
        if not report.ok and judgement.examination is not None:
            name_a_domain(judgement, stage.sandbox, self.request.seed)
        self.explain_what_is_not_finite(report, judgement)
        if report.verdict != "wrong" or judgement.is_right_on_a_domain or report.causes[0].kind == "value":
            return
        if self.whole is None and not stage.entry.is_custom:
            faulty, unjudged = culprits.judged_alone(judgement.claim, self._custom_calls(judgement), self._judge_alone)
            if faulty:
                return culprits.name_custom_ops(judgement, faulty)
            culprits.name_stops(report, self.seen.stops)
            if not unjudged:
                return culprits.clear_custom_ops(report, stage.bridge, bool(self.seen.stops))
        with stage.host.observed(), suppress(Exception):  # this shows which functions the derivative is made of
            assert judgement.examination is not None
            judgement.examination.subject.gradient(judgement.shown.point.x)
        if self.seen.custom:
            self.request.mend(judgement, stage.sandbox, self.whole)

    def _custom_calls(self, judgement: Judgement) -> list[culprits.Recorded]:
        """The calls of custom ops at the point that shows the mistake."""
        assert judgement.examination is not None
        subject, function = judgement.examination.subject, self.choice.function
        point = self.stage.values | subject.layout.build(subject.placed(judgement.shown.point.x))
        with self.stage.host.observed() as seen, suppress(Exception):
            function.vjp(point)
        return culprits.recorded(function.bridge, seen)

    def _judge_alone(self, call: culprits.Recorded, whole: Claim) -> Report:
        stage = self.stage
        request = replace(self.request, stated=replace(self.request.stated, wrt=(), domain={}))
        if self.kind is not JVP and whole.label == Claim.label:  # it is no double backward that went wrong
            request = replace(request, stated=replace(request.stated, derivative="vjp"))
        with stage.sandbox.inner([call.op.function, call.args, call.kwargs]) as sandbox:
            host = stage.host.for_part(call.op.function, call.args, call.kwargs)
            alone = OwnStage(host, sandbox, stage.bridge, call.op, call.args, call.kwargs)
            return OwnJudge(alone, request, whole).report()

    def explain_what_is_not_finite(self, report: Report, judgement: Judgement | None = None) -> None:
        if report.ok:
            return
        point = dict(self.stage.values)
        if judgement is not None and judgement.examination is not None:
            subject = judgement.examination.subject
            point |= subject.layout.build(subject.placed(judgement.shown.point.x))
        not_finite.name_the_origin(report, self.choice.function, point)
