"""`gradparity check`: judge the hand-derived gradient in a file."""

import math
import sys
import tokenize
from pathlib import Path
from typing import Annotated

import typer

import gradparity as gp
from gradparity.cli import choices, options, terminal
from gradparity.shared.errors import InputError
from gradparity.shared.text import printable


def command(
    file: Annotated[Path, typer.Argument(help="A Python file with a loss and its gradient.")],
    *,
    code: options.Code,
    derivative: options.Derivative = None,
    domain: options.Domain = None,
    backends: options.Frameworks = "all",
    seed: Annotated[int, typer.Option(min=0, help="Seeds the points that are tried.")] = 0,
    fix: Annotated[bool, typer.Option(help="Search for an edit that mends a wrong gradient.")] = True,
    diff: Annotated[bool, typer.Option("--diff", help="Print only the fix, as a patch. FILE is not changed.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Check a hand-derived gradient, and name the mistake.

    This runs FILE as Python, so give it only code that you trust.
    """
    from gradparity.usercode.inference import scripts

    if diff and (as_json or not fix):
        raise InputError("--diff prints the fix alone, and cannot go with --json or --no-fix.")
    with scripts.load(code.where(file, derivative, domain)) as script:

        def check(frameworks: list[str], fix: bool) -> gp.Report:
            keywords = vars(script.stated) | script.kwargs
            return gp.check(script.loss, script.grad, *script.args, fix=fix, backends=frameworks, seed=seed, **keywords)

        wanted = choices.frameworks(backends)
        report = check([], fix)
        if not diff and not as_json:
            _show_verdict(report)  # now, since importing the frameworks takes seconds
        if wanted and not diff and "trace" in report.oracles:  # they need a trace
            with terminal.progress() as say:
                broken = terminal.load_what_works(wanted, say, required=backends != "all")
            witnessed = check([name for name in wanted if name not in broken], fix=False)
            if witnessed.verdict == report.verdict:  # the search need not run twice
                witnessed.summary, witnessed.causes, witnessed.fix = report.summary, report.causes, report.fix
                witnessed.notes = list(dict.fromkeys(report.notes + witnessed.notes))
            elif not as_json:
                print("The check was run again for the frameworks, and this verdict replaces the first:")
                _show_verdict(witnessed)
            report = witnessed
            report.silent |= broken
    if diff:
        terminal.remark(str(report))
        _print_patch(report.fix.diff if report.fix else "", file)
    elif as_json:
        terminal.print_json(report.to_dict())
    else:
        _show_details(report)
    raise typer.Exit(terminal.EXIT_STATUS[report.verdict])


def _print_patch(patch: str, file: Path) -> None:
    """Into a pipe it goes byte for byte, in the file's own encoding, so that it applies."""
    if sys.stdout.isatty():
        print(printable(patch.replace("\r\n", "\n").expandtabs(4)), end="")
        return
    with tokenize.open(file) as source:
        sys.stdout.buffer.write(patch.encode(source.encoding.removesuffix("-sig"), "backslashreplace"))


def _show_verdict(report: "gp.Report") -> None:
    out = terminal.console()
    out.print(terminal.coloured(report.verdict.upper(), report.verdict), "", printable(report.summary), soft_wrap=True)
    if report.fix:
        for line in report.fix.changed:
            colour = "green" if line.startswith("+") else "red"
            out.print(f"  {printable(line.expandtabs(4))}", style=colour, soft_wrap=True)
        out.print(f"  {report.fix.outcome}", soft_wrap=True)
    sys.stdout.flush()


def _show_details(report: "gp.Report") -> None:
    out = terminal.console()
    if report.errors:
        heading, rows = "relative error against", []
        for name, errors in report.errors.items():
            cells = {oracle: "-" if math.isnan(error) else f"{error:.1e}" for oracle, error in errors.items()}
            rows.append({heading: f"d{name}", **cells})
        out.print("", terminal.table(rows, text=[heading]), "")
    for line in report.remarks:
        out.print(printable(line), soft_wrap=True)
