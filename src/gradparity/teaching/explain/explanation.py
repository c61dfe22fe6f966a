"""`gp.explain`: step through a loss's forward and backward pass, in NumPy and in each framework."""

import ast
import html
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gradparity.backends.replay.base_replay import replay
from gradparity.checking.check import check
from gradparity.checking.oracles import witnesses
from gradparity.checking.oracles.exact import unflatten
from gradparity.checking.reading import reading
from gradparity.checking.report import Cause, Report
from gradparity.comparing.yardsticks import random_params
from gradparity.pages.render import render
from gradparity.shared.autodiff import reverse
from gradparity.shared.data.built_in import example_for, load_dataset
from gradparity.shared.data.splitting import standardize
from gradparity.shared.errors import InputError
from gradparity.shared.files import write_whole
from gradparity.shared.models.head import Head
from gradparity.shared.models.model import first_argument
from gradparity.shared.models.objectives import objective_of
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.text import printable
from gradparity.shared.types import Function
from gradparity.teaching.explain import drawing
from gradparity.teaching.explain.walk import Box, Walk
from gradparity.usercode import calls
from gradparity.usercode.inference.stated import Stated

TITLES = {"numpy": "NumPy", "torch": "PyTorch", "jax": "JAX", "tensorflow": "TensorFlow"}
MAX_REPLAYED = 1500  # operations; compiling more would take the frameworks minutes
MAX_RECORDED = 150  # lines of each recording that are shown


@dataclass(repr=False)
class Explanation:
    """A page in a notebook, and a walk as text when printed."""

    title: str
    walk: Walk
    recordings: dict[str, tuple[list[str], list[str]]]
    notes: list[str] = field(default_factory=list)
    report: Report | None = None
    model: Head | None = None

    def html(self) -> str:
        sources = {TITLES[name]: _lesson_source(name, self.model) for name in TITLES} if self.model else {}
        graph = drawing.draw(self.walk.boxes)
        return render("explain.html", **vars(self), drawing=graph, sources=sources, box_height=drawing.HEIGHT)

    def save(self, path: str | PathLike[str]) -> None:
        write_whole(Path(path), self.html())

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and keys apart from the notebook's.
        style = "width: 100%; height: 760px; border: 0"
        page = html.escape(self.html())
        return f'<iframe sandbox="allow-scripts" title="gradparity" style="{style}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        lines = [self.title, *self.notes]
        if self.report is not None:
            lines.append(str(self.report))
        for number, step in enumerate(self.walk.steps, 1):
            lines += ["", f"{number}. {step.direction}: {_heading(step.box)}"]
            lines += [f"     {formula}" for formula in step.formulas]
            for caption, oracles in step.shown.items():
                lines.append(f"   {caption}")
                lines += ["   " + "".join(f"{cell:>12}" for cell in row) for row in oracles["NumPy"].rows]
                gaps = [f"{name} {found.gap:.0e}" for name, found in oracles.items() if name != "NumPy"]
                if gaps:
                    lines.append(f"   largest gap from NumPy: {', '.join(gaps)}")
        return printable("\n".join(lines))


def _heading(box: Box) -> str:
    turns = f", first of {box.turns} turns" if box.turns > 1 else ""
    heading = box.name if box.is_input else f"{box.name}  ({box.node.place}{turns})"
    return f"{heading}  <-- BLAMED" if box.blamed else heading


def explain(
    loss: Any = "softmax",
    grad: object = None,
    /,
    *args: object,
    wrt: str | Sequence[str] | None = None,
    derivative: str | None = None,
    domain: Mapping[str, Any] | None = None,
    backends: str | Iterable[str] | None = "all",
    **kwargs: object,
) -> Explanation:
    """Explain "linear", "logistic", "softmax", "mlp", a Problem, or a NumPy loss called as for `gp.check`.

    The gradient may be None or left out. If it is wrong, the operation that the checker blames is marked.
    """
    frameworks = witnesses.requested(backends)
    if isinstance(loss, str):
        data = load_dataset(example_for(loss))
        mixed = np.random.default_rng(0).permutation(len(data.y))  # so that the rows on show differ in class
        loss = standardize(Problem(loss, data.X[mixed], data.y[mixed]))
        found = _of_a_problem(loss, frameworks)
        found.title += f" on {data.name}"
        return found
    if isinstance(loss, Problem):
        return _of_a_problem(loss, frameworks)
    is_gradient = callable(grad) or (isinstance(grad, list | tuple) and len(grad) > 0 and all(map(callable, grad)))
    if grad is not None and not is_gradient:
        grad, args = None, (grad, *args)
    return _explain(loss, grad, args, kwargs, Stated.of(wrt, derivative, domain), frameworks)


