"""Every library function that the tracer follows, by the function itself: two modules can use one name."""

import sys
from functools import cache
from operator import attrgetter

from gradparity.shared.tracing import decompositions, distances, functions, shaping, signals
from gradparity.shared.types import Function

RULES = {
    "numpy": functions.NUMPY | shaping.NUMPY | signals.NUMPY,
    "numpy.lib.stride_tricks": shaping.STRIDE_TRICKS,
    "numpy.linalg": functions.LINALG | shaping.LINALG | decompositions.NUMPY_LINALG,
    "scipy.linalg": functions.LINALG | decompositions.SCIPY_LINALG,
    "scipy.signal": signals.SIGNAL,
    "scipy.spatial.distance": distances.DISTANCE,
    "scipy.special": functions.SPECIAL,
}


def followed() -> dict[object, Function]:
    """The user's code has already run, so it cannot need a module that is not loaded."""
    return _followed_in(tuple(module for module in RULES if module in sys.modules))


@cache
def _followed_in(modules: tuple[str, ...]) -> dict[object, Function]:
    by_function = {}
    for module in modules:
        for name, rule in RULES[module].items():
            if hasattr(sys.modules[module], name.partition(".")[0]):  # some of the tables' rows are another module's
                by_function[attrgetter(name)(sys.modules[module])] = rule
    return by_function
