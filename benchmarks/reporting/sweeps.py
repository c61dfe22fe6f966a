"""A sweep's lines, and who is fastest along them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gradparity.backends import registry
from gradparity.benchmarks.reporting.results import Cell, Results, label
from gradparity.benchmarks.reporting.statistics import Estimate
from gradparity.benchmarks.reporting.summary import estimates
from gradparity.shared.text import listed

Lines = dict[str, dict[int, Estimate]]  # each contender's step, by the value that varies


class Sweep(NamedTuple):
    varied: str
    fixed: str  # all else about its workloads

    @property
    def title(self) -> str:
        return f"Over {self.varied} ({self.fixed})"


def lines(results: Results) -> dict[Sweep, Lines]:
    found: dict[Sweep, Lines] = defaultdict(lambda: defaultdict(dict))
    swept = [cell for cell in results.cells if cell["sweep"] and "step" in estimates(cell)]
    batch_sizes = sorted({cell["batch_size"] for cell in swept if cell["batch_size"] and cell["sweep"] == "rows"})
    for cell in swept:
        x = (cell["batch_size"] or cell["rows"]) if cell["sweep"] == "batch" else cell[cell["sweep"]]
        found[Sweep(cell["sweep"], _fixed(cell, batch_sizes))][label(cell)][x] = estimates(cell)["step"]
    return found


def _fixed(cell: Cell, batch_sizes: list[int]) -> str:
    parts = [cell["model"], cell["dtype"]]
    parts += [f"{cell[key]:,} {key}" for key in ("rows", "features", "classes") if key != cell["sweep"]]
    if cell.get("hidden"):
        parts.append(f"hidden {','.join(map(str, cell['hidden']))}")
    batch = cell["batch_size"]
    if cell["sweep"] == "rows" and batch is None:  # a batch larger than the rows is recorded as none
        batch = next((size for size in batch_sizes if size >= cell["rows"]), None)
    if batch and cell["sweep"] != "batch":
        parts.append(f"batch {batch}")
    return ", ".join(parts)


def winners(results: Results) -> Iterator[str]:
    """Of all the backends, and then of the frameworks alone if that is another story."""
    for sweep, everyone in lines(results).items():
        backends = {name: line for name, line in everyone.items() if not name.startswith("hand-written")}
        frameworks = {name: line for name, line in backends.items() if name.partition(" ")[0] in registry.FRAMEWORKS}
        if not backends:
            continue
        sentence = f"{sweep.title}, the fastest is {_stretches(backends)}."
        if frameworks and _stretches(frameworks) != _stretches(backends):
            sentence += f" Of the frameworks it is {_stretches(frameworks)}."
        yield sentence


def _stretches(contenders: Lines) -> str:
    def fastest(x: int) -> str:
        here = {name: line[x] for name, line in contenders.items() if x in line}
        best = min(here.values(), key=lambda time: time.median)
        tied = [name for name, time in here.items() if time.overlaps(best)]
        return tied[0] if len(tied) == 1 else f"a tie of {listed(tied)}"

    stretches = []
    for who, values in itertools.groupby(sorted({x for line in contenders.values() for x in line}), fastest):
        first, *rest = values
        stretches.append(f"{who} from {first:,} to {rest[-1]:,}" if rest else f"{who} at {first:,}")
    return "; ".join(stretches)
