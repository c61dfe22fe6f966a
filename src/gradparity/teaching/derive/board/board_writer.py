"""Put the board's lines together: one test of the shapes, the forward values that are needed, and the backward pass."""

import ast
import textwrap
from collections import Counter
from collections.abc import Iterator

import numpy as np

from gradparity.checking.objective import Objective
from gradparity.shared import trees
from gradparity.shared.autodiff.operations import CALL, INPUT, Operation, fused
from gradparity.shared.autodiff.operations.arithmetic import POWER, SQRT
from gradparity.shared.autodiff.operations.moving import CAST, RESHAPE, TRANSPOSE
from gradparity.shared.autodiff.operations.reductions import LOGSUMEXP, MEAN, SUM
from gradparity.shared.autodiff.program import Node, Program, find
from gradparity.shared.autodiff.splicing import filled
from gradparity.shared.text import listed
from gradparity.shared.tracing.facts import RANK, SHAPE
from gradparity.teaching.derive import hidden_kinks, spelling
from gradparity.teaching.derive.assumptions import Assumptions
from gradparity.teaching.derive.board.backward_lines import BackwardLines
from gradparity.teaching.derive.board.dimensions import PRODUCTS, Dimensions, Letter
from gradparity.teaching.derive.board.forward_lines import ForwardLines, Line
from gradparity.teaching.derive.board.known_forms import PICK, rewriter_for
from gradparity.teaching.derive.inputs import Inputs
from gradparity.teaching.derive.written import Written, names_used, result_source

MOST_STEPS, MOST_TESTED = 150, 16  # more would not fit on a board
WIDTH = 100  # of a line, past which nothing more is written into it
HARMLESS = (*PRODUCTS, SUM, MEAN, LOGSUMEXP, fused.SOFTMAX, fused.LOG_SOFTMAX, PICK, CAST, RESHAPE, TRANSPOSE)


def on_the_board(objective: Objective, traced: Program) -> Written | None:
    """None if the trace took more for granted than shapes, or if its arguments are more than arrays and numbers."""
    assumptions = Assumptions(traced, objective)
    calls = [node for node in traced.nodes if node.op is CALL]
    facts = {fact for assumed in assumptions.about.values() for fact in assumed}
    is_plain = facts <= {SHAPE, RANK} and not (assumptions.notes or traced.read or _has_one_row(traced))
    if not is_plain or len(traced.varying) > MOST_STEPS or not all(map(spelling.can_call, calls)):
        return None
    inputs = Inputs(objective, traced, frozen=())
    if not inputs.are_plain:
        return None
    board = _Board(objective, traced, inputs)
    if not all(map(board.has_one_entry, assumptions.about)):
        return None
    if len(board.dimensions.tested) > MOST_TESTED or hidden_kinks.at_zero(board.program):
        return None
    return board.written()


def _has_one_row(traced: Program) -> bool:
    """The board keeps a length of 1 as it is, and a gradient for just one row would be of little use."""
    data = [node.value for node in traced.nodes if node.op is INPUT and node.name and not node.varies]
    return {len(array) for array in data if np.ndim(array)} == {1}


