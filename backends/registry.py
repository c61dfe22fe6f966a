"""Find backends by name: ours, and those that other packages register. Nothing is imported until it is used."""

import importlib.util
import inspect
import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from gradparity.shared.errors import InputError, one_of
from gradparity.shared.models import MODELS
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.adapter import MODES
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
# Known here, so that they can be listed with no import. A test holds them to the adapters' own.
BUILT_IN_MODES = {"numpy": ("eager",), "torch": MODES[:2], "jax": MODES, "tensorflow": MODES, "numba": ("fused",)}
# By default JAX and TensorFlow each take nearly all of a GPU's memory as they start.
GPU_SHARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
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


def version(name: str) -> str | None:
    """Of a backend's framework, or of the package that registered it. Nothing is imported."""
    from importlib import metadata

    if name not in TRAINERS:
        return str(registered()[name].dist.version)
    if not _is_there(name):
        return None
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:  # it came under another name, such as tensorflow-cpu
        return next(map(metadata.version, metadata.packages_distributions().get(name, ())), "unknown")


def has_model(name: str, model: str) -> bool:
    """Another package's backend has the three of z = X @ W + b, unless it lists its `models`."""
    return name in TRAINERS or model in getattr(trainer_class(name), "models", MODELS)


@contextmanager
def sharing_the_gpu() -> Iterator[None]:
    """A framework that starts in here takes only the memory that it needs, unless the user has said otherwise."""
    unset = {name: value for name, value in GPU_SHARING.items() if name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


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
