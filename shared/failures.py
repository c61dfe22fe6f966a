"""An exception in the user's code, as the user needs to see it."""

import linecache
import os
import traceback
from collections.abc import Callable
from typing import TypeVar

from gradparity.shared.errors import InputError
from gradparity.shared.sites import is_library

Result = TypeVar("Result")


def users_error(what: str, error: BaseException) -> InputError:
    """The exception as the user needs it: their own line, and none of ours."""
    if isinstance(error, InputError):
        return error
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library(frame.filename)]
    message = f"{what} raised {type(error).__name__}: {error}"
    if frames:
        frame = frames[-1]
        message += f"\n  {os.path.basename(frame.filename)}:{frame.lineno}, in {frame.name}"
        line = linecache.getline(frame.filename, frame.lineno or 0).strip()
        if line:
            message += f"\n    {line}"
    return InputError(message)


def shown_to_user(what: str, run: Callable[[], Result]) -> Result:
    """A call at the user's own point, where an exception is theirs to see."""
    try:
        return run()
    except (Exception, SystemExit) as error:
        raise users_error(what, error) from None
