"""`gp.explain`: step through a loss's forward and backward pass, in NumPy and in each framework."""

import ast
import html
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gradparity.backends.replay.base_replay import Recorded
from gradparity.checking.check import check
from gradparity.checking.oracles import witnesses
from gradparity.checking.oracles.exact import unflatten
from gradparity.checking.reading import Reading, reading
from gradparity.checking.report import Report
from gradparity.checking.second_order import subject_of
from gradparity.comparing.yardsticks import random_params
from gradparity.pages.render import render
from gradparity.shared.autodiff.program import Node, Program, Values
from gradparity.shared.data.built_in import example_for, load_dataset
from gradparity.shared.data.splitting import standardize
from gradparity.shared.errors import InputError
from gradparity.shared.files import write_whole
from gradparity.shared.models.head import Head
from gradparity.shared.models.model import first_argument
from gradparity.shared.models.objectives import objective_of
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.text import entry_name, printable
from gradparity.shared.types import Array, Function
from gradparity.teaching.explain import drawing
from gradparity.teaching.explain.grouping import what_matters
from gradparity.teaching.explain.page_parts import BACKWARD, Step
from gradparity.teaching.explain.shown import NUMPY
from gradparity.teaching.explain.walk import Walk
from gradparity.teaching.explain.witnessed import TITLES, Witnessed
from gradparity.usercode import calls
from gradparity.usercode.claim import GRADIENT, VJP
from gradparity.usercode.inference.stated import Stated
from gradparity.usercode.layout import Layout


@dataclass(repr=False)
class Explanation:
    """A page in a notebook, and a walk as text when printed."""

    title: str
    walk: Walk
    steps: list[Step]
    seen: Witnessed
    notes: list[str] = field(default_factory=list)
    report: Report | None = None
    model: Head | None = None

    def html(self) -> str:
        sources = {TITLES[name]: _lesson_source(name, self.model) for name in TITLES} if self.model else {}
        numbered = list(enumerate(self.steps, 1))
        number_of = {(step.box, step.direction == BACKWARD): number for number, step in numbered}
        recordings: dict[str, list[tuple[int, Recorded]]] = {}
        lines_of: dict[int, dict[str, list[Recorded]]] = defaultdict(lambda: defaultdict(list))
        for name, lines in self.seen.recordings.items():
            recordings[name] = []
            for line in lines:
                box = self.walk.box_of.get(line.node) if line.node else None
                recordings[name].append((number_of.get((box, line.is_backward), 0) if box else 0, line))
            for number, line in recordings[name]:
                lines_of[number][name].append(line)
        return render(
            "explain.html",
            **vars(self),
            blamed=[number for number, step in numbered if _is_blamed(step)],
            recordings=recordings,
            lines_of=lines_of,
            forward_mode=self._forward_mode(),
            drawing=drawing.draw(self.walk.boxes),
            sources=sources,
            box_height=drawing.HEIGHT,
        )

    def _forward_mode(self) -> list[str]:
        seen, program = self.seen, self.walk.program
        entry = entry_name(self.walk.label(seen.steepest), seen.entry)
        slope = float(np.sum(seen.tangents[NUMPY][program.output]))
        count = sum(np.size(node.value) for node in program.params)
        kept = sum(np.size(node.value) for node in program.varying if node.active)
        return [
            f"Forward mode asks how fast each value moves when the parameters move one way. Here only {entry} moves, "
            "at speed 1. Each value's speed, its tangent t_, is worked out along with the value; on the page, tick "
            f"Forward mode to see them. The loss's tangent is {slope + 0:.4g}, which is d{entry}: one entry of the "
            "gradient.",
            f"So forward mode takes one pass for each entry, which makes {count:,} here. Reverse mode asks how one "
            "result moves with every value, so its one backward pass gives all the entries. Its price is memory: it "
            f"keeps the forward pass's values, up to {kept:,} numbers here, where forward mode can drop each after "
            "its last use. With many results and few parameters, forward mode is the cheaper.",
        ]

    def save(self, path: str | PathLike[str]) -> None:
        write_whole(Path(path), self.html())

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and keys apart from the notebook's.
        style = "width: 100%; height: 760px; border: 0"
        page = html.escape(self.html())
        return f'<iframe sandbox="allow-scripts" title="gradparity" style="{style}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        lines, printed = [self.title, *self.notes], set[str]()
        if self.report is not None:
            lines.append(str(self.report))
        for number, step in enumerate(self.steps, 1):
            heading = f"{number}. {step.direction}: {step.name}".rstrip(": ")
            heading += f"  ({step.place})" if step.place else ""
            lines += ["", f"{heading}  <-- BLAMED" if _is_blamed(step) else heading]
            lines += [f"   {remark}" for remark in step.remarks] + [f"     {formula}" for formula in step.formulas]
            lines += [f"   {helper}" for helper in step.helpers]
            new = [value for value in step.reads if value.name not in printed or len(value.by) > 1]
            printed |= {value.name for value in (*step.reads, *step.gives)}
            for value in (*new, *step.gives):
                lines.append(f"   {value.caption}")
                lines += ["   " + "".join(f"{cell:>12}" for cell in row) for row in value.by[NUMPY].rows]
                gaps = [f"{name}: {found.comparison}" for name, found in value.by.items() if name != NUMPY]
                if gaps:
                    lines.append(f"   {'; '.join(gaps)}")
        return printable("\n".join([*lines, "", *self._forward_mode()]))


