"""What to call each value on the page: by the user's own name, or else by what it is."""

import re
from collections import Counter

import numpy as np

from gradparity.shared.autodiff.operations import INPUT
from gradparity.shared.autodiff.program import Node, Program, find
from gradparity.teaching.derive import spelling
from gradparity.teaching.explain.grouping import KNOWN, Group

LONGEST = 60  # characters of an expression that stands for data with no name


class Labels:
    def __init__(self, program: Program, groups: list[Group]) -> None:
        self._names, self._of = spelling.Names(only_keywords=True), {}
        steps = [node for node in program.nodes if node.op is not INPUT]
        following = dict(zip(steps, [*steps[1:], None], strict=False))
        nouns = {group.last: KNOWN[group.known.op] for group in groups if group.known} | {program.output: "loss"}
        hidden = {node for group in groups if not group.opens for node in group.nodes if node not in group.outputs}
        given = {node: node.name for node in program.nodes if node.op is INPUT and node.name}
        wishes = self._wishes = dict[Node, str]()
        for node in steps:
            wish = spelling.users_name(node, following[node]) or (
                nouns.get(node, spelling.noun(node)) if node.varies else ""
            )
            if wish and node not in hidden:
                wishes[node] = wish
        by_origin: dict[tuple[str, int], str] = {}
        for node, name in given.items():
            if (name, id(node.origin)) not in by_origin:
                by_origin[name, id(node.origin)] = self._names.fresh(name)
            self._of[node] = by_origin[name, id(node.origin)]
        # A name that is given to several values, as in a loop, is numbered.
        totals, counts = Counter([*wishes.values(), *set(given.values())]), Counter[str]()
        for node, wish in wishes.items():
            counts[wish] += 1
            self._of[node] = self._names.fresh(f"{wish}_{counts[wish]}" if totals[wish] > 1 else wish)

    def fresh(self, wish: str) -> str:
        return self._names.fresh(wish)

    def numbered(self, source: str, operands: list[Node]) -> str:
        """The user's own text, with h_2 for h where that is the turn's value."""
        wishes = [self._wishes.get(node) for node in operands]
        names = {
            wish: self(node) for wish, node in zip(wishes, operands, strict=True) if wish and wishes.count(wish) == 1
        }
        return re.sub(r"(?<![.\w])\w+(?![\w(]|=[^=])", lambda word: names.get(word[0], word[0]), source)

    def has_name(self, node: Node) -> bool:
        return node in self._of

    def __call__(self, node: Node) -> str:
        """A name; or for data that has none, the expression that makes it."""
        if node in self._of:
            return self._of[node]
        if node.op is INPUT:
            text = spelling.literal(node.value) if np.size(node.value) <= LONGEST else ""
        elif node.varies or not all(map(self._can_spell, [node, *find(node.args, Node)])):
            text = ""
        else:
            text = spelling.expression(node, self.operand)
        if not 0 < len(text) <= LONGEST:
            text = self._of[node] = self.fresh("data" if node.op is INPUT else spelling.noun(node))
        return text

    def operand(self, node: Node) -> str:
        return f"({self(node)})"

    def _can_spell(self, node: Node) -> bool:
        return node.op.name != "call" or spelling.can_call(node)
