"""Backends can agree on a run that has learnt nothing. These remarks say so."""

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.backends.trainers.users_numpy import traced_if_possible
from gradparity.comparing.result import Comparison
from gradparity.shared.data.splitting import score
from gradparity.shared.errors import InputError
from gradparity.shared.types import Array, Params

EVALUATIONS = 60  # that L-BFGS may take
FAR = 0.25  # of the fall in the loss that is known to be possible, still to come
BETTER = 0.05  # a gain in accuracy or R² that matters


def remarks(result: Comparison) -> list[str]:
    reference = result.reference
    if reference.run is None or not result.steps or reference.verdict == "disagree":
        return []
    found = []
    for part, baseline in result.baselines.items():
        if reference.scores.get(part, np.inf) <= baseline:
            guess = "the mean" if result.problem.classes is None else "the commonest class"
            found.append(f"The {part} {result.measure} is no better than {baseline:.4f}, from always guessing {guess}.")
    first, last = reference.run.losses[0], reference.run.losses[-1]
    trainer = NumpyTrainer(traced_if_possible(result.problem))
    with np.errstate(all="ignore"):
        lowest, params = _polished(trainer, result.problem.checked_params(reference.run.params))
    gain = 0.0
    if "train" in reference.scores:
        gain = score(result.problem, trainer.predict(params, result.problem.X)) - reference.scores["train"]
    is_lower = last - lowest > 1e-3 * abs(last)
    if is_lower and (last - lowest > FAR * (first - lowest) or gain > BETTER):
        found.append(
            f"The run is far from converged: its loss is {last:.4g}, and L-BFGS goes on from there to {lowest:.4g}. "
            "The verdict is about the arithmetic, not the fit. Try more steps, another rate or Adam."
        )
    return found


def _polished(trainer: NumpyTrainer, params: Params) -> tuple[float, Params]:
    """The lowest loss that a short run of L-BFGS meets, and where."""
    from scipy.optimize import minimize  # slow to import, so only when needed

    problem, best = trainer.problem, [(trainer.loss(params), params)]

    def objective(w: Array) -> tuple[float, Array]:
        point = problem.from_vector(w)
        try:
            loss, grads = trainer.loss_and_grad(point)
        except InputError:  # outside the loss's domain
            return np.inf, np.zeros(len(w))
        if loss < best[0][0]:
            best[0] = loss, point
        return loss, problem.vector(problem.by_name(grads))

    minimize(objective, problem.vector(params), jac=True, method="L-BFGS-B", options={"maxfun": EVALUATIONS})
    return best[0]
