"""Each file format as a Table."""

import base64
import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gradparity.shared.arrays import require_memory
from gradparity.shared.data.tables import delimited, workbooks
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.data.tables.table import Table
from gradparity.shared.errors import InputError


def parquet(path: Path, options: ReadOptions) -> Table:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ModuleNotFoundError:
        raise InputError(
            'Parquet needs pyarrow: run pip install ".[parquet]" in a clone of gradparity, or pip install pyarrow.'
        ) from None
    stored = pq.read_table(path)
    frame = stored.to_pandas()
    indexes = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(indexes)
    frame.columns = list(map(str, frame.columns))
    unnamed = [name for name in frame if re.fullmatch(r"__index_level_\d+__", name)]  # where pandas's record was lost

    # A category of numbers comes back as plain numbers. Only the records of pandas and Arrow say what it was.
    described = (stored.schema.pandas_metadata or {}).get("columns", [])
    categories = {str(column["name"]) for column in described if column["pandas_type"] == "categorical"}
    records = pq.read_metadata(path).metadata if path.is_file() else None  # a table may be a folder of parts
    if records and b"ARROW:schema" in records:
        original = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(records[b"ARROW:schema"])))
        categories.update(field.name for field in original if pa.types.is_dictionary(field.type))
    for name in categories.intersection(frame.columns):
        frame[name] = frame[name].astype("category")
    return replace(Table.of(frame, list(frame.columns)), index_names=(*map(str, indexes), *unnamed))


def _is_target(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)(y|target|label)s?(_\w+)?", name))


def archive(path: Path, options: ReadOptions) -> Table:
    """A 1-D array is a column. A 2-D array X is the columns X0, X1, ... An array y, target or labels goes last."""
    with zipfile.ZipFile(path) as zipped:
        require_memory("Unpacking it", 2 * sum(item.file_size for item in zipped.infolist()), "Save fewer rows.")
    with np.load(path, allow_pickle=False) as stored:
        try:
            arrays = {name: stored[name] for name in sorted(stored.files, key=_is_target)}
        except ValueError:
            raise InputError(
                "It holds pickled objects, which could run code. Save numbers and text as plain arrays."
            ) from None
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    are_tables = all(len(shape) in (1, 2) for shape in shapes.values())
    if not are_tables or len({shape[0] for shape in shapes.values()}) != 1:
        raise InputError(f"Its arrays must have one or two axes and the same number of rows; they are {shapes}.")
    targets = list(filter(_is_target, arrays))
    if options.target is None and len(targets) > 1:
        raise InputError(f"It holds several targets ({', '.join(targets)}). Pass --target and --features.")
    parts, header = [], []
    for name, array in arrays.items():
        if _is_target(name) and array.ndim == 2 and array.shape[1] > 1:
            raise InputError(f"{name} has {array.shape[1]} columns, and a file's target is one. Save it as labels.")
        parts.append(pd.DataFrame(array.astype(str) if array.dtype.kind == "S" else array))
        header += [name] if parts[-1].shape[1] == 1 else [f"{name}{j}" for j in range(array.shape[1])]
    return Table.of(pd.concat(parts, axis=1), header)


READERS: dict[str, Callable[[Path, ReadOptions], Table]] = {
    ".xlsx": workbooks.read, ".xlsm": workbooks.read, ".parquet": parquet, ".pq": parquet, ".npz": archive,
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ""), delimited.read),
}  # fmt: skip
