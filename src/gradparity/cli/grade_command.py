"""`gradparity grade`: mark a folder of gradients against the teacher's loss."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gradparity.cli import options, terminal
from gradparity.shared.errors import real_number
from gradparity.shared.files import require_safe_outputs, write_whole
from gradparity.shared.text import listed, printable
from gradparity.teaching.grading.folder import files_in
from gradparity.teaching.grading.marks import VERDICTS, Mark, as_csv

LONGEST_SEARCH = 1.0  # seconds for a fix, or a tenth of the time limit if that is less


def command(
    task: Annotated[Path, Argument(help="The teacher's file: a loss, data and a start, as for check.")],
    folder: Annotated[Path, Argument(help="The .py and .ipynb submissions, in subfolders too.")],
    *,
    csv: Annotated[Path | None, Option(help="Write the marks: file, verdict, mistake, line.")] = None,
    timeout: Annotated[float, Option(help="Seconds for each submission.")] = 10,
    memory: Annotated[int, Option(min=200, help="Megabytes for each submission.")] = 2000,
    jobs: Annotated[int | None, Option(min=1, help="Submissions at once.", show_default="one for each core")] = None,
    code: options.Code,
    derivative: options.Derivative = None,
    domain: options.Domain = None,
    seed: Annotated[int, Option(min=0, help="Seeds the fresh data.")] = 0,
) -> None:
    """Mark students' gradients against your loss, on fresh data of several sizes.

    This runs TASK and every submission as Python, with your rights. The limits are no security sandbox.
    """
    from gradparity.benchmarks.harness.process import cores
    from gradparity.teaching.grading import supervision
    from gradparity.teaching.grading.exam import set_exam

    limits = supervision.Limits(real_number("--timeout", timeout, positive=True), memory, jobs or len(cores()))
    paths, others = files_in(folder, task)
    require_safe_outputs({"--csv": csv}, [task, *paths])
    os.environ.update(supervision.ENVIRONMENT)
    with terminal.results_only():
        exam = set_exam(code.where(task, derivative, domain), seed, min(LONGEST_SEARCH, timeout / 10))
    terminal.remark(exam.sentence, *exam.warnings)
    skipped = [path.relative_to(folder).as_posix() for path in others if csv is None or path.resolve() != csv.resolve()]
    if skipped:
        terminal.remark(f"Not marked, as neither .py nor .ipynb: {listed(skipped)}.")
    terminal.remark(f"Running the code in {folder} ({len(paths)} to mark), with your rights and in no sandbox.")
    found = dict(supervision.marked(exam, paths, limits))
    marks = {path.relative_to(folder).as_posix(): found[path] for path in paths}
    if csv:
        write_whole(csv, as_csv(marks))
        terminal.remark(f"Wrote {csv}.")
    _show(marks)
    raise typer.Exit(_status(list(marks.values())))


def _show(marks: Mapping[str, Mark]) -> None:
    def group(file: str) -> tuple[int, str]:
        return VERDICTS.index(marks[file].verdict), marks[file].kind

    out = terminal.console()
    rows = []
    for _, members in itertools.groupby(sorted(marks, key=group), group):
        files = list(members)
        first = marks[files[0]]
        heading = {"verdict": terminal.coloured(first.verdict, first.verdict), "mistake": first.kind}
        for file in files:
            line = marks[file].line.removeprefix(f"{Path(file).name}:")
            rows.append({**heading, "file": file, "line": line})
            heading = {"verdict": "", "mistake": ""}
    out.print(terminal.table(rows, text=list(rows[0])), "")
    for file in sorted(marks, key=group):
        if marks[file].message:
            out.print(printable(f"{file}: {marks[file].brief}"), soft_wrap=True)
    verdicts = [mark.verdict for mark in marks.values()]
    counts = [f"{verdicts.count(verdict)} {verdict}" for verdict in VERDICTS if verdict in verdicts]
    out.print(f"\n{len(marks)} marked: {', '.join(counts)}.")


def _status(marks: list[Mark]) -> int:
    if any(mark.kind == "our fault" for mark in marks):
        return 4
    if any(mark.verdict == "wrong" for mark in marks):
        return terminal.EXIT_STATUS["wrong"]
    return 0 if all(mark.ok for mark in marks) else terminal.EXIT_STATUS["inconclusive"]
