"""The user's source as text and as a tree: the spots that can be watched, and edits of them."""

import ast
import difflib
import itertools
import linecache
import os
import re
import tokenize
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from gradparity.usercode.recompiling import Definition

Code: TypeAlias = ast.stmt | ast.expr

OPEN, CLOSE = "\x01", "\x02"  # brackets of ours, which are dropped in the end wherever they are not needed


def grouped(text: str) -> str:
    return f"{OPEN}{text}{CLOSE}"


def bracketed(text: str) -> str:
    return text.replace(OPEN, "(").replace(CLOSE, ")")


def tidied(text: str, is_statement: bool = False) -> str:
    """`text` with only those of our brackets that change its meaning."""

    def meaning(text: str) -> str:
        try:
            return ast.dump(parsed(text, is_statement))
        except SyntaxError:
            return ""

    wanted = meaning(text)
    while OPEN in text:
        end = text.index(CLOSE)
        start = text.rindex(OPEN, 0, end)
        before, inside, after = text[:start], text[start + 1 : end], text[end + 1 :]
        text = before + inside + after
        if meaning(text) != wanted or _regroups(text, before, inside):
            text = f"{before}({inside}){after}"
    return text


def _regroups(text: str, before: str, inside: str) -> bool:
    """A line break is allowed only inside brackets, and a check of an expression by itself would not show that."""
    return "\n" in inside and sum(map(before.count, f"([{{{OPEN}")) == sum(map(before.count, f")]}}{CLOSE}"))


def parsed(text: str, is_statement: bool = False) -> Code:
    if is_statement:
        return ast.parse(bracketed(text)).body[0]
    return ast.parse(f"({bracketed(text)})", mode="eval").body


class Source:
    """A file or a notebook's cell. Raises SyntaxError if what Python remembers of it is not Python."""

    def __init__(self, filename: str, scope: dict[str, object]) -> None:
        linecache.checkcache(filename)
        self.filename, self.lines = filename, linecache.getlines(filename, scope)
        self.text = "".join(self.lines)
        self.tree = ast.parse(self.text)
        self._starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def span(self, node: Code) -> tuple[int, int]:
        """Where the node begins and ends in `text`."""
        assert node.end_lineno is not None
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)

    def _offset(self, line: int, column: int | None) -> int:
        return self._starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())  # columns count bytes

    def of(self, node: Code) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def place(self, offset: int) -> str:
        return f"{os.path.basename(self.filename)}:{self.text.count(chr(10), 0, offset) + 1}"

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """All that holds the node, from the inside out."""
        while node in self.parents:
            node = self.parents[node]
            yield node


@dataclass(eq=False)
class Spot:
    """One value that the code works out: what a statement assigns or returns, a loop's range, or a test."""

    source: Source
    function: Definition
    unit: Code  # what an edit replaces: a whole simple statement, or only the expression in a header
    value: ast.expr

    @cached_property
    def span(self) -> tuple[int, int]:
        return self.source.span(self.value)

    @property
    def place(self) -> str:
        return self.source.place(self.span[0])

    def __post_init__(self) -> None:
        self.name = self._name()  # now, while the tree is as the user wrote it

    def _name(self) -> str:
        """What to call the value in a sentence."""
        unit, source = self.unit, self.source
        if isinstance(unit, ast.AugAssign):
            verb = {ast.Add: "is added to", ast.Sub: "is taken from"}.get(type(unit.op), "is applied to")
            return f"what {verb} `{source.of(unit.target)}`"
        if isinstance(unit, ast.Assign | ast.AnnAssign):
            target = unit.targets[0] if isinstance(unit, ast.Assign) else unit.target
            if unit.value is self.value:
                return f"`{source.of(target)}`"
            parts, values = getattr(target, "elts", []), getattr(unit.value, "elts", [])
            if self.value in values and len(parts) == len(values):
                return f"`{source.of(parts[values.index(self.value)])}`"
        if isinstance(source.parents[unit], ast.For | ast.If | ast.While) and unit is self.value:
            return "the loop's range" if isinstance(source.parents[unit], ast.For) else "the test"
        if unit is self.value or (isinstance(unit, ast.Return) and unit.value is self.value):
            name = getattr(self.function, "name", None)
            return f"what `{name}` returns" if name else "the result"
        return f"`{' '.join(source.of(self.value).split())}`"


