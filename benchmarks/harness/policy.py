"""What a run measures and how, wherever its user did not say; and when an earlier run may be resumed."""

import hashlib
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psutil

from gradparity.backends import registry
from gradparity.backends.derivatives import DERIVATIVES, PER_EXAMPLE
from gradparity.benchmarks.cases import workloads
from gradparity.benchmarks.cases.workloads import USERS_LOSS, YOURS, Contender, Workload
from gradparity.benchmarks.harness import machine, sources
from gradparity.benchmarks.harness.process import Settings, cores, uncontrolled
from gradparity.benchmarks.harness.runner import Scenario
from gradparity.benchmarks.harness.validation import DerivativeValidator, TrainingValidator, Validator
from gradparity.benchmarks.reporting.results import Results
from gradparity.shared.data.splitting import standardize
from gradparity.shared.errors import InputError, one_of, real_number
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import CUSTOM, UsersProblem
from gradparity.shared.tracing.batches import Traces
from gradparity.shared.training.adapter import DTYPES
from gradparity.usercode.inference.scripts import Where

# A full run takes these in every dtype. One that is quick, or has its own sizes, sweeps or data, takes the first.
MODELS = ["softmax", "linear"]
# Per-example gradients take no more rows than this, nor more than make this many numbers.
MOST_EXAMPLES, MOST_NUMBERS = 1024, 2**22
SAME_TO_RESUME = ("cpu", "threads", "device", "versions", "input")


def seeded_data(
    contenders: list[Contender],
    quick: bool,
    sizes: list[workloads.Size],
    models: list[str],
    dtypes: list[str],
    batch_size: int | None,
    sweeps: list[str],
    hidden: list[int] | None,
) -> Scenario:
    """An empty list stands for the usual choice."""
    if quick or sizes or sweeps:
        models, dtypes = models or MODELS[:1], dtypes or [DTYPES[0]]
    if sweeps:
        sizes = sizes or [workloads.SWEEP_CENTRE]
    usual_sizes = workloads.QUICK_SIZES if quick else workloads.SIZES
    work = workloads.workloads(
        sizes or usual_sizes, models or MODELS, dtypes or list(DTYPES), batch_size, sweeps, hidden
    )
    return Scenario(work, contenders, lambda workload: TrainingValidator(workload, workload.problem()))


def users_data(
    contenders: list[Contender], source: str, problem: Problem, dtypes: list[str], batch_size: int | None
) -> Scenario:
    problem = standardize(problem)
    size = (len(problem.X), problem.X.shape[1], problem.n_outputs)
    batch_size = batch_size if batch_size and batch_size < len(problem.X) else None
    work = [
        Workload(problem.model, *size, one_of("dtype", dtype, DTYPES), batch_size, None, source, problem.hidden or None)
        for dtype in dtypes or DTYPES[:1]
    ]
    return Scenario(work, contenders, lambda workload: TrainingValidator(workload, problem))


def users_code(
    contenders: list[Contender],
    where: Where,
    derivatives: list[str],
    fit: bool,
    dtypes: list[str],
    batch_size: int | None,
    held: ExitStack,
) -> Scenario:
    """Each derivative of its trace in each framework, and then the whole fit; and the user's own gradient, if any."""
    found, texts = sources.opened_with_sources(where, held)
    problem, n = found.problem, len(found.problem.X)
    Traces(problem, "float64").of(problem.arrays("float64"))  # with no trace there is nothing to time
    if batch_size and not found.has_rows:
        raise InputError("--batch-size needs a loss that takes its data as arguments: loss(params, X, y).")
    contenders = [c for c in contenders if c.peer or c.backend in registry.FRAMEWORKS]
    if isinstance(problem, UsersProblem) and problem.own.gradient is not None:
        contenders.append(YOURS)
    can_split = found.has_rows and found.is_a_loss
    if PER_EXAMPLE in derivatives and not can_split:
        raise InputError("Per-example gradients need one loss that takes its data as arguments: loss(params, X, y).")
    usual = [name for name in DERIVATIVES if can_split or name != PER_EXAMPLE]
    work = []
    for dtype in dtypes or DTYPES[:1]:
        rows = min(batch_size or n, n)
        base = Workload(USERS_LOSS, rows if found.has_rows else 0, 0, 0, one_of("dtype", dtype, DTYPES))
        base = replace(base, batch_size=rows if rows < n else None, source=where.path.name, parameters=problem.size)
        for name in dict.fromkeys(derivatives or usual):
            if name == PER_EXAMPLE:
                rows = min(base.rows, MOST_EXAMPLES, max(2, MOST_NUMBERS // problem.size))
            work.append(replace(base, derivative=name, rows=rows if name == PER_EXAMPLE else base.rows))
        if fit and found.is_a_loss:
            work.append(replace(base, model=CUSTOM, rows=n if found.has_rows else 0))
    if not any(workload.suits(contender) for workload in work for contender in contenders):
        raise InputError(
            "There is nothing to time. Derivatives need torch, JAX or TensorFlow, installed and chosen with an eager "
            "or compiled mode. NumPy is timed only on a gradient that comes with the model."
        )

    def validator_for(workload: Workload) -> Validator:
        kind = TrainingValidator if workload.derivative is None else DerivativeValidator
        return kind(workload, problem, where)

    return Scenario(work, contenders, validator_for, texts)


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
    if quick:  # imports and compilers take most of its time, and each keeps to about one core
        return Settings(threads, timeout_s, memory_bytes, samples or 6, 0.025, device, starters=min(threads, 4))
    return Settings(threads, timeout_s, memory_bytes, samples or 9, 0.15, device)


def digest(source: str) -> str:
    """What shows that an input is still the same: a file's hash, or a built-in set's name."""
    if not Path(source).is_file():
        return source
    with open(source, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def open_results(path: Path, settings: Settings, resume: bool, source: list[str | None] | None) -> Results:
    """New results, or those to resume. `source` is the input's digest, with the options for reading it."""
    here = machine.describe(settings.threads, settings.device) | {
        "input": source,
        "uncontrolled": uncontrolled(settings),
    }
    if not (resume and path.exists()):
        limits = machine.limits(settings.threads) if settings.device == "cpu" else None
        return Results(path, here | {"limits": limits})
    results = Results.load(path)
    changed = [key for key in SAME_TO_RESUME if results.machine.get(key) != here[key]]
    if changed:
        raise InputError(f"{path} was measured with other {' and '.join(changed)}, so it cannot be resumed here.")
    results.machine["uncontrolled"] = list(
        dict.fromkeys(results.machine.get("uncontrolled", []) + uncontrolled(settings))
    )
    return results
