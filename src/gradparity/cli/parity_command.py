"""`gradparity parity`: hold the ports in a file against their original."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import gradparity as gp
from gradparity.cli import choices, options, terminal
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.files import require_safe_outputs
from gradparity.shared.text import printable


def command(
    file: Annotated[Path, typer.Argument(help="A Python file with one function in two or more frameworks.")],
    functions: Annotated[
        str | None, Option(help="Their names, as A,B, the reference first. Default: those named after frameworks.")
    ] = None,
    at: Annotated[str | None, Option(help='The arguments, as in "params, X, y". Default: the file\'s own.')] = None,
    wrt: Annotated[str | None, Option(help="What to differentiate by, as w,b. Default: all but the targets.")] = None,
    optimizer: Annotated[str | None, Option(help=f"Train too, with one of: {', '.join(choices.OPTIMIZERS)}.")] = None,
    lr: Annotated[float | None, Option(help="Learning rate. Default: the optimiser's own.")] = None,
    steps: Annotated[int, Option(min=0, help="Steps of training.", show_default="100, with an optimiser")] = 0,
    seed: Annotated[int, Option(min=0, help="Seeds the points that are tried.")] = 0,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare a function with its ports to other frameworks, and name the line where they part.

    This runs FILE as Python, so give it only code that you trust.
    """
    from gradparity.comparing.ports import finding_ports
    from gradparity.usercode.inference import scripts

    require_safe_outputs({"--html": html}, [file])
    chosen = _optimizer(optimizer, lr, steps)
    with scripts.executed(file) as scope:
        named = finding_ports.in_file(scope, choices.given(functions), file.name)
        args, kwargs = scripts.arguments_for(next(iter(named.values())), scope, scripts.Where(file, at=at))
        result = gp.parity(named, *args, wrt=choices.given(wrt), optimizer=chosen, steps=steps, seed=seed, **kwargs)
    if html:
        result.save(html)
    if as_json:
        terminal.print_json(result.to_dict())
    else:
        _show(result)
    raise typer.Exit(terminal.EXIT_STATUS[result.verdict])


def _optimizer(name: str | None, lr: float | None, steps: int) -> gp.Optimizer | None:
    if name is None:
        if lr is not None or steps:
            raise InputError("--lr and --steps are for training. Add --optimizer, such as --optimizer adam.")
        return None
    chosen = choices.OPTIMIZERS[one_of("optimiser", name.lower(), choices.OPTIMIZERS)]
    return chosen if lr is None else replace(chosen, lr=lr)


def _show(result: "gp.Parity") -> None:
    out = terminal.console()
    for name, port in result.ports.items():
        verdict = terminal.coloured(port.verdict.upper(), port.verdict)
        out.print(verdict, "", printable(f"{result.heading(name)}. {port.summary}"), soft_wrap=True)
        for line in port.details:
            out.print(f"  {printable(line)}", soft_wrap=True)
        rows = [{**row, "verdict": terminal.coloured(row["verdict"], row["verdict"])} for row in port.rows]
        out.print(*(["", terminal.table(rows, text=["array", "verdict", "at"])] if rows else []), "")
    for note in result.notes:
        out.print(printable(note), soft_wrap=True)
