"""Compile one of the user's functions again from its source, with changes."""

import ast
import itertools
import linecache
from collections.abc import Callable, Iterable
from types import CodeType
from typing import TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda
HOOK = "gradparity_hook"  # a constant of the new code, which is then swapped for a function of ours


def definition(nodes: Iterable[ast.AST], code: CodeType) -> Definition | None:
    """The def or lambda that this code was compiled from. Of two lambdas on a line, columns tell which."""
    spans = [span for span in code.co_positions() if span[2] != span[3]]
    found: list[Definition] = []
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            if (node.name, first) == (code.co_name, code.co_firstlineno):
                found.append(node)
        elif isinstance(node, ast.Lambda) and (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno):
            body = node.body
            if (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in spans:
                found.append(node)
    return found[0] if len(found) == 1 else None


def compiled(node: Definition, code: CodeType) -> CodeType:
    """What can take the place of `code`, from its tree as that now stands. It keeps all the closure's variables."""
    free = ", ".join(code.co_freevars)
    # Inside a class of the same name, self.__x is spelled out as it was.
    outer = code.co_qualname.split(".")
    classes = [name for name, after in itertools.pairwise(outer) if "<locals>" not in (name, after)]
    owner = classes[-1] if classes and classes[-1].isidentifier() else "_"
    tree = ast.parse(f"class {owner}:\n def {HOOK}_in({free}):\n  def {HOOK}_it():\n   if 0: [{free}]")
    inner = tree.body[0].body[0].body[0]  # type: ignore[attr-defined]
    body = node.body if isinstance(node.body, list) else [ast.copy_location(ast.Return(node.body), node)]
    inner.args, inner.body = node.args, body + inner.body
    made = compile(tree, code.co_filename, "exec")
    for _ in range(3):
        made = [constant for constant in made.co_consts if isinstance(constant, CodeType)][-1]
    return made.replace(co_name=code.co_name, co_qualname=code.co_qualname)


def hook_call(at: ast.expr, *args: ast.expr) -> ast.Call:
    """A call of the hook that `rewritten` is given, which stands where `at` does in the source."""
    call = ast.Call(ast.Attribute(ast.Constant(HOOK), "__call__", ast.Load()), list(args), [])
    return ast.fix_missing_locations(ast.copy_location(call, at))


def rewritten(code: CodeType, change: Callable[[Definition], object], hook: Callable[..., object]) -> CodeType:
    """`code` after `change` has worked on its tree. It stays as it is if its source cannot be read."""
    linecache.checkcache(code.co_filename)
    try:
        node = definition(ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))), code)
    except (SyntaxError, ValueError):
        return code
    if node is None:
        return code
    change(node)
    return _hooked(compiled(node, code), hook)


def _hooked(code: CodeType, hook: Callable[..., object]) -> CodeType:
    constants = [_hooked(c, hook) if isinstance(c, CodeType) else c for c in code.co_consts]
    return code.replace(co_consts=tuple(hook if isinstance(c, str) and c == HOOK else c for c in constants))
