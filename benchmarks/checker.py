"""Score and time `gp.check` beside other checkers, in one run.

python -m gradparity.benchmarks.checker [peers] [command] [calls] [large] [scaling]
"""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gradparity.benchmarks.cases.gradient_cases import CASES
from gradparity.benchmarks.peers.checkers import EVERY_ENTRY, ONE_DIRECTION, PEERS, Peer
from gradparity.benchmarks.targets import fresh, peak_bytes
from gradparity.checking.check import check
from gradparity.shared.types import Array, Function, Tensor
from gradparity.usercode.layout import Layout

OURS = {"gradparity": True, "gradparity, no trace": False}  # and whether the loss can be traced
ERRORS = (1.0, 1e-2, 1e-4)  # relative; at 1 the entry is left at zero
SLIPS = ("none", "factor", "missing term", "chain rule", "one entry")
STUDENTS_FILE = """
import numpy as np

rng = np.random.default_rng(0)
X, y, w = rng.normal(size=(50, 4)), rng.normal(size=50), rng.normal(size=4)

def loss(X, y, w):
    return np.mean((np.tanh(X @ w) - y) ** 2)

def gradient(X, y, w):
    h = np.tanh(X @ w)
    return 2 * X.T @ ((h - y) * (1 - {})) / len(y)
"""


def peer_accepts(peer: Peer, case: dict[str, Any]) -> bool:
    """A peer gets every help: flat float64 vectors and fresh copies. An exception counts as a rejection."""
    layout = Layout({"params": case["params"]})

    def loss(x: Array) -> float:
        return float(np.sum(case["loss"](layout.shaped(np.array(x)))))

    def grad(x: Array) -> Array:
        return Layout({"grad": case["grad"](layout.shaped(np.array(x)))}).x

    try:
        return peer(loss, grad, layout.x)
    except Exception:
        return False


