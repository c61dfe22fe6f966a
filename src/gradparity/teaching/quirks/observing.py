"""Run the list of quirks on the installed frameworks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.backends.frameworks import snippets
from gradparity.backends.frameworks.quirks import QUIRKS, Quirk, textbook
from gradparity.checking.oracles import witnesses
from gradparity.pages.render import render
from gradparity.shared.errors import one_of
from gradparity.shared.training.optimizers import Optimizer
from gradparity.teaching.explain.explanation import TITLES


@dataclass(frozen=True)
class Answer:
    """What one snippet gave. `value` is None if it raised."""

    snippet: str
    value: Any
    right: bool
    text: str


@dataclass(frozen=True)
class Observed:
    quirk: Quirk
    truth: str
    answers: dict[str, Answer]
    fixed: dict[str, Answer]

    def to_dict(self) -> dict[str, Any]:
        about = {key: getattr(self.quirk, key) for key in ("name", "topic", "reason", "fix")}
        answers = {key: {name: vars(a) for name, a in getattr(self, key).items()} for key in ("answers", "fixed")}
        return {**about, "expected": self.truth, **answers}


def quirks(backends: str | Iterable[str] | None = "all", word: str = "") -> list[Observed]:
    """Every quirk with `word` in its name, with what each framework gives now, as written and with the fix."""
    frameworks = witnesses.requested(backends)
    found = []
    chosen = [quirk for quirk in QUIRKS if word.lower() in quirk.name.lower()]
    if not chosen:
        one_of("quirk", word, [quirk.name for quirk in QUIRKS])
    for quirk in chosen:
        truth = textbook(quirk.truth, quirk.x) if isinstance(quirk.truth, Optimizer) else quirk.truth
        answers, fixed = (
            {name: _answer(snippets.write(name, quirk, code[name]), truth) for name in frameworks if name in code}
            for code in (quirk.code, quirk.fixed)
        )
        found.append(
            Observed(
                quirk, f"{truth[0]:g} to {truth[1]:g}" if isinstance(truth, tuple) else _text(truth), answers, fixed
            )
        )
    return found


def _text(value: Any) -> str:
    return ", ".join("NaN" if np.isnan(entry) else f"{entry + 0:.4g}" for entry in np.ravel(value))


def _answer(snippet: str, truth: Any) -> Answer:
    try:
        value = snippets.run(snippet)
    except Exception as error:  # a missing optax, or a framework that has changed
        return Answer(snippet, None, False, type(error).__name__)
    if isinstance(truth, tuple):
        return Answer(snippet, value, bool(((truth[0] <= value) & (value <= truth[1])).all()), _text(value))
    right = bool(np.allclose(value, truth, rtol=1e-12, atol=0))
    unseen = not right and _text(value) == _text(truth)
    return Answer(snippet, value, right, f"{np.abs(value - truth).max():.0e} off" if unseen else _text(value))


def page(found: list[Observed]) -> str:
    frameworks = [name for name in TITLES if any(name in row.answers for row in found)]
    return render(
        "quirks.html", title="Where the frameworks disagree", found=found, frameworks=frameworks, titles=TITLES
    )
