"""What a trace took for granted along the way, as guards and notes for derived source."""

import numpy as np

from gradparity.checking.objective import Objective
from gradparity.shared.autodiff.operations import CALL, Operation
from gradparity.shared.autodiff.operations.reductions import SUM
from gradparity.shared.autodiff.program import Node, Program
from gradparity.shared.text import listed
from gradparity.shared.tracing import facts
from gradparity.teaching.derive import spelling
from gradparity.teaching.derive.requirements import same_result

BRANCH = "the branch that was traced"
MAX_QUOTED = 40  # characters of source in a message


class Assumptions:
    def __init__(self, program: Program, objective: Objective) -> None:
        # For each node, what was assumed of it and where. CALL stands for its value, which Python looked at.
        self.about: dict[Node, dict[Operation, str]] = {}
        for noted in [*program.branches, *program.conditions]:
            # An index needs no guard, since the source works it out afresh.
            if noted.op in facts.FACTS or (noted.op is CALL and noted.value is None):
                self._add(noted.args[0], noted.op, noted.place)
        self.notes = self._describe()
        self.result = self._result(program.output, objective)

    def _add(self, node: Node, fact: Operation, place: str) -> None:
        self.about.setdefault(node, {}).setdefault(fact, place)

    def _places(self, fact: Operation) -> list[str]:
        return list(dict.fromkeys(assumed[fact] for assumed in self.about.values() if fact in assumed))

    def _describe(self) -> list[str]:
        notes = []
        branches, loops = self._places(CALL), self._places(facts.LENGTH)
        if branches:
            notes.append(f"Python chose a path by a value ({listed(branches, 3)}), so this holds only on {BRANCH}.")
        if loops:
            notes.append(f"Python went through an array ({listed(loops, 3)}), so this holds only for its length.")
        return notes

    def _result(self, output: Node, objective: Objective) -> Node:
        """The node at which the backward pass starts."""
        is_total = output.op is SUM  # or else a flat branch, or several outputs
        if len(objective.outputs.x) == 1:
            if np.ndim(output.value):  # an array of one number, which must not grow into several
                self._add(output, facts.SHAPE, output.place)
        elif objective.weights is None:
            self.notes.append("The function returns an array. This is the gradient of the sum of its entries.")
            return output.args[0] if is_total else output
        else:
            self.notes.append("The function returns an array. This is the gradient of one weighted sum of its entries.")
            if is_total:
                returned = output.args[0].args[0]  # of sum(returned * weights)
                self._add(returned, facts.SHAPE, returned.place)
        return output

    def guards(self, node: Node, source: str) -> list[str]:
        """The lines that test the node, once `source` can be worked out."""
        lines = []
        for fact, place in self.about[node].items():
            if fact is CALL:
                lines.append(same_result(source, node.value, f"{BRANCH} ({place})"))
                continue
            value, subject = fact.value(node.value), spelling.tidied(source)
            if len(subject) > MAX_QUOTED:
                subject = "an array"
            what = f"{subject} whose {fact.name} is {value!r} ({place})"
            lines.append(same_result(spelling.forward(fact, {"x": source}), value, what))
        return lines
