"""The tests that derived source makes of its arguments. `gradparity derive` copies them into its output."""

from typing import Any

import numpy as np

from gradparity.shared.types import Array


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"This source holds only for {what}. Derive it again for this case.")


def form_of(x: Any) -> str:
    """What x is, in words. Its numbers and the lengths of its axes are left out."""
    kind = type(x).__name__
    if isinstance(x, int | float | np.integer | np.floating):
        return "a number"
    if type(x) in (np.ndarray, np.memmap):
        if x.dtype.kind not in "biuf":
            return f"an array of {x.dtype}"
        return f"a {x.ndim}-d array" if x.ndim else "a number"
    if isinstance(x, dict):
        return f"a {kind} with the keys {list(x)}"
    if isinstance(x, list | tuple):
        return f"a {kind} of {getattr(x, '_fields', len(x))}"
    if kind == "SimpleNamespace":
        return f"a {kind} with the attributes {list(vars(x))}"
    return f"a {kind}"


def expect(name: str, x: object, form: str) -> None:
    require(form_of(x) == form, f"{name} as {form}, not {form_of(x)}")


def as_parameter(name: str, x: object, form: str) -> Array:
    """x as an array of floats."""
    expect(name, np.array(x) if type(x) in (list, tuple) else x, form)
    return np.asarray(x, float)


def require_slopes(*slopes: Array) -> None:
    """The chain rule can meet 0 * inf, or a gap in the data, even where the loss has a slope."""
    require(not any(np.isnan(slope).any() for slope in slopes), "values at which the chain rule gives no NaN")
