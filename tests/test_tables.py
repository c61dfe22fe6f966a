"""A table reads the same however it was saved, or is refused with the place and the remedy."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import cli

import gradparity as gp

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
        (COMMAS, r"Row 2, column 'length' has '1,5'.*--decimal ,", {"decimal": ","}),
        (CLEAN.replace("1300", '"1,300"'), r"Row 4, column 'weight'.*--thousands ,", {"thousands": ","}),
        ("My survey\n\n" + CLEAN, r"Row 1 .*title.*--skip-rows 2", {"skip_rows": 2}),
        ("My survey,,,\n" + CLEAN, "--skip-rows 1", {"skip_rows": 1}),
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


def test_a_stray_word_far_down_a_large_file(tmp_path):
    with pytest.raises(gp.InputError, match="Row 300002, column 'b' has 'oops'"):
        read(tmp_path, "a,b\n" + "1.5,2\n" * 300_000 + "1.5,oops\n")


def test_other_formats(tmp_path):
    frame = pd.DataFrame(line.split(",") for line in CLEAN.splitlines()[1:]).astype({0: float, 1: int})
    frame.columns = ["length", "weight", "colour", "kind"]
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=1, startcol=1)
    frame.astype({"colour": "category"}).set_index("length").to_parquet(tmp_path / "a.parquet")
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
