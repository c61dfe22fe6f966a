"""`gradparity backends`: what is installed, and how to get the rest."""

from typing import Any

from gradparity.backends import registry
from gradparity.cli import options, terminal
from gradparity.shared.text import printable


def command(as_json: options.AsJson = False) -> None:
    """List the backends with their versions, modes and devices."""
    with terminal.progress() as say:
        found = {name: _describe(name, say) for name in (*registry.TRAINERS, *registry.registered())}
    if as_json:
        terminal.print_json({"backends": found})
        return
    rows = []
    for name, about in found.items():
        modes, devices = ", ".join(about["modes"]), ", ".join(about["devices"])
        rows.append({"backend": name, "version": about["version"] or "missing", "modes": modes, "devices": devices})
    out = terminal.console()
    out.print(terminal.table(rows, text=list(rows[0])))
    for about in found.values():
        if about["problem"]:
            out.print(printable(about["problem"]), soft_wrap=True)


def _describe(name: str, say: terminal.Say) -> dict[str, Any]:
    broken = terminal.load_what_works([name], say)
    if broken:
        return {"version": None, "modes": (), "devices": (), "problem": f"{broken[name]}."}
    kind = registry.trainer_class(name)
    modes, devices = registry.modes(kind), registry.devices(kind)
    return {"version": registry.version(name), "modes": modes, "devices": devices, "problem": None}
