"""Hold NumPy, PyTorch, JAX and TensorFlow gradients against each other, and against yours."""

import importlib
from typing import TYPE_CHECKING

from gradparity.backends.registry import get_trainer
from gradparity.backends.registry import installed as installed_backends
from gradparity.backends.simple import SimpleTrainer
from gradparity.shared.curvature import safe_rate
from gradparity.shared.datasets import Dataset, load_dataset, read_data, synthetic
from gradparity.shared.errors import DivergenceError, InputError
from gradparity.shared.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop
from gradparity.shared.parts import score, split, standardize
from gradparity.shared.problem import Problem
from gradparity.shared.schedules import CosineAnnealingLR, ExponentialLR, StepLR
from gradparity.shared.trainer import Run, Trainer

if TYPE_CHECKING:
    from gradparity.checking.check import assert_gradient, check
    from gradparity.checking.report import Cause, Report
    from gradparity.comparing.compare import compare
    from gradparity.comparing.figures import figures
    from gradparity.comparing.result import Comparison
    from gradparity.teaching.derive import derive
    from gradparity.teaching.explain import explain
    from gradparity.teaching.quirks import quirks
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
        "derive": "teaching.derive",
        "explain": "teaching.explain",
        "quirks": "teaching.quirks",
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
    "Optimizer",
    "Problem",
    "RMSprop",
    "Report",
    "Run",
    "SimpleTrainer",
    "StepLR",
    "Trainer",
    "assert_gradient",
    "check",
    "compare",
    "derive",
    "explain",
    "figures",
    "get_trainer",
    "installed_backends",
    "load_dataset",
    "quirks",
    "read_data",
    "safe_rate",
    "score",
    "split",
    "standardize",
    "synthetic",
]
