"""Learning rates that change with the step t = 0, 1, 2, ... Names and formulas are torch.optim's."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from gradparity.shared.errors import real_number, whole_number
from gradparity.shared.types import Array


@runtime_checkable
class Schedule(Protocol):
    def rates(self, lr: float, t: Array) -> Array:
        """The rate at each of the steps `t`, for a run that starts at `lr`."""


@dataclass(frozen=True)
class StepLR:
    """Multiply the rate by `gamma` every `step_size` steps."""

    step_size: int
    gamma: float = 0.1

    def __post_init__(self) -> None:
        whole_number("step_size", self.step_size, 1)
        real_number("gamma", self.gamma, positive=True)

    def rates(self, lr: float, t: Array) -> Array:
        return np.asarray(lr * float(self.gamma) ** (t // self.step_size))


@dataclass(frozen=True)
class ExponentialLR:
    """Multiply the rate by `gamma` every step."""

    gamma: float

    def __post_init__(self) -> None:
        real_number("gamma", self.gamma, positive=True)

    def rates(self, lr: float, t: Array) -> Array:
        return StepLR(1, self.gamma).rates(lr, t)


@dataclass(frozen=True)
class CosineAnnealingLR:
    """Follow half a cosine wave down to `eta_min` at step `T_max`."""

    T_max: int
    eta_min: float = 0.0

    def __post_init__(self) -> None:
        whole_number("T_max", self.T_max, 1)
        real_number("eta_min", self.eta_min)

    def rates(self, lr: float, t: Array) -> Array:
        return np.asarray(self.eta_min + (lr - self.eta_min) * (1 + np.cos(np.pi * t / self.T_max)) / 2)
