"""Run a user's file, and find its loss, its gradient and the point to check them at."""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gradparity.backends import bridges
from gradparity.backends.bridges.bridge import Entry
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.failures import shown_to_user
from gradparity.shared.sites import is_library, is_users
from gradparity.shared.trees import is_numeric
from gradparity.shared.types import Function
from gradparity.usercode import calls, code_files
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.host import frameworks_in, reach_of
from gradparity.usercode.inference import names
from gradparity.usercode.inference.readings import functions_of
from gradparity.usercode.inference.stated import Stated

MODULE = "gradparity_script"  # not __main__, so that the file's own training run is left out
LOSS_WORDS = re.compile(r"(?i)loss|cost|objective|error|likelihood|nll|mse|entropy|energy|forward|^[fjl]$")
GRADIENT_WORDS = re.compile(r"(?i)grad|deriv|backward|backprop|jac|hess|[jh]vp|vjp|prime|^d_?([fjl]|loss|cost)|^g$")
NOT_A_GRADIENT = re.compile(r"(?i)descent|check|numeric|test|plot|train")
STARTS = ("{}", "{}0", "{}_0", "{}_init", "initial_{}", "init_{}", "{}_initial", "{}_start", "{}_train")
Scope = dict[str, Any]  # the file's variables


@dataclass(frozen=True)
class Where:
    """A file, and expressions in its names. What is left out is looked for."""

    path: Path
    loss: str | None = None
    grad: str | None = None
    at: str | None = None
    stated: Stated = field(default_factory=Stated)


@dataclass
class Script:
    """What to pass to `check`."""

    loss: Any
    grad: Any
    args: list[Any]
    kwargs: dict[str, Any]
    stated: Stated


@contextmanager
def load(where: Where) -> Iterator[Script]:
    with executed(where.path) as scope:
        with redirect_stdout(sys.stderr):
            script = found_in(scope, where)
        yield script


@contextmanager
def executed(path: Path) -> Iterator[Scope]:
    """Run the script or the notebook, and give its variables."""
    parts = code_files.parts(path)
    module = sys.modules[MODULE] = code_files.empty_module(MODULE, path)

    def run() -> None:
        for part in parts:
            exec(compile(part.text, part.filename, "exec"), vars(module))

    saved = sys.argv, sys.path[:]
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.parent))
    try:
        with redirect_stdout(sys.stderr):
            shown_to_user(path.name, run)
        yield vars(module)
    finally:
        sys.argv, sys.path[:] = saved
        sys.modules.pop(MODULE, None)


def evaluated(option: str, text: str, scope: Scope) -> object:
    if text.isidentifier():
        one_of(f"name in {option}:", text, [name for name in scope if not name.startswith("__")])
    return shown_to_user(f"{option} {text}", lambda: eval(text, scope))


def is_a_users_function(thing: object) -> bool:
    """One that the user wrote, even if a framework has wrapped it; or a framework's layer."""
    bridge = bridges.bridge_of(thing)
    if bridge is not None and bridge.weights(thing) is not None:
        return callable(thing)
    inner = inspect.unwrap(thing) if callable(thing) else None
    return inspect.isfunction(inner) and not is_library(inner.__code__.co_filename)


def _entry(thing: object) -> Entry | None:
    """For a framework's layer or custom op."""
    for name in frameworks_in(reach_of(thing)) if callable(thing) and bridges.any_is_imported() else ():
        entry = bridges.bridge_named(name).entry(thing)
        if entry is not None:
            return entry
    return None


def _takes(function: Function) -> list[inspect.Parameter]:
    entry = _entry(function)
    if entry is None or entry.arguments is None:
        return calls.named(functions_of(function, None)[0])
    method = getattr(function, "forward", None) or getattr(function, "call", function)
    optional = [p.name for p in calls.named(method) if p.default is not p.empty]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return [inspect.Parameter(name, kind) for name in entry.arguments if name not in optional]


def arguments_for(function: Function, scope: Scope, where: Where) -> tuple[list[Any], dict[str, Any]]:
    return _arguments(scope, _takes(function), where)


def _candidates(scope: Scope) -> tuple[dict[str, Function], list[str]]:
    """The file's functions, less the parts of its custom ops; and the names of its layers, or else of those ops."""
    own = {name: thing for name, thing in scope.items() if _is_from(scope, thing)}
    layers, ops, parts = [], [], set()
    for name, thing in own.items():
        entry, bridge = _entry(thing), bridges.bridge_of(thing)
        if entry is not None and not entry.is_custom:
            layers.append(name)
        elif entry is not None:
            ops.append(name)
            parts |= set(map(id, bridge.parts(thing) if bridge else ()))
    functions = {name: f for name, f in own.items() if inspect.isfunction(inspect.unwrap(f)) and id(f) not in parts}
    return functions, layers or ops


