"""One bridge a framework, for running code that a user wrote in it. None is imported until its framework is met."""

import inspect
import sys
from functools import cache, wraps
from types import ModuleType
from typing import Any

from gradparity.backends import registry
from gradparity.backends.bridges.bridge import NARROW, Bridge
from gradparity.backends.frameworks.snippets import random_state_kept

BRIDGES = {
    "torch": "bridges.torch_bridge:TorchBridge",
    "jax": "bridges.jax_bridge:JaxBridge",
    "tensorflow": "bridges.tensorflow_bridge:TensorFlowBridge",
}
# The framework that each package works in
PACKAGES = {
    "torch": "torch",
    "jax": "jax",
    "jaxlib": "jax",
    "optax": "jax",
    "tensorflow": "tensorflow",
    "keras": "tensorflow",
}


def any_is_imported() -> bool:
    return any(name in sys.modules for name in BRIDGES)


@cache
def bridge_named(name: str) -> Bridge:
    with random_state_kept():
        made: Bridge = registry.load(name, BRIDGES)()
        made.hidden_variables()  # Keras seeds its own generator from Python's, on first use
    return made


def framework_of_module(module: object) -> str | None:
    return PACKAGES.get(module.partition(".")[0]) if isinstance(module, str) else None


def bridge_of(thing: object) -> Bridge | None:
    """For an object of a framework's class, or of a class derived from one: a tensor, a layer, a custom op."""
    for kind in type(thing).__mro__[:-1]:
        name = framework_of_module(kind.__module__)
        if name is not None and not isinstance(thing, type | ModuleType):
            return bridge_named(name)
    return None


def bridge_of_tensor(thing: object) -> Bridge | None:
    bridge = bridge_of(thing)
    return bridge if bridge is not None and bridge.is_tensor(thing) else None


def widened(thing: Any) -> Any:
    """What a variable that holds `thing` is to hold while the code runs in float64."""
    if isinstance(thing, ModuleType) and not isinstance(thing, WideModule):
        name = framework_of_module(thing.__name__)
        return WideModule(thing) if name and not bridge_named(name).widens_by_itself else thing
    name = framework_of_module(type(thing).__module__)
    return thing if name is None else bridge_named(name).widened(thing)


class WideModule(ModuleType):
    """A framework's module in which the narrow float types are float64, and so is all that its functions make."""

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module.__name__)
        self.__wrapped__ = module

    def __getattr__(self, name: str) -> object:
        found = getattr(self.__wrapped__, name)

        def in_float64(*args: object, **kwargs: object) -> object:
            return widened(found(*map(_named_wide, args), **{key: _named_wide(arg) for key, arg in kwargs.items()}))

        made = wraps(found)(in_float64) if inspect.isfunction(found) and not name.startswith("__") else widened(found)
        setattr(self, name, made)
        return made


def _named_wide(argument: object) -> object:
    """A type may also be given as "float32" or np.float32."""
    name = argument.__name__ if isinstance(argument, type) else argument
    return "float64" if isinstance(name, str) and name in NARROW else argument