class _Board:
    def __init__(self, objective: Objective, traced: Program, inputs: Inputs) -> None:
        self.objective, self.inputs, self.traced = objective, inputs, traced
        rewriter = rewriter_for(traced)
        self.program = rewriter.rewritten()
        self.dimensions = Dimensions()
        self.given = [node for node in traced.nodes if node.op is INPUT and (node.varies or node.name)]
        for node in [*self.given, *(node for node in self.program.varying if node.active)]:
            for part in (node, *find(node.args[: node.op.array_count], Node)):
                self.dimensions.of(part)
        self.forward = ForwardLines(traced, rewriter, inputs, self.dimensions)
        self._join_the_rows()

    def has_one_entry(self, node: Node) -> bool:
        """Whether the test of the shapes already fixes its shape, as it does for a cost that is squeezed."""
        if node.op is CALL and node.args[0] in (np.squeeze, np.zeros_like):
            return all(map(self.has_one_entry, find(node.args, Node)))
        return node.active and set(self.dimensions.of(self.forward.current(node))) <= {1}

    def _places(self) -> dict[Letter, list[tuple[Node, int]]]:
        """Where each letter stands among the shapes that are tested."""
        places: dict[Letter, list[tuple[Node, int]]] = {}
        for node in self.dimensions.tested:
            for axis, dim in enumerate(self.dimensions.of(node)):
                if isinstance(dim, Letter):
                    places.setdefault(dim, []).append((node, axis))
        return places

    def _join_the_rows(self) -> None:
        """Labels that only make a one-hot table have no letter in common with X, but they are its rows' labels."""
        rows: dict[int, Letter] = {}
        for letter, places in sorted(self._places().items(), key=lambda item: -len(item[1])):
            (node, axis), *others = places
            if not any(place.varies for place, _ in places):
                first = rows.setdefault(node.value.shape[axis], letter)
                if not others and node.value.ndim == 1:
                    self.dimensions.equate(first, letter)

    def _lettering(self) -> tuple[dict[str, str], dict[str, str]]:
        """Source for each letter: for those that the arguments give, and for the others."""
        places, wishes = self._places(), {}
        for node, wish in self.forward.wishes.items():
            found = self.dimensions.length_in(node)
            if found and self.dimensions.knows(found[0]):
                wishes[self.dimensions.of(found[0])[found[1]]] = wish
        sizes = [letter for letter, where in places.items() if any(node in self.program.params for node, _ in where)]
        data = [node for node in self.dimensions.tested if not node.varies]
        features = [
            dim for node in data for dim in self.dimensions.of(node) if isinstance(dim, Letter) and dim in sizes
        ]
        usual = dict.fromkeys(places, "n") | dict.fromkeys(sizes, "m")
        d = (features or sizes)[:1]
        usual |= dict.fromkeys([letter for letter in sizes if letter not in d][-1:], "k") | dict.fromkeys(d, "d")
        ordered = sorted(places, key=lambda letter: letter in sizes)
        for node in self.forward.wishes.keys() & set(self.program.varying):
            self.forward.name(node)  # the user's own h or z comes first
        for letter in ordered:
            self.forward.letters[letter] = self.inputs.names.fresh(wishes.get(letter, usual[letter]))
            if any(node.op is INPUT for node, _ in places[letter]):
                self.forward.known_at_once.add(letter)
        early: dict[str, str] = {}
        late: dict[str, str] = {}
        for letter in ordered:
            node, axis = min(places[letter], key=lambda at: (at[0].op is not INPUT, at[1], at[0].value.ndim == 1))
            array = self.forward.text(node)
            source = f"np.shape({array})[{axis}]" if axis else f"{'len' if node.value.ndim > 1 else 'np.size'}({array})"
            (early if node.op is INPUT else late)[self.forward.letters[letter]] = spelling.tidied(source)
        return early, late

    def _unpacking(self, access: str, tree: object, leaves: Iterator[str]) -> list[Line]:
        parts = trees.branches(tree)
        if not parts:
            next(leaves)
            return []
        targets, inner = [], []
        for key, part in parts.items():
            is_leaf = not trees.branches(part)
            targets.append(
                next(leaves) if is_leaf else self.inputs.names.fresh(key if isinstance(key, str) else "layer")
            )
            inner += [] if is_leaf else self._unpacking(targets[-1], part, leaves)
        if isinstance(tree, dict):
            refusal = _refusal([f"list({access}) != {list(tree)}"], f"{access} with the keys {list(tree)}")
            access += ".values()"
        else:
            refusal = _refusal([f"len({access}) != {len(parts)}"], f"{access} of length {len(parts)}")
        target = ", ".join(targets) if len(targets) > 1 else f"({targets[0]},)"
        return [refusal, Line("", f"{target} = {access}"), *inner]

    def _opening(self) -> tuple[list[Line], dict[str, str]]:
        """The lines that the test of the shapes needs, and the shape of each array that it tests."""
        leaves = iter(self.inputs.variables[node] for node in self.program.params)
        lines = []
        for owner, tree in self.objective.layout.trees.items():
            lines += self._unpacking(self.inputs.arguments[owner], tree, leaves)
        early, late = self._lettering()
        shapes = {}
        for node in self.dimensions.tested:
            lengths = [self.forward.length(dim) for dim in self.dimensions.of(node)]
            shapes[spelling.tidied(self.forward.text(node))] = (
                f"({', '.join(lengths)}{',' if len(lengths) == 1 else ''})"
            )
        defined = [
            [Line("", f"{', '.join(each)} = {', '.join(each.values())}")] if each else [] for each in (early, late)
        ]
        prepared, self.forward.lines = self.forward.lines, []
        return [*lines, *defined[0], *prepared, *defined[1]], shapes

    def _shape_tests(self, shapes: dict[str, str]) -> dict[str, str]:
        """Each condition for a refusal, and what is wanted instead."""
        tests, wanted = [], []
        if shapes:
            arrays = f"({', '.join(shapes)}{',' if len(shapes) == 1 else ''})"
            found = f"[type(a) is np.ndarray and a.dtype.kind != 'c' and a.shape for a in {arrays}]"
            tests.append(f"{found} != [{', '.join(shapes.values())}]")
            wanted.append("real NumPy arrays " + ", ".join(f"{array} {shape}" for array, shape in shapes.items()))
        numbers = list(dict.fromkeys(self.forward.text(node) for node in self.given if not np.ndim(node.value)))
        if numbers:
            tests.append(" or ".join(f"np.asarray({number}).ndim" for number in numbers))
            wanted.append(f"{'a number' if len(numbers) == 1 else 'numbers'} {listed(numbers, len(numbers))}")
        return dict(zip(tests, wanted, strict=True))

    def _unsigned_tests(self, complemented: set[str]) -> dict[str, str]:
        """In unsigned integers the loss's own -y and 1 - y can wrap round, and the source has neither any more."""
        tests = {}
        for array in sorted(complemented):
            test = spelling.tidied(f"({array}).dtype.kind == 'u' and np.any(({array}) > 1)")
            tests[test] = f"{array} at most 1 if unsigned"
        for array in sorted(self.forward.text(node) for node in self.forward.signed if np.ndim(node.value)):
            tests[spelling.tidied(f"({array}).dtype.kind == 'u'")] = f"{spelling.tidied(array)} not unsigned"
        return tests

    def written(self) -> Written:
        opening, shapes = self._opening()
        backward = BackwardLines(self.program, self.forward)
        gradients = backward.gradients()
        early = self._shape_tests(shapes)
        late: dict[str, str] = {}  # those that need a forward value
        for test, wanted in self._unsigned_tests(backward.complemented).items():
            is_early = names_used([test]) <= {"np", *shapes}
            (early if is_early else late)[test] = wanted
        opening.append(_refusal(list(early), ", and ".join(early.values())))
        signs = [_refusal(list(late), ", and ".join(late.values()))] if late else []
        ending = [Line("", f"return {result_source(self.objective, self.inputs, gradients)}")]
        if any(_may_give_nan(node.op) for node in self.program.varying if node.active):
            tests = [f"np.isnan({name}).any()" for name in gradients.values()]
            ending.insert(0, _refusal(tests, "values at which the chain rule gives no NaN"))
        lines = _tidied([*opening, *self.forward.lines, *signs, *backward.lines, *ending])
        body = "\n".join(map(str, lines))
        signature = self.inputs.signature(names_used([body]) | names_used(list(self.inputs.default_sources.values())))
        scalars = self.forward.scalars | set(self.forward.letters.values())
        scalars |= {name for name, of in backward.adjoints.items() if of in scalars}
        function = f"def gradient({signature}):\n{textwrap.indent(body, '    ')}"
        return Written(self.objective, self.inputs, function, [], backward.adjoints, scalars)


