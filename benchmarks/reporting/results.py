"""The result file: versioned JSON that holds every sample, written whole after each workload."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gradparity.benchmarks.cases.workloads import USERS_LOSS
from gradparity.shared.errors import InputError
from gradparity.shared.files import write_whole
from gradparity.shared.text import plain

FORMAT_VERSION = 1
METRICS = {"step": "step_samples_s", "fit": "samples_s", "loss": "loss_samples_s", "gradient": "gradient_samples_s"}
IDENTITY = ("workload", "sweep", "backend", "mode", "peer")
REQUIRED = (*IDENTITY, "model", "rows", "features", "classes", "dtype", "batch_size", "steps", "status", "validated")
FINISHED = ("ok", "wrong")
Cell = dict[str, Any]  # one contender on one workload, as the file has it: REQUIRED, and whatever was measured


def label(cell: Cell) -> str:
    name = f"{cell['backend']} {cell['mode']}"
    return f"hand-written {name}" if cell["peer"] else name


def is_users_loss(cell: Cell) -> bool:
    return bool(cell["model"] == USERS_LOSS)


def identity(cell: Cell) -> tuple[object, ...]:
    return tuple(cell[key] for key in IDENTITY)


@dataclass
class Results:
    path: Path
    machine: dict[str, Any]
    cells: list[Cell] = field(default_factory=list)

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
        return {"format_version": FORMAT_VERSION, "machine": self.machine, "cells": self.cells}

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
        if version != FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, and this version reads {FORMAT_VERSION}.")
        for number, cell in enumerate(document["cells"], 1):
            if not _is_cell(cell):
                cause = "a field is missing, or a time is not a positive number"
                raise InputError(f"Cell {number} of {path} is damaged: {cause}.")
        return cls(path, document["machine"], document["cells"])


def _is_cell(cell: object) -> bool:
    if not isinstance(cell, dict) or not all(key in cell for key in REQUIRED):
        return False
    return all(_are_times(cell.get(key, [])) for key in METRICS.values())


def _are_times(samples: object) -> bool:
    return isinstance(samples, list) and all(isinstance(t, int | float) and 0 < t < math.inf for t in samples)
