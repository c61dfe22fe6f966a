"""Hold NumPy, PyTorch, JAX and TensorFlow gradients against each other, and against yours."""

import importlib
from typing import TYPE_CHECKING

from gradparity.backends.registry import get_trainer
from gradparity.backends.registry import installed as installed_backends
from gradparity.backends.trainers.rates import safe_rate
from gradparity.backends.trainers.simple_trainer import SimpleTrainer
from gradparity.shared.data.built_in import load_dataset, synthetic
from gradparity.shared.data.dataset import Dataset
from gradparity.shared.data.splitting import score, split, standardize
from gradparity.shared.data.tables import read_data
from gradparity.shared.errors import DivergenceError, InputError
from gradparity.shared.models.model import Model
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop
from gradparity.shared.training.schedules import CosineAnnealingLR, ExponentialLR, StepLR
from gradparity.shared.training.trainer import Run, Trainer

if TYPE_CHECKING:
    from gradparity.checking.check import assert_gradient, check
    from gradparity.checking.report import Cause, Report
    from gradparity.comparing.compare import compare
    from gradparity.comparing.figures import figures
    from gradparity.comparing.ports.outcome import Parity
    from gradparity.comparing.ports.parity import assert_parity, parity
    from gradparity.comparing.result import Comparison
    from gradparity.teaching.derive.derivation import derive
    from gradparity.teaching.explain.explanation import explain
    from gradparity.teaching.hints import hint
    from gradparity.teaching.quirks.observing import quirks
else:
    # These load on first use, which keeps the import and --help quick.
    _HOMES = {
        "assert_gradient": "checking.check",
        "check": "checking.check",
        "Cause": "checking.report",
        "Report": "checking.report",
        "compare": "comparing.compare",
        "figures": "comparing.figures",
        "Comparison": "comparing.result",
        "Parity": "comparing.ports.outcome",
        "assert_parity": "comparing.ports.parity",
        "parity": "comparing.ports.parity",
        "derive": "teaching.derive.derivation",
        "explain": "teaching.explain.explanation",
        "hint": "teaching.hints",
        "quirks": "teaching.quirks.observing",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'gradparity' has no attribute {name!r}")
        return getattr(importlib.import_module(f"gradparity.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__version__ = "0.1.0"

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Cause",
    "Comparison",
    "CosineAnnealingLR",
    "Dataset",
    "DivergenceError",
    "ExponentialLR",
    "InputError",
    "Model",
    "Optimizer",
    "Parity",
    "Problem",
    "RMSprop",
    "Report",
    "Run",
    "SimpleTrainer",
    "StepLR",
    "Trainer",
    "assert_gradient",
    "assert_parity",
    "check",
    "compare",
    "derive",
    "explain",
    "figures",
    "get_trainer",
    "hint",
    "installed_backends",
    "load_dataset",
    "parity",
    "quirks",
    "read_data",
    "safe_rate",
    "score",
    "split",
    "standardize",
    "synthetic",
]
