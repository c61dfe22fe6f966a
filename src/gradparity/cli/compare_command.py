"""`gradparity compare`: train on every backend, and show whether they agree."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import gradparity as gp
from gradparity.backends import registry
from gradparity.cli import choices, options, terminal
from gradparity.comparing.result import worst
from gradparity.shared.data.built_in import NAMES, example_for
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.errors import InputError
from gradparity.shared.files import require_safe_outputs, write_whole
from gradparity.shared.models import BUILT_IN

if TYPE_CHECKING:
    from gradparity.comparing.display import Shown

DATA = f"A CSV, TSV, Parquet, xlsx or npz file, a Python file with a loss (which is run), or: {', '.join(NAMES)}."


@dataclass(frozen=True)
class BuiltIn:
    model: Annotated[str | None, Option(help=f"One of: {', '.join(BUILT_IN)}. Default: what suits the data.")] = None
    hidden: options.Hidden = None
    activation: Annotated[str | None, Option(help="For mlp: tanh or relu.", show_default="tanh")] = None
    l2: Annotated[float, Option(help="Adds l2 / 2 * sum(W**2) to the objective.")] = 0.0
    reduction: Annotated[str, Option(help="mean or sum, over rows.")] = "mean"
    intercept: Annotated[bool, Option(help="Fit an intercept b.")] = True


@dataclass(frozen=True)
class Training:
    steps: Annotated[int, Option(min=0, help="Training steps.")] = 200
    lr: Annotated[float | None, Option(help="Learning rate. Default: from the data's curvature.")] = None
    optimizer: Annotated[str, Option(help=f"One of: {', '.join(choices.OPTIMIZERS)}.")] = "sgd"
    schedule: Annotated[str, Option(help=f"One of: {', '.join(choices.SCHEDULES)}.")] = "constant"
    batch_size: Annotated[int | None, Option(min=1, help="Rows in a mini-batch. Default: all.")] = None
    split: Annotated[str | None, Option(help="Train, validation and test shares, such as 60,20,20.")] = None
    seed: Annotated[int, Option(min=0, help="Seeds the split, the batches, a network and synthetic data.")] = 0

    def optimizer_for(self, problem: gp.Problem) -> gp.Optimizer:
        return choices.optimizer(
            self.optimizer, self.lr, self.schedule, problem, self.steps, self.batch_size, self.seed
        )


def command(
    data: Annotated[str | None, typer.Argument(help=DATA)] = None,
    *,
    built_in: BuiltIn,
    standardize: Annotated[bool, Option(help="Give each feature of a table mean 0 and deviation 1.")] = True,
    training: Training,
    backends: Annotated[str | None, Option(help="Such as numpy,jax. Default: all installed.")] = None,
    dtype: Annotated[str, Option(help="float64 or float32.")] = "float64",
    mode: Annotated[str | None, Option(help="eager, compiled or fused. Default: the soonest done.")] = None,
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
    html: options.Html = None,
    as_json: options.AsJson = False,
    code: options.Code,
    reading: ReadOptions,
) -> None:
    """Train on every backend, and hold each against the NumPy reference.

    With no DATA, it runs the linear model on diabetes and softmax on iris.
    """
    from gradparity.cli.comparison_table import show
    from gradparity.comparing.display import Shown, page

    names = choices.backends(backends)
    require_safe_outputs({"--html": html}, [choices.input_file(data)])
    with ExitStack() as held:
        if data is not None and choices.is_code(data):
            problems, standardize = [_from_code(Path(data), built_in, training, code, reading, held)], False
        else:
            problems = _from_tables(data, built_in, training.seed, code, reading)
        jobs = []  # everything is checked before the frameworks' slow imports
        for dataset, problem in problems:
            parts = {"train": problem}
            if training.split is not None:
                parts = gp.split(problem, choices.shares(training.split), training.seed)
            if standardize:
                parts = {name: gp.standardize(part, like=parts["train"]) for name, part in parts.items()}
            train = parts.pop("train")
            jobs.append((dataset, train, parts, training.optimizer_for(train)))

        found = []
        run = partial(gp.compare, steps=training.steps, batch_size=training.batch_size, seed=training.seed)
        run = partial(run, backends=names, dtype=dtype, mode=mode, device=device)
        with terminal.progress() as say, terminal.results_only():
            terminal.load_what_works(names or registry.installed(), say, required=names is not None)
            for dataset, train, held_out, chosen in jobs:
                tell = partial(lambda name, doing: say(f"{name}: {doing}"), dataset.name)
                result = run(train, chosen, held_out=held_out, progress=tell)
                result.remarks  # noqa: B018  # they run the user's code too
                found.append(Shown(dataset, result, {name: len(part.X) for name, part in held_out.items()}))
            if html:
                write_whole(html, page(found))

    verdict = worst(shown.result.verdict for shown in found)
    if as_json:
        terminal.print_json({"comparisons": list(map(_document, found))})
    else:
        show(found, verdict)
    raise typer.Exit(terminal.EXIT_STATUS[verdict])


def _from_tables(
    data: str | None, built_in: BuiltIn, seed: int, code: options.Code, reading: ReadOptions
) -> list[tuple[gp.Dataset, gp.Problem]]:
    if code != options.Code():
        raise InputError("--loss, --grad, --at and --wrt are for a Python file.")
    if data is not None:
        sources = [data]
    elif built_in.model is not None:
        sources = [example_for(built_in.model)]
    else:
        sources = ["diabetes", "iris"]
    settings: dict[str, Any] = vars(built_in) | {"hidden": choices.widths(built_in.hidden)}
    return [choices.problem(source, reading=reading, seed=seed, **settings) for source in sources]


def _from_code(
    file: Path, built_in: BuiltIn, training: Training, code: options.Code, reading: ReadOptions, held: ExitStack
) -> tuple[gp.Dataset, gp.Problem]:
    from gradparity.checking.file_model import loaded

    if built_in != BuiltIn() or reading != ReadOptions():
        raise InputError("A Python file has its own model and data, so --model, --target and the like do not apply.")
    found = held.enter_context(loaded(code.where(file)))
    if not found.is_a_loss:
        raise InputError(f"To be trained, {found.summary} must give one number, and it gives several.")
    if not found.has_rows and (training.batch_size or training.split):
        raise InputError("--batch-size and --split need a loss that takes its data as arguments: loss(params, X, y).")
    terminal.remark(f"Read {file.name}: {found.summary}.")
    problem = found.problem
    return gp.Dataset(file.name, problem.model, problem.X, problem.y, ()), problem


def _document(shown: "Shown") -> dict[str, object]:
    data, result = shown.data, shown.result
    about = {"data": data.name, "target": data.target, "feature_names": data.features, "class_names": data.class_names}
    read = {"read_notes": data.notes, "dropped_rows": data.dropped, "standardized": result.problem.scales is not None}
    return about | read | result.to_dict()
