"""A file as its top-level statements, so that only those which a function needs are run.

That leaves out training loops, plots and prompts. With a wrong gradient, such a loop may never end.
"""

import ast
import copy
import dis
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import CodeType

from gradparity.shared.tracing.copying import global_names
from gradparity.usercode import code_files
from gradparity.usercode.inference.scripts import Scope

MAIN_TESTS = ("__name__ == '__main__'", "'__main__' == __name__")
SETTING_UP = re.compile(r"from \S+ import \*|sys\.path\.|[\w.]+\.seed\(")  # needed, though it assigns no name
GENERATOR = re.compile(r"(?i).*\b(rng|random|rs|gen|generator)\.\w+")  # a draw changes what the next draw gives


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    code: CodeType
    count: int | None  # its cell's execution count

    @cached_property
    def reads(self) -> set[str]:
        """The file's variables that it uses. For a function, those that its body uses."""
        return set(global_names(self.code))

    @cached_property
    def assigns(self) -> set[str]:
        return _names(self.code, "STORE_NAME")

    @property
    def is_function(self) -> bool:
        is_lambda = isinstance(self.node, ast.Assign) and isinstance(self.node.value, ast.Lambda)
        return is_lambda or isinstance(self.node, ast.FunctionDef)

    @property
    def arguments(self) -> list[str]:
        """Of a function."""
        takes = next(node for node in ast.walk(self.node) if isinstance(node, ast.arguments))
        return [argument.arg for argument in takes.args]

    @property
    def reads_at_once(self) -> set[str]:
        """For a function, what its defaults use, and not its body."""
        return _names(self.code, "LOAD_NAME")

    @cached_property
    def alters(self) -> set[str]:
        """The variables that it changes other than by a plain assignment. For a function, when that is called."""
        found = _names(self.code, "STORE_GLOBAL")
        for node in ast.walk(self.node):
            if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
                found.add(_root(node))
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                found.add(_altered_by(node.value))
        return found & self.reads

    @property
    def sets(self) -> set[str]:
        """The variables that it assigns or alters itself, and not through a call."""
        return self.assigns if self.is_function else self.assigns | self.alters

    @cached_property
    def draws_from(self) -> set[str]:
        if not isinstance(self.node, ast.Assign):
            return set()
        return {function.partition(".")[0] for function in self.calls if GENERATOR.fullmatch(function)}

    @property
    def calls(self) -> list[str]:
        """What it calls, once for each place."""
        return [ast.unparse(node.func) for node in ast.walk(self.node) if isinstance(node, ast.Call)]

    @property
    def numbers(self) -> list[float]:
        """Those that are written out in it."""
        constants = [node.value for node in ast.walk(self.node) if isinstance(node, ast.Constant)]
        return [value for value in constants if isinstance(value, int | float)]

    def run(self, scope: Scope) -> None:
        exec(self.code, scope)


@dataclass(frozen=True)
class Unparsed:
    """A cell or a file that is no Python."""

    part: code_files.Part
    error: SyntaxError
    position: int  # how many statements stand above it

    def defines(self, name: str) -> bool:
        return bool(re.search(rf"(?m)\bdef\s+{name}\b|^{name}\s*=(?!=)", self.part.text))


class Outline:
    def __init__(self, path: Path) -> None:
        self.statements: list[Statement] = []
        self.unparsed: list[Unparsed] = []
        for part in code_files.parts(path) if code_files.is_notebook(path) else _script(path):
            try:
                self.statements += _statements(part)
            except SyntaxError as error:
                self.unparsed.append(Unparsed(part, error, len(self.statements)))
        self.functions = _functions(self.statements)

    def without(self, left_out: Collection[Statement]) -> "Outline":
        other = copy.copy(self)
        other.statements = [each for each in self.statements if each not in left_out]
        other.unparsed = []  # their positions no longer hold
        other.functions = _functions(other.statements)
        return other

    def reached(self, names: Iterable[str]) -> set[str]:
        """These names, and all that the functions among them read, directly or through other functions."""
        found = set(names)
        waiting = list(found)
        while waiting:
            function = self.functions.get(waiting.pop())
            if function is not None:
                waiting += function.reads - found
                found |= function.reads
        return found

    def sources(self, names: Iterable[str], given: Collection[str]) -> set[str]:
        """These names, and all that they are made from. How the file makes those that are `given` does not matter."""
        found = set(names)
        while True:
            makers = [each for each in self.statements if each.sets & found.difference(given)]
            more = set().union(*(each.reads for each in makers)) - found
            if not more:
                return found
            found |= more

    def changes(self, statement: Statement) -> set[str]:
        """The variables that running it may change."""
        if statement.is_function:
            return statement.assigns
        called = [self.functions[name] for name in self.reached(statement.reads) if name in self.functions]
        altered = statement.alters.union(*(function.alters for function in called))
        return statement.assigns | (altered - self.functions.keys())

    def needed_for(self, names: Iterable[str]) -> list[Statement]:
        """The statements that these variables and functions depend on, in the file's order."""
        kept = {each for each in self.statements if SETTING_UP.match(ast.unparse(each.node))}
        effects = {each: self.changes(each) | each.draws_from for each in self.statements}
        while True:
            wanted = set(names).union(*(each.reads for each in kept))
            more = {each for each in self.statements if effects[each] & wanted} - kept
            if not more:
                return [each for each in self.statements if each in kept]
            kept |= more


def _script(path: Path) -> list[code_files.Part]:
    """Only a script that is no Python as it stands loses its magics: a line may also start with a remainder's %."""
    (part,) = code_files.parts(path)
    try:
        ast.parse(part.text, part.filename)
    except SyntaxError:
        return [code_files.without_magics(part)]
    return [part]


def _statements(part: code_files.Part) -> list[Statement]:
    nodes = [each for node in _top_level(ast.parse(part.text, part.filename).body) for each in _one_by_one(node)]
    return [Statement(node, compile(ast.Module([node], []), part.filename, "exec"), part.count) for node in nodes]


def _functions(statements: list[Statement]) -> dict[str, Statement]:
    """A later definition replaces an earlier one, as it does when the file runs."""
    return {name: each for each in statements if each.is_function for name in each.assigns}


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The main block's statements count too: a function may read a variable that is set only there."""
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test) in MAIN_TESTS:
            yield from node.body
        else:
            yield node


def _one_by_one(node: ast.stmt) -> Iterator[ast.stmt]:
    """`import seaborn, numpy` as two statements, so that a missing library does not take the other with it."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        yield node
        return
    for name in node.names:
        single = copy.copy(node)
        single.names = [name]
        yield single


def _names(code: CodeType, operation: str) -> set[str]:
    found = {step.argval for step in dis.get_instructions(code) if step.opname == operation}
    if operation == "STORE_GLOBAL":  # it stands inside functions
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                found |= _names(constant, operation)
    return found


def _root(node: ast.expr) -> str:
    """The `a` of a.b[0].c."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _altered_by(call: ast.Call) -> str:
    """A call whose result is dropped is there for its effect: on `a` in a.append(1) and np.fill_diagonal(a, 0)."""
    owner = _root(call.func)
    if owner in ("np", "numpy"):
        return _root(call.args[0]) if call.args else ""
    return owner if isinstance(call.func, ast.Attribute) else ""
