"""The hand-written loops that we are timed against compute what we do."""

import pytest

from gradparity.benchmarks.reporting.results import Results
from tests.support.installed import FRAMEWORKS, require
from tests.support.processes import bench, python

EVERY_LOOP = """
import gradparity as gp
from gradparity.benchmarks.cases import workloads
from gradparity.benchmarks.harness import jobs
from gradparity.testing import assert_close
for model, batch in [("linear", None), ("logistic", 10), ("softmax", None), ("mlp", 10)]:
    (work,) = workloads.workloads([(40, 3, 3)], [model], ["float64"], batch)
    problem = work.problem()
    expected = gp.get_trainer("numpy", problem).fit(work.optimizer(problem), 5, batch_size=batch).params
    for c in workloads.contenders(None, None, peers=True):
        if c.peer and (c.backend, c.mode) != ("torch", "compiled"):
            print(model, c.backend)
            job = jobs.TrainingJob(c, work, "cpu", problem, work.optimizer(problem))
            job.first_call()
            assert_close(job.fit(job.optimizer, 5, batch_size=batch).params, expected, 1e-12)
"""


@pytest.fixture(scope="module")
def checked():
    """In a process of their own, since the loops change their frameworks' settings as a user's script would."""
    require(*FRAMEWORKS)
    done = python("-c", EVERY_LOOP)
    assert done.returncode == 0, (done.stdout.splitlines()[-1:], done.stderr)
    return [line.split() for line in done.stdout.splitlines()]


@pytest.mark.parametrize("model", ["linear", "logistic", "softmax", "mlp"])
def test_the_hand_written_loops_are_right(checked, model):
    assert {backend for name, backend in checked if name == model} == {"numpy", *FRAMEWORKS, "keras"}


def test_bench_times_a_backend_beside_its_peer(tmp_path):
    require("jax")
    words = "--quick --size=60x3x3 --samples=3 --backends=jax --modes=fused --peers --output=out.json"
    done = bench(tmp_path, *words.split())
    assert done.returncode == 0, done.stderr
    cells = Results.load(tmp_path / "out.json").cells
    assert [(cell["backend"], cell["mode"], cell["peer"]) for cell in cells] == [
        ("jax", "fused", False),
        ("jax", "fused", True),
    ]
    assert [(cell["validated"], len(cell["samples_s"])) for cell in cells] == [(True, 3)] * 2
    assert "jax fused / its hand-written loop" in done.stdout
