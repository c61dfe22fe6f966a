"""Train both functions with one optimiser, and hold the runs together for as long as rounding allows."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gradparity.comparing.ports.gaps import Held, Scales
from gradparity.comparing.ports.sides import Side
from gradparity.comparing.ports.spread import Sample
from gradparity.comparing.sensitivity import LEANS, MARGIN
from gradparity.shared.errors import InputError
from gradparity.shared.models.tolerances import coarsest
from gradparity.shared.training.optimizers import Optimizer
from gradparity.shared.types import Array

STATIONS = 8  # on the reference's path, at which the port is held against it
BLOWN_UP = 1e3  # times the first loss
LEAST_ROUNDING = 2.0**-46


@dataclass
class Path:
    losses: list[float] = field(default_factory=list)  # it stops short if the run diverges
    params: list[Array] = field(default_factory=list)  # end to end, before each step and after the last


@dataclass
class Runs:
    verdict: str
    message: str
    losses: list[float]
    reference_losses: list[float]
    judged: int  # the steps for which rounding could not explain a parting
    parts_at: int | None = None
    evidence: Held | None = None  # a point on the reference's path at which the functions themselves differ


class Training:
    def __init__(self, scales: Scales, start: Sample, optimizer: Optimizer, steps: int) -> None:
        self.scales, self.start, self.optimizer, self.steps = scales, start, optimizer, steps
        self.varying = scales.lineup.varying
        outputs = scales.outputs(scales.reference, start)
        if not outputs or outputs[0].size != 1:
            raise InputError("To train them, the functions must return a loss first, as one number.")
        self.upstreams = [np.full(y.shape, float(i == 0)) for i, y in enumerate(outputs)]

    def sample(self, w: Array, step: int) -> Sample:
        shapes = [np.shape(self.start.values[name]) for name in self.varying]
        parts = np.split(w, np.cumsum([int(np.prod(shape)) for shape in shapes])[:-1])
        moved = {name: part.reshape(shape) for name, part, shape in zip(self.varying, parts, shapes, strict=True)}
        return Sample(f"step {step} of the reference's run", self.start.values | moved)

    def path(self, side: Side, disturbed: Callable[[Array], Array] = lambda g: g) -> Path:
        update, starts = self.optimizer.formula()
        w = np.concatenate([self.start.values[name] for name in self.varying], None, dtype=float)
        memory, path = tuple(np.full(len(w), start) for start in starts), Path()
        for t, coefficients in enumerate(self.optimizer.coefficients(np.arange(self.steps + 1))):
            try:
                found = self.scales.evaluated(side, self.sample(w, t), self.upstreams)
            except Exception:  # the run has left the function's domain
                break
            if not all(np.isfinite(errors).all() for errors in found.slopes.errors):
                raise InputError(f"{side.name} cannot be traced, and is too large to train by finite differences.")
            loss, g = found.outputs[0].item(), np.concatenate(found.slopes.arrays, None)
            if not np.isfinite(loss):
                break
            path.losses.append(loss)
            path.params.append(w)
            w, memory = update(w, disturbed(g), memory, coefficients)
        return path

    def _twins(self, rounding: float) -> list[Path]:
        """The reference's run with its gradient off by as much as the port's may be: one way, the other, at random."""
        rng, side, twins = np.random.default_rng(0), self.scales.reference, []
        for lean in LEANS:

            def disturbed(g: Array, lean: int = lean) -> Array:
                signs = (np.random.default_rng(1) if lean else rng).choice([-1, 1], len(g)) * (lean or 1)
                return np.asarray(g + signs * (rounding * np.abs(g) + LEAST_ROUNDING * np.abs(g).max()))

            twins.append(self.path(side, disturbed))
        return twins

    def runs(self, rounding: float) -> Runs:
        """`rounding` is the largest gap that the two showed at the points, where they agreed."""
        scales = self.scales
        reference, port = self.path(scales.reference), self.path(scales.port)
        size = np.maximum.accumulate([np.abs(w).max() or 1.0 for w in reference.params])
        gap = _apart(port, reference) / size
        allowed = np.full(len(gap), scales.least)
        if not (gap <= allowed).all():
            twins = self._twins(max(rounding, LEAST_ROUNDING))
            # Two runs that have parted can cross by chance, so the allowance never shrinks.
            allowed += (
                MARGIN * np.maximum.accumulate(np.max([_apart(twin, reference) for twin in twins], axis=0)) / size
            )
        judged = _first(~(allowed <= coarsest("float32")), len(gap))
        parts_at = _first(~(gap <= allowed)[:judged], judged)
        result = Runs("inconclusive", "", port.losses, reference.losses, max(judged - 1, 0))
        if parts_at < judged:
            result.parts_at = parts_at
        if parts_at <= self.steps:
            result.evidence = self._evidence(reference, parts_at)
        result.verdict, result.message = self._verdict(result, len(gap))
        return result

    def _evidence(self, reference: Path, parts_at: int) -> Held | None:
        """At the reference's own parameters, chaos plays no part."""
        last = len(reference.params) - 1
        stations = {parts_at - 1, parts_at, *np.linspace(0, last, STATIONS).astype(int)}
        for step in sorted(step for step in stations if 0 <= step <= last):
            held = self.scales.held(self.sample(reference.params[step], step))
            has_blown_up = abs(reference.losses[step]) > BLOWN_UP * (abs(reference.losses[0]) + 1)
            if held is not None and held.fails and not has_blown_up and not self.scales.is_on_a_kink(held):
                return held
        return None

    def _verdict(self, runs: Runs, length: int) -> tuple[str, str]:
        losses = np.abs(runs.reference_losses)
        blows_up_at = _first(losses > BLOWN_UP * (losses[0] + 1), length)
        if blows_up_at <= self.steps and runs.evidence is None:
            return "inconclusive", f"The reference's run diverges at step {blows_up_at}. Try a lower rate."
        if runs.parts_at is not None:
            parted = f"The training runs part at step {runs.parts_at}"
            if runs.evidence is not None:
                return "disagree", f"{parted}."
            return "inconclusive", f"{parted}, though the functions agree on the way. A kink or a tie can do that."
        if runs.evidence is not None:
            return "disagree", "The functions differ on the reference's path."
        if runs.judged < length - 1:
            return "inconclusive", (
                f"The training runs agree for {runs.judged} steps. After that the run is chaotic: rounding alone "
                "would part them. Try a lower rate, or fewer steps."
            )
        return "agree", f"The training runs agree for all {self.steps} steps."


def _apart(path: Path, reference: Path) -> Array:
    """At each of the reference's steps, the largest gap in a parameter."""
    gaps = np.full(len(reference.params), np.inf)
    for t, (a, b) in enumerate(zip(path.params, reference.params, strict=False)):
        gaps[t] = np.abs(a - b).max()
    return gaps


def _first(mask: Array, otherwise: int) -> int:
    return int(mask.argmax()) if mask.any() else otherwise
