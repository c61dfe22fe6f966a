"""Run quirks on the installed frameworks. Every sentence on what a framework gives is made here, from the run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.backends.frameworks import snippets
from gradparity.backends.frameworks.quirk_entry import Quirk, Truth
from gradparity.checking.oracles import witnesses
from gradparity.pages.render import render
from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.types import Array
from gradparity.teaching.explain.witnessed import TITLES
from gradparity.teaching.quirks.searching import search

SHOWN_DIGITS = 1e-4  # the relative difference that four digits can show


@dataclass(frozen=True)
class Answer:
    """What one snippet gave. `value` is None if it raised."""

    snippet: str
    value: Array | None
    right: bool  # it is the expected answer
    text: str
    matches: str = ""  # the entry's convention or variant that leads to this value, if any does


@dataclass(frozen=True)
class Observed:
    quirk: Quirk
    truth: str
    answers: dict[str, Answer]
    fixed: dict[str, Answer]

    def is_wrong(self, answer: Answer) -> bool:
        return answer.value is not None and not answer.right and not self.quirk.convention

    def is_other_convention(self, answer: Answer) -> bool:
        return answer.value is not None and not answer.right and bool(self.quirk.convention)

    @property
    def summary(self) -> str:
        return f"{self.quirk.measured} {self.findings}"

    @property
    def findings(self) -> str:
        """What is expected and on what ground, and then what each framework gave."""
        if self.quirk.convention:
            expected = f"Expected, by convention only: {_in_prose(self.truth)}, from {self.quirk.convention}."
        elif isinstance(self.quirk.truth, tuple):
            expected = f"The mathematics allows {self.truth}."
        else:
            expected = f"The mathematics gives {_in_prose(self.truth)}."
        return " ".join([expected, *self._sentences(self.answers)])

    @property
    def after_fix(self) -> str:
        """What the fix did, and where it did not help."""
        sentences = [f"With it, {sentence}" for sentence in self._sentences(self.fixed)]
        for name, answer in self.answers.items():
            if name in self.fixed and not self.fixed[name].right:
                sentences.append(f"The fix does not give the expected answer in this version of {TITLES[name]}.")
            elif name not in self.fixed and answer.value is not None and not answer.right:
                sentences.append(f"There is no fix to run in {TITLES[name]}.")
        return " ".join(sentences)

    def _sentences(self, answers: Mapping[str, Answer]) -> list[str]:
        """One sentence for each different answer."""
        groups: dict[tuple[str, str], list[str]] = {}
        sentences = []
        for name, answer in answers.items():
            if answer.value is None:
                sentences.append(f"{TITLES[name]} could not run it ({answer.text}).")
            else:
                groups.setdefault((answer.text, answer.matches), []).append(TITLES[name])
        for (text, matches), (*others, last) in groups.items():
            who = f"{', '.join(others)} and {last} give" if others else f"{last} gives"
            if matches and matches != self.quirk.convention:
                sentences.append(f"{who} {_in_prose(text)}, which matches {matches}.")
            else:
                sentences.append(f"{who} {_in_prose(text)}.")
        return sentences

    def to_dict(self) -> dict[str, Any]:
        about = {key: getattr(self.quirk, key) for key in ("name", "topic", "measured", "reason", "fix", "convention")}
        said = {"expected": self.truth, "summary": self.summary, "after_fix": self.after_fix}
        answers = {name: vars(answer) for name, answer in self.answers.items()}
        fixed = {name: vars(answer) for name, answer in self.fixed.items()}
        return {**about, **said, "answers": answers, "fixed": fixed}


def quirks(backends: str | Iterable[str] | None = "all", word: str = "") -> list[Observed]:
    """The quirks that `word` finds, best first, with what each framework gives now, as written and with the fix.

    `word` may be several words, an API name or a question. Without it, every quirk is run.
    """
    chosen = search(word)
    with snippets.random_state_kept():
        frameworks = witnesses.requested(backends)
    return observe(chosen, frameworks)


def observe(chosen: Iterable[Quirk], frameworks: list[str]) -> list[Observed]:
    found = []
    for quirk in chosen:
        truth = _numbers(quirk, quirk.truth)
        expected = f"{truth[0]:g} to {truth[1]:g}" if isinstance(quirk.truth, tuple) else _text(truth)
        answers = {name: _answer(name, quirk, quirk.code[name]) for name in frameworks if name in quirk.code}
        fixed = {name: _answer(name, quirk, quirk.fixed[name]) for name in frameworks if name in quirk.fixed}
        found.append(Observed(quirk, expected, answers, fixed))
    return found


def _answer(framework: str, quirk: Quirk, code: str) -> Answer:
    snippet = snippets.write(framework, quirk, code)
    try:
        value = snippets.run(snippet)
    except Exception as error:  # a missing optax, or a framework that has changed
        return Answer(snippet, None, False, type(error).__name__)
    truth = _numbers(quirk, quirk.truth)
    if isinstance(quirk.truth, tuple):
        valid = bool(((truth[0] <= value) & (value <= truth[1])).all())
        return Answer(snippet, value, valid, _text(value), _variant(quirk, value))
    if _close(value, truth, quirk.tolerance):
        return Answer(snippet, value, True, _text(value), quirk.convention)
    if _text(value) == _text(truth):  # the digits would hide the difference
        return Answer(snippet, value, False, f"{np.abs(value.ravel() - truth).max():.0e} off")
    return Answer(snippet, value, False, _text(value), _variant(quirk, value))


def _variant(quirk: Quirk, value: Array) -> str:
    for description, result in quirk.variants.items():
        if _close(value, _numbers(quirk, result), SHOWN_DIGITS):
            return description
    return ""


def _numbers(quirk: Quirk, truth: Truth) -> Array:
    """As a flat array. An optimiser takes its steps on w**2, by this project's formulas."""
    if not isinstance(truth, Optimizer):
        return np.asarray(truth, float).ravel()
    w = np.asarray(quirk.x, float)
    update, memory = truth.formula()
    for coefficients in truth.coefficients(np.arange(snippets.OPTIMIZER_STEPS)):
        w, memory = update(w, 2 * w, memory, coefficients)
    return np.ravel(w)


def _close(value: Array, numbers: Array, tolerance: float) -> bool:
    """The shapes do not matter, and a single number stands for every entry."""
    if value.size != numbers.size and 1 not in (value.size, numbers.size):
        return False
    return bool(np.allclose(value.ravel(), numbers, rtol=tolerance, atol=0))


def _text(value: Array) -> str:
    return ", ".join("NaN" if np.isnan(entry) else f"{entry + 0:.4g}" for entry in value.ravel())


def _in_prose(cell: str) -> str:
    """A cell of the table, as part of a sentence."""
    if cell.endswith(" off"):
        return f"an answer that is {cell}"
    return f"[{cell}]" if "," in cell else cell


def page(found: list[Observed]) -> str:
    frameworks = [name for name in TITLES if any(name in row.answers for row in found)]
    # A search ranks across topics, and the page has one heading for each.
    topics = [row.quirk.topic for row in found]
    by_topic = sorted(found, key=lambda row: topics.index(row.quirk.topic))
    title = "Where the frameworks disagree"
    return render("quirks.html", title=title, found=by_topic, frameworks=frameworks, titles=TITLES)
