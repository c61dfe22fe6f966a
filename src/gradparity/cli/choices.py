"""Turn the words of a command line into data and optimisers."""

import csv
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gradparity as gp
from gradparity.backends import registry
from gradparity.backends.registry import FRAMEWORKS
from gradparity.cli import terminal
from gradparity.shared.data.built_in import NAMES
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.errors import one_of
from gradparity.shared.models import NETWORK
from gradparity.shared.text import label_text, listed
from gradparity.shared.training.schedules import Schedule
from gradparity.shared.types import Array
from gradparity.usercode.code_files import SUFFIXES

OPTIMIZERS = {
    "sgd": gp.SGD(),
    "momentum": gp.SGD(momentum=0.9),
    "nesterov": gp.SGD(momentum=0.9, nesterov=True),
    "adam": gp.Adam(),
    "adamw": gp.AdamW(),
    "rmsprop": gp.RMSprop(),
    "adagrad": gp.Adagrad(),
}
SCHEDULES = ("constant", "step", "exponential", "cosine")


def items(text: str) -> list[str]:
    """A,B as a list. A name with a comma in it goes in double quotes."""
    line = " ".join(text.split())
    cells = next(csv.reader([line], skipinitialspace=True))
    return [cell.strip() for cell in cells] or [""]


def given(text: str | None) -> list[str]:
    """The items of an option that may be left out."""
    return items(text) if text else []


def backends(text: str | None) -> list[str] | None:
    """The backends that --backends names, or None for all that are installed."""
    if text is None or text == "all":
        return None
    names = [registry.known(name) for name in items(text)]
    # As `python -m` would, so that mine:Mine finds mine.py. It goes last, so that no file here hides a library.
    if any(":" in name for name in names) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return names


def frameworks(text: str) -> list[str]:
    """The frameworks that --backends names."""
    if text == "all":
        return [name for name in FRAMEWORKS if name in registry.installed()]
    names = [one_of("backend", name, ("none", "numpy", *FRAMEWORKS)) for name in items(text)]
    return [name for name in names if name in FRAMEWORKS]


def loaded(text: str) -> list[str]:
    """Those frameworks, imported quietly. Unless one was asked for by name, a broken one is only mentioned."""
    names = frameworks(text)
    with terminal.progress() as say:
        broken = terminal.load_what_works(names, say, required=text != "all")
    terminal.remark(*broken.values())
    return [name for name in names if name not in broken]


def shares(text: str) -> list[float]:
    try:
        return [float(item) for item in items(text.replace("/", ","))]
    except ValueError:
        raise gp.InputError(f"--split takes numbers such as 60,20,20; got {text!r}.") from None


def widths(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(item) for item in items(text)]
    except ValueError:
        raise gp.InputError(f"--hidden takes the layers' widths, such as 32,16; got {text!r}.") from None


def optimizer(
    name: str, lr: float | None, schedule: str, problem: gp.Problem, steps: int, batch_size: int | None, seed: int = 0
) -> gp.Optimizer:
    """The named optimiser, at a rate that suits the data unless one is given."""
    chosen = OPTIMIZERS[one_of("optimiser", name.lower(), OPTIMIZERS)]
    if lr is None and isinstance(chosen, gp.SGD):
        lr = gp.safe_rate(problem, batch_size, seed=seed)
        lr *= 1 - chosen.momentum  # momentum lengthens steps by 1 / (1 - mu)
    elif lr is None:
        # An adaptive step moves each weight by about lr, and z by about lr times the root of the curvature.
        rows = len(problem.X) * problem.row_weight(len(problem.X))
        lr = 0.01 * min(1.0, float(np.sqrt(gp.safe_rate(problem, seed=seed) * rows)))
    return replace(chosen, lr=lr, schedule=_schedule(schedule, max(steps, 1)))


def _schedule(name: str, steps: int) -> Schedule | None:
    return {
        "constant": None,
        "step": gp.StepLR(max(1, steps // 4), 0.5),
        "exponential": gp.ExponentialLR(0.1 ** (1 / steps)),
        "cosine": gp.CosineAnnealingLR(steps),
    }[one_of("schedule", name, SCHEDULES)]


def is_code(source: str) -> bool:
    return Path(source).suffix.lower() in SUFFIXES


def input_file(source: str | None) -> Path | None:
    """The file that a command's argument names. A built-in set's name wins over a file of that name."""
    if source is None or source in NAMES:
        return None
    path = Path(source)
    return path if path.exists() or path.suffix else None


def problem(
    source: str, model: str | None, reading: ReadOptions, seed: int = 0, **settings: Any
) -> tuple[gp.Dataset, gp.Problem]:
    """A built-in set or a file, as a problem. For a file, it says on standard error what was read."""
    is_file = input_file(source) is not None
    data = gp.read_data(source, **vars(reading)) if is_file else _built_in(gp.load_dataset(source, seed), reading)
    if model == NETWORK:
        settings["output"] = data.model
    made = gp.Problem(model or data.model, data.X, data.y, **settings)
    if made.classes is not None and len(made.classes) == len(made.X) > 2:
        raise gp.InputError(f"Every row has its own {data.target!r}, so it is an ID and not a class. Pass --target.")
    if is_file:
        classes = "" if made.classes is None else f", {len(made.classes):,} classes ({listed(_labels(made.classes))})"
        summary = (
            f"Read {data.name}: {len(made.X):,} rows, {len(data.features):,} features ({listed(data.features)}), "
            f"target {data.target}{classes}; model {made.model}."
        )
        terminal.remark(summary, *data.notes)
    return data, made


def _labels(classes: Array) -> list[str]:
    return [label_text(label) for label in classes.tolist()]


def _built_in(data: gp.Dataset, reading: ReadOptions) -> gp.Dataset:
    """`data` with another column as its target, or with only some features."""
    if reading == ReadOptions():
        return data
    import pandas as pd

    from gradparity.shared.data.tables.reader import from_table
    from gradparity.shared.data.tables.table import Table

    frame = pd.DataFrame({**dict(zip(data.features, data.X.T, strict=True)), data.target: data.y})
    chosen = from_table(data.name, Table(frame), reading)
    return replace(chosen, class_names=data.class_names) if chosen.target == data.target else chosen
