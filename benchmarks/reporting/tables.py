"""The benchmark's tables as text, for the terminal and the page alike; and the page's plots."""

import math
from typing import Any

from gradparity.backends.derivatives import GRADIENT, HVP, JVP, PER_EXAMPLE
from gradparity.benchmarks.reporting import advice, summary, sweeps
from gradparity.benchmarks.reporting.results import Results
from gradparity.benchmarks.reporting.statistics import Estimate
from gradparity.benchmarks.reporting.summary import Row
from gradparity.pages import plots
from gradparity.pages.render import Marked, render
from gradparity.shared.text import duration

TEXT = ("contender", "by")  # the columns that hold no numbers
MEANINGS = {
    "x loss": "the derivative's time over that of the loss alone, in the same framework and mode",
    "by": "the fastest of the framework's means that gave the right result",
    "ratio": "loss+grad over loss",
    "cold": "the first call, with compilation; warm if its process had done other work and started the compiler",
    "cached": "the same, with compiled code on disk",
    "pays at": "the steps or calls after which compiling beats eager, if the two started alike",
    "compute": "the share of this machine's measured peak",
    "bus": "the share of its memory bandwidth",
}
TITLES = {
    GRADIENT: "the gradient, by reverse mode",
    JVP: "the slope along one direction, by forward mode",
    HVP: "the Hessian times a vector",
    PER_EXAMPLE: "a gradient for each row",
}
Line = dict[str, str]  # a table's row, by heading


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
    rank = f"{row.rank}=" if row.tied else f"{row.rank}"
    interval = f"{time.low / time.median - 1:+.0%} {time.high / time.median - 1:+.0%}"
    ratio = f"{row.ratio:.1f}" if row.ratio else ""
    line = {"rank": rank, "contender": Marked(row.label, "best" if row.rank == 1 else "")}
    if "derivative" in median:
        line |= {row.cell["derivative"]: median["derivative"], "interval": interval, "loss": median.get("loss", "")}
        return line | {"x loss": ratio, "by": row.cell.get("means", "")}
    line |= {"step": median["step"], "interval": interval, "loss+grad": median.get("gradient", "")}
    return line | {"loss": median.get("loss", ""), "ratio": ratio, f"{row.cell['steps']} steps": median.get("fit", "")}


def _pays_at(row: Row) -> str:
    if row.break_even is None:
        return ""
    return "never" if math.isinf(row.break_even) else f"{row.break_even:,.0f}"


def _cost_to_start(row: Row) -> Line:
    warm = " (warm)" if row.cell.get("warm_start") else ""
    return {
        "contender": row.label,
        "import": duration(row.cell.get("import_s")),
        "cold": duration(row.cell.get("first_call_cold_s")) + warm,
        "cached": duration(row.cell.get("first_call_cached_s")),
        "pays at": _pays_at(row),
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


def heading(name: str, rows: list[Row]) -> str:
    cell = rows[0].cell
    if not cell.get("derivative"):
        return name
    on_rows = f", on {cell['rows']:,} rows" if cell["rows"] else ""
    return f"{name}: {TITLES.get(cell['derivative'], '')}{on_rows}"


def setting(results: Results) -> str:
    machine: dict[str, Any] = results.machine
    versions = ", ".join(f"{name} {version}" for name, version in machine.get("versions", {}).items())
    cpu, threads, device, blas = map(machine.get, ("cpu", "threads", "device", "blas"))
    cards = sorted({str(cell["device"]) for cell in results.cells if cell.get("device", "cpu") != "cpu"})
    where = f"{device} ({', '.join(cards)})" if cards else device
    return f"{cpu}, {threads} threads, {where}, BLAS {blas}; {versions}"


def legend(results: Results) -> str:
    """For the columns that are shown, and with the coverage that these samples give."""
    groups = summary.tables(results).values()
    coverages = [row.coverage for rows in groups for row in rows if row.coverage is not None]
    if not coverages:
        return ""
    shown = {heading for rows in groups for table in columns(rows) if table for heading in table[0]}
    meanings = " ".join(f"{heading}: {meaning}." for heading, meaning in MEANINGS.items() if heading in shown)
    chance = f"{math.floor(100 * min(coverages))}%"
    return f"Times are medians, with {chance} intervals; an overlap is a tie (=). {meanings}"


def remarks(results: Results) -> list[str]:
    lines = [*sweeps.winners(results), *summary.speeds(results)]
    uncontrolled = results.machine.get("uncontrolled")
    return [*lines, f"Not controlled: {'; '.join(uncontrolled)}."] if uncontrolled else lines


def page(results: Results) -> str:
    sections = []
    for name, rows in summary.tables(results).items():
        timed = {row.label: row.headline for row in rows if row.headline}
        what = "a call" if rows[0].cell.get("derivative") else "a step"
        plot = plots.svg(plots.ranking(timed, f"seconds for {what}")) if timed and not rows[0].cell["sweep"] else ""
        sections.append(
            {"name": heading(name, rows), "plot": plot, "tables": columns(rows), "unranked": unranked(rows)}
        )
    drawn = {}
    for sweep, lines in sweeps.lines(results).items():
        curves = {name: [(x, *time) for x, time in line.items()] for name, line in lines.items()}
        drawn[sweep.title] = plots.svg(plots.sweep(curves, sweep.varied))
    return render(
        "bench.html",
        title="Benchmark",
        setting=setting(results),
        legend=legend(results),
        text=TEXT,
        caption=advice.CAPTION,
        overviews=advice.overviews(results),
        sections=sections,
        sweeps=drawn,
        remarks=remarks(results),
        sources=results.sources,
    )
