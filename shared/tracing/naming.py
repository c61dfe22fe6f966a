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
    if len(text) > MAX_QUOTED:
        text = f"{text.partition('(')[0][:MAX_QUOTED]}..."
    return f"`{text}`" if text else "this line"


def library_call(frames: Iterable[FrameType], site: Site | None) -> str | None:
    """The library function that the user's code called at `site`, if it is in one. `frames` start at the innermost."""
    called = None
    for frame in frames:
        if not is_library(frame.f_code.co_filename):
            break
        called = frame
    module = called.f_globals.get("__name__", "") if called else ""
    if called is None or is_within(module, "gradparity"):
        return None
    name = called.f_code.co_qualname
    if "<" in name:  # a decorator's inner function, whose name nobody knows
        return quoted(site)
    return _without_private_parts(module, name.removesuffix(".__init__"))


def failure(error: Exception, called: object | None) -> str:
    """Where the error left the user's code. `called` is the function whose rule raised it, if one did."""
    steps = []
    step = error.__traceback__
    while step is not None:
        steps.append(step)
        step = step.tb_next
    own = [step for step in steps if not is_library(step.tb_frame.f_code.co_filename)]
    site = Site(own[-1].tb_frame.f_code, own[-1].tb_lasti, None) if own else None
    library = library_call((step.tb_frame for step in reversed(steps)), site)
    if called is not None:
        reason = f"the tracer cannot follow this call of {public_name(called)}"
    elif library:
        reason = no_rule(library)
    else:
        reason = f"the tracer cannot follow {quoted(site)}"
    return f"{reason} ({site.place})" if site else reason


def outwards(frame: FrameType) -> Iterable[FrameType]:
    return (outer for outer, _ in traceback.walk_stack(frame))
