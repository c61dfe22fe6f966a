"""Rewrite a function so that each of its expressions reports what it reads and what it gives.

`a * f(b)` becomes, in effect, `leave(enter(), read(a) * leave(enter(), f(read(b))))`.
"""

import ast
import copy
import os
from dataclasses import dataclass

from gradparity.usercode.recompiling import Definition, hook_call

LONGEST_QUOTE = 90


@dataclass(frozen=True, eq=False)
class Written:
    """One expression of the user's source."""

    file: str
    line: int
    statement: int  # the line on which its statement starts
    text: str
    operation: str  # the name of the function that it calls, or of its operator; "" if it only reads
    is_returned: bool = False  # it is part of what a function hands back

    @property
    def place(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    def quote(self) -> str:
        text = self.text if len(self.text) <= LONGEST_QUOTE else f"{self.text[: LONGEST_QUOTE - 3]}..."
        return f"`{text}` ({self.place})"


class Reporter(ast.NodeTransformer):
    """The hook is called with "enter", "leave" or "read", and then with a position in `written`."""

    def __init__(self, file: str, written: list[Written]) -> None:
        self.file, self.written, self.statement = file, written, 0
        self.is_returned = False

    def rewrite(self, definition: Definition) -> None:
        self.statement = definition.lineno
        self.visit(definition)

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        if isinstance(node, ast.pattern | ast.arguments | ast.Delete):  # these allow no calls in them
            return node
        if isinstance(node, ast.stmt):
            self.statement = node.lineno
        if isinstance(node, ast.stmt | ast.Lambda):
            self.is_returned = isinstance(node, ast.Return | ast.Lambda)
        visited: ast.AST | list[ast.stmt] = super().visit(node)
        return visited

    def _number(self, node: ast.AST, line: int, operation: str) -> ast.Constant:
        self.written.append(Written(self.file, line, self.statement, ast.unparse(node), operation, self.is_returned))
        return ast.Constant(len(self.written) - 1)

    def _reported(self, node: ast.expr, number: ast.Constant) -> ast.expr:
        return hook_call(node, ast.Constant("leave"), number, hook_call(node, ast.Constant("enter"), number), node)

    def _operation(self, node: ast.expr, line: int, operation: str) -> ast.expr:
        number = self._number(node, line, operation)
        self.generic_visit(node)
        return self._reported(node, number)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            return node
        return hook_call(node, ast.Constant("read"), self._number(node, node.lineno, ""), node)

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):  # the code is to write into the thing itself
            return node
        return self._operation(node, node.end_lineno or node.lineno, "")

    visit_Subscript = visit_Attribute

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return self._operation(node, node.right.lineno, type(node.op).__name__)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return self._operation(node, node.lineno, type(node.op).__name__)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        callee = node.func
        name = getattr(callee, "attr", getattr(callee, "id", "call"))
        number = self._number(node, callee.end_lineno or node.lineno, name)
        if isinstance(callee, ast.Attribute):  # x.sum() reads x
            self.generic_visit(callee)
        elif not isinstance(callee, ast.Name):
            node.func = self.visit(callee)  # type: ignore[assignment]
        node.args = [self.visit(argument) for argument in node.args]  # type: ignore[misc]
        for keyword in node.keywords:
            self.generic_visit(keyword)
        return self._reported(node, number)

    def visit_Assign(self, node: ast.Assign) -> ast.AST | list[ast.stmt]:
        target = node.targets[0]
        if isinstance(target, ast.Subscript):
            return self._in_place(node, target, "assign")
        if isinstance(node.value, ast.Name):  # nothing is worked out, but this may be where a term was left out
            number = self._number(node, node.lineno, "=")
            node.value = self._reported(self.visit_Name(node.value), number)
            return node
        return self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.stmt]:
        return self._in_place(node, node.target, type(node.op).__name__)

    def _in_place(self, node: ast.Assign | ast.AugAssign, target: ast.expr, operation: str) -> ast.AST | list[ast.stmt]:
        """The statement as an operation, whose result is the variable that it writes into."""
        while isinstance(target, ast.Subscript):
            target = target.value
        if not isinstance(target, ast.Name):
            return self.generic_visit(node)
        number = self._number(node, node.lineno, operation)
        variable = ast.copy_location(ast.Name(target.id, ast.Load()), target)
        node.value = self.visit(node.value)  # type: ignore[assignment]
        before = [hook_call(target, ast.Constant("enter"), number), self.visit_Name(copy.copy(variable))]
        after = hook_call(target, ast.Constant("leave"), number, ast.Constant(None), variable)
        last: ast.stmt = ast.Expr(after)
        if isinstance(node, ast.AugAssign) and node.target is target:
            last = ast.Assign([ast.Name(target.id, ast.Store())], after)
        statements = [*map(ast.Expr, before), node, last]
        return [ast.fix_missing_locations(ast.copy_location(each, node)) for each in statements]
