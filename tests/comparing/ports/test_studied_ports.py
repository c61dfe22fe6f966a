"""The benchmark's programs, with each side held against the next."""

import pytest

from gradparity.benchmarks import ports
from tests.support.installed import FRAMEWORKS, require

FAMILIES = {family.name: family for family in ports.families("studied")}
ROUND = [("numpy", "torch"), ("torch", "jax"), ("jax", "tensorflow"), ("tensorflow", "numpy")]


@pytest.fixture(autouse=True)
def frameworks(one_thread):
    require(*FRAMEWORKS)


@pytest.mark.parametrize(("reference", "port"), [*ROUND, ("torch", "tensorflow"), ("jax", "numpy")])
@pytest.mark.parametrize("name", ["mlp", "normalisation", "attention"])
def test_a_faithful_port_agrees(name, reference, port):
    result = FAMILIES[name].held(reference, port, seed=len(reference + port))
    assert result.verdict == "agree", result
    assert (result.line, result.reference_line, result.quirks) == (None, None, [])


def test_every_slip_disagrees_and_nine_in_ten_at_their_line():
    at_their_line = []
    for name, pairs in [("mlp", ROUND[1:3]), ("normalisation", ROUND[::3]), ("attention", ROUND[:2])]:
        family = FAMILIES[name]
        for reference, port in pairs:
            for slip in family.slips(port):
                result = family.held(reference, port, slip)
                assert result.verdict == "disagree", (family.name, port, slip.edit)
                at_their_line.append(result.line == f"in_{port}.py:{slip.line}")
    assert len(at_their_line) == 30
    assert sum(at_their_line) >= 27


def test_the_benchmark_counts_what_it_finds():
    trials = [
        ports.Trial(False, "agree", False, 1),
        ports.Trial(True, "disagree", True, 2),
        ports.Trial(True, "agree", False, 4),
    ]
    assert ports.summary(trials).startswith(
        "1 of 1 faithful ports agree. Of 2 with a slip, 1 disagree, 1 at its line; 3.00"
    )
