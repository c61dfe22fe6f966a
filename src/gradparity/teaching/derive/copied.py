"""The helpers and imports that a derived module carries with it, so that it stands alone."""

import ast
import inspect
import re
from collections.abc import Collection

from gradparity.shared.autodiff import kernels
from gradparity.teaching.derive import fingerprints, preconditions

HELPERS = {
    name: thing
    for module in (kernels, preconditions, fingerprints)
    for name, thing in vars(module).items()
    if inspect.isfunction(thing) and thing.__module__ == module.__name__
}
IMPORTS = {
    "dis": "import dis",
    "hashlib": "import hashlib",
    "sys": "import sys",
    "types": "import types",
    "np": "import numpy as np",
    "scipy": "import scipy.linalg",
    "special": "from scipy import special",
}


def module(constants: str, function: str, arguments: Collection[str]) -> str:
    """`constants` and `function`, with the imports before them and the helpers that they call after."""
    parts = [function]
    copied: list[str] = []
    for part in parts:  # it grows as we go, since helpers use each other
        for name in _called(part):
            if name in HELPERS and name not in copied:
                copied.append(name)
                parts.append(_without_annotations(inspect.getsource(HELPERS[name])))
    code = "\n\n\n".join(parts)
    modules = _modules(code) | {"np"}
    for name in copied:
        if name in arguments:  # the argument would hide the helper
            code = re.sub(rf"(?<![.\w]){name}\(", f"_{name}(", code)
    imports = "\n".join(line for name, line in IMPORTS.items() if name in modules)
    return "\n\n\n".join(filter(None, [imports, constants, code])) + "\n"


def _called(source: str) -> list[str]:
    calls = [node.func for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    return [function.id for function in calls if isinstance(function, ast.Name)]


def _modules(source: str) -> set[str]:
    owners = [node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]
    return {owner.id for owner in owners if isinstance(owner, ast.Name)}


def _without_annotations(source: str) -> str:
    """They name types that the derived module does not import."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.arg | ast.AnnAssign) and node.annotation:
            name = node.arg if isinstance(node, ast.arg) else ast.unparse(node.target)
            source = source.replace(f"{name}: {ast.unparse(node.annotation)}", name, 1)
    return re.sub(r" -> .+:", ":", source, count=1).strip()
