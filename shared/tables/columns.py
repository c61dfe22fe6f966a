"""One column as numbers or as labels, with no guessing."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gradparity.shared.errors import InputError
from gradparity.shared.tables.cells import LIKE_A_NUMBER, MISSING, number, tidy
from gradparity.shared.tables.options import ReadOptions
from gradparity.shared.types import Array


@dataclass(frozen=True)
class Column:
    name: str
    values: Array  # numbers, or positions in `labels`
    labels: Array | None
    missing: Array | None
    suspect: str = ""  # a label with digits in it, unless the user has said that labels are meant


def read(name: str, series: Any, categorical: bool, options: ReadOptions) -> Column:
    def refuse(bad: Array, problem: str) -> InputError:
        at = int(bad.argmax())
        shown = "is empty" if not tidy(series.iloc[at]) else f"has {str(series.iloc[at])!r}"
        others = f" ({bad.sum() - 1:,} more like it)" if bad.sum() > 1 else ""
        return InputError(f"Row {series.index[at]}, column {name!r} {shown}{others}: {problem}")

    labels, suspect = None, ""
    if series.dtype.kind in "biuf" and not categorical:
        values = series.to_numpy(float, na_value=np.nan)
        if np.isfinite(values.sum()):
            return Column(name, values, None, None)
        missing = np.isnan(values)
    else:
        if (
            series.dtype == object
            and (odd := series.map(lambda c: isinstance(c, np.ndarray | list | dict | bytes))).any()
        ):
            raise InputError(
                f"Row {odd.idxmax()}, column {name!r} is neither a number nor text. Leave it out of --features."
            )
        # Each distinct cell is looked at once. An empty one gets the code -1, and so the last text.
        codes, distinct = pd.factorize(series.astype(str) if series.dtype == object else series)
        stored = [isinstance(cell, float | np.floating) for cell in distinct] + [False]
        texts = [tidy(f"{cell:.15g}" if real else cell) for cell, real in zip([*distinct, ""], stored, strict=True)]
        if (
            not categorical
            and (runs_on := np.array([str(cell).count("\n") > 1 for cell in [*distinct, ""]])[codes]).any()
        ):
            raise refuse(runs_on, f"a quotation mark may be left open. If not, pass --categorical {name!r}.")
        absent = np.array([text == "" if categorical else text in MISSING for text in texts])
        missing = absent[codes]
        numbers = np.array([{"true": 1, "false": 0}.get(text, number(text, options)) for text in texts], float)
        words = (np.isnan(numbers) & ~absent)[codes]
        if not categorical and not words.any():
            values = numbers[codes]
        else:
            if not categorical and (
                problem := _numbers_among_words(name, texts, codes[~missing], texts[codes[words.argmax()]])
            ):
                raise refuse(words, problem)
            labels, positions = np.unique(texts, return_inverse=True)
            values = positions[codes]
            suspect = "" if categorical else next((text for text in texts if re.search(r"\d", text)), "")
    if labels is None and np.isinf(values).any():
        raise refuse(np.isinf(values), "every value must be finite.")
    if missing.any() and not options.drop_missing:
        label = (
            f" If it is a label, pass --categorical {name!r}."
            if labels is not None and tidy(series.iloc[int(missing.argmax())])
            else ""
        )
        raise refuse(missing, f"a value is missing. Fill it in, or pass --drop-missing to leave such rows out.{label}")
    return Column(name, values, labels, missing, suspect)


def _numbers_among_words(name: str, texts: list[str], codes: Array, first_word: str) -> str:
    """Why this column must not become categories unasked, if so."""
    if not np.array([bool(LIKE_A_NUMBER.match(text)) for text in texts])[codes].any():
        return ""
    if re.fullmatch(r"[+-]?\d{1,3}(,\d{3})+(\.\d*)?", first_word):
        return "pass --thousands , if its comma groups digits, or --decimal , if it is a decimal comma."
    if re.fullmatch(r"[+-]?\d{1,3}(\.\d{3})+,\d+", first_word):
        return "it has a decimal comma. Pass --decimal , --thousands ."
    if re.fullmatch(r"[+-]?\d*,\d+(e[+-]?\d+)?", first_word):
        return "it has a decimal comma. Pass --decimal ,"
    return (
        "it is not a plain number, in a column with numbers. "
        f"Mend the cell, leave the column out of --features, or pass --categorical {name!r}."
    )
