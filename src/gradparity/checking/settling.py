"""One verdict from the readings of a call, or else a question. No reading is chosen because it passes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gradparity.checking import charts, points, verdict
from gradparity.checking.oracles.numerical import MARGIN, Surroundings
from gradparity.checking.second_order import subject_of
from gradparity.checking.verdict import Judgement
from gradparity.shared.errors import InputError
from gradparity.shared.text import listed
from gradparity.usercode import calls
from gradparity.usercode.claim import Claim
from gradparity.usercode.inference.readings import Readings
from gradparity.usercode.layout import Layout
from gradparity.usercode.sandbox import Sandbox

MAX_LIKELY, MAX_RIVALS = 8, 16


def settle(readings: Readings, seed: int) -> Judgement:
    sandbox, likely = readings.scene.sandbox, readings.likely()
    if len(likely) > MAX_LIKELY:
        raise question(likely)
    judgements = _agreeing(likely, sandbox, seed)
    judgements.sort(key=lambda each: -len(each.claim.reads))  # the reading that checks most, unless it explains less
    shown = min(judgements, key=lambda each: sum(cause.kind == "unknown" for cause in each.report.causes))
    claim, report = shown.claim, shown.report
    if len(judgements) > 1:
        others = [difference(each.claim, claim) for each in judgements if each is not shown]
        report.notes.append(f"The verdict is the same with {listed(others)}.")
    if report.verdict == "wrong":
        for doubt in itertools.islice(readings.doubts(), MAX_RIVALS):
            if _passes(doubt, sandbox, seed):
                raise question([claim, doubt])
    if not report.ok:
        _name_another_reading(shown, readings, seed)
    return shown


def _agreeing(claims: list[Claim], sandbox: Sandbox, seed: int) -> list[Judgement]:
    """A reading is no reading if its parameter is an index, or does not enter the function at all."""
    judged: list[Judgement] = []
    void: list[Judgement | InputError] = []
    for claim in claims:
        try:
            judgement = verdict.judge(claim, sandbox, seed)
        except InputError as error:
            void.append(error)
            continue
        if judgement.is_constant:
            void.append(judgement)
        elif judged and judgement.report.verdict != judged[0].report.verdict:
            raise question(claims)
        else:
            judged.append(judgement)
    if judged:
        return judged
    if isinstance(void[0], InputError):
        raise void[0]
    return [void[0]]


def name_a_domain(shown: Judgement, sandbox: Sandbox, seed: int) -> None:
    """Say so if the derivative is right on a domain that the user's point lies in."""
    for inside in _domains(shown.claim, sandbox):
        if _passes(inside, sandbox, seed):
            shown.is_right_on_a_domain = True
            domain = dict(inside.domain)
            facts = [f"{name} is {d}" if d == "symmetric" else f"{name} is on the {d}" for name, d in domain.items()]
            advice = f"if that always holds, pass domain={domain}"
            shown.report.summary += f" It is right as long as {listed(facts)}: {advice}."
            return


def _name_another_reading(shown: Judgement, readings: Readings, seed: int) -> None:
    claim, report, sandbox = shown.claim, shown.report, readings.scene.sandbox
    name_a_domain(shown, sandbox, seed)
    if report.verdict != "wrong" or shown.is_right_on_a_domain:
        return
    rivals = (other for other in readings.others() if difference(other, claim))
    for other in itertools.islice(rivals, MAX_RIVALS):
        if _passes(other, sandbox, seed):
            report.notes.append(f"It would be right under another reading, with {difference(other, claim)}.")
            return


def _domains(claim: Claim, sandbox: Sandbox) -> Iterator[Claim]:
    """The claim on each domain that the user's point happens to lie in, and then on all of them."""
    sandbox.reset()
    layout = Layout({place.name: place.get() for place in claim.parameters}, claim.part_names)
    found = []
    for block, domain in itertools.product(layout.blocks, ("symmetric", "simplex", "sphere")):
        value = block.of(layout.x)
        if block.size > 1 and value.any() and not claim.domain and charts.lies_in(domain, value):
            found.append((block.name, domain))
    choices = [{name: domain} for name, domain in found[:4]]
    if len(dict(found)) > 1:
        choices.append(dict(found))
    return (replace(claim, domain=domain) for domain in choices)


def _passes(claim: Claim, sandbox: Sandbox, seed: int) -> bool:
    """One slope near the user's point turns most readings away, before the whole check is spent on them."""
    try:
        subject, rng = subject_of(claim, sandbox, seed), np.random.default_rng(seed)
        near = next(points.ours(subject, rng, points.natural_scale(subject)))
        around = Surroundings(subject, near, rng)
        v = around.direction(around.everything)
        terms = v * sandbox.watchdog.limited(lambda: subject.gradient(near.x), 10).flat
        slope = around.line(around.everything, v).slope(enough=lambda slope: slope.error < 1e-3 * abs(slope.value))
        if not abs(terms.sum() - slope.value) <= MARGIN * slope.error + 1e-2 * np.linalg.norm(terms):
            return False
        return verdict.judge(claim, sandbox, seed, diagnosed=False).report.ok
    except Exception:  # such a reading may make any nonsense of the code
        return False


def _keywords(claim: Claim) -> dict[str, object]:
    wrt = claim.wrt[0] if len(claim.wrt) == 1 else claim.wrt
    return {"wrt": wrt, "derivative": claim.kind.name} | ({"lr": claim.rate} if claim.rate else {})


def difference(claim: Claim, *others: Claim) -> str:
    """What to pass, or else to change, for `claim` and not the `others`."""
    own, theirs = _keywords(claim), [_keywords(other) for other in others]
    differing = [f"{key}={value!r}" for key, value in own.items() if any(each.get(key) != value for each in theirs)]
    if any(other.outputs != claim.outputs and other.kind is claim.kind for other in others):
        return f"{claim.subject_matter} as the value" + "".join(f", {part}" for part in differing)
    if differing:
        return ", ".join(differing)
    if any([c.sources for c in other.derivatives] != [c.sources for c in claim.derivatives] for other in others):
        return f"the call {calls.spelled(claim.derivatives[0])}"
    return "its results in another order" if any(other.reads != claim.reads for other in others) else ""


def question(claims: Sequence[Claim]) -> InputError:
    choices = sorted({difference(claim, *claims) for claim in claims})
    asked = " or ".join(choices[:MAX_LIKELY]) + (" or the like" if len(choices) > MAX_LIKELY else "")
    start = "The code can be read in more than one way, and the verdict may depend on which."
    if all(choice.startswith(("wrt", "derivative", "lr")) for choice in choices):
        return InputError(f"{start} Pass {asked}.")
    return InputError(
        f"{start} It could mean {asked}. Pass wrt and derivative, return the value first, and give the derivative's "
        "arguments the names that the function's have; call an upstream dout, a cache cache and the output out."
    )
