"""Benchmark results in the terminal."""

from dataclasses import asdict

from gradparity.benchmarks.reporting import advice, summary, tables
from gradparity.benchmarks.reporting.results import Results
from gradparity.cli import terminal
from gradparity.shared.text import printable

MACHINE_KEYS = ("cpu", "threads", "device", "blas")


def show(results: Results, as_json: bool) -> int:
    """Print the results, and return the exit status."""
    if as_json:
        terminal.print_json(summary.as_document(results))
    else:
        _print_tables(results)
    statuses = {cell["status"] for cell in results.cells}
    if "wrong" in statuses:
        return 1
    if "ok" in statuses:
        return 0
    return 2 if statuses == {"unavailable"} else 3


def _print_tables(results: Results) -> None:
    out = terminal.console()
    out.print(printable(tables.setting(results)))
    for name, rows in summary.tables(results).items():
        out.print(f"\n{printable(tables.heading(name, rows))}", style="bold")
        for table in filter(None, tables.columns(rows)):
            out.print(terminal.table(table, text=tables.TEXT))
        for line in tables.unranked(rows):
            out.print(printable(line), style="yellow", soft_wrap=True)
    for name, overview in advice.overviews(results).items():
        out.print(f"\nWhich to pick for {printable(name)}", style="bold")
        out.print(terminal.table(overview.table, text=tables.TEXT))
        out.print(advice.CAPTION, style="dim")
        for line in overview.picks:
            out.print(printable(line), soft_wrap=True)
    out.print(f"\n{tables.legend(results)}", style="dim")
    for line in (*tables.remarks(results), f"Every sample is in {results.path}."):
        out.print(printable(line), soft_wrap=True)


def show_changes(before: Results, after: Results, as_json: bool) -> int:
    """Print what changed, and return the exit status."""
    changes = [asdict(change) for change in summary.changes(before, after)]
    verdicts = {change["verdict"] for change in changes} - {"not compared"}
    if "regression" in verdicts:
        conclusion, status = "REGRESSION", 1
    elif verdicts:
        conclusion, status = "No regression.", 0
    else:
        conclusion, status = "Nothing to compare.", 3
    differences = [key for key in MACHINE_KEYS if before.machine.get(key) != after.machine.get(key)]
    if as_json:
        terminal.print_json({"changes": changes, "machines_differ_in": differences})
        return status
    out = terminal.console()
    if changes:
        out.print(terminal.table(changes, text=list(changes[0])))
    if differences:
        out.print(f"The machines differ in: {', '.join(differences)}.")
    out.print(conclusion)
    return status
