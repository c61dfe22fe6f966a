"""A problem's trace with the data as arguments, so that one trace serves every batch that is like it.

A trace has two parts. What depends on the data alone, NumPy works out afresh for each batch, whatever functions it
calls. What depends on the parameters is the part that gets differentiated.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import psutil

from gradparity.shared.autodiff import kernels
from gradparity.shared.autodiff.operations import CALL, INPUT
from gradparity.shared.autodiff.operations.moving import CAST, INDEX
from gradparity.shared.autodiff.program import Node, Program, Values, arguments, compute, find
from gradparity.shared.errors import UnsupportedError
from gradparity.shared.models.objectives import objective_of
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.sites import adopting
from gradparity.shared.tracing.tape import UntraceableError
from gradparity.shared.tracing.trace import trace
from gradparity.shared.tracing.traced import SHAPE_ONLY
from gradparity.shared.types import Array, Function, Params, Tensor

MOST_KEPT = 16  # traces of one problem


class BatchTrace:
    """A program, and the inputs of it that are `data`."""

    def __init__(self, program: Program, data: Sequence[Node]) -> None:
        self.program, self.data = program, data
        self.from_data = set(data)
        self.prepared: list[Node] = []  # what is worked out from the data, in order
        nodes = [*program.nodes, *program.aside]
        for node in nodes:
            if not node.varies and not self.from_data.isdisjoint(_values_read(node)):
                self.from_data.add(node)
                self.prepared.append(node)
        # Each is a node, something about it that the trace relies on, and where in the user's code that is.
        self.reliances: list[tuple[Node, Function, str]] = []
        for condition in program.conditions:
            look = np.asarray if condition.op is CALL else condition.op.value
            self._rely(condition.args[0], look, condition.place)
        for node in program.read:
            self._rely(node, np.asarray, node.place)
        for node in nodes:
            for option in find(node.args[node.op.array_count :], Node) if node.varies else ():
                self._rely_on_option(node, option)

    def _rely(self, node: Node, look: Function, place: str) -> None:
        if node in self.from_data:
            self.reliances.append((node, look, place))

    def _rely_on_option(self, node: Node, option: Node) -> None:
        """Positions may change freely. A mask must pick as many entries, and an axis or a bound must stay as it is."""
        if not (node.op.selects and np.ndim(option.value)):
            self._rely(option, np.asarray, node.place)
        elif option.value.dtype == bool:
            self._rely(option, np.count_nonzero, node.place)

    def known(self, batch: Sequence[Array]) -> Values | None:
        """The value of all that comes from the data, or None if the trace does not hold for this batch."""
        if any(np.shape(node.value) != part.shape for node, part in zip(self.data, batch, strict=True)):
            return None
        values = dict(zip(self.data, batch, strict=True))
        try:
            for node in self.prepared:
                values[node] = compute(node, arguments(node, values))
                if _shape(values[node]) != _shape(node.value):
                    return None
        except Exception:  # on this batch the user's code may never get there
            return None
        holds = all(np.array_equal(look(values[node]), look(node.value)) for node, look, _ in self.reliances)
        return values if holds else None

    def row_by_row(self, arrays: Sequence[Array]) -> Values:
        """On all the data, those values of which each row comes from that row of the data alone."""
        values = dict(zip(self.data, arrays, strict=True))
        for node in self.prepared:
            if _is_row_by_row(node, values):
                values[node] = compute(node, arguments(node, values))
        return values

    def as_traced(self) -> Values:
        return {node: node.value for node in self.from_data}


class Traces:
    """The traces of one problem, made as its batches call for them."""

    def __init__(self, problem: Problem, dtype: str, start: Params | None = None) -> None:
        self.problem, self.start = problem, problem.checked_params(start, dtype)
        self._kept: list[BatchTrace] = []
        self._has_branched = False

    def of(self, batch: Sequence[Array], params: Callable[[], Params] | None = None) -> tuple[BatchTrace, Values]:
        """A trace that holds for this batch, and its `known` values.

        If Python chooses a path by the parameters, the trace holds only at `params()`, which is the start by default.
        """
        for kept in self._kept:
            known = kept.known(batch)
            if known is not None:
                return kept, known
        at_start = params is None or not self._has_branched
        found = self._trace(self.start if params is None or at_start else params(), batch)
        if found.program.branches and at_start and params is not None:
            self._has_branched = True
            return self.of(batch, params)
        if not found.program.branches:
            self._kept = [found, *self._kept[: MOST_KEPT - 1]]
        return found, found.as_traced()

    def program(self, params: Params, batch: Sequence[Array]) -> Program:
        """Ready to `run` at `params`, on this batch."""
        found, known = self.of(batch, lambda: params)
        return replace(found.program, known=known)

    def require_current(self, program: Program, values: Values, params: Params, batch: Sequence[Array]) -> None:
        """Hold a trace's `values` against the user's own loss, in case it keeps a number from another call."""
        if not isinstance(self.problem, UsersProblem) or not np.isfinite(values[program.output]).all():
            return
        with np.errstate(all="ignore"):
            real = self.problem.loss(params, *batch)
            if _gives(program, values, real):
                return
            self.problem.require_no_chance(params, *batch)
            # Rounding in an ill-conditioned step leaves a third of the digits, and is the same in a new trace.
            if not np.isfinite(real) or _gives(program, values, real, roughly=True):
                anew = self._recorded(params, batch).program
                if _gives(program, values, float(np.sum(anew.output.value))):
                    return
        raise UnsupportedError(
            "The loss cannot be traced: its trace does not carry over to other rows or parameters, where it gives "
            f"{np.sum(values[program.output]):.12g} and the loss is {real:.12g}. "
            "Keep nothing between calls, and compute with NumPy arrays throughout."
        )

    def _trace(self, params: Params, batch: Sequence[Array]) -> BatchTrace:
        problem = self.problem
        if not isinstance(problem, UsersProblem):
            return self._recorded(params, batch)
        # If the loss cannot run at all, the user is to see their own error, and not the tracer's.
        real = problem.loss(params, *batch)
        found = self._recorded(params, batch)
        with np.errstate(all="ignore"):
            if np.isfinite(real) and not _gives(found.program, found.program.traced_values(), real):
                problem.require_no_chance(params, *batch)
                traced = np.sum(found.program.output.value)
                raise UnsupportedError(
                    f"The loss cannot be traced: its trace gives {traced:.12g} where the loss is {real:.12g}."
                )
        return found

    def _recorded(self, params: Params, batch: Sequence[Array]) -> BatchTrace:
        problem, loss = self.problem, objective_of(self.problem)
        params = {name: np.array(w) for name, w in params.items()}
        data: list[Node] = []

        def run(copy: Function) -> Tensor:
            X, y = (copy(part.view(), name) for part, name in zip(batch, "Xy", strict=True))
            data.extend((X.node, y.node))
            given = problem.as_given({name: copy(w) for name, w in params.items()})
            return copy(loss)(given, *problem.data(X, y))

        try:
            with adopting(getattr(loss, "written", loss)), np.errstate(all="ignore"):
                program = trace(run, params, room=psutil.virtual_memory().total // 4)
        except UntraceableError as error:
            raise UnsupportedError(f"The loss cannot be traced: {error}.") from None
        return BatchTrace(program, data)


def with_all_arrays_as_data(program: Program) -> BatchTrace:
    """For a loss that finds its data by itself, as among its globals."""
    inputs = [node for node in program.nodes if node.op is INPUT and not node.varies]
    return BatchTrace(program, [node for node in inputs if np.ndim(node.value)])


def _gives(program: Program, values: Values, loss: float, roughly: bool = False) -> bool:
    """The same sum in another order may differ by a rounding of its largest term."""
    traced = float(np.sum(values[program.output]))
    if math.isclose(traced, loss, rel_tol=1e-12):
        return True
    active = [np.asarray(values[node]) for node in (*program.params, *program.varying) if node.active]
    eps = max(np.finfo(value.dtype).eps for value in active)
    largest = max(np.abs(value[np.isfinite(value)]).max(initial=0) for value in active)
    return bool(abs(traced - loss) <= (np.cbrt(eps) if roughly else 1e3 * eps) * largest)


def _values_read(node: Node) -> list[Node]:
    """The arguments whose values matter. Of its first one, a call such as len(x) takes only the shape."""
    takes_a_shape = node.op is CALL and (node.args[0] in SHAPE_ONLY or node.args[0] is kernels.positions)
    return find(node.args, Node)[1:] if takes_a_shape else find(node.args, Node)


def _is_row_by_row(node: Node, rows: Values) -> bool:
    """Such as log(y + 1), X[:, 0] and table[y]. `rows` has the nodes that are known to be so."""
    if node.op is INDEX:
        source, index = node.args
        if type(index) is Node:
            return index in rows and index.value.dtype.kind in "iu" and source.op is INPUT and source not in rows
        first, *rest = index if type(index) is tuple else (index,)
        is_basic = all(part is None or type(part) in (int, slice) for part in rest) and not find(index, Node)
        return source in rows and type(first) is slice and first == slice(None) and is_basic
    is_ufunc = node.op is CALL and isinstance(node.args[0], np.ufunc) and node.args[0].signature is None
    if not (node.op.elementwise or node.op is CAST or is_ufunc) or not isinstance(node.value, np.ndarray):
        return False
    for part in find(node.args, Node):
        has_the_first_axis = np.ndim(part.value) == node.value.ndim
        if not (has_the_first_axis if part in rows else part.op is INPUT and not has_the_first_axis):
            return False
    return True


def _shape(value: object) -> object:
    """A call may give several arrays."""
    return [_shape(part) for part in value] if isinstance(value, tuple | list) else getattr(value, "shape", ())
