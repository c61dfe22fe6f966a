"""A table reads the same however it was saved, or is refused with the place and the remedy."""

import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gradparity as gp
from tests.support.processes import cli

CLEAN = """length,weight,colour,kind
1.5,10,red,café
2.5,20,blue,tea
3.5,1300,red,café
4.5,40,blue,tea
5.5,50,red,milk
6.5,60,blue,milk
"""
X = [[1.5, 10, 0, 1], [2.5, 20, 1, 0], [3.5, 1300, 0, 1], [4.5, 40, 1, 0], [5.5, 50, 0, 1], [6.5, 60, 1, 0]]
Y = ["café", "tea", "café", "tea", "milk", "milk"]
COMMAS = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, **options):
    (tmp_path / "data.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return gp.read_data(tmp_path / "data.csv", **options)


def assert_clean(data):
    assert (data.X.tolist(), data.y.tolist(), data.model) == (X, Y, "softmax")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", sep) for sep in (";", "\t", "|", " ", " , ")),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.strip(),
        "# " + CLEAN.replace(",", " "),
        "\n\n" + CLEAN.replace("tea\n", "tea\n\n,,,\n  \n") + "\n\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("kind", " KIND ").replace("red", " Red\xa0", 1).replace("café", "CAFE\u0301", 1),
        re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
        CLEAN.partition("\n")[2],
        "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_the_same_table(tmp_path, content):
    assert_clean(read(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (COMMAS.replace(";", "\t"), r"Row 2, column 'length' has '1,5'.*--decimal ,", {"decimal": ","}),
        (COMMAS.replace("1300", "1.300"), r"Row 4, column 'weight' has '1.300'.*--thousands \.", {"thousands": "."}),
        (COMMAS.replace("1300", "1\xa0300"), r'Row 4, column .weight.*--thousands " "', {"thousands": " "}),
        (COMMAS.replace("4,5", "4.5"), r"Row 5, column 'length' has '4.5'.*row 2 has '1,5'", None),
        ("a;y\n1,234;2\n2,345;3\n", "Row 2.*--thousands , to read it as 1234, or --decimal , .* 1.234", None),
        (CLEAN.replace("1300", '"1,300"'), r"Row 4, column 'weight'.*--thousands ,", {"thousands": ","}),
        ("My survey\n\n" + CLEAN.partition("\n")[2], r"Row 1 .*title.*--skip-rows 2", {"skip_rows": 2}),
        ('"My\nlong\nsurvey"\n' + CLEAN, r"Row 1 .*title.*--skip-rows 1", {"skip_rows": 1}),
        ("One, two, three, four\n" + CLEAN, "Row 2, column 'One' has 'length'.*--skip-rows 1", {"skip_rows": 1}),
        (CLEAN + "7.5,70,#REF!,tea\n", r"Row 8, column 'colour' has '#REF!'", {"drop_missing": True}),
        (CLEAN.replace(",", " ") + "7.5 red tea\n", "Row 8 has fewer cells", {"drop_missing": True}),
        (CLEAN.replace("40", "true"), "Row 5, column 'weight' has 'true'", None),
        (CLEAN.replace("50,red", "50,7"), "Row 6, column 'colour' has '7'.*column of words.*--categorical", None),
        (re.sub("red|blue", "", CLEAN), "column 'colour' is empty.*no values.*--features", None),
        *((CLEAN.replace("40", text), f"Row 5, column 'weight' has '{text}'", None) for text in ("10²", "1½", "④")),
        (CLEAN.encode("cp1252"), "Row 2 .*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (CLEAN + "\n7.5,,red,tea\n", r"Row 9, column 'weight' is empty.*--drop-missing", {"drop_missing": True}),
        (CLEAN + "7.5,70,N/A,tea\n", r"Row 8, column 'colour' has 'N/A'", {"drop_missing": True}),
        (CLEAN.replace("weight", "2024"), "--header or --no-header", {"header": True}),
        (CLEAN.replace("40", "forty"), r"Row 5, column 'weight' has 'forty'.*--categorical", None),
        (CLEAN.replace("0,", "0%,"), r"Row 2, column 'weight' has '10%'", None),
        (CLEAN.replace("40", "inf"), "Row 5.*finite", None),
        (CLEAN.replace("40", "4,0"), "Row 5 has 5 cells", None),
        (CLEAN.replace("weight", "Length"), "Two columns", None),
        (CLEAN.replace("tea", '"tea', 1), "quotation mark", None),
        ("country,2019,2020\nfr,1.5,2.5\nde,2.5,3.5\nit,1.1,1.9\n", "--header or --no-header", None),
        (re.sub(r"\n(\d)", r"\nUSD \1", CLEAN), "Row 2, column 'length' has 'USD 1.5'", None),
        ("code,y\n" + "".join(f"no {i},{i}.5\n" for i in range(30)), "30 different texts with digits", None),
        (CLEAN.replace("10,red", '10,"red').replace("1300,red", '1300,red"'), "Row 2.*quotation mark", None),
        ("# 1 2\n3 4\n5 6\n7 8\n", "Row 1 has 3 cells", None),
        ("", "no rows", None),
        ("a,b\n", "no rows", None),
    ],
)
def test_refused_with_a_remedy_that_works(tmp_path, content, message, remedy):
    with pytest.raises(gp.InputError, match=message):
        read(tmp_path, content)
    if remedy:
        data = read(tmp_path, content, **remedy)
        assert_clean(data)
        assert any("Left out" in note for note in data.notes) == ("drop_missing" in remedy)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (COMMAS, "decimal comma, since row 2 has '1,5'"),
        (COMMAS.partition("\n")[2], "decimal comma, since row 1 has '1,5'"),
        ("My survey\n\n" + CLEAN, "header is row 3. The title above it ('My survey')"),
        ("My survey,,,\n" + CLEAN, "header is row 2"),
        ("2024\n" + CLEAN, "header is row 2"),
        ('"My\nsurvey"\n' + CLEAN, "header is row 2"),
        ("Survey, part 1\nBy;me;today\n" + COMMAS, "header is row 3"),
        ("# a line of notes\n" * 12 + CLEAN, "header is row 13"),
        ("sep=;\n" + COMMAS, "Row 1 ('sep=;') names the separator"),
        ("\ufeffsep=:\r\n" + CLEAN.replace(",", ":"), "names the separator"),
        ('"sep=,"\nMy survey\n' + CLEAN, "header is row 3"),
        (CLEAN.replace("red", "RED", 1), "letter case were merged: 'RED' and 'red'"),
        (CLEAN.replace("tea", "Tea", 1), "In kind, labels that differ only in letter case"),
    ],
)
def test_what_is_beyond_doubt_is_read_with_a_note(tmp_path, content, note):
    data = read(tmp_path, content)
    assert_clean(data)
    assert note in " ".join(data.notes)


