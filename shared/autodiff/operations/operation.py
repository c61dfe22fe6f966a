"""One row of the operation table: a value, its local backward rules, and all else that is known of it.

A rule answers: given g, the slope of the loss with respect to this operation's result `out`, what is
the slope with respect to one argument? Rules are NumPy source, so that the same text is what the
checker runs and what `gradparity derive` prints. In the mathematics, u is the result, and a bar over x
is the slope of the loss with respect to x.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradparity.shared.autodiff import kernels
from gradparity.shared.autodiff.splicing import filled
from gradparity.shared.types import Function


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    args: str
    forward: str
    backward: tuple[str, ...] = ()  # one rule for each leading argument; none if the result has no slope
    tex: str = ""  # the rules as mathematics
    noun: str = ""  # what to call a result that the user did not name, if not `name`

    # For forward mode: how the result moves when one argument moves by g. Neither is needed if it is elementwise.
    linear: bool = False  # in its first argument, so that it moves as the operation on g
    tangents: tuple[str, ...] = ()

    # A framework reads `forward` with its own modules in place of NumPy's and SciPy's, unless one of these is given.
    frameworks: str = ""
    torch: str = ""
    tensorflow: str = ""

    elementwise: bool = False  # so its arguments broadcast
    joins: bool = False  # its first argument is a list of arrays
    selects: bool = False  # its last argument chooses which entries count
    indexes: int | None = None  # its last argument holds positions along this axis of the first
    finds_gaps: bool = False  # it treats NaN as a missing value
    reduces: bool = False  # its options are an axis and keepdims
    totals: bool = False  # it adds up whole arrays
    signs: tuple[int, ...] = ()  # it adds its arguments, with these signs
    straight: bool = False  # its graph in each argument alone is a straight line
    exact: bool = False  # it does not round

    kink: str = ""  # source that is true where it has no single slope
    evenly: str = ""  # source with the same value, to which every framework gives the middle slope on the kink
    fork: bool = False  # it takes one of two sides, by the sign of x or of x - y
    bound: str = ""  # it clips x, with y as the "lower" or "upper" bound
    singular: int | None = None  # the argument at whose zero the value or the slope can be infinite
    overflows: bool = False  # inside it, for a large argument
    keeps_zero: bool = False  # what is near zero going in is near zero coming out

    @cached_property
    def array_count(self) -> int:
        """How many of the leading arguments are arrays. The rest are options, such as an axis."""
        return len(self.args.split(", ")) if self.elementwise else len(self.backward)

    @cached_property
    def value(self) -> Function:
        return self._function(self.forward)

    @cached_property
    def rules(self) -> list[Function]:
        return [self._function(rule, first="g, out, ") for rule in self.backward]

    @cached_property
    def tangent_sources(self) -> tuple[str, ...]:
        """Entry by entry, a slope is one number, which multiplies g in either direction."""
        if self.linear:
            return (filled(self.forward, {"x": "g"}),)
        return self.backward if self.elementwise else self.tangents

    @cached_property
    def tangent_rules(self) -> list[Function]:
        return [self._function(rule, first="g, out, ") for rule in self.tangent_sources]

    @cached_property
    def at_kink(self) -> Function:
        return self._function(self.kink, first="out, ")

    def value_in(self, framework: str, namespace: Mapping[str, object]) -> Function:
        """The operation on a framework's tensors, whose modules `namespace` holds."""
        own_spelling = getattr(self, framework, "")
        return self._function(own_spelling or self.frameworks or self.forward, namespace=namespace)

    def on_columns(self) -> "Operation":
        """The same binary operation, with both arguments read as columns."""
        as_columns = "(lambda x=np.reshape(x, (-1, 1)), y=np.reshape(y, (-1, 1)): {})()"
        pairs = zip(self.backward, "xy", strict=False)
        rules = tuple(f"np.reshape({as_columns.format(rule)}, np.shape({arg}))" for rule, arg in pairs)
        return Operation(self.name, self.args, as_columns.format(self.forward), rules)

    def _function(self, source: str, first: str = "", namespace: Mapping[str, object] | None = None) -> Function:
        if namespace is None:
            namespace = {**vars(kernels), "np": np}
            if "special." in source:
                from scipy import special  # slow to import, so only when needed

                namespace["special"] = special
            if "scipy.linalg." in source:
                import scipy.linalg

                namespace["scipy"] = scipy
        function: Function = eval(compile(f"lambda {first}{self.args}: {source}", __file__, "eval"), dict(namespace))
        return function


def unary(name: str, rule: str, tex: str, forward: str = "", **traits: Any) -> Operation:
    return Operation(name, "x", forward or f"np.{name}(x)", (rule,), rf"\bar x = {tex}", elementwise=True, **traits)


def binary(name: str, forward: str, *rules: str, **traits: Any) -> Operation:
    return Operation(name, "x, y", forward, rules, elementwise=True, **traits)


# Not differentiated: where values enter, and any other call whose result has no slope.
INPUT = Operation("input", "", "")
CALL = Operation("call", "function, args, kwargs", "function(*args, **kwargs)")
