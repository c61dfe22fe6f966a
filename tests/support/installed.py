"""The backends that the tests expect, and what to do without one."""

import os

import pytest

import gradparity as gp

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
