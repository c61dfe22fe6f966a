"""The errors that users see, and the checks of single values that raise them."""

import difflib
import math
import numbers
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """The input cannot be used. The message names the cause."""


class UnsupportedError(InputError):
    """A backend, or one of its modes, cannot run this model. That is no sign of a wrong result."""


class DivergenceError(ArithmeticError):
    """Training blew up. `losses` holds the curve up to there; `stable_rate` is set where theory gives one."""

    def __init__(self, message: str, losses: Sequence[float] = (), stable_rate: float | None = None) -> None:
        super().__init__(message)
        self.losses = list(losses)
        self.step = len(self.losses) - 1
        self.stable_rate = stable_rate


def one_of(what: str, name: object, options: Iterable[str]) -> str:
    """Return `name` if it is one of `options`; else raise, suggesting the nearest."""
    known = list(options)
    if isinstance(name, str) and name in known:
        return name
    lowered = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(str(name).lower(), lowered, n=1, cutoff=0.5)
    hint = f" Did you mean {lowered[nearest[0]]!r}?" if nearest else ""
    raise InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(known)}.")


def real_number(what: str, value: object, *, positive: bool = False, below: float = math.inf) -> float:
    """Return `value` as a float in [0, below), or in (0, below) if it must be positive."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if (number > 0 if positive else number >= 0) and number < below:
            return number
    wanted = "a positive number" if positive else "zero or a positive number"
    bound = f"below {below:g}" if below < math.inf else "and finite"
    raise InputError(f"{what} must be {wanted}, {bound}; got {value!r}.")


def whole_number(what: str, value: object, least: int = 0) -> int:
    """Return `value` as an int that is `least` or more."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise InputError(f"{what} must be a whole number, {least} or more; got {value!r}.")
