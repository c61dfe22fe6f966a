"""A little algebra on source text: an adjoint is a sum of terms, and a term is a number times and over factors.

A term need not have its adjoint's whole shape. The slope of a mean is just 1 / n until something needs the array.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction

from gradparity.teaching.derive.board.dimensions import Dims, joined
from gradparity.teaching.derive.spelling import tidied


@dataclass(frozen=True)
class Factor:
    text: str
    dims: Dims
    is_float: bool  # surely: data may be unsigned or true and false, on which a minus sign goes wrong
    totals_one: int | None = None  # the axis along which it adds up to 1, as probabilities do
    complement: "Factor | None" = None  # y, if this is 1 - y
    is_python: bool = False  # a length or a number of Python's own, which never wraps round as NumPy's integers do

    @property
    def may_wrap(self) -> bool:
        return not (self.is_float or self.is_python)


@dataclass(frozen=True)
class Term:
    number: Fraction = Fraction(1)
    above: tuple[Factor, ...] = ()
    below: tuple[Factor, ...] = ()

    def __mul__(self, other: "Term") -> "Term":
        """Only single numbers cancel. An array over itself is NaN wherever it is 0."""
        above, below = list(self.above + other.above), []
        for factor in self.below + other.below:
            if not factor.dims and factor in above:
                above.remove(factor)
            else:
                below.append(factor)
        return Term(self.number * other.number, tuple(above), tuple(below))

    def inverse(self) -> "Term":
        return Term(1 / self.number, self.below, self.above)

    def times(self, number: int | Fraction) -> "Term":
        return replace(self, number=self.number * number)

    @property
    def dims(self) -> Dims:
        return joined([factor.dims for factor in self.above + self.below])

    def split(self) -> tuple["Term", "Term"]:
        """Its single numbers, and its arrays."""
        scalars, arrays = (
            [tuple(f for f in side if bool(f.dims) == is_array) for side in (self.above, self.below)]
            for is_array in (False, True)
        )
        return Term(self.number, *scalars), Term(Fraction(1), *arrays)

    @property
    def lone(self) -> Factor | None:
        """Its factor, if that is all it is."""
        return self.above[0] if self.number == 1 and len(self.above) == 1 and not self.below else None

    @property
    def letters(self) -> object:
        """Equal for terms that differ only in their number."""
        return frozenset(Counter(self.above).items()), frozenset(Counter(self.below).items())

    def text(self, in_floats: bool = False) -> str:
        # Floats go before other arrays, so that no product is taken in small integers.
        above = sorted(self.above, key=lambda factor: (bool(factor.dims), not factor.is_float))
        first = next((factor for factor in above if factor.dims), None)
        parts, number = [factor.text for factor in above], self.number
        if number < 0 and first is not None and first.is_float and _turned(first.text):
            parts[above.index(first)], number = _turned(first.text), -number
        top, bottom = _as_written(abs(number))
        is_plain = number > 0 and top == "1" and len(parts) == 1
        may_wrap = any(factor.may_wrap for factor in above if factor is first or not factor.dims)
        if in_floats or (may_wrap and not is_plain):
            top = repr(float(top))
        if top != "1" or not parts:
            parts.insert(0, top)
        under = [factor.text for factor in self.below if not factor.dims] + ([bottom] if bottom != "1" else [])
        if len(under) > 1 and any(factor.may_wrap for factor in self.below if not factor.dims):
            under = [*under[:-1], f"{bottom}.0"] if bottom != "1" else [*under, "1.0"]
        divisor = " / (" + " * ".join(f"({part})" for part in reversed(under)) + ")" if under else ""
        parts = [f"({part})" for part in parts]
        if first is not None and top != "1":  # 2 / n * r goes through the array once, and 2 * r / n twice
            parts[0], divisor = parts[0] + divisor, ""
        source = " * ".join(parts)
        source += "".join(f" / ({factor.text})" for factor in self.below if factor.dims)
        return tidied(f"{'-' if number < 0 else ''}{source}{divisor}")


def term(*factors: Factor) -> Term:
    return Term(Fraction(1), factors)


def _turned(text: str) -> str:
    """b - a for a - b, and otherwise nothing."""
    tree = ast.parse(text, mode="eval").body
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Sub):
        return ast.unparse(ast.BinOp(tree.right, ast.Sub(), tree.left))
    return ""


def _as_written(number: Fraction) -> tuple[str, str]:
    """Above and below the line: 1 and 2, but 0.02 and 1."""
    is_simple = number.denominator < 10 or (number.denominator < 10**6 and len(repr(float(number))) > 8)
    if is_simple and number.numerator < 10**6:
        return str(number.numerator), str(number.denominator)
    return repr(float(number)), "1"


def collected(terms: Iterable[Term]) -> list[Term]:
    """Like terms added up, and those that cancel dropped."""
    totals: dict[object, Term] = {}
    for each in terms:
        so_far = totals[each.letters].number if each.letters in totals else 0
        totals[each.letters] = replace(each, number=so_far + each.number)
    return [each for each in totals.values() if each.number]


def simplified(terms: Iterable[Term]) -> list[Term]:
    """Also with 1 - y multiplied out, if more cancels then, as in y + (1 - y)."""
    plain, expanded = collected(terms), []
    for each in plain:
        factor = next((factor for factor in each.above if factor.complement), None)
        if factor is None or factor.complement is None:
            expanded.append(each)
            continue
        others = list(each.above)
        others.remove(factor)
        rest = replace(each, above=tuple(others))
        expanded += [rest, rest.times(-1) * term(factor.complement)]
    shorter = collected(expanded)
    has_cancelled = len(shorter) < len(expanded) and len(shorter) <= len(plain)
    return shorter if has_cancelled else plain


def added(terms: list[Term]) -> Term:
    """One term for their sum, with what they share, such as 1 / n, outside the brackets."""
    shared = Counter(factor for factor in terms[0].above if factor.dims)
    for each in terms:
        shared &= Counter(each.above)
    if shared and len(terms) > 1:
        rests = [replace(each, above=tuple((Counter(each.above) - shared).elements())) for each in terms]
        return added(rests) * term(*shared.elements())
    groups: dict[object, list[Term]] = defaultdict(list)
    for each in terms:
        scalar, _ = each.split()
        groups[scalar.letters, abs(scalar.number)].append(each)
    parts = []
    for first, *others in groups.values():
        scalar = first.split()[0]
        scalar = replace(scalar, number=abs(scalar.number))
        parts.append(scalar * _sum([each * scalar.inverse() for each in (first, *others)]) if others else first)
    return _sum(parts)


def _sum(terms: list[Term]) -> Term:
    if len(terms) == 1:
        return terms[0]
    first, *others = sorted(terms, key=lambda each: (each.number < 0, not _has_floats(each)))
    has_data = any(factor.dims or factor.may_wrap for each in terms for factor in each.above)
    source = first.text(in_floats=has_data and not (_has_floats(first) or _has_floats(others[0]) or first.below))
    for each in others:
        source += f" - ({each.times(-1).text()})" if each.number < 0 else f" + ({each.text()})"
    return term(Factor(tidied(source), joined([each.dims for each in terms]), is_float=True))


def _has_floats(each: Term) -> bool:
    return any(factor.is_float and factor.dims for factor in each.above)