def _is_blamed(step: Step) -> bool:
    return step.direction == BACKWARD and step.box is not None and step.box.is_blamed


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
        has_gradient = read.has_gradient  # the check needs the user's code to itself, so this is closed again
    report = check(loss, grad, *args, **vars(stated), **kwargs) if has_gradient else None
    with reading(loss, grad, args, kwargs, stated, may_weigh=True) as read, np.errstate(all="ignore"):
        program, x, notes = read.program, read.objective.x, []
        if report is not None and report.point is not None and not np.array_equal(_flat(report.point), x):
            x = _flat(report.point)
            program = read.objective.trace(x)
            notes.append(
                "The mistake is hidden at your point. So every number here is from another, where it shows: "
                "the point in step 1."
            )
        blamed = _blamed(program, report) if report is not None else []
        program = what_matters(program)
        walk, seen = Walk(program), Witnessed(program)
        seen.ask(frameworks, walk.label)
        if any(program.kinks(seen.values[NUMPY])):
            notes.append("This point is on a kink, where each framework follows its own convention.")
        steps = walk.steps(seen.values, seen.adjoints, seen.tangents, _given(read, program, x))
        title = calls.title(read.claim.function.function)
    for node in walk.box_of.keys() & blamed:
        walk.box_of[node].is_blamed = True
    return Explanation(f"The gradient of {title}", walk, steps, seen, notes + seen.notes, report)


def _flat(point: object) -> Array:
    return Layout({"point": point}).x


def _given(read: Reading, program: Program, x: Array) -> Values:
    """The user's own gradient at `x`, for each parameter that it has a fitting one for."""
    if not read.has_gradient or read.claim.kind not in (GRADIENT, VJP) or read.claim.domain:
        return {}
    subject = subject_of(read.claim, read.objective.sandbox, seed=0)
    if not np.array_equal(np.asarray(subject.weights), np.asarray(read.objective.weights)):
        return {}  # it would be the gradient of another sum than the page's
    given = subject.gradient(x)
    if given.error is not None or given.misshapen:
        return {}
    return dict(zip(program.params, unflatten(program, given.flat), strict=True))


def _blamed(program: Program, report: Report) -> list[Node]:
    """The steps that the faulty line differentiates. Among those, or with no line, what the fit names."""
    steps = program.varying
    found = [steps[i] for i, name in report.steps if i < len(steps) and steps[i].op.name == name]
    named: list[Node] = []
    for cause in report.causes:
        nodes = [node for node in steps if node.site and (node.site.code, node.site.offset) == cause.operation]
        if len({node.site for node in nodes}) == 1:  # a helper that is called from two places leaves it in doubt
            named += [node for node in nodes if node.op is nodes[-1].op]
    return [node for node in found if node in named] or found or named


def _lesson_source(backend: str, model: Head) -> str:
    """This model's part of a lesson, read from the lesson's own file with no need to import its framework."""
    text = resources.files("gradparity.backends").joinpath(f"{backend}_backend.py").read_text("utf-8")
    wanted = ("logits", model.name, "objective", "gradient")
    found = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef) and node.name in wanted]
    return "\n\n".join(textwrap.dedent(ast.get_source_segment(text, node, padded=True) or "") for node in found)
