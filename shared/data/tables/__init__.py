"""Read a user's table. What is not certain is refused, with the row, the column and the option that mends it."""

from os import PathLike
from pathlib import Path
from typing import Any

from gradparity.shared.data.dataset import Dataset
from gradparity.shared.data.tables.read_options import ReadOptions


def read_data(path: str | PathLike[str], **options: Any) -> Dataset:
    """A CSV, TSV, Parquet, xlsx or npz file. `options` are the fields of ReadOptions, such as `target`."""
    from gradparity.shared.data.tables.reader import read  # pandas is slow to import, so only when needed

    for name in ("features", "categorical"):
        if isinstance(options.get(name), str):
            options[name] = (options[name],)
    return read(Path(path), ReadOptions(**options))
