"""pandas reads the plain columns of a text file. What it makes of a cell is what the reader's own rules make of it."""

import numpy as np
import pytest

import gradparity as gp

ABOVE = 300  # more rows than the reader samples
HARD = ["9007199254740993", "-9223372036854775808", "18446744073709551617", "2.2250738585072011e-308", "4.9e-324"]
HARD += ["0.30000000000000004", "0." + "0" * 30 + "1", "1e23", "+.5", "5.", "007"]


def read(tmp_path, rows, **options):
    (tmp_path / "data.csv").write_text("\n".join(["x;y", *rows, ""]), "utf-8")
    return gp.read_data(tmp_path / "data.csv", **options)


@pytest.mark.parametrize("neighbour", ["1", "1.5", "", "NA", "n/A", "\u22121"])
@pytest.mark.parametrize("decimal", ".,")
def test_a_value_is_correctly_rounded_whatever_is_beside_it(tmp_path, neighbour, decimal):
    for text in HARD:
        rows = [f"{cell};3".replace(".", decimal) for cell in ["1"] * ABOVE + [text, neighbour]]
        assert read(tmp_path, rows, decimal=decimal, drop_missing=True).X[ABOVE, 0] == float(text)


@pytest.mark.parametrize("text", ["1e", "1e 5", "1d5", "0x10", "1_0", "nan", "True", "1e999", "-Infinity", "1.2.3"])
def test_what_is_no_number_is_refused_in_its_own_spelling(tmp_path, text):
    with pytest.raises(gp.InputError, match=f"Row {ABOVE + 2}, column 'x' has '{text}'"):
        read(tmp_path, ["2.5;3"] * ABOVE + [f"{text};3"])


def test_a_stretch_of_words_as_long_as_pandas_reads_at_once(tmp_path):
    with pytest.raises(gp.InputError, match=f"Row {2**18 + 2}, column 'x' has 'True'"):
        read(tmp_path, ["2;3"] * 2**18 + ["True;3"] * 2**18)


def test_a_decimal_comma_far_down_holds_for_every_column(tmp_path):
    with pytest.raises(gp.InputError, match=rf"Row 2, column 'x' has '1.234'.*row {ABOVE + 2} has '0,5'"):
        read(tmp_path, ["1.234;3"] * ABOVE + ["1.234;0,5"])


def test_a_decimal_comma_among_labels_holds_for_none(tmp_path):
    with pytest.raises(gp.InputError, match="Row 2, column 'y' has '1,234'"):
        read(tmp_path, ["0,5;1,234", "1,5;2,345"], categorical="x")


def test_a_row_of_gap_words_is_counted_and_a_blank_one_is_not(tmp_path):
    data = read(tmp_path, ["1;2", "", "NA;NA", "3;4", ";", "5;NA"], drop_missing=True)
    np.testing.assert_array_equal(data.X, [[1], [3]])
    assert data.notes == ("Left out for missing values: 2 of the rows, from row 4 on.",)


def test_a_zero_byte_far_down_does_not_cut_a_number_short(tmp_path):
    with pytest.raises(gp.InputError, match=f"Row {ABOVE + 2} holds zero bytes"):
        read(tmp_path, ["12;3"] * ABOVE + ["1\x002;3"])
