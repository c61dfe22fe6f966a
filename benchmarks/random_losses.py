"""Seeded random losses with gradients derived by a separate, symbolic route, and faults to plant in them.

python -m gradparity.benchmarks.random_losses 2000
"""

import argparse
import collections
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from gradparity.checking.check import check
from gradparity.checking.report import Report
from gradparity.shared.types import Function, Params

T = TypeVar("T")

# Each function as source, with its derivative
CURVES = [
    ("np.tanh({0})", "(1 - np.tanh({0}) ** 2)"),
    ("1 / (1 + np.exp(-{0}))", "0.25 * (1 - np.tanh({0} / 2) ** 2)"),
    ("np.sin({0})", "np.cos({0})"),
    ("np.maximum({0}, 0)", "({0} > 0)"),
    ("np.where({0} > 0, {0}, 0.1 * {0})", "np.where({0} > 0, 1, 0.1)"),
    ("np.logaddexp(0, {0})", "(1 + np.tanh({0} / 2)) / 2"),
    ("np.sqrt(1 + {0} ** 2)", "{0} / np.hypot(1, {0})"),
    ("{0} / (1 + np.abs({0}))", "1 / (1 + abs({0})) ** 2"),
    ("1.0 * {0}", "1.0"),
]
# Each entry's or row's loss at z, with dz
LOSSES = [
    ("(z - Y) ** 2", "2 * (z - Y)"),
    ("np.abs(z - Y)", "np.sign(z - Y)"),
    ("np.where(np.abs(z - Y) < 1, (z - Y) ** 2 / 2, np.abs(z - Y) - 0.5)", "np.clip(z - Y, -1, 1)"),
    ("np.logaddexp(0, z) - T * z", "1 / (1 + np.exp(-z)) - T"),
    ("-T * np.log(1 / (1 + np.exp(-z))) - (1 - T) * np.log(1 - 1 / (1 + np.exp(-z)))", "1 / (1 + np.exp(-z)) - T"),
    ("np.maximum(0, 1 - (2 * T - 1) * z)", "-(2 * T - 1) * ((2 * T - 1) * z < 1)"),
    ("np.log(np.exp(z).sum(1)) - z[np.arange(len(z)), T.argmax(1)]", "np.exp(z) / np.exp(z).sum(1)[:, None] - T"),
    ("np.log(1 + (z - Y) ** 2)", "2 * (z - Y) / (1 + (z - Y) ** 2)"),
]
PENALTIES = [("0.0", "0.0"), ("reg * np.sum(W ** 2)", "2 * reg * W"), ("reg * np.abs(W).sum()", "reg * np.sign(W)")]
FAULTS = ("block", "entry", "data term")


@dataclass(frozen=True)
class RandomCase:
    source: str
    loss: Function
    grad: Function
    params: Params
    well_scaled: bool  # float64, unit-size data, and traceable
    fault: str | None
    size: float  # the fault's relative size


def random_case(seed: int) -> RandomCase:
    """Even seeds are right, and odd seeds have a fault."""
    rng = np.random.default_rng(seed)

    def pick(options: Sequence[T]) -> T:
        return options[int(rng.integers(len(options)))]

    n, d, h, k = (int(rng.integers(low, high)) for low, high in ((3, 40), (1, 9), (1, 7), (2, 5)))
    flavour = pick(["plain"] * 4 + ["scaled", "float32", "opaque", "opaque"])
    dtype = np.float32 if flavour == "float32" else np.float64
    units = 10 ** rng.uniform(-5, 5, d) if flavour == "scaled" else np.ones(d)
    (curve, slope), (each, dz), (penalty, dpenalty) = pick(CURVES), pick(LOSSES), pick(PENALTIES)
    count = n if "argmax" in each else n * k
    reduce, weight = pick([("np.mean", f"1 / {count}"), ("np.sum", "1")])
    outer = 10 ** rng.uniform(-8, 8) if flavour == "scaled" else 1.0
    fault, size = (pick(FAULTS), float(10 ** rng.uniform(-10, 0))) if seed % 2 else (None, 0.0)
    data_factor = 1 + size if fault == "data term" else 1.0
    forward = f"W, b, V = p['W'], p['b'], p['V']; a = X @ W + b; h = {curve.format('a')}; z = h.dot(V)"
    source = f"""
def loss(p):
    {forward}
    total = {outer!r} * ({reduce}({each}) + {penalty})
    return {"through_bytes(total)" if flavour == "opaque" else "total"}

def grad(p):
    {forward}
    dz = ({dz}) * {weight} * {data_factor!r}
    da = dz @ V.T * ({slope.format("a")})
    return {{"W": {outer!r} * (X.T @ da + {dpenalty}), "b": {outer!r} * da.sum(0), "V": {outer!r} * h.T @ dz}}
"""
    scope: dict[str, Any] = {
        "np": np,
        "X": (rng.normal(size=(n, d)) * units).astype(dtype),
        "Y": rng.normal(size=(n, k)).astype(dtype),
        "T": np.eye(k, dtype=dtype)[rng.integers(k, size=n)],
        "reg": float(10 ** rng.uniform(-3, 0)),
        "through_bytes": lambda value: np.frombuffer(np.float64(value).tobytes())[0],
    }
    exec(compile(source, f"<random loss {seed}>", "exec"), scope)
    spread = pick([0.0, 0.01, 0.5, 1.0, 1.0])
    start = {
        "W": spread * rng.normal(size=(d, h)) / units[:, None],
        "b": pick([0, 1]) * rng.normal(size=h),
        "V": rng.normal(size=(h, k)),
    }
    name = pick(list(start))
    entry = tuple(rng.integers(start[name].shape)) if fault == "entry" else ...
    change = 1 + size if fault in ("block", "entry") else 1.0

    def grad(p: Params) -> Params:
        gradient: Params = scope["grad"](p)
        gradient[name][entry] *= change
        return gradient

    params = {key: value.astype(dtype) for key, value in start.items()}
    return RandomCase(source, scope["loss"], grad if fault else scope["grad"], params, flavour == "plain", fault, size)


def outcome(seed: int) -> tuple[str, Report]:
    """One of right, caught, below resolution, inconclusive; or FALSE ALARM, MISS or COARSE."""
    case = random_case(seed)
    report = check(case.loss, case.grad, case.params, fix=False, seed=seed)
    if report.verdict == "inconclusive":
        return "inconclusive", report
    if case.fault is None:
        if report.verdict != "correct":
            return "FALSE ALARM", report
        coarse = case.well_scaled and report.resolution > 1e-9
        return "COARSE" if coarse else "right", report
    if not report.ok:
        return "caught", report
    return "MISS" if case.size > report.resolution else "below resolution", report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check seeded random losses, half of them with a planted fault.")
    parser.add_argument("cases", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    counts: collections.Counter[str] = collections.Counter()
    for seed in range(options.first, options.first + options.cases):
        result, report = outcome(seed)
        counts[result] += 1
        if result.isupper() or result == "inconclusive":
            print(f"seed {seed}: {result}: {report}", flush=True)
    print(dict(counts))
    raise SystemExit(any(result.isupper() for result in counts))
