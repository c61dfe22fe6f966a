"""Run the list of quirks on the installed frameworks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradparity.backends.frameworks import snippets
from gradparity.backends.frameworks.quirks import QUIRKS, Quirk, textbook
from gradparity.checking.oracles import witnesses
from gradparity.pages.render import render
from gradparity.shared.errors import one_of
from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.types import Array
from gradparity.teaching.explain.explanation import TITLES


@dataclass(frozen=True)
class Answer:
    """What one snippet gave. `value` is None if it raised."""

    snippet: str
    value: Array | None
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
        answers = {name: vars(answer) for name, answer in self.answers.items()}
        fixed = {name: vars(answer) for name, answer in self.fixed.items()}
        return {**about, "expected": self.truth, "answers": answers, "fixed": fixed}


def quirks(backends: str | Iterable[str] | None = "all", word: str = "") -> list[Observed]:
    """Every quirk with `word` in its name, with what each framework gives now, as written and with the fix."""
    frameworks = witnesses.requested(backends)
    chosen = [quirk for quirk in QUIRKS if word.lower() in quirk.name.lower()]
    if not chosen:
        one_of("quirk", word, [quirk.name for quirk in QUIRKS])
    return [_observe(quirk, frameworks) for quirk in chosen]


def _observe(quirk: Quirk, frameworks: list[str]) -> Observed:
    truth = textbook(quirk.truth, quirk.x) if isinstance(quirk.truth, Optimizer) else quirk.truth
    expected = f"{truth[0]:g} to {truth[1]:g}" if isinstance(truth, tuple) else _text(truth)

    def answers(code: Mapping[str, str]) -> dict[str, Answer]:
        return {name: _answer(snippets.write(name, quirk, code[name]), truth) for name in frameworks if name in code}

    return Observed(quirk, expected, answers(quirk.code), answers(quirk.fixed))


def _text(value: ArrayLike) -> str:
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
    title = "Where the frameworks disagree"
    return render("quirks.html", title=title, found=found, frameworks=frameworks, titles=TITLES)
