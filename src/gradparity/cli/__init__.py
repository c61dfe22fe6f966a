"""The `gradparity` command."""

import functools
import io
import os
import sys
import traceback
from typing import Annotated

import typer

import gradparity
from gradparity.cli import (
    backends_command,
    bench_command,
    check_command,
    compare_command,
    grade_command,
    parity_command,
    teach_commands,
    terminal,
)
from gradparity.cli.options import ungrouped
from gradparity.shared.errors import InputError
from gradparity.shared.types import Function

app = typer.Typer(
    help="Hold NumPy, PyTorch, JAX and TensorFlow gradients against each other, and against yours.",
    epilog="Exit status: 0 agrees or correct, 1 disagrees or wrong, 2 bad input, 3 inconclusive, 4 a fault of ours.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # formatting help with rich would double the start-up time
)


def _ending_well(command: Function) -> Function:
    """A short message and a status of its own for each way to stop. Typer's 1 would read as "disagree"."""

    @functools.wraps(command)
    def run(**values: object) -> None:
        try:
            try:
                command(**values)
            finally:
                sys.stdout.flush()
        except InputError as error:
            terminal.remark(f"Error: {error}")
            raise typer.Exit(2) from None
        except KeyboardInterrupt:
            terminal.remark("Interrupted.")
            raise typer.Exit(130) from None
        except BrokenPipeError:
            os._exit(141)  # a normal exit would try the closed pipe again
        except (OSError, MemoryError) as error:
            terminal.remark(f"Error: {str(error) or 'out of memory'}")
            os._exit(2)
        except (typer.Exit, typer.Abort):
            raise
        except Exception:
            terminal.remark(traceback.format_exc(), "This is a fault in gradparity, and says nothing about your code.")
            raise typer.Exit(4) from None

    return run


COMMANDS: dict[str, Function] = {
    "compare": compare_command.command,
    "check": check_command.command,
    "grade": grade_command.command,
    "parity": parity_command.command,
    "bench": bench_command.command,
    "explain": teach_commands.explain,
    "derive": teach_commands.derive,
    "quirks": teach_commands.quirks,
    "backends": backends_command.command,
}
for _name, _command in COMMANDS.items():
    app.command(_name)(_ending_well(ungrouped(_command)))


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
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a label need not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="gradparity")
