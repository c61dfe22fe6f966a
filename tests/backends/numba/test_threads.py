"""The numba backend's threads end with each call, and leave the process as they found it."""

import os
import threading

import numpy as np
import pytest

import gradparity as gp
from tests.support.installed import require
from tests.support.processes import python

FIT = """
import multiprocessing, gradparity as gp
data = gp.synthetic("softmax", 3000, 20, 5)
def fit(rate):
    return float(gp.get_trainer("numba", gp.Problem("softmax", data.X, data.y)).fit(gp.SGD(rate), 20).losses[-1])
"""


def run(code):
    done = python("-c", FIT + code, env={**os.environ, "NUMBA_NUM_THREADS": "3"})
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_can_fit_and_use_numbas_own_pool():
    require("numba")
    code = """
import numba
@numba.njit(parallel=True)
def add_up(n):
    total = 0
    for i in numba.prange(n):
        total += i
    return total
def own(n):
    return add_up(n)

expected = [fit(0.1), fit(0.01)]
fork = multiprocessing.get_context("fork")
child = fork.Process(target=fit, args=(0.01,))
child.start()
child.join()
print(child.exitcode)
with fork.Pool(2) as pool:  # it would wait for ever on a worker that died
    print(pool.map_async(fit, [0.1, 0.01]).get(300) == expected, pool.apply_async(own, [5]).get(300))
"""
    assert run(code) == ["0", "True", "10"]


def test_no_thread_setting_changes():
    require("numba", "torch")
    code = """
import os, threading, numba, threadpoolctl, torch, scipy.linalg
def settings():
    pools = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return torch.get_num_threads(), pools, numba.config.THREADING_LAYER, dict(os.environ), threading.active_count()
torch.set_num_threads(1)
before = settings()
fit(0.1)
print(settings() == before, torch.get_num_threads())
"""
    assert run(code) == ["True", "1"]


@pytest.mark.parametrize("batch_size", [None, 700])
def test_the_result_does_not_depend_on_which_thread_took_a_part(monkeypatch, batch_size):
    require("numba")
    from gradparity.backends.numba import numba_trainer

    data = gp.synthetic("softmax", 3000, 20, 5)
    problem = gp.Problem("softmax", data.X, data.y)
    monkeypatch.setattr(numba_trainer, "_thread_limit", lambda: 4)
    threads_before, runs = threading.active_count(), []
    for work_per_start in (10**18, 1, 1, 1):  # first the leader alone, then with three helpers
        monkeypatch.setattr(numba_trainer, "WORK_PER_START", work_per_start)
        runs.append(gp.get_trainer("numba", problem).fit(gp.Adam(0.01), 300, batch_size=batch_size))
    for other in runs[1:]:
        np.testing.assert_array_equal(other.params["W"], runs[0].params["W"])
        np.testing.assert_array_equal(other.batch_losses, runs[0].batch_losses)
    assert threading.active_count() == threads_before
