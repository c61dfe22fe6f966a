"""How often a check finds the line of a planted slip, and a fix.

python -m gradparity.benchmarks.slips [studied | unseen]

Each program in cases/slips/ is right as it stands, and ends with its call and its slips. The search was developed
against those in studied/, and not against those in unseen/.
"""

import argparse
import ast
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from gradparity.checking.check import check
from gradparity.checking.report import Report
from gradparity.shared.errors import InputError

SETS = ("studied", "unseen")


@dataclass(frozen=True)
class Outcome:
    report: Report | None  # None if the slip makes the gradient raise, so that there is no verdict
    seconds: float
    is_at_the_line: bool = False
    is_false_fix: bool = False


def programs(which: str) -> dict[str, str]:
    folder = resources.files("gradparity.benchmarks.cases").joinpath("slips", which)
    return {file.name.removesuffix(".txt"): file.read_text("utf-8") for file in sorted(folder.iterdir(), key=str)}


def loaded(source: str, path: Path) -> dict[str, Any]:
    path.write_text(source, "utf-8")
    scope: dict[str, Any] = {"__name__": path.stem}
    exec(compile(source, str(path), "exec"), scope)
    return scope


def checked(source: str, name: str, **options: Any) -> Report:
    with tempfile.TemporaryDirectory() as folder:
        scope = loaded(source, Path(folder, f"{name}.py"))
        return check(*scope["CALL"], **scope["OPTIONS"], **options)


def slips_of(source: str) -> dict[str, tuple[str, str]]:
    found: dict[str, tuple[str, str]] = ast.literal_eval(source.partition("\nSLIPS =")[2].strip())
    return found


def outcome(name: str, source: str, right: str, wrong: str, fix: bool | float = True) -> Outcome:
    start = time.perf_counter()
    try:
        report = checked(source.replace(right, wrong, 1), name, fix=fix)
    except InputError:
        return Outcome(None, time.perf_counter() - start)
    seconds = time.perf_counter() - start
    line = source[: source.index(right)].count("\n") + 1
    is_at_the_line = {cause.line for cause in report.causes} == {f"{name}.py:{line}"}
    if report.fix is None:
        return Outcome(report, seconds, is_at_the_line)
    on_other_data = re.sub(r"default_rng\((\d+)\)", r"default_rng(\1 + 1000)", report.fix.source)
    return Outcome(report, seconds, is_at_the_line, not checked(on_other_data, name, fix=False, seed=7).ok)


def outcomes(which: str) -> Iterator[Outcome]:
    for name, source in programs(which).items():
        for slip, (right, wrong) in slips_of(source).items():
            found = outcome(name, source, right, wrong)
            fix = None if found.report is None else found.report.fix
            shown = "; ".join(line[1:].strip() for line in fix.changed if line[0] == "+") if fix else "no fix"
            verdict = "its line" if found.is_at_the_line else "MISSED"
            verdict = "raises" if found.report is None else verdict
            print(
                f"{name:28}{slip:44}{verdict:10}{found.seconds:5.1f} s  {shown}",
                flush=True,
            )
            yield found


def summary(found: list[Outcome]) -> str:
    judged = [each for each in found if each.report is not None]
    lines = sum(each.is_at_the_line for each in judged)
    fixes = sum(each.report.fix is not None for each in judged if each.report is not None)
    return (
        f"{len(judged)} slips, and {len(found) - len(judged)} that raise: {lines} at the right line, {fixes} fixed, "
        f"{sum(each.is_false_fix for each in judged)} falsely; "
        f"{statistics.median(each.seconds for each in judged):.2f} s at the median"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Plant slips in right gradients, and count the lines and fixes found.")
    parser.add_argument("set", nargs="?", choices=SETS, help="default: both")
    chosen = parser.parse_args().set
    for which in [chosen] if chosen else SETS:
        print(f"{which}: {summary(list(outcomes(which)))}")
