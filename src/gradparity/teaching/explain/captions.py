"""What to call each value on the page: by the user's own name, or else by what it is."""

import re
from collections import Counter

import numpy as np

from gradparity.shared.autodiff.operations import CALL, INPUT
from gradparity.shared.autodiff.operations.moving import ASSIGN, INDEX
from gradparity.shared.autodiff.program import Node, Program, find
from gradparity.teaching.derive import spelling
from gradparity.teaching.explain.grouping import KNOWN, ONE_CALL, OURS, Group

LONGEST = 60  # characters of an expression that stands for data with no name


class Labels:
    def __init__(self, program: Program, groups: list[Group]) -> None:
        self._names = spelling.Names(only_keywords=True)
        self._of: dict[Node, str] = {}
        given = {node: node.name for node in program.nodes if node.op is INPUT and node.name}
        wishes = self._wishes = _wishes(program, groups, given)
        totals, counts = Counter([*wishes.values(), *set(given.values())]), Counter[str]()

        def unlike_a_slope(name: str) -> str:
            """The page calls the slope of x dx and its tangent t_x, so the user's own dx or t_x has to give way."""
            clashes = any(name.startswith(prefix) and name[len(prefix) :] in totals for prefix in ("d", "t_"))
            return f"{name}_value" if clashes else name

        by_origin: dict[tuple[str, int], str] = {}
        for node, name in given.items():
            if (name, id(node.origin)) not in by_origin:
                by_origin[name, id(node.origin)] = self._names.fresh(unlike_a_slope(name))
            self._of[node] = by_origin[name, id(node.origin)]
        # A name that is given to several values, as in a loop, is numbered.
        for node, wish in wishes.items():
            counts[wish] += 1
            name = unlike_a_slope(wish)
            self._of[node] = self._names.fresh(f"{name}_{counts[wish]}" if totals[wish] > 1 else name)
        for group in groups:
            for node in group.inputs if group.kind == OURS else ():
                if not node.varies and np.ndim(node.value):
                    self._of[node] = self._names.fresh("weights")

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
        return node.op is not CALL or spelling.can_call(node)


def _wishes(program: Program, groups: list[Group], given: dict[Node, str]) -> dict[Node, str]:
    """A name for each value that a step gives, and for data that the user has named."""
    steps = [node for node in program.nodes if node.op is not INPUT]
    nouns = {group.last: _noun(group) for group in groups} | {program.output: "loss"}
    closed = [group for group in groups if group.kind == ONE_CALL and not group.opens]
    hidden = {node for group in closed for node in group.nodes if node not in group.outputs}
    wishes: dict[Node, str] = {}
    for node, following in zip(steps, [*steps[1:], None], strict=False):
        wish = _unpacked_name(node) or spelling.users_name(node, following)
        if node.op is ASSIGN and node is not program.output:  # a[0] = 1 leaves it called a
            wish = wish or wishes.get(node.args[0]) or given.get(node.args[0])
        if node.varies:
            wish = wish or nouns.get(node) or spelling.noun(node)
        if wish and node not in hidden:
            wishes[node] = wish
    return wishes


def _unpacked_name(node: Node) -> str | None:
    names = node.site.unpacked if node.site and node.op is INDEX else []
    return dict(enumerate(names)).get(node.args[1]) if names and type(node.args[1]) is int else None


def _noun(group: Group) -> str:
    """By the function that it is, or that the user called."""
    if group.known:
        return "minus_" * group.is_negated + KNOWN[group.known.op]
    site = group.last.site
    called = re.match(r"(?:np|numpy|scipy|special)[\w.]*\.(\w+)\(", site.text) if site else None
    return called[1] if called and group.kind == ONE_CALL else ""
