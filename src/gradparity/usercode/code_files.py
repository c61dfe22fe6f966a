"""The Python in a user's file: all of a script, or each code cell of a notebook."""

import json
import linecache
import re
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from gradparity.shared.errors import InputError

NOTEBOOK = ".ipynb"
SUFFIXES = (".py", NOTEBOOK)
AROUND_PYTHON = re.compile(r"\A(\s*)%%(time|capture|prun)\b.*")  # cell magics whose body runs as it would without them
AROUND_A_LINE = re.compile(r"(?m)^([ \t]*(?:[\w, ]+= *)?)%(?:time|prun) +(?![ -])")  # likewise, for one statement
MAGIC_LINE = re.compile(r"(?m)^(%%?|!)[A-Za-z].*")


@dataclass(frozen=True)
class Part:
    filename: str  # to compile it under. A cell's is such as work.ipynb:cell 3, so every report names the cell
    text: str
    count: int | None = None  # the number in a cell's margin, which is higher for a cell that was run later


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == NOTEBOOK


def parts(path: Path) -> list[Part]:
    try:
        content = path.read_bytes()
        return _cells(path, content) if is_notebook(path) else [Part(str(path), decode_source(content))]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, UnicodeError) as error:
        raise InputError(f"Cannot read {path.name}: {error}. Save it as UTF-8.") from None


def _cells(path: Path, content: bytes) -> list[Part]:
    """Cells are counted from 1 at the top, text cells too. The numbers in the margin change with every run."""
    try:
        cells = enumerate(json.loads(content)["cells"], 1)
        code = {number: cell for number, cell in cells if cell["cell_type"] == "code"}
        texts = {number: "".join(cell["source"]) for number, cell in code.items()}
    except (ValueError, LookupError, TypeError):
        raise InputError(f"Cannot read {path.name}: it is not a Jupyter notebook.") from None
    found = [Part(f"{path}:cell {number}", _as_python(text), _count(code[number])) for number, text in texts.items()]
    return [_registered(part) for part in found]


def without_magics(script: Part) -> Part:
    """For a script that was pasted from a notebook. Its lines keep their numbers."""
    return _registered(Part(script.filename, MAGIC_LINE.sub("", AROUND_A_LINE.sub(r"\1", script.text))))


def _registered(part: Part) -> Part:
    """Tracebacks and the search for a fix look in `linecache` for a source that no file holds."""
    linecache.cache[part.filename] = (len(part.text), None, part.text.splitlines(keepends=True), part.filename)
    return part


def _count(cell: dict[str, object]) -> int | None:
    count = cell.get("execution_count")
    return count if isinstance(count, int) else None


def _as_python(cell: str) -> str:
    """Magics and shell lines become calls on `get_ipython()`."""
    from IPython.core.inputtransformer2 import TransformerManager

    cell = AROUND_A_LINE.sub(r"\1", AROUND_PYTHON.sub(r"\1", cell))
    blank_lines = cell.removesuffix(cell.lstrip()).count("\n")  # IPython drops these, and the lines' numbers with them
    return "\n" * blank_lines + str(TransformerManager().transform_cell(cell))  # type: ignore[no-untyped-call]


def empty_module(name: str, path: Path) -> ModuleType:
    """One for the file to run in. A notebook's has the two names that Jupyter provides."""
    module = ModuleType(name)
    module.__file__ = str(path)
    if is_notebook(path):
        vars(module).update(get_ipython=_IdleShell, display=print)
    return module


class _IdleShell:
    """It is asked to run each magic and shell line, and does nothing."""

    def __getattr__(self, name: str) -> object:
        return lambda *args, **kwargs: None