def _of_a_problem(problem: Problem, frameworks: list[str]) -> Explanation:
    if not problem.is_convex:
        loss, start = objective_of(problem), problem.as_given(problem.checked_params(None))
        grad = problem.own.gradient if isinstance(problem, UsersProblem) else None
        args = (start, *problem.data(*problem.arrays("float64")))
        found = _explain(loss, grad, args, {}, Stated((first_argument(loss),)), frameworks)
        found.title = "A network" if problem.hidden else found.title
        return found
    if problem.l2 or problem.reduction != "mean" or not problem.intercept:
        raise InputError("The built-in lessons have an intercept, a mean and no penalty. Pass any other as a function.")
    params = random_params(problem, 1.0, np.random.default_rng(0))
    args = (*params.values(), *problem.arrays("float64"))
    found = _explain(problem.kind.in_steps, None, args, {}, Stated(("W", "b")), frameworks)
    found.title, found.model = f"{problem.model.capitalize()} regression", problem.kind
    return found


def _explain(
    loss: Function, grad: Any, args: Sequence[object], kwargs: dict[str, Any], stated: Stated, frameworks: list[str]
) -> Explanation:
    with reading(loss, grad, args, kwargs, stated) as read:
        program, title = read.program, calls.title(read.claim.function.function)
        params = unflatten(program, read.objective.x)
        values = {"NumPy": program.traced_values()}
        adjoints = {"NumPy": reverse.adjoints(program, values["NumPy"], keep=True)}
        recordings, notes = {}, []
        if frameworks and len(program.varying) > MAX_REPLAYED:
            frameworks = []
            notes.append(f"The frameworks are left out, as the loss runs over {MAX_REPLAYED:,} operations.")
        for name in frameworks:
            try:
                built = replay(name, program)
                with built.adapter.scope():
                    values[TITLES[name]], adjoints[TITLES[name]] = built.adjoints(built.tensors(params))
                    forward, backward = map(_shortened, built.recording(built.tensors(params)))
                recordings[TITLES[name]] = forward, backward
            except Exception as error:  # each framework has its own kinds, and the lesson goes on without it
                reason = str(error).partition("\n")[0]
                notes.append(f"{TITLES[name]} is left out: {reason}")
        if any(program.kinks(values["NumPy"])):
            notes.append("This point is on a kink, where each framework follows its own convention.")
        walk = Walk(program, values, adjoints)
    report = check(loss, grad, *args, fix=False, **vars(stated), **kwargs) if read.has_gradient else None
    if report is not None:
        for cause in report.causes:
            for box in _blamed(walk.boxes, cause):
                box.blamed = cause.message
    return Explanation(f"The gradient of {title}", walk, recordings, notes, report)


def _blamed(boxes: list[Box], cause: Cause) -> list[Box]:
    """The last box of the expression that the cause names, or else its parameter's."""
    for box in reversed(boxes):
        site = box.node.site
        if site and (site.code, site.offset) == cause.operation:
            return [box]
    return [box for box in boxes if box.node.name == cause.param]


def _shortened(lines: list[str]) -> list[str]:
    hidden = len(lines) - MAX_RECORDED
    return [*lines[:MAX_RECORDED], f"... and {hidden:,} more"] if hidden > 0 else lines


def _lesson_source(backend: str, model: Head) -> str:
    """This model's part of a lesson, read from the lesson's own file with no need to import its framework."""
    text = resources.files("gradparity.backends").joinpath(f"{backend}_backend.py").read_text("utf-8")
    wanted = ("logits", model.name, "objective", "gradient")
    found = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef) and node.name in wanted]
    return "\n\n".join(textwrap.dedent(ast.get_source_segment(text, node, padded=True) or "") for node in found)
