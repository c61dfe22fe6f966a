"""A `Problem`, and the models that it can hold. Each `*_model.py` here has one, as `MODEL`, and is found by that."""

import importlib
import pkgutil

from gradparity.shared.models.head import Head

_FILES = [file.name for file in pkgutil.iter_modules(__path__) if file.name.endswith("_model")]
_FOUND: list[Head] = [importlib.import_module(f"{__name__}.{name}").MODEL for name in _FILES]
MODELS = {model.name: model for model in _FOUND}
NETWORK = "mlp"  # hidden layers, and then any of those as the head
BUILT_IN = (*MODELS, NETWORK)
