"""Which framework and mode to pick for a user's file: every derivative and the whole fit, side by side."""

import math
from collections import defaultdict
from dataclasses import dataclass

from gradparity.benchmarks.cases.workloads import USERS_LOSS
from gradparity.benchmarks.reporting import summary
from gradparity.benchmarks.reporting.results import Results, start_alike
from gradparity.benchmarks.reporting.summary import Row
from gradparity.pages.render import Marked
from gradparity.shared.models.users_problem import CUSTOM
from gradparity.shared.text import duration, listed

CAPTION = "In brackets is the multiple of the loss's own time, in the same framework and mode."


@dataclass(frozen=True)
class Overview:
    table: list[dict[str, str]]  # a row for each contender
    picks: list[str]  # a sentence for each column


def overviews(results: Results) -> dict[str, Overview]:
    """By file and dtype."""
    columns: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    for rows in summary.tables(results).values():
        cell = rows[0].cell
        if cell["model"] in (USERS_LOSS, CUSTOM):
            batch = f", batch {cell['batch_size']}" if cell["batch_size"] else ""
            what = cell.get("derivative") or f"fit of {cell['steps']} steps"
            columns[f"{cell.get('source')} in {cell['dtype']}{batch}"][what] = [r for r in rows if not r.cell["peer"]]
    return {name: _overview(found) for name, found in columns.items()}


def _overview(columns: dict[str, list[Row]]) -> Overview:
    contenders = dict.fromkeys(row.label for rows in columns.values() for row in rows)
    table = {name: {"contender": name} | dict.fromkeys(columns, "") for name in sorted(contenders)}
    picks = []
    for what, rows in columns.items():
        fastest = _fastest(rows)
        for row in rows:
            table[row.label][what] = _entry(row, row in fastest)
        picks.append(f"{what}: {_pick(rows)}")
    return Overview(list(table.values()), picks)


def _fastest(rows: list[Row]) -> list[Row]:
    """The first, and those that tie with it. The rows are in order."""
    leader = rows[0].headline if rows else None
    return [row for row in rows if leader and row.headline and row.headline.overlaps(leader)]


def _seconds(row: Row) -> float:
    return (row.times.get("fit") or row.times["derivative"]).median


def _entry(row: Row, is_fastest: bool) -> Marked:
    if row.headline is None:
        return Marked(row.cell["status"], "wrong" if row.cell["status"] == "wrong" else "faint")
    multiple = f" ({row.ratio:.1f}x)" if row.ratio else ""
    return Marked(duration(_seconds(row)) + multiple, "best" if is_fastest else "")


def _pick(rows: list[Row]) -> str:
    fastest = _fastest(rows)
    if not fastest:
        return "nothing gave a result that could be ranked."
    best = fastest[0]
    tie = f", tied with {listed([row.label for row in fastest[1:]])}" if len(fastest) > 1 else ""
    sentence = f"{best.label}, at {duration(_seconds(best))}{tie}."
    # Whoever starts sooner is ahead until the faster one has made up for its compilation.
    ahead = {}
    for row in (row for row in rows if start_alike(row.cell, best.cell)):
        head_start = best.cell.get("first_call_cold_s", 0) - row.cell.get("first_call_cold_s", 0)
        if row.headline and best.headline and row not in fastest and head_start > 0:
            ahead[row.label] = math.floor(head_start / (row.headline.median - best.headline.median))
    rival = max(ahead, key=ahead.__getitem__, default=None)
    if rival is not None and ahead[rival] > 1:
        unit = "calls" if best.cell.get("derivative") else "steps"
        sentence += (
            f" With the first call's cost, {rival} is ahead for about {float(f'{ahead[rival]:.2g}'):,.0f} {unit}."
        )
    return sentence
