"""`gradparity compare`: train on every backend, and show whether they agree."""

from functools import partial
from typing import Annotated

import typer
from typer import Option

import gradparity as gp
from gradparity.backends import registry
from gradparity.cli import choices, options, terminal
from gradparity.comparing.result import worst
from gradparity.shared.data.built_in import NAMES
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.errors import one_of
from gradparity.shared.files import require_safe_outputs, write_whole
from gradparity.shared.models import MODELS

DATA = f"A CSV, TSV, Parquet, xlsx or npz file, or one of: {', '.join(NAMES)}."


def command(
    data: Annotated[str | None, typer.Argument(help=DATA)] = None,
    model: Annotated[str | None, Option(help="linear, logistic or softmax. Default: what suits the data.")] = None,
    backends: Annotated[str | None, Option(help="Such as numpy,jax. Default: all installed.")] = None,
    steps: Annotated[int, Option(min=0, help="Training steps.")] = 200,
    lr: Annotated[float | None, Option(help="Learning rate. Default: from the data's curvature.")] = None,
    optimizer: Annotated[str, Option(help=f"One of: {', '.join(choices.OPTIMIZERS)}.")] = "sgd",
    schedule: Annotated[str, Option(help=f"One of: {', '.join(choices.SCHEDULES)}.")] = "constant",
    batch_size: Annotated[int | None, Option(min=1, help="Rows in a mini-batch. Default: all.")] = None,
    l2: Annotated[float, Option(help="Adds l2 / 2 * sum(W**2) to the objective.")] = 0.0,
    reduction: Annotated[str, Option(help="mean or sum, over rows.")] = "mean",
    intercept: Annotated[bool, Option(help="Fit an intercept b.")] = True,
    standardize: Annotated[bool, Option(help="Give each feature mean 0 and deviation 1.")] = True,
    split: Annotated[str | None, Option(help="Train, validation and test shares, such as 60,20,20.")] = None,
    seed: Annotated[int, Option(min=0, help="Seeds the split, the batches and synthetic data.")] = 0,
    dtype: Annotated[str, Option(help="float64 or float32.")] = "float64",
    mode: Annotated[str | None, Option(help="eager, compiled or fused. Default: the soonest done.")] = None,
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
    html: options.Html = None,
    as_json: options.AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Train on every backend, and hold each against the NumPy reference.

    With no DATA, it runs the linear model on diabetes and softmax on iris.
    """
    from gradparity.cli.comparison_table import show
    from gradparity.comparing.display import page

    if data is not None:
        sources = [data]
    elif model is not None:
        sources = [MODELS[one_of("model", model, MODELS)].example]
    else:
        sources = ["diabetes", "iris"]
    names = choices.backends(backends)
    require_safe_outputs({"--html": html}, [choices.input_file(data)])

    jobs = []  # everything is checked before the frameworks' slow imports
    read = partial(choices.problem, l2=l2, reduction=reduction, intercept=intercept)
    for source in sources:
        dataset, problem = read(source, model, reading, seed)
        parts = {"train": problem} if split is None else gp.split(problem, choices.shares(split), seed)
        if standardize:
            parts = {name: gp.standardize(part, like=parts["train"]) for name, part in parts.items()}
        train = parts.pop("train")
        jobs.append((dataset, train, parts, choices.optimizer(optimizer, lr, schedule, train, steps, batch_size)))

    found = []
    run = partial(gp.compare, backends=names, batch_size=batch_size, seed=seed, dtype=dtype, mode=mode, device=device)
    with terminal.progress() as say:
        terminal.load_what_works(names or registry.installed(), say, required=names is not None)
        for dataset, train, held_out, chosen in jobs:
            tell = partial(lambda name, doing: say(f"{name}: {doing}"), dataset.name)
            found.append((dataset, run(train, chosen, steps=steps, held_out=held_out, progress=tell)))

    verdict = worst(result.verdict for _, result in found)
    if html:
        write_whole(html, page(found, standardize))
    if as_json:
        documents = []
        for dataset, result in found:
            about = {"data": dataset.name, "target": dataset.target, "feature_names": dataset.features}
            documents.append({**about, "read_notes": dataset.notes, "standardized": standardize, **result.to_dict()})
        terminal.print_json({"comparisons": documents})
    else:
        show(found, standardize, verdict)
    raise typer.Exit(terminal.EXIT_STATUS[verdict])
