"""Spell a fitted constant by what it equals: 2 / len(X), and never 0.1667."""

import ast
import itertools
from dataclasses import dataclass

import numpy as np

from gradparity.checking.repair.scope import Scope, is_whole
from gradparity.checking.repair.source import grouped

MOST_PER_VALUE, MOST_WORDS, MOST_SPELLINGS = 5, 90, 8


@dataclass(frozen=True)
class Word:
    text: str
    value: float
    cost: float
    divides: bool = False


@dataclass(frozen=True)
class Constant:
    """A sign, and words to multiply and divide by."""

    words: tuple[Word, ...] = ()
    is_negative: bool = False

    @classmethod
    def of(cls, value: float) -> "Constant":
        """For trying only. It is never shown."""
        return cls((Word(repr(abs(value)), abs(value), np.inf),), value < 0)

    @property
    def cost(self) -> float:
        return sum(word.cost for word in self.words)

    def times(self, term: str) -> str:
        """The size of this constant times `term`, which may be empty. The sign is left to the caller."""
        above = [word.text for word in self.words if not word.divides]
        below = [word.text for word in self.words if word.divides]
        product = " * ".join([*map(grouped, above), *([loosened(term)] if term else [])]) or "1"
        return " / ".join([product, *map(grouped, below)])


def loosened(term: str) -> str:
    """A product needs no brackets behind a number: 2 * X.T @ r is the same, whichever comes first."""
    node = ast.parse(f"({term.translate({1: '(', 2: ')'})})", mode="eval").body
    is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div | ast.MatMult)
    return term if is_product and "\n" not in term else grouped(term)


class Speller:
    def __init__(self, scope: Scope) -> None:
        self.scope, one = scope, Word("", 1.0, 0.0)
        words = _cheapest(_words(scope))
        self.words = [one, *words, *(Word(w.text, 1 / w.value, w.cost, True) for w in words)]
        literals = [Word(f"{k:g}", k, 0.3 if k == 2 else 0.55) for k in _literals(scope)]
        self.literals = [one, *literals, *(Word(w.text, 1 / w.value, w.cost, True) for w in literals)]
        # Every literal times every pair of words, in logarithms
        logs, costs = np.log([w.value for w in self.words]), np.array([w.cost for w in self.words])
        self.pairs = np.triu_indices(len(self.words))
        self.logs = np.add.outer(np.log([w.value for w in self.literals]), logs[self.pairs[0]] + logs[self.pairs[1]])
        self.costs = np.add.outer([w.cost for w in self.literals], costs[self.pairs[0]] + costs[self.pairs[1]])

    def has_a_setting(self, words: tuple[Word, ...]) -> bool:
        return any(word.text.isidentifier() and not is_whole(self.scope.value(word.text)) for word in words)

    def spellings(self, value: float, precision: float) -> list[Constant]:
        """The plainest few that equal `value` to this relative precision."""
        if not 0 < abs(value) < np.inf:
            return []
        literals, pairs = np.nonzero(np.abs(self.logs - np.log(abs(value))) <= precision)
        order = np.argsort(self.costs[literals, pairs], kind="stable")
        found: list[Constant] = []
        for k, pair in zip(literals[order], pairs[order], strict=True):
            chosen = (self.literals[k], self.words[self.pairs[0][pair]], self.words[self.pairs[1][pair]])
            words = tuple(word for word in chosen if word.text)
            cancels = any(abs(a.value * b.value - 1) < 1e-12 for a, b in itertools.combinations(words, 2))
            # A setting may cancel by chance, as in 2 * reg for a reg of 0.5. A word over itself says nothing.
            if not cancels or (self.has_a_setting(words) and len({word.text for word in words}) == len(words)):
                found.append(Constant(words, value < 0))
            if len(found) == MOST_SPELLINGS:
                break
        return found


def _literals(scope: Scope) -> list[float]:
    """2, and the numbers that the code multiplies, divides or raises by. Not its indices and shapes."""
    values = [2.0]
    for text, node in scope.written.items():
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div | ast.Pow):
            sides = [side.operand if isinstance(side, ast.UnaryOp) else side for side in (node.left, node.right)]
            written = [side.value for side in sides if isinstance(side, ast.Constant)]
            if not is_whole(scope.value(text)) or isinstance(node.op, ast.Pow):
                values += [float(k) for k in written if type(k) in (int, float) and 1e-30 < k < 1e30]  # type: ignore[operator,arg-type]
    values += [2 * k for k in values]
    return [k for k in dict.fromkeys(values) if k not in (1, 0.5) and float(f"{k:g}") == k][:14]


def _words(scope: Scope) -> list[Word]:
    found = []

    def add(text: str, cost: float) -> None:
        array = scope.array(text)
        if (
            array is not None
            and array.ndim == 0
            and 0 < array < np.inf
            and not (array == 1 and array.dtype.kind != "f")
        ):
            found.append(Word(text, float(array), cost - 0.15 * (text in scope.in_loss)))

    sqrt = scope.function("sqrt")
    for text, array in (scope.atoms | scope.phrases).items():
        extra = 0.3 * (text in scope.phrases) + 0.1 * (text not in scope.written)
        if array.ndim == 0:
            add(text, 0.5 + extra)
            if is_whole(scope.value(text)) and text in scope.atoms:
                add(f"{text} - 1", 0.9 + extra)
            if sqrt and text in scope.atoms:
                add(f"{sqrt}({text})", 0.9 + extra)
        elif text.replace(".", "").isidentifier():
            extra += 0.05 * (text not in scope.in_loss)
            add(f"len({text})", 0.6 + extra)
            add(f"len({text}) - 1", 1.1 + extra)
            for axis in range(1, array.ndim):
                add(f"{text}.shape[{axis}]", 0.65 + extra)
                add(f"{sqrt}({text}.shape[{axis}])", 1.1 + extra)
            if array.ndim > 1:
                add(f"{text}.size", 0.65 + extra)
    for name, value in scope.variables.items():
        if isinstance(value, list | tuple) and name in scope.written:
            add(f"len({name})", 0.7)
    log = scope.function("log")
    for text in (f"{scope.function('pi')}", f"{log}(2)", f"{log}(10)"):
        add(text, 0.9)
    return found


def _cheapest(words: list[Word]) -> list[Word]:
    kept: list[Word] = []
    for word in sorted(words, key=lambda word: word.cost):
        is_new = all(other.text != word.text for other in kept)
        if is_new and sum(other.value == word.value for other in kept) < MOST_PER_VALUE:
            kept.append(word)
    return kept[:MOST_WORDS]
