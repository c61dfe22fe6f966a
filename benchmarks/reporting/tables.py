"""The benchmark's tables as text, for the terminal and the page alike; and the page's plots."""

import math
from typing import Any

from gradparity.benchmarks.reporting import summary
from gradparity.benchmarks.reporting.results import Results, is_users_loss
from gradparity.benchmarks.reporting.statistics import Estimate
from gradparity.benchmarks.reporting.summary import Row
from gradparity.pages import plots
from gradparity.pages.render import render

LEGEND = (
    "Times are medians; overlapping 95% intervals are a tie (=). ratio: loss+grad over loss. cold, cached: the first "
    "call, with compilation. pays at: the steps after which compiling beats eager. compute, bus: shares of this "
    "machine's measured peak and memory bandwidth."
)
Line = dict[str, str]  # a table's row, by heading


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds >= 999:
        return f"{seconds:.0f} s"
    for unit, factor in (("s", 1), ("ms", 1e3)):
        if seconds * factor >= 0.9995:  # from here it rounds to 1
            return f"{seconds * factor:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def _share(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0%}" if value >= 0.01 else "<1%"


def columns(rows: list[Row]) -> tuple[list[Line], list[Line]]:
    """Two tables for one workload: its steady speed, and what it costs to get there."""
    steady = [_steady_speed(row, row.headline) for row in rows if row.headline]
    start = [_cost_to_start(row) for row in rows if row.headline]
    return _without_empty_columns(steady), _without_empty_columns(start)


def _steady_speed(row: Row, time: Estimate) -> Line:
    median = {metric: duration(estimate.median) for metric, estimate in row.times.items()}
    line = {"rank": f"{row.rank}=" if row.tied else f"{row.rank}", "contender": row.label}
    step = {"step": median.get("step", "")}
    gradient = {"loss+grad": median.get("gradient", "")}
    interval = {"interval": f"{time.low / time.median - 1:+.0%} {time.high / time.median - 1:+.0%}"}
    # The interval stands beside what it belongs to.
    line |= (step | interval | gradient) if "step" in median else (step | gradient | interval)
    line["loss"] = median.get("loss", "")
    line["ratio"] = f"{row.gradient_ratio:.1f}" if row.gradient_ratio else ""
    line[f"{row.cell['steps']} steps"] = median.get("fit", "")
    return line


def _cost_to_start(row: Row) -> Line:
    pays = ""
    if row.break_even is not None:
        pays = "never" if math.isinf(row.break_even) else f"{row.break_even:,.0f}"
    return {
        "contender": row.label,
        "import": duration(row.cell.get("import_s")),
        "cold": duration(row.cell.get("first_call_cold_s")),
        "cached": duration(row.cell.get("first_call_cached_s")),
        "pays at": pays,
        "memory": f"{row.cell.get('peak_memory_bytes', 0) / 1e6:,.0f} MB",
        "compute": _share(row.compute_share),
        "bus": _share(row.memory_share),
    }


def _without_empty_columns(table: list[Line]) -> list[Line]:
    filled = {heading for line in table for heading in line if line[heading]}
    return [{heading: line[heading] for heading in line if heading in filled} for line in table]


def unranked(rows: list[Row]) -> list[str]:
    cells = {row.label: row.cell for row in rows if not row.headline}
    return [f"{name} is not ranked ({cell['status']}): {cell.get('message', '')}" for name, cell in cells.items()]


def setting(machine: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine.get("versions", {}).items())
    cpu, threads, device, blas = map(machine.get, ("cpu", "threads", "device", "blas"))
    return f"{cpu}, {threads} threads, {device}, BLAS {blas}; {versions}"


def page(results: Results) -> str:
    sections = []
    for name, rows in summary.tables(results).items():
        timed = {row.label: row.headline for row in rows if row.headline}
        what = "a loss with its gradient" if is_users_loss(rows[0].cell) else "a step"
        plot = plots.svg(plots.ranking(timed, f"seconds for {what}")) if timed and not rows[0].cell["sweep"] else ""
        sections.append({"name": name, "plot": plot, "tables": columns(rows), "unranked": unranked(rows)})
    sweeps = []
    for title, lines in summary.sweeps(results).items():
        curves = {name: [(x, *time) for x, time in line] for name, line in lines.items()}
        sweeps.append(plots.svg(plots.sweep(curves, title)))
    return render(
        "bench.html",
        title="Benchmark",
        setting=setting(results.machine),
        legend=LEGEND,
        sections=sections,
        sweeps=sweeps,
        remarks=summary.remarks(results),
    )