def spots_in(source: Source, function: Definition) -> Iterator[Spot]:
    """Those of the function itself, and of the functions defined inside it."""
    for node in ast.walk(function):
        unit: Code
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return) and node.value is not None:
            unit, values = node, _parts(node.value)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):  # such as np.add.at(g, i, v)
            unit, values = node, [arg for arg in node.value.args[-1:] if not isinstance(arg, ast.Starred)]
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield) and node.value.value is not None:
            unit, values = node, _parts(node.value.value)
        elif isinstance(node, ast.For):
            unit, values = node.iter, [node.iter]
        elif isinstance(node, ast.If | ast.While):
            unit, values = node.test, [node.test]
        elif isinstance(node, ast.Lambda) and node is function:
            unit, values = node.body, _parts(node.body)
        else:
            continue
        owner = next(each for each in source.around(unit) if isinstance(each, ast.FunctionDef | ast.Lambda))
        yield from (Spot(source, owner, unit, value) for value in values)


def _parts(value: ast.expr) -> list[ast.expr]:
    """`return dW, db` works out two values."""
    if isinstance(value, ast.Dict) and value.values:
        items = value.values
    elif isinstance(value, ast.Tuple | ast.List) and value.elts:
        items = value.elts
    else:
        return [value]
    if any(isinstance(item, ast.Starred) for item in items):
        return [value]
    return [part for item in items for part in _parts(item)]


@dataclass(frozen=True)
class Edit:
    """`text` in the place of source.text[start:end]. The smaller its `cost`, the likelier the slip that it undoes."""

    spot: Spot
    start: int
    end: int
    text: str
    cost: float
    is_far_fetched: bool = False  # its constant takes several words, which could be right by chance
    is_a_guess: bool = False  # it mends nothing by itself, and stands only if a plain second edit completes it
    failures: int = 0  # the variations of size or setting in which it does not hold
    mends_all: bool = False  # set once it has passed the gauge: else another slip remains

    def within(self, start: int, end: int) -> str:
        """This stretch of the source, edited."""
        text = self.spot.source.text
        return text[start : self.start] + self.text + text[self.end : end]

    @property
    def value(self) -> str | None:
        """The spot's expression, edited. None if the edit changes more than that."""
        start, end = self.spot.span
        return self.within(start, end) if start <= self.start and self.end <= end else None

    @property
    def unit(self) -> Code:
        unit = self.spot.unit
        return parsed(self.within(*self.spot.source.span(unit)), isinstance(unit, ast.stmt))

    @property
    def written(self) -> str:
        """The edited unit as it would stand in the file."""
        unit = self.spot.unit
        return tidied(self.within(*self.spot.source.span(unit)), isinstance(unit, ast.stmt))

    @property
    def place(self) -> str:
        source = self.spot.source
        before, after = source.of(self.spot.unit).split("\n"), self.written.split("\n")
        same = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(before[:-1], after, strict=False))
        return source.place(source.span(self.spot.unit)[0] + sum(len(line) + 1 for line, _ in same))


def applied(edits: Sequence[Edit]) -> tuple[str, str]:
    """The whole source with these edits, and a unified diff. Both keep a file's own line endings."""
    source = edits[0].spot.source
    text = source.text
    for edit in sorted(edits, key=lambda edit: -edit.start):
        start, end = source.span(edit.spot.unit)
        before, after = text[:start], text[end:]
        indent, rest = before[before.rfind("\n") + 1 :], after[: after.find("\n") + 1]
        has_company = any(
            edit.spot.unit in block and len(block) > 1 for block in _blocks(source.parents[edit.spot.unit])
        )
        if edit.written == "pass" and has_company and not (indent + rest).strip():  # the whole line goes
            text = before.removesuffix(indent) + after.removeprefix(rest)
        else:
            text = before + edit.written + after
    ending, ends_a_line = _line_endings(source.filename)
    texts = [each if ends_a_line else each.removesuffix("\n") for each in (source.text, text)]
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", each.replace("\n", ending)) for each in texts)
    lines = difflib.unified_diff(old, new, source.filename, source.filename)
    diff = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return "".join(new), diff


def _blocks(parent: ast.AST) -> list[list[ast.stmt]]:
    return [held for _, held in ast.iter_fields(parent) if isinstance(held, list)]


def _line_endings(filename: str) -> tuple[str, bool]:
    """What ends the file's lines, and whether its last one has that. Python's own copy of a source says neither."""
    if not os.path.isfile(filename):
        return "\n", True
    with tokenize.open(filename) as file:
        text = file.read()
        return "\r\n" if file.newlines == "\r\n" else "\n", text.endswith("\n")
