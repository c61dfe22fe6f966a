"""Where to compare. An epsilon shows where values are small, and a clip or a branch where they are large."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.checking import charts
from gradparity.checking.points import FAR, NEAR, OWN, SMALL, UNIT
from gradparity.shared.types import Array
from gradparity.usercode.inference import names

OTHER_SIGNS, SHUFFLED = "a point with other signs than yours", "a shuffle of your point"


@dataclass(frozen=True)
class Sample:
    name: str
    values: dict[str, Any]


def samples(values: dict[str, Any], real: Sequence[str], varying: Sequence[str], seed: int) -> Iterator[Sample]:
    rng, free = np.random.default_rng(seed), movable(values, real, varying)
    yield Sample(OWN, dict(values))
    if not free:  # such as token ids alone, which are valid in any order
        whole = {name: value for name, value in values.items() if name not in real and np.size(value) > 1}
        for _ in range(3 if whole else 0):
            shuffled = {name: rng.permutation(np.ravel(value)).reshape(value.shape) for name, value in whole.items()}
            yield Sample(SHUFFLED, values | shuffled)
        return
    for name, size, noise in [(NEAR, 1, 0.2), (SMALL, 0.1, 0.5), (FAR, 3, 1)]:
        yield Sample(name, values | {each: _moved(values[each], size, noise, rng) for each in free})
    yield Sample(UNIT, values | {name: _of_unit_size(values[name], name in varying, rng) for name in free})
    signed = [name for name in free if _has_one_sign(values[name]) and _is_varied(values[name])]
    if signed:
        turned = {name: _like(values[name], values[name] * rng.choice([-1, 1], values[name].shape)) for name in signed}
        yield Sample(OTHER_SIGNS, values | turned)


def is_a_label(name: str, value: Any) -> bool:
    """Or a mask or a probability. Its name alone does not tell: a `y` of both signs may be any input."""
    return bool(names.DATA.fullmatch(name)) and _has_one_sign(value)


def movable(values: dict[str, Any], real: Sequence[str], varying: Sequence[str]) -> list[str]:
    """The parameters, and data of many values. Labels, masks and probabilities stay as they are."""

    signals = [name for name in real if _is_varied(values[name]) and not is_a_label(name, values[name])]
    free = [name for name in real if name in varying or name in signals]
    return [name for name in free if not _is_constrained(np.asarray(values[name]))]


def beside(sample: Sample, varying: Sequence[str], share: float, seed: int) -> Sample:
    """A point so close that only a kink or a tie tells it from the sample. Zeros move too."""
    rng, moved = np.random.default_rng(seed), {}
    for name in varying:
        value = sample.values[name]
        moved[name] = _like(value, value + share * typical_size(value) * rng.standard_normal(np.shape(value)))
    return Sample(sample.name, sample.values | moved)


def rounded(sample: Sample, real: Sequence[str], share: float, seed: int) -> Sample:
    """Each number off by this share of itself, as if by rounding."""
    rng, values = np.random.default_rng(seed), sample.values
    signs = {name: rng.choice([-1, 1], np.shape(values[name])) for name in real}
    moved = {name: _like(values[name], values[name] * (1 + share * signs[name])) for name in real}
    return Sample(sample.name, values | moved)


def typical_size(value: Array) -> float:
    return float(np.abs(value).mean()) or 0.1


def _like(value: Any, array: Array) -> Any:
    return float(array) if type(value) is float else np.asarray(array, value.dtype)


def _moved(value: Any, size: float, noise: float, rng: np.random.Generator) -> Any:
    """An array of one sign keeps it, and one of fractions stays so: they may be variances or probabilities."""
    shape = np.shape(value)
    if _has_one_sign(value):
        largest = 1 if np.abs(value).max() <= 1 else 1 + noise
        return _like(value, value * min(size, largest) * rng.uniform(1 - noise / 2, largest, shape))
    return _like(value, size * ((1 - noise) * value + noise * typical_size(value) * rng.standard_normal(shape)))


def _is_constrained(value: Array) -> bool:
    """Off its domain, a function may rightly differ from its port. A constant or an identity is only a start."""
    if len(np.unique(value)) < 3 and not _is_one_hot(value):
        return False
    return any(charts.lies_in(domain, value.astype(float)) for domain in ("symmetric", "simplex", "sphere"))


def _is_one_hot(value: Array) -> bool:
    return value.ndim > 1 and set(np.unique(value)) == {0, 1} and bool((value.sum(axis=-1) == 1).all())


def _of_unit_size(value: Any, is_a_parameter: bool, rng: np.random.Generator) -> Any:
    """Where a layer's outputs are about 1, as after training. A start at 0.02 hides every bend of an activation."""
    shape = np.shape(value)
    if _has_one_sign(value):
        return _moved(value, 1, 1, rng)
    inputs = np.size(value) / max(shape[0], shape[-1]) if len(shape) > 1 and is_a_parameter else 1
    return _like(value, rng.standard_normal(shape) / np.sqrt(inputs))


def _has_one_sign(value: Any) -> bool:
    return bool(np.any(value) and (np.all(value >= 0) or np.all(value <= 0)))


def _is_varied(value: Any) -> bool:
    return bool(np.isfinite(value).all() and len(np.unique(value)) > max(3, np.size(value) // 2))
