"""What names say. Every convention on names is here, and in docs/check.md."""

import ast
import dis
import inspect
import re
import textwrap
from collections import defaultdict
from functools import lru_cache

from gradparity.shared.trees import Path
from gradparity.shared.types import Function

# Pairs of methods that stand for a function and its derivative. What follows "forward" must follow "backward" too.
METHODS = (
    ("forward", "backward"),
    *((f, d) for f in ("loss", "cost", "__call__") for d in ("gradient", "grad", "backward", "derivative")),
)
BOTH = "loss"  # failing those, the method that returns the value and the gradient
OUTPUTS = ("output", "out", "loss", "y", "a")  # attributes in which a forward pass may leave its result
BACKWARD = re.compile(r"(?i)back|bwd")
TRAINING = re.compile(r"(?i)fit|train|descent")
VALUE = re.compile(r"(?i)(?!d_|grad)(\w+_)?(loss|cost|objective|nll|value)(_?(fn|func|function))?")
PREDICTION = re.compile(r"(?i)\w*(pred\w*|hat)")
TARGET = re.compile(r"(?i)\w*(target|label|true|mask)\w*")
DATA = re.compile(rf"{TARGET.pattern}|y")
PARAMETER = re.compile(r"(?i)(w|b|theta|beta|params?|parameters|weights?|bias|coefs?|slope|intercept)(_?\d+|_\w+)?")
STORED = re.compile(r"(?i:grad|error|delta|nabla)|(^|\.)_?d(_?[A-Z]|_?[a-z]\d*$|_?weight|_?bias|_|gamma|beta)")

# What an argument of the derivative is for, if the function has none of that name
UPSTREAM = re.compile(r"(?i)d_?(out\w*|values|next\w*|top|loss)|\w*(grad|upstream|cotangent|_error)\w*")
CACHE = re.compile(r"(?i)\w*(cache|ctx|context|saved|aux|memo$)\w*")
OUTPUT = re.compile(r"(?i)out|output|ans")
RATE = re.compile(r"(?i)lr|eta|(l|learn|learning)?_?rate|step_?size")

_PREFIX = re.compile(r"^(?:d[a-z]+_d|d[lj]d|gradients?|grads?|derivative|partial|nabla|delta|d|g)_?(?:wrt_)?(.*)$")
_SUFFIX = re.compile(r"^(.+?)_?(gradient|grad|deriv|derivative|bar|prime)$")
_WRAPPERS = {"params", "parameters", "data", "value", "self", ""}


def role(argument: str) -> str:
    """U, C or O, if the name is that of an upstream, a cache or the output."""
    patterns = {"U": UPSTREAM, "C": CACHE, "O": OUTPUT}
    return next((letter for letter, pattern in patterns.items() if pattern.fullmatch(argument)), "")


@lru_cache(maxsize=4096)
def bare(name: str) -> tuple[str, ...]:
    """A parameter's name without the parts that say nothing: params.W1 is w1."""
    return tuple(part for part in name.lower().replace("_", "").split(".") if part not in _WRAPPERS)


@lru_cache(maxsize=4096)
def differentiated(name: str) -> frozenset[tuple[str, ...]]:
    """What `name` could be the gradient of: dW, W_grad, grads.W and W.grad all give w."""
    parts, found = name.lower().split("."), set()
    for i, part in enumerate(parts):
        prefixed, suffixed = _PREFIX.match(part.lstrip("_")), _SUFFIX.match(part)
        for stem in [match[1] for match in (prefixed, suffixed) if match]:
            shorter = ".".join(filter(None, [*parts[:i], stem, *parts[i + 1 :]]))
            found.add(bare(shorter))
            if shorter and not stem:
                found |= differentiated(shorter)
    return frozenset(found)


class Index:
    """Parameters by their bare names, so that looking up a thousand labels need not read each name every time."""

    def __init__(self, parameters: list[str]) -> None:
        self._parameters = parameters
        self._positions: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for position, name in enumerate(parameters):
            self._positions[bare(name)].append(position)
            self._positions[bare(name)[-1:]].append(position)

    def meant_by(self, label: str, is_key: bool = False) -> list[str]:
        """Those whose gradient `label` names. A key may also be the parameter's own name; a variable may not."""
        meanings = differentiated(label) - {()}
        if is_key:
            meanings |= {bare(label)}
        positions = {position for meaning in meanings for position in self._positions.get(meaning, ())}
        found = [self._parameters[position] for position in sorted(positions)]
        return [name for name in found if name.split(".")[-1] in label] or found  # W and w may both be there


def meant_by(label: str, parameters: list[str], is_key: bool = False) -> list[str]:
    return Index(parameters).meant_by(label, is_key)


def returned(function: Function) -> dict[Path, str]:
    """The variables in the function's last `return`, by their position in it. An expression has no name."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return {}
    last = definition.body[-1] if isinstance(definition, ast.FunctionDef) else None
    return _variables(last.value, ()) if isinstance(last, ast.Return) else {}


def _variables(node: ast.expr | None, path: Path) -> dict[Path, str]:
    if isinstance(node, ast.Tuple | ast.List):
        return {at: name for i, item in enumerate(node.elts) for at, name in _variables(item, (*path, i)).items()}
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
        return {path: node.attr}
    return {path: node.id} if isinstance(node, ast.Name) else {}


def unpacked(function: Function, argument: str, count: int) -> list[str]:
    """The names in the function's `W, b = argument`, if it has such a line."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    steps = list(dis.get_instructions(code)) if code else []
    for i, step in enumerate(steps):
        if step.opname == "UNPACK_SEQUENCE" and step.arg == count and steps[i - 1].argval == argument:
            stores = [later.argval for later in steps[i + 1 : i + 1 + count] if later.opname.startswith("STORE_")]
            names = [name for store in stores for name in (store if isinstance(store, tuple) else [store])][:count]
            return names if len(set(names)) == count else []
    return []
