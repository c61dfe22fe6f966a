"""Score and time `gp.check` beside other checkers, in one run.

python -m gradparity.benchmarks.checker
"""

import statistics
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradparity.benchmarks.cases.gradient_cases import CASES
from gradparity.benchmarks.peers.checkers import EVERY_ENTRY, ONE_DIRECTION, PEERS, Peer
from gradparity.checking.check import check
from gradparity.shared.types import Array, Function, Tensor
from gradparity.usercode.layout import Layout

OURS = {"gradparity": True, "gradparity, no trace": False}  # and whether the loss can be traced
ERRORS = (1.0, 1e-2, 1e-4)  # relative; at 1 the entry is left at zero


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


def main() -> None:
    score()
    time_beside_peers(1000, 784, 10)
    plant_faults(1000, 784, 10, trials=20)
    time_alone(100, 10_000, 100)


if __name__ == "__main__":
    main()
