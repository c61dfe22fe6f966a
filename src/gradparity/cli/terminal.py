"""Results to standard output, progress to standard error, and no framework chatter on either."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout

from rich.console import Console, RenderableType
from rich.text import Text

from gradparity.backends import registry
from gradparity.shared.errors import InputError
from gradparity.shared.text import plain, printable

FORMAT_VERSION = 1
EXIT_STATUS = {"agree": 0, "correct": 0, "approximate": 0, "disagree": 1, "wrong": 1, "inconclusive": 3}
COLOURS = {0: "green", 1: "bold red", 3: "yellow"}  # by exit status
Say = Callable[[str], object]  # tells the user what is going on


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which means "disagree"


def console(stderr: bool = False) -> Console:
    """A console that shows text as it is. A file or a pipe has no width to fit."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() or "COLUMNS" in os.environ else 120
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def coloured(text: str, verdict: str) -> Text:
    style = COLOURS[EXIT_STATUS[verdict]] if verdict in EXIT_STATUS else ""
    return Text(printable(text), style=style)


def remark(*lines: str) -> None:
    for line in lines:
        console(stderr=True).print(printable(line), soft_wrap=True)


def table(rows: Sequence[Mapping[str, object]], text: Sequence[str] = ()) -> RenderableType:
    """A list of dicts as a table, with numbers to the right."""
    from rich.table import Table

    made = Table(box=None, pad_edge=False, collapse_padding=True, padding=(0, 2, 0, 0))
    for key in rows[0]:
        made.add_column(Text(printable(key)), justify="left" if key in text else "right", overflow="fold")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row.values()))
    return made


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps(plain({"format_version": FORMAT_VERSION, **document}), allow_nan=False))


@contextmanager
def progress() -> Iterator[Say]:
    """A function that says what is going on: a spinner on a terminal, else a line each time."""
    errors = console(stderr=True)
    if not errors.is_terminal:
        yield lambda doing: errors.print(printable(doing))
        return
    # The spinner gets its own handle on the terminal, to keep turning while an import mutes the usual one.
    with os.fdopen(os.dup(2), "w") as handle, Console(file=handle).status("") as spinner:
        yield lambda doing: spinner.update(Text(printable(doing)))


def results_only() -> AbstractContextManager[object]:
    """What the user's code prints in here goes to standard error."""
    return redirect_stdout(sys.stderr)


def quiet_frameworks() -> None:
    """This process is ours, so its logging is ours to set."""
    # 1 is nobody's choice: importing JAX or TensorFlow sets it, so a notebook hands it on to its commands.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    logging.getLogger("jax._src.xla_bridge").setLevel(logging.ERROR)


def load_what_works(names: Iterable[str], say: Say, required: bool = False) -> dict[str, str]:
    """Import these backends, and return why any failed. Their C++ banners obey no setting, so stderr is muted."""
    broken = {}
    for name in names:
        say(f"importing {name}")
        saved = os.dup(2)
        try:
            with open(os.devnull, "w") as null:
                os.dup2(null.fileno(), 2)
            with registry.sharing_the_gpu():
                registry.devices(registry.trainer_class(name))
        except InputError as error:
            if required:
                raise
            broken[name] = str(error).rstrip(".")
        finally:
            os.dup2(saved, 2)
            os.close(saved)
    return broken
