"""What is measured, and on whom."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gradparity.backends import registry
from gradparity.backends.derivatives import GRADIENT
from gradparity.backends.registry import BUILT_IN_MODES
from gradparity.backends.trainers.rates import safe_rate
from gradparity.shared.data.built_in import synthetic
from gradparity.shared.errors import InputError, one_of, whole_number
from gradparity.shared.models import BUILT_IN, MODELS, NETWORK
from gradparity.shared.models.head import Head
from gradparity.shared.models.problem import HIDDEN, Problem, widths
from gradparity.shared.models.users_problem import CUSTOM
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
SWEEP_POINTS, MOST_SWEEP_POINTS = 5, 50  # in a range of the user's
SWEEP_CENTRE = (10_000, 20, 5)
# A hand-written loop has the modes of the backend that it is measured against.
PEER_MODES = {name: BUILT_IN_MODES[name] for name in ("numpy", *registry.FRAMEWORKS)} | {"keras": ("compiled",)}
USERS_LOSS = "loss"  # in place of a model's name, in result files too
CASES = {
    path.stem: path for path in sorted(Path(__file__).with_name("models").glob("*.py"))
}  # timed as a user's file is


@dataclass(frozen=True)
class Workload:
    """Plain descent, or one derivative of a user's loss. For the linear model, `classes` counts its outputs."""

    model: str
    rows: int
    features: int
    classes: int
    dtype: str = "float64"
    batch_size: int | None = None
    sweep: str | None = None
    source: str | None = None  # the user's data or Python file, in place of seeded data
    hidden: tuple[int, ...] | None = None
    derivative: str | None = None
    parameters: int | None = None  # how many a user's model has

    @property
    def is_users_fit(self) -> bool:
        return self.model == CUSTOM

    @property
    def is_users_code(self) -> bool:
        return self.model in (CUSTOM, USERS_LOSS)

    def suits(self, contender: "Contender") -> bool:
        """A derivative has no loop to fuse or to write by hand, and of them the user gives only the gradient."""
        if contender == YOURS:
            return self.derivative in (None, GRADIENT)
        return self.derivative is None or not (contender.peer or contender.mode == "fused")

    @property
    def name(self) -> str:
        if self.is_users_code:
            what = [self.derivative or "whole fit"]
        else:
            hidden = f"hidden {','.join(map(str, self.hidden))}" if self.hidden else ""
            what = [self.model, f"{self.rows}x{self.features}x{self.classes}", hidden]
        batch = f"batch {self.batch_size}" if self.batch_size else ""
        return " ".join(filter(None, [self.source, *what, self.dtype, batch]))

    @property
    def steps(self) -> int:
        """In the whole fit."""
        sizes = [self.features, *(self.hidden or ()), self.classes]
        parameters = self.parameters or sum(before * after for before, after in itertools.pairwise(sizes))
        return 10 if self.rows * parameters > 10**7 else 100

    def problem(self) -> Problem:
        data = synthetic(self.model, self.rows, self.features, max(self.classes, 2))
        y = data.y
        if not head_of(self.model).classifies and self.classes > 1:
            y = y[:, None] + data.X[:, np.arange(self.classes) % self.features]
        network: dict[str, Any] = {} if self.hidden is None else {"hidden": self.hidden, "output": "softmax"}
        return Problem(self.model, data.X.astype(self.dtype, copy=False), y, **network)

    def optimizer(self, problem: Problem) -> SGD:
        """A power of two, which is the same number in float32: Keras keeps its rate in one."""
        return SGD(2.0 ** math.floor(math.log2(safe_rate(problem, self.batch_size))))

    def to_dict(self) -> dict[str, Any]:
        return {"workload": self.name, **asdict(self), "steps": None if self.derivative else self.steps}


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


def sweep(text: str) -> tuple[str, tuple[int, ...]]:
    """What varies, and its values: from `rows`, `rows=100:50000`, or with the count of values, `rows=100:50000:8`."""
    name, has_range, bounds = (part.strip() for part in text.partition("="))
    usual = SWEEPS[one_of("sweep", name, SWEEPS)]
    if not has_range:
        return name, usual
    match = re.fullmatch(r"(\d{1,12}):(\d{1,12})(?::(\d{1,12}))?", re.sub(r"[_\s]", "", bounds))
    if not match or not 0 < int(match[1]) < int(match[2]) or not 2 <= int(match[3] or 2) <= MOST_SWEEP_POINTS:
        raise InputError(
            f"A sweep's range is LOW:HIGH or LOW:HIGH:COUNT, such as {name}=100:50000, "
            f"with 2 to {MOST_SWEEP_POINTS} values; got {text!r}."
        )
    values = np.geomspace(int(match[1]), int(match[2]), int(match[3] or SWEEP_POINTS))
    return name, tuple(dict.fromkeys(round(value) for value in values.tolist()))


def head_of(model: str) -> Head:
    """On seeded data, a network ends in softmax."""
    return MODELS["softmax" if one_of("model", model, BUILT_IN) == NETWORK else model]


def workloads(
    sizes: Iterable[Size],
    models: list[str],
    dtypes: list[str],
    batch_size: int | None,
    sweeps: Sequence[str] = (),
    hidden: Sequence[int] | None = None,
) -> list[Workload]:
    if hidden is not None and NETWORK not in models:
        raise InputError(f"--hidden is for --model {NETWORK}.")
    found = []
    for (rows, features, classes), model, dtype in itertools.product(sizes, models, dtypes):
        base = Workload(model, rows, features, classes, one_of("dtype", dtype, DTYPES), batch_size)
        if model == NETWORK:
            base = replace(base, hidden=widths(HIDDEN if hidden is None else hidden))
        if not sweeps:
            found.append(base)
        for name, values in map(sweep, sweeps):
            changes: list[Any] = [{"batch_size" if name == "batch" else name: value} for value in values]
            found += [replace(base, sweep=name, **change) for change in changes]
    return list(dict.fromkeys(map(_canonical, found)))


def _canonical(workload: Workload) -> Workload:
    """One spelling for the same work, so that it is measured once."""
    kind, rows, classes = head_of(workload.model), workload.rows, workload.classes
    if kind.class_count:
        workload = replace(workload, classes=1)
    elif kind.classifies and not 2 <= classes <= rows:
        raise InputError(f"{workload.model.capitalize()} needs from 2 to {rows} classes on {rows} rows; got {classes}.")
    if workload.batch_size and workload.batch_size >= rows:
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
