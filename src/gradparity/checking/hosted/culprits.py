"""In a larger model, find the custom op whose rule is wrong: each is checked by itself, on what the model gave it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gradparity.backends.bridges.bridge import Bridge, Entry
from gradparity.checking.report import Report
from gradparity.checking.verdict import Judgement
from gradparity.shared.errors import InputError
from gradparity.shared.sites import Site
from gradparity.shared.text import listed
from gradparity.usercode.claim import Claim
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.observation import Observation

MOST_CALLS = 3  # of one op, with other shapes or settings


@dataclass(frozen=True)
class Recorded:
    op: Entry
    key: object
    args: Sequence[Any]
    kwargs: dict[str, Any]
    site: Site | None


def recorded(bridge: Bridge, seen: Observation) -> list[Recorded]:
    """The calls that differ, with tensors that belong to no graph."""

    def loose(leaf: Any) -> object:
        if not bridge.is_tensor(leaf):
            return leaf
        array = bridge.array(leaf)
        array = array[(0,) * (array.ndim - len(leaf.shape)) + (...,)]  # inside vmap, one of the batch
        made = bridge.made(array, bridge.precision(leaf), leaf)
        return bridge.marked(made) if bridge.is_real(leaf) and bridge.wants_gradient(leaf) else made

    def form(leaf: Any) -> str:
        return str(leaf.shape) if bridge.is_tensor(leaf) else repr(leaf) if isinstance(leaf, int | float | str) else ""

    distinct: dict[object, dict[tuple[str, ...], Recorded]] = {}
    for call, site in seen.custom:
        forms, both = distinct.setdefault(call.key, {}), (tuple(call.args), call.kwargs)
        key = tuple(map(form, nests.leaves(both).values()))
        if key not in forms and len(forms) < MOST_CALLS:
            args, kwargs = nests.mapped(loose, both)
            forms[key] = Recorded(call.op, call.key, args, kwargs, site)
    return [call for forms in distinct.values() for call in forms.values()]


def judged_alone(
    whole: Claim, calls: list[Recorded], alone: Callable[[Recorded, Claim], Report]
) -> tuple[list[tuple[Recorded, Report]], bool]:
    """The ops that are wrong, and whether any could not be judged by itself."""
    faulty: dict[object, tuple[Recorded, Report]] = {}
    unjudged = False
    for call in (call for call in calls if call.key not in faulty):
        try:
            report = alone(call, whole)
        except InputError:
            unjudged = True
            continue
        unjudged |= report.verdict == "inconclusive"
        if report.verdict == "wrong":
            faulty[call.key] = call, report
    return list(faulty.values()), unjudged


def name_custom_ops(judgement: Judgement, faulty: list[tuple[Recorded, Report]]) -> None:
    """Put the reports on the wrong ops in the place of the model's own causes."""
    whole = judgement.report
    spoiled = listed(
        [judgement.claim.label.format(name) for name in dict.fromkeys(c.param for c in whole.causes) if name]
    )
    sentences, whole.causes = [], []
    for call, report in faulty:
        place = call.site.place if call.site else None
        called = f", called at {place}," if place else ""
        sentences.append(f"The custom op `{call.op.name}`{called} has a wrong rule. {report.summary}")
        whole.causes += [replace(cause, place=cause.place or place) for cause in report.causes]
        whole.fix = whole.fix or report.fix
    whole.summary = " ".join(sentences)
    whole.notes.insert(0, f"The names above are the op's own. In the whole, these are wrong: {spoiled}.")


def name_stops(report: Report, stops: Sequence[Site]) -> None:
    """A fact about the code, and no cause: the cut may be meant, or may not be what the gap comes from."""
    places = list(dict.fromkeys(f"`{site.text}` ({site.place})" for site in stops))
    if places:
        cut = f"The code cuts the gradient off at {listed(places, 4)}, so it need not be the derivative of the value."
        report.summary = f"{cut} {report.summary}"


def clear_custom_ops(report: Report, bridge: Bridge, has_stops: bool) -> None:
    if not has_stops:
        report.summary += (
            f" No custom rule is at fault. Code that {bridge.title} does not record, or a layer that leaves a term out "
            "on purpose, as spectral norm does, gives such a gap."
        )
