"""Built-in data, all offline: scikit-learn's five small sets, and seeded synthetic ones."""

import numpy as np

from gradparity.shared.arrays import require_memory
from gradparity.shared.data.dataset import Dataset
from gradparity.shared.errors import one_of, whole_number
from gradparity.shared.models import BUILT_IN, MODELS, NETWORK

REAL = {
    "iris": "softmax",
    "digits": "softmax",
    "wine": "softmax",
    "breast_cancer": "logistic",
    "diabetes": "linear",
}
TARGETS = {
    "iris": "species",
    "digits": "digit",
    "wine": "cultivar",
    "breast_cancer": "diagnosis",
    "diabetes": "progression",
}
NAMES = (*REAL, *(f"synthetic_{model}" for model in MODELS))


def load_dataset(name: str, seed: int = 0) -> Dataset:
    """A built-in set by name. `seed` matters only to the synthetic ones."""
    if one_of("data set", name, NAMES) not in REAL:
        return synthetic(name.removeprefix("synthetic_"), seed=seed)
    from sklearn import datasets  # takes a second, so only when needed

    bunch = datasets.load_diabetes(scaled=False) if name == "diabetes" else getattr(datasets, f"load_{name}")()
    features, classes = (tuple(map(str, bunch.get(key, ()))) for key in ("feature_names", "target_names"))
    return Dataset(name, REAL[name], bunch.data, bunch.target, features, TARGETS[name], class_names=classes)


def example_for(model: str) -> str:
    """A set that suits a built-in model."""
    return MODELS[model].example if one_of("model", model, BUILT_IN) in MODELS else "digits"


def synthetic(model: str, rows: int = 200, features: int = 5, classes: int = 3, seed: int = 0) -> Dataset:
    """Standard normal features, and targets that `model` can learn up to noise. Every class appears."""
    kind = MODELS["softmax" if one_of("model", model, BUILT_IN) == NETWORK else model]
    k = 1
    if kind.classifies:
        k = kind.class_count or whole_number("classes", classes, 2)
    n, d = whole_number("rows", rows, k), whole_number("features", features, 1)
    require_memory(f"{n:,} rows of {d:,} features", 8 * n * (d + 3 * k), "Ask for fewer.")
    rng = np.random.default_rng(whole_number("seed", seed))
    X = rng.standard_normal((n, d))
    z = X @ rng.normal(0, 2 / np.sqrt(d), (d, k)) + rng.normal(0, 0.5, k)
    if not kind.classifies:
        y = z[:, 0] + rng.normal(0, 0.5, n)
    else:
        y = np.argmax(z + rng.gumbel(size=(n, k)), axis=1)  # a draw from softmax(z)
        y[:k] = np.arange(k)
    return Dataset(f"synthetic_{model}", model, X, y, tuple(f"x{j}" for j in range(d)))
