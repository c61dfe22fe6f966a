"""`gp.compare`: run one problem on several backends, and hold each against the reference."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gradparity.backends import registry
from gradparity.backends.trainers.base_trainer import BaseTrainer, dtype_name
from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.backends.trainers.rates import safe_rate
from gradparity.backends.trainers.simple_trainer import SimpleTrainer
from gradparity.backends.trainers.users_numpy import by_its_trace
from gradparity.checking.check import check
from gradparity.comparing import hand_gradient
from gradparity.comparing.entrants import Backend, Entrants
from gradparity.comparing.reference import Reference
from gradparity.comparing.result import QUANTITIES, BackendResult, Check, Comparison
from gradparity.shared.data.splitting import baseline, score
from gradparity.shared.errors import DivergenceError, InputError, UnsupportedError, one_of, whole_number
from gradparity.shared.failures import users_error
from gradparity.shared.models.model import first_argument
from gradparity.shared.models.objectives import objective_of
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.training.adapter import MODES
from gradparity.shared.training.optimizers import SGD, Optimizer
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Trainer
from gradparity.shared.types import Params

TRACE = "trace"  # the reference's name, when a user's own gradient cannot be it


def compare(
    problem: Problem,
    optimizer: Optimizer | None = None,
    steps: int = 200,
    backends: Iterable[Backend] | None = None,
    *,
    params: Any = None,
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
    With no `optimizer`, it is plain descent at `safe_rate`. `held_out` parts are only scored.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a gp.Problem; got a {type(problem).__name__}.")
    if batch_size is not None:
        whole_number("batch_size", batch_size, 1)
    dtype = dtype_name(dtype)
    start = problem.checked_params(params, dtype, seed)
    plan = Plan(problem, optimizer or SGD(safe_rate(problem, batch_size, start, seed)), steps, batch_size, seed)
    if mode is not None:
        one_of("mode", mode, MODES)
    entrants = Entrants(problem, dtype, mode, one_of("device", device, ("cpu", "cuda")))
    with registry.sharing_the_gpu():
        entrants.enter(backends, progress)
        with np.errstate(all="ignore"):  # an overflow becomes a verdict
            progress("running the reference")
            found = _compared(plan, start, entrants, progress)
            _score(found, {"train": problem, **(held_out or {})}, entrants)
    return found


def _compared(plan: Plan, start: Params, entrants: Entrants, progress: Callable[[str], object]) -> Comparison:
    problem, dtype = plan.problem, entrants.dtype
    has_hand_gradient = isinstance(problem, UsersProblem) and problem.own.gradient is not None
    try:
        reference = Reference(plan.of(by_its_trace(problem)), start, dtype)
    except UnsupportedError as error:
        if not has_hand_gradient:
            raise
        for name in list(entrants.trainers):
            entrants.leave_out(name, error)  # the tolerances come from the trace too
        return _alone(plan, start, entrants)
    results = {registry.REFERENCE: BackendResult(is_reference=True)}
    if has_hand_gradient:
        trainer = NumpyTrainer(problem, dtype)
        by_hand = hand_gradient.judged(plan, start, lambda: _held_against(reference, trainer))
        if by_hand.verdict == "agree" and by_hand.run is not None:
            reference.hand_over(trainer, by_hand.run)
        else:
            results = {TRACE: BackendResult(is_reference=True), registry.REFERENCE: by_hand}
            reference.notes.append(f"{TRACE} is our reverse pass over your loss, and numpy is your gradient.")
    first = next(iter(results.values()))
    first.run, first.curve = reference.run, reference.curve
    for name, trainer in list(entrants.trainers.items()):
        progress(f"running {name}")
        while trainer is not None and name not in results:
            try:
                results[name] = _held_against(reference, trainer)
            except UnsupportedError as error:
                trainer = entrants.second_try(name, error)
    return Comparison(plan, start, dtype, results, reference.notes + entrants.notes, reference.drift.curve)


def _alone(plan: Plan, start: Params, entrants: Entrants) -> Comparison:
    """With no trace, only the user's own gradient can train the model, and only the checker can judge it."""
    notes = entrants.notes

    def trained() -> BackendResult:
        trainer = NumpyTrainer(plan.problem, entrants.dtype)
        try:
            run = trainer.fit(plan.optimizer, plan.steps, start, plan.batch_size, plan.seed)
        except DivergenceError as error:
            notes.append(str(error))
            return BackendResult(curve=np.array(error.losses))
        return BackendResult(run=run, curve=run.losses)

    by_hand = hand_gradient.judged(plan, start, trained)
    by_hand.is_reference = by_hand.verdict != "disagree"
    return Comparison(plan, start, entrants.dtype, {registry.REFERENCE: by_hand}, notes, np.empty(0))


def _held_against(reference: Reference, trainer: Trainer) -> BackendResult:
    result = BackendResult(device=trainer.device_name() if isinstance(trainer, BaseTrainer) else None)
    is_built_in = not isinstance(reference.problem, UsersProblem)
    try:
        result.checks |= reference.check_gradients(trainer)
        if result.checks["gradients"].verdict == "disagree" and (is_built_in or isinstance(trainer, SimpleTrainer)):
            result.diagnosis = _diagnosis(reference.problem, trainer, reference.points[:2][-1].params)
        training = reference.check_run(trainer)
        result.run, result.curve = training.run, training.curve
        result.checks |= training.checks
        if is_built_in:
            result.checks["predictions"] = reference.check_predictions(trainer)
    except UnsupportedError:
        raise
    except Exception as error:  # one backend's failure must not cost the others' results
        if isinstance(error, InputError) and not isinstance(trainer, SimpleTrainer) and not result.has_failed:
            raise  # the setting is at fault, such as a missing compiler
        quantity = next(name for name in QUANTITIES if name not in result.checks)
        result.checks[quantity] = Check("disagree", message=str(users_error("It", error)))
    return result


def _score(found: Comparison, parts: Mapping[str, Problem], entrants: Entrants) -> None:
    """A user's model predicts nothing, so its held-out parts are scored by their loss."""
    problem = found.problem
    if isinstance(problem, UsersProblem):
        parts = {name: part for name, part in parts.items() if part is not problem}
    else:
        found.baselines = {name: baseline(part, problem) for name, part in parts.items()}
    for name, result in found.backends.items():
        if result.run is None or result.verdict == "disagree":
            continue
        for part, rows in parts.items():
            if isinstance(problem, UsersProblem):
                result.scores[part] = NumpyTrainer(rows).loss(result.run.params)
            else:
                trainer = entrants.trainers.get(name) or NumpyTrainer(problem, found.dtype)
                result.scores[part] = score(rows, trainer.predict(result.run.params, rows.X))


def _diagnosis(problem: Problem, trainer: Trainer, point: Params) -> str:
    """What the checker says is the mistake in a backend's gradient, or "" if it has nothing to add."""
    objective, data = objective_of(problem), problem.data(problem.X, problem.y)

    def gradient(params: Any, *data: object) -> Params:
        return trainer.loss_and_grad(params)[1]

    try:
        report = check(objective, gradient, problem.as_given(point), *data, wrt=first_argument(objective), fix=False)
    except InputError:
        return ""
    if report.verdict != "wrong":
        return ""
    return re.sub(r" \((\w*_model|objectives)\.py:\d+\)", "", report.summary)  # those lines are ours
