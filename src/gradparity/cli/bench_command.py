"""`gradparity bench`: time the frameworks, on results proven equal."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from gradparity.benchmarks.cases import workloads
from gradparity.benchmarks.reporting.results import Results
from gradparity.cli import choices, options, terminal
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.errors import InputError
from gradparity.shared.files import require_safe_outputs, write_whole

if TYPE_CHECKING:
    from gradparity.benchmarks.harness.runner import Scenario


@dataclass(frozen=True)
class Work:
    quick: Annotated[bool, Option("--quick", help="Two small softmax workloads, in under two minutes.")] = False
    size: Annotated[list[str] | None, Option(help="ROWSxFEATURESxCLASSES; may be repeated.")] = None
    model: Annotated[str | None, Option(help="Such as softmax,linear.")] = None
    dtype: Annotated[str | None, Option(help="Such as float64,float32.")] = None
    batch_size: Annotated[int | None, Option(min=1, help="Rows in a mini-batch. Default: all.")] = None
    sweep: Annotated[str | None, Option(help="Vary any of rows,features,classes,batch.")] = None
    backends: Annotated[str | None, Option(help="Such as jax,numba. Default: all installed.")] = None
    modes: Annotated[str | None, Option(help="Any of eager,compiled,fused. Default: all.")] = None
    peers: Annotated[bool, Option("--peers", help="Also time hand-written loops and Keras.")] = False


@dataclass(frozen=True)
class Limits:
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu"
    threads: Annotated[int | None, Option(min=1, help="For every contender. Default: all cores.")] = None
    samples: Annotated[int | None, Option(min=3, max=1000, help="Of each time. Default: 9, or 6 if quick.")] = None
    timeout: Annotated[float, Option(help="Seconds allowed for any one call.")] = 180
    memory: Annotated[float | None, Option(help="GB allowed for one worker. Default: half the machine's.")] = None


@dataclass(frozen=True)
class Files:
    output: Annotated[Path | None, Option(help="The result file. Default: a new one, named by the time.")] = None
    resume: Annotated[bool, Option("--resume", help="Keep --output's results, and measure the rest.")] = False
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist.")] = False
    show: Annotated[Path | None, Option(help="Report this result file, and measure nothing.")] = None
    compare: Annotated[tuple[Path, Path] | None, Option(help="BEFORE AFTER: status 1 on a regression.")] = None
    csv: Annotated[Path | None, Option(help="Write the summary as CSV.")] = None
    html: options.Html = None


def command(
    file: Annotated[str | None, typer.Argument(help="Your data, or a Python file with a loss (which is run).")] = None,
    *,
    work: Work,
    limits: Limits,
    files: Files,
    as_json: options.AsJson = False,
    code: options.Code,
    reading: ReadOptions,
) -> None:
    """Time each backend and mode, after checking its results against the reference."""
    from gradparity.benchmarks.harness import policy, runner
    from gradparity.benchmarks.reporting import summary, tables
    from gradparity.cli import bench_tables

    if files.compare and (files.csv or files.html or files.show):
        raise InputError("--compare prints its result, and cannot go with --csv, --html or --show.")
    if files.resume and files.output is None:
        raise InputError("--resume needs the file to continue, as --output.")
    if files.compare:
        before, after = map(Results.load, files.compare)
        raise typer.Exit(bench_tables.show_changes(before, after, as_json))
    output = files.output or Path(time.strftime("gradparity-bench-%Y%m%d-%H%M%S.json"))
    _require_free(output, files, file)

    if files.show:
        results = Results.load(files.show)
    else:
        scenario = _scenario(file, work, code, reading)
        settings = policy.settings(work.quick, **vars(limits))
        source = [policy.digest(file), code.at, repr(reading), code.loss, code.grad, code.wrt] if file else None
        results = policy.open_results(output, settings, files.resume, source)
        with terminal.progress() as say:
            say(f"saving to {output}")
            runner.Harness(scenario, settings, results, say).run()

    if files.csv:
        write_whole(files.csv, summary.as_csv(results))
    if files.html:
        write_whole(files.html, tables.page(results))
    raise typer.Exit(bench_tables.show(results, as_json))


def _require_free(output: Path, files: Files, file: str | None) -> None:
    """--resume adds to the result file, and is no leave to replace any other."""
    outputs = {"--output": None if files.show else output, "--csv": files.csv, "--html": files.html}
    require_safe_outputs(outputs, [choices.input_file(file), files.show])
    for option, path in outputs.items():
        if files.overwrite or path is None or not path.is_file():
            continue
        if option != "--output":
            raise InputError(f"{path} exists. Pass --overwrite, or another name.")
        if not files.resume:
            raise InputError(f"{path} exists. Pass --overwrite, --resume, or another name.")


def _scenario(file: str | None, work: Work, code: options.Code, reading: ReadOptions) -> "Scenario":
    from gradparity.benchmarks.harness import policy, validation

    contenders = workloads.contenders(choices.backends(work.backends), choices.given(work.modes), work.peers)
    dtypes = choices.given(work.dtype)
    if file is None:
        sizes = [workloads.size(text) for text in work.size or ()]
        models, sweeps = choices.given(work.model), choices.given(work.sweep)
        return policy.seeded_data(contenders, work.quick, sizes, models, dtypes, work.batch_size, sweeps)
    if work.size or work.sweep:
        raise InputError("--size and --sweep are for seeded data, and cannot go with a file.")
    if not file.endswith(".py"):
        dataset, problem = choices.problem(file, work.model, reading)
        return policy.users_data(contenders, dataset.name, problem, dtypes, work.batch_size)
    if work.batch_size or work.model or work.dtype or work.peers:
        raise InputError("A Python file is timed as it stands, without --batch-size, --model, --dtype or --peers.")
    validator = validation.LossValidator(code.where(Path(file)))
    return policy.users_loss(contenders, Path(file).name, validator, choices.frameworks(work.backends or "all"))
