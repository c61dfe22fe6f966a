"""Pictures of a comparison, as matplotlib figures. A figure's `get_label()` is its caption."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.backends.trainers.users_numpy import traced_if_possible
from gradparity.comparing import fit_figures
from gradparity.comparing.fit_figures import Names, some
from gradparity.comparing.result import Comparison
from gradparity.pages.plots import COLOURS, axes, colours, literal
from gradparity.shared.errors import InputError
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.text import entry_name
from gradparity.shared.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

OVERSHOOT = 1e3  # a diverging run's steps are drawn until its loss has grown by this factor
MOST_OVERSHOOTS = 40


def figures(
    result: Comparison, features: Sequence[str] = (), target: str = "target", class_names: Sequence[str] = ()
) -> dict[str, "Figure"]:
    """By name: "loss curves", "distance from the reference", "fit" or "decision regions", "descent path".

    A run that diverges has "overshoot" in the place of a fit. Features are in the data's own units.
    """
    problem, reference = result.problem, result.reference
    curves = {name: found.curve for name, found in result.backends.items()}
    curves = {name: curve for name, curve in curves.items() if curve.ndim == 1 and 0 < len(curve) <= result.steps + 1}
    if not len(reference.curve):
        return {}
    found = {"loss curves": _curves(curves, result)}
    if len(curves) > 1:
        found["distance from the reference"] = _distances(curves, result)
    if reference.run is not None and not isinstance(problem, UsersProblem):
        names = Names(list(features) or [f"x{j}" for j in range(problem.X.shape[1])], target, class_names)
        if problem.classes is None:
            found["fit"] = fit_figures.fit(problem, reference.run.params, names)
        else:
            found["decision regions"] = fit_figures.regions(problem, reference.run.params, names)
    if len(reference.curve) > 1 and (reference.run is None or problem.size == 2):
        trainer = NumpyTrainer(traced_if_possible(problem))
        with np.errstate(all="ignore"):
            path = trainer.path(result.plan.cut(_steps_to_draw(result)), result.start, problem.vector)
            path = path[np.isfinite(path).all(axis=1)]
            if reference.run is None:
                found["overshoot"] = _overshoot(trainer, path)
            if problem.size == 2:
                found["descent path"] = _path(trainer, path)
    return found


def _steps_to_draw(result: Comparison) -> int:
    curve = result.reference.curve
    if result.reference.run is not None:
        return result.steps
    blown = ~(np.abs(curve) <= OVERSHOOT * abs(curve[0]))
    return min(MOST_OVERSHOOTS, len(curve) - 1, max(3, int(blown.argmax())) if blown.any() else len(curve))


def _over_steps(y_label: str) -> tuple["Figure", "Axes"]:
    figure, ax = axes("step", y_label)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return figure, ax


def _first_steps(path: Array) -> str:
    return "first step" if len(path) == 2 else f"first {len(path) - 1:,} steps"


def _curves(curves: dict[str, Array], result: Comparison) -> "Figure":
    figure, ax = _over_steps("loss")
    for i, (name, colour) in enumerate(colours(curves).items()):
        curve, t = curves[name], some(len(curves[name]))
        # Those that agree lie on top of each other, so each is thinner than the last.
        width = 2 if result.backends[name].has_failed else min(1.6, 8 / len(curves)) * (len(curves) - i)
        t = t[np.isfinite(curve[t])]
        ax.plot(t, curve[t], color=colour, linewidth=width, label=literal(name, 24))
    finite = np.concatenate([curve[np.isfinite(curve)] for curve in curves.values()])
    if len(finite) and 0 < 20 * finite.min() < finite.max():
        ax.set_yscale("log")
    elif len(finite) and np.abs(finite).max() > 1e3 * abs(finite[0]) > 0:
        ax.set_yscale("symlog", linthresh=abs(finite[0]))
    ax.legend(frameon=False, fontsize="small")
    ended = [name for name in curves if result.backends[name].run is None]
    figure.set_label(f"A curve ends where its run diverges: {', '.join(ended)}." if ended else "")
    return figure


def _distances(curves: dict[str, Array], result: Comparison) -> "Figure":
    figure, ax = _over_steps("gap in the loss")
    reference, tolerance, partings = result.reference.curve, result.curve_tolerance, []
    for name, colour in list(colours(curves).items())[1:]:
        length = min(len(reference), len(curves[name]))
        distance = np.abs(curves[name][:length] - reference[:length])
        distance = np.where(np.isfinite(distance) & (distance > 0), distance, np.nan)
        t = some(length)
        ax.plot(t, distance[t], ".", markersize=4, color=colour, label=literal(name, 14))
        check = result.backends[name].checks.get("loss curve")
        if check is not None and check.verdict == "disagree" and check.step is not None and check.step < length:
            ax.plot(check.step, distance[check.step], "o", markersize=11, markerfacecolor="none", color=colour)
            partings.append(f" {name} parts at step {check.step}, in the ring.")
    judged = some(len(tolerance))
    ax.plot(judged, tolerance[judged], "k--", label="tolerance")
    if any(np.nanmax(line.get_ydata(), initial=0) > 0 for line in ax.lines):
        ax.set_yscale("log")
    spacing = {"columnspacing": 0.8, "handletextpad": 0.3}
    figure.legend(frameon=False, loc="outside upper center", ncols=3, fontsize="small", **spacing)
    figure.set_label("A gap of 0 is not drawn." + "".join(partings))
    return figure


def _entry_names(trainer: NumpyTrainer) -> list[tuple[str, tuple[int, ...]]]:
    return [(name, index) for name, shape in trainer.problem.shapes.items() for index in np.ndindex(shape)]


def _units(trainer: NumpyTrainer) -> str:
    return "" if trainer.problem.scales is None else " The parameters are those of the standardised features."


def _overshoot(trainer: NumpyTrainer, path: Array) -> "Figure":
    widest = int(np.ptp(path, axis=0).argmax())
    figure, ax = _over_steps(entry_name(*_entry_names(trainer)[widest]))
    ax.plot(path[:, widest], ".-", color=COLOURS["torch"])
    figure.set_label(f"The parameter that moves most, over the {_first_steps(path)}.{_units(trainer)}")
    return figure


def _path(trainer: NumpyTrainer, path: Array) -> "Figure":
    def loss(point: Array) -> float:
        try:
            return trainer.loss(trainer.problem.from_vector(point))
        except InputError:  # outside the loss's domain
            return np.nan

    margin = 0.35 * np.ptp(path, axis=0) + 0.1 * np.ptp(path, axis=0).max() + 1e-9
    u, v = np.meshgrid(*np.linspace(path.min(axis=0) - margin, path.max(axis=0) + margin, 36).T)
    heights = np.ma.masked_invalid(np.apply_along_axis(loss, 2, np.stack([u, v], axis=2)))
    across, up = (entry_name(*entry) for entry in _entry_names(trainer))
    figure, ax = axes(across, up)
    if heights.count():
        levels = np.unique(np.quantile(heights.compressed(), np.linspace(0.1, 0.98, 12) ** 2))
        ax.contour(u, v, heights, levels, colors=COLOURS["numpy"], linewidths=0.7)
    steps = np.union1d(np.arange(min(len(path), 100)), some(len(path)))
    ax.plot(*path[steps].T, ".-", color=COLOURS["torch"], markersize=4, linewidth=1)
    ax.annotate("start", path[0], xytext=(5, 5), textcoords="offset points")
    figure.set_label(f"The reference's {_first_steps(path)}, on the loss's contours.{_units(trainer)}")
    return figure
