"""A file as a Dataset: choose the columns, encode the text ones, and pick the model."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradparity.shared.arrays import require_memory, suited_model
from gradparity.shared.data.dataset import Dataset
from gradparity.shared.data.tables import blanks, columns, formats, labels, numerals
from gradparity.shared.data.tables.cells import tidy
from gradparity.shared.data.tables.columns import Column
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.data.tables.table import Table
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.text import listed
from gradparity.shared.types import Array

BLOCK = 4096


def read(path: Path, options: ReadOptions) -> Dataset:
    reader = formats.READERS[one_of("kind of file", path.suffix.lower(), formats.READERS)]
    try:
        try:
            require_memory("Reading it", 2 * path.stat().st_size, "Use fewer rows.")
            table = reader(path, options)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"It cannot be read: {error.strerror or error}.") from None
        except Exception as error:  # each format's library has its own kinds
            raise InputError(f"It cannot be read as {path.suffix or 'text'}: {error}") from None
        return from_table(path.name, table, options)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def from_table(name: str, table: Table, options: ReadOptions) -> Dataset:
    table = blanks.trimmed(table, options.drop_missing)
    notes = list(table.notes)
    chosen, categorical = _chosen(table, options, notes)
    texts = (table.text_of(key) for key in chosen if key not in categorical)
    marks = numerals.marks_of(texts, table.sep, options)
    if table.shortcut and table.shortcut.decimal != marks.decimal:
        return from_table(name, table.shortcut.undo(), options)
    if marks.evidence:
        notes.append(f"Numbers were read with a decimal comma, since {marks.evidence}.")
    found = [
        columns.read(" ".join(key.split()), table.frame[key], key in categorical, marks, options.drop_missing)
        for key in chosen
    ]
    found, rows = _complete_rows(found, table.frame.index.to_numpy(), notes)
    *inputs, output = [labels.settled(column, rows, options.keep_case, notes) for column in found]
    X, names = _encoded(inputs, notes)
    y = output.values.copy() if output.labels is None else output.labels[output.values]
    model = suited_model(output.values, are_labels=output.labels is not None)
    return Dataset(name, model, X, y, names, output.name, tuple(notes), len(table.frame) - len(rows))


def _chosen(table: Table, options: ReadOptions, notes: list[str]) -> tuple[list[str], set[str]]:
    """The columns to read, with the target last, and those that are said to hold labels."""
    names: list[str] = list(table.frame.columns)
    by_key = {tidy(name): name for name in names}
    for key, count in Counter(map(tidy, names)).items():
        if count > 1:
            raise InputError(f"Two columns are named {by_key[key].strip()!r}. Rename one.")

    def find(name: str) -> str:
        return by_key[one_of("column", tidy(str(name)), by_key)]

    if len(names) < 2:
        raise InputError("It has one column, and a model needs a feature and a target. If it has more, pass --sep.")
    ordinary = [name for name in names if name not in table.index_names]
    target = (ordinary or names)[-1] if options.target is None else find(options.target)
    if options.features is None:
        features = [name for name in ordinary if name != target]
    else:
        features = list(dict.fromkeys(map(find, options.features)))
    if target in features:
        raise InputError(f"{target.strip()!r} is the target, so it cannot be a feature too.")
    if not features:
        raise InputError(f"No column is left as a feature. Pass --features with any of: {', '.join(names)}.")
    left_out = [name for name in table.index_names if name != target]
    if left_out and options.features is None:
        notes.append(f"The index ({listed(left_out)}) was left out. To use it, name it in --features.")
    return [*features, target], set(map(find, options.categorical))


def _complete_rows(found: list[Column], rows: Array, notes: list[str]) -> tuple[list[Column], Array]:
    """The columns, and the rows' numbers, without the rows that have a missing value."""
    dropped = np.any([column.missing for column in found], axis=0)
    if not dropped.any():
        return found, rows
    if dropped.all():
        raise InputError("Every row has a missing value.")
    notes.append(f"Left out for missing values: {dropped.sum():,} of the rows, from row {rows[dropped][0]} on.")
    kept = ~dropped
    return [replace(column, values=column.values[kept], missing=column.missing[kept]) for column in found], rows[kept]


def _encoded(inputs: list[Column], notes: list[str]) -> tuple[Array, tuple[str, ...]]:
    """The features side by side, with a column of ones and zeros for each label of a text one."""
    n = len(inputs[0].values)
    widths = [1 if column.labels is None else len(column.labels) for column in inputs]
    advice = "Use fewer."
    if max(widths) > 1:
        widest = inputs[np.argmax(widths)].name
        advice = f"{widest!r} has {max(widths):,} different labels. If it is an ID, leave it out of --features."
    require_memory(f"{n:,} rows of {sum(widths):,} features", 40 * n * sum(widths), advice)
    parts: list[Array] = []
    names: list[str] = []
    for column, width in zip(inputs, widths, strict=True):
        if column.labels is None:
            parts.append(column.values)
            names.append(column.name)
        elif column.suspect and width > max(10, n / 2):
            raise InputError(
                f"Column {column.name!r} has {width:,} different texts with digits, such as {column.suspect!r}. "
                f"Make them plain numbers, leave it out of --features, or pass --categorical {column.name!r}."
            )
        else:
            parts += list(column.values == np.arange(width)[:, None])
            names += [f"{column.name}={label}" for label in column.labels]
            notes.append(f"{column.name} is text, and is one-hot encoded: {listed(column.labels.tolist())}.")
    X = np.empty((n, len(parts)))
    for start in range(0, n, BLOCK):  # columns turn into rows quickly only inside the cache
        X[start : start + BLOCK] = np.array([part[start : start + BLOCK] for part in parts]).T
    X.flags.writeable = False  # so that a Problem need not copy it
    return X, tuple(names)
