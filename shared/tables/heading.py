"""From a table's first rows: which separator it has, and whether it starts with a header."""

import csv
from collections import Counter
from collections.abc import Sequence

from gradparity.shared.errors import InputError
from gradparity.shared.tables.cells import LIKE_A_NUMBER, MISSING, number, tidy
from gradparity.shared.tables.options import ReadOptions

Rows = Sequence[tuple[int, list[str]]]  # each with its number in the file


def fields(lines: Sequence[str], sep: str) -> list[list[str]]:
    return list(
        csv.reader((line.strip() if sep == " " else line for line in lines), delimiter=sep, skipinitialspace=True)
    )


def separator(lines: Sequence[str]) -> str:
    """The first that splits most lines alike. The comma comes late, since it also stands inside numbers."""
    for sep in "\t;|, ":
        widths = Counter(len(row) for row in fields(lines, sep) if "".join(row).strip())
        if sum(count for width, count in widths.items() if width > 1) > widths.total() / 2:
            return sep
    return ","


def names(rows: Rows, options: ReadOptions) -> list[str] | None:
    """The header's cells, or None if the first row is data."""
    (row, first), rest = rows[0], [[tidy(cell) for cell in cells] for _, cells in rows[1:]]
    _refuse_title(rows)
    if options.header is not None:
        return first if options.header else None
    votes, far = [], []  # True for a header
    for j, cell in enumerate(map(tidy, first)):
        below = [cells[j] for cells in rest if j < len(cells) and cells[j] not in MISSING]
        if cell in MISSING or not below:
            continue
        if sum(bool(LIKE_A_NUMBER.match(text)) for text in below) > len(below) / 2:
            value, values = number(cell, options), [v for text in below if (v := number(text, options)) is not None]
            votes.append(value is None and not (LIKE_A_NUMBER.match(cell) and not any(map(str.isalpha, cell))))
            if value is not None and len(set(values)) > 1:  # a year or a wavelength is nothing like what is under it
                reach = 3 * (max(values) - min(values))
                far.append(not min(values) - reach <= value <= max(values) + reach)
        elif cell in below:
            votes.append(False)
        elif len(set(below)) <= len(below) / 2:  # its labels recur, and this is not one of them
            votes.append(True)
    counts_up = [tidy(cell) for cell in first[:3]] in (["0", "1", "2"], ["", "0", "1"]) or [tidy(c) for c in first] == [
        "0",
        "1",
    ]
    if (votes and all(votes)) or not rest:
        return first
    if not any(votes) and len(votes) > len(first) / 2 and not counts_up and sum(far) <= len(far) / 2:
        return None
    raise InputError(f"Row {row} ({', '.join(first[:5])}) could be a header or data. Pass --header or --no-header.")


def _refuse_title(rows: Rows) -> None:
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    usual = Counter(filled).most_common(1)[0][0]
    if len(rows) > 2 and (filled[0] == 1 < usual or filled[0] <= usual / 2):
        start = next(row for (row, _), count in zip(rows, filled, strict=True) if count > max(1, usual / 2))
        title = " ".join(rows[0][1]).strip()
        raise InputError(
            f"Row {rows[0][0]} ({title[:60]!r}) looks like a title above the table. Pass --skip-rows {start - 1}."
        )
