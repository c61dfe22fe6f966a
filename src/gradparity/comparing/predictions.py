"""Hold a backend's predictions against the reference's, for the same parameters."""

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.comparing.judge import judge
from gradparity.comparing.result import Check
from gradparity.shared.models import tolerances
from gradparity.shared.training.trainer import Trainer
from gradparity.shared.types import Params


def check_predictions(trainer: Trainer, reference: NumpyTrainer, params: Params, where: str) -> Check:
    def copied() -> Params:  # the backend may write to them
        return {name: w.copy() for name, w in params.items()}

    problem, dtype = reference.problem, reference.dtype
    X = reference.X[: max(1, len(reference.X) - 1)].copy()  # one row short, to expose a predict that ignores its X
    z = reference.logits(params, X)
    rounding = tolerances.rounding(dtype, X.shape[1], *problem.hidden, problem.n_outputs)
    slack = rounding * tolerances.size_of_z(problem, params, X) + np.finfo(dtype).tiny
    got = np.asarray(trainer.predict(copied(), X))
    if problem.classes is None:
        return judge("prediction", got, z, slack, where)
    if got.shape != (len(X),):
        return Check("disagree", message=f"predict gives shape {got.shape}, not one label for each row.")
    slack = slack.reshape(len(X), -1).max(axis=1)
    lead = np.abs(z) if z.ndim == 1 else np.ptp(np.partition(z, -2, axis=1)[:, -2:], axis=1)
    expected = problem.decide(z)
    wrong = (got != expected) & (lead > 2 * slack)  # a near tie may go either way
    if wrong.any():
        row = int(wrong.argmax())
        message = f"row {row} gets the label {got[row]}{where}, and the reference gives {expected[row]}."
        return Check("disagree", entry=f"row {row}", message=message)
    if not hasattr(trainer, "predict_proba"):
        return Check("agree", 0.0, 0.0)
    p = reference.predict_proba(params, X)
    return judge("probability", trainer.predict_proba(copied(), X), p, rounding + slack[:, None] / 2, where)
