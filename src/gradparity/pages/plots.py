"""Matplotlib figures that sit in a page, light or dark; and the benchmark's two plots."""

import io
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

from gradparity.shared.text import printable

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
OTHERS = ("#8b5cf6", "#0fb5c9", "#a3752c", "#e879b9", "#84a91c", "#5b6fd6")
DASHES = {"eager": ":", "compiled": "--", "fused": "-"}


def colours(names: Iterable[str]) -> dict[str, str]:
    """A backend keeps its colour in every mode and plot. Those that are not ours each get one of their own."""
    backends = {name: name.removeprefix("hand-written ").partition(" ")[0] for name in names}
    others = [backend for backend in dict.fromkeys(backends.values()) if backend not in COLOURS]
    known = COLOURS | {backend: OTHERS[i % len(OTHERS)] for i, backend in enumerate(others)}
    return {name: known[backend] for name, backend in backends.items()}


def literal(text: object, room: int = 44) -> str:
    """On one line, and cut in the middle to `room` columns, since names often differ only at their ends."""
    line = printable(" ".join(str(text).split()))
    if cell_len(line) > room:
        end = set_cell_size(line[::-1], room // 3).rstrip()[::-1]
        line = f"{set_cell_size(line, room - room // 3 - 1).rstrip()}…{end}"
    line = line.replace("$", r"\$")  # matplotlib would read what stands between two as mathematics
    return f" {line}" if line.startswith("_") else line  # and would leave this out of a legend


def axes(x_label: str, y_label: str = "", height: float = 3.4, width: float = 5.0) -> tuple["Figure", "Axes"]:
    """On a figure that pyplot does not know of, so the user's own figures and backend are untouched."""
    from matplotlib.figure import Figure  # slow to import, so only when needed

    figure = Figure(figsize=(width, height), layout="constrained")
    ax = figure.subplots()
    ax.set(xlabel=literal(x_label), ylabel=literal(y_label, 32))
    ax.spines[["top", "right"]].set_visible(False)
    return figure, ax


def svg(figure: "Figure") -> str:
    """Inline SVG whose black follows the page's text colour. The browser sets its text, in any script."""
    from markupsafe import Markup
    from matplotlib import rc_context

    out, no_metadata = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(out, format="svg", transparent=True, metadata=no_metadata)
    drawing = re.sub(r"<style.*?</style>", "", out.getvalue()[out.getvalue().index("<svg") :], flags=re.DOTALL)
    ax = figure.axes[0]
    opening = Markup('<svg class="plot" role="img" aria-label="{} {}"').format(ax.get_ylabel(), ax.get_xlabel())
    return opening + Markup(drawing.removeprefix("<svg").replace(": #000000", ": currentColor"))


def ranking(times: Mapping[str, tuple[float, float, float]], x_label: str) -> "Figure":
    """A dot for each (median, low, high). Bars would mean nothing on a logarithmic axis."""
    figure, ax = axes(x_label, height=0.9 + 0.26 * len(times), width=5.6)
    for y, (name, colour) in enumerate(colours(times).items()):
        median, low, high = times[name]
        face = "none" if name.startswith("hand-written") else colour
        ax.errorbar(median, y, xerr=[[median - low], [high - median]], fmt="o", color=colour, mfc=face, capsize=3)
    labels = [literal(name, 32) for name in times]
    ax.set(xscale="log", yticks=range(len(times)), yticklabels=labels, ylim=(len(times) - 0.5, -0.5))
    ax.grid(alpha=0.25)
    return figure


def sweep(lines: Mapping[str, Sequence[tuple[float, float, float, float]]], x_label: str) -> "Figure":
    """A line for each contender, through (x, median, low, high)."""
    figure, ax = axes(x_label, "seconds for a step", height=3.8 + 0.1 * len(lines), width=5.6)
    for name, colour in colours(lines).items():
        x, median, low, high = zip(*sorted(lines[name]), strict=True)
        marker = "x" if name.startswith("hand-written") else "."
        dashes = DASHES.get(name.split()[-1], "-")
        ax.plot(x, median, marker=marker, color=colour, linestyle=dashes, label=literal(name, 32))
        ax.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    ax.set(xscale="log", yscale="log")
    ax.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    return figure
