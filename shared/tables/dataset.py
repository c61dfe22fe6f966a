"""A file as a Dataset: choose the columns, encode the text ones, and pick the model."""

import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from gradparity.shared.datasets import Dataset
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.inputs import require_memory
from gradparity.shared.tables import columns, formats
from gradparity.shared.tables.cells import tidy
from gradparity.shared.tables.options import ReadOptions
from gradparity.shared.text import listed
from gradparity.shared.types import Array

BLOCK = 4096
MOST_CLASSES = 20  # whole numbers with more distinct values than this are taken for a measurement


def read(path: Path, options: ReadOptions) -> Dataset:
    reader = formats.READERS[one_of("kind of file", path.suffix.lower(), formats.READERS)]
    for option, mark in (("--sep", options.sep), ("--decimal", options.decimal), ("--thousands", options.thousands)):
        if mark is not None and len(mark) != 1:
            raise InputError(f"{option} takes one character; got {mark!r}.")
    try:
        try:
            require_memory("Reading it", 2 * path.stat().st_size, "Use fewer rows.")
            frame = reader(path, options)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"It cannot be read: {error.strerror or error}.") from None
        except Exception as error:  # each format's library has its own kinds
            raise InputError(f"It cannot be read as {path.suffix or 'text'}: {error}") from None
        return from_frame(path.name, frame, options)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def from_frame(name: str, frame: Any, options: ReadOptions) -> Dataset:
    notes = (
        [] if frame.attrs.get("header", True) else ["The first row is data, so the columns are column1, column2, ..."]
    )
    frame = _without_blanks(frame, notes)
    spelled = {tidy(column): " ".join(column.split()) for column in frame.columns}
    if twice := [key for key, count in Counter(map(tidy, frame.columns)).items() if count > 1]:
        raise InputError(f"Two columns are named {spelled[twice[0]]!r}. Rename one.")
    frame.columns = list(spelled)

    def find(column: str) -> str:
        return one_of("column", tidy(column), spelled)

    if len(spelled) < 2:
        raise InputError("It has one column, and a model needs a feature and a target. If it has more, pass --sep.")
    target = list(spelled)[-1] if options.target is None else find(options.target)
    features = (
        [key for key in spelled if key != target]
        if options.features is None
        else list(dict.fromkeys(map(find, options.features)))
    )
    if target in features:
        raise InputError(f"{spelled[target]!r} is the target, so it cannot be a feature too.")
    categorical = set(map(find, options.categorical))
    *inputs, output = [
        columns.read(spelled[key], frame[key], key in categorical, options) for key in (*features, target)
    ]

    rows: Any = slice(None)
    gaps = [column.missing for column in (*inputs, output) if column.missing is not None]
    if gaps and (dropped := np.any(gaps, axis=0)).any():
        rows = ~dropped
        notes.append(
            f"Left out for missing values: {dropped.sum():,} of the rows, from row {frame.index[dropped][0]} on."
        )
        if dropped.all():
            raise InputError("Every row has a missing value.")
    X, names = _encoded(inputs, rows, notes)
    y = output.values[rows] if output.labels is None else output.labels[output.values[rows]]
    return Dataset(name, _model(output.values[rows], output.labels is None), X, y, names, output.name, tuple(notes))


def _without_blanks(frame: Any, notes: list[str]) -> Any:
    """Empty rows and empty columns hold nothing. An unnamed first column that counts up is a saved index."""

    def blank(series: Any) -> Array:
        missing: Array = np.asarray(series.isna())
        if series.dtype == object:
            missing = missing | np.array([type(cell) is str and not cell.strip() for cell in series], bool)
        elif series.dtype == "str":
            missing = missing | np.asarray(series.str.strip() == "")
        return missing

    frame.columns = [re.sub(r"^Unnamed: \d+$", "", name) for name in frame.columns]  # pandas's name for no name
    empty = blank(frame.iloc[:, 0])
    for j in range(1, frame.shape[1]):
        if empty.any():
            empty = empty & blank(frame.iloc[:, j])
    frame = frame[~empty] if empty.any() else frame
    if not len(frame):
        raise InputError("It has no rows of data.")
    kept = []
    for j, column in enumerate(frame.columns):
        if not (tidy(column) and frame.attrs.get("header", True)) and blank(frame.iloc[:, j]).all():
            continue
        if not tidy(column):
            if (
                j
                or not frame.iloc[:, 0].is_unique
                or (frame.iloc[:, 0].dtype.kind == "f" and (frame.iloc[:, 0] % 1 != 0).any())
            ):
                raise InputError(f"Column {j + 1} has values but no name in the header.")
            notes.append("The unnamed first column was taken for row names, and left out.")
            continue
        kept.append(j)
    return frame if len(kept) == frame.shape[1] else frame.iloc[:, kept]


def _encoded(inputs: list[columns.Column], rows: Any, notes: list[str]) -> tuple[Array, tuple[str, ...]]:
    """The features side by side, with a column of ones and zeros for each label of a text one."""
    values = [column.values[rows] for column in inputs]
    used = [None if column.labels is None else np.unique(v) for column, v in zip(inputs, values, strict=True)]
    n, widths = len(values[0]), [1 if labels is None else len(labels) for labels in used]
    widest = inputs[int(np.argmax(widths))].name
    advice = f"{widest!r} has {max(widths):,} different labels. If it is an ID, leave it out of --features."
    require_memory(
        f"{n:,} rows of {sum(widths):,} features", 40 * n * sum(widths), advice if max(widths) > 1 else "Use fewer."
    )
    parts: list[Array] = []
    names: list[str] = []
    for column, v, labels in zip(inputs, values, used, strict=True):
        if column.labels is None or labels is None:
            parts.append(v)
            names.append(column.name)
        elif column.suspect and len(labels) > max(10, n / 2):
            raise InputError(
                f"Column {column.name!r} has {len(labels):,} different texts with digits, such as {column.suspect!r}. "
                f"Make them plain numbers, leave it out of --features, or pass --categorical {column.name!r}."
            )
        else:
            parts += list(v == labels[:, None])
            names += [f"{column.name}={label}" for label in column.labels[labels]]
            notes.append(f"{column.name} is text, and is one-hot encoded: {listed(column.labels[labels].tolist())}.")
    return _side_by_side(parts), tuple(names)


def _side_by_side(parts: list[Array]) -> Array:
    """Columns turn into rows quickly only inside the cache, so this goes a block of rows at a time."""
    X = np.empty((len(parts[0]), len(parts)))

    def fill(starts: Array) -> None:
        for start in starts:
            X[start : start + BLOCK] = np.array([part[start : start + BLOCK] for part in parts]).T

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, np.array_split(np.arange(0, len(X), BLOCK), min(4, os.cpu_count() or 1))))
    X.flags.writeable = False  # so that a Problem need not copy it
    return X


def _model(y: Array, numeric: bool) -> str:
    if numeric and ((y != np.round(y)).any() or len(np.unique(y)) > min(MOST_CLASSES, max(2, len(y) / 2))):
        return "linear"
    return "logistic" if len(np.unique(y)) == 2 else "softmax"
