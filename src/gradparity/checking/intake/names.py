"""What names say: `dW` is the gradient of `W`, and `dout` is an upstream gradient."""

import ast
import dis
import inspect
import re
import textwrap
from typing import Any

RATES = ("lr", "learning_rate", "learningRate", "learn_rate", "l_rate", "eta", "step_size", "stepsize", "rate", "alpha")
UPSTREAM = re.compile(
    r"(?i)^(d_?(out\w*|y|a|z|h|l|values|next\w*|top)|g|gy|\w*(grad|upstream|delta|error|cotangent)\w*)$"
)
CACHE = re.compile(r"(?i)^\w*(cache|ctx|context|saved|aux|memo)\w*$")
OUTPUT = re.compile(r"(?i)^(out|output|y_?hat|y_?pred|pred\w*|activation|a|y|s|p|probs)$")
LOSS = re.compile(r"(?i)^(\w+_)?(loss|cost|objective|nll|error|mse|value|val|f|fx|j|l)(_?(fn|func|function))?$")

STORED = re.compile(r"(?i:grad|error|delta|nabla)|(^|\.)_?d(_?[A-Z]|_?[a-z]\d*$|_?weight|_?bias|_|gamma|beta)")

_PREFIX = re.compile(r"^(d[a-z]+_d|d[lj]d|gradients?|grads?|derivative|partial|nabla|delta|d|g)_?(?:wrt_)?(.*)$")
_SUFFIX = re.compile(r"^(.+?)_?(gradient|grad|deriv|derivative|bar|prime)$")
_WRAPPERS = {"params", "parameters", "data", "value", "self"}


def plain(name: str) -> tuple[str, ...]:
    """A parameter's name without the parts that say nothing: params.W1 is W1."""
    return tuple(part for part in name.lower().replace("_", "").split(".") if part not in _WRAPPERS)


def differentiated(name: str) -> set[tuple[str, ...]]:
    """What `name` could be the gradient of: dW, W_grad, grads.W and W.grad all give W."""
    parts, found = name.lower().split("."), set()
    for i, part in enumerate(parts):
        stems = [match[2] for match in [_PREFIX.match(part.lstrip("_"))] if match]
        stems += [match[1] for match in [_SUFFIX.match(part)] if match]
        for stem in stems:
            shorter = ".".join(filter(None, [*parts[:i], stem, *parts[i + 1 :]]))
            found |= {plain(shorter)} | (differentiated(shorter) if not stem and shorter else set())
    return found


def refers_to(label: str, parameter: str) -> bool:
    """Is `label` a name for this parameter's gradient, or for its updated value?"""
    bare = re.sub(r"^(new|updated|next|tmp|temp)_?|_?(new|updated|next)$", "", label)
    meanings = {plain(label), plain(bare)} | differentiated(label)
    target = plain(parameter)
    return bool(target) and any(meaning in (target, target[-1:]) for meaning in meanings)


def returned(function: Any) -> list[str]:
    """The names in the function's `return a, b`, with "" for an expression."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return []
    last = definition.body[-1] if isinstance(definition, ast.FunctionDef) else None
    if not isinstance(last, ast.Return) or last.value is None:
        return []
    names = []
    for item in last.value.elts if isinstance(last.value, ast.Tuple | ast.List) else [last.value]:
        while isinstance(item, ast.BinOp):  # dw / n
            item = item.left
        names.append(getattr(item, "id", getattr(item, "attr", "")))
    return names


def unpacked(function: Any, argument: str, count: int) -> list[str]:
    """The names in the function's `W, b = argument`, if it has such a line."""
    code = getattr(function, "__code__", None)
    steps = list(dis.get_instructions(code)) if code else []
    for i, step in enumerate(steps):
        if step.opname == "UNPACK_SEQUENCE" and step.arg == count and steps[i - 1].argval == argument:
            stores = [later.argval for later in steps[i + 1 : i + 1 + count] if later.opname.startswith("STORE_")]
            names = [name for store in stores for name in (store if isinstance(store, tuple) else [store])][:count]
            return names if len(set(names)) == count else []
    return []
