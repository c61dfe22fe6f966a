"""The result file: versioned JSON that holds every sample, written whole after each workload."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gradparity.shared.errors import InputError
from gradparity.shared.files import write_whole
from gradparity.shared.text import plain

FORMAT_VERSION = 1
METRICS = {"step": "step_samples_s", "fit": "samples_s", "loss": "loss_samples_s", "gradient": "gradient_samples_s"}
IDENTITY = ("workload", "sweep", "backend", "mode", "peer")
REQUIRED = (*IDENTITY, "model", "rows", "features", "classes", "dtype", "batch_size", "steps", "status", "validated")
FINISHED = ("ok", "wrong")
Cell = dict[str, Any]


def label(cell: Mapping[str, Any]) -> str:
    return f"{'hand-written ' * cell['peer']}{cell['backend']} {cell['mode']}"


def identity(cell: Mapping[str, Any]) -> tuple[Any, ...]:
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
        for cell in cells:
            known = list(map(identity, self.cells))
            if identity(cell) in known:
                self.cells[known.index(identity(cell))] = cell
            else:
                self.cells.append(cell)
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
        if (
            not isinstance(document, dict)
            or not isinstance(document.get("cells"), list)
            or not isinstance(document.get("machine"), dict)
        ):
            raise InputError(f"{path} is not a result of gradparity bench.")
        if document.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"{path} has format {document.get('format_version')}, and this version reads {FORMAT_VERSION}."
            )
        for number, cell in enumerate(document["cells"], 1):
            if not _is_cell(cell):
                raise InputError(
                    f"Cell {number} of {path} is damaged: a field is missing, or a time is not a positive number."
                )
        return cls(path, document["machine"], document["cells"])


def _is_cell(cell: Any) -> bool:
    if not isinstance(cell, dict) or not all(key in cell for key in REQUIRED):
        return False
    samples = [cell.get(key, []) for key in METRICS.values()]
    return all(isinstance(s, list) and all(isinstance(t, int | float) and 0 < t < math.inf for t in s) for s in samples)
