"""Pictures of a comparison, as matplotlib figures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.comparing.result import Comparison
from gradparity.pages.plots import axes, colour, literal
from gradparity.shared.models.problem import Problem
from gradparity.shared.types import Array, Params

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_POINTS = 600  # of the data or along a curve; more would only make the page heavy


def figures(result: Comparison, features: Sequence[str] = ()) -> dict[str, "Figure"]:
    """By name: "loss curves", "distance from the reference", "fit" or "decision regions", "descent path"."""
    problem, run = result.problem, next(iter(result.backends.values())).run
    if run is None:
        return {}
    names = list(features) or [f"x{j}" for j in range(problem.X.shape[1])]
    curves = {name: found.run.losses for name, found in result.backends.items() if found.run is not None}
    curves = {name: curve for name, curve in curves.items() if np.shape(curve) == run.losses.shape}
    found = {"loss curves": _curves(curves)}
    if len(curves) > 1:
        found["distance from the reference"] = _distances(curves, result.curve_tolerance)
    if problem.classes is None:
        found["fit"] = _fit(problem, run.params, names)
    else:
        found["decision regions"] = _regions(problem, run.params, names)
    if sum(np.size(w) for w in run.params.values()) == 2 and result.steps:
        found["descent path"] = _path(result)
    return found


def _some(n: int) -> Array:
    return np.unique(np.linspace(0, n - 1, MOST_POINTS).round().astype(int))


def _curves(curves: dict[str, Array]) -> "Figure":
    figure, ax = axes("step", "loss")
    for i, (name, curve) in enumerate(curves.items()):  # each thinner than the last, as they lie on top of each other
        t = _some(len(curve))
        ax.plot(t, curve[t], color=colour(name), linewidth=1.6 * (len(curves) - i), label=literal(name))
    reference = next(iter(curves.values()))
    if 0 < 20 * reference.min() < reference.max():
        ax.set_yscale("log")
    ax.legend(frameon=False)
    return figure


def _distances(curves: dict[str, Array], tolerance: Array) -> "Figure":
    figure, ax = axes("step", "gap in the loss (0 is not drawn)")
    (_, reference), *others = curves.items()
    t = _some(len(reference))
    for name, curve in others:
        distance = np.abs(curve - reference)[t]
        ax.plot(t, np.where(distance > 0, distance, np.nan), ".", markersize=4, color=colour(name), label=literal(name))
    judged = t[t < len(tolerance)]
    ax.plot(judged, tolerance[judged], "k--", label="tolerance")
    ax.set_yscale("log")
    spacing = {"columnspacing": 0.8, "handletextpad": 0.3}
    figure.legend(frameon=False, loc="outside upper center", ncols=5, fontsize="small", **spacing)
    return figure


def _fit(problem: Problem, params: Params, names: list[str]) -> "Figure":
    rows = _some(len(problem.X))
    X, y = problem.X[rows], problem.y[rows].reshape(len(rows), -1)[:, 0]
    z = NumpyTrainer(problem).predict(params, X).reshape(len(rows), -1)[:, 0]
    x = X[:, 0] if len(names) == 1 else z
    figure, ax = axes(names[0] if len(names) == 1 else "prediction", "target")
    ax.scatter(x, y, s=14, color=colour("numpy"), linewidths=0)
    ends = [x.argmin(), x.argmax()]
    ax.plot(x[ends], z[ends], color=colour("jax"))
    return figure


def _regions(problem: Problem, params: Params, names: list[str]) -> "Figure":
    """With over two features, this is the slice through their mean along the two widest directions."""
    from matplotlib import colormaps

    assert problem.classes is not None
    rows = _some(len(problem.X))
    X, y, d = problem.X[rows], problem.y[rows], len(names)
    centre, plane = np.zeros(d), np.eye(2, d)
    if d > 2:
        centre = X.mean(axis=0)
        plane = np.linalg.svd(X - centre, full_matrices=False).Vh[:2]
        names = ["first principal component", "second component"]
    points = (X - centre) @ plane.T if d > 1 else np.c_[X, y]
    margin = 0.08 * np.ptp(points, axis=0) + 1e-9
    u, v = np.meshgrid(*np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, 160).T)
    b = centre @ params["W"] + params.get("b", 0)
    z = np.c_[u.ravel(), v.ravel()] @ (plane @ params["W"]) + b
    region = np.searchsorted(problem.classes, problem.decide(z)).reshape(u.shape)
    palette = colormaps["tab10"]
    figure, ax = axes(names[0], names[1] if d > 1 else "class")
    extent = (u.min(), u.max(), v.min(), v.max())
    ax.imshow(palette(region % 10), alpha=0.22, origin="lower", aspect="auto", interpolation="nearest", extent=extent)
    for k in np.unique(y):
        across, up = points[y == k].T
        ax.scatter(across, up, s=14, color=palette(k % 10), linewidths=0, label=literal(problem.classes[k]))
    if len(problem.classes) <= 10:
        figure.legend(frameon=False, loc="outside right center", fontsize="small", handletextpad=0)
    return figure


def _path(result: Comparison) -> "Figure":
    trainer = NumpyTrainer(result.problem)
    path = trainer.path(result.plan, result.start, lambda params: np.hstack([w.ravel() for w in params.values()]))
    split = result.start["W"].size

    def loss(point: Array) -> float:
        parts = {"W": point[:split], "b": point[split:]}
        return trainer.loss({name: parts[name].reshape(shape) for name, shape in result.problem.shapes.items()})

    margin = 0.35 * np.ptp(path, axis=0) + 0.1 * np.ptp(path, axis=0).max() + 1e-9
    u, v = np.meshgrid(*np.linspace(path.min(axis=0) - margin, path.max(axis=0) + margin, 36).T)
    heights = np.apply_along_axis(loss, 2, np.stack([u, v], axis=2))
    figure, ax = axes("W", "b") if split == 1 else axes("W[0]", "W[1]")
    levels = np.unique(np.quantile(heights, np.linspace(0.1, 0.98, 12) ** 2))
    ax.contour(u, v, heights, levels, colors=colour("numpy"), linewidths=0.7)
    steps = np.union1d(np.arange(min(len(path), 100)), _some(len(path)))
    ax.plot(*path[steps].T, ".-", color=colour("torch"), markersize=4, linewidth=1)
    ax.annotate("start", path[0], xytext=(5, 5), textcoords="offset points")
    return figure