def test_decimal_commas_in_a_long_file_with_one_gap(tmp_path):
    content = "x;y\n" + "1,234;0,5\n2,345;1,5\n" * 150_000 + "NA;0,5\n"
    for marks in ({}, {"decimal": ",", "thousands": "."}):
        data = read(tmp_path, content, drop_missing=True, **marks)
        assert data.X[:, 0].tolist() == [1.234, 2.345] * 150_000


def test_the_marks_that_are_given_are_obeyed(tmp_path):
    content = "a;y\n1.234;2\n987;3\n3.456;1\n"
    assert read(tmp_path, content).X[:, 0].tolist() == [1.234, 987, 3.456]
    assert read(tmp_path, content, thousands=".").X[:, 0].tolist() == [1234, 987, 3456]
    assert read(tmp_path, content.replace(".", "·"), decimal="·").X[:, 0].tolist() == [1.234, 987, 3.456]
    for text, marks, message in (
        (content, {"decimal": ".", "thousands": "."}, "must differ"),
        (content, {"decimal": ","}, "Row 2, column 'a' has '1.234'"),
        (content.replace("3.456", "0.456"), {"thousands": "."}, "Row 4, column 'a' has '0.456'"),
        (COMMAS, {"decimal": "."}, "Row 2, column 'length' has '1,5'"),
    ):
        with pytest.raises(gp.InputError, match=message):
            read(tmp_path, text, **marks)


def test_superscripts_are_not_digits(tmp_path):
    with pytest.raises(gp.InputError, match="Row 2, column 'a' has '10²'"):
        read(tmp_path, "a,y\n10²,2.5\n10³,3.5\n10⁴,1.5\n")
    data = read(tmp_path, "x2,x²,y\n\uff11\uff12,\u22124,2.5\n3,\u0669,3.5\n")
    assert (data.features, data.X.tolist()) == (("x2", "x²"), [[12, -4], [3, 9]])


