"""Run a user's file, and find its loss, its gradient and the point to check them at."""

import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from gradparity.shared.errors import InputError, one_of
from gradparity.shared.sites import is_users
from gradparity.usercode import calls
from gradparity.usercode.inference import names
from gradparity.usercode.inference.readings import functions_of
from gradparity.usercode.inference.stated import Stated
from gradparity.usercode.trees import is_numeric

MODULE = "gradparity_script"  # not __main__, so that the file's own training run is left out
LOSS_WORDS = re.compile(r"(?i)loss|cost|objective|error|likelihood|nll|mse|entropy|energy|forward|^[fjl]$")
GRADIENT_WORDS = re.compile(r"(?i)grad|deriv|backward|backprop|jac|hess|[jh]vp|vjp|prime|^d_?([fjl]|loss|cost)|^g$")
NOT_A_GRADIENT = re.compile(r"(?i)descent|check|numeric|test|plot|train")
STARTS = ("{}", "{}0", "{}_0", "{}_init", "initial_{}", "init_{}", "{}_initial", "{}_start", "{}_train")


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
    stated: Stated = field(default_factory=Stated)


@contextmanager
def load(where: Where) -> Iterator[Script]:
    """Run the file."""
    path = where.path
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    module = sys.modules[MODULE] = ModuleType(MODULE)
    module.__file__ = str(path)
    saved = sys.argv, sys.path[:]
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.parent))
    try:
        with redirect_stdout(sys.stderr):
            calls.shown_to_user(path.name, lambda: exec(compile(source, str(path), "exec"), vars(module)))
            found = _find(vars(module), path.name, where.loss, where.grad, where.at)
        yield replace(found, stated=where.stated)
    finally:
        sys.argv, sys.path[:] = saved
        sys.modules.pop(MODULE, None)


def _evaluate(option: str, text: str, scope: dict[str, Any]) -> Any:
    if text.isidentifier():
        one_of(f"name in {option}:", text, [name for name in scope if not name.startswith("__")])
    return calls.shown_to_user(f"{option} {text}", lambda: eval(text, scope))


def _find(scope: dict[str, Any], file: str, loss: str | None, grad: str | None, at: str | None) -> Script:
    functions = {name: f for name, f in scope.items() if inspect.isfunction(f) and f.__globals__ is scope}
    gradients = [name for name in functions if GRADIENT_WORDS.search(name) and not NOT_A_GRADIENT.search(name)]
    if loss is None:
        losses = [name for name in functions if LOSS_WORDS.search(name) and not NOT_A_GRADIENT.search(name)]
        objects = [name for name, thing in scope.items() if is_users(type(thing)) and _has_both(thing)]
        plain = [name for name in losses if name not in gradients]
        options = (
            [name for name in plain if names.VALUE.fullmatch(name) or len(name) == 1] or plain or losses or objects
        )
        if len(options) != 1:
            defined = ", ".join(options or functions) or "no function"
            raise InputError(f"Say which is the loss in {file} with --loss. It defines: {defined}.")
        loss = options[0]
    found_loss = _evaluate("--loss", loss, scope)
    gradients = [name for name in gradients if functions[name] is not found_loss]
    forward = functions_of(found_loss, None)[0]
    takes = calls.named(forward)

    if grad is not None:
        found_grad = _evaluate("--grad", grad, scope)
    elif len(gradients) < 2 or forward is not found_loss:
        found_grad = functions[gradients[0]] if gradients and forward is found_loss else None
    elif all(names.meant_by(name, [p.name for p in takes]) for name in gradients):  # one for each parameter
        found_grad = [functions[name] for name in gradients]
    elif (
        len(
            likely := [
                name for name in gradients if re.search(f"(?i)^(compute_)?grad(ient)?s?$|{re.escape(loss)}", name)
            ]
        )
        == 1
    ):
        found_grad = functions[likely[0]]
    else:
        raise InputError(f"Say which is the gradient in {file} with --grad. It defines: {', '.join(gradients)}.")

    args, kwargs = _arguments(at, scope) if at is not None else ([], {})
    for p in takes[len(args) :]:
        if p.name not in kwargs and p.default is p.empty:
            spellings = [start.format(p.name) for start in STARTS] + ["params", "x0", "start"] * (len(takes) == 1)
            name = next((name for name in spellings if is_numeric(scope.get(name))), None)
            if name is None:
                example = ", ".join(q.name for q in takes)
                raise InputError(f'{file} has no value for {p.name}. Give the loss\'s arguments with --at "{example}".')
            kwargs[p.name] = scope[name]
    for p in takes[len(args) :]:  # by position where possible, so that a gradient with other names can follow
        if p.name not in kwargs or p.kind is p.KEYWORD_ONLY:
            break
        args.append(kwargs.pop(p.name))
    if inspect.isfunction(found_grad) and len(needs := calls.parameters(found_grad)) > len(takes):
        extra = [p.name for p in needs if p.default is p.empty and all(p.name != q.name for q in takes)]
        kwargs = {name: scope[name] for name in extra if is_numeric(scope.get(name))} | kwargs
    return Script(found_loss, found_grad, args, kwargs)


def _has_both(thing: Any) -> bool:
    return any(name.startswith(("backward", "grad", "loss")) and callable(getattr(thing, name)) for name in dir(thing))


def _arguments(at: str, scope: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """--at is what would stand between the brackets of a call."""
    call = f"(lambda *args, **kwargs: (list(args), kwargs))({at})"
    found: tuple[list[Any], dict[str, Any]] = calls.shown_to_user(f"--at {at}", lambda: eval(call, scope))
    return found
