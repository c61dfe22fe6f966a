"""The benchmark ranks only what is right, survives its workers, and keeps its results."""

import csv
import json
from types import SimpleNamespace

import pytest

from gradparity.benchmarks.harness import policy, process
from gradparity.benchmarks.reporting import tables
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


def test_every_derivative_of_a_users_file_and_its_fit(tmp_path):
    require("jax")
    source = (ROOT / "examples/gradients/small_network.py").read_text().replace("500", "12")
    (tmp_path / "mine.py").write_text(f"import sizes\n{source}")
    (tmp_path / "sizes.py").write_text("ROWS = 12\n")
    words = "mine.py --quick --samples=3 --backends=jax --modes=compiled --output=out.json --html=page.html"
    done = bench(tmp_path, *words.split())
    assert done.returncode == 0, done.stdout + done.stderr
    results = Results.load(tmp_path / "out.json")
    assert [(cell["derivative"], cell["backend"], cell["status"]) for cell in results.cells] == [
        ("gradient", "jax", "ok"),
        ("gradient", "yours", "ok"),
        *((derivative, "jax", "ok") for derivative in ("jvp", "hvp", "per-example")),
        (None, "jax", "ok"),
        (None, "yours", "ok"),
    ]
    assert [cell["warm_start"] for cell in results.cells] == [False, False, True, True, True, False, False]
    gradient, *_, fit = results.cells[1:]
    assert min(fit["samples_s"]) > 10 * min(gradient["samples_s"])  # 100 steps are not one call
    assert results.sources == {"mine.py": f"import sizes\n{source}", "sizes.py": "ROWS = 12\n"}
    for shown in (done.stdout, (tmp_path / "page.html").read_text("utf-8")):
        assert "per-example: jax compiled, at" in shown
        assert "with 75% intervals" in shown


def test_a_branch_is_not_compiled_and_a_wrong_gradient_is_not_timed(tmp_path):
    require("jax")
    (tmp_path / "forked.py").write_text(
        "import numpy as np\nw = np.ones(3)\ndef loss(w): return w @ w if w[0] > 0 else 0.0\ndef grad(w): return w"
    )
    words = "forked.py --quick --samples=3 --backends=jax --derivative=gradient --no-fit --json"
    done = bench(tmp_path, *words.split())
    cells = json.loads(done.stdout)["cells"]
    assert [cell["status"] for cell in cells] == ["ok", "unavailable", "wrong"], cells
    assert "branches on the parameters (forked.py:3)" in cells[1]["message"]


def test_a_file_with_other_data_each_time_is_refused(tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import numpy as np\nw = np.random.default_rng().random(3)\ndef loss(w): return w @ w"
    )
    done = bench(tmp_path, "noisy.py")
    assert (done.returncode, "Seed its random generator" in done.stderr) == (2, True)


def test_what_is_not_controlled_is_said(tmp_path, monkeypatch):
    settings = policy.settings(False, "cpu", None, None, 1, None)
    for platform, count in (("linux", 0), ("darwin", 3), ("win32", 3)):
        monkeypatch.setattr(process, "sys", SimpleNamespace(platform=platform))
        assert len(process.uncontrolled(settings)) == count
    results = fake_results(tmp_path, {"a": 1})
    results.machine["uncontrolled"] = process.uncontrolled(settings)
    results.cells[0]["device"] = "Some Card"
    assert tables.remarks(results)[-1].startswith("Not controlled: workers are not pinned")
    assert "(Some Card)" in tables.setting(results)


def test_the_mixture_compiles_rightly_at_its_full_size(tmp_path):
    """jaxlib 0.10.2 gives a wrong jvp, or crashes, if the rows are whitened by einsum("kij,nkj->nki")."""
    require("jax")
    words = "gmm --quick --samples=3 --backends=jax --modes=compiled --derivative=jvp --no-fit"
    done = bench(tmp_path, *words.split())
    assert done.returncode == 0, done.stdout
