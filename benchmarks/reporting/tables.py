"""The benchmark's tables as text, for the terminal and the page alike; and the page's plots."""

import math
from typing import Any

from gradparity.benchmarks.reporting import summary
from gradparity.benchmarks.reporting.results import Results
from gradparity.benchmarks.reporting.summary import Row
from gradparity.pages import plots
from gradparity.pages.render import render


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, factor = next(((u, f) for u, f in (("s", 1), ("ms", 1e3)) if seconds * f >= 0.9995), ("µs", 1e6))
    return f"{seconds * factor:.3g} {unit}" if seconds < 999 else f"{seconds:.0f} s"


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}" if value >= 0.01 else "<1%"


def columns(rows: list[Row]) -> tuple[list[dict[str, str]], list[dict[str, str]]]:
    """Two tables for one workload: its steady speed, and what it costs to get there. Empty columns are left out."""
    steady, start = [], []
    for row in (row for row in rows if row.headline):
        cell, time = row.cell, row.headline
        assert time is not None
        median = {metric: duration(estimate.median) for metric, estimate in row.times.items()}
        steady.append(
            {
                "rank": f"{row.rank}{'=' * row.tied}",
                "contender": row.label,
                "step": median.get("step", ""),
                "loss+grad": median.get("gradient", ""),
                "interval": f"{time.low / time.median - 1:+.0%} {time.high / time.median - 1:+.0%}",
                "loss": median.get("loss", ""),
                "ratio": f"{row.gradient_ratio:.1f}" if row.gradient_ratio else "",
                f"{cell['steps']} steps": median.get("fit", ""),
            }
        )
        if "step" in median:  # the interval stands beside what it belongs to
            steady[-1] = {key: steady[-1][key] for key in ("rank", "contender", "step", "interval")} | steady[-1]
        pays = "" if row.break_even is None else "never" if math.isinf(row.break_even) else f"{row.break_even:,.0f}"
        start.append(
            {
                "contender": row.label,
                "import": duration(cell.get("import_s")),
                "cold": duration(cell.get("first_call_cold_s")),
                "cached": duration(cell.get("first_call_cached_s")),
                "pays at": pays,
                "memory": f"{cell.get('peak_memory_bytes', 0) / 1e6:,.0f} MB",
                "compute": _share(row.compute_share),
                "bus": _share(row.memory_share),
            }
        )
    first, second = (
        [{k: v for k, v in line.items() if any(other.get(k) for other in table)} for line in table]
        for table in (steady, start)
    )
    return first, second


def unranked(rows: list[Row]) -> list[str]:
    return [
        f"{row.label} is not ranked ({row.cell['status']}): {row.cell.get('message', '')}"
        for row in rows
        if not row.headline
    ]


LEGEND = (
    "Times are medians; overlapping 95% intervals are a tie (=). ratio: loss+grad over loss. cold, cached: the first "
    "call, with compilation. pays at: the steps after which compiling beats eager. compute, bus: shares of this "
    "machine's measured peak and memory bandwidth."
)


def setting(machine: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine.get("versions", {}).items())
    cpu, threads, device, blas = map(machine.get, ("cpu", "threads", "device", "blas"))
    return f"{cpu}, {threads} threads, {device}, BLAS {blas}; {versions}"


def page(results: Results) -> str:
    sections = []
    for name, rows in summary.tables(results).items():
        timed = {row.label: (t.median, t.low, t.high) for row in rows if (t := row.headline)}
        what = "a loss with its gradient" if rows[0].cell["model"] == "loss" else "a step"
        plot = plots.svg(plots.ranking(timed, f"seconds for {what}")) if timed and not rows[0].cell["sweep"] else ""
        sections.append({"name": name, "plot": plot, "tables": columns(rows), "unranked": unranked(rows)})
    sweeps = [
        plots.svg(
            plots.sweep({name: [(x, t.median, t.low, t.high) for x, t in line] for name, line in lines.items()}, title)
        )
        for title, lines in summary.sweeps(results).items()
    ]
    return render(
        "bench.html",
        title="Benchmark",
        setting=setting(results.machine),
        legend=LEGEND,
        sections=sections,
        sweeps=sweeps,
        remarks=summary.remarks(results),
    )
