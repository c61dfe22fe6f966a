"""Comparisons as one table in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Column, Table
from rich.text import Text

from gradparity.cli import terminal
from gradparity.comparing import display
from gradparity.shared.text import printable


def show(found: Sequence[display.Shown], overall: str) -> None:
    out = terminal.console()
    columns = [Column(Text(printable(name)), overflow="fold") for name in ("", *found[0].result.backends)]
    narrow = out.width < 90  # an 80-column terminal has no room for padding, or for the spaces around <
    padding = (0, 0, 0, 0) if narrow else (0, 1, 0, 0)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=padding)
    for shown in found:
        name = shown.data.name
        out.print(printable(f"{name}: {display.setting(shown)}"))
        for label, cells in display.rows(shown.result).items():
            heading = Text(printable(name), style="bold") if label == "verdict" else label
            texts = [cell.replace(" < ", "<") if narrow else cell for cell in cells]
            table.add_row(heading, *map(terminal.coloured, texts, [cell.mark for cell in cells]))
        table.add_section()
    out.print("", table, "")
    if display.legend(found):
        out.print(display.legend(found))
    for shown in found:
        for line in (*shown.result.messages, *shown.result.remarks):
            out.print(printable(f"{shown.data.name}: {line}"), soft_wrap=True)
    out.print(terminal.coloured(overall.upper(), overall))