def test_letter_case_that_is_all_the_difference(tmp_path):
    content = "g,x,y\n" + "AA,1,1.5\nAa,2,2.5\naa,3,3.5\n" * 4 + "bb,,4.5\n"
    for options in ({}, {"target": "g"}, {"categorical": "g"}):
        with pytest.raises(gp.InputError, match=r"Row 3, column 'g' has 'Aa'.*--keep-case"):
            read(tmp_path, content, drop_missing=True, **options)
    data = read(tmp_path, content, drop_missing=True, keep_case=True)
    assert data.features == ("g=AA", "g=Aa", "g=aa", "x")
    assert data.X[:3].tolist() == [[1, 0, 0, 1], [0, 1, 0, 2], [0, 0, 1, 3]]
    done = cli("compare", tmp_path / "data.csv", "--drop-missing", "--keep-case", "--backends=numpy")
    assert "(g=AA, g=Aa, g=aa and x)" in done.stderr


def test_a_label_with_a_stray_period_is_pointed_out(tmp_path):
    data = read(tmp_path, CLEAN.replace("tea", "tea.", 1))
    assert "In kind, 'tea.' and 'tea' were kept as two labels." in data.notes


def test_codes_keep_their_spelling(tmp_path):
    data = read(tmp_path, "code,y\n250.1,.5\n250.10,1.5\n007,2.5\n7,.1\n", categorical="code")
    assert data.features == ("code=007", "code=250.1", "code=250.10", "code=7")
    assert data.X.argmax(axis=1).tolist() == [1, 2, 0, 3]


@pytest.mark.parametrize("skip_rows", [0, 1, 2])
def test_rows_are_counted_as_a_spreadsheet_counts_them(tmp_path, skip_rows):
    content = '"Title\nof table"\na,c,y\n1,2,.5\n3,4,1.5\n5,7,2.5\n8,9,3.5\n'
    assert read(tmp_path, content, skip_rows=skip_rows).X.tolist() == [[1, 2], [3, 4], [5, 7], [8, 9]]
    with pytest.raises(gp.InputError, match="Row 307 has 4 cells"):
        read(tmp_path, content + "1,2,3\n" * 300 + "1,2,3,4\n", skip_rows=skip_rows)


def test_a_separator_inside_most_labels_is_not_the_files(tmp_path):
    data = read(tmp_path, CLEAN.replace("red", "red|pink").replace("blue", "blue|grey"))
    assert_clean(data)


def test_a_workbook_keeps_its_numbers_whatever_the_marks(tmp_path):
    path = tmp_path / "a.xlsx"
    pd.DataFrame({"x": [1.234, 2.345, "1.500,25", 3.0], "y": [0.5, 1.5, 2.5, 0.1]}).to_excel(path, index=False)
    assert gp.read_data(path, decimal=",", thousands=".").X[:, 0].tolist() == [1.234, 2.345, 1500.25, 3.0]
    pd.DataFrame({"x": [1.5, "#DIV/0!", 3.0], "y": [0.5, 1.5, 2.5]}).to_excel(path, index=False)
    with pytest.raises(gp.InputError, match="Row 3, column 'x' has '#DIV/0!'"):
        gp.read_data(path)


