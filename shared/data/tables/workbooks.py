"""A sheet of a workbook as a Table. Each cell keeps the type that it was stored with."""

from contextlib import closing
from pathlib import Path

import openpyxl
import pandas as pd
from openpyxl.worksheet.worksheet import Worksheet

from gradparity.shared.data.tables import heading
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.data.tables.table import Table
from gradparity.shared.errors import InputError, one_of


def read(path: Path, options: ReadOptions) -> Table:
    notes = []
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        name = _only_table(sheets) if options.sheet is None else one_of("sheet", options.sheet, sheets)
        if options.sheet is None and len(sheets) > 1:
            notes.append(f"The sheet {name!r} was read, since no other holds a table.")
        cells = _cells(sheets[name])
    sample = cells.iloc[options.skip_rows :].head(heading.SAMPLE_ROWS).to_numpy(na_value="")
    top = heading.find([list(map(str, row)) for row in sample], options.skip_rows, options.header)
    data = cells.iloc[top.first_data_row - 1 :].infer_objects()
    return Table.of(data, top.names, top.first_data_row).noting(*notes, *top.notes)


def _only_table(sheets: dict[str, Worksheet]) -> str:
    """A sheet with one column, such as a page of notes, cannot hold both a feature and a target."""
    tables = []
    for name, sheet in sheets.items():
        filled = _cells(sheet, heading.SAMPLE_ROWS).notna()
        if filled.any(axis=0).sum() > 1 and filled.any(axis=1).sum() > 1:
            tables.append(name)
    if len(tables) != 1 and len(sheets) > 1:
        raise InputError(f"It has several sheets. Pass --sheet with one of: {', '.join(tables or sheets)}.")
    return next(iter(tables or sheets))


def _cells(sheet: Worksheet, most_rows: int | None = None) -> pd.DataFrame:
    sheet.reset_dimensions()  # the size that a file declares may be wrong
    rows = []
    for cells in map(list, sheet.iter_rows(max_row=most_rows, values_only=True)):
        while cells and cells[-1] is None:  # formatting can run far past the data
            cells.pop()
        rows.append(cells)
    width = max(map(len, rows), default=0)
    return pd.DataFrame([cells + [None] * (width - len(cells)) for cells in rows], dtype=object)
