"""Write a file whole or not at all, and never over one that the same command needs."""

import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from gradparity.shared.errors import InputError


def require_safe_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before the work, an output that cannot be written or would replace an input or another output.

    `outputs` maps each option to its file. None is an option that was not given, or an input that is no file.
    """
    taken = {_identity(path): f"the input {path}" for path in inputs if path is not None}
    for option, path in outputs.items():
        if path is None:
            continue
        _require_writable(path)
        if path.exists() and not path.is_file():  # a device or a pipe holds nothing to lose
            continue
        identity = _identity(path)
        if identity in taken:
            raise InputError(f"{option} {path} is the same file as {taken[identity]}. Give it another name.")
        taken[identity] = f"{option} {path}"


def _identity(path: Path) -> tuple[int | str, ...]:
    """What all names of a file share: its inode, or if it is yet to be made, its folder's and its own name."""
    target = Path(os.path.realpath(path))
    try:
        found = target.stat()
    except OSError:
        return (*_identity(target.parent), os.path.normcase(target.name)) if target.name else (str(target),)
    return found.st_dev, found.st_ino


def _require_writable(path: Path) -> None:
    target = path if path.exists() else Path(os.path.realpath(path))  # a link may lead to a file yet to be made
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    for folder in (path.parent, target.parent):
        if not folder.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {folder}.")
    if target.is_symlink() and not target.exists():
        raise InputError(f"Cannot write {path}: its links form a loop.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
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
