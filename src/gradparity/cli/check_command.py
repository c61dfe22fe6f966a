"""`gradparity check`: judge the hand-derived gradient in a file."""

import math
from pathlib import Path
from typing import Annotated

import typer

import gradparity as gp
from gradparity.cli import choices, options, terminal
from gradparity.shared.text import printable


def command(
    file: Annotated[Path, typer.Argument(help="A Python file with a loss and its gradient.")],
    *,
    code: options.Code,
    derivative: options.Derivative = None,
    domain: options.Domain = None,
    backends: options.Frameworks = "all",
    seed: Annotated[int, typer.Option(min=0, help="Seeds the points that are tried.")] = 0,
    as_json: options.AsJson = False,
) -> None:
    """Check a hand-derived gradient, and name the mistake.

    This runs FILE as Python, so give it only code that you trust.
    """
    from gradparity.usercode.inference import scripts

    with scripts.load(code.where(file, derivative, domain)) as script:

        def check(frameworks: list[str]) -> gp.Report:
            keywords = vars(script.stated) | script.kwargs
            return gp.check(script.loss, script.grad, *script.args, backends=frameworks, seed=seed, **keywords)

        wanted = choices.frameworks(backends)
        report = check([])
        if wanted and "trace" in report.oracles:  # their imports take seconds, and they need a trace
            with terminal.progress() as say:
                say(report.verdict + ", so far; asking the frameworks too")
                broken = terminal.load_what_works(wanted, say, required=backends != "all")
            report = check([name for name in wanted if name not in broken])
            report.silent |= broken
    if as_json:
        terminal.print_json(report.to_dict())
    else:
        show(report)
    raise typer.Exit(terminal.EXIT_STATUS[report.verdict])


def show(report: "gp.Report") -> None:
    out = terminal.console()
    out.print(terminal.coloured(report.verdict.upper(), report.verdict), "", printable(report.summary), soft_wrap=True)
    if report.errors:
        heading, rows = "relative error against", []
        for name, errors in report.errors.items():
            cells = {oracle: "-" if math.isnan(error) else f"{error:.1e}" for oracle, error in errors.items()}
            rows.append({heading: f"d{name}", **cells})
        out.print("", terminal.table(rows, text=[heading]), "")
    for line in report.remarks:
        out.print(printable(line), soft_wrap=True)
