"""Hold NumPy, PyTorch, JAX and TensorFlow gradients against each other, and against yours."""

from gradparity.backends.registry import get_trainer
from gradparity.backends.registry import installed as installed_backends
from gradparity.backends.simple import SimpleTrainer
from gradparity.checking.check import assert_gradient, check
from gradparity.checking.report import Cause, Report
from gradparity.comparing.compare import compare
from gradparity.comparing.figures import figures
from gradparity.comparing.result import Comparison
from gradparity.shared.curvature import safe_rate
from gradparity.shared.datasets import Dataset, load_dataset, read_data, synthetic
from gradparity.shared.errors import DivergenceError, InputError
from gradparity.shared.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop
from gradparity.shared.parts import score, split, standardize
from gradparity.shared.problem import Problem
from gradparity.shared.schedules import CosineAnnealingLR, ExponentialLR, StepLR
from gradparity.shared.trainer import Run, Trainer
from gradparity.teaching.derive import derive
from gradparity.teaching.explain import explain
from gradparity.teaching.quirks import quirks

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
