"""`gradparity bench`: time the frameworks, on results proven equal."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from gradparity.backends.derivatives import DERIVATIVES
from gradparity.benchmarks.cases import workloads
from gradparity.benchmarks.reporting.results import Results
from gradparity.cli import choices, options, terminal
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.files import require_safe_outputs, write_whole
from gradparity.shared.models import NETWORK

if TYPE_CHECKING:
    from gradparity.benchmarks.harness.runner import Scenario

FILE = f"Your data, a Python file with a loss (which is run), or one of ours: {', '.join(workloads.CASES)}."


@dataclass(frozen=True)
class Work:
    quick: Annotated[
        bool,
        Option("--quick", help="Two small softmax workloads, in about a minute; or of a Python file, fewer samples."),
    ] = False
    size: Annotated[list[str] | None, Option(help="ROWSxFEATURESxCLASSES; may be repeated.")] = None
    model: Annotated[str | None, Option(help="Such as softmax,linear,mlp.")] = None
    hidden: options.Hidden = None
    derivative: Annotated[
        str | None, Option(help=f"For a Python file: any of {','.join(DERIVATIVES)}. Default: all.")
    ] = None
    fit: Annotated[bool, Option(help="For a Python file: time the whole fit too.")] = True
    dtype: Annotated[str | None, Option(help="Such as float64,float32.")] = None
    batch_size: Annotated[int | None, Option(min=1, help="Rows in a mini-batch. Default: all.")] = None
    sweep: Annotated[str | None, Option(help="Vary any of rows,features,classes,batch; or rows=LOW:HIGH.")] = None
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
    file: Annotated[str | None, typer.Argument(help=FILE)] = None,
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
    file = str(workloads.CASES.get(file, file)) if file else None
    _require_free(output, files, file)

    if files.show:
        results = Results.load(files.show)
    else:
        with ExitStack() as held, terminal.results_only():
            scenario = _scenario(file, work, code, reading, held)
            settings = policy.settings(work.quick, **vars(limits))
            source = [policy.digest(file), code.at, repr(reading), code.loss, code.grad, code.wrt] if file else None
            results = policy.open_results(output, settings, files.resume, source)
            if results.sources and results.sources != scenario.sources:
                raise InputError(f"{output} was measured with other source code, so it cannot be resumed here.")
            with terminal.progress() as say:
                say(f"saving to {output}")
                runner.Harness(scenario, settings, results, say).run()

    if files.csv:
        write_whole(files.csv, summary.as_csv(results))
    if files.html:
        write_whole(files.html, tables.page(results))
    raise typer.Exit(bench_tables.show(results, as_json, named=choices.given(work.backends)))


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


def _scenario(file: str | None, work: Work, code: options.Code, reading: ReadOptions, held: ExitStack) -> "Scenario":
    from gradparity.benchmarks.harness import policy

    if file is not None and (work.size or work.sweep):
        raise InputError("--size and --sweep are for seeded data, and cannot go with a file.")
    if file is not None and choices.is_code(file):
        return _of_code(Path(file), work, code, held)
    if work.derivative or not work.fit:
        raise InputError(f"--derivative and --no-fit are for a Python file, or one of: {', '.join(workloads.CASES)}.")
    contenders = workloads.contenders(choices.backends(work.backends), choices.given(work.modes), work.peers)
    dtypes, hidden = choices.given(work.dtype), choices.widths(work.hidden)
    if file is not None:
        dataset, problem = choices.problem(file, work.model, reading, hidden=hidden)
        return policy.users_data(contenders, dataset.name, problem, dtypes, work.batch_size)
    sizes = [workloads.size(text) for text in work.size or ()]
    models, sweeps = choices.given(work.model), choices.given(work.sweep)
    return policy.seeded_data(contenders, work.quick, sizes, models, dtypes, work.batch_size, sweeps, hidden)


def _of_code(file: Path, work: Work, code: options.Code, held: ExitStack) -> "Scenario":
    from gradparity.benchmarks.harness import policy

    if work.model or work.hidden:
        raise InputError("A Python file is its own model, so it takes no --model or --hidden.")
    if work.peers and file != workloads.CASES[NETWORK]:
        raise InputError(f"--peers needs a model that has hand-written loops: a built-in one, or the case {NETWORK}.")
    derivatives = [one_of("derivative", name, DERIVATIVES) for name in choices.given(work.derivative)]
    frameworks = choices.frameworks(work.backends or "all")
    contenders = workloads.contenders(frameworks, choices.given(work.modes), work.peers) if frameworks else []
    dtypes = choices.given(work.dtype)
    return policy.users_code(contenders, code.where(file), derivatives, work.fit, dtypes, work.batch_size, held)
