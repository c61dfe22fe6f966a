"""Write a file whole or not at all."""

import os
import uuid
from pathlib import Path

from gradparity.shared.errors import InputError


def require_writable(path: Path) -> None:
    """Refuse before the work, not after it."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied.")


def write_whole(path: Path, text: str) -> None:
    """An interruption leaves the old file, or none."""
    draft = None
    try:
        if path.exists() and not path.is_file():  # a device or a pipe cannot be swapped for a file
            path.write_text(text, "utf-8")
            return
        target = path.resolve()
        draft = target.with_name(f".{uuid.uuid4().hex}.part")
        draft.write_text(text, "utf-8", errors="replace")
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if draft is not None and draft.exists():
            draft.unlink()
