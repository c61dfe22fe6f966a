"""A user's Python file, opened alike in the command's process and in every worker."""

import random
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.checking.file_model import FileProblem, loaded
from gradparity.shared.errors import InputError
from gradparity.shared.sites import is_library
from gradparity.usercode import code_files
from gradparity.usercode.inference.scripts import Where


def opened(where: Where, held: ExitStack) -> FileProblem:
    """With the global generators seeded, so that a file that draws its data from them gives each process the same."""
    states = np.random.get_state(), random.getstate()  # noqa: NPY002
    np.random.seed(0)  # noqa: NPY002
    random.seed(0)
    try:
        return held.enter_context(loaded(where))
    finally:
        np.random.set_state(states[0])  # noqa: NPY002
        random.setstate(states[1])


def opened_with_sources(where: Where, held: ExitStack) -> tuple[FileProblem, dict[str, str]]:
    """Also the text of the file, and of the user's own modules that it imports, by name."""
    before = set(sys.modules)
    with ExitStack() as briefly:
        first = _starting_loss(opened(where, briefly))
    found = opened(where, held)
    if not np.isclose(_starting_loss(found), first, rtol=1e-6, atol=0):
        raise InputError(f"{where.path.name} gives another loss each time that it runs. Seed its random generator.")
    texts = {where.path.name: _text(where.path)}
    for name in sorted(sys.modules.keys() - before):
        file = getattr(sys.modules[name], "__file__", None)
        if file and file.endswith(".py") and not is_library(file) and Path(file) != where.path:
            texts[f"{name.replace('.', '/')}.py"] = _text(Path(file))
    return found, texts


def _starting_loss(found: FileProblem) -> float:
    return NumpyTrainer(found.problem).loss(None)


def _text(path: Path) -> str:
    """Of a notebook, only the code: its outputs change with every run."""
    return "\n".join(part.text for part in code_files.parts(path))