def found_in(scope: Scope, where: Where) -> Script:
    functions, layers = _candidates(scope)
    loss_name = _loss_name(scope, list(functions), layers, where.path.name) if where.loss is None else where.loss
    loss = evaluated("--loss", loss_name, scope)
    takes = _takes(loss)  # type: ignore[arg-type]
    grad = None
    if where.grad is not None:
        grad = evaluated("--grad", where.grad, scope)
    elif _entry(loss) is None and functions_of(loss, None)[0] is loss:  # else it brings its own
        gradients = {name: f for name, f in functions.items() if is_named(name, GRADIENT_WORDS) and f is not loss}
        grad = _gradient(gradients, loss_name, takes, where.path.name)
    args, kwargs = _arguments(scope, takes, where)
    needs = calls.parameters(grad) if inspect.isfunction(grad) else []
    if len(needs) > len(takes):
        extra = [p.name for p in needs if p.default is p.empty and all(p.name != q.name for q in takes)]
        kwargs = {name: scope[name] for name in extra if _is_data(scope.get(name))} | kwargs
    return Script(loss, grad, args, kwargs, where.stated)


def _is_from(scope: Scope, thing: object) -> bool:
    """A function that the file defines, a class of its own, or a framework's object that can be called."""
    inner = inspect.unwrap(thing) if callable(thing) else None
    if inspect.isfunction(inner):
        return inner.__globals__ is scope
    return inner is not None and (is_users(inner) if isinstance(inner, type) else bridges.bridge_of(inner) is not None)


def is_named(name: str, words: re.Pattern[str]) -> bool:
    return bool(words.search(name)) and not NOT_A_GRADIENT.search(name)


def _loss_name(scope: Scope, functions: list[str], layers: list[str], file: str) -> str:
    losses = [name for name in functions if is_named(name, LOSS_WORDS)]
    objects = [name for name, thing in scope.items() if is_users(type(thing)) and _has_both(thing)]
    plain = [name for name in losses if not GRADIENT_WORDS.search(name)]
    usual = [name for name in plain if names.VALUE.fullmatch(name) or len(name) == 1]
    options = usual or plain or losses or objects or layers
    if len(options) != 1:
        defined = ", ".join(options or functions) or "no function"
        raise InputError(f"Say which is the loss in {file} with --loss. It defines: {defined}.")
    return options[0]


def _gradient(gradients: Mapping[str, Function], loss: str, takes: list[inspect.Parameter], file: str) -> object:
    if len(gradients) < 2:
        return next(iter(gradients.values()), None)
    if all(names.meant_by(name, [p.name for p in takes]) for name in gradients):  # one for each parameter
        return list(gradients.values())
    likely = [name for name in gradients if is_usual_gradient(name, loss)]
    if len(likely) != 1:
        raise InputError(f"Say which is the gradient in {file} with --grad. It defines: {', '.join(gradients)}.")
    return gradients[likely[0]]


def is_usual_gradient(name: str, loss: str) -> bool:
    return bool(re.search(f"(?i)^(compute_)?grad(ient)?s?$|{re.escape(loss)}", name))


def _is_data(thing: object) -> bool:
    return is_numeric(thing) or (bridges.any_is_imported() and nests.holds_tensors(thing))


def _has_both(thing: object) -> bool:
    return any(name.startswith(("backward", "grad", "loss")) and callable(getattr(thing, name)) for name in dir(thing))


def _arguments(scope: Scope, takes: list[inspect.Parameter], where: Where) -> tuple[list[Any], dict[str, Any]]:
    """--at is what would stand between the brackets of a call. The file's variables supply the rest."""
    args, kwargs = [], {}
    if where.at is not None:
        call = f"(lambda *args, **kwargs: (list(args), kwargs))({where.at})"
        args, kwargs = shown_to_user(f"--at {where.at}", lambda: eval(call, scope))
    for p in takes[len(args) :]:
        if p.name not in kwargs and p.default is p.empty:
            spellings = [start.format(p.name) for start in STARTS]
            if len(takes) == 1:
                spellings += ["params", "x0", "start"]
            name = next((name for name in spellings if _is_data(scope.get(name))), None)
            if name is None:
                file, example = where.path.name, ", ".join(q.name for q in takes)
                raise InputError(f'{file} has no value for {p.name}. Give the loss\'s arguments with --at "{example}".')
            kwargs[p.name] = scope[name]
    for p in takes[len(args) :]:  # by position where possible, so that a gradient with other names can follow
        if p.name not in kwargs or p.kind is p.KEYWORD_ONLY:
            break
        args.append(kwargs.pop(p.name))
    return args, kwargs
