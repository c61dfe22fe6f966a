"""Comparisons as one table in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Column, Table
from rich.text import Text

import gradparity as gp
from gradparity.cli import terminal
from gradparity.comparing import display
from gradparity.comparing.result import worst
from gradparity.shared.text import printable


def show(found: Sequence[tuple[gp.Dataset, gp.Comparison]], standardized: bool) -> None:
    out = terminal.console()
    columns = [Column(Text(printable(name)), overflow="fold") for name in ("", *found[0][1].backends)]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=0 if out.width < 90 else (0, 1, 0, 0)
    )
    for dataset, result in found:
        out.print(printable(f"{dataset.name}: {display.setting(result, standardized)}"))
        for name, cells in display.rows(result).items():
            heading = Text(printable(dataset.name), style="bold") if name == "verdict" else name
            narrow = out.width < 90  # an 80-column terminal has no room for the spaces around <
            table.add_row(
                heading,
                *(terminal.coloured(text.replace(" < ", "<") if narrow else text, verdict) for text, verdict in cells),
            )
        table.add_section()
    out.print("", table, "")
    if len(columns) > 2:
        out.print(display.LEGEND)
    for dataset, result in found:
        for message in result.messages:
            out.print(printable(f"{dataset.name}: {message}"), soft_wrap=True)
    verdict = worst(result.verdict for _, result in found)
    out.print(terminal.coloured(verdict.upper(), verdict))
