"""`gp.derive`: the gradient of a NumPy loss as source that can be read, and run without gradparity."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradparity.checking import points
from gradparity.checking.finding import outside
from gradparity.checking.reading import Reading, reading
from gradparity.shared import trees
from gradparity.shared.autodiff.operations import CALL
from gradparity.shared.autodiff.program import Node, Program, find
from gradparity.shared.errors import InputError
from gradparity.shared.text import listed
from gradparity.shared.types import Array, Function
from gradparity.teaching.derive import hidden_kinks
from gradparity.teaching.derive.assumptions import BRANCH
from gradparity.teaching.derive.board.board_writer import on_the_board
from gradparity.teaching.derive.inputs import MAX_EMBEDDED
from gradparity.teaching.derive.latex import formulas
from gradparity.teaching.derive.spelling import literal
from gradparity.teaching.derive.writer import Writer
from gradparity.teaching.derive.written import Written
from gradparity.usercode import calls
from gradparity.usercode.inference.stated import Stated


class Derivation(str):
    """The source of a module that defines `gradient`. `notes` says where it does not hold."""

    notes: list[str]
    _written: Written

    @classmethod
    def of(cls, written: Written) -> "Derivation":
        derivation = cls(written.module())
        derivation.notes, derivation._written = list(written.notes), written
        return derivation

    @property
    def source(self) -> str:
        return str(self)

    @property
    def globals(self) -> list[str]:
        """The loss's global arrays, which the source takes by name."""
        return list(self._written.left_out)

    @property
    def with_data(self) -> str:
        """The source, with those arrays written into it as defaults."""
        arrays = self._written.left_out
        for name, array in arrays.items():
            if np.size(array) > MAX_EMBEDDED:
                raise InputError(f"{name} has over {MAX_EMBEDDED:,} numbers, which is too many to write out.")
        return self._written.module({name: literal(array) for name, array in arrays.items()})

    @property
    def function(self) -> Function:
        """It has the loss's global arrays as defaults."""
        scope: dict[str, Any] = {}
        exec(compile(self, "<derived>", "exec"), scope)
        gradient: Function = scope["gradient"]
        gradient.__kwdefaults__ = (gradient.__kwdefaults__ or {}) | self._written.left_out
        return gradient

    @property
    def latex(self) -> str:
        written = self._written
        lines = " \\\\\n".join(formulas(written.function, written.adjoints, written.scalars))
        return f"\\begin{{aligned}}\n{lines}\n\\end{{aligned}}"

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex}\n$$"

    def _repr_markdown_(self) -> str:
        fence = "`" * (3 + max(map(len, re.findall("`+", self)), default=0))
        return f"{self._repr_latex_()}\n\n{fence}python\n{self}{fence}"

    def __repr__(self) -> str:
        return str(self)


def derive(loss: Any, /, *args: object, wrt: str | Sequence[str] | None = None, **kwargs: object) -> Derivation:
    """The gradient of `loss` as NumPy source, checked at several points. The arguments are the loss's own."""
    with reading(loss, None, args, kwargs, Stated.of(wrt)) as read:
        return from_reading(read)


def from_reading(read: Reading) -> Derivation:
    objective = read.objective
    parameters = listed(read.claim.wrt)
    title = f"The gradient of {calls.title(read.claim.function.function)} with respect to {parameters}."
    truths = [read.oracle.bounded_truth(point) for point in points.choose(objective, np.random.default_rng(1))]
    program = read.program
    with np.errstate(all="ignore"):
        board = None if _leaves_data_out(program) else on_the_board(objective, program)
        if board is not None and all(_holds(board, *truth) for truth in truths):
            return Derivation.of(board)
    kinks = hidden_kinks.at_zero(program)
    # The masks make the source harder to read, so it goes without them where it can.
    attempts = [True] if _leaves_data_out(program) else [False, True]
    for masked in attempts:
        written = Writer(objective, program, masked, kinks).written(title)
        at_own, *elsewhere = (_holds(written, *truth) for truth in truths)
        if False in elsewhere:
            continue
        if at_own:
            return Derivation.of(written)
        if masked and any(elsewhere):
            own_kinks = set(program.kinks(program.traced_values()))
            derivation = Derivation.of(Writer(objective, program, masked, kinks | own_kinks).written(title))
            derivation.notes.append("Your point is on a kink where the chain rule fails. This holds off such points.")
            return derivation
    raise InputError("The source that was written out does not match the true gradient, so it is not shown.")


def _leaves_data_out(program: Program) -> bool:
    """Whether the loss has a way to skip entries by their data. Other data may have NaN in those entries."""
    for node in program.varying:
        if node.op.finds_gaps:
            return True
        if node.op.selects and any(_is_data_mask(selector) for selector in find(node.args[-1], Node)):
            return True
    return False


def _is_data_mask(node: Node) -> bool:
    tests_for_gaps = node.op is CALL and node.args[0] is np.isfinite
    return np.asarray(node.value).dtype == bool and (tests_for_gaps or not node.varies)


def _holds(written: Written, x: Array, truth: Array, tolerance: Array) -> bool | None:
    """None if the source says that this point is on another branch."""
    layout, inputs = written.objective.layout, written.inputs
    values = inputs.values | layout.assemble([block.build(x, float) for block in layout.blocks])
    try:
        result = Derivation.of(written).function(**{name: values[key] for key, name in inputs.arguments.items()})
    except Exception as error:
        return None if BRANCH in str(error) else False
    gradients = result if len(layout.trees) > 1 else [result]
    parts = zip(layout.blocks_of.values(), gradients, strict=True)
    flat = np.concatenate([np.ravel(trees.at(part, block.path)) for blocks, part in parts for block in blocks])
    return not outside(flat, truth, tolerance).any()
