"""Every means of every derivative is right on the shipped models, and the truth that says so can fail."""

from contextlib import ExitStack

import numpy as np
import pytest
from scipy import special, stats

from gradparity.backends.derivatives import DERIVATIVES
from gradparity.benchmarks.cases.workloads import CASES, USERS_LOSS, Contender, Workload
from gradparity.benchmarks.harness import sources
from gradparity.benchmarks.harness.derivative_job import DerivativeJob
from gradparity.benchmarks.harness.derivative_truth import Truth
from gradparity.usercode.inference.scripts import Where
from tests.support.installed import require

pytestmark = pytest.mark.usefixtures("one_thread")
SMALL = {"mlp": "5, 3, (4,), 3", "gmm": "5, 3, 2", "lstm": "3, 2, 2, 2", "attention": "2, 3, 8"}


@pytest.fixture
def problem(case):
    with ExitStack() as held:
        yield sources.opened(Where(CASES[case], at=f"*example({SMALL[case]})"), held).problem


def results(problem, derivative, backend, mode):
    require(backend)
    truth, workload = Truth(problem, derivative, "float64"), Workload(USERS_LOSS, 0, 0, 0, derivative=derivative)
    job = DerivativeJob(Contender(backend, mode), workload, "cpu", problem, truth.point, truth.direction)
    job.first_call()
    assert job.means()
    return truth, {name: job.results(name) for name in job.means()}


# torch warns as it loads its own rules for forward mode.
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize(
    ("case", "backend", "mode"),
    [*((case, "torch", "eager") for case in CASES), ("mlp", "jax", "compiled"), ("mlp", "tensorflow", "eager")],
)
def test_each_means_is_right_and_a_slight_error_would_show(problem, derivative, backend, mode):
    truth, found = results(problem, derivative, backend, mode)
    for loss, parts in found.values():
        assert truth.check(loss, parts).verdict == "agree", truth.check(loss, parts).message
        assert truth.check(loss, [*parts[:-1], parts[-1] * (1 + 1e-5)]).verdict == "disagree"


@pytest.mark.parametrize("case", ["gmm"])
def test_the_mixture_is_a_mixture(problem):
    alphas, means, factors = problem.own.params.values()
    densities, prior = [], 0
    for mean, row in zip(means, factors, strict=True):
        Q = np.diag(np.exp(row[:3]))
        Q[[1, 2, 2], [0, 0, 1]] = row[3:]
        densities.append(stats.multivariate_normal(mean, np.linalg.inv(Q.T @ Q)).pdf(problem.X))
        prior += np.trace(Q.T @ Q) / 2
    expected = -np.mean(np.log(special.softmax(alphas) @ densities)) + prior / 5 - 3 / 2 * np.log(2 * np.pi)
    assert problem.loss(problem.own.start, problem.X, problem.y) == pytest.approx(expected)
