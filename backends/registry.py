"""Find backends by name. Nothing is imported until it is used."""

import importlib
import importlib.util
import sys
from types import ModuleType

from gradparity.backends.base import BaseTrainer
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.problem import Problem

REFERENCE = "numpy"
# Each is named after the package that it needs, which is also the name of its extra.
TRAINERS = {
    "numpy": "NumpyTrainer",
    "torch": "TorchTrainer",
    "jax": "JaxTrainer",
    "tensorflow": "TensorFlowTrainer",
}


def installed() -> list[str]:
    """The backends whose framework is there to import."""
    return [name for name in TRAINERS if sys.modules.get(name) or importlib.util.find_spec(name)]


def install_hint(name: str) -> str:
    return f'run pip install ".[{name}]" in a clone of gradparity, or pip install {name}'


def load(name: str, part: str = "backend") -> ModuleType:
    """Import the module `NAME_PART`, and with it the framework."""
    if one_of("backend", name, TRAINERS) not in installed():
        raise InputError(f"The {name} backend is not installed: {install_hint(name)}.")
    try:
        importlib.import_module(name)
    except Exception as error:  # a broken installation can raise anything
        raise InputError(f"{name} is installed but fails to import: {type(error).__name__}: {error}") from error
    return importlib.import_module(f"gradparity.backends.{name}_{part}")


def trainer_class(name: str) -> type[BaseTrainer]:
    found: type[BaseTrainer] = getattr(load(name), TRAINERS[name])
    return found


def get_trainer(
    backend: str, problem: Problem, dtype: str = "float64", mode: str | None = None, device: str = "cpu"
) -> BaseTrainer:
    """`problem` in one framework. With `mode=None`, each call takes the mode that finishes it soonest."""
    return trainer_class(backend)(problem, dtype=dtype, mode=mode, device=device)
