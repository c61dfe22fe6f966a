"""Benchmark results that nobody had to measure."""

import numpy as np

from gradparity.benchmarks.cases.workloads import Contender, Workload
from gradparity.benchmarks.reporting.results import Results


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
