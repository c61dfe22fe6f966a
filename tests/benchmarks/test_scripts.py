"""The scripts behind the documented figures run at a tiny size, and count what they say that they count."""

import re
import sys

import numpy as np
import pytest

import gradparity as gp
from gradparity.benchmarks import checker, derived, random_losses, targets
from gradparity.benchmarks.cases.gradient_cases import CASES
from gradparity.benchmarks.peers.checkers import EVERY_ENTRY, ONE_DIRECTION, PEERS
from tests.support.installed import FRAMEWORKS, MODES, require
from tests.support.processes import python

TINY = (6, 3, 2)  # rows, features and classes


def table(capsys):
    """The heading, and the numbers of each indented row by its name."""
    heading, *lines = capsys.readouterr().out.splitlines()
    rows = {line[:32].strip(): [float(number) for number in re.findall(r"[\d.]+", line[32:])] for line in lines}
    return heading, rows


def test_the_score_counts_misses_and_false_alarms(monkeypatch, capsys):
    require(*FRAMEWORKS)
    right = {"loss": lambda w: np.sum(w**2), "grad": lambda w: 2 * w, "params": np.arange(1.0, 4), "correct": True}
    (wrong,) = [case for case in CASES if case["name"] == "square_without_the_two"]
    mislabelled = [right | {"correct": False}, wrong | {"correct": True}, wrong | {"correct": True}]
    monkeypatch.setattr(checker, "CASES", [right, wrong, *mislabelled])
    checker.score()
    heading, rows = table(capsys)
    assert heading == "Misses of 2 wrong gradients, and false alarms of 3 right ones"
    assert rows == {name: [1, 2] for name in ("gradparity", *PEERS)}


def test_planted_faults(capsys):
    require("torch")
    checker.plant_faults(*TINY, trials=3)
    _, rows = table(capsys)
    assert list(rows) == [*ONE_DIRECTION, *checker.OURS]
    assert all(rows[name] == [0] * len(checker.ERRORS) for name in checker.OURS)
    assert all(rows[name][0] == 0 for name in ONE_DIRECTION)  # anyone sees one of six entries left at zero


def test_every_checker_is_timed_on_a_gradient_that_it_accepts(capsys):
    require("torch")
    checker.time_beside_peers(*TINY)
    heading, rows = table(capsys)
    assert heading == "Softmax, 6 parameters on 6 rows"
    assert list(rows) == [*EVERY_ENTRY, *ONE_DIRECTION, *checker.OURS]
    checker.time_alone(*TINY)
    assert list(table(capsys)[1]) == list(checker.OURS)
    with pytest.raises(RuntimeError, match="rejected"):
        checker.seconds(lambda: False)


@pytest.mark.parametrize("traceable", [True, False])
def test_the_row_with_no_trace_has_none(traceable):
    report = checker.check(*checker.softmax_case(*TINY, traceable))
    assert (report.verdict, "trace" in report.oracles) == ("correct", traceable)


def test_the_random_losses_script_counts_each_outcome():
    done = python("-m", "gradparity.benchmarks.random_losses", 6, "--first=10")
    assert done.returncode == 0, done.stderr
    counts = {name: int(count) for name, count in re.findall(r"'(.+?)': (\d+)", done.stdout)}
    assert counts["right"] == counts["caught"] + counts.get("below resolution", 0) == 3


@pytest.mark.parametrize(("seed", "verdict", "outcome"), [(0, "wrong", "FALSE ALARM"), (1, "correct", "MISS")])
def test_a_mistaken_checker_would_be_counted(monkeypatch, seed, verdict, outcome):
    report = checker.check(lambda w: w**2, lambda w: (2 if verdict == "correct" else 3) * w, 1.0)
    monkeypatch.setattr(random_losses, "check", lambda *args, **options: report)
    assert random_losses.outcome(seed)[0] == outcome


def test_the_default_mode_is_held_against_the_best_one(monkeypatch, capsys):
    require("jax")
    times = {None: 3.0, "eager": 4.0, "compiled": 2.0, "fused": 5.0}
    fitted = set()

    def fresh(function, backend, mode, size, steps):
        if mode not in fitted:
            assert function(backend, mode, TINY, 2) > 0
            fitted.add(mode)
        return times[mode]

    monkeypatch.setattr(targets.registry, "installed", lambda: ["numpy", "jax"])
    monkeypatch.setattr(targets, "fresh", fresh)
    targets.default_mode()
    assert fitted == {None, *MODES["jax"]}
    lines = capsys.readouterr().out.splitlines()
    assert {(line.split()[0], line.partition(": ")[2]) for line in lines} == {("jax", "3.00 s, 1.50x compiled")}


def test_scaling_compares_ten_times_the_rows(monkeypatch, capsys):
    pytest.importorskip("resource")

    def fresh(function, backend, rows, *shape):
        step, memory = function(backend, rows // 1000, *shape)
        assert step > 0
        assert memory >= 0
        return rows, 2.0

    monkeypatch.setattr(targets.registry, "installed", lambda: ["numpy"])
    monkeypatch.setattr(targets, "fresh", fresh)
    targets.scaling()
    assert capsys.readouterr().out == "numpy: ten times the rows take 10.0x; memory 2.00x, then 2.00x\n"


def test_reading_is_timed_on_a_table_that_is_read_whole(monkeypatch, capsys):
    read = []

    def read_data(path):
        read.append(gp.read_data(path))
        return read[-1]

    monkeypatch.setattr(targets, "read_data", read_data)
    targets.reading(rows=60, columns=4, repeats=1)
    assert [(data.model, data.X.shape) for data in read] == [("linear", (60, 3)), ("softmax", (60, 3))]
    assert re.findall(r"(\w+) target: .*x pandas", capsys.readouterr().out) == ["number", "text"]


def test_derived_source_is_measured_beside_the_hand_written(monkeypatch, capsys):
    monkeypatch.setattr(derived.spellings, "SPELLINGS", {derived.spellings.linear_by_mean: derived.spellings.linear})
    derived.main([(4, 2)], rounds=1)
    assert re.search(r"linear_by_mean +8 / 5 +[\d.]+x", capsys.readouterr().out)


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is inherited on Linux")
def test_the_parents_peak_does_not_hide_a_fits_memory():
    np.ones(6 * 10**7).sum()
    _, memory = targets.fresh(targets._step_and_peak, "numpy", 200_000, 20, 5)
    assert memory > 1
