"""What a run measures and how, wherever its user did not say; and when an earlier run may be resumed."""

import hashlib
from dataclasses import replace
from pathlib import Path

import psutil

from gradparity.benchmarks.cases import workloads
from gradparity.benchmarks.cases.workloads import USERS_LOSS, YOURS, Contender, Workload
from gradparity.benchmarks.harness import machine
from gradparity.benchmarks.harness.process import Settings, cores
from gradparity.benchmarks.harness.runner import Scenario
from gradparity.benchmarks.harness.validation import LossValidator, TrainingValidator
from gradparity.benchmarks.reporting.results import Results
from gradparity.shared.data.splitting import standardize
from gradparity.shared.errors import InputError, one_of, real_number
from gradparity.shared.models.problem import Problem

# A full run takes all of these. One that is quick, or has its own sizes, sweeps or data, takes the first of each.
MODELS = ["softmax", "linear"]
DTYPES = ["float64", "float32"]
SAME_TO_RESUME = ("cpu", "threads", "device", "versions", "input")


def seeded_data(
    contenders: list[Contender],
    quick: bool,
    sizes: list[workloads.Size],
    models: list[str],
    dtypes: list[str],
    batch_size: int | None,
    sweeps: list[str],
) -> Scenario:
    """An empty list stands for the usual choice."""
    if quick or sizes or sweeps:
        models, dtypes = models or MODELS[:1], dtypes or DTYPES[:1]
    if sweeps:
        sizes = sizes or [workloads.SWEEP_CENTRE]
    usual_sizes = workloads.QUICK_SIZES if quick else workloads.SIZES
    work = workloads.workloads(sizes or usual_sizes, models or MODELS, dtypes or DTYPES, batch_size, sweeps)
    return Scenario(work, contenders, lambda workload: TrainingValidator(workload, workload.problem()))


def users_data(
    contenders: list[Contender], source: str, problem: Problem, dtypes: list[str], batch_size: int | None
) -> Scenario:
    problem = standardize(problem)
    size = (len(problem.X), problem.X.shape[1], problem.n_outputs)
    work = workloads.workloads([size], [problem.model], dtypes or DTYPES[:1], batch_size)
    named = [replace(workload, source=source) for workload in work]
    return Scenario(named, contenders, lambda workload: TrainingValidator(workload, problem))


def users_loss(contenders: list[Contender], source: str, validator: LossValidator, frameworks: list[str]) -> Scenario:
    """Its trace in each framework, with no training loop to fuse; and the user's own gradient, if there is one."""
    contenders = [c for c in contenders if c.backend in frameworks and c.mode != "fused"]
    if validator.has_gradient:
        contenders.append(YOURS)
    if not contenders:
        raise InputError("There is nothing to time: no gradient in the file, and no framework.")
    return Scenario([Workload(USERS_LOSS, 0, 0, 0, source=source)], contenders, lambda workload: validator)


def settings(
    quick: bool, device: str, threads: int | None, samples: int | None, timeout: float, memory: float | None
) -> Settings:
    """`timeout` is in seconds, and `memory` in GB."""
    available = len(cores())
    threads = min(threads or available, available)
    timeout_s = real_number("--timeout", timeout, positive=True)
    if memory is None:
        memory_bytes = psutil.virtual_memory().total // 2
    else:
        memory_bytes = int(1e9 * real_number("--memory", memory, positive=True))
    device = one_of("device", device, ("cpu", "cuda"))
    usual_samples, sample_s = (6, 0.04) if quick else (9, 0.15)
    return Settings(threads, timeout_s, memory_bytes, samples or usual_samples, sample_s, device)


def digest(source: str) -> str:
    """What shows that an input is still the same: a file's hash, or a built-in set's name."""
    if not Path(source).is_file():
        return source
    with open(source, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def open_results(path: Path, settings: Settings, resume: bool, source: list[str | None] | None) -> Results:
    """New results, or those to resume. `source` is the input's digest, with the options for reading it."""
    here = machine.describe(settings.threads, settings.device) | {"input": source}
    if not (resume and path.exists()):
        limits = machine.limits(settings.threads) if settings.device == "cpu" else None
        return Results(path, here | {"limits": limits})
    results = Results.load(path)
    changed = [key for key in SAME_TO_RESUME if results.machine.get(key) != here[key]]
    if changed:
        raise InputError(f"{path} was measured with other {' and '.join(changed)}, so it cannot be resumed here.")
    return results
