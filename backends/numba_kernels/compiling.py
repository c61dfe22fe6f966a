"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def inner(function: Callable[..., Any], **options: Any) -> Any:
    """For a function that only other kernels call. It needs no Python wrapper, which halves its compile time."""
    return njit(
        function, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", **{"forceinline": True} | options
    )