def _may_give_nan(op: Operation) -> bool:
    """Even where the loss is smooth: from a skipped entry that is NaN, a root at 0, or a repeated eigenvalue."""
    if op.elementwise:
        return op.selects or op in (SQRT, POWER)
    return op not in HARMLESS


def _refusal(tests: list[str], what: str) -> Line:
    condition = " or ".join(tests)
    if len(condition) > WIDTH + 30 and len(tests) > 1:
        condition = "(" + "\n        or ".join([tests[0], " or ".join(tests[1:])]) + ")"
    message = f"This source holds only for {what}."
    return Line("", f"if {condition}:\n    raise ValueError({message!r})")


def _tidied(lines: list[Line]) -> list[Line]:
    """Without what is never used, and with a value that has no name of the user's written where it is used once."""
    for line in reversed(list(lines)):
        others = [other for other in lines if other is not line]
        if line.target and line.target not in names_used([other.source for other in others]):
            lines = others
    for line in lines:
        if line.target:
            line.source = _without_double_transposes(line.source)
    for line in list(lines):
        if line.keep:
            continue
        users = [other for other in lines for _ in range(_count(other.source)[line.target])]
        if len(users) == 1 and users[0].target:
            merged = filled(users[0].source, {line.target: line.source})
            if len(merged) <= WIDTH - 20:
                users[0].source = merged
                lines = [other for other in lines if other is not line]
    return lines


def _without_double_transposes(source: str) -> str:
    class Drop(ast.NodeTransformer):
        def visit_Attribute(self, outer: ast.Attribute) -> ast.AST:
            self.generic_visit(outer)
            inner = outer.value
            return inner.value if isinstance(inner, ast.Attribute) and inner.attr == outer.attr == "T" else outer

    return ast.unparse(Drop().visit(ast.parse(source, mode="eval")))


def _count(source: str) -> Counter[str]:
    return Counter(node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name))
