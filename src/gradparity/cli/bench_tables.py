"""Benchmark results in the terminal."""

from collections.abc import Sequence
from dataclasses import asdict

from gradparity.benchmarks.reporting import advice, summary, tables
from gradparity.benchmarks.reporting.results import Cell, Results
from gradparity.cli import terminal
from gradparity.shared.text import listed, printable

MACHINE_KEYS = ("cpu", "threads", "device", "blas")


def show(results: Results, as_json: bool, named: Sequence[str] = ()) -> int:
    """Print the results, and return the exit status. The `named` backends were asked for, and so must not fail."""
    if as_json:
        terminal.print_json(summary.as_document(results))
    else:
        _print_tables(results)
    statuses = {cell["status"] for cell in results.cells}
    if "wrong" in statuses:
        return 1
    if "ok" in statuses:
        failures = _failures(results, named)
        if not failures:
            return 0
        backends = listed(list(dict.fromkeys(cell["backend"] for cell in failures)))
        terminal.remark(f"Asked for by name, but not timed in everything: {backends}.")
        statuses = {cell["status"] for cell in failures}
    return 2 if statuses == {"unavailable"} else 3


def _failures(results: Results, named: Sequence[str]) -> list[Cell]:
    """A mode that cannot run the model is no failure if another mode can. Nor is a derivative that nothing can give."""
    found = []
    for rows in summary.tables(results).values():
        cells = [row.cell for row in rows if not row.cell["peer"]]
        timed = {cell["backend"] for cell in cells if cell["status"] == "ok"}
        for cell in cells:
            is_excused = cell["backend"] in timed or (cell.get("derivative") and not timed)
            is_harmless = cell["status"] == "ok" or (cell["status"] == "unavailable" and is_excused)
            if cell["backend"] in named and not is_harmless:
                found.append(cell)
    return found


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