def softmax_case(rows: int, features: int, classes: int, traceable: bool = True) -> tuple[Function, Function, Array]:
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, features)), rng.integers(classes, size=rows)

    def probabilities(w: Tensor) -> Tensor:
        z = X @ w.reshape(features, classes)
        e = np.exp(z - z.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    def loss(w: Tensor) -> Tensor:
        p = probabilities(w if traceable else np.frombuffer(w.tobytes()))
        return -np.log(p[np.arange(rows), y]).mean()

    def grad(w: Tensor) -> Tensor:
        p = probabilities(w)
        p[np.arange(rows), y] -= 1
        return (X.T @ p).ravel() / rows

    return loss, grad, rng.normal(size=features * classes) / np.sqrt(features)


def seconds(run: Callable[[], object], repeats: int = 1) -> float:
    """The median time of a check that must accept."""
    samples = []
    for _ in range(repeats):
        start = time.perf_counter()
        if not run():
            raise RuntimeError("A right gradient was rejected, so its time means nothing.")
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def with_one_wrong_entry(grad: Callable[[Array], Array], entry: int, factor: float) -> Callable[[Array], Array]:
    def wrong(w: Array) -> Array:
        gradient = grad(w)
        gradient[entry] *= factor
        return gradient

    return wrong


def score() -> None:
    wrong = [case for case in CASES if not case["correct"]]
    right = [case for case in CASES if case["correct"]]
    print(f"Misses of {len(wrong)} wrong gradients, and false alarms of {len(right)} right ones")
    misses = sum(check(case["loss"], case["grad"], case["params"]).verdict != "wrong" for case in wrong)
    alarms = sum(check(case["loss"], case["grad"], case["params"]).verdict != "correct" for case in right)
    print(f"  {'gradparity':30}{misses:3}{alarms:3}")
    with warnings.catch_warnings(action="ignore"):
        for name, peer in PEERS.items():
            misses = sum(peer_accepts(peer, case) for case in wrong)
            alarms = sum(not peer_accepts(peer, case) for case in right)
            print(f"  {name:30}{misses:3}{alarms:3}", flush=True)


def time_beside_peers(rows: int, features: int, classes: int) -> None:
    print(f"Softmax, {features * classes:,} parameters on {rows:,} rows")
    case = softmax_case(rows, features, classes)
    every_entry = {name: seconds(partial(peer, *case)) for name, peer in EVERY_ENTRY.items()}
    one_direction = {name: seconds(partial(peer, *case), 7) for name, peer in ONE_DIRECTION.items()}
    for name, taken in (every_entry | one_direction).items():
        print(f"  {name:30}{taken:8.3f} s")
    for name, traceable in OURS.items():
        taken = seconds(partial(check, *softmax_case(rows, features, classes, traceable)), 7)
        print(f"  {name:30}{taken:8.3f} s  {min(every_entry.values()) / taken:.0f}x the faster every-entry peer")


def plant_faults(rows: int, features: int, classes: int, trials: int) -> None:
    """The checkers that are as quick as ours, on faults that it was not built against."""
    print(f"Misses of {trials}, with one of its entries off by " + ", ".join(f"{error:g}" for error in ERRORS))
    entries = np.random.default_rng(1).integers(features * classes, size=trials)
    checkers: dict[str, Callable[..., object]] = {**ONE_DIRECTION, **dict.fromkeys(OURS, check)}
    for name, accepts in checkers.items():
        loss, grad, w = softmax_case(rows, features, classes, OURS.get(name, True))
        print(f"  {name:30}", end="")
        for error in ERRORS:
            faulty = [with_one_wrong_entry(grad, entry, 1 - error) for entry in entries]
            print(f"{sum(bool(accepts(loss, each, w)) for each in faulty):3}", end="", flush=True)
        print()


def time_alone(rows: int, features: int, classes: int) -> None:
    print(f"Softmax, {features * classes:,} parameters on {rows:,} rows")
    for name, traceable in OURS.items():
        run = partial(check, *softmax_case(rows, features, classes, traceable))
        taken = seconds(run)
        tracemalloc.start()
        run()
        print(f"  {name:30}{taken:8.3f} s  {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


def peers() -> None:
    score()
    time_beside_peers(1000, 784, 10)
    plant_faults(1000, 784, 10, trials=20)
    time_alone(100, 10_000, 100)


def _seconds_to_the_verdict(file: Path) -> float:
    start = time.perf_counter()
    words = [sys.executable, "-m", "gradparity", "check", str(file)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        if not (process.stdout and process.stdout.readline()):
            raise RuntimeError("The command gave no verdict.")
        taken = time.perf_counter() - start
        process.kill()  # it has gone on to import the frameworks
    return taken


def command(repeats: int = 5) -> None:
    print("`gradparity check FILE`, from its start to the verdict and the fix (target: 1 s)")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "student.py")
        for name, square in (("right", "h**2"), ("wrong", "h")):
            file.write_text(STUDENTS_FILE.format(square))
            taken = statistics.median(_seconds_to_the_verdict(file) for _ in range(repeats))
            print(f"  {name:30}{taken:8.2f} s", flush=True)


def many_arrays(
    count: int, size: int = 16, traceable: bool = True, slip: str = "none"
) -> tuple[Function, Function, dict[str, Array]]:
    """A loss of a dict of arrays, and its gradient with one of SLIPS. All but the last spoil every array."""
    rng = np.random.default_rng(0)
    params = {f"w{i}": rng.normal(size=size) for i in range(count)}
    data = {key: rng.normal(size=size) for key in params}

    def loss(params: dict[str, Tensor]) -> Tensor:
        total = 0.0
        for key, given in params.items():
            w = given if traceable else np.frombuffer(given.tobytes())
            total = total + np.sum(np.tanh(w * data[key]) ** 2) + 0.1 * np.sum(w**2)
        return total

    def grad(params: dict[str, Array]) -> dict[str, Array]:
        gradient = {}
        for key, w in params.items():
            h = np.tanh(w * data[key])
            slope = 1 if slip == "chain rule" else 1 - h**2
            penalty = 0 if slip == "missing term" else 0.2 * w
            gradient[key] = (2 * h * slope * data[key] + penalty) * (0.5 if slip == "factor" else 1)
        if slip == "one entry":
            gradient[f"w{count // 2}"][size // 2] *= 1.01
        return gradient

    return loss, grad, params


def _measured(count: int, size: int, traceable: bool, slip: str) -> tuple[float, int, int]:
    """The seconds, the calls of the loss and the process's peak memory, for a check whose verdict is right."""
    check(*many_arrays(1, slip="factor"), fix=False)  # so that importing is not timed
    loss, grad, params = many_arrays(count, size, traceable, slip)
    calls = itertools.count()

    def counted(params: dict[str, Tensor]) -> Tensor:
        next(calls)
        return loss(params)

    start = time.perf_counter()
    if check(counted, grad, params, fix=False).verdict != ("correct" if slip == "none" else "wrong"):
        raise RuntimeError("The verdict is not the right one, so its cost means nothing.")
    return time.perf_counter() - start, next(calls), peak_bytes()


def calls(count: int = 20) -> None:
    print(f"Calls of an untraced loss of {count} arrays of 16, by slip (target with none: 3,000)")
    for slip in SLIPS:
        print(f"  {slip:30}{_measured(count, 16, False, slip)[1]:8,}", flush=True)


def large(size: int = 10**6) -> None:
    print(f"One array of {size:,} parameters, by slip (target: 8 s and 1,000 MB)")
    for (name, traceable), slip in itertools.product(OURS.items(), SLIPS):
        taken, _, peak = fresh(_measured, 1, size, traceable, slip)
        print(f"  {name:24}{slip:14}{taken:6.1f} s  {peak / 1e6:.0f} MB", flush=True)


def scaling(counts: tuple[int, ...] = (30, 100)) -> None:
    print("The time for so many arrays of 16, and for ten times as many, by slip (target: 15x)")
    for count, (name, traceable), slip in itertools.product(counts, OURS.items(), ("none", "factor", "one entry")):
        few, many = (_measured(n, 16, traceable, slip)[0] for n in (count, 10 * count))
        print(f"  {count:<5}{name:24}{slip:14}{few:6.2f} s{many:7.2f} s  {many / few:.1f}x", flush=True)


if __name__ == "__main__":
    parts: dict[str, Callable[[], None]] = {part.__name__: part for part in (peers, command, calls, large, scaling)}
    for name in sys.argv[1:] or parts:
        parts[name]()
