"""`gradparity backends`: what is installed, and how to get the rest."""

from typing import Annotated, Any

from typer import Option

from gradparity.backends import registry
from gradparity.cli import options, terminal
from gradparity.shared.text import printable


def command(
    devices: Annotated[bool, Option("--devices", help="Import each backend, and ask it for its devices.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """List the backends with their versions and modes."""
    with terminal.progress() as say:
        found = {name: _describe(name, devices, say) for name in (*registry.TRAINERS, *registry.registered())}
    if as_json:
        terminal.print_json({"backends": found})
        return
    rows = []
    for name, about in found.items():
        row = {"backend": name, "version": about["version"] or "missing", "modes": ", ".join(about["modes"] or ())}
        rows.append(row | {"devices": ", ".join(about["devices"] or ())} if devices else row)
    out = terminal.console()
    out.print(terminal.table(rows, text=list(rows[0])))
    for about in found.values():
        if about["problem"]:
            out.print(printable(about["problem"]), soft_wrap=True)
    if not devices:
        out.print("Nothing was imported. --devices tries each backend, and lists its devices.", soft_wrap=True)


def _describe(name: str, probe: bool, say: terminal.Say) -> dict[str, Any]:
    """What is not known without an import is None."""
    version = registry.version(name)
    about = {"version": version, "modes": registry.BUILT_IN_MODES.get(name), "devices": None, "problem": None}
    if version is not None and not probe:
        return about
    broken = terminal.load_what_works([name], say if version else lambda doing: None)
    if broken:
        return about | {"modes": (), "devices": (), "problem": f"{broken[name]}."}
    kind = registry.trainer_class(name)
    return about | {"modes": registry.modes(kind), "devices": registry.devices(kind)}
