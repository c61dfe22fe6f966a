"""A user's Python file as a Problem: the one that it defines, or else its loss, read as `check` reads it."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradparity.checking.objective import Objective
from gradparity.checking.reading import reading
from gradparity.shared import trees
from gradparity.shared.errors import InputError
from gradparity.shared.models.model import Model
from gradparity.shared.models.problem import Problem
from gradparity.shared.text import listed
from gradparity.shared.tracing.copying import Copier
from gradparity.shared.types import Array, Params, Tensor
from gradparity.usercode import calls
from gradparity.usercode.claim import GRADIENT, VJP, Claim
from gradparity.usercode.inference import scripts
from gradparity.usercode.running import clear_stored, supplied


@dataclass(frozen=True)
class FileProblem:
    problem: Problem
    has_rows: bool  # the loss takes its data as arguments, so it can be given a batch
    is_a_loss: bool  # and not a layer, whose outputs have been weighted and summed
    summary: str


@contextmanager
def loaded(where: scripts.Where) -> Iterator[FileProblem]:
    with scripts.executed(where.path) as scope:
        with redirect_stdout(sys.stderr):
            found = _defined(scope, where) or _read(scripts.found_in(scope, where))
        yield found


def _defined(scope: Mapping[str, Any], where: scripts.Where) -> FileProblem | None:
    if where != scripts.Where(where.path):  # the options say what to take
        return None
    for kind in (Problem, Model):
        names = {id(thing): name for name, thing in scope.items() if isinstance(thing, kind)}
        if len(names) > 1:
            raise InputError(f"{where.path.name} has several of gp.{kind.__name__}: {listed(list(names.values()))}.")
        for name in names.values():
            if kind is Model and "X" not in scope:
                raise InputError(f"{where.path.name} has no X for {name}. Define X and y, or a gp.Problem.")
            problem = scope[name] if kind is Problem else Problem(scope[name], scope["X"], scope.get("y"))
            return FileProblem(problem, True, True, f"`{name}`, on {len(problem.X):,} rows")
    return None


def _read(script: scripts.Script) -> FileProblem:
    with reading(script.loss, script.grad, script.args, script.kwargs, script.stated) as read:
        claim, objective = read.claim, read.objective
    rows = _rows(claim)
    if not read.has_gradient and not script.stated.wrt:
        _require_no_doubt(claim, rows)
    code = _AsWritten(claim, objective, rows)
    gives_gradients = claim.kind is GRADIENT or objective.claim.kind is VJP
    model = _FileModel(code, script, has_gradient=gives_gradients and read.has_gradient)
    data = list(rows.values())
    if not 1 <= len(data) <= 2:
        data = [np.arange(len(data[0]) if data else 1)]  # the rows' numbers
    summary = f"`{model.name}` with respect to {listed(claim.wrt)}"
    if rows:
        summary += f", on {len(data[0]):,} rows of {listed(list(rows))}"
    problem = Problem(model, data[0], data[1] if len(data) > 1 else None)
    return FileProblem(problem, bool(rows), len(objective.outputs.x) == 1, summary)


def _rows(claim: Claim) -> dict[str, Array]:
    """The array arguments that are as long as the largest of them."""
    held = {place.path[0] for place in claim.parameters if place.is_argument}
    values = {name: claim.values[name] for name in claim.function.names if name not in held}
    arrays = {name: value for name, value in values.items() if type(value) is np.ndarray and value.ndim}
    arrays = {name: array for name, array in arrays.items() if array.dtype.kind in "biuf" and array.size}
    largest = max(arrays.values(), key=np.size, default=())
    return {name: array for name, array in arrays.items() if len(array) == len(largest)}


def _require_no_doubt(claim: Claim, rows: dict[str, Array]) -> None:
    """With no gradient, only names say what the parameters are. But b and weights are names for data too."""
    lengths = {(len(array),) for array in rows.values()}
    for place in claim.parameters:
        if isinstance(place.get(), np.ndarray) and place.get().shape[:1] in lengths:
            raise InputError(
                f"{place.name} has an entry for each row of {listed(list(rows))}, so it may be data or a parameter. "
                "Name the parameters with --wrt."
            )


@dataclass(frozen=True)
class _AsWritten:
    """The user's code, called as a Model calls its loss."""

    claim: Claim
    objective: Objective
    rows: dict[str, Array]

    @property
    def written(self) -> object:
        return self.claim.function.function

    def copied_by(self, copier: Copier) -> "_AsWritten":
        return replace(self, claim=self.claim.copied(copier), rows=copier.copy(self.rows))

    def install(self, params: Any, X: Tensor, y: Tensor) -> None:
        claim = self.claim
        for place in claim.parameters:
            place.set(params[place.name] if len(claim.parameters) > 1 or self.is_bare else params)
        batch = [rows[X] for rows in self.rows.values()] if len(self.rows) > 2 else [X, y]
        claim.values.update(zip(self.rows, batch, strict=False))

    @property
    def is_bare(self) -> bool:
        """A lone array needs its argument's name. A lone dict has names of its own."""
        return not isinstance(self.objective.layout.trees[self.claim.wrt[0]], dict)

    def __call__(self, params: Any, X: Tensor, y: Tensor = None) -> Tensor:
        self.install(params, X, y)
        return self.objective.total(self.claim.outputs_of(self.claim.forward()))

    def gradient(self, params: Any, X: Array, y: Array | None = None) -> Any:
        claim, objective = self.claim, self.objective
        self.install(params, X, y)
        for read in claim.reads:
            clear_stored(read)
        upstream = np.ones(len(objective.outputs.x)) if objective.weights is None else objective.weights
        extra = supplied(calls.UPSTREAM, objective.outputs, upstream) if claim.hands_on else {}
        returned = claim.backward(extra, lambda: None)
        return trees.rebuilt(params, (read.value(returned) for read in claim.reads))


class _FileModel(Model):
    def __init__(self, code: _AsWritten, script: scripts.Script, has_gradient: bool) -> None:
        start = {place.name: place.get() for place in code.claim.parameters}
        params = start if len(start) > 1 or code.is_bare else start[code.claim.wrt[0]]
        super().__init__(code, params, code.gradient if has_gradient else None)
        self.code, self.script = code, script

    @property
    def name(self) -> str:
        return calls.title(self.code.written)

    def data_shapes(self, data: tuple[Array | None, ...]) -> dict[str, tuple[int, ...]]:
        assert data[0] is not None
        return {name: (len(data[0]), *array.shape[1:]) for name, array in self.code.rows.items()}

    def for_the_checker(self, params: Params, data: tuple[Array | None, ...]) -> tuple[list[Any], dict[str, Any]]:
        """The file's own functions, so that a mistake is found at its line."""
        script, claim, values = self.script, self.code.claim, self.code.claim.values
        X, y = (*data, None)[:2]
        self.code.install(self.as_given({name: w.copy()[()] for name, w in params.items()}), X, y)
        args = list(values.values())[: len(script.args)]
        keywords = {name: values[name] for name in script.kwargs}
        # The reading is settled. On a small batch, shapes that happen to match would reopen it.
        settled = {"wrt": claim.wrt, "derivative": claim.kind.name, "domain": script.stated.domain}
        return [script.loss, script.grad, *args], settled | keywords
