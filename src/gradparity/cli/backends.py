"""`gradparity backends`: what is installed, and how to get the rest."""

import sys
from collections.abc import Callable
from typing import Any

from gradparity.backends import registry
from gradparity.cli import options, terminal
from gradparity.shared.text import printable


def command(
    as_json: options.AsJson = False,
) -> None:
    """List the backends with their versions, modes and devices."""
    from rich.table import Table

    with terminal.progress() as say:
        found = {name: _describe(name, say) for name in registry.TRAINERS}
    if as_json:
        terminal.print_json({"backends": found})
        return
    table = Table("backend", "version", "modes", "devices", box=None)
    for name, about in found.items():
        table.add_row(name, about["version"] or "missing", ", ".join(about["modes"]), ", ".join(about["devices"]))
    out = terminal.console()
    out.print(table)
    for about in found.values():
        if about["problem"]:
            out.print(printable(about["problem"]), soft_wrap=True)


def _describe(name: str, say: Callable[[str], object]) -> dict[str, Any]:
    if broken := terminal.load_what_works([name], say):
        return {"version": None, "modes": (), "devices": (), "problem": f"{broken[name]}."}
    kind = registry.trainer_class(name)
    return {
        "version": sys.modules[name].__version__,
        "modes": kind.modes,
        "devices": kind.devices(),
        "problem": None,
    }