def test_only_a_second_table_needs_a_sheet_to_be_named(tmp_path):
    path, table = tmp_path / "a.xlsx", pd.DataFrame({"x": [1, 2], "y": [0.5, 1.5]})
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Made up", "for a test"]}).to_excel(book, sheet_name="Read me", index=False)
        table.to_excel(book, sheet_name="Data", index=False)
    data = gp.read_data(path)
    assert (data.X.tolist(), data.notes) == ([[1], [2]], ("The sheet 'Data' was read, since no other holds a table.",))
    with pd.ExcelWriter(path, mode="a") as book:
        (2 * table).to_excel(book, sheet_name="More", index=False)
    with pytest.raises(gp.InputError, match="--sheet with one of: Data, More"):
        gp.read_data(path)
    assert gp.read_data(path, sheet="More").X.tolist() == [[2], [4]]


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", "string", "int64[pyarrow]", "category"])
def test_a_nullable_parquet_column(tmp_path, dtype):
    x = pd.Series([1, None, 0, 1], dtype="Int64").astype(dtype)
    pd.DataFrame({"x": x, "y": [0.5, 1.5, 2.5, 0.1]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(gp.InputError, match=r"Row 2, column 'x' is empty.*--drop-missing"):
        gp.read_data(tmp_path / "a.parquet")
    data = gp.read_data(tmp_path / "a.parquet", drop_missing=True)
    assert (data.X[:, -1].tolist(), data.y.tolist()) == ([1, 0, 1], [0.5, 2.5, 0.1])


@pytest.mark.parametrize("codes", [[10, 20, 30], ["007", "7", "na"], [0.5, 1.5, 2.5]])
def test_a_parquet_category_stays_one(tmp_path, codes):
    pd.DataFrame({"c": pd.Categorical(codes * 2), "y": np.arange(6) / 4}).to_parquet(tmp_path / "a.parquet")
    data = gp.read_data(tmp_path / "a.parquet")
    assert (data.features, data.X.tolist()) == (tuple(f"c={code}" for code in codes), np.eye(3).tolist() * 2)
    assert gp.read_data(tmp_path / "a.parquet", target="c").model == "softmax"
    without_pandas = pa.table({"c": pa.array(codes * 2).dictionary_encode(), "y": np.arange(6) / 4})
    pq.write_table(without_pandas, tmp_path / "b.parquet")
    assert gp.read_data(tmp_path / "b.parquet").features == data.features


@pytest.mark.parametrize("index", [["id"], ["id", "site"]])
def test_a_parquet_index_is_no_feature_unless_it_is_named(tmp_path, index):
    frame = pd.DataFrame({"id": [7, 3, 9], "site": list("aba"), "x": [1, 2, 3], "y": [0.5, 1.5, 2.5]})
    frame.set_index(index)[["x", "y"]].to_parquet(tmp_path / "a.parquet")
    data = gp.read_data(tmp_path / "a.parquet")
    assert (data.features, data.target) == (("x",), "y")
    assert data.notes[0].startswith("The index (id")
    assert gp.read_data(tmp_path / "a.parquet", features=["id", "x"]).X.tolist() == [[7, 1], [3, 2], [9, 3]]


def test_a_stray_word_far_down_a_large_file(tmp_path):
    with pytest.raises(gp.InputError, match="Row 300002, column 'b' has 'oops'"):
        read(tmp_path, "a,b\n" + "1.5,2\n" * 300_000 + "1.5,oops\n")


def test_other_formats(tmp_path):
    frame = pd.DataFrame(line.split(",") for line in CLEAN.splitlines()[1:]).astype({0: float, 1: int})
    frame.columns = ["length", "weight", "colour", "kind"]
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=1, startcol=1)
    frame.astype({"colour": "category"}).to_parquet(tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", y=Y, X=X)
    for suffix in ("xlsx", "parquet", "npz"):
        assert_clean(gp.read_data(tmp_path / f"a.{suffix}"))
        (tmp_path / f"bad.{suffix}").write_text(CLEAN)
        with pytest.raises(gp.InputError, match="cannot be read"):
            gp.read_data(tmp_path / f"bad.{suffix}")
    frame.assign(weight=[[1, 2]] * 6).to_parquet(tmp_path / "lists.parquet")
    with pytest.raises(gp.InputError, match="'weight' is neither a number nor text"):
        gp.read_data(tmp_path / "lists.parquet")
    np.savez(tmp_path / "pickled.npz", X=np.array([{}, {}]), y=[0, 1])
    with pytest.raises(gp.InputError, match="pickled"):
        gp.read_data(tmp_path / "pickled.npz")


def test_choosing_columns(tmp_path):
    data = read(tmp_path, CLEAN.replace("milk", ""), target=" Length", features=["WEIGHT"], categorical="weight")
    assert (data.model, data.target, data.X.shape, data.features[0]) == ("linear", "length", (6, 6), "weight=10")
    with pytest.raises(gp.InputError, match="Did you mean 'colour'"):
        read(tmp_path, CLEAN, target="color")


def test_an_id_column_is_refused_with_its_size(tmp_path):
    (tmp_path / "ids.csv").write_text("id,x\n" + "".join(f"user{i},{i % 9}.5\n" for i in range(300_000)))
    for option in ("--target=id", "--target=x"):
        done = cli("compare", tmp_path / "ids.csv", option, "--header")
        assert done.returncode == 2
        assert re.search(r"would need about [\d,]+ GB", done.stderr)


def test_the_commands_say_what_they_read(tmp_path):
    (tmp_path / "data.csv").write_text(CLEAN.replace("colour", "[red]\x1b"), "utf-8")
    said = (
        r"Read data.csv: 6 rows, 4 features (length, weight, [red]\x1b=blue and [red]\x1b=red), target kind, 3 classes"
    )
    for words in (["compare", "--json"], ["explain"], ["bench", "--quick", "--samples=3"]):
        done = cli(words[0], "data.csv", *words[1:], "--backends=numpy", cwd=tmp_path)
        assert said in done.stderr
        assert done.returncode == (3 if "compare" in words else 0)
        if "compare" in words:
            assert json.loads(done.stdout)["comparisons"][0]["classes"] == ["café", "milk", "tea"]
