"""Seeded random tables read back exactly, however they were written, however long, and wherever a gap is."""

import csv

import numpy as np
import pandas as pd
import pytest

import gradparity as gp

LABELS = ["blue", "café", "red"]
HEADER = ["size", "count", "colour", "y"]
MARKS = [(".", None), (",", None), (".", ","), (",", "."), (",", " "), (".", "'")]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_rows(rng, n):
    """Three decimals look like a group of digits, and all seventeen digits show a careless parser."""
    size = (rng.normal(size=n) * 10.0 ** rng.integers(5)).round(pick(rng, [1, 3, 17]))
    count = rng.integers(-5000, 2_000_000, n)
    y = rng.integers(100, size=n) + 0.25
    return [
        [a, b, LABELS[i % 3], c]
        for i, (a, b, c) in enumerate(zip(size.tolist(), count.tolist(), y.tolist(), strict=True))
    ]


def with_a_gap(rng, rows, gap):
    """The rows with one more, which has a gap, and that one's position."""
    at = pick(rng, [0, len(rows), int(rng.integers(len(rows)))])
    row = list(rows[0])
    row[rng.integers(len(row))] = gap
    return [*rows[:at], row, *rows[at:]], at


def spelled(cell, decimal, thousands):
    if isinstance(cell, str):
        return cell
    return f"{cell:,}".translate({ord("."): decimal, ord(","): thousands})


def assert_holds(data, rows):
    assert data.features == ("size", "count", *(f"colour={label}" for label in LABELS))
    np.testing.assert_array_equal(data.X[:, :2], [row[:2] for row in rows])
    assert [LABELS[j] for j in data.X[:, 2:].argmax(axis=1)] == [row[2] for row in rows]
    assert data.y.tolist() == [row[3] for row in rows]


@pytest.mark.parametrize("seed", range(120))
def test_a_text_file(tmp_path, seed):
    rng = np.random.default_rng(seed)
    # The long ones pass the size at which pandas starts to read in pieces.
    rows = random_rows(rng, 140_000 if seed < 2 else pick(rng, [9, 40, 199, 200, 700]))
    sep = pick(rng, ",;\t|")
    decimal, thousands = MARKS[seed % len(MARKS)]
    options = {"thousands": thousands, "encoding": pick(rng, ["utf-8-sig", "utf-8", "cp1252", "utf-16"])}
    if sep != ";" or rng.random() < 0.5:
        options["decimal"] = decimal
    above = pick(rng, [[], [["A title"]], [["A title", "", "", ""], []], [["Two\nlines"], ["By", "me"]]])
    written, at = with_a_gap(rng, rows, pick(rng, ["", "NA", "n/a", "NaN", "?", " "]))
    declares_sep = rng.random() < 0.3

    path = tmp_path / "data.csv"
    with path.open("w", encoding=options["encoding"], newline="") as file:
        if declares_sep:
            file.write(f"sep={sep}\n")
        quoting = pick(rng, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(file, delimiter=sep, quoting=quoting, lineterminator=pick(rng, ["\n", "\r\n"]))
        writer.writerows([*above, HEADER])
        writer.writerows([spelled(cell, decimal, thousands) for cell in row] for row in written)

    assert_holds(gp.read_data(path, drop_missing=True, **options), rows)
    with pytest.raises(gp.InputError, match=rf"Row {declares_sep + len(above) + 2 + at}, .*--drop-missing"):
        gp.read_data(path, **options)


@pytest.mark.parametrize("seed", range(60))
def test_marks_that_are_not_given_are_never_guessed_wrong(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = random_rows(rng, pick(rng, [9, 300]))
    sep, (decimal, thousands) = pick(rng, ";\t"), MARKS[seed % len(MARKS)]
    lines = [sep.join(spelled(cell, decimal, thousands) for cell in row) for row in [HEADER, *rows]]
    (tmp_path / "data.csv").write_text("\n".join(lines), "utf-8")
    if thousands is None and (decimal == "." or sep == ";"):
        assert_holds(gp.read_data(tmp_path / "data.csv"), rows)
    else:
        with pytest.raises(gp.InputError, match=r"Row \d+, column .* has .*--(decimal|thousands)"):
            gp.read_data(tmp_path / "data.csv")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
@pytest.mark.parametrize("seed", range(12))
def test_stored_numbers_ignore_the_marks(tmp_path, seed, suffix):
    rng = np.random.default_rng(seed)
    rows = [[round(row[0], 3), *row[1:]] for row in random_rows(rng, pick(rng, [9, 250]))]  # a sheet has 16 digits
    decimal, thousands = MARKS[seed % len(MARKS)]
    written, at = with_a_gap(rng, rows, None)
    path = tmp_path / f"data.{suffix}"
    if suffix == "xlsx":
        typed = [spelled(cell, decimal, thousands) for cell in rows[4]]
        written[written.index(rows[4])] = typed
        pd.DataFrame(written, columns=HEADER).to_excel(path, index=False)
    else:
        pd.DataFrame(written, columns=HEADER, index=rng.permutation(len(written))).to_parquet(path)

    assert_holds(gp.read_data(path, decimal=decimal, thousands=thousands, drop_missing=True), rows)
    with pytest.raises(gp.InputError, match=rf"Row {at + 1 + (suffix == 'xlsx')}, .*--drop-missing"):
        gp.read_data(path, decimal=decimal, thousands=thousands)
