"""Rewrite a program as another person would have written it, with the same meaning."""

import ast

NAMES = [
    "t",
    "T",
    "alpha",
    "g",
    "y",
    "x",
    "w",
    "a",
    "h",
    "v",
    "z",
    "eta",
    "delta",
    "error",
    "rate",
    "out",
    "f",
    "s",
    "p",
]


def functions(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def rename(tree, rng):
    """New names for arguments and locals: the same in every function, or chosen afresh in each. Returns f's."""
    fixed = {node.name for node in functions(tree)} | {"self", "np"}
    offered, afresh, renamings = [name for name in NAMES if name not in fixed], rng.random() < 0.3, []
    mapping = {}
    for function in functions(tree):
        arguments = [arg.arg for arg in function.args.args]
        stored = [n.id for n in ast.walk(function) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        mapping = {} if afresh else dict(mapping)
        for name in dict.fromkeys(arguments + stored):
            if name not in (*mapping, "self"):
                # Arguments with the same names in another order are matched by name, which is another program.
                earlier = [new for each in renamings for new in each.values()] if name in arguments else []
                mapping[name] = str(rng.choice([new for new in offered if new not in (*mapping.values(), *earlier)]))
        for node in ast.walk(function):
            if isinstance(node, ast.arg):
                node.arg = mapping.get(node.arg, node.arg)
            elif isinstance(node, ast.Name) and node.id in arguments + stored:
                node.id = mapping.get(node.id, node.id)
        renamings.append({name: mapping[name] for name in arguments if name in mapping})
    return renamings[0]


def reorder(tree, rng):
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult) and rng.random() < 0.5:
            node.left, node.right = node.right, node.left


def inline(tree, rng):
    """Put some temporaries' expressions in their place. Each variable in these programs is assigned once."""

    class Substitute(ast.NodeTransformer):
        def __init__(self, name, value):
            self.name, self.value = name, value

        def visit_Name(self, node):
            return ast.parse(ast.unparse(self.value), mode="eval").body if node.id == self.name else node

    for function in functions(tree):
        for statement in list(function.body):
            is_temporary = isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
            if is_temporary and rng.random() < 0.5:
                function.body.remove(statement)
                Substitute(statement.targets[0].id, statement.value).visit(function)
