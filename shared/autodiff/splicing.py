"""Turn the table's rules into source for one particular use."""

import ast
from collections.abc import Mapping


def filled(template: str, values: Mapping[str, str]) -> str:
    """A rule with source in place of its names, and only the brackets that it then needs."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.AST:
            return ast.parse(values[name.id], mode="eval").body if name.id in values else name

        def visit_Subscript(self, item: ast.Subscript) -> ast.AST:
            self.generic_visit(item)
            if isinstance(item.slice, ast.Subscript) and ast.unparse(item.slice.value) == "np.s_":
                item.slice = item.slice.slice
            return item

        def visit_Call(self, call: ast.Call) -> ast.AST:
            self.generic_visit(call)
            call.keywords = [k for k in call.keywords if ast.unparse(k) not in ("axis=None", "keepdims=False")]
            return call

    return ast.unparse(Fill().visit(ast.parse(template, mode="eval")))


def names_in(template: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(template, mode="eval")) if isinstance(node, ast.Name)}


def folded(source: str) -> str:
    """With whole numbers worked out, as in x ** (3 - 1), and with no factor or exponent of 1."""

    class Fold(ast.NodeTransformer):
        def visit_Compare(self, node: ast.Compare) -> ast.AST:
            return self.generic_visit(node) if names_in(ast.unparse(node)) else _constant(node)

        def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
            self.generic_visit(node)
            left, right = ast.unparse(node.left), ast.unparse(node.right)
            if isinstance(node.op, ast.Add | ast.Sub) and not names_in(ast.unparse(node)):
                return _constant(node)
            if isinstance(node.op, ast.Mult | ast.Pow) and right == "1":
                return node.left
            return node.right if isinstance(node.op, ast.Mult) and left == "1" else node

    return ast.unparse(Fold().visit(ast.parse(source, mode="eval")))


def _constant(node: ast.expr) -> ast.expr:
    return ast.parse(repr(eval(ast.unparse(node), {})), mode="eval").body


def summed_to(source: str, shape: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    """`source` summed over the axes that broadcasting added: `unbroadcast`, written out."""
    extra = len(shape) - len(wanted)
    if not wanted:
        return f"np.sum({source})" if shape else source
    kept = tuple(i for i, n in enumerate(wanted) if n == 1 and shape[extra + i] != 1)
    for axes, keep in ((tuple(range(extra)), ""), (kept, ", keepdims=True")):
        if axes:
            source = f"np.sum({source}, axis={axes[0] if len(axes) == 1 else axes}{keep})"
    return source
