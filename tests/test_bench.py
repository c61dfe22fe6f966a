"""The benchmark ranks only what is right, survives its workers, and tells a slowdown from noise."""

import csv
import json
import os

import numpy as np
import pytest
from helpers import ROOT, cli, python, require

from gradparity.benchmarks.cases.workloads import Contender, Workload, workloads
from gradparity.benchmarks.reporting import statistics, summary
from gradparity.benchmarks.reporting.results import Results

SMALL = ("--quick", "--size=60x3x3", "--samples=3")


def bench(tmp_path, *words):
    folders = [str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return cli("bench", *words, cwd=tmp_path, env={**os.environ, "PYTHONPATH": os.pathsep.join(folders)})


def fake_results(tmp_path, seconds, seed=0, name="fake.json"):
    """Samples with 3% noise, in processes that differ by 3% among themselves."""
    rng, cells = np.random.default_rng(seed), []
    for backend, time in seconds.items():
        samples = (time * rng.lognormal(0, 0.015) * rng.lognormal(0, 0.03, 9)).tolist()
        cell = {**Workload("softmax", 100, 4, 3).to_dict(), **vars(Contender(backend, "eager"))}
        cells.append(cell | {"status": "ok", "validated": True, "step_samples_s": samples, "samples_s": samples})
    results = Results(tmp_path / name, {"cpu": "some"}, cells)
    results.save()
    return results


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


@pytest.mark.parametrize("model", ["linear", "logistic", "softmax"])
def test_the_hand_written_loops_are_right(model):
    require("jax", "torch", "tensorflow")
    code = f"""
import numpy as np, gradparity as gp
from gradparity.benchmarks.cases import workloads
from gradparity.benchmarks.harness import jobs
from gradparity.testing import assert_close
for batch in (None, 10):
    (work,) = workloads.workloads([(40, 3, 3)], ["{model}"], ["float64"], batch)
    problem = work.problem()
    expected = gp.get_trainer("numpy", problem).fit(work.optimizer(problem), 5, batch_size=batch).params
    for c in workloads.contenders(None, None, peers=True):
        if c.peer and (c.backend, c.mode) != ("torch", "compiled"):
            job = jobs.TrainingJob(c, work, "cpu", problem, work.optimizer(problem))
            job.first_call()
            assert_close(job.fit(job.optimizer, 5, batch_size=batch).params, expected, 1e-12)
            print(c.backend)
"""
    done = python("-c", code)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == {"numpy", "torch", "jax", "tensorflow", "keras"}


@pytest.mark.parametrize("seed", range(30))
def test_a_slowdown_of_30_percent_is_flagged_and_a_rerun_is_not(tmp_path, seed):
    before = fake_results(tmp_path, {"a": 1e-3, "b": 5e-3}, seed)
    after = fake_results(tmp_path, {"a": 1e-3, "b": 1.3 * 5e-3}, seed + 100)
    assert [change.verdict for change in summary.changes(before, after)] == ["same", "regression"]


def test_the_exit_status_of_a_comparison(tmp_path):
    fake_results(tmp_path, {"a": 1e-3}, name="before.json")
    for seconds, status in (({"a": 1e-3}, 0), ({"a": 1.3e-3}, 1), ({"b": 1e-3}, 3)):
        fake_results(tmp_path, seconds, 1, "after.json")
        assert bench(tmp_path, "--compare", "before.json", "after.json").returncode == status
    for text in (
        "{",
        "[]",
        '{"format_version": 2, "machine": {}, "cells": []}',
        '{"format_version": 1, "machine": {}, "cells": [{}]}',
    ):
        (tmp_path / "after.json").write_text(text)
        assert bench(tmp_path, "--compare", "before.json", "after.json").returncode == 2


def test_a_backend_that_stops_being_right_is_a_regression(tmp_path):
    before, after = (fake_results(tmp_path, {"a": 1e-3}) for _ in range(2))
    after.cells[0] |= {"validated": False, "status": "wrong"}
    assert summary.changes(before, after)[0].verdict == "regression"
    assert summary.tables(after).popitem()[1][0].rank is None


def test_overlapping_intervals_tie(tmp_path):
    (rows,) = summary.tables(fake_results(tmp_path, {"a": 1, "b": 1.001, "=c": 2})).values()
    assert [(row.rank, row.tied) for row in rows] == [(1, True), (1, True), (3, False)]
    assert ",'=c," in summary.as_csv(fake_results(tmp_path, {"=c": 2}))


@pytest.mark.parametrize("n", [6, 9, 30])
def test_the_interval_covers_the_true_median(n):
    found = map(statistics.estimate, np.random.default_rng(n).lognormal(size=(2000, n)).tolist())
    assert 0.94 < np.mean([e.low <= 1 <= e.high for e in found]) < 0.99


def test_a_sweep_shows_its_crossover_and_compiling_its_break_even(tmp_path):
    cells = []
    for work in workloads([(10_000, 20, 5)], ["softmax"], ["float64"], None, ["rows"]):
        for mode, step, first in (("eager", 1e-6 * work.rows, 1), ("fused", 0.1 + 5e-7 * work.rows / 4, 10)):
            cell = {**work.to_dict(), **vars(Contender("jax", mode)), "status": "ok", "validated": True}
            cells.append(cell | {"step_samples_s": [step], "first_call_cold_s": first})
    results = Results(tmp_path / "none", {}, cells)
    assert list(summary.crossovers(results)) == [
        "Over rows (softmax, float64): jax fused overtakes jax eager by 200,000."
    ]
    assert [rows[0].break_even for rows in summary.tables(results).values()][-1] == 6  # 9 s at 1.65 s a step
