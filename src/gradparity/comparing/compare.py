"""`gp.compare`: run one problem on several backends, and hold each against the reference."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gradparity.backends import registry
from gradparity.backends.trainers.base_trainer import dtype_name
from gradparity.backends.trainers.simple_trainer import SimpleTrainer
from gradparity.checking.check import check
from gradparity.comparing.reference import Reference
from gradparity.comparing.result import QUANTITIES, BackendResult, Check, Comparison
from gradparity.shared.data.splitting import score
from gradparity.shared.errors import InputError, one_of, whole_number
from gradparity.shared.failures import users_error
from gradparity.shared.models.curvature import safe_rate
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.adapter import MODES
from gradparity.shared.training.optimizers import SGD, Optimizer
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Trainer
from gradparity.shared.types import Function, Params

Backend: TypeAlias = str | type[Trainer] | Trainer


def compare(
    problem: Problem,
    optimizer: Optimizer | None = None,
    steps: int = 200,
    backends: Iterable[Backend] | None = None,
    *,
    params: Mapping[str, ArrayLike] | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    dtype: str = "float64",
    mode: str | None = None,
    device: str = "cpu",
    held_out: Mapping[str, Problem] | None = None,
    progress: Callable[[str], object] = lambda doing: None,
) -> Comparison:
    """Compare loss, gradients, loss curve, final parameters and predictions with the NumPy reference's.

    `backends` holds names, Trainer classes or trainers (None: all installed); the reference always runs.
    With no `optimizer`, it is plain descent at a rate that cannot diverge. `held_out` parts are only scored.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a gp.Problem; got a {type(problem).__name__}.")
    if batch_size is not None:
        whole_number("batch_size", batch_size, 1)
    plan = Plan(problem, optimizer or SGD(safe_rate(problem, batch_size)), steps, batch_size, seed)
    dtype = dtype_name(dtype)
    start = problem.checked_params(params, dtype)
    if mode is not None:
        one_of("mode", mode, MODES)
    one_of("device", device, ("cpu", "cuda"))
    trainers, notes = _trainers(backends, problem, dtype, mode, device, progress)

    with np.errstate(all="ignore"):  # an overflow becomes a verdict
        progress("running the reference")
        reference = Reference(plan, start, dtype)
        results = {registry.REFERENCE: BackendResult(run=reference.run, is_reference=True)}
        for name, trainer in trainers.items():
            progress(f"running {name}")
            results[name] = _held_against(reference, trainer)
        for result, trainer in zip(results.values(), [reference.trainer, *trainers.values()], strict=True):
            if result.run is not None and result.verdict != "disagree":
                for part, rows in {"train": problem, **(held_out or {})}.items():
                    result.scores[part] = score(rows, trainer.predict(result.run.params, rows.X))
    tolerance = np.empty(0) if reference.run is None else reference.drift.curve
    return Comparison(plan, start, dtype, results, reference.notes + notes, tolerance)


def _trainers(
    backends: Iterable[Backend] | None, problem: Problem, dtype: str, mode: str | None, device: str, progress: Function
) -> tuple[dict[str, Trainer], list[str]]:
    """A trainer for each backend, and notes on what could not be as it was asked for."""
    trainers: dict[str, Any] = {}
    notes = []
    for name, backend in _named(backends).items():
        progress(f"loading {name}")
        try:
            kind = registry.trainer_class(backend) if isinstance(backend, str) else backend
            if not isinstance(kind, type):
                trainers[name] = kind
            elif mode is None or mode in registry.modes(kind):
                trainers[name] = registry.get_trainer(kind, problem, dtype, mode, device)
            else:
                notes.append(f"{name} has no {mode} mode, and ran in its default one.")
                trainers[name] = registry.get_trainer(kind, problem, dtype, None, device)
        except InputError as error:
            if backends is not None:
                raise
            notes.append(f"{name} was left out. {error}")  # it was not asked for by name
    if not trainers:
        if device != "cpu":
            raise InputError("device='cuda' needs a GPU, and no installed framework finds one it can use.")
        hint = registry.install_hint("jax")
        notes.append(f"Only the reference ran, and agreement takes two. To add a backend, {hint}.")
    return trainers, notes


def _held_against(reference: Reference, trainer: Trainer) -> BackendResult:
    result = BackendResult()
    try:
        result.checks |= reference.check_gradients(trainer)
        if result.checks["gradients"].verdict == "disagree":
            result.diagnosis = _diagnosis(reference.plan.problem, trainer, reference.points[1].params)
        result.run, of_run = reference.check_run(trainer)
        result.checks |= {**of_run, "predictions": reference.check_predictions(trainer)}
    except Exception as error:  # one backend's failure must not cost the others' results
        if isinstance(error, InputError) and not isinstance(trainer, SimpleTrainer):
            raise  # the setting is at fault, such as a missing compiler
        quantity = next(name for name in QUANTITIES if name not in result.checks)
        result.checks[quantity] = Check("disagree", message=str(users_error("It", error)))
    return result


def _diagnosis(problem: Problem, trainer: Trainer, params: Params) -> str:
    """What the checker says is the mistake in a backend's gradient, or "" if it has nothing to add."""
    objective = problem.kind.traceable(problem.X, problem.y, problem.l2, problem.reduction == "mean")
    try:
        report = check(objective, lambda params: trainer.loss_and_grad(params)[1], params, fix=False)
    except InputError:
        return ""
    if report.verdict != "wrong":
        return ""
    return re.sub(r" \(\w*model\.py:\d+\)", "", report.summary)  # the lines are ours, not the backend's


def _named(backends: Iterable[Backend] | None) -> dict[str, Backend]:
    """The backends other than the reference, each under a name of its own."""
    if backends is None:
        backends = registry.installed()
    if isinstance(backends, str) or not isinstance(backends, Iterable):
        backends = [backends]
    named: dict[str, Backend] = {}
    for backend in backends:
        if isinstance(backend, str):
            name = registry.known(backend)
            if name == registry.REFERENCE or name in named.values():
                continue
        elif isinstance(backend, Trainer):
            kind = backend if isinstance(backend, type) else type(backend)
            name = vars(kind).get("name", kind.__name__)
        else:
            raise InputError(f"A backend is a name, or has loss_and_grad, fit and predict; got {backend!r}.")
        while name in named or name == registry.REFERENCE:
            name += "'"
        named[name] = backend
    return named
