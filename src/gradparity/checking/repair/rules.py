"""The true local rule for a quantity, as source in the user's own variables."""

import numpy as np

from gradparity.checking.repair.constants_spelled import Speller
from gradparity.checking.repair.quantities import (
    LOCAL,
    REST,
    SAME,
    SHARE,
    SLOPE,
    VALUE,
    Quantity,
    Truths,
    ratio,
    variable,
)
from gradparity.checking.repair.scope import Scope
from gradparity.checking.repair.source import grouped, tidied
from gradparity.shared.autodiff.operations import CALL, INPUT
from gradparity.shared.autodiff.program import Node, arguments, find
from gradparity.shared.autodiff.splicing import filled, folded, names_in, summed_to
from gradparity.shared.text import listed
from gradparity.shared.types import Array

DEPTH = 6  # operations to go through, in search of something that the user has a variable for
LONGEST = 110  # characters


class Rules:
    """Every piece is held to the trace's own numbers, up to a constant factor. What fails that is None."""

    def __init__(self, scope: Scope, truths: Truths, speller: Speller) -> None:
        self.scope, self.truths, self.speller = scope, truths, speller
        self.words = {text: array for text, array in (scope.atoms | scope.phrases).items() if array.any()}

    def of(self, quantity: Quantity) -> str | None:
        """Source for a multiple of the quantity."""
        if quantity.kind == VALUE:
            return self._value(quantity.node, DEPTH)
        if quantity.kind == LOCAL:
            return self._local(quantity.node, DEPTH)
        if quantity.kind == SHARE:
            return self.share(quantity, DEPTH)
        if quantity.kind == REST:
            others = [share for share in self.truths.shares[quantity.node] if share.other is not quantity.other]
            return self._sum([(self.share(share, DEPTH), share.array) for share in others])
        return self._slope(quantity.node, DEPTH)

    def exactly(self, text: str, target: Array) -> str | None:
        """`text` with the constant that makes it the target."""
        c = self._factor(text, target)
        spellings = self.speller.spellings(c, SAME) if c else []
        if not spellings:
            return None
        constant = spellings[0]
        # With 20 rows, 2 / len(y) equals a reg of 0.1, and one case cannot tell which is meant.
        if constant.words and len({self.speller.has_a_setting(each.words) for each in spellings}) > 1:
            return None
        return tidied(("-" if constant.is_negative else "") + constant.times(text))

    def _factor(self, text: str, target: Array) -> float | None:
        array = self.scope.array(text)
        if array is None or len(text) > LONGEST:
            return None
        if array.size != np.size(target):
            try:
                array = np.broadcast_to(array, np.shape(target))
            except ValueError:
                return None
        return ratio(target, array)

    def _named(self, array: Array, may_scale: bool) -> str | None:
        """A variable that holds this. One number is a multiple of any other, so it must be equal."""
        scaled = None
        for text, held in self.words.items():
            for name, turned in ((text, held), (f"{grouped(text)}.T", held.T))[: 1 + (held.ndim == 2)]:
                c = ratio(array, turned) if turned.shape == np.shape(array) else None
                if c and abs(c - 1) < SAME:
                    return tidied(name)
                if c and may_scale and scaled is None and np.size(array) > 1:
                    scaled = tidied(name)
        return scaled

    def _value(self, node: object, depth: int) -> str | None:
        if not isinstance(node, Node):
            return repr(node) if isinstance(node, int | float | tuple | None) and not find(node, Node) else None
        if not isinstance(node.value, int | float | np.ndarray | np.generic):
            return None
        if node.name in self.words and np.array_equal(self.words[node.name], node.value):
            return node.name
        named = self._named(np.asarray(node.value), may_scale=False)
        if named or depth == 0 or node.op in (INPUT, CALL):
            return named
        return self._filled(node.op.forward, node, depth - 1, {})

    def _filled(self, template: str, node: Node, depth: int, known: dict[str, str]) -> str | None:
        names = {"np": (self.scope.function("array") or "np.").rpartition(".")[0] or "np", **known}
        for name, arg in zip([*node.op.args.split(", "), "out"], [*node.args, node], strict=True):
            if name in names_in(template):
                text = self._value(arg, depth)
                if text is None:
                    return None
                names[name] = text
        return folded(filled(template, names))

    def _slope(self, node: Node, depth: int) -> str | None:
        adjoint = self.truths.adjoints.get(node)
        if adjoint is None:
            return None
        if node is self.truths.program.output or (np.size(adjoint) > 1 and np.ptp(adjoint) == 0):
            return "1"
        named = self._named(adjoint, may_scale=True)
        if named or depth == 0:
            return named
        shares = [q for q in self.truths.shares[node] if np.abs(q.array).max() > 1e-9 * np.abs(adjoint).max()]
        return self._sum([(self.share(q, depth - 1), q.array) for q in shares]) if len(shares) <= 4 else None

    def _sum(self, terms: list[tuple[str | None, Array]]) -> str | None:
        """Each term has its source up to a factor, and its true value."""
        total, unit = "", 1.0
        for text, true in terms:
            c = text and self._factor(text, true)
            if not text or not c:
                return None
            if not total:
                total, unit = text, c
                continue
            spellings = self.speller.spellings(c / unit, SAME)
            if not spellings:
                return None
            total = tidied(f"{total} {'-' if spellings[0].is_negative else '+'} {spellings[0].times(text)}")
        return total or None

    def share(self, quantity: Quantity, depth: int) -> str | None:
        node, arg = quantity.other, quantity.node
        g = self._slope(node, depth) if node is not None else None
        if g is None or node is None or node.op.joins:
            return None
        text = self._through(node, arg, g, depth)
        if text is not None and node.op.elementwise:
            text = summed_to(text, node.value.shape, arg.value.shape)
        return text if text is not None and self._factor(text, quantity.array) else None

    def _through(self, node: Node, arg: Node, g: str, depth: int) -> str | None:
        """The slope g, taken back through one operation. A constant factor is left out, to be fitted."""
        if node.op.reduces and node.op.totals:
            _, axis, keepdims = node.args
            is_aligned = g == "1" or keepdims or axis in (None, 0) or not np.ndim(node.value)
            return g if is_aligned else f"np.expand_dims({g}, {axis})"
        others = [each for each in find(node.args, Node) if each is not arg]
        if (node.op.straight and len(node.args) > len(find(node.args, Node))) or node.op.signs:
            return g
        if node.op.straight and others and not any(each.varies or np.ndim(each.value) for each in others):
            return g
        position = next(i for i, each in enumerate(node.args) if each is arg)
        return self._filled(node.op.backward[position], node, depth, {"g": g})

    def _local(self, node: Node, depth: int) -> str | None:
        """The slope of an elementwise formula, by the chain rule from its inside out."""
        if node not in self.truths.local:
            return "1"
        slope = self.truths.local[node][1]
        a = self._named(np.asarray(node.value), may_scale=False)
        for text in (f"{a} * (1 - {a})", f"1 - {a}**2") if a else ():  # a sigmoid or a tanh, however it is spelled
            if self._factor(text, slope):
                return text
        terms = []
        for arg, rule in zip(node.args, node.op.rules, strict=False):
            if type(arg) is Node and arg.active:
                inner, g = self.truths.local.get(arg, (arg, np.ones(slope.shape)))[1], self._local(arg, depth)
                true = rule(inner, node.value, *arguments(node, self.truths.values))
                terms.append((g and self._through(node, arg, g, depth), true))
        return self._sum(terms)


def in_the_losss_names(quantity: Quantity, truths: Truths) -> str:
    """Where the slope comes from, for when the user has no variables to spell it with."""
    shares = truths.shares[quantity.node] if quantity.kind == SLOPE else []
    users = list(dict.fromkeys(share.other.quote() for share in shares if share.other and share.other.site))
    if quantity.kind == VALUE and variable(quantity.node) and quantity.node.site:
        return f"That is {quantity.node.quote()}."
    if not users:
        return ""
    return f"It comes back through {listed(users, 4)}."
