"""Tell arithmetic from code that may reach outside the process. What is not known to be arithmetic is not."""

import ast
import builtins
import inspect
import sys
from collections.abc import Container, Mapping
from types import FunctionType, ModuleType

import numpy as np

from gradparity.backends.bridges import framework_of_module
from gradparity.shared.sites import is_library, is_users

LIBRARIES = {"numpy", "scipy", "math", "itertools", "functools", "operator", "copy", "collections", "dataclasses"}
BUILTINS = {
    "abs", "all", "any", "bool", "dict", "divmod", "enumerate", "filter", "float", "getattr", "hasattr", "int",
    "isinstance", "iter", "len", "list", "map", "max", "min", "next", "pow", "range", "reversed", "round", "set",
    "setattr", "slice", "sorted", "str", "sum", "super", "tuple", "type", "zip",
}  # fmt: skip
METHODS = {
    *dir(np.ndarray), *dir(dict), *dir(np.random.Generator), *dir(np.random.RandomState),
    "append", "extend", "index", "insert", "reverse",
    "multiply", "toarray", "tocsr", "tocsc", "todense", "at", "outer", "reduce",
}  # fmt: skip
# The starts of the names in those libraries that reach files, settings or raw memory
UNSAFE = (
    "save", "load", "dump", "tofile", "fromfile", "fromregex", "genfromtxt", "memmap", "open_memmap", "set_", "seterr",
    "setflags", "as_strided", "ndarray", "frombuffer", "ctypes", "from_file", "read_", "write", "print", "manual_seed",
    "share_memory", "data_ptr", "register_", "py_func", "numpy_function", "callback", "io_callback", "pure_callback",
)  # fmt: skip
# What a custom op says to its context, and the parts of the frameworks that are more than arithmetic
CONTEXT = {"save_for_backward", "save_for_forward", "mark_dirty", "mark_non_differentiable", "apply"}
UNSAFE_PARTS = {"io", "io_ops", "gen_io_ops", "serialization", "hub", "distributed", "summary", "config", "saving"}
UNKNOWN = object()


def is_arithmetic(node: ast.AST, scope: Mapping[str, object], users_methods: Container[str] = ()) -> bool:
    """A call of the user's own function counts as arithmetic, since its statements are judged one by one."""
    calls = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
    return all(_is_harmless(called, scope, users_methods) for called in calls)


def may_reach_out(node: ast.stmt, scope: Mapping[str, object], users_methods: Container[str]) -> bool:
    """A call that is made for its effect alone is in doubt even if it is a variable's, or has a method's name."""
    if isinstance(node, ast.With):
        return not all(is_arithmetic(item, scope, users_methods) for item in node.items)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        called = node.value.func
        is_a_callback = isinstance(called, ast.Name) and resolved(called, scope) is UNKNOWN
        return is_a_callback or not is_arithmetic(node, scope)
    return isinstance(node, ast.Assign | ast.AugAssign | ast.Expr) and not is_arithmetic(node, scope, users_methods)


def _is_harmless(called: ast.expr, scope: Mapping[str, object], users_methods: Container[str]) -> bool:
    function = resolved(called, scope)
    if function is UNKNOWN:  # a local variable, or a method of one
        if not isinstance(called, ast.Attribute):
            return True
        is_known = called.attr in METHODS or hasattr(getattr(sys.modules.get("torch"), "Tensor", None), called.attr)
        return (
            called.attr in users_methods or called.attr in CONTEXT or (is_known and not called.attr.startswith(UNSAFE))
        )
    if is_the_users(function) or (_is_a_frameworks(function) and is_the_users(inspect.unwrap(function))):  # type: ignore[arg-type]
        return True
    if type(function).__name__ == "fortran":  # SciPy's BLAS and LAPACK, whose wrappers check shapes
        return True
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", "")
    module = getattr(function, "__module__", None) or type(function if owner is None else owner).__module__
    if module == "builtins":
        return name in BUILTINS
    is_known = module.partition(".")[0].lstrip("_") in LIBRARIES and not module.startswith("scipy.io")
    is_known |= framework_of_module(module) is not None and UNSAFE_PARTS.isdisjoint(module.split("."))
    return is_known and not name.startswith(UNSAFE)


def _is_a_frameworks(function: object) -> bool:
    """Such as a custom op or a compiled function, which takes the name and the module of the function inside it."""
    module = function.__globals__.get("__name__") if isinstance(function, FunctionType) else type(function).__module__
    return framework_of_module(module) is not None


def is_the_users(function: object) -> bool:
    if isinstance(function, FunctionType):
        return not is_library(function.__code__.co_filename)
    return is_users(function if isinstance(function, type) else type(function))


def resolved(node: ast.expr, scope: Mapping[str, object]) -> object:
    """What a name such as np.linalg.norm stands for, with no code of the user's being run."""
    if isinstance(node, ast.Name):
        return scope.get(node.id, getattr(builtins, node.id, UNKNOWN))
    if isinstance(node, ast.Attribute):
        owner = resolved(node.value, scope)
        if isinstance(owner, ModuleType | np.ufunc):
            return getattr(owner, node.attr, UNKNOWN)
    return UNKNOWN


def written_to(code: ast.AST) -> set[str]:
    """The variables, attributes and arrays that the code changes. An edit may change no others."""
    found: list[ast.expr] = []
    for node in ast.walk(code):
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            found.append(node)
        elif isinstance(node, ast.keyword) and node.arg == "out":
            found.append(node.value)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):  # np.add.at(g, ...), grads.append(...)
            called = node.value.func
            found += node.value.args[:1] if len(node.value.args) > 1 else []
            found += [called.value] if isinstance(called, ast.Attribute) and called.attr != "at" else []
    return {ast.unparse(_array_of(node)) for node in found}


def _array_of(node: ast.expr) -> ast.expr:
    return _array_of(node.value) if isinstance(node, ast.Subscript) else node


def unpacked(function: ast.AST) -> set[str]:
    """The variables that only name what the function was handed, as after `x, W = cache`. They are not its own."""
    assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
    handed = [node.targets[0] for node in assignments if isinstance(node.value, ast.Name | ast.Attribute)]
    return {name for target in handed if isinstance(target, ast.Tuple) for name in written_to(target)}
