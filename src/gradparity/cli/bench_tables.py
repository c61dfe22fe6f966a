"""Benchmark results in the terminal."""

from dataclasses import asdict

from gradparity.benchmarks.reporting import summary, tables
from gradparity.benchmarks.reporting.results import Results
from gradparity.cli import terminal
from gradparity.shared.text import printable


def show(results: Results) -> None:
    out = terminal.console()
    out.print(printable(tables.setting(results.machine)))
    for name, rows in summary.tables(results).items():
        out.print(f"\n{printable(name)}", style="bold")
        for table in filter(None, tables.columns(rows)):
            out.print(terminal.table(table, text=["contender"]))
        for line in tables.unranked(rows):
            out.print(printable(line), style="yellow", soft_wrap=True)
    out.print(f"\n{tables.LEGEND}", style="dim")
    for line in (*summary.remarks(results), f"Every sample is in {results.path}."):
        out.print(printable(line), soft_wrap=True)


def show_changes(before: Results, after: Results, as_json: bool) -> int:
    """Print what changed, and return the exit status."""
    changes = summary.changes(before, after)
    verdicts = {change.verdict for change in changes} - {"not compared"}
    differences = [
        key for key in ("cpu", "threads", "device", "blas") if before.machine.get(key) != after.machine.get(key)
    ]
    if as_json:
        terminal.print_json({"changes": list(map(asdict, changes)), "machines_differ_in": differences})
    else:
        out = terminal.console()
        if changes:
            out.print(terminal.table(list(map(asdict, changes)), text=list(asdict(changes[0]))))
        if differences:
            out.print(f"The machines differ in: {', '.join(differences)}.")
        out.print("REGRESSION" if "regression" in verdicts else "No regression." if verdicts else "Nothing to compare.")
    return 1 if "regression" in verdicts else 0 if verdicts else 3
