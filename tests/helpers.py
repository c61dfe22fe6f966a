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


def require(*backends):
    """Skip without these backends, unless the run was told that it must have them."""
    for backend in backends:
        if backend not in gp.installed_backends():
            if os.environ.get("GRADPARITY_REQUIRE") == "all" or os.environ.get("CI"):
                pytest.fail(f"{backend} is required and is not installed")
            pytest.skip(f"{backend} is not installed")


def python(*args, **options):
    return subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, **options)


def cli(*args, **options):
    return python("-m", "gradparity", *args, **options)


def opaque(function):
    """The same function, by way of bytes that no tracer can follow."""

    def hidden(w):
        result = np.float64(function(w))
        return np.frombuffer(result.tobytes()).reshape(np.shape(result))[()]

    return hidden


both_oracles = pytest.mark.parametrize("wrap", [lambda function: function, opaque], ids=["traced", "numerical"])
