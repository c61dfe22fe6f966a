"""What is measured, and on whom."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from gradparity.backends import registry
from gradparity.backends.trainers.rates import safe_rate
from gradparity.shared.data.built_in import synthetic
from gradparity.shared.errors import InputError, one_of, whole_number
from gradparity.shared.models import MODELS
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.adapter import DTYPES, MODES
from gradparity.shared.training.optimizers import SGD

Size = tuple[int, int, int]  # rows, features and classes
SIZES = ((100, 4, 3), (1_800, 64, 10), (200_000, 20, 5), (30_000, 784, 10))
QUICK_SIZES = SIZES[:2]
SWEEPS = {
    "rows": (200, 2_000, 20_000, 200_000, 2_000_000),
    "features": (4, 16, 64, 256, 1024),
    "classes": (2, 8, 32, 128, 512),
    "batch": (10, 50, 250, 1_000, 5_000),
}
SWEEP_CENTRE = (10_000, 20, 5)
# Known here, so that a missing or broken framework still gets its rows.
BUILT_IN_MODES = {"numpy": ("eager",), "torch": MODES[:2], "jax": MODES, "tensorflow": MODES, "numba": ("fused",)}
# A hand-written loop has the modes of the backend that it is measured against.
PEER_MODES = {name: BUILT_IN_MODES[name] for name in ("numpy", "torch", "jax", "tensorflow")} | {"keras": ("compiled",)}
USERS_LOSS = "loss"  # in place of a model's name, in result files too


@dataclass(frozen=True)
class Workload:
    """Plain descent from zero on seeded data. For the linear model, `classes` counts its outputs."""

    model: str
    rows: int
    features: int
    classes: int
    dtype: str = "float64"
    batch_size: int | None = None
    sweep: str | None = None
    source: str | None = None  # the user's data or Python file, in place of seeded data

    @property
    def is_users_loss(self) -> bool:
        """A loss from a Python file has no size, and no training to time."""
        return self.model == USERS_LOSS

    @property
    def name(self) -> str:
        size = "" if self.is_users_loss else f"{self.rows}x{self.features}x{self.classes}"
        batch = f"batch {self.batch_size}" if self.batch_size else ""
        return " ".join(filter(None, [self.source, self.model, size, self.dtype, batch]))

    @property
    def steps(self) -> int:
        """In the whole fit."""
        return 10 if self.rows * self.features * self.classes > 10**7 else 100

    def problem(self) -> Problem:
        data = synthetic(self.model, self.rows, self.features, max(self.classes, 2))
        y = data.y
        if not MODELS[self.model].classifies and self.classes > 1:
            y = y[:, None] + data.X[:, np.arange(self.classes) % self.features]
        return Problem(self.model, data.X.astype(self.dtype, copy=False), y)

    def optimizer(self, problem: Problem) -> SGD:
        """A power of two, which is the same number in float32: Keras keeps its rate in one."""
        return SGD(2.0 ** math.floor(math.log2(safe_rate(problem, self.batch_size))))

    def to_dict(self) -> dict[str, Any]:
        return {"workload": self.name, **asdict(self), "steps": self.steps}


@dataclass(frozen=True)
class Contender:
    """A backend in one mode, or with `peer`, the hand-written loop that it is measured against."""

    backend: str
    mode: str
    peer: bool = False


YOURS = Contender("yours", "eager")  # the user's own loss and gradient, as written


def size(text: str) -> Size:
    match = re.fullmatch(r"(\d+)x(\d+)x(\d+)", re.sub(r"[,_\s]", "", text.lower()))
    if not match:
        raise InputError(f"A size is ROWSxFEATURESxCLASSES, such as 1800x64x10; got {text!r}.")
    rows, features, classes = (whole_number("Each part of a size", int(part), 1) for part in match.groups())
    return rows, features, classes


def workloads(
    sizes: Iterable[Size], models: list[str], dtypes: list[str], batch_size: int | None, sweeps: Sequence[str] = ()
) -> list[Workload]:
    found = []
    for (rows, features, classes), model, dtype in itertools.product(sizes, models, dtypes):
        kind = MODELS[one_of("model", model, MODELS)]
        if kind.classifies and not kind.class_count and not 2 <= classes <= rows:
            raise InputError(f"{model.capitalize()} needs from 2 to {rows} classes on {rows} rows; got {classes}.")
        base = Workload(model, rows, features, classes, one_of("dtype", dtype, DTYPES), batch_size)
        if not sweeps:
            found.append(base)
        for sweep in sweeps:
            field = "batch_size" if one_of("sweep", sweep, SWEEPS) == "batch" else sweep
            changes: list[Any] = [{field: value} for value in SWEEPS[sweep]]
            found += [replace(base, sweep=sweep, **change) for change in changes]
    return list(dict.fromkeys(map(_canonical, found)))


def _canonical(workload: Workload) -> Workload:
    """One spelling for the same work, so that it is measured once."""
    if MODELS[workload.model].class_count:
        workload = replace(workload, classes=1)
    if workload.batch_size and workload.batch_size >= workload.rows:
        workload = replace(workload, batch_size=None)
    return workload


def contenders(backends: Sequence[str] | None, modes: Sequence[str] | None, peers: bool = False) -> list[Contender]:
    names = registry.installed() if backends is None else list(dict.fromkeys(backends))
    wanted = [one_of("mode", mode, MODES) for mode in modes or MODES]
    found = [Contender(name, mode) for name in names for mode in _modes(name)]
    if peers:
        with_keras = [*names, "keras"] if "tensorflow" in names else names
        found += [Contender(name, mode, True) for name in with_keras for mode in PEER_MODES.get(name, ())]
    found = [contender for contender in found if contender.mode in wanted]
    if not found:
        raise InputError(f"None of {', '.join(names)} has a {' or '.join(wanted)} mode.")
    return found


def _modes(name: str) -> tuple[str, ...]:
    try:
        return BUILT_IN_MODES.get(name) or registry.modes(registry.trainer_class(name))
    except InputError:
        return ("eager",)  # its worker will report why
