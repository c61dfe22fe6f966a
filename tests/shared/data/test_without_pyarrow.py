"""Only Parquet needs pyarrow. pandas looks for it once, on import, so it is hidden in a process of its own."""

import subprocess
import sys

import numpy as np
import pandas as pd

SCRIPT = """
import sys
class Hide:
    def find_spec(self, name, path, target=None):
        if name == "pyarrow":
            raise ModuleNotFoundError(name)
if sys.argv[1] == "hidden":
    sys.meta_path.insert(0, Hide())
import gradparity as gp
for path in sys.argv[2:]:
    try:
        data = gp.read_data(path)
        print(ascii((data.X.tolist(), data.y.tolist(), data.features, data.notes)))
    except gp.InputError as error:
        print(ascii(error))
"""


def outcomes(pyarrow, *paths):
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", SCRIPT, pyarrow, *paths], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_other_formats_read_the_same(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5, 4.5], "colour": ["red", "Red", "blue", "blue"], "y": [1, 2, 3, 4]})
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    frame.to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    np.savez(tmp_path / "a.npz", **frame.to_dict("list"))
    frame.assign(x=[1.5, "NA", 3.5, 4.5]).to_csv(tmp_path / "gap.csv", index=False)
    paths = sorted(tmp_path.iterdir())

    *tables, refusal = outcomes("hidden", *paths)
    assert [*tables, refusal] == outcomes("as installed", *paths)
    assert [table.startswith("([[1.5, 0.0, 1.0], [2.5, 0.0, 1.0], [3.5, 1.0, 0.0]") for table in tables] == [True] * 4
    assert "Row 3, column 'x' has 'NA'" in refusal


def test_parquet_says_what_to_install(tmp_path):
    (tmp_path / "a.parquet").touch()
    (refusal,) = outcomes("hidden", tmp_path / "a.parquet")
    assert 'a.parquet: Parquet needs pyarrow: run pip install ".[parquet]"' in refusal
