"""Turn the words of a command line into data and optimisers."""

from dataclasses import replace

import numpy as np

import gradparity as gp
from gradparity.backends import registry
from gradparity.backends.replay import FRAMEWORKS
from gradparity.shared.errors import one_of
from gradparity.shared.schedules import Schedule

OPTIMIZERS = {
    "sgd": gp.SGD(),
    "momentum": gp.SGD(momentum=0.9),
    "nesterov": gp.SGD(momentum=0.9, nesterov=True),
    "adam": gp.Adam(),
    "adamw": gp.AdamW(),
    "rmsprop": gp.RMSprop(),
    "adagrad": gp.Adagrad(),
}
SCHEDULES = ("constant", "step", "exponential", "cosine")
DATA_FOR = {"linear": "diabetes", "logistic": "breast_cancer", "softmax": "iris"}


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def frameworks(text: str) -> list[str]:
    """The frameworks that --backends names."""
    if text == "all":
        return [name for name in FRAMEWORKS if name in registry.installed()]
    return [name for name in items(text) if one_of("backend", name, ("none", "numpy", *FRAMEWORKS)) in FRAMEWORKS]


def shares(text: str) -> list[float]:
    try:
        return [float(item) for item in items(text.replace("/", ","))]
    except ValueError:
        raise gp.InputError(f"--split takes numbers such as 60,20,20; got {text!r}.") from None


def optimizer(
    name: str, lr: float | None, schedule: str, problem: gp.Problem, steps: int, batch_size: int | None
) -> gp.Optimizer:
    """The named optimiser, at a rate that suits the data unless one is given."""
    chosen = OPTIMIZERS[one_of("optimiser", name.lower(), OPTIMIZERS)]
    if lr is None and isinstance(chosen, gp.SGD):
        lr = gp.safe_rate(problem, batch_size) * (1 - chosen.momentum)  # momentum lengthens steps by 1 / (1 - mu)
    elif lr is None:
        # An adaptive step moves each weight by about lr, and z by about lr times the root of the curvature.
        rows = len(problem.X) * problem.row_weight(len(problem.X))
        lr = 0.01 * min(1.0, float(np.sqrt(gp.safe_rate(problem) * rows)))
    return replace(chosen, lr=lr, schedule=_schedule(schedule, max(steps, 1)))


def _schedule(name: str, steps: int) -> Schedule | None:
    return {
        "constant": None,
        "step": gp.StepLR(max(1, steps // 4), 0.5),
        "exponential": gp.ExponentialLR(0.1 ** (1 / steps)),
        "cosine": gp.CosineAnnealingLR(steps),
    }[one_of("schedule", name, SCHEDULES)]


def columns(data: gp.Dataset, target: str | None, features: str | None) -> gp.Dataset:
    """`data` with another column as its target, or with only some features."""
    table = {**dict(zip(data.features, data.X.T, strict=True)), data.target: data.y}
    target = data.target if target is None else one_of("column", target, table)
    names = [name for name in data.features if name != target]
    if features is not None:
        names = [one_of("feature", name, names) for name in items(features)]
    model = data.model if target == data.target else "linear"
    return gp.Dataset(
        data.name,
        model,
        np.column_stack([table[name] for name in names]),
        table[target],
        tuple(names),
        target,
    )
