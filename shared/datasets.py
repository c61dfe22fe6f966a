"""Built-in data, all offline: scikit-learn's five small sets, and seeded synthetic ones."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gradparity.shared.errors import one_of, whole_number
from gradparity.shared.inputs import require_memory
from gradparity.shared.problem import MODELS
from gradparity.shared.tables.options import ReadOptions
from gradparity.shared.types import Array

REAL = {
    "iris": "softmax",
    "digits": "softmax",
    "wine": "softmax",
    "breast_cancer": "logistic",
    "diabetes": "linear",
}
DATA_FOR = {"linear": "diabetes", "logistic": "breast_cancer", "softmax": "iris"}
NAMES = (*REAL, *(f"synthetic_{model}" for model in MODELS))


@dataclass(frozen=True)
class Dataset:
    """Raw features and targets, and the model that suits them."""

    name: str
    model: str
    X: Array
    y: Array
    features: tuple[str, ...]
    target: str = "target"
    notes: tuple[str, ...] = ()  # all that was done to a file beyond reading it


def load_dataset(name: str, seed: int = 0) -> Dataset:
    """A built-in set by name. `seed` matters only to the synthetic ones."""
    if one_of("data set", name, NAMES) not in REAL:
        return synthetic(name.removeprefix("synthetic_"), seed=seed)
    from sklearn import datasets  # takes a second, so only when needed

    bunch = datasets.load_diabetes(scaled=False) if name == "diabetes" else getattr(datasets, f"load_{name}")()
    return Dataset(name, REAL[name], bunch.data, bunch.target, tuple(map(str, bunch.feature_names)))


def read_data(path: str | PathLike[str], **options: Any) -> Dataset:
    """A CSV, TSV, Parquet, xlsx or npz file. `options` are the fields of ReadOptions, such as `target`."""
    from gradparity.shared.tables.dataset import read  # pandas is slow to import, so only when needed

    for name in ("features", "categorical"):
        if isinstance(options.get(name), str):
            options[name] = (options[name],)
    return read(Path(path), ReadOptions(**options))


def synthetic(model: str, rows: int = 200, features: int = 5, classes: int = 3, seed: int = 0) -> Dataset:
    """Standard normal features, and targets that `model` can learn up to noise. Every class appears."""
    one_of("model", model, MODELS)
    k = {"linear": 1, "logistic": 2}.get(model) or whole_number("classes", classes, 2)
    n, d = whole_number("rows", rows, k), whole_number("features", features, 1)
    require_memory(f"{n:,} rows of {d:,} features", 8 * n * (d + 3 * k), "Ask for fewer.")
    rng = np.random.default_rng(whole_number("seed", seed))
    X = rng.standard_normal((n, d))
    z = X @ rng.normal(0, 2 / np.sqrt(d), (d, k)) + rng.normal(0, 0.5, k)
    if model == "linear":
        y = z[:, 0] + rng.normal(0, 0.5, n)
    else:
        y = np.argmax(z + rng.gumbel(size=(n, k)), axis=1)  # a draw from softmax(z)
        y[:k] = np.arange(k)
    return Dataset(f"synthetic_{model}", model, X, y, tuple(f"x{j}" for j in range(d)))
