"""Comparisons as one table in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Column, Table
from rich.text import Text

import gradparity as gp
from gradparity.cli import terminal
from gradparity.comparing import display
from gradparity.shared.text import printable


def show(found: Sequence[tuple[gp.Dataset, gp.Comparison]], standardized: bool, overall: str) -> None:
    out = terminal.console()
    columns = [Column(Text(printable(name)), overflow="fold") for name in ("", *found[0][1].backends)]
    narrow = out.width < 90  # an 80-column terminal has no room for padding, or for the spaces around <
    padding = (0, 0, 0, 0) if narrow else (0, 1, 0, 0)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=padding)
    for dataset, result in found:
        out.print(printable(f"{dataset.name}: {display.setting(result, standardized)}"))
        for name, cells in display.rows(result).items():
            heading = Text(printable(dataset.name), style="bold") if name == "verdict" else name
            if narrow:
                cells = [(text.replace(" < ", "<"), verdict) for text, verdict in cells]
            table.add_row(heading, *(terminal.coloured(text, verdict) for text, verdict in cells))
        table.add_section()
    out.print("", table, "")
    if len(columns) > 2:
        out.print(display.LEGEND)
    for dataset, result in found:
        for message in result.messages:
            out.print(printable(f"{dataset.name}: {message}"), soft_wrap=True)
    out.print(terminal.coloured(overall.upper(), overall))
