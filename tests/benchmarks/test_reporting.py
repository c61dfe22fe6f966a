"""A report tells a slowdown from noise, and ranks only what its intervals tell apart."""

import numpy as np
import pytest

from gradparity.benchmarks.cases.workloads import Contender, workloads
from gradparity.benchmarks.reporting import statistics, summary
from gradparity.benchmarks.reporting.results import Results
from tests.support.processes import bench
from tests.support.timings import fake_results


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
