"""A traced loss as steps to show: its inputs, forward through its operations, and then back.

Each step shows the values that its formulas read, so every number follows from numbers that are on the page.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.operations import CALL, INPUT, fused
from gradparity.shared.autodiff.program import Node, Program, Values, arguments, find
from gradparity.shared.autodiff.splicing import names_in
from gradparity.shared.text import listed
from gradparity.teaching.derive import spelling
from gradparity.teaching.explain.captions import Labels
from gradparity.teaching.explain.grouping import IDIOM, KNOWN, OURS, PLAIN, SKIPPED, Group, grouped, tests
from gradparity.teaching.explain.page_parts import BACKWARD, FORWARD, INPUTS, Box, Step
from gradparity.teaching.explain.shown import NUMPY, Shown, shape_text, shown

MOST_SHOWN = 8  # values that go into one step, or come out of it
MOST_GIVEN = 60  # inputs at the start, and gradients at the end
ByOracle = Mapping[str, Values]  # NumPy comes first


class Walk:
    def __init__(self, program: Program) -> None:
        self.program, self.groups = program, grouped(program)
        self.label = Labels(program, self.groups)
        self.boxes: list[Box] = []
        self.box_of: dict[Node, Box] = {}
        self._tested = tests(program)
        for node in program.params:
            self._input_box(node)
        for group in self.groups:
            sources = [self.box_of.get(node) or self._input_box(node) for node in self._operands(group)]
            about = f"{self._what(group)} · {shape_text(np.shape(group.last.value))}"
            box = Box(len(self.boxes), self._name(group), about, False, group.last.active, list(dict.fromkeys(sources)))
            self.boxes.append(box)
            self.box_of |= dict.fromkeys(group.nodes, box)

    def _input_box(self, node: Node) -> Box:
        box = self.box_of[node] = Box(
            len(self.boxes), self.label(node), shape_text(np.shape(node.value)), True, node.active
        )
        self.boxes.append(box)
        return box

    def _operands(self, group: Group) -> list[Node]:
        """What goes into it. A plain number is written into the formula, and a call's own helpers are not shown."""
        nodes = find(group.known.args, Node) if group.known else group.inputs
        if not (group.opens or group.kind in (PLAIN, OURS)):
            nodes = [node for node in nodes if node.varies or self.label.has_name(node)]
        is_shown = [isinstance(node.value, np.ndarray | np.generic | int | float) for node in nodes]
        nodes = [node for node, is_a_value in zip(nodes, is_shown, strict=True) if is_a_value]
        found = [node for node in nodes if node.varies or np.ndim(node.value) or self.label.has_name(node)]
        return list(dict.fromkeys(found))[:MOST_SHOWN]

    def _name(self, group: Group) -> str:
        return "more turns" if group.kind == SKIPPED else listed([self.label(node) for node in group.outputs], 3)

    def _what(self, group: Group) -> str:
        if group.known:
            return KNOWN[group.known.op]
        if group.kind == SKIPPED:
            return f"{len(group.nodes)} steps"
        return group.last.op.name if group.kind in (PLAIN, OURS) else "call"

    def steps(self, values: ByOracle, adjoints: ByOracle, tangents: ByOracle, given: Values) -> list[Step]:
        """`given` has what the user's own gradient makes of each parameter."""
        self.values, self.adjoints, self.tangents = values, adjoints, tangents
        steps = [self._inputs(), *map(self._forward, self.groups)]
        output = self.program.output
        arrived: Values = {output: np.ones_like(output.value, float)}
        for group in reversed(self.groups):
            if any(node in arrived for node in group.outputs):
                steps.append(self._backward(group, arrived))
        for node in self.program.params[:MOST_GIVEN]:
            steps.append(self._arrival(node, node in arrived, given))
        return steps

    def _compared(self, table: ByOracle, node: Node, name: str, remark: str = "") -> Shown:
        others = {who: found[node] for who, found in table.items() if who != NUMPY and node in found}
        return shown(name, table[NUMPY][node], remark, others)

    def _plainly(self, nodes: Iterable[Node]) -> list[Shown]:
        return [shown(self.label(node), node.value, self._origin(node)) for node in nodes]

    def _origin(self, node: Node) -> str:
        return "" if node.varies or node.op is INPUT else f"from the data alone ({node.place})"

    def _inputs(self) -> Step:
        data = {
            self.label(node): node for node in self.program.nodes if node.op is INPUT and node.name and not node.varies
        }
        step = Step(INPUTS, "")
        step.gives = [shown(self.label(node), node.value, "a parameter") for node in self.program.params]
        step.gives += [shown(name, node.value, "data") for name, node in data.items()]
        if len(step.gives) > MOST_GIVEN:
            step.remarks.append(f"These are the first {MOST_GIVEN} of {len(step.gives):,}.")
            del step.gives[MOST_GIVEN:]
        moved = [node for node in self.program.params if np.any(self.tangents[NUMPY][node])]
        step.tangents = [shown(f"t_{self.label(node)}", self.tangents[NUMPY][node], "the direction") for node in moved]
        return step

    def _forward(self, group: Group) -> Step:
        step = Step(
            FORWARD, self._name(group), self.box_of[group.last], group, reads=self._plainly(self._operands(group))
        )
        node, outputs = group.known or group.last, group.outputs[-MOST_SHOWN:]
        step.gives = [self._compared(self.values, output, self.label(output)) for output in outputs]
        moving = [output for output in outputs if output in self.tangents[NUMPY]]
        step.tangents = [self._compared(self.tangents, output, f"t_{self.label(output)}") for output in moving]
        if group.kind in (PLAIN, OURS, IDIOM) and (node.op is not CALL or spelling.can_call(node)):
            source = spelling.expression(node, self.label.operand)
            step.formulas = [f"{step.name} = {spelling.tidied(f'-({source})') if group.is_negated else source}"]
            step.tangent_formula = self._tangent_formula(group) if moving else ""
        elif group.kind == SKIPPED:
            places = listed(list(dict.fromkeys(each.place for each in group.nodes)), 4)
            step.remarks.append(
                f"The middle turns of a long loop ({places}) are taken together: {len(group.nodes):,} operations. "
                f"Shown are up to {MOST_SHOWN} of the values that go in, and of those that come out."
            )
        elif node.site is not None:
            step.formulas = [f"{step.name} = {self.label.numbered(node.site.text, self._operands(group))}"]
        if group.kind == OURS:
            step.remarks.append(self._why_ours())
        for tested in (each for each in group.outputs if each in self._tested):
            step.remarks.append(
                f"Python looked at this value ({self._tested[tested]}), found {self._outcome(tested)}, and chose its "
                "path by it. The gradient holds on this branch only, and no slope flows back through the test."
            )
        if group.opens:
            step.inside = [self._forward(part) for part in self._parts(group)]
        return step

    def _tangent_formula(self, group: Group) -> str:
        node, name = group.known or group.last, self.label(group.last)
        out = f"-{name}" if group.is_negated else name
        source = spelling.tangent(node, self.label, out)
        return source and f"t_{name} = {spelling.tidied(f'-({source})') if group.is_negated else source}"

    def _outcome(self, node: Node) -> str:
        return ", ".join(row[0] for row in shown("", node.value).by[NUMPY].rows)

    def _why_ours(self) -> str:
        if self._tested and not any(np.any(self.adjoints[NUMPY].get(node, 0)) for node in self.program.params):
            return "On this branch your function returns a value that does not depend on the parameters."
        return (
            "This step is not in your code. Your function returns several numbers, and a gradient belongs to one, "
            "so they are added up. Where they are first weighted, the weights stand for a slope that comes from above."
        )

    def _parts(self, group: Group) -> list[Group]:
        return [Group(PLAIN, [node], outputs=[node]) for node in group.nodes]

    def _backward(self, group: Group, arrived: Values) -> Step:
        """It adds this step's shares to what has `arrived`."""
        step = Step(BACKWARD, self._name(group), self.box_of[group.last], group)
        before = {node: arrived[node] for node in group.inputs if node in arrived}
        local = {node: arrived[node] for node in group.outputs if node in arrived}
        for node in list(local)[-MOST_SHOWN:]:
            why = "the loss's slope in itself" if node is self.program.output else "the slope that arrives"
            name, is_whole = f"d{self.label(node)}", len(group.outputs) == 1
            step.reads.append(
                self._compared(self.adjoints, node, name, why) if is_whole else shown(name, local[node], why)
            )
        if group.opens:
            within = dict(arrived)
            step.inside = [self._backward(part, within) for part in reversed(self._parts(group)) if part.last in within]
        for node in reversed(group.nodes):
            for arg, share in reverse.pull(node, local.pop(node), self.values[NUMPY]) if node in local else ():
                local[arg] = local[arg] + share if arg in local else share
        for arg, share in local.items():
            arrived[arg] = arrived[arg] + share if arg in arrived else share
        for arg in list(local)[:MOST_SHOWN]:
            name = f"d{self.label(arg)}"
            if arg in before:
                step.gives.append(shown(f"share of {name}", local[arg], "from this step"))
            step.gives.append(shown(name, arrived[arg], "with the earlier shares" if arg in before else "so far"))
        if group.kind in (PLAIN, OURS, IDIOM):
            self._with_its_rule(step, group)
        else:
            targets = listed([self.label(arg) for arg in local] or ["nothing"], 4)
            step.remarks.append(f"The slope goes back through all of this step, to {targets}.")
        return step

    def _with_its_rule(self, step: Step, group: Group) -> None:
        node, name = group.known or group.last, self.label(group.last)
        g, out = (f"-d{name}", f"-{name}") if group.is_negated else (f"d{name}", name)
        if node.op is fused.CROSS_ENTROPY:
            self._cross_entropy(step, node, g)
        else:
            step.formulas = spelling.shares(node, self.label, g, out)[:MOST_SHOWN]
            used = set().union(*(names_in(formula.rpartition("+= ")[2]) for formula in step.formulas))
            needed = [
                each
                for each in (*self._operands(group), group.last)
                if names_in(self.label(each)) <= used | {"np", "len"}
            ]
            step.reads += self._plainly(needed)
        step.tex = node.op.tex
        operands = zip(node.op.args.split(", "), node.args, strict=True)
        letters = [
            f"{letter} is {spelling.literal(arg, self.label)}" for letter, arg in operands if letter in ("x", "y")
        ]
        step.legend = ", ".join([f"Here u is {out}", *letters]) + "; a bar marks the loss's slope in a value."

    def _cross_entropy(self, step: Step, node: Node, g: str) -> None:
        z, labels = node.args
        p, onehot = self.label.fresh("probabilities"), self.label.fresh("onehot")
        step.formulas = [
            f"{p} = special.softmax({self.label(z)}, axis=1)",
            f"{onehot} = {spelling.tidied(f'np.eye({z.value.shape[1]})[{self.label(labels)}]')}",
            f"d{self.label(z)} += {g}[:, None] * ({p} - {onehot})",
        ]
        logits, positions = arguments(node, {})
        rows = np.zeros(logits.shape)  # np.eye would take the square of the number of classes
        rows[np.arange(len(rows)), positions] = 1
        step.reads += [shown(p, fused.SOFTMAX.value(logits, 1)), shown(onehot, rows)]

    def _arrival(self, node: Node, has_arrived: bool, given: Values) -> Step:
        name = self.label(node)
        step = Step(BACKWARD, name, self.box_of[node])
        if node is self.program.output:
            step.remarks.append(f"Your function returns {name} itself, so its slope in {name} is 1.")
            step.gives.append(self._compared(self.adjoints, node, f"d{name}", "the gradient"))
        elif has_arrived:
            step.remarks.append(f"{name} is a parameter, so all that has arrived here is its gradient.")
            step.gives.append(self._compared(self.adjoints, node, f"d{name}", "the gradient"))
        else:
            step.remarks.append(f"No slope arrives at {name}, so its gradient is 0.")
            step.gives.append(shown(f"d{name}", np.zeros(np.shape(node.value)), "the gradient"))
        if node in given:
            step.gives.append(shown(f"your d{name}", given[node], "from your own gradient"))
        return step
