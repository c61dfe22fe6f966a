"""Optimisers: each picks an update formula and works out its coefficients. Names are torch.optim's."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields

import numpy as np

from gradparity.shared.errors import InputError, real_number
from gradparity.shared.training import updates
from gradparity.shared.training.schedules import Schedule
from gradparity.shared.types import Array


@dataclass(frozen=True)
class Optimizer(ABC):
    """Settings only. The running averages belong to a run, so one optimiser can serve many."""

    lr: float = 1e-3
    schedule: Schedule | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        real_number("The learning rate lr", self.lr, positive=True)
        if self.schedule is not None and not isinstance(self.schedule, Schedule):
            raise InputError(f"schedule must be one such as gp.StepLR(10); got {self.schedule!r}.")

    @abstractmethod
    def formula(self) -> tuple[updates.Update, tuple[float, ...]]:
        """The update, and the value at which each array of its memory starts."""

    @abstractmethod
    def columns(self, lr: Array, t: Array) -> list[Array | float]:
        """The update's coefficients at the steps `t`."""

    def described(self) -> str:
        """With every setting that is not the default."""
        changed = [f for f in fields(self) if f.name not in ("lr", "schedule") and getattr(self, f.name) != f.default]
        settings = [f"rate {self.lr:.3g}", *(f"{f.name} {getattr(self, f.name)}" for f in changed)]
        if self.schedule is not None:
            shown = re.sub(r"\d+\.\d{7,}", lambda long: f"{float(long[0]):.6g}", repr(self.schedule))
            settings.append(f"schedule {shown}")
        return f"{type(self).__name__} ({', '.join(settings)})"

    def rates(self, t: Array) -> Array:
        return np.full(len(t), float(self.lr)) if self.schedule is None else self.schedule.rates(self.lr, t)

    def coefficients(self, t: Array) -> Array:
        """One row for each step, in float64: in float32, 1 - 0.999 would keep only four digits."""
        columns = self.columns(self.rates(t), t)
        table = np.empty((len(t), len(columns)))
        for j, column in enumerate(columns):
            table[:, j] = column
        return table


@dataclass(frozen=True)
class SGD(Optimizer):
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("momentum", self.momentum, below=1)
        if self.nesterov and not self.momentum:
            raise InputError("nesterov=True needs a momentum above 0.")

    def formula(self) -> tuple[updates.Update, tuple[float, ...]]:
        if not self.momentum:
            return updates.descent, ()
        return updates.nesterov if self.nesterov else updates.momentum, (0.0,)

    def columns(self, lr: Array, t: Array) -> list[Array | float]:
        return [lr, self.momentum] if self.momentum else [lr]


@dataclass(frozen=True)
class Adam(Optimizer):
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.betas) != (2,):
            raise InputError(f"betas must be a pair of numbers; got {self.betas!r}.")
        for beta in self.betas:
            real_number("Each of betas", beta, below=1)
        real_number("eps", self.eps, positive=True)

    def formula(self) -> tuple[updates.Update, tuple[float, ...]]:
        return updates.adam, (0.0, 0.0)

    def columns(self, lr: Array, t: Array) -> list[Array | float]:
        beta1, beta2 = self.betas
        bias1, bias2 = 1 - beta1 ** (t + 1.0), 1 - beta2 ** (t + 1.0)
        return [lr / bias1, self.shrink(lr), beta1, 1 - beta1, beta2, 1 - beta2, bias2**-0.5, self.eps]

    def shrink(self, lr: Array) -> Array | float:
        return 1.0


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam with weight decay, which as in torch.optim shrinks the intercept too."""

    weight_decay: float = 1e-2

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("weight_decay", self.weight_decay)

    def shrink(self, lr: Array) -> Array | float:
        return 1 - lr * self.weight_decay


@dataclass(frozen=True)
class RMSprop(Optimizer):
    lr: float = 1e-2
    alpha: float = 0.99
    eps: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("alpha", self.alpha, below=1)
        real_number("eps", self.eps, positive=True)

    def formula(self) -> tuple[updates.Update, tuple[float, ...]]:
        return updates.scaled_by_squares, (0.0,)

    def columns(self, lr: Array, t: Array) -> list[Array | float]:
        return [lr, self.alpha, 1 - self.alpha, self.eps]


@dataclass(frozen=True)
class Adagrad(Optimizer):
    lr: float = 1e-2
    initial_accumulator_value: float = field(default=0.0, kw_only=True)
    eps: float = field(default=1e-10, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("initial_accumulator_value", self.initial_accumulator_value)
        real_number("eps", self.eps, positive=True)

    def formula(self) -> tuple[updates.Update, tuple[float, ...]]:
        return updates.scaled_by_squares, (self.initial_accumulator_value,)

    def columns(self, lr: Array, t: Array) -> list[Array | float]:
        return [lr, 1.0, 1.0, self.eps]
