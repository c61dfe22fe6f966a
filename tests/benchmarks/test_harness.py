"""The benchmark ranks only what is right, survives its workers, and keeps its results."""

import csv
import json

import pytest

from gradparity.benchmarks.reporting.results import Results
from tests.support.installed import require
from tests.support.processes import bench
from tests.support.timings import fake_results
from tests.support.tree import ROOT

SMALL = ("--quick", "--size=60x3x3", "--samples=3")


def test_bad_contenders_are_rows_and_the_rest_goes_on(tmp_path):
    planted = {
        "Wrong": "wrong",
        "Lazy": "wrong",
        "Killed": "crashed",
        "Stuck": "timeout",
        "Greedy": "memory",
        "Absent": "unavailable",
    }
    names = ",".join(f"planted:{name}" for name in planted)
    done = bench(
        tmp_path, *SMALL, f"--backends={names},numpy", "--timeout=8", "--memory=0.5", "--json", "--output=out.json"
    )
    assert done.returncode == 1, done.stderr
    *bad, good = json.loads(done.stdout)["cells"]
    assert [cell["status"] for cell in bad] == list(planted.values())
    assert all(cell["rank"] is None and not cell["samples_s"] and cell["message"] for cell in bad)
    assert (good["rank"], good["validated"], len(good["samples_s"])) == (1, True, 3)
    assert Results.load(tmp_path / "out.json").cells[-1]["samples_s"] == good["samples_s"]


def test_results_are_kept_resumed_and_exported(tmp_path):
    words = (*SMALL, "--backends=numpy", "--output=out.json")
    assert bench(tmp_path, *words).returncode == 0
    first = (tmp_path / "out.json").read_text()
    assert "--overwrite" in bench(tmp_path, *words).stderr
    assert (tmp_path / "out.json").read_text() == first
    done = bench(tmp_path, *words, "--resume", "--peers", "--csv=out.csv")
    assert "numpy eager / its hand-written loop" in done.stdout
    kept, added = Results.load(tmp_path / "out.json").cells
    assert kept == json.loads(first)["cells"][0]
    assert (added["peer"], added["validated"]) == (True, True)
    assert len(list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))) == 2


@pytest.mark.parametrize(("limit", "status"), [("--timeout=0.001", "timeout"), ("--memory=0.001", "memory")])
def test_resuming_tries_again_what_gave_no_result(tmp_path, limit, status):
    words = (*SMALL, "--backends=numpy", "--output=out.json")
    bench(tmp_path, *words, limit)
    assert [cell["status"] for cell in Results.load(tmp_path / "out.json").cells] == [status]
    assert bench(tmp_path, *words, "--resume").returncode == 0
    (cell,) = Results.load(tmp_path / "out.json").cells
    assert (cell["status"], len(cell["samples_s"])) == ("ok", 3)
    assert "message" not in cell


def test_resuming_keeps_a_wrong_result(tmp_path):
    results = fake_results(tmp_path, {"a": 1e-3})
    results.cells[0] |= {"validated": False, "status": "wrong"}
    assert results.has(results.cells[0]["workload"], None, "a", "eager", False)


def test_a_users_loss_and_a_branch_that_is_not_compiled(tmp_path):
    require("jax")
    (tmp_path / "forked.py").write_text(
        "import numpy as np\nw = np.ones(3)\ndef loss(w): return w @ w if w[0] > 0 else 0.0\ndef grad(w): return w"
    )
    for file, expected in (
        (ROOT / "examples/gradients/small_network.py", ["ok", "ok", "ok"]),
        ("forked.py", ["ok", "unavailable", "wrong"]),
    ):
        done = bench(tmp_path, file, "--quick", "--samples=3", "--backends=jax", "--json")
        cells = json.loads(done.stdout)["cells"]
        assert [cell["status"] for cell in cells] == expected, cells
    assert "branches on the parameters (forked.py:3)" in cells[1]["message"]
