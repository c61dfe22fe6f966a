"""The submissions in a folder."""

from pathlib import Path

from gradparity.shared.errors import InputError
from gradparity.usercode.code_files import SUFFIXES

LEFT_BY_TOOLS = ("__pycache__", "__MACOSX", "site-packages", "venv")  # as is all that starts with a dot


def files_in(folder: Path, task: Path) -> tuple[list[Path], list[Path]]:
    """The scripts and notebooks, in subfolders too; and the other files, which a teacher must hear of."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    submissions, others = [], []
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") or part in LEFT_BY_TOOLS for part in path.relative_to(folder).parts)
        if is_hidden or path.is_dir() or path.resolve() == task.resolve():
            continue
        if path.suffix.lower() in SUFFIXES and path.is_file():
            submissions.append(path)
        else:
            others.append(path)
    if not submissions:
        raise InputError(f"{folder} holds no .py or .ipynb file to mark.")
    return submissions, others
