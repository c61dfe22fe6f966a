"""What the small constants in a claim's code do, where there is no trace to show it.

In a copy of the code, each is a number that reports being added, used as a bound, or compared. In any other use
it is the plain number, so a coefficient stays what it is even if it equals a guard.
"""

import builtins
import inspect
import operator
import sys
from collections import Counter
from functools import partial
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np

from gradparity.checking.guards import in_source
from gradparity.checking.guards.in_trace import SMALL, is_scaled_identity
from gradparity.shared.sites import Site, is_library, is_within
from gradparity.shared.tracing.copying import KEEP, Copier
from gradparity.shared.types import Array, Function
from gradparity.usercode.hosting import nests

TIGHT = 1e-13  # a tolerance that an iteration in float64 can still meet
SOLVERS = ("scipy.optimize", "scipy.integrate", "scipy.sparse.linalg")
FEWEST_DIGITS, MOST_DIGITS = 8, 14  # of a constant such as 0.3989422804; a computed number has more


class Constants(Copier):
    """Makes the copy, and then steers it."""

    def __init__(self) -> None:
        super().__init__()
        self.shifts: Counter[Site] = Counter()  # where a constant is added or is a bound, and the entries clipped
        self.tests: Counter[Site] = Counter()  # where one is compared with, and how often
        self.solvers: set[Site] = set()  # calls of SciPy's solvers
        self.written: dict[float, float] = {}  # long constants, and the relative size of their last digit
        self.removed: set[Site] = set()
        self.forced: dict[Site, float] = {}  # the result that a shift is to have
        self.limits: dict[Site, float] = {}  # what to compare with instead; for a solver, its tolerance

    def _number(self, value: Any) -> object:
        if type(value) not in (float, np.float64, np.float32):
            return value
        digits = f"{abs(value):.{MOST_DIGITS + 1}e}".partition("e")[0].replace(".", "").rstrip("0")
        last = abs(value) / int(digits) if digits.isdigit() else 0
        if FEWEST_DIGITS <= len(digits) <= MOST_DIGITS and abs(value - float(f"{value:.4g}")) > 100 * last:
            self.written[value] = last / abs(value)
        # Python has already turned 1 - 1e-7 into one number.
        return _Small(value, self) if 0 < value <= SMALL or 0 < 1 - value <= SMALL else value

    def swap(self, thing: object, name: str | None) -> object:
        if isinstance(thing, ModuleType) and any(is_within(path, thing.__name__) for path in SOLVERS):
            return _Library(self, thing)
        if inspect.isfunction(thing) and is_within(thing.__module__, *SOLVERS):
            return partial(self._solve, thing)
        marked = self._number(thing)
        return KEEP if marked is thing else marked

    def code(self, code: CodeType) -> CodeType:
        constants = [self.code(c) if isinstance(c, CodeType) else self._number(c) for c in code.co_consts]
        return code.replace(co_consts=tuple(constants))

    def lent_code(self, code: CodeType) -> CodeType:
        return in_source.marked(code, self.shift, self.limit)

    def builtins(self) -> dict[str, Any]:
        return vars(builtins) | {"max": partial(self._extreme, max), "min": partial(self._extreme, min)}

    def _extreme(self, function: Function, *args: Any, **kwargs: object) -> object:
        others = [arg for arg in args if type(arg) is not _Small]
        result = function(*map(_plain, args), **kwargs)
        return self.shift(result, others[0], is_clip=True) if len(args) == 2 and len(others) == 1 else result

    def _solve(self, solver: Function, *args: object, **kwargs: object) -> object:
        site, signature = _here(), inspect.signature(solver)
        self.solvers.add(site)
        kwargs = {name: _plain(value) for name, value in kwargs.items()}
        if site in self.limits:
            names = [*list(signature.parameters)[len(args) :], *kwargs]
            if solver.__name__ == "solve_ivp":  # it takes them as **options
                names += ["rtol", "atol"]
            kwargs |= {name: 10 * TIGHT for name in names if name.endswith(("tol", "epsabs", "epsrel"))}
        return solver(*map(_plain, args), **kwargs)

    def shift(self, guarded: Array, bare: Array, is_clip: bool) -> object:
        site = _here()
        self.shifts[site] += int(np.sum(nests.as_numpy(guarded != bare))) if is_clip else 0
        if site in self.forced:
            return guarded * 0 + self.forced[site]
        return bare + 0 if site in self.removed else guarded

    def jitter(self, diagonal: Array) -> object:
        """A small multiple of the identity. Forced far below zero, it shows whether it keeps a matrix positive."""
        site = _here()
        self.shifts.setdefault(site, 0)
        if site in self.forced:
            return np.sign(diagonal) * min(self.forced[site], 0) * 1e12
        return 0 * diagonal if site in self.removed else diagonal

    def limit(self, small: float) -> float:
        site = _here()
        self.tests[site] += 1
        return self.limits.get(site, float(small))


class _Library:
    def __init__(self, constants: Constants, module: ModuleType) -> None:
        self._constants, self._module = constants, module

    def __getattr__(self, name: str) -> object:
        return self._constants.copy(getattr(self._module, name))


class _Small(float):
    constants: Constants
    may_guard: bool  # a product such as tol * norm may be a tolerance, but is no constant

    def __new__(cls, value: float, constants: Constants, may_guard: bool = True) -> "_Small":
        made = super().__new__(cls, value)
        made.constants, made.may_guard = constants, may_guard
        return made

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (float(self),)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, out: Any = None, **options: Any) -> Any:
        result = self._apply(ufunc.__name__, partial(getattr(ufunc, method), **options), *args)
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def _apply(self, name: str, function: Function, *args: Any) -> object:
        others = [arg for arg in args if type(arg) is not _Small]
        if name.startswith(("less", "greater")) and others and np.ndim(others[0]) == 0:
            return function(*(self.constants.limit(self) if arg is self else _plain(arg) for arg in args))
        result = function(*map(_plain, args))
        if name == "multiply" and type(result) in (float, np.float64):
            return _Small(result, self.constants, may_guard=False)
        if not others or not self.may_guard:
            return result
        if name == "multiply" and is_scaled_identity(result):
            return self.constants.jitter(result)
        if name == "subtract" and args[1] is self and type(args[0]) in (int, float) and args[0] == 1:
            return _Small(result, self.constants)
        is_clip = name in ("maximum", "minimum", "fmax", "fmin", "clip")
        is_shift = float(self) <= SMALL and (name == "add" or (name == "subtract" and args[1] is self))
        return self.constants.shift(result, others[0], is_clip) if is_clip or is_shift else result


def _install(symbol: str, name: str) -> None:
    function = getattr(operator, symbol)
    setattr(_Small, f"__{symbol}__", lambda small, other: small._apply(name, function, small, other))
    setattr(_Small, f"__r{symbol}__", lambda small, other: small._apply(name, function, other, small))


_OPERATORS = {"add": "add", "sub": "subtract", "mul": "multiply"} | dict.fromkeys(("lt", "le", "gt", "ge"), "less")
for _symbol, _name in _OPERATORS.items():
    _install(_symbol, _name)


def _plain(value: object) -> object:
    return float(value) if type(value) is _Small else value


def _here() -> Site:
    frame: FrameType = sys._getframe()
    while is_library(frame.f_code.co_filename) and frame.f_back is not None:
        frame = frame.f_back
    return Site(frame.f_code, frame.f_lasti, None)


def quote(site: Site) -> str:
    return f"`{site.text}` ({site.place})" if 0 < len(site.text) <= 90 else f"at {site.place}"
