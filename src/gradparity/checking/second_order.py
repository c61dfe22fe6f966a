"""Second derivatives. A Hessian is the Jacobian of the gradient, so here the true gradient takes the outputs' place."""

from dataclasses import replace

import numpy as np

from gradparity.checking import charts, points
from gradparity.checking.objective import Objective
from gradparity.checking.oracles.differences import EPS, Line
from gradparity.checking.oracles.exact import TracedOracle, confirmed_oracle
from gradparity.checking.subject import Subject
from gradparity.shared.autodiff.program import Program
from gradparity.shared.errors import InputError
from gradparity.shared.tracing.tape import UntraceableError
from gradparity.shared.types import Array
from gradparity.usercode.claim import GRADIENT, Claim
from gradparity.usercode.sandbox import Sandbox

BLUR = 1e-6  # differences of differences have about this many digits


class Curvature(Subject):
    """`loss` is the function's slope along `weights`, so its gradient is the Hessian times `weights`."""

    def __init__(self, claim: Claim, sandbox: Sandbox, seed: int = 0) -> None:
        self.function = Objective(replace(claim, kind=GRADIENT), sandbox, seed)
        super().__init__(claim, sandbox, seed)
        if any(type(chart) is charts.Sphere for chart in self.function.charts):
            raise InputError("A second derivative along a sphere has several meanings. Check it with no domain.")
        rng, start = np.random.default_rng([seed, 1]), self.function.x
        self._scale = points.natural_scale(self.function)
        drawn = self._scale * rng.uniform(0.5, 1, len(start)) * rng.choice([-1, 1], len(start))
        self.weights = self.function.pushed(start, drawn)
        self.oracle: TracedOracle | None = None
        try:
            self.oracle = confirmed_oracle(self.function)
        except UntraceableError as error:
            self.untraced, self.blur = str(error), BLUR
        self.value = self.loss(self.x)

    def loss(self, x: Array) -> float:
        try:
            at = self.placed(x)
            value = self.function.loss(at)
            if not np.isfinite(value):
                return np.nan
            if self.oracle is not None:
                return float(self.oracle.truth(points.Point("", at, value, self._scale))[2] @ self.weights)
        except (ArithmeticError, UntraceableError):
            return np.nan
        v, noise = np.asarray(self.weights), max(self.eps, EPS) * abs(value)
        return Line(lambda t: self.function.loss(at + t * v), value, noise).slope().value

    def complex_loss(self, z: Array) -> None:
        return None

    def trace(self, x: Array) -> Program:
        raise UntraceableError("" if self.oracle else self.untraced)


def subject_of(claim: Claim, sandbox: Sandbox, seed: int) -> Subject:
    return Curvature(claim, sandbox, seed) if claim.kind.order == 2 else Subject(claim, sandbox, seed)
