"""A report tells a slowdown from noise, and ranks only what its intervals tell apart."""

import json
from pathlib import Path

import numpy as np
import pytest

from gradparity.benchmarks.cases.workloads import Contender, Workload, workloads
from gradparity.benchmarks.reporting import advice, statistics, summary, sweeps, tables
from gradparity.benchmarks.reporting.results import Results
from gradparity.cli import bench_tables
from gradparity.shared.errors import InputError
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
        '{"format_version": 3, "machine": {}, "cells": []}',
        '{"format_version": 1, "machine": {}, "cells": [{}]}',
    ):
        (tmp_path / "after.json").write_text(text)
        assert bench(tmp_path, "--compare", "before.json", "after.json").returncode == 2


def test_a_backend_that_stops_being_right_is_a_regression(tmp_path):
    before, after = (fake_results(tmp_path, {"a": 1e-3}) for _ in range(2))
    after.cells[0] |= {"validated": False, "status": "wrong"}
    assert summary.changes(before, after)[0].verdict == "regression"
    assert summary.tables(after).popitem()[1][0].rank is None


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [(["unavailable"], 2), (["unavailable", "ok"], 0), (["failed"], 3), (["crashed", "ok"], 3), (["timeout"], 3)],
)
def test_a_backend_that_was_named_must_give_a_result(tmp_path, statuses, expected):
    results = fake_results(tmp_path, {"a": 1e-3})
    good = results.cells[0] | {"first_call_cold_s": 0}
    for mode, status in zip(("eager", "fused"), statuses, strict=False):
        results.cells.append(good | {"backend": "b", "mode": mode, "status": status})
    assert bench_tables.show(results, as_json=True, named=["a", "b"]) == expected
    assert bench_tables.show(results, as_json=True) == 0


def test_overlapping_intervals_tie(tmp_path):
    (rows,) = summary.tables(fake_results(tmp_path, {"a": 1, "b": 1.001, "=c": 2})).values()
    assert [(row.rank, row.tied) for row in rows] == [(1, True), (1, True), (3, False)]
    assert ",'=c," in summary.as_csv(fake_results(tmp_path, {"=c": 2}))


@pytest.mark.parametrize("n", [3, 4, 6, 9, 30])
def test_the_interval_covers_the_true_median_as_often_as_it_says(n):
    found = map(statistics.estimate, np.random.default_rng(n).lognormal(size=(3000, n)).tolist())
    assert np.mean([e.low <= 1 <= e.high for e in found]) == pytest.approx(statistics.coverage(n), abs=0.015)
    assert (statistics.coverage(n) >= 0.95) == (n >= 6)


def swept(tmp_path, sizes, sweep, batch_size=None):
    cells = []
    for work in workloads(sizes, ["softmax"], ["float64"], batch_size, [sweep]):
        for backend, mode, step, first in (
            ("numpy", "eager", 1e-4 * (work.rows / 200) ** 2, 0),
            ("jax", "eager", 1e-6 * work.rows, 1),
            ("jax", "fused", 0.1 + 5e-7 * work.rows / 4, 10),
        ):
            cell = {**work.to_dict(), **vars(Contender(backend, mode)), "status": "ok", "validated": True}
            cells.append(cell | {"step_samples_s": [step], "first_call_cold_s": first})
    return Results(tmp_path / "none", {}, cells)


def test_a_sweep_shows_who_wins_where_and_compiling_its_break_even(tmp_path):
    results = swept(tmp_path, [(10_000, 20, 5)], "rows")
    assert list(sweeps.winners(results)) == [
        "Over rows (softmax, float64, 20 features, 5 classes), the fastest is numpy eager at 200; "
        "jax eager from 2,000 to 20,000; jax fused from 200,000 to 2,000,000. "
        "Of the frameworks it is jax eager from 200 to 20,000; jax fused from 200,000 to 2,000,000."
    ]
    assert [rows[0].break_even for rows in summary.tables(results).values()][-1] == 6  # 9 s at 1.65 s a step


@pytest.mark.parametrize(
    ("derivative", "warm", "is_advised"),
    [
        (None, (False, False), True),
        (None, (True, False), False),
        (None, (False, True), False),
        ("jvp", (False, False), True),
        ("jvp", (True, True), False),
    ],
)
def test_first_calls_are_compared_only_if_they_started_alike(tmp_path, derivative, warm, is_advised):
    work, cells = Workload("loss" if derivative else "custom", 9, 0, 0, source="a.py", derivative=derivative), []
    for mode, time, first, is_warm in zip(("eager", "compiled"), (1.5, 0.5), (1, 8), warm, strict=True):
        cell = {**work.to_dict(), **vars(Contender("jax", mode)), "status": "ok", "validated": True}
        times = {"samples_s": [time], "step_samples_s": [time], "first_call_cold_s": first}
        cells.append(cell | times | {"warm_start": is_warm})
    results = Results(tmp_path / "none", {}, cells)
    (overview,), (rows,) = advice.overviews(results).values(), summary.tables(results).values()
    assert ("jax eager is ahead for about 7 " in overview.picks[0]) == is_advised
    assert tables.columns(rows)[1][0].get("pays at") == ("7" if is_advised else None)


def test_each_size_has_its_own_lines_over_the_range_asked_for(tmp_path):
    found = sweeps.lines(swept(tmp_path, [(1000, 20, 5), (1000, 300, 5)], "rows=10:1_000:3", batch_size=50))
    assert [sweep.fixed for sweep in found] == [
        f"softmax, float64, {d} features, 5 classes, batch 50" for d in (20, 300)
    ]
    assert [list(lines["jax eager"]) for lines in found.values()] == [[10, 100, 1000]] * 2
    for bad in ("rows=100", "rows=9:3", "rows=0:5", "rows=1:9:1", "rows=1:9:999", "rows=a:b"):
        with pytest.raises(InputError, match="LOW:HIGH"):
            swept(tmp_path, [(1000, 20, 5)], bad)


@pytest.mark.parametrize("name", ["training", "loss"])
def test_files_of_format_1_open_whole(tmp_path, name):
    """They were written by version 0.1.0."""
    path = Path(__file__).with_name(f"version_1_{name}.json")
    stored, results = json.loads(path.read_bytes()), Results.load(path)
    assert results.machine == stored["machine"]
    for old, new in zip(stored["cells"], results.cells, strict=True):
        assert (old | {"workload": new["workload"]}).items() <= new.items()
    page = tables.page(results)
    assert ("100 steps" in page) == (name == "training")
    assert ("small_network.py gradient float64" in page) == (name == "loss")
    assert {change.verdict for change in summary.changes(results, results)} == {"same"}
    results.path = tmp_path / "again.json"
    results.save()
    assert Results.load(results.path).cells == results.cells
