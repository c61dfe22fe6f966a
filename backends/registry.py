"""Find backends by name: ours, and those that other packages register. Nothing is imported until it is used."""

import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from gradparity.shared.errors import InputError, one_of
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.trainer import Trainer

REFERENCE = "numpy"
GROUP = "gradparity.backends"
# Each is named after the package that it needs, which is also the name of its extra.
TRAINERS = {
    "numpy": "trainers.numpy_trainer:NumpyTrainer",
    "torch": "trainers.torch_trainer:TorchTrainer",
    "jax": "trainers.jax_trainer:JaxTrainer",
    "tensorflow": "trainers.tensorflow_trainer:TensorFlowTrainer",
    "numba": "numba.numba_trainer:NumbaTrainer",
}
FRAMEWORKS = {  # those with autodiff
    "torch": "replay.torch_replay:TorchReplay",
    "jax": "replay.jax_replay:JaxReplay",
    "tensorflow": "replay.tensorflow_replay:TensorFlowReplay",
}


@cache
def registered() -> dict[str, Any]:
    """Other packages' entry points, by name. They cannot take the place of ours."""
    from importlib.metadata import entry_points  # slow to import, so only when needed

    return {point.name: point for point in entry_points(group=GROUP) if point.name not in TRAINERS}


def _is_there(name: str) -> bool:
    return bool(sys.modules.get(name) or importlib.util.find_spec(name))


def installed() -> list[str]:
    """The backends that are there to import."""
    return [name for name in TRAINERS if _is_there(name)] + list(registered())


def known(name: object) -> str:
    """`name`, if it is a backend's or has the form "module:Class"."""
    if isinstance(name, str) and (name in TRAINERS or ":" in name):
        return name
    return one_of("backend", name, [*TRAINERS, *registered()])


def install_hint(name: str) -> str:
    return f'run pip install ".[{name}]" in a clone of gradparity, or pip install {name}'


def _importing(name: str, path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:  # a broken installation can raise anything
        raise InputError(f"The {name} backend fails to import: {type(error).__name__}: {error}") from error


def load(name: str, classes: Mapping[str, str]) -> Any:
    """Import this backend's class from TRAINERS or FRAMEWORKS, and with it the framework."""
    if not _is_there(name):
        raise InputError(f"The {name} backend is not installed: {install_hint(name)}.")
    return _importing(name, f"gradparity.backends.{classes[name]}")


def trainer_class(name: str) -> Any:
    if known(name) in TRAINERS:
        return load(name, TRAINERS)
    point = registered().get(name)
    found = _importing(name, f"{point.module}:{point.attr}" if point else name)
    if not (isinstance(found, type) and issubclass(found, Trainer)):
        raise InputError(f"The {name} backend is not a class with loss_and_grad, fit and predict.")
    return found


def version(name: str) -> str:
    """Of a loaded backend's framework, or of the package that registered it."""
    return str(sys.modules[name].__version__ if name in TRAINERS else registered()[name].dist.version)


def modes(kind: type) -> tuple[str, ...]:
    return tuple(getattr(kind, "modes", ("eager",)))


def devices(kind: type) -> tuple[str, ...]:
    return tuple(kind.devices()) if hasattr(kind, "devices") else ("cpu",)


def get_trainer(
    backend: str | type, problem: Problem, dtype: str = "float64", mode: str | None = None, device: str = "cpu"
) -> Any:
    """`problem` in one backend, as a Trainer. With `mode=None`, each call takes the mode that finishes it soonest."""
    kind = backend if isinstance(backend, type) else trainer_class(backend)
    # Only settings that differ from the defaults are passed, so a simple class need not accept them.
    settings = {"dtype": dtype, "mode": mode if hasattr(kind, "modes") else None, "device": device}
    defaults = {"dtype": "float64", "mode": None, "device": "cpu"}
    chosen = {key: value for key, value in settings.items() if value != defaults[key]}
    if chosen and not hasattr(kind, "modes"):
        try:
            inspect.signature(kind).bind(problem, **chosen)
        except TypeError:
            raise InputError(f"{kind.__name__} does not take {' and '.join(chosen)}.") from None
    return kind(problem, **chosen)
