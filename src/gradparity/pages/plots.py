"""Matplotlib figures that sit in a page, light or dark; and the benchmark's two plots."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = {
    "numpy": "#8a8f98",
    "torch": "#e5533d",
    "jax": "#3b82f6",
    "tensorflow": "#e59a00",
    "numba": "#16a371",
    "keras": "#c2409a",
}
OTHER = "#8b5cf6"
DASHES = {"eager": ":", "compiled": "--", "fused": "-"}


def colour(name: str) -> str:
    return COLOURS.get(name.removeprefix("hand-written ").partition(" ")[0], OTHER)


def literal(text: object) -> str:
    """Matplotlib would read what stands between two dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def axes(x_label: str, y_label: str = "", height: float = 3.4, width: float = 5.6) -> tuple["Figure", "Axes"]:
    """On a figure that pyplot does not know of, so the user's own figures and backend are untouched."""
    from matplotlib.figure import Figure  # slow to import, so only when needed

    figure = Figure(figsize=(width, height), layout="constrained")
    ax = figure.subplots()
    ax.set(xlabel=literal(x_label), ylabel=literal(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    return figure, ax


def svg(figure: "Figure") -> str:
    """Inline SVG whose black follows the page's text colour."""
    from markupsafe import Markup

    out = io.StringIO()
    figure.savefig(out, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    drawing = re.sub(r"<style.*?</style>", "", out.getvalue()[out.getvalue().index("<svg") :], flags=re.DOTALL)
    ax = figure.axes[0]
    opening = Markup('<svg class="plot" role="img" aria-label="{} {}"').format(ax.get_ylabel(), ax.get_xlabel())
    return opening + Markup(drawing.removeprefix("<svg").replace("#000000", "currentColor"))


def ranking(times: Mapping[str, tuple[float, float, float]], x_label: str) -> "Figure":
    """A dot for each (median, low, high). Bars would mean nothing on a logarithmic axis."""
    figure, ax = axes(x_label, height=0.9 + 0.26 * len(times), width=7.5)
    for y, (name, (median, low, high)) in enumerate(times.items()):
        face = "none" if name.startswith("hand-written") else colour(name)
        ax.errorbar(median, y, xerr=[[median - low], [high - median]], fmt="o", color=colour(name), mfc=face, capsize=3)
    ax.set(xscale="log", yticks=range(len(times)), yticklabels=list(map(literal, times)), ylim=(len(times) - 0.5, -0.5))
    ax.grid(alpha=0.25)
    return figure


def sweep(lines: Mapping[str, Sequence[tuple[float, float, float, float]]], x_label: str) -> "Figure":
    """A line for each contender, through (x, median, low, high)."""
    figure, ax = axes(x_label, "seconds for a step", height=4, width=7.5)
    for name, line in lines.items():
        x, median, low, high = zip(*sorted(line), strict=True)
        marker = "x" if name.startswith("hand-written") else "."
        dashes = DASHES.get(name.split()[-1], "-")
        ax.plot(x, median, marker=marker, color=colour(name), linestyle=dashes, label=literal(name))
        ax.fill_between(x, low, high, color=colour(name), alpha=0.15, linewidth=0)
    ax.set(xscale="log", yscale="log")
    ax.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    return figure
