"""The length and the time of what `derive` writes, over those of the gradient that one would write by hand.

python -m gradparity.benchmarks.derived
"""

import inspect
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gradparity.benchmarks.cases import spellings
from gradparity.benchmarks.harness.timing import Task, repeated, seconds
from gradparity.shared.types import Function

SIZES = ((100, 5), (100_000, 20))  # rows and features
BURST = 0.005  # seconds of calls that are timed as one


def derived_source(loss: Function, by_hand: Function) -> str:
    """What the command prints, from a trace on a few rows."""
    script = (
        f"from {spellings.__name__} import arguments, {by_hand.__name__}, {loss.__name__} as loss\n"
        f"{', '.join(inspect.signature(loss).parameters)} = arguments({by_hand.__name__}, 7, 4)\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.py")
        path.write_text(script, "utf-8")
        command = [sys.executable, "-m", "gradparity", "derive", str(path), "--loss", "loss"]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def length(source: str) -> int:
    """The lines of the function, which leaves out blank lines and the imports above it."""
    return sum(bool(line.strip()) for line in source[source.index("def ") :].splitlines())


def time_ratio(derived: Task, by_hand: Task, rounds: int) -> float:
    """The two take turns, so that a busy moment slows both."""
    calls = max(1, round(BURST / min(seconds(by_hand) for _ in range(3))))
    ours, theirs = repeated(derived, calls), repeated(by_hand, calls)
    return statistics.median(seconds(ours) / seconds(theirs) for _ in range(rounds))


def main(sizes: Sequence[tuple[int, int]] = SIZES, rounds: int = 51) -> None:
    # Once it has freed a block this large, glibc keeps its pages. Otherwise page faults fall on either side by chance.
    np.ones(4_000_000)
    print(f"{'loss':<26}{'lines':>8}", *(f"{f'{rows} x {features}':>12}" for rows, features in sizes))
    for loss, by_hand in spellings.SPELLINGS.items():
        source = derived_source(loss, by_hand)
        scope: dict[str, Any] = {}
        exec(source, scope)
        gradient, ratios = scope["gradient"], []
        for size in sizes:
            args = spellings.arguments(by_hand, *size)
            for got, expected in zip(gradient(*args), by_hand(*args), strict=True):
                np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-12)
            ratios.append(time_ratio(partial(gradient, *args), partial(by_hand, *args), rounds))
        lines = f"{length(source)} / {length(inspect.getsource(by_hand))}"
        print(f"{loss.__name__:<26}{lines:>8}", *(f"{ratio:>11.2f}x" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
