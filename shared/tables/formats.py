"""Each file format as a DataFrame whose columns have names and whose index is the row's number in the file."""

import csv
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gradparity.shared.errors import InputError, one_of
from gradparity.shared.inputs import require_memory
from gradparity.shared.tables import heading
from gradparity.shared.tables.options import ReadOptions

SAMPLE_ROWS = 200


def _named(frame: Any, header: list[str] | None, first_row: int) -> Any:
    frame.columns = [f"column{j + 1}" for j in range(frame.shape[1])] if header is None else header
    frame.index = pd.RangeIndex(first_row, first_row + len(frame))
    frame.attrs["header"] = header is not None
    return frame


def _filled(rows: Any, skipped: int) -> heading.Rows:
    found = [(row, cells) for row, cells in enumerate(rows, skipped + 1) if "".join(cells).strip()]
    if not found:
        raise InputError("It has no rows.")
    return found


def text(path: Path, options: ReadOptions) -> Any:
    try:
        with path.open(encoding=options.encoding) as file:
            lines = list(itertools.islice(file, options.skip_rows, options.skip_rows + SAMPLE_ROWS))
        if "\0" in "".join(lines):
            raise InputError("It is not UTF-8 text: it holds zero bytes. If it is UTF-16, pass --encoding utf-16.")
        if lines and lines[0].startswith("# "):  # as np.savetxt writes a header
            lines[0] = lines[0][2:]
        sep = options.sep or heading.separator(lines)
        rows = _filled(heading.fields(lines, sep), options.skip_rows)
        header = heading.names(rows, options)
        skip, width = rows[0][0] - (header is None), max(len(cells) for _, cells in rows)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            # Only an empty cell is missing here. Words such as NA are left for `columns`, which knows their row.
            frame = pd.read_csv(
                path, sep=r"\s+" if sep == " " else sep, header=None, names=range(width), skiprows=skip,
                encoding=options.encoding, decimal=options.decimal, skipinitialspace=True, skip_blank_lines=False,
                keep_default_na=False, na_values=[""], compression=None,
            )  # fmt: skip
    except UnicodeError:
        raise InputError(
            f"{_undecodable(path, options.encoding)} is not {options.encoding.removesuffix('-sig')} text. "
            "Give its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise InputError(f"Unknown encoding {options.encoding!r}.") from None
    except (pd.errors.ParserError, csv.Error) as error:
        if long := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            raise InputError(_too_long(int(long[2]), int(long[3]), int(long[1]))) from None
        raise InputError(
            f"It cannot be split into cells; a quotation mark may be left open ({str(error).strip()})."
        ) from None
    expected = len(rows[0][1])
    if (overflowing := frame.iloc[:, expected:].notna().any(axis=1)).any():
        at = int(overflowing.argmax())
        raise InputError(_too_long(skip + 1 + at, expected + int(frame.iloc[at, expected:].notna().sum()), expected))
    return _named(frame.iloc[:, :expected], header, skip + 1)


def _too_long(row: int, found: int, expected: int) -> str:
    return f"Row {row} has {found} cells, and the first has {expected}. Quote the separator in cells, or pass --sep."


def _undecodable(path: Path, encoding: str) -> str:
    with path.open(encoding=encoding, errors="replace") as file:
        try:
            return next((f"Row {row}" for row, line in enumerate(file, 1) if "\ufffd" in line), "It")
        except UnicodeError:
            return "It"


def workbook(path: Path, options: ReadOptions) -> Any:
    with pd.ExcelFile(path, engine="openpyxl") as book:
        sheets = book.sheet_names
        if (
            options.sheet is None
            and len(sheets := [s for s in sheets if len(pd.read_excel(book, s, nrows=SAMPLE_ROWS))] or sheets[:1]) > 1
        ):
            raise InputError(f"It has several sheets. Pass --sheet with one of: {', '.join(sheets)}.")
        sheet = sheets[0] if options.sheet is None else one_of("sheet", options.sheet, sheets)
        cells = pd.read_excel(book, sheet, header=None, dtype=object, keep_default_na=False, na_values=[""])
    sample = cells.iloc[options.skip_rows :].head(SAMPLE_ROWS).fillna("").astype(str).to_numpy().tolist()
    rows = _filled(sample, options.skip_rows)
    header = heading.names(rows, options)
    skip = rows[0][0] - (header is None)
    return _named(cells.iloc[skip:].infer_objects(), header, skip + 1)


def parquet(path: Path, options: ReadOptions) -> Any:
    frame = pd.read_parquet(path)
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    return _named(frame, list(map(str, frame.columns)), 1)


def _is_target(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)(y|target|label)s?(_\w+)?", name))


def archive(path: Path, options: ReadOptions) -> Any:
    """A 1-D array is a column. A 2-D array X is the columns X0, X1, ... An array y, target or labels goes last."""
    with zipfile.ZipFile(path) as zipped:
        require_memory("Unpacking it", 2 * sum(item.file_size for item in zipped.infolist()), "Save fewer rows.")
    with np.load(path, allow_pickle=False) as stored:
        try:
            arrays = {name: stored[name] for name in sorted(stored.files, key=lambda name: _is_target(name))}
        except ValueError:
            raise InputError(
                "It holds pickled objects, which could run code. Save numbers and text as plain arrays."
            ) from None
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    if not all(len(shape) in (1, 2) for shape in shapes.values()) or len({shape[0] for shape in shapes.values()}) != 1:
        raise InputError(f"Its arrays must have one or two axes and the same number of rows; they are {shapes}.")
    if options.target is None and len(targets := list(filter(_is_target, arrays))) > 1:
        raise InputError(f"It holds several targets ({', '.join(targets)}). Pass --target and --features.")
    parts, header = [], []
    for name, array in arrays.items():
        if _is_target(name) and array.ndim == 2 and array.shape[1] > 1:
            raise InputError(f"{name} has {array.shape[1]} columns, and a file's target is one. Save it as labels.")
        parts.append(pd.DataFrame(array.astype(str) if array.dtype.kind == "S" else array))
        header += [name] if parts[-1].shape[1] == 1 else [f"{name}{j}" for j in range(array.shape[1])]
    return _named(pd.concat(parts, axis=1), header, 1)


READERS: dict[str, Callable[[Path, ReadOptions], Any]] = {
    ".xlsx": workbook, ".xlsm": workbook, ".parquet": parquet, ".pq": parquet, ".npz": archive,
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ""), text),
}  # fmt: skip
