"""Where to compare. An epsilon shows where values are small, and a clip or a branch where they are large."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.checking import charts
from gradparity.checking.points import FAR, NEAR, OWN, SMALL
from gradparity.shared.types import Array


@dataclass(frozen=True)
class Sample:
    name: str
    values: dict[str, Any]

    @property
    def is_far(self) -> bool:
        return self.name == FAR


def samples(values: dict[str, Any], real: Sequence[str], varying: Sequence[str], seed: int) -> Iterator[Sample]:
    rng = np.random.default_rng(seed)
    yield Sample(OWN, dict(values))
    free = [name for name in varying if not _is_constrained(np.asarray(values[name]))]
    signals = [name for name in real if name not in varying and _is_a_signal(np.asarray(values[name]))]
    for name, size, noise in [(NEAR, 1, 0.2), ("a random point", 1, 1), (SMALL, 0.1, 0.5), (FAR, 4, 1)]:
        moved = {each: _moved(values[each], size, noise, rng) for each in free + signals}
        yield Sample(name, values | moved)


def beside(sample: Sample, varying: Sequence[str], share: float, seed: int) -> Sample:
    """A point so close that only a kink or a tie tells it from the sample. Zeros move too."""
    rng, moved = np.random.default_rng(seed), {}
    for name in varying:
        value = sample.values[name]
        moved[name] = _like(value, value + share * _size(value) * rng.standard_normal(np.shape(value)))
    return Sample(sample.name, sample.values | moved)


def rounded(sample: Sample, real: Sequence[str], share: float, seed: int) -> Sample:
    """Each number off by this share of itself, as if by rounding."""
    rng, values = np.random.default_rng(seed), sample.values
    signs = {name: rng.choice([-1, 1], np.shape(values[name])) for name in real}
    moved = {name: _like(values[name], values[name] * (1 + share * signs[name])) for name in real}
    return Sample(sample.name, values | moved)


def _size(value: Array) -> float:
    return float(np.abs(value).mean()) or 0.1


def _like(value: Any, array: Array) -> Any:
    return float(array) if type(value) is float else np.asarray(array, value.dtype)


def _moved(value: Any, size: float, noise: float, rng: np.random.Generator) -> Any:
    """An array of one sign keeps it, and one of fractions stays so: they may be variances or probabilities."""
    shape = np.shape(value)
    if np.any(value) and (np.all(value >= 0) or np.all(value <= 0)):
        largest = 1 if np.abs(value).max() <= 1 else 1 + noise
        return _like(value, value * min(size, largest) * rng.uniform(1 - noise / 2, largest, shape))
    return _like(value, size * ((1 - noise) * value + noise * _size(value) * rng.standard_normal(shape)))


def _is_constrained(value: Array) -> bool:
    """Off its domain, a function may rightly differ from its port. A constant or an identity is only a start."""
    if len(np.unique(value)) < 3 and not _is_one_hot(value):
        return False
    return any(charts.lies_in(domain, value.astype(float)) for domain in ("symmetric", "simplex", "sphere"))


def _is_one_hot(value: Array) -> bool:
    return value.ndim > 1 and set(np.unique(value)) == {0, 1} and bool((value.sum(axis=-1) == 1).all())


def _is_a_signal(value: Array) -> bool:
    """Data of both signs and many values. Labels, masks and probabilities stay as they are."""
    is_varied = np.isfinite(value).all() and len(np.unique(value)) > max(3, value.size // 2)
    return bool(is_varied and value.min() < 0 < value.max() and not _is_constrained(value))
