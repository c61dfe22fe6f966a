"""`gradparity bench`: time the frameworks, on results proven equal."""

import hashlib
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import psutil
import typer
from typer import Option

from gradparity.cli import choices, options, terminal
from gradparity.shared.data.splitting import standardize
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.errors import InputError, one_of, real_number
from gradparity.shared.files import require_safe_outputs, write_whole

if TYPE_CHECKING:
    from gradparity.benchmarks.reporting.results import Results


@options.with_read_options
def command(
    file: Annotated[str | None, typer.Argument(help="Your data, or a Python file with a loss (which is run).")] = None,
    quick: Annotated[bool, Option("--quick", help="Two small softmax workloads, in under two minutes.")] = False,
    size: Annotated[list[str] | None, Option(help="ROWSxFEATURESxCLASSES; may be repeated.")] = None,
    model: Annotated[str | None, Option(help="Such as softmax,linear.")] = None,
    dtype: Annotated[str | None, Option(help="Such as float64,float32.")] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Rows in a mini-batch. Default: all.")] = None,
    sweep: Annotated[str | None, Option(help="Vary any of rows,features,classes,batch.")] = None,
    backends: Annotated[str | None, Option(help="Such as jax,numba. Default: all installed.")] = None,
    modes: Annotated[str | None, Option(help="Any of eager,compiled,fused. Default: all.")] = None,
    peers: Annotated[bool, Option("--peers", help="Also time hand-written loops and Keras.")] = False,
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
    threads: Annotated[int | None, Option(min=1, help="For every contender. Default: all cores.")] = None,
    samples: Annotated[int | None, Option(min=3, max=1000, help="Of each time. Default: 9, or 6 if quick.")] = None,
    timeout: Annotated[float, Option(help="Seconds allowed for any one call.")] = 180,
    memory: Annotated[float | None, Option(help="GB allowed for one worker. Default: half the machine's.")] = None,
    output: Annotated[Path | None, Option(help="The result file. Default: a new one, named by the time.")] = None,
    resume: Annotated[bool, Option("--resume", help="Keep --output's results, and measure the rest.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist.")] = False,
    show: Annotated[Path | None, Option(help="Report this result file, and measure nothing.")] = None,
    compare: Annotated[tuple[Path, Path] | None, Option(help="BEFORE AFTER: status 1 on a regression.")] = None,
    csv: Annotated[Path | None, Option(help="Write the summary as CSV.")] = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
    loss: options.Loss = None,
    grad: options.Grad = None,
    at: options.At = None,
    wrt: options.Wrt = None,
    *,
    reading: ReadOptions,
) -> None:
    """Time each backend and mode, after checking its results against the reference."""
    from gradparity.benchmarks.cases import workloads
    from gradparity.benchmarks.harness import process, runner, validation
    from gradparity.benchmarks.reporting import summary, tables
    from gradparity.benchmarks.reporting.results import Results
    from gradparity.cli import bench_tables

    if compare is not None and (csv or html or show):
        raise InputError("--compare prints its result, and cannot go with --csv, --html or --show.")
    if resume and output is None:
        raise InputError("--resume needs the file to continue, as --output.")
    if compare is not None:
        raise typer.Exit(bench_tables.show_changes(Results.load(compare[0]), Results.load(compare[1]), as_json))
    output = output or Path(time.strftime("gradparity-bench-%Y%m%d-%H%M%S.json"))
    outputs = {"--output": None if show else output, "--csv": csv, "--html": html}
    require_safe_outputs(outputs, [choices.input_file(file), show])
    if not overwrite:
        _refuse_existing(outputs, resume)

    if show is not None:
        results = Results.load(show)
    else:
        names = choices.items(backends) if backends not in (None, "all") else None
        contenders = workloads.contenders(names, choices.items(modes) if modes else None, peers)
        small = quick or sweep or size or file
        dtypes = choices.items(dtype or ("float64" if small else "float64,float32"))
        prepare: runner.Prepare = runner.seeded
        if file is None:
            usual = [workloads.SWEEP_CENTRE] if sweep else workloads.QUICK_SIZES if quick else workloads.SIZES
            models = choices.items(model or ("softmax" if small else "softmax,linear"))
            sizes = list(map(workloads.size, size)) if size else usual
            work = workloads.workloads(sizes, models, dtypes, batch_size, choices.items(sweep) if sweep else ())
        elif size or sweep:
            raise InputError("--size and --sweep are for seeded data, and cannot go with a file.")
        elif file.endswith(".py"):
            if batch_size or model or dtype or peers:
                raise InputError(
                    "A Python file is timed as it stands, without --batch-size, --model, --dtype or --peers."
                )
            validator = validation.LossValidator(options.where(Path(file), loss, grad, at, wrt))
            frameworks = choices.frameworks("all" if names is None else ",".join(names))
            contenders = [c for c in contenders if c.backend in frameworks and c.mode != "fused" and not c.peer]
            contenders += [workloads.Contender("yours", "eager")] * validator.has_gradient
            work, prepare = [workloads.Workload("loss", 0, 0, 0, source=Path(file).name)], lambda _: validator
        else:
            dataset, problem = choices.problem(file, model, reading)
            problem = standardize(problem)
            shape = (len(problem.X), problem.X.shape[1], problem.n_outputs)
            work = [
                replace(w, source=dataset.name)
                for w in workloads.workloads([shape], [problem.model], dtypes, batch_size)
            ]
            prepare = lambda workload: validation.TrainingValidator(workload, problem)  # noqa: E731
        if not contenders:
            raise InputError("There is nothing to time: no gradient in the file, and no framework.")

        settings = process.Settings(
            min(threads or len(process.cores()), len(process.cores())),
            real_number("--timeout", timeout, positive=True),
            int(1e9 * real_number("--memory", memory, positive=True))
            if memory is not None
            else psutil.virtual_memory().total // 2,
            samples or (6 if quick else 9),
            0.04 if quick else 0.15,
            one_of("device", device, ("cpu", "cuda")),
        )
        source = [_digest(file), at, repr(reading), loss, grad, wrt] if file else None
        results = _open(output, settings.threads, device, resume, source)
        with terminal.progress() as say:
            say(f"saving to {output}")
            runner.Harness(results, settings, prepare, say).run(work, contenders)

    if csv:
        write_whole(csv, summary.as_csv(results))
    if html:
        write_whole(html, tables.page(results))
    if as_json:
        figures = {id(row.cell): row.figures() for rows in summary.tables(results).values() for row in rows}
        terminal.print_json(
            {**results.to_dict(), "cells": [cell | figures.get(id(cell), {}) for cell in results.cells]}
        )
    else:
        bench_tables.show(results)
    statuses = {cell["status"] for cell in results.cells}
    raise typer.Exit(1 if "wrong" in statuses else 0 if "ok" in statuses else 2 if statuses == {"unavailable"} else 3)


def _refuse_existing(outputs: dict[str, Path | None], resume: bool) -> None:
    """--resume adds to the result file, and is no leave to replace any other."""
    for option, path in outputs.items():
        if path is None or not path.is_file():
            continue
        if option != "--output":
            raise InputError(f"{path} exists. Pass --overwrite, or another name.")
        if not resume:
            raise InputError(f"{path} exists. Pass --overwrite, --resume, or another name.")


def _digest(file: str) -> str:
    if not Path(file).is_file():  # a built-in set
        return file
    with open(file, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _open(path: Path, threads: int, device: str, resume: bool, source: list[Any] | None) -> "Results":
    from gradparity.benchmarks.harness import machine
    from gradparity.benchmarks.reporting.results import Results

    here: dict[str, Any] = machine.describe(threads, device) | {"input": source}
    if not (resume and path.exists()):
        return Results(path, here | {"limits": machine.limits(threads) if device == "cpu" else None})
    results = Results.load(path)
    changed = [
        key for key in ("cpu", "threads", "device", "versions", "input") if results.machine.get(key) != here[key]
    ]
    if changed:
        raise InputError(f"{path} was measured with other {' and '.join(changed)}, so it cannot be resumed here.")
    return results
