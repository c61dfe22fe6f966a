"""Pictures of a trained model on its data, in the data's own units and names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.pages.plots import COLOURS, axes, literal
from gradparity.shared.models.problem import Problem
from gradparity.shared.text import label_text
from gradparity.shared.types import Array, Params

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_POINTS = 600  # of the data or along a curve; more would only make the page heavy
MOST_IN_A_LEGEND = 10


@dataclass(frozen=True)
class Names:
    features: Sequence[str]
    target: str
    classes: Sequence[str]


def some(n: int) -> Array:
    return np.unique(np.linspace(0, n - 1, min(n, MOST_POINTS)).round().astype(int))


def _sample(problem: Problem) -> tuple[Array, str]:
    """Rows to draw, and a sentence if they are not all."""
    n = len(problem.X)
    if n <= MOST_POINTS:
        return np.arange(n), ""
    rows = np.sort(np.random.default_rng(0).choice(n, MOST_POINTS, replace=False))
    return rows, f"The points are a sample of {MOST_POINTS} of the {n:,} rows. "


def _in_data_units(problem: Problem, X: Array) -> Array:
    return X if problem.scales is None else X * problem.scales + problem.means


def fit(problem: Problem, params: Params, names: Names) -> "Figure":
    """Against the only feature, or else against the prediction. Of several outputs it shows the first."""
    trainer, (rows, caption) = NumpyTrainer(problem), _sample(problem)
    X, y = problem.X[rows], problem.y[rows].reshape(len(rows), -1)[:, 0]
    if X.shape[1] == 1:
        grid = np.linspace(X.min(axis=0), X.max(axis=0), 200)
        x, line = _in_data_units(problem, X)[:, 0], _in_data_units(problem, grid)[:, 0]
        z = trainer.predict(params, grid).reshape(len(grid), -1)[:, 0]
        figure, ax = axes(names.features[0], names.target)
        caption += "The line is the model."
    else:
        x = trainer.predict(params, X).reshape(len(rows), -1)[:, 0]
        line = z = np.array([x.min(), x.max()])
        figure, ax = axes(f"predicted {names.target}", names.target)
        caption += "A perfect prediction would lie on the line."
    ax.scatter(x, y, s=14, color=COLOURS["numpy"], linewidths=0)
    ax.plot(line, z, color=COLOURS["jax"])
    if problem.n_outputs > 1:
        caption += f" This is the first of {problem.n_outputs} outputs."
    figure.set_label(caption)
    return figure


def regions(problem: Problem, params: Params, names: Names) -> "Figure":
    """With over two features, this is the slice through their mean along the two widest directions."""
    from matplotlib import colormaps

    assert problem.classes is not None
    trainer, (rows, caption) = NumpyTrainer(problem), _sample(problem)
    X, y, d = problem.X[rows], problem.y[rows], problem.X.shape[1]
    if d > 2:
        centre = X.mean(axis=0)
        plane = np.linalg.svd(X - centre, full_matrices=False).Vh[:2]
        points = (X - centre) @ plane.T
        figure, ax = axes("first principal component", "second component")
        caption += (
            f"The colours are one flat slice through {d} features, and the points are projected onto it. "
            "So a point on another class's colour may still be classified rightly. "
        )
    else:
        centre = np.zeros(d) if problem.scales is None else -np.asarray(problem.means) / problem.scales
        plane = np.eye(2, d) / (1 if problem.scales is None else problem.scales)
        points = np.c_[_in_data_units(problem, X), y][:, :2]
        figure, ax = axes(names.features[0], names.features[1] if d > 1 else names.target)
    margin = 0.08 * np.ptp(points, axis=0) + 1e-9
    u, v = np.meshgrid(*np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, 160).T)
    grid = centre + np.c_[u.ravel(), v.ravel()] @ plane
    region = problem.kind.decide(trainer.logits(params, grid)).reshape(u.shape)
    palette = colormaps["tab10"]
    extent = (u.min(), u.max(), v.min(), v.max())
    ax.imshow(palette(region % 10), alpha=0.22, origin="lower", aspect="auto", interpolation="nearest", extent=extent)

    labels = list(names.classes) or [label_text(label) for label in problem.classes.tolist()]
    is_right = problem.kind.decide(trainer.logits(params, X)) == y
    for k in np.unique(y):
        right, wrong, colour = points[(y == k) & is_right], points[(y == k) & ~is_right], palette(k % 10)
        ax.scatter(right[:, 0], right[:, 1], s=14, color=colour, linewidths=0, label=literal(labels[k], 24))
        ax.scatter(wrong[:, 0], wrong[:, 1], s=26, color=colour, linewidths=1.2, marker="x")
    if len(labels) <= MOST_IN_A_LEGEND:
        columns = 2 if max(map(len, labels)) > 10 else 5
        figure.legend(frameon=False, loc="outside upper center", ncols=columns, fontsize="small", handletextpad=0)
        if d == 1:
            ax.set_yticks(range(len(labels)), [literal(label, 12) for label in labels])
    else:
        caption += f"The {len(labels)} classes share 10 colours. "
    figure.set_label(f"{caption}A cross is a row that the model gets wrong: {np.sum(~is_right)} of these {len(y)}.")
    return figure
