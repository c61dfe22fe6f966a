"""The `gradparity` command."""

import io
import os
import sys
from typing import Annotated

import typer

import gradparity
from gradparity.cli import backends, bench, check, compare, terminal
from gradparity.shared.errors import InputError

app = typer.Typer(
    help="Hold NumPy, PyTorch, JAX and TensorFlow gradients against each other, and against yours.",
    epilog="Exit status: 0 agrees or correct, 1 disagrees or wrong, 2 bad input, 3 inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # formatting help with rich would double the start-up time
)
app.command("compare")(compare.command)
app.command("check")(check.command)
app.command("bench")(bench.command)
app.command("backends")(backends.command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gradparity {gradparity.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    terminal.quiet_frameworks()


def main() -> None:
    """Typer itself ends quietly on Ctrl-C (status 130) and on a closed pipe."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a label need not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="gradparity")
    except InputError as error:
        terminal.remark(f"Error: {error}")
        sys.exit(2)
    except (OSError, MemoryError) as error:
        terminal.remark(f"Error: {error or 'out of memory'}")
        os._exit(2)  # a normal exit would try the failed output again
