"""Say which call the tracer could not follow, in a few words that the user will know."""

import traceback
from collections.abc import Iterable
from types import FrameType

from gradparity.shared.sites import Site, is_library, is_within

MAX_QUOTED = 60  # characters of the user's source


def public_name(function: object) -> str:
    """Such as scipy.linalg.expm, for the function in scipy.linalg._matfuncs."""
    if isinstance(function, str):
        return function
    owner = getattr(function, "__self__", None)
    name = str(getattr(function, "__name__", type(function).__name__))
    if callable(owner):  # np.add.outer
        return f"{public_name(owner)}.{name}"
    return _without_private_parts(getattr(function, "__module__", None) or "", name)


def _without_private_parts(module: str, name: str) -> str:
    package = module.partition("._")[0]
    return f"{package}.{name}" if package else name


def no_rule(name: str) -> str:
    return f"the tracer has no rule for {name}"


def quoted(site: Site | None) -> str:
    text = site.text if site else ""
    return f"`{text}`" if 0 < len(text) <= MAX_QUOTED else "this line"


def library_call(frames: Iterable[FrameType]) -> str | None:
    """The library function that the user's code is inside. `frames` start at the innermost."""
    name = None
    for frame in frames:
        code, module = frame.f_code, frame.f_globals.get("__name__") or ""
        if not is_library(code.co_filename):
            break
        is_wrapper = "<" in code.co_qualname  # a decorator's inner function, whose name nobody knows
        if not is_wrapper and not is_within(module, "gradparity"):
            name = _without_private_parts(module, code.co_qualname.removesuffix(".__init__"))
    return name


def failure(error: Exception, called: object | None) -> str:
    """Where the error left the user's code. `called` is the function whose rule raised it, if one did."""
    steps = []
    step = error.__traceback__
    while step is not None:
        steps.append(step)
        step = step.tb_next
    own = [step for step in steps if not is_library(step.tb_frame.f_code.co_filename)]
    site = Site(own[-1].tb_frame.f_code, own[-1].tb_lasti, None) if own else None
    library = library_call(step.tb_frame for step in reversed(steps))
    if called is not None:
        reason = f"the tracer cannot follow this call of {public_name(called)}"
    elif library:
        reason = no_rule(library)
    else:
        reason = f"the tracer cannot follow {quoted(site)}"
    return f"{reason} ({site.place})" if site else reason


def outwards(frame: FrameType) -> Iterable[FrameType]:
    return (outer for outer, _ in traceback.walk_stack(frame))
