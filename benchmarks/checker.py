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

from gradparity.benchmarks.gradient_cases import CASES
from gradparity.benchmarks.peers.checkers import PEERS
from gradparity.checking.check import check
from gradparity.usercode.layout import Layout


def peer_accepts(peer: Callable[..., bool], case: dict[str, Any]) -> bool:
    """A peer gets every help: flat float64 vectors and fresh copies. An exception counts as a rejection."""
    layout = Layout({"params": case["params"]})

    def loss(x: Any) -> float:
        return float(np.sum(case["loss"](layout.shaped(np.array(x)))))

    def grad(x: Any) -> Any:
        return Layout({"grad": case["grad"](layout.shaped(np.array(x)))}).x

    try:
        return peer(loss, grad, layout.x)
    except Exception:
        return False


def softmax_case(rows: int, features: int, classes: int, traceable: bool = True) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, features)), rng.integers(classes, size=rows)

    def probabilities(w: Any) -> Any:
        z = X @ w.reshape(features, classes)
        e = np.exp(z - z.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    def loss(w: Any) -> Any:
        return -np.log(probabilities(w if traceable else np.frombuffer(w.tobytes()))[np.arange(rows), y]).mean()

    def grad(w: Any) -> Any:
        p = probabilities(w)
        p[np.arange(rows), y] -= 1
        return (X.T @ p).ravel() / rows

    return loss, grad, rng.normal(size=features * classes) / np.sqrt(features)


def seconds(run: Callable[[], Any], repeats: int = 1) -> float:
    """The median time of a check that must accept."""
    samples = []
    for _ in range(repeats):
        start = time.perf_counter()
        if not run():
            raise RuntimeError("A right gradient was rejected, so its time means nothing.")
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def main() -> None:
    print(f"Right verdicts, of {len(CASES)}")
    reports = [check(case["loss"], case["grad"], case["params"]) for case in CASES]
    right = [r.verdict == ("correct" if case["correct"] else "wrong") for r, case in zip(reports, CASES, strict=True)]
    print(f"  {'gradparity':30}{sum(right):3}")
    with warnings.catch_warnings(action="ignore"):
        for name, peer in PEERS.items():
            print(f"  {name:30}{sum(peer_accepts(peer, case) == case['correct'] for case in CASES):3}", flush=True)

    print("Softmax, 7,840 parameters on 1,000 rows")
    case = softmax_case(1000, 784, 10)
    entry_by_entry = {name: seconds(partial(PEERS[name], *case)) for name in ("scipy check_grad", "torch gradcheck")}
    for name, taken in entry_by_entry.items():
        print(f"  {name:30}{taken:8.3f} s")
    for name, traceable in (("gradparity", True), ("gradparity, no trace", False)):
        taken = seconds(partial(check, *softmax_case(1000, 784, 10, traceable)), 7)
        print(f"  {name:30}{taken:8.3f} s  {min(entry_by_entry.values()) / taken:.0f}x the faster peer")

    print("Softmax, 1,000,000 parameters on 100 rows")
    for name, traceable in (("gradparity", True), ("gradparity, no trace", False)):
        run = partial(check, *softmax_case(100, 10_000, 100, traceable))
        taken = seconds(run)
        tracemalloc.start()
        run()
        print(f"  {name:30}{taken:8.3f} s  {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    main()
