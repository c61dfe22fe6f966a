"""Lines of derived source that raise ValueError unless something is as it was traced."""

from collections.abc import Sized
from types import SimpleNamespace
from typing import Any

import numpy as np

from gradparity.shared.autodiff.splicing import filled
from gradparity.shared.errors import InputError
from gradparity.shared.types import Tensor
from gradparity.teaching.derive.fingerprints import attribute_names, fingerprint
from gradparity.teaching.derive.preconditions import form_of
from gradparity.teaching.derive.spelling import PLAIN, function_name, has_literal, literal, tidied

MAX_SHOWN = 80  # characters of a list that is compared as text


def require(condition: str, what: str) -> str:
    return f"require({condition}, {what!r})"


def same_form(access: str, value: object) -> str:
    return f"expect({access!r}, {access}, {form_of(value)!r})"


def same_length(access: str, value: Sized) -> str:
    """For a list of parameters, in whose place an optimiser may hand over an array."""
    return require(f"np.iterable({access}) and len({access}) == {len(value)}", f"{access} of length {len(value)}")


def same_container(access: str, value: object) -> list[str]:
    """For a dict, list or object whose items are free to change, so long as it has the same ones."""
    if type(value) in (list, tuple, SimpleNamespace) or isinstance(value, dict):
        return [same_form(access, value)]
    # The methods and the class attributes of the user's own class are built into the trace.
    kind = type(value).__name__
    lines = [same_value(f"type({access})", type(value), f"{access} as a {kind}, with the class as it was traced")]
    if not isinstance(value, tuple):
        names = attribute_names(value)
        lines.append(require(f"attribute_names({access}) == {names}", f"{access} with the attributes {names}"))
    return lines


def same_value(access: str, value: object, what: str) -> str:
    """For anything at all that the trace has built in."""
    return require(is_same(access, value), what)


def is_same(access: str, value: object) -> str:
    if value is None or type(value) is bool:
        return f"{access} is {value}"
    if callable(value) and str(function_name(value)).startswith(("np.", "special.")):
        return f"{access} is {function_name(value)}"
    if _is_short_and_plain(value):
        return f"repr({access}) == {repr(value)!r}"
    try:
        return f"fingerprint({access}) == {fingerprint(value)!r}"
    except ValueError as error:
        raise InputError(
            f"Standalone source could not tell another {access} from this one ({error.__cause__}). "
            "Wrap the loss, so that this is not among its arguments."
        ) from None


def same_result(source: str, value: Tensor, what: str) -> str:
    """For something that the source has just worked out, so that its type is no surprise."""
    if isinstance(value, bool | np.bool_):
        return require(filled("x" if value else "not x", {"x": source}), what)
    if isinstance(value, tuple) or (np.ndim(value) == 0 and has_literal(value) and value == value):
        return require(filled("x == y", {"x": source, "y": literal(value)}), what)
    return same_value(f"np.asarray({tidied(source)})", np.asarray(value), what)


def _is_short_and_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return len(value) < MAX_SHOWN and all(map(_is_short_and_plain, value)) and len(repr(value)) <= MAX_SHOWN
    return type(value) in PLAIN
