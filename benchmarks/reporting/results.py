"""The result file: versioned JSON that holds every sample, written whole after each workload."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gradparity.backends.derivatives import GRADIENT
from gradparity.benchmarks.cases.workloads import USERS_LOSS, Workload
from gradparity.shared.errors import InputError
from gradparity.shared.files import write_whole
from gradparity.shared.text import plain

FORMAT_VERSION = 2
# A cell has either a whole fit or one derivative of a user's loss, and "samples_s" holds whichever it has.
METRICS = {
    "step": "step_samples_s",
    "fit": "samples_s",
    "derivative": "samples_s",
    "loss": "loss_samples_s",
    "gradient": "gradient_samples_s",
}
IDENTITY = ("workload", "sweep", "backend", "mode", "peer")
REQUIRED = (*IDENTITY, "model", "rows", "features", "classes", "dtype", "batch_size", "steps", "status", "validated")
FINISHED = ("ok", "wrong")
Cell = dict[str, Any]  # one contender on one workload, as the file has it: REQUIRED, and whatever was measured


def label(cell: Cell) -> str:
    name = f"{cell['backend']} {cell['mode']}"
    return f"hand-written {name}" if cell["peer"] else name


def samples(cell: Cell) -> dict[str, list[float]]:
    """By metric, for those that were measured."""
    metrics = ("derivative", "loss") if cell.get("derivative") else ("step", "fit", "loss", "gradient")
    return {metric: cell[METRICS[metric]] for metric in metrics if cell.get(METRICS[metric])}


def start_alike(one: Cell, other: Cell) -> bool:
    """Whether their first calls can be compared. A warm start is one in a worker that has done other work.

    The derivatives of one loss share operations, and an eager mode keeps what it compiled for them. So there two warm
    starts are not alike either.
    """
    warm = [bool(cell.get("warm_start")) for cell in (one, other)]
    return not any(warm) or (all(warm) and not one.get("derivative"))


def identity(cell: Cell) -> tuple[object, ...]:
    return tuple(cell[key] for key in IDENTITY)


@dataclass
class Results:
    path: Path
    machine: dict[str, Any]
    cells: list[Cell] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # the text of the user's code that was timed, by file

    def has(self, workload: str, sweep: str | None, backend: str, mode: str, peer: bool) -> bool:
        """Whether that contender has a result. A timeout or a crash is none: it may go better next time."""
        finished = [identity(cell) for cell in self.cells if cell["status"] in FINISHED]
        return (workload, sweep, backend, mode, peer) in finished

    def add(self, cells: Iterable[Cell]) -> None:
        """A cell takes the place of an earlier attempt at it."""
        latest = {identity(cell): cell for cell in (*self.cells, *cells)}
        self.cells = list(latest.values())
        self.save()

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "machine": self.machine, "sources": self.sources, "cells": self.cells}

    def save(self) -> None:
        write_whole(self.path, json.dumps(plain(self.to_dict()), allow_nan=False))

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            document = json.loads(path.read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not JSON: {error}.") from None
        match document:
            case {"cells": list(), "machine": dict()}:
                version = document.get("format_version")
            case _:
                raise InputError(f"{path} is not a result of gradparity bench.")
        if version not in (1, FORMAT_VERSION):
            raise InputError(f"{path} has format {version}, and this version reads 1 and {FORMAT_VERSION}.")
        for number, cell in enumerate(document["cells"], 1):
            if not _is_cell(cell):
                cause = "a field is missing, or a time is not a positive number"
                raise InputError(f"Cell {number} of {path} is damaged: {cause}.")
        sources = document.get("sources", {})
        if not isinstance(sources, dict) or not all(isinstance(text, str) for text in sources.values()):
            raise InputError(f"{path} is damaged: its sources are not texts by name.")
        cells = [_from_version_1(cell) for cell in document["cells"]] if version == 1 else document["cells"]
        return cls(path, document["machine"], cells, sources)


def _from_version_1(cell: Cell) -> Cell:
    """There the only derivative of a user's loss was its gradient, and the workload's name did not say so."""
    if cell["model"] != USERS_LOSS:
        return cell
    name = Workload(USERS_LOSS, 0, 0, 0, cell["dtype"], source=cell.get("source"), derivative=GRADIENT).name
    return cell | {"workload": name, "derivative": GRADIENT}


def _is_cell(cell: object) -> bool:
    if not isinstance(cell, dict) or not all(key in cell for key in REQUIRED):
        return False
    return all(_are_times(cell.get(key, [])) for key in METRICS.values())


def _are_times(samples: object) -> bool:
    return isinstance(samples, list) and all(isinstance(t, int | float) and 0 < t < math.inf for t in samples)
