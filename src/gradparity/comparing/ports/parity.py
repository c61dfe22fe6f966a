"""`parity`: one function, written in several frameworks, on the same arguments."""

from collections.abc import Iterable, Mapping
from typing import Any

from gradparity.comparing.ports.hearing import Hearing
from gradparity.comparing.ports.lineup import lined_up
from gradparity.comparing.ports.outcome import Parity
from gradparity.shared.errors import InputError, whole_number
from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.types import Function
from gradparity.usercode.inference.stated import Stated

DEFAULT_STEPS = 100


def parity(
    functions: Mapping[str, Function],
    /,
    *args: object,
    wrt: str | Iterable[str] | None = None,
    optimizer: Optimizer | None = None,
    steps: int = 0,
    seed: int = 0,
    **kwargs: object,
) -> Parity:
    """Hold each function against the first, in value and gradient, and name the lines where they part.

    `functions` is a dict such as {"torch": f, "jax": g}. Each gets the arguments as its own framework's tensors.
    `wrt` names what to differentiate by, as the first function names it. With an `optimizer`, each is also trained
    for `steps` steps, or 100. Bad input raises InputError.
    """
    _require_functions(functions)
    whole_number("steps", steps)
    whole_number("seed", seed)
    if not isinstance(optimizer, Optimizer | None):
        raise InputError(f"optimizer must be one of ours, such as gp.Adam(1e-3); got a {type(optimizer).__name__}.")
    if steps and optimizer is None:
        raise InputError("steps needs an optimizer, such as optimizer=gp.SGD(0.1).")
    try:
        with lined_up(functions, args, kwargs, Stated.of(wrt).wrt, trains=optimizer is not None) as lineup:
            return Hearing(lineup, seed, optimizer, steps or DEFAULT_STEPS).result()
    except InputError as error:
        raise error.with_traceback(None) from None  # our own frames would bury the user's line


def assert_parity(functions: Mapping[str, Function], /, *args: object, **kwargs: Any) -> Parity:
    """As `parity`, but AssertionError with the whole account unless the functions agree."""
    __tracebackhide__ = True
    result = parity(functions, *args, **kwargs)
    if not result.ok:
        raise AssertionError(repr(result))
    return result


def _require_functions(functions: object) -> None:
    example = '{"torch": f, "jax": g}'
    if not isinstance(functions, Mapping) or not all(isinstance(name, str) for name in functions):
        raise InputError(f"The first argument must be a dict such as {example}; got a {type(functions).__name__}.")
    if len(functions) < 2:
        raise InputError(f"It takes two functions to compare, as in {example}.")
    for name, function in functions.items():
        if not callable(function):
            raise InputError(f"{name!r} must be a function; got a {type(function).__name__}.")
