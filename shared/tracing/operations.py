"""The operation table: for each operation, its value and its local backward rule.

A rule answers: given g, the slope of the loss with respect to this operation's result `out`, what is
the slope with respect to one argument? Rules are NumPy source, so that the same text is what the
checker runs and what `gradparity derive` prints.

A framework reads the same forward source, with its own module in place of `np` and `special`,
unless the row gives its spelling.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gradparity.shared.tracing import kernels


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    args: str
    forward: str
    backward: tuple[str, ...]  # one rule for each leading argument; none if the result has no slope
    tex: str = ""  # the first rule as mathematics; a bar over x is the slope of the loss with respect to x
    elementwise: bool = False  # so its arguments broadcast
    kink: str = ""  # true where the operation has no single slope
    spellings: Mapping[str, str] = field(default_factory=dict)

    def function(self, source: str, namespace: Mapping[str, Any] | None = None, first: str = "") -> Callable[..., Any]:
        if namespace is None:
            namespace = {**vars(kernels), "np": np}
            if "special." in source:
                from scipy import special  # slow to import, so only when needed

                namespace["special"] = special
        compiled: Callable[..., Any] = eval(
            compile(f"lambda {first}{self.args}: {source}", __file__, "eval"), dict(namespace)
        )
        return compiled

    @cached_property
    def value(self) -> Callable[..., Any]:
        return self.function(self.forward)

    @cached_property
    def rules(self) -> list[Callable[..., Any]]:
        return [self.function(rule, first="g, out, ") for rule in self.backward]

    @cached_property
    def at_kink(self) -> Callable[..., Any]:
        return self.function(self.kink, first="out, ")


OPERATIONS: dict[str, Operation] = {}


def _row(
    name: str,
    args: str,
    forward: str,
    *backward: str,
    tex: str = "",
    each: bool = False,
    kink: str = "",
    **spellings: str,
) -> None:
    OPERATIONS[name] = Operation(name, args, forward, backward, tex, each, kink, spellings)


def _unary(name: str, rule: str, tex: str, forward: str = "", **more: Any) -> None:
    _row(name, "x", forward or f"np.{name}(x)", rule, tex=rf"\bar x = {tex}", each=True, **more)


def _binary(name: str, forward: str, *rules: str, **more: Any) -> None:
    _row(name, "x, y", forward, *rules, each=True, **more)


def _reduction(name: str, rule: str, tex: str, torch: str = "", module: str = "np", **more: Any) -> None:
    forward = f"{module}.{name}(x, axis=axis, keepdims=keepdims)"
    torch = torch or f"torch.{name}(x, axes(x, axis), keepdims)"
    tensorflow = f"tf.reduce_{name}(x, axis, keepdims)"
    _row(name, "x, axis, keepdims", forward, rule, tex=rf"\bar x_i = {tex}", torch=torch, tensorflow=tensorflow, **more)


# fmt: off

# Arithmetic. In the mathematics, u is the result.
_binary("add", "x + y", "g", "g", tex=r"\bar x = \bar u, \quad \bar y = \bar u")
_binary("subtract", "x - y", "g", "-g", tex=r"\bar x = \bar u, \quad \bar y = -\bar u")
_binary("multiply", "x * y", "g * y", "g * x", tex=r"\bar x = \bar u \, y, \quad \bar y = \bar u \, x")
_binary("divide", "x / y", "g / y", "-g * out / y",
        tex=r"\bar x = \frac{\bar u}{y}, \quad \bar y = -\frac{\bar u \, u}{y}")
_binary("power", "x ** y", "g * y * x ** (y - 1 + (y == 0))", "g * out * np.log(np.where(x == 0, 1.0, x))",
        tex=r"\bar x = \bar u \, y \, x^{y - 1}, \quad \bar y = \bar u \, u \log x")
_unary("negative", "-g", r"-\bar u", "-x")
_unary("square", "2 * g * x", r"2 \, \bar u \, x", "x ** 2")
_unary("sqrt", "g / (2 * out)", r"\frac{\bar u}{2 u}", kink="x == 0")

# Smooth functions
_unary("exp", "g * out", r"\bar u \, u")
_unary("expm1", "g * np.exp(x)", r"\bar u \, e^x")
_unary("log", "g / x", r"\frac{\bar u}{x}")
_unary("log1p", "g / (1 + x)", r"\frac{\bar u}{1 + x}")
_unary("sin", "g * np.cos(x)", r"\bar u \cos x")
_unary("cos", "-g * np.sin(x)", r"-\bar u \sin x")
_unary("tan", "g * (1 + out ** 2)", r"\bar u \, (1 + u^2)")
_unary("sinh", "g * np.cosh(x)", r"\bar u \cosh x")
_unary("cosh", "g * np.sinh(x)", r"\bar u \sinh x")
_unary("tanh", "g * (1 - out ** 2)", r"\bar u \, (1 - u^2)")
_unary("arcsin", "g / np.sqrt(1 - x ** 2)", r"\frac{\bar u}{\sqrt{1 - x^2}}", tensorflow="tf.asin(x)")
_unary("arccos", "-g / np.sqrt(1 - x ** 2)", r"-\frac{\bar u}{\sqrt{1 - x^2}}", tensorflow="tf.acos(x)")
_unary("arctan", "g / (1 + x ** 2)", r"\frac{\bar u}{1 + x^2}", tensorflow="tf.atan(x)")
_unary("expit", "g * out * (1 - out)", r"\bar u \, u \, (1 - u)", "special.expit(x)", tensorflow="tf.sigmoid(x)")
_unary("erf", "g * 2 / np.sqrt(np.pi) * np.exp(-x ** 2)", r"\bar u \, \frac{2}{\sqrt\pi} e^{-x^2}", "special.erf(x)")
_unary("ndtr", "g * np.exp(-x ** 2 / 2) / np.sqrt(2 * np.pi)", r"\bar u \, \frac{e^{-x^2 / 2}}{\sqrt{2 \pi}}",
       "special.ndtr(x)", frameworks="special.erfc(-x / 2 ** 0.5) / 2")  # 1 + erf would cancel in the left tail
_unary("gammaln", "g * special.digamma(x)", r"\bar u \, \psi(x)", "special.gammaln(x)", tensorflow="tf.math.lgamma(x)")
_binary("logaddexp", "np.logaddexp(x, y)", "g * np.exp(x - out)", "g * np.exp(y - out)",
        tex=r"\bar x = \bar u \, e^{x - u}, \quad \bar y = \bar u \, e^{y - u}",
        tensorflow="logaddexp(x, y)")

# Kinks. On one, these rules take the middle of the two slopes.
_unary("abs", "g * np.sign(x)", r"\bar u \, \mathrm{sign}(x)", kink="x == 0")
_binary("maximum", "np.maximum(x, y)", "g * np.heaviside(x - y, 0.5)", "g * np.heaviside(y - x, 0.5)",
        tex=r"\bar x = \bar u \, [x > y], \quad \bar y = \bar u \, [y > x]", kink="x == y")
_binary("minimum", "np.minimum(x, y)", "g * np.heaviside(y - x, 0.5)", "g * np.heaviside(x - y, 0.5)",
        tex=r"\bar x = \bar u \, [x < y], \quad \bar y = \bar u \, [y < x]", kink="x == y")
_row("where", "x, y, condition", "np.where(condition, x, y)", "np.where(condition, g, 0)", "np.where(condition, 0, g)",
     tex=r"\bar x = \bar u \, [c], \quad \bar y = \bar u \, [\neg c]", each=True,
     torch="torch.where(condition != 0, x, y)", tensorflow="tf.where(condition != 0, x, y)")
_row("nan_to_num", "x, nan, posinf, neginf", "np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)",
     "np.where(np.isfinite(x), g, 0)", tex=r"\bar x = \bar u \, [x \text{ is finite}]",
     tensorflow="nan_to_num(x, nan, posinf, neginf)")

# Steps. They are flat, so nothing flows back through them. In a framework, true and false are 1.0 and 0.0.
for _name, _sign in {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==",
                     "not_equal": "!="}.items():
    _binary(_name, f"x {_sign} y", kink="x == y")
_binary("logical_and", "np.logical_and(x, y)", frameworks="(x != 0) & (y != 0)")
_binary("logical_or", "np.logical_or(x, y)", frameworks="(x != 0) | (y != 0)")
_row("logical_not", "x", "np.logical_not(x)", each=True, frameworks="x == 0")
_row("isnan", "x", "np.isnan(x)", each=True, tensorflow="tf.math.is_nan(x)")
_row("sign", "x", "np.sign(x)", each=True, kink="x == 0")
_row("floor", "x", "np.floor(x)", each=True, kink="x == out")

# Reductions
_reduction("sum", "spread(g, x, axis)", r"\bar u")
_reduction("mean", "spread(g, x, axis) / (np.size(x) / np.size(out))", r"\frac{\bar u}{n}")
_reduction("prod", "spread(g, x, axis) * product_of_others(x, axis)", r"\bar u \prod_{j \ne i} x_j",
           torch="prod(x, axes(x, axis), keepdims)")
for _name in ("max", "min"):
    _reduction(_name, "spread(g, x, axis) * winners(x, out, axis)", r"\bar u \, [x_i = u]",
               kink="np.sum(x == spread(out, x, axis)) > np.size(out)",
               torch=f"torch.a{_name}(x, axes(x, axis), keepdims)")
_reduction("logsumexp", "spread(g, x, axis) * np.exp(x - spread(out, x, axis))", r"\bar u \, e^{x_i - u}",
           module="special")
_row("cumsum", "x, axis", "np.cumsum(x, axis)", "np.flip(np.cumsum(np.flip(g, axis), axis), axis)",
     tex=r"\bar x_i = \sum_{j \ge i} \bar u_j")

# Products: one row for each pair of ranks, so that each rule reads as it does on paper.
_row("inner", "x, y", "x @ y", "g * y", "g * x",
     tex=r"\bar x = \bar u \, y, \quad \bar y = \bar u \, x", tensorflow="tf.tensordot(x, y, 1)")
_row("matvec", "x, y", "x @ y", "np.outer(g, y)", "x.T @ g",
     tex=r"\bar x = \bar u \, y^\top, \quad \bar y = x^\top \bar u", tensorflow="tf.linalg.matvec(x, y)")
_row("vecmat", "x, y", "x @ y", "y @ g", "np.outer(x, g)",
     tex=r"\bar x = y \, \bar u, \quad \bar y = x \, \bar u^\top",
     tensorflow="tf.linalg.matvec(y, x, transpose_a=True)")
_row("matmul", "x, y", "x @ y", "g @ y.T", "x.T @ g", tex=r"\bar x = \bar u \, y^\top, \quad \bar y = x^\top \bar u")
_row("einsum", "x, y, to_out, to_x, to_y", "np.einsum(to_out, x, y)",
     "fitted(np.einsum(to_x, g, y), x)", "fitted(np.einsum(to_y, g, x), y)",
     tex=r"\bar x = \sum \bar u \, y, \quad \bar y = \sum \bar u \, x", tensorflow="einsum(to_out, x, y)")
_row("inv", "x", "np.linalg.inv(x)", "-out.mT @ g @ out.mT",
     tex=r"\bar x = -u^\top \bar u \, u^\top", tensorflow="tf.linalg.inv(x)")
_row("logdet", "x", "np.linalg.slogdet(x)[1]", "np.expand_dims(g, (-1, -2)) * np.linalg.inv(x).mT",
     tex=r"\bar x = \bar u \, x^{-\top}", tensorflow="tf.linalg.slogdet(x)[1]")
_row("det", "x", "np.linalg.det(x)", "np.expand_dims(g, (-1, -2)) * cofactors(x)",
     tex=r"\bar x = \bar u \, \mathrm{adj}(x)^\top", tensorflow="tf.linalg.det(x)")

# Moving entries about: each slope goes back to where its entry came from.
_MOVED = r"\bar x = \bar u \text{, moved back into place}"
_row("cast", "x, dtype", "np.asarray(x, dtype)[()]", "g", tex=r"\bar x = \bar u", frameworks="x")
_row("reshape", "x, shape", "np.reshape(x, shape)", "np.reshape(g, np.shape(x))",
     tex=_MOVED, tensorflow="tf.reshape(x, shape)")
_row("transpose", "x", "x.T", "g.T", tex=r"\bar x = \bar u^\top", tensorflow="tf.transpose(x)")
_row("permute", "x, order", "np.transpose(x, order)", "np.transpose(g, np.argsort(order))",
     tex=_MOVED, torch="x.permute(order)", tensorflow="tf.transpose(x, order)")
_row("index", "x, index", "x[index]", "scatter(g, x, index)",
     tex=r"\bar x_i = \sum_{j \text{ taken from } i} \bar u_j", frameworks="pick(x, index)")
_row("assign", "x, y, index", "assign(x, index, y)", "assign(g, index, 0)", "assigned(g, index, y)",
     tex=r"\bar x = \bar u \text{ where kept}, \quad \bar y = \bar u \text{ where written}",
     frameworks="write(x, index, y)")
_row("stack", "x, axis", "np.stack(x, axis)", "np.moveaxis(g, axis, 0)", tex=_MOVED, tensorflow="tf.stack(x, axis)")
_row("concatenate", "x, axis", "np.concatenate(x, axis)",
     "np.split(g, np.cumsum([np.shape(part)[axis] for part in x])[:-1], axis)",
     tex=_MOVED, tensorflow="tf.concat(x, axis)")

# fmt: on

# Not differentiated: where values enter, and any other call whose result has no slope.
INPUT = Operation("input", "", "", ())
CALL = Operation("call", "function, args, kwargs", "function(*args, **kwargs)", ())
