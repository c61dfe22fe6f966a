"""How often `parity` passes a faithful port, and finds the line of a planted difference.

python -m gradparity.benchmarks.ports [studied | unseen]

Each folder in cases/ports/ has one function in NumPy and three frameworks. Every side is held against each of the
others: as it stands, and with each of its marked slips. The search was developed against studied/ alone.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from gradparity.benchmarks.cases.marked import Planted, planted
from gradparity.benchmarks.slips import SETS, loaded
from gradparity.comparing.ports.outcome import Parity
from gradparity.comparing.ports.parity import parity

SIDES = ("numpy", "torch", "jax", "tensorflow")


@dataclass(frozen=True)
class Family:
    name: str
    sources: dict[str, str]  # by the name of the file

    def held(self, reference: str, port: str, slip: Planted | None = None, seed: int = 0) -> Parity:
        """The slip, if any, is in the port."""
        with tempfile.TemporaryDirectory() as folder:
            sources = self.sources | ({f"in_{port}": slip.source} if slip else {})
            files = ("inputs", f"in_{reference}", f"in_{port}")
            inputs, first, second = (loaded(sources[name], Path(folder, f"{name}.py")) for name in files)
            return parity({reference: first["loss"], port: second["loss"]}, *inputs["arguments"](seed), wrt="params")

    def slips(self, side: str) -> list[Planted]:
        return list(planted(self.sources[f"in_{side}"]))


@dataclass(frozen=True)
class Trial:
    is_planted: bool
    verdict: str
    is_at_the_line: bool
    seconds: float


def families(which: str) -> Iterator[Family]:
    for folder in sorted(resources.files("gradparity.benchmarks.cases").joinpath("ports", which).iterdir(), key=str):
        yield Family(
            folder.name, {file.name.removesuffix(".txt"): file.read_text("utf-8") for file in folder.iterdir()}
        )


def trials(family: Family) -> Iterator[Trial]:
    for seed, (reference, port) in enumerate(itertools.permutations(SIDES, 2)):
        for slip in [None, *family.slips(port)]:
            start = time.perf_counter()
            result = family.held(reference, port, slip, seed)
            is_at_the_line = slip is not None and result.line == f"in_{port}.py:{slip.line}"
            if not is_at_the_line and not (slip is None and result.ok):
                planted_at = f"line {slip.line}, {slip.edit}" if slip else "faithful"
                print(f"{family.name}: {port} ({planted_at}) against {reference}: {result.verdict}, {result.line}")
            yield Trial(slip is not None, result.verdict, is_at_the_line, time.perf_counter() - start)


def summary(found: list[Trial]) -> str:
    faithful = [trial for trial in found if not trial.is_planted]
    slips = [trial for trial in found if trial.is_planted]
    return (
        f"{sum(trial.verdict == 'agree' for trial in faithful)} of {len(faithful)} faithful ports agree. "
        f"Of {len(slips)} with a slip, {sum(trial.verdict == 'disagree' for trial in slips)} disagree, "
        f"{sum(trial.is_at_the_line for trial in slips)} at its line; "
        f"{statistics.median(trial.seconds for trial in slips):.2f} s at the median"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Plant slips in faithful ports, and count the lines found.")
    parser.add_argument("set", nargs="?", choices=SETS, help="default: both")
    chosen = parser.parse_args().set
    for which in [chosen] if chosen else SETS:
        print(f"{which}: {summary([trial for family in families(which) for trial in trials(family)])}")
