"""What several test files need."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gradparity as gp

ROOT = Path(__file__).parent.parent
MODES = {
    "numpy": ("eager",),
    "torch": ("eager", "compiled"),
    "jax": ("eager", "compiled", "fused"),
    "tensorflow": ("eager", "compiled", "fused"),
    "numba": ("fused",),
}
FRAMEWORKS = ("torch", "jax", "tensorflow")
OPTIMIZERS = {
    "sgd": gp.SGD(0.05),
    "momentum": gp.SGD(0.02, momentum=0.9),
    "nesterov": gp.SGD(0.02, momentum=0.8, nesterov=True),
    "adam": gp.Adam(0.02),
    "adamw": gp.AdamW(0.02, weight_decay=0.1),
    "rmsprop": gp.RMSprop(0.002),
    "adagrad": gp.Adagrad(0.1),
}


def require(*backends):
    """Skip without these backends, unless the run was told that it must have them."""
    for backend in backends:
        if backend not in gp.installed_backends():
            if os.environ.get("GRADPARITY_REQUIRE") == "all" or os.environ.get("CI"):
                pytest.fail(f"{backend} is required and is not installed")
            pytest.skip(f"{backend} is not installed")


def make_problem(kind, rows=23, seed=0, **options):
    """`kind` is a model, or "outputs" for the linear model with three of them."""
    data = gp.synthetic("linear" if kind == "outputs" else kind, rows, 4, seed=seed)
    y = np.c_[data.y, data.X[:, 0], data.y**2] if kind == "outputs" else data.y
    return gp.Problem(data.model, data.X, y, **options)


def some_params(problem, seed=1, size=1.0):
    rng = np.random.default_rng(seed)
    return {name: size * rng.standard_normal(shape) for name, shape in problem.shapes.items()}


def assert_close(got, expected, tolerance):
    """Dicts of arrays that are finite, and equal to within `tolerance` times the largest entry."""
    assert got.keys() == expected.keys()
    largest = max(np.abs(value).max() for value in expected.values())
    for name, value in expected.items():
        assert np.shape(got[name]) == np.shape(value)
        assert np.abs(got[name] - value).max() <= tolerance * largest, name


def python(*args, **options):
    return subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, **options)


def cli(*args, **options):
    return python("-m", "gradparity", *args, **options)
