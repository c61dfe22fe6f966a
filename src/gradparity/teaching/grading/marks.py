"""What is said of one submission, and the CSV of them all."""

import csv
import io
import os
import traceback
from collections.abc import Mapping
from dataclasses import dataclass

from gradparity.shared.sites import is_library
from gradparity.shared.spreadsheets import spreadsheet_cell
from gradparity.shared.text import printable

VERDICTS = ("wrong", "inconclusive", "error", "timeout", "approximate", "correct")  # in the table's order
LONGEST_MESSAGE = 600  # an exception's text may hold a whole array


@dataclass(frozen=True)
class Mark:
    verdict: str
    kind: str = ""  # of mistake, in a word or two. The table is grouped by it
    message: str = ""
    line: str = ""

    @property
    def ok(self) -> bool:
        return self.verdict in ("correct", "approximate")

    @property
    def brief(self) -> str:
        """The message on one line."""
        text = " ".join(self.message.split())
        return text if len(text) <= LONGEST_MESSAGE else f"{text[:LONGEST_MESSAGE]} ..."


def doubt(message: str, line: str = "") -> Mark:
    return Mark("inconclusive", "unclear", message, line)


def raised(error: BaseException) -> Mark:
    """The exception, at the last line of the student's that it came through."""
    if isinstance(error, SyntaxError):
        line = _place(error.filename, error.lineno) if error.filename else ""
        return Mark("error", "syntax", f"{type(error).__name__}: {error.msg}.", line)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library(frame.filename)]
    line = _place(frames[-1].filename, frames[-1].lineno) if frames else ""
    kind = "memory" if isinstance(error, MemoryError) else "raises"
    return Mark("error", kind, f"It raises {type(error).__name__}: {error}".rstrip(":. ") + ".", line)


def _place(filename: str, line: int | None) -> str:
    return f"{os.path.basename(filename)}:{line}"


def as_csv(marks: Mapping[str, Mark]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["file", "verdict", "mistake", "line"])
    for file, mark in marks.items():
        mistake = f"{mark.kind}: {mark.brief}" if mark.kind else ""
        writer.writerow([spreadsheet_cell(printable(text)) for text in (file, mark.verdict, mistake, mark.line)])
    return out.getvalue()
