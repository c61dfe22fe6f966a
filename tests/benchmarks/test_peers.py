"""The hand-written loops that we are timed against compute what we do."""

import pytest

from tests.support.installed import require
from tests.support.processes import python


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
